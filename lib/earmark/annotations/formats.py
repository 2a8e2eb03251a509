"""Decoding of delimited text, workbooks, JSON and zip archives."""

import csv
import io
import json
import math
import re
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

from charset_normalizer import from_bytes
from python_calamine import CalamineError, CalamineWorkbook

from earmark.annotations import limits
from earmark.annotations.nested import match_key
from earmark.annotations.text import format_cell, format_values
from earmark.utils.validation import InputError

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".parquet"} | WORKBOOK_SUFFIXES | JSON_SUFFIXES
# Detection among all encodings garbles short files.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp932"]
_ZIP_ERRORS = (BadZipFile, zlib.error, RuntimeError, EOFError)  # an encrypted member raises RuntimeError
# calamine reads an error cell as blank. These edits to xlsx and ods make it the text that a CSV would hold.
_ERROR_CELL_EDITS = {b' t="e"': b' t="str"', b' office:string-value=""': b""}

type Row = tuple[int, list[str]]  # the line on which a row starts, and its cells


def read_text(path: Path, encoding: str | None = None) -> tuple[str, str]:
    """Return a file's text and the name of its encoding."""
    return decode_text(path.read_bytes(), path.name, encoding)


def decode_text(data: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    """Return the text of the file `name` and the name of its encoding, which is detected if `encoding` is None."""
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff"), encoding
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{name} cannot be read as {encoding}: {error}. Correct `encoding`.") from None
    # No threshold: a table of ids and symbols does not look like prose, and is valid all the same.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    # Valid UTF-8 ranks first: by the library's score alone, a short file's "é" or "✓" passes for Shift JIS.
    match = max(matches, key=lambda match: match.encoding == "utf_8", default=None)
    if match is None:
        raise InputError(f"{name} is not text in a usual encoding. Save it as UTF-8, or set `encoding`.")
    return str(match), match.encoding


def extract_table(data: bytes, name: str) -> tuple[bytes, str]:
    """Return the content and the name of the one table in a zip archive."""
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            paths = [PurePosixPath(member) for member in archive.namelist()]
            tables = [
                str(path) for path in paths if path.suffix.lower() in _TABLE_SUFFIXES and not is_hidden(path.name)
            ]
            if len(tables) != 1:
                raise InputError(
                    f"{name} holds {len(tables)} tables, not one. Its files are {format_values(map(str, paths))}. "
                    "Unzip it, and name the tables with a glob such as 'results/*.csv'."
                )
            _check_unpacked_size(archive, name)
            return archive.read(tables[0]), f"{name}/{tables[0]}"
    except _ZIP_ERRORS as error:
        raise InputError(f"{name} cannot be unzipped ({error}). Download it again, or unzip it yourself.") from None


def is_hidden(file_name: str) -> bool:
    """Return whether a file is hidden, a macOS resource fork or the lock file of an open workbook."""
    return file_name.startswith((".", "~$"))


def parse_delimited(text: str, delimiter: str, name: str, *, strict: bool) -> Iterator[Row]:
    """Yield the rows of `text`. Without `strict` a stray quotation mark passes, for trying a delimiter."""
    csv.field_size_limit(limits.FILE_BYTES)
    # Padding is kept where possible, so that ids that it alone distinguishes can be reported.
    skips_padding = delimiter == " " or re.search(f'{re.escape(delimiter)} +"', text) is not None
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=skips_padding, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f'{name}, line {line}: {error}. Close the quotation mark, or write one as "".') from None


def parse_workbook(data: bytes, name: str) -> dict[str, list[list[str]]]:
    """Return the rows of each sheet of a workbook, by sheet name."""
    try:
        with CalamineWorkbook.from_filelike(_expose_error_cells(data, name)) as workbook:
            has_merges = not name.lower().endswith(".ods")  # calamine cannot list those of ods
            sheets = (workbook.get_sheet_by_name(title, load_merged_cells=has_merges) for title in workbook.sheet_names)
            return {sheet.name: _get_sheet_rows(sheet, name) for sheet in sheets}
    except (CalamineError, *_ZIP_ERRORS) as error:
        raise InputError(f"{name} cannot be opened as a workbook ({error}). Save it as xlsx or CSV.") from None


def parse_json_records(text: str, name: str, column_names: list[str]) -> list[dict[str, Any]]:
    """Return the records of one JSON document, or of several in sequence as in JSON Lines."""
    decoder = json.JSONDecoder(parse_int=str)
    next_document = re.compile(r"\S")
    documents = []
    end = 0
    try:
        while start := next_document.search(text, end):
            document, end = decoder.raw_decode(text, start.start())
            documents.append(document)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}. Export it again.") from None
    if len(documents) == 1 and isinstance(documents[0], dict):
        documents = [_unwrap_records(documents[0], column_names)]
    records = [record for document in documents for record in (document if isinstance(document, list) else [document])]
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f'{name} is not a list of records. Export it as [{{"item": ..., "rating": ...}}, ...].')
    return records


def _unwrap_records(document: dict[str, Any], column_names: list[str]) -> list[Any]:
    """Return the records of an object that is an envelope around one list, a table by columns, or one record."""
    lists = [value for value in document.values() if isinstance(value, list)]
    matches = [match for name in column_names for key in document if (match := match_key(name, key))]
    if not matches:
        return lists[0] if len(lists) == 1 else [document]
    has_only_columns = len(lists) == len(document) or all(isinstance(value, dict) for value in document.values())
    if not has_only_columns or any(rest for _, rest in matches):
        return [document]
    columns = {key: value if isinstance(value, dict) else dict(enumerate(value)) for key, value in document.items()}
    row_keys = dict.fromkeys(row_key for column in columns.values() for row_key in column)
    return [{key: column.get(row_key) for key, column in columns.items()} for row_key in row_keys]


def _check_unpacked_size(archive: ZipFile, name: str) -> None:
    size = sum(member.file_size for member in archive.infolist())
    limits.require_at_most(limits.FILE_BYTES, size, "unpacked bytes", name, "Save the table alone, as CSV.")


def _expose_error_cells(data: bytes, name: str) -> io.BytesIO:
    if not is_zipfile(io.BytesIO(data)):
        return io.BytesIO(data)
    edited = io.BytesIO()
    with ZipFile(io.BytesIO(data)) as archive, ZipFile(edited, "w") as copy:
        _check_unpacked_size(archive, name)
        for member in archive.namelist():
            content = archive.read(member)
            if member.startswith(("xl/worksheets/sheet", "content.xml")):
                for old, new in _ERROR_CELL_EDITS.items():
                    content = content.replace(old, new)
            copy.writestr(member, content)
    edited.seek(0)
    return edited


def _get_sheet_rows(sheet: Any, name: str) -> list[list[str]]:
    cell_count = sheet.total_height * sheet.total_width
    limits.require_at_most(limits.CELLS, cell_count, "cells", name, "Clear the cells far outside the table.")
    rows = [[format_cell(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:  # an id merged down a column belongs to each of its rows
            row[left : left + 1] = rows[top][left : left + 1]
    return rows
