"""Answers as levels of a declared scale."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from earmark.annotations import limits
from earmark.annotations.table import Kind, Level
from earmark.annotations.text import canonicalize_label, clean_text, format_cell, format_values, list_texts
from earmark.annotations.values import parse_answer, parse_number, parse_yes_no
from earmark.utils.text import map_unique
from earmark.utils.validation import InputError, require_choice

# Survey tools export a labelled point as "5 - Excellent", "5 (Excellent)" or "Excellent (5)".
_LABELLED_NUMBER = re.compile(r"(-?\d+)\s*[-\u2013=:.(]\s*[^\W\d]\D+|[^\W\d]\D+\((-?\d+)\)")
_LEVEL_KEYS: dict[Kind, Callable[[str], object]] = {
    "class": canonicalize_label,
    "tag": parse_yes_no,
    "rating": parse_answer,
}


@dataclass(frozen=True)
class Scale:
    """The `kind`, `levels` and `continuous` of Annotations."""

    kind: Kind
    levels: tuple[Level, ...]
    continuous: bool = False

    def find_levels(self, texts: pd.Series) -> pd.Series:
        """Return each answer's index in `levels`, or -1 if it is not on the scale."""
        make_key = _LEVEL_KEYS[self.kind]
        indices = {make_key(format_cell(level)): index for index, level in enumerate(self.levels)}

        def find_level(text: str) -> int:
            key = make_key(text)
            if key not in indices and self.kind == "rating" and (match := _LABELLED_NUMBER.fullmatch(text)):
                key = float(match[1] or match[2])
            return indices.get(key, -1)

        return map_unique(texts, find_level, int)

    def include_answers(self, texts: pd.Series) -> "Scale":
        """Return a continuous scale with a level for each of `texts` in its range, and any other scale as it is."""
        if not self.continuous:
            return self
        low = float(self.levels[0])
        high = float(self.levels[-1])
        numbers = {number for number in map(parse_number, texts.unique()) if number is not None}
        levels = {low, high} | {number for number in numbers if low <= number <= high}
        return Scale("rating", tuple(sorted(levels)), continuous=True)

    def __str__(self) -> str:
        if self.kind == "tag":
            return "yes/no"
        low = self.levels[0]
        high = self.levels[-1]
        is_range = isinstance(low, int) and isinstance(high, int) and high - low == len(self.levels) - 1
        if is_range or self.continuous:
            return f"{format_cell(low)} to {format_cell(high)}"
        return format_values(self.levels, 12)


YES_NO = Scale("tag", (0, 1))


def parse_scale(scale: Any, *, continuous: bool = False) -> Scale:
    """Parse an ordered scale. Two whole numbers are its ends, and any other list is its levels, least first."""
    if continuous:
        return _parse_range(scale)
    if scale is None:
        return YES_NO
    if isinstance(scale, str):
        require_choice("scale", scale, ["classes", "ticked", "[low, high]", "[least, ..., most]"])
    texts = list_levels(scale)
    if list(map(parse_yes_no, texts)) == [False, True]:
        return YES_NO
    numbers = [number for text in texts if (number := parse_number(text)) is not None]
    if len(numbers) < len(texts):
        return Scale("rating", tuple(texts))
    if numbers != sorted(numbers):
        raise InputError(f"The scale {format_values(texts)} must run from least to most.")
    if not all(number.is_integer() for number in numbers):
        return Scale("rating", tuple(numbers))
    if len(numbers) > 2:
        return Scale("rating", tuple(map(int, numbers)))
    low, high = map(int, numbers)
    _check_level_count(high - low + 1)
    return Scale("rating", tuple(range(low, high + 1)))


def list_levels(scale: Any) -> list[str]:
    """Return the levels that `scale` lists, as text, after checking that they are two or more and distinct."""
    if isinstance(scale, range):
        _check_level_count(len(scale))
    texts = [clean_text(text) for text in list_texts(scale)]
    if len(texts) < 2 or "" in texts or len(set(map(parse_answer, texts))) < len(texts):
        raise InputError(f"The scale {format_values(texts)} needs two or more different levels, such as [1, 5].")
    _check_level_count(len(texts))
    return texts


def merge_spellings(counts: Mapping[str, int], notes: list[str]) -> list[str]:
    """Return the sorted labels among `counts`, each in its commonest spelling. Merges are added to `notes`."""
    labels: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        labels.setdefault(canonicalize_label(name), name)
    if merged := sorted(set(counts) - set(labels.values())):
        notes.append(f"Read as other spellings of a commoner name: {format_values(merged)}.")
    return [labels[key] for key in sorted(labels, key=lambda key: (key.casefold(), key))]


def _parse_range(scale: Any) -> Scale:
    ends = [parse_number(text) for text in list_texts(scale[:3] if isinstance(scale, range) else scale)]
    match ends:
        case [float(low), float(high)] if low < high and math.isfinite(high - low):
            return Scale("rating", (low, high), continuous=True)
    raise InputError(f"With `continuous`, `scale` must be the two ends, least first, such as [0, 100], not {scale!r}.")


def _check_level_count(count: int) -> None:
    remedy = "For a slider, give the two ends and set `continuous`."
    limits.require_at_most(limits.LEVELS, count, "levels", "The scale", remedy)
