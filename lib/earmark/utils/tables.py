"""CSV output that is safe in a spreadsheet, and that `earmark.workbook.tables.read_table` reads back unchanged."""

import csv
from pathlib import Path

import pandas as pd

from earmark.utils.paths import write_atomically
from earmark.utils.text import escape_formula, map_unique


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write `table` with text quoted, numbers unquoted and formulas escaped. A named index is written as columns.

    The byte-order mark makes Excel decode the file as UTF-8.
    """
    table = table.reset_index(drop=not any(table.index.names))
    columns = [
        cells.astype(object).where(cells.notna(), None)
        if pd.api.types.is_numeric_dtype(cells)
        else map_unique(cells.astype("str").fillna(""), escape_formula, object)
        for _, cells in table.items()
    ]
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_STRINGS, lineterminator="\n")
        writer.writerow(escape_formula(str(name)) for name in table.columns)
        writer.writerows(zip(*(cells.tolist() for cells in columns), strict=True))
