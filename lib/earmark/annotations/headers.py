"""Finding the header among a file's rows, and fitting the other rows under it.

The header is the row near the top that holds the most of the requested column names. The same score chooses the
delimiter of a text file and the sheet of a workbook, so neither is guessed from the look of the data.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched, chain, islice

import pandas as pd

from earmark.annotations import qualtrics
from earmark.annotations.formats import Row
from earmark.annotations.patterns import is_template, match_heading
from earmark.annotations.sheet import Sheet, make_sheet
from earmark.annotations.text import clean_text, normalize_text
from earmark.annotations.values import parse_number
from earmark.utils.validation import InputError

MAX_HEADER_LINE = 100

_BATCH_CELLS = 500_000  # only this many cells are Python strings at a time
_ID_HEADING = re.compile(r"(id|item|index|number|no\.?|#)$")


@dataclass(frozen=True)
class HeaderRequest:
    """What a reader expects of a header.

    Attributes:
        names: The column names, dotted paths and templates that it will look up.
        row_count: The number of header rows. With 0, the columns are named "1", "2" and so on.
        list_column: A column whose list, if the column is the last, may continue in further cells.
    """

    names: list[str]
    row_count: int = 1
    list_column: str | None = None


def score_header(rows: Iterable[Row], request: HeaderRequest) -> tuple[int, int]:
    """Return how well `rows` fit: the names that their header holds and, if it holds none, the cells it fills."""
    top = [cells for _, cells in islice(_skip_blank_rows(rows), MAX_HEADER_LINE)]
    if request.row_count == 0:
        return 0, sum(len(cells) > 1 for cells in top)
    return _find_header(top, request)[1] if top else (0, 0)


def build_sheet(rows: Iterable[Row], name: str, unit: str, request: HeaderRequest, *, is_quoted: bool = False) -> Sheet:
    """Return the rows below the header. `is_quoted` says that lines start with a quote and end with a cell, as R's."""
    rows = _skip_blank_rows(rows)
    top = list(islice(rows, MAX_HEADER_LINE))
    if not top:
        return make_sheet(name, unit, [], pd.DataFrame())
    top_cells = [cells for _, cells in top]
    if request.row_count:
        start, stop = _find_header_range(top_cells, request)
        header_rows = top_cells[start:stop]
    else:
        stop = 0
        header_rows = [_number_columns(top_cells, request)]
    # Files that were joined repeat their header.
    repeated_rows = header_rows if request.row_count else []
    if _has_row_names(header_rows[0], top_cells[stop:], name, is_quoted, request):
        header_rows = [["", *cells] for cells in header_rows]
    width = max(map(len, header_rows))
    headers = list(zip(*(_pad([clean_text(cell) for cell in cells], width) for cells in header_rows), strict=True))
    last_named = max((index for index, headings in enumerate(headers) if any(headings)), default=0)
    last_headings = set(map(normalize_text, headers[last_named]))
    is_ragged = request.list_column is not None and normalize_text(request.list_column) in last_headings
    if is_ragged:
        width = last_named + 1
    long_rows: list[Row] = []

    def fit_row(line: int, cells: list[str]) -> list[str]:
        if extra_cells := [cell for cell in cells[width:] if cell.strip()]:
            long_rows.append((line, extra_cells))
            # Without `is_ragged` the row is a problem, and its shifted cells would only add false ones.
            return [*cells[: width - 1], "\n".join(cells[width - 1 :])] if is_ragged else [""] * width
        return _pad(cells[:width], width)

    chunks = [pd.DataFrame(columns=range(width), dtype="str")]
    body = ((line, cells) for line, cells in chain(top[stop:], rows) if cells not in repeated_rows)
    for batch in batched(body, max(1, _BATCH_CELLS // width), strict=False):
        fitted = [cells if len(cells) == width else fit_row(line, cells) for line, cells in batch]
        chunks.append(pd.DataFrame(fitted, index=[line for line, _ in batch], dtype="str"))
    sheet = make_sheet(name, unit, headers[:width], pd.concat(chunks))
    if long_rows and not is_ragged:
        line, extra_cells = long_rows[0]
        sheet.problems.append(
            f"{name}, {unit} {line}: {extra_cells[0]!r} lies beyond the last of the {width} columns. Put quotation "
            f"marks around a cell that holds the separator. Rows that are too long: {len(long_rows):,}."
        )
    return sheet


def _skip_blank_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return ((line, cells) for line, cells in rows if "".join(cells).strip())


def _pad(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))


def _find_header(top: list[list[str]], request: HeaderRequest) -> tuple[int, tuple[int, int]]:
    """Return the index in `top` of the first header row, and its score as in `score_header`."""
    fill_counts = [sum(bool(cell.strip()) for cell in cells) for cells in top]
    # A row of one cell is a title, whatever it says.
    found = [
        _find_names(cells, request.names) if fill_count > 1 else set()
        for cells, fill_count in zip(top, fill_counts, strict=True)
    ]
    name_counts = [len(set().union(*found[start : start + request.row_count])) for start in range(len(top))]
    if not any(name_counts):
        return fill_counts.index(max(fill_counts)), (0, max(fill_counts))
    starts = [start for start, count in enumerate(name_counts) if count == max(name_counts)]
    start = max(starts[: request.row_count], key=fill_counts.__getitem__)
    return start, (max(name_counts), 0)


def _find_names(cells: list[str], names: list[str]) -> set[str]:
    """Return those of `names` that a cell matches in full, or up to a dot."""
    headings = set(map(normalize_text, cells))
    found = set()
    for name in names:
        steps = name.split(".")
        prefixes = {normalize_text(".".join(steps[: count + 1])) for count in range(len(steps))}
        if prefixes & headings or (is_template(name) and any(match_heading(name, cell.strip()) for cell in cells)):
            found.add(name)
    return found


def _find_header_range(top: list[list[str]], request: HeaderRequest) -> tuple[int, int]:
    start = _find_header(top, request)[0]
    # The names may be those of Qualtrics' second row.
    for first in range(max(0, start - 1), start + 1):
        row_count = qualtrics.count_header_rows(top[first : first + qualtrics.MAX_HEADER_ROWS])
        if row_count and len(top[first]) == len(top[start]) and top[first][-1].strip():
            return first, first + max(row_count, request.row_count)
    return start, start + max(qualtrics.count_header_rows(top[start:]), request.row_count)


def _number_columns(top: list[list[str]], request: HeaderRequest) -> list[str]:
    """Return the headings of a file without any. If its rows are ragged, the list column is the last."""
    widths = {max(index for index, cell in enumerate(cells, 1) if cell.strip()) for cells in top}
    width = max(map(len, top))
    if len(widths) > 1 and request.list_column is not None:
        width = max((int(name) for name in request.names if name.isdecimal() and int(name) <= width), default=width)
    return [str(number) for number in range(1, width + 1)]


def _has_row_names(
    header: list[str], body: list[list[str]], name: str, is_quoted: bool, request: HeaderRequest
) -> bool:
    """Return whether each row starts with a name that has no heading, as R's write.table writes it.

    Rows that end in a delimiter are also one cell longer than the header, so two of three signs are required.
    """
    body = [cells for cells in body if any(map(str.strip, cells[1:]))]  # without a footer
    first_cells = [cells[0].strip() for cells in body]
    if {len(cells) for cells in body} != {len(header) + 1} or len(set(first_cells)) < len(body):
        return False
    numbers = [number for cell in first_cells if not cell.startswith("0") and (number := parse_number(cell))]
    is_numbered = len(numbers) == len(body)
    fills_last_cell = request.list_column is None and any(cells[-1].strip() for cells in body)
    if is_numbered + is_quoted + fills_last_cell >= 2:
        return True
    is_ascending = is_numbered and len(body) > 1 and numbers == sorted(numbers)
    if is_ascending and request.list_column is None and not _ID_HEADING.search(normalize_text(header[0])):
        raise InputError(
            f"{name}: every row has one cell more than the header, so the first may be row numbers or the column "
            f"{header[0]!r}. Add a separator to the start of the header if they are row numbers, or else to its end."
        )
    return False
