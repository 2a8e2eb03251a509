"""A path, glob, list of files or DataFrame as one sheet, with its nested fields expanded and its rows filtered."""

import glob
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from earmark.annotations import limits, qualtrics
from earmark.annotations.files import check_row_count, convert_frame, count_rows, read_file
from earmark.annotations.formats import is_hidden
from earmark.annotations.headers import HeaderRequest
from earmark.annotations.nested import INDEX_SUFFIX, Fields, NestedValueError, Request, match_key, select_fields
from earmark.annotations.sheet import Sheet
from earmark.annotations.text import canonicalize_label, format_values, list_texts, normalize_text
from earmark.annotations.values import parse_answer, parse_yes_no
from earmark.utils.text import map_unique
from earmark.utils.validation import InputError, require_in_range

type Source = str | Path | pd.DataFrame | Iterable[str | Path]

# The name of a virtual column that holds each row's file name, without the extension.
FILE_COLUMN = "{file}"
MAX_HEADER_ROWS = 9


def read_sheet(
    source: Source,
    names: list[str],
    *,
    where: Mapping[str, Any] | None = None,
    header_rows: int = 1,
    sheet: str | None = None,
    encoding: str | None = None,
    list_column: str | None = None,
    defer_problems: bool = False,
) -> Sheet:
    """Read `source` as one table of text.

    Args:
        source: A DataFrame, a path, a glob, or a list of paths and globs. Files are aligned by heading.
        names: The column names, dotted paths and templates that the caller will look up.
        where: For each column, the values of the rows to keep.
        header_rows: The number of header rows, or 0 for none.
        sheet: The sheet of a workbook.
        encoding: The encoding of text files. By default it is detected.
        list_column: A column whose list, if the column is the last, may continue in further cells.
        defer_problems: Leave the problems in the sheet, for a caller that adds its own and then raises them.
    """
    require_in_range("header_rows", header_rows, 0, MAX_HEADER_ROWS)
    if not isinstance(where, Mapping | None):
        raise InputError(f"`where` must map columns to values, as in {{'Finished': 1}}, not {where!r}.")
    where = dict(zip(list_texts(where), (where or {}).values(), strict=True))
    request = HeaderRequest([*names, *where], header_rows, list_column)
    if isinstance(source, pd.DataFrame):
        sheets = [convert_frame(source)]
    else:
        sheets = _read_files(_find_files(source), request, sheet, encoding)
    for part in sheets:
        qualtrics.drop_test_responses(part, list(where))
    result = sheets[0] if len(sheets) == 1 else _concatenate(sheets, request.names)
    if not result.headers:
        raise InputError(f"{result.name} is empty. Export it again.")
    _expand_nested_columns(result, request.names)
    if FILE_COLUMN in request.names:
        stems = np.array([PurePath(name).with_suffix("").as_posix() for name in result.file_names])
        result.add_column(FILE_COLUMN, stems[result.origins.loc[result.cells.index, "file"]])
    for name, allowed in where.items():
        is_kept = match_rows(result, name, allowed)
        result.notes.append(f"Rows left out because of {name!r}: {(~is_kept).sum():,}.")
        result.cells = result.cells[is_kept]
    if not defer_problems:
        result.raise_problems()
    return result


def expand_glob(pattern: str, base: Path) -> list[Path] | None:
    """Return the files that match `pattern` under `base`, sorted, or None if it is a plain path."""
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 (Path would rewrite the pattern)
    if not glob.has_magic(pattern) or os.path.exists(base / pattern):  # noqa: PTH110 (Path rejects some patterns)
        return None
    # Brackets are literal, as in a directory named "study [2]".
    matches = glob.glob(pattern.replace("[", "[[]"), root_dir=base, recursive=True)  # noqa: PTH207 (may be absolute)
    matches = matches or glob.glob(pattern, root_dir=base, recursive=True)  # noqa: PTH207
    return sorted(path for match in matches if (path := base / match).is_file() and not is_hidden(path.name))


