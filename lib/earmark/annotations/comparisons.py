"""Paired comparisons: which of two items an annotator preferred."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from earmark.annotations import limits
from earmark.annotations.cells import (
    get_texts,
    merge_question_spellings,
    parse_value_option,
    select_answered,
    select_on_scale,
    warn_of_similar_ids,
)
from earmark.annotations.layouts import find_long_columns, stack_answers
from earmark.annotations.scales import Scale, list_levels
from earmark.annotations.sheet import Sheet
from earmark.annotations.sources import Source, read_sheet
from earmark.annotations.table import AnswerTable, Level
from earmark.annotations.text import list_texts
from earmark.annotations.values import parse_yes_no
from earmark.utils.arrays import Ints
from earmark.utils.validation import InputError, require_choice

_KEY_COLUMNS = ["first", "second", "annotator", "question"]


@dataclass(frozen=True)
class Comparisons(AnswerTable):
    """Answers to "which of these two?". A pair may be judged any number of times by one annotator.

    Attributes:
        table: The columns first, second, annotator, question (all text) and answer (one of `levels`).
        levels: The possible answers, from "first wins" to "second wins". An odd number has a tie in the middle.
        notes: What reading left out or merged.
        ordered: Whether first and second are the order of presentation, so that a position bias can be estimated.
    """

    levels: tuple[Level, ...]
    notes: tuple[str, ...] = ()
    ordered: bool = False

    @property
    def level_idx(self) -> Ints:
        """Each answer's index in `levels`, shape (comparisons,). 0 is the strongest preference for the first item."""
        return np.asarray(pd.Index(self.levels).get_indexer(self.table["answer"]))


def read_comparisons(
    source: Source,
    *,
    first: str | Sequence[str] = "item_a",
    second: str | Sequence[str] = "item_b",
    annotator: str | Sequence[str] | None = "annotator",
    value: str | Sequence[str] | Mapping[str, str] = "winner",
    question: str | Sequence[str] | None = None,
    scale: Sequence[Any] | str = ("a", "tie", "b"),
    ordered: bool = False,
    missing: Any = (),
    where: Mapping[str, Any] | None = None,
    header_rows: int = 1,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Comparisons:
    """Read a table with a row per comparison. Every row counts, also where an annotator repeats a pair.

    Args:
        source: A DataFrame, a path, a glob, or a list of paths and globs.
        first: The column of the first item, or several whose values are joined by "|".
        second: The same for the second item.
        annotator: The column or columns of annotator ids. None makes each row a different annotator.
        value: The column of answers, a list with a question per column, or a mapping from question to column.
        question: The column that names the question.
        scale: Every answer, in order from "first wins" to "second wins". "winner" if the answer is an item's id.
        ordered: Whether `first` was presented before `second`.
        missing: Codes for no answer, besides a blank.
        where: For each column, the values of the rows to keep.
        header_rows: The number of header rows, or 0 for none.
        sheet: The sheet of a workbook.
        encoding: The encoding of text files. By default it is detected.

    Raises:
        InputError: With every problem found, such as an item that is compared with itself.
    """
    names_winner = isinstance(scale, str)
    if isinstance(scale, str):
        require_choice("scale", scale, ["winner", "[first wins, ..., second wins]"])
    levels = ["first", "second"] if names_winner else list_levels(scale)
    keys = {"first": list_texts(first), "second": list_texts(second), "annotator": list_texts(annotator)}
    if not (keys["first"] and keys["second"]):
        raise InputError("`first` and `second` must each name a column.")
    if question:
        keys["question"] = list_texts(question)
    values = parse_value_option(value, keys.get("question", ()))
    names = [name for key_names in keys.values() for name in key_names] + list(values.values())
    table = read_sheet(
        source, names, where=where, header_rows=header_rows, sheet=sheet, encoding=encoding, defer_problems=True
    )
    cells = stack_answers(table, find_long_columns(table, keys, values))
    cells = select_answered(cells, table, _KEY_COLUMNS, missing)
    cells = merge_question_spellings(cells, table, _KEY_COLUMNS)
    limits.require_at_most(limits.QUESTIONS, cells["question"].nunique(), "questions", table.name, "Check `question`.")
    is_self_comparison = cells["first"] == cells["second"]
    predicate = "is compared with itself. Check `first` and `second`, or delete such rows."
    table.add_cell_problem(get_texts(cells[is_self_comparison], "first"), predicate)
    cells = _find_winners(cells, table) if names_winner else _find_levels(cells, table, levels)
    table.raise_problems()
    warn_of_similar_ids(pd.concat([cells["first"], cells["second"]]), table, "item")
    warn_of_similar_ids(cells["annotator"], table, "annotator")
    is_numeric = not names_winner and all(isinstance(level, int | float) for level in scale)
    typed_levels: tuple[Level, ...] = tuple(scale) if is_numeric else tuple(levels)
    answers = pd.Series(typed_levels).array.take(cells["level"].to_numpy())
    notes = tuple(dict.fromkeys(table.notes))
    return Comparisons(cells[_KEY_COLUMNS].assign(answer=answers), typed_levels, notes, bool(ordered))


def _find_levels(cells: pd.DataFrame, sheet: Sheet, levels: list[str]) -> pd.DataFrame:
    is_yes_no = len(levels) == 2 and set(map(parse_yes_no, levels)) == {False, True}
    scale = Scale("tag" if is_yes_no else "rating", tuple(levels))
    hint = '`scale` lists every answer from "first wins" to "second wins", or is "winner" if answers are item ids.'
    return select_on_scale(cells, sheet, scale, ["first", "second"], hint)


def _find_winners(cells: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    second_wins = cells["text"] == cells["second"]
    is_unknown = ~second_wins & (cells["text"] != cells["first"])
    predicate = (
        "is neither of the two items. Fix the cell. Listing such answers in `missing` would discard "
        f"{is_unknown.sum():,} of {len(cells):,}."
    )
    sheet.add_cell_problem(get_texts(cells[is_unknown]), predicate)
    return cells.assign(level=second_wins.astype(int))
