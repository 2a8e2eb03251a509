"""Parsing of text as a number or as yes/no."""

import re
import unicodedata

from earmark.annotations.text import normalize_text

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
_YES_WORDS = ("yes", "y", "true", "t", "ja", "oui", "si", "sí", "wahr", "vrai", "はい", "○", "✓", "✔")
_NO_WORDS = ("no", "n", "false", "f", "nein", "non", "falsch", "faux", "いいえ", "\N{MULTIPLICATION SIGN}", "✗")
_YES_NO_WORDS = dict.fromkeys(_YES_WORDS, True) | dict.fromkeys(_NO_WORDS, False)

SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!")


def parse_number(text: str) -> float | None:
    """Return the number that `text` spells, or None. "3", "3.0" and "3,0" are the same number."""
    plain = unicodedata.normalize("NFKC", text).strip().lower().replace("\N{MINUS SIGN}", "-")
    return float(plain.replace(",", ".")) if _NUMBER.fullmatch(plain) else None


def parse_yes_no(text: str) -> bool | None:
    """Return True for 1 or a word for yes, False for 0 or a word for no, and None for anything else."""
    number = parse_number(text)
    if number in (0, 1):
        return bool(number)
    return _YES_NO_WORDS.get(normalize_text(text))


def parse_answer(text: str) -> float | str:
    """Return the form that all spellings of one answer share: its number, or else its normalized text."""
    number = parse_number(text)
    return normalize_text(text) if number is None else number
