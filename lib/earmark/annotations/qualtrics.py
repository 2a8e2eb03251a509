"""What sets a Qualtrics export apart: its extra header rows, and responses that are not participants'."""

import re
from collections.abc import Sequence

import pandas as pd

from earmark.annotations.sheet import Sheet
from earmark.annotations.text import normalize_text
from earmark.utils.text import map_unique

MAX_HEADER_ROWS = 3

_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")
# A workbook or a legacy export has no row of import ids. One of these columns shows its row of labels.
_NAME_LABEL_PAIRS = {("status", "response type"), ("responseid", "response id"), ("v1", "responseid")}
# Status is a label or, in a numeric export, its code: 1 preview, 2 test, 8 spam, and sums with 4 imported, 16 offline.
_NOT_A_RESPONSE = re.compile(r".*\b(preview|test|spam)\b.*|1|2|8|9|12|17")


def count_header_rows(rows: Sequence[Sequence[str]]) -> int:
    """Return the number of Qualtrics header rows with which `rows` start, or 0 if they do not."""
    for count, row in enumerate(rows[1:MAX_HEADER_ROWS], 2):
        if any(_IMPORT_ID.match(cell.strip()) for cell in row):
            return count
    if len(rows) < 2:
        return 0
    pairs = zip(map(normalize_text, rows[0]), map(normalize_text, rows[1]), strict=False)
    return 0 if _NAME_LABEL_PAIRS.isdisjoint(pairs) else 2


def drop_test_responses(sheet: Sheet, filtered_names: Sequence[str]) -> None:
    """Remove preview, test and spam rows from an export, unless the user filters on their status."""
    if not count_header_rows(list(zip(*sheet.headers, strict=True))):
        return
    for index in sheet.find_columns("Status")[:1]:
        if any(index in sheet.find_columns(name) for name in filtered_names):
            return
        statuses: pd.Series = map_unique(sheet.cells[index], normalize_text, "str")
        is_test = statuses.str.fullmatch(_NOT_A_RESPONSE.pattern)
        if is_test.any():
            sheet.notes.append(f"Preview, test and spam responses left out: {is_test.sum():,}.")
            sheet.cells = sheet.cells[~is_test]