def match_rows(sheet: Sheet, name: str, allowed: Any) -> pd.Series:
    """Return, by row id, whether the column `name` holds one of the values `allowed`.

    Words for yes and no match each other only in a column of nothing else, and never as one letter: F is not N.
    """
    index = sheet.find_column(name, "where")
    if index is None:
        return pd.Series(True, sheet.cells.index)
    cells = sheet.get_cells(index)
    texts = list_texts(allowed)
    present = list(cells.unique())
    keys = set(map(_make_filter_key, texts))
    matching = [text for text in present if _make_filter_key(text) in keys]
    if all(parse_yes_no(text) is not None for text in present if text):
        flags = {parse_yes_no(text) for text in texts if len(text) > 1 or not text.isalpha()} - {None}
        matching += [text for text in present if parse_yes_no(text) in flags]
    if present and not matching:
        sheet.problems.append(
            f"{sheet.name}: no row has {format_values(texts)} in {name!r}, whose values are {format_values(present)}. "
            "Correct `where`."
        )
        return pd.Series(True, sheet.cells.index)
    return cells.isin(matching)


def _make_filter_key(text: str) -> float | str:
    """0.5 matches 0.50, but the id 007 does not match 7."""
    return parse_answer(text) if "." in (label := canonicalize_label(text)) or "," in label else normalize_text(label)


def _find_files(source: Source) -> list[Path]:
    entries = [source] if isinstance(source, str | Path) or not isinstance(source, Iterable) else list(source)
    paths: list[Path] = []
    for entry in entries:
        if not isinstance(entry, str | Path):
            raise InputError(f"Expected a path, a glob, a list of them or a DataFrame, not {type(entry).__name__}.")
        matches = expand_glob(str(entry), Path())
        if matches == []:
            raise InputError(f"No file matches {entry}. Check the path.")
        paths += matches or [Path(entry).expanduser()]
    if not paths:
        raise InputError("The list of files is empty. Check the path.")
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a directory. Name its tables with a glob, such as '{path / '*.csv'}'.")
        if not path.is_file():
            raise InputError(f"There is no file {path}. Check the path.")
    return list({path.resolve(): path.absolute() for path in paths}.values())


def _read_files(paths: list[Path], request: HeaderRequest, sheet_name: str | None, encoding: str | None) -> list[Sheet]:
    has_distinct_names = len({path.stem for path in paths}) == len(paths)
    root = None if has_distinct_names else Path(os.path.commonpath(paths))
    names = [path.name if root is None else path.relative_to(root).as_posix() for path in paths]
    source_name = _format_source_name(names)
    size = sum(path.stat().st_size for path in paths)
    limits.require_at_most(limits.FILE_BYTES, size, "bytes", source_name, "Remove unused columns.")
    check_row_count(sum(count_rows(path.read_bytes(), path.name) for path in paths), source_name)
    sheets = []
    problems = []
    for path, name in zip(paths, names, strict=True):
        try:
            sheets.append(read_file(path, name, request, sheet_name, encoding))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    return sheets


def _format_source_name(file_names: list[str]) -> str:
    return file_names[0] if len(file_names) == 1 else f"{file_names[0]} (and {len(file_names) - 1:,} more)"


