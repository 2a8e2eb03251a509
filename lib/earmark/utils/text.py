"""Escaping of text that a spreadsheet would evaluate, and mapping over columns with few distinct values."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"'*\s*[=+\-@]")


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    """Invert `escape_formula` exactly."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def map_unique(cells: pd.Series, function: Callable[[Any], Any], dtype: Any = None) -> pd.Series:
    """Return `cells.map(function)`, calling `function` once per distinct value."""
    codes, unique_cells = pd.factorize(cells, use_na_sentinel=False)
    return pd.Series([function(cell) for cell in unique_cells], dtype=dtype).take(codes).set_axis(cells.index)
