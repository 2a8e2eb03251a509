"""Conversion of cells to text, and the normal forms in which text is compared."""

import json
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from earmark.utils.text import unescape_formula

_INVISIBLE_CHARACTERS = "\0\ufeff\u200b\u200e\u200f"
# Underscores count as spaces, and a word processor's quotes and dashes as plain ones.
_PLAIN_PUNCTUATION = str.maketrans("_\u2018\u2019\u201c\u201d\u2013\u2014", " ''\"\"--")
# Case distinguishes major from minor in keys, chords and Roman numerals.
_CHORD = re.compile(r"([a-g][b#♭♯]?m?|[b#♭♯]?[iv]{1,3}[°ø+]?)\d*(/\w+)?", re.IGNORECASE)
_MAX_QUOTED_LENGTH = 80


def format_cell(cell: Any) -> str:
    """Return a cell as it would be typed: 3.0 is "3", a missing value is "", and a list or mapping is JSON."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list | tuple | set | dict | np.ndarray):
        return json.dumps(cell, ensure_ascii=False, skipkeys=True, default=_convert_for_json)
    if pd.isna(cell):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell)


def clean_text(text: str) -> str:
    """Remove only invisible differences: padding, decomposed accents and a formula's escape."""
    stripped = text.strip().strip(_INVISIBLE_CHARACTERS).strip()
    return unescape_formula(unicodedata.normalize("NFC", stripped))


def normalize_text(text: str) -> str:
    """Return the form in which headings and worded answers are compared: case, width and spacing are ignored."""
    folded = unicodedata.normalize("NFKC", clean_text(text)).casefold()
    return " ".join(folded.translate(_PLAIN_PUNCTUATION).split())


def canonicalize_label(text: str) -> str:
    """Return the form that all spellings of one class, tag or question share. "3.0" is "3", but "007" is not "7"."""
    if _CHORD.fullmatch(text):
        return text
    whole, _, fraction = text.replace(",", ".").partition(".")
    if whole.isdigit() and not fraction.strip("0"):
        return whole
    return normalize_text(text)


def format_values(values: Iterable[object], max_count: int = 8) -> str:
    """Quote the first `max_count` of `values` for a message, and count the rest."""
    values = list(values)
    shortened = [value[:_MAX_QUOTED_LENGTH] if isinstance(value, str) else value for value in values[:max_count]]
    text = ", ".join(map(repr, shortened))
    if len(values) > max_count:
        text += f" and {len(values) - max_count:,} more"
    return text


def list_texts(option: Any) -> list[str]:
    """Return an option that is None, one value or several as a list of text."""
    if option is None:
        return []
    if isinstance(option, Iterable) and not isinstance(option, str):
        return [format_cell(value) for value in option]
    return [format_cell(option)]


def _convert_for_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, set):
        return sorted(value, key=str)
    return format_cell(value)