def _concatenate(sheets: list[Sheet], names: list[str]) -> Sheet:
    """Stack the files' rows. The nth column of a heading in one file is the nth of that heading in another."""
    headers: dict[tuple[tuple[str, ...], int], tuple[str, ...]] = {}
    indices: dict[tuple[tuple[str, ...], int], int] = {}
    frames = []
    for sheet in sheets:
        seen: Counter[tuple[str, ...]] = Counter()
        columns = []
        for headings in sheet.headers:
            heading_key = _make_heading_key(headings, names)
            seen[heading_key] += 1
            key = (heading_key, seen[heading_key])
            headers.setdefault(key, headings)
            columns.append(indices.setdefault(key, len(indices)))
        frames.append(sheet.cells.set_axis(columns, axis=1))
    file_names = [sheet.name for sheet in sheets]
    name = _format_source_name(file_names)
    limits.require_at_most(limits.CELLS, len(headers) * sum(map(len, frames)), "cells", name, "Remove unused columns.")
    cells = pd.concat(frames, ignore_index=True).reindex(columns=range(len(headers))).astype("str")
    origins = [sheet.origins.loc[sheet.cells.index].assign(file=index) for index, sheet in enumerate(sheets)]
    result = Sheet(
        name, sheets[0].unit, list(headers.values()), cells, pd.concat(origins, ignore_index=True), file_names
    )
    result.notes.append(f"Files read: {len(sheets):,}.")
    for sheet in sheets:
        result.notes += [f"{sheet.name}: {note}" for note in sheet.notes]
        result.problems += sheet.problems
    if empty_files := [sheet.name for sheet in sheets if sheet.cells.empty]:
        result.add_warning(f"Files without rows: {format_values(empty_files)}.")
    filled = [sheet for sheet in sheets if not sheet.cells.empty]
    for column_name in dict.fromkeys(names):
        lacking = [sheet.name for sheet in filled if not _has_column(sheet, column_name)]
        if 0 < len(lacking) < len(filled):
            result.add_warning(f"Files without the column {column_name!r}: {format_values(lacking)}.")
    return result


def _make_heading_key(headings: tuple[str, ...], names: list[str]) -> tuple[str, ...]:
    """Identify a column by the heading that was requested, or else by all of its headings."""
    key = tuple(map(normalize_text, headings))
    if len(key) == 1:
        return key
    return next(((name,) for name in map(normalize_text, names) if name in key), key)


def _has_column(sheet: Sheet, name: str) -> bool:
    return any(match_key(name, heading) for headings in sheet.headers for heading in headings)


def _expand_nested_columns(sheet: Sheet, names: list[str]) -> None:
    """Add a column for each dotted name that reaches into a column's cells."""
    paths = [name for name in dict.fromkeys(names) if "." in name and not sheet.find_columns(name)]
    for index, (heading, *_) in enumerate(list(sheet.headers)):
        matches = [match for path in paths if (match := match_key(path, heading))]
        requests = [(heading, rest) for step, rest in matches if rest and step == heading]
        if requests:
            _expand_column(sheet, index, requests)


def _expand_column(sheet: Sheet, index: int, requests: list[Request]) -> None:
    """Repeat each row once per element of the lists that `requests` pass through, and add the fields as columns."""
    texts = sheet.cells[index].fillna("")
    errors: dict[str, str] = {}

    def select_rows(text: str) -> list[Fields]:
        try:
            return select_fields(text, requests)
        except NestedValueError as error:
            errors[text] = str(error)
            return [{}]

    nested_rows = map_unique(texts, select_rows, object)
    for predicate in dict.fromkeys(errors.values()):
        sheet.add_cell_problem(texts[texts.map(errors) == predicate], f"{predicate}.")
    row_counts = nested_rows.map(len).to_numpy(dtype=int)
    check_row_count(int(row_counts.sum()), sheet.name)
    origins = sheet.origins.loc[sheet.cells.index]
    if (origins.duplicated(["file", "line"]).to_numpy() & (row_counts > 1)).any():
        raise InputError(f"{sheet.name}: the named fields lie in separate lists. Name fields along one path.")
    positions = np.repeat(np.arange(len(texts)), row_counts)
    sheet.cells = sheet.cells.take(positions).reset_index(drop=True)
    sheet.origins = origins.take(positions).reset_index(drop=True)
    fields = pd.DataFrame([row for rows in nested_rows for row in rows], dtype="str").fillna("")
    for path, cells in fields.items():
        if path.endswith(INDEX_SUFFIX):
            sheet.origins[path] = cells
        elif existing := sheet.find_columns(path):  # the same field, spelled differently in some rows
            sheet.cells[existing[0]] = cells.where(cells != "", sheet.cells[existing[0]])
        else:
            sheet.add_column(path, cells.where(sheet.cells[index].notna()))
