"""Reading of the result tables that `earmark.utils.tables.write_table` writes."""

import io
import re
from pathlib import Path

import pandas as pd

from earmark.utils.text import map_unique, unescape_formula

__all__ = ["read_table"]

_QUOTED_CELL = re.compile(r'"[^"]*"(?:"[^"]*")*')


def read_table(path: str | Path) -> pd.DataFrame:
    """Read a result table. Quoted columns stay text, so that an id such as `007` or `NA` is unchanged."""
    text = Path(path).read_bytes().decode("utf-8-sig")
    first_row = _QUOTED_CELL.sub("text", text).split("\n", 2)[1].split(",")
    is_text = [cell == "text" for cell in first_row]
    table = pd.read_csv(
        io.StringIO(text),
        dtype={index: "str" for index, is_quoted in enumerate(is_text) if is_quoted},
        keep_default_na=False,
        na_values={index: [""] for index, is_quoted in enumerate(is_text) if not is_quoted},
    )
    for name in table.select_dtypes("str"):
        table[name] = map_unique(table[name], unescape_formula, "str")
    return table.rename(columns=unescape_formula)
