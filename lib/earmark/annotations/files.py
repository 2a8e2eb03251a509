"""One file or DataFrame as a sheet, whatever its format."""

import io
import re
from pathlib import Path, PurePath

import pandas as pd
import pyarrow as pa

from earmark.annotations import formats, limits, qualtrics
from earmark.annotations.headers import MAX_HEADER_LINE, HeaderRequest, build_sheet, score_header
from earmark.annotations.sheet import Sheet, make_sheet
from earmark.annotations.text import clean_text, format_cell, format_values, normalize_text
from earmark.utils.text import map_unique
from earmark.utils.validation import InputError, require_choice

_DELIMITERS = "\t,;|"
_SAMPLE_CHARACTERS = 2_000_000  # of the text in which the header is sought
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_NON_ASCII_WORD = re.compile(r"\w{0,9}[^\0-\x7f]{1,20}\w{0,9}")


def read_file(path: Path, name: str, request: HeaderRequest, sheet_name: str | None, encoding: str | None) -> Sheet:
    """Read the file at `path`, which messages call `name`. An empty file gives a sheet without columns."""
    data = path.read_bytes()
    if path.suffix.lower() == ".zip":
        data, name = formats.extract_table(data, name)
        check_row_count(count_rows(data, name), name)
    suffix = PurePath(name).suffix.lower()
    if suffix == ".parquet":
        return _read_parquet(data, name)
    if suffix in formats.WORKBOOK_SUFFIXES:
        return _read_workbook(data, name, request, sheet_name)
    text, encoding = formats.decode_text(data, name, encoding)
    if suffix in formats.JSON_SUFFIXES or _JSON_START.match(text):
        sheet = _read_json(text, name, request)
    else:
        sheet = _read_delimited(text, name, request)
    if not normalize_text(encoding).startswith("utf") and (word := _NON_ASCII_WORD.search(text)):
        sheet.add_warning(f"Read as {encoding}. If {word[0]!r} looks garbled, set `encoding` (cp932 is Shift JIS).")
    return sheet


def count_rows(data: bytes, name: str) -> int:
    """Return the lines below the first in a text table, without parsing it. Other formats count 0."""
    if PurePath(name).suffix.lower() in {".json", ".zip", ".parquet", *formats.WORKBOOK_SUFFIXES}:
        return 0
    line_end = b"\n" if b"\n" in data else b"\r"
    return data.count(line_end) - data.endswith((line_end, line_end + b"\0"))


def check_row_count(row_count: int, name: str) -> None:
    """Raise InputError if `row_count` is past the limit."""
    limits.require_at_most(limits.ANSWERS, row_count, "rows", name, "Split it by question.")


def convert_frame(frame: pd.DataFrame, name: str = "The table") -> Sheet:
    """Return a DataFrame as a sheet. Named index levels become columns, and rows count from 0."""
    check_row_count(len(frame), name)
    index_names = [level for level in frame.index.names if level is not None and level not in frame.columns]
    if index_names:
        frame = frame.reset_index(index_names)
    frame = frame.reset_index(drop=True)
    cells = pd.DataFrame({index: _format_column(frame.iloc[:, index]) for index in range(frame.shape[1])}, dtype="str")
    header_rows = [list(map(format_cell, frame.columns.get_level_values(i))) for i in range(frame.columns.nlevels)]
    # pandas reads all but the first of Qualtrics' header rows as data.
    top = header_rows + cells.head(qualtrics.MAX_HEADER_ROWS).to_numpy().tolist()
    row_count = max(len(header_rows), qualtrics.count_header_rows(top))
    headers = [tuple(map(clean_text, headings)) for headings in zip(*top[:row_count], strict=True)]
    return make_sheet(name, "row", headers, cells.iloc[row_count - len(header_rows) :])


def _format_column(column: pd.Series) -> pd.Series:
    if column.dtype == object or isinstance(column.dtype, pd.ArrowDtype):  # lists cannot be factorized
        return column.astype(object).map(format_cell)
    return map_unique(column, format_cell)


def _read_parquet(data: bytes, name: str) -> Sheet:
    try:
        frame = pd.read_parquet(io.BytesIO(data))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} cannot be opened as Parquet ({error}). Save it again.") from None
    return convert_frame(frame, name)


def _read_workbook(data: bytes, name: str, request: HeaderRequest, sheet_name: str | None) -> Sheet:
    sheets = formats.parse_workbook(data, name)
    if sheet_name is None:
        scores = {title: score_header(enumerate(rows), request) for title, rows in sheets.items()}
        sheet_name = max(scores, key=scores.__getitem__)
        best_titles = [title for title in scores if scores[title][0] == scores[sheet_name][0] > 0]
        if len(best_titles) > 1:
            raise InputError(
                f"{name}: the sheets {format_values(best_titles)} all have these columns. Set `sheet` to one, which "
                f"leaves out the other {len(best_titles) - 1}. To read all, save each as a file and give a glob."
            )
    require_choice(f"sheet of {name}", sheet_name, sheets)
    return build_sheet(enumerate(sheets[sheet_name], 1), name, "row", request)


def _read_json(text: str, name: str, request: HeaderRequest) -> Sheet:
    records = formats.parse_json_records(text, name, request.names)
    keys = list(dict.fromkeys(key for record in records for key in record))
    limits.require_at_most(limits.CELLS, len(keys) * len(records), "cells", name, "Save it as a long CSV.")
    columns = {index: [format_cell(record.get(key)) for record in records] for index, key in enumerate(keys)}
    cells = pd.DataFrame(columns, index=range(1, len(records) + 1), dtype="str")
    return make_sheet(name, "record", [(clean_text(key),) for key in keys], cells)


def _read_delimited(text: str, name: str, request: HeaderRequest) -> Sheet:
    sample = text[:_SAMPLE_CHARACTERS]
    scores = {
        delimiter: score_header(formats.parse_delimited(sample, delimiter, name, strict=False), request)
        for delimiter in _DELIMITERS + " "
    }
    delimiter = max(_DELIMITERS, key=scores.__getitem__)
    # Spaces occur within cells, so they delimit only if nothing else does.
    if scores[delimiter] <= (0, min(request.row_count, 1)) and scores[" "] > scores[delimiter]:
        delimiter = " "
    lines = [line for line in sample.splitlines()[:MAX_HEADER_LINE] if delimiter in line.strip(delimiter)]
    is_quoted = all(line.startswith('"') and not line.endswith(delimiter) for line in lines)
    rows = formats.parse_delimited(text, delimiter, name, strict=True)
    return build_sheet(rows, name, "line", request, is_quoted=is_quoted)
