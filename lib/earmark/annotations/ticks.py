"""Annotators' lists of ticked tags as yes/no answers. A tag that was not offered, or not heard, gets no answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from earmark.annotations import limits
from earmark.annotations.cells import add_count_note, get_texts, match_codes, select_identified
from earmark.annotations.sheet import Sheet
from earmark.annotations.table import KEY_COLUMNS
from earmark.annotations.tag_lists import EMPTY_LIST, parse_tag_lists
from earmark.annotations.text import clean_text, format_values, list_texts, normalize_text
from earmark.utils.validation import InputError, require_choice

_NO_QUESTION = "(none)"


@dataclass(frozen=True)
class TickOptions:
    """The options of `read_annotations` that say how lists of tags are read."""

    tags: Sequence[str] | Mapping[str, Sequence[str]]
    separator: str | None
    other_tag: str | None
    missing: Any
    nothing_ticked: Any

    def get_tags(self, question: str) -> list[str]:
        """Return the declared tags of `question`."""
        tags = self.tags.get(question, ()) if isinstance(self.tags, Mapping) else self.tags
        return [clean_text(tag) for tag in list_texts(tags)]


def is_control_name(name: str) -> bool:
    """Return whether the column `name` describes Label Studio's controls, which have no entry if nothing was ticked."""
    return normalize_text(name).endswith((".from name", ".result.to name", ".result.type"))


def select_heard(cells: pd.DataFrame, sheet: Sheet, options: TickOptions, *, is_wide: bool) -> pd.DataFrame:
    """Return the cells of clips that their annotator heard. In a wide table the user must say what a blank means."""
    missing_codes = list_texts(options.missing)
    empty_codes = list_texts(options.nothing_ticked)
    if shared := set(missing_codes) & set(empty_codes):
        raise InputError(f"{format_values(shared)} is in both `missing` and `nothing_ticked`. Keep one.")
    is_coded = match_codes(cells["text"], missing_codes)
    cells = cells.assign(text=cells["text"].mask(match_codes(cells["text"], empty_codes), EMPTY_LIST))
    is_blank = cells["text"].eq("")
    # Where a code stands for nothing ticked, a blank is something else.
    if "" in missing_codes or (empty_codes and "" not in empty_codes):
        is_unheard = is_blank
    else:
        is_unheard = is_blank & (cells["item"].eq("") | cells["annotator"].eq(""))
        if is_wide:
            rows = is_blank.groupby(cells["row"])
            is_unheard |= rows.transform("all") & (rows.transform("size") > 1)
    is_empty = is_blank & ~is_unheard
    if is_wide and is_empty.any() and "" not in empty_codes:
        first = cells[is_empty].iloc[0]
        sheet.problems.append(
            f"{sheet.format_location(first['row'])}: the cell of {first['annotator']!r} for {first['item']!r} is "
            "blank, which is ambiguous: the clip was not shown, or it was heard and nothing was ticked. "
            f"`missing: ['']` discards the {is_empty.sum():,} blank cells as not shown, and `nothing_ticked: ['']` "
            "reads them as no to every tag."
        )
    add_count_note(sheet, "Blank cells, read as not rated", is_unheard)
    add_count_note(sheet, "Cells with a `missing` code, read as not rated", is_coded)
    cells = cells[~(is_unheard | is_coded)]
    # A blank needs no question: it still shows that the annotator heard the clip.
    questions = cells["question"].mask(cells["question"].eq("") & cells["text"].eq(""), _NO_QUESTION)
    return select_identified(cells.assign(question=questions), sheet, KEY_COLUMNS)


def expand_ticks(
    cells: pd.DataFrame, sheet: Sheet, options: TickOptions, record_ids: pd.Series, *, asks_every_question: bool
) -> pd.DataFrame:
    """Return a row per annotation and tag, with item, annotator, question (the tag), row and level (0 or 1).

    Args:
        cells: The result of `select_heard`.
        sheet: The cells' sheet.
        options: How to read the lists.
        record_ids: By row id, the record that a row belongs to. A record's cells for one item and annotator, such as
            its regions, are one annotation, which has the union of their tags.
        asks_every_question: Whether an annotation without a cell for a question means nothing ticked there.
    """
    cells = cells.assign(record=record_ids.loc[cells["row"]].to_numpy())
    annotation_idx = cells.groupby(["record", "column", "item", "annotator"], sort=False).ngroup()
    annotations = cells.loc[~annotation_idx.duplicated(), ["item", "annotator", "row"]].reset_index(drop=True)
    questions = list(cells.loc[cells["text"] != "", "question"].unique())
    if isinstance(options.tags, Mapping):
        for question in options.tags:
            require_choice("question in `tags`", question, cells["question"].unique())
        questions = list(dict.fromkeys([*questions, *options.tags]))
    tables = {}
    for question in questions:
        is_asked = cells["question"] == question
        tags = options.get_tags(question)
        ticks = parse_tag_lists(get_texts(cells[is_asked]), sheet, tags, options.separator, options.other_tag)
        if len(questions) > 1 and not isinstance(options.tags, Mapping):
            ticks = ticks.loc[:, ticks.any()]  # one list for all questions does not say which offered a tag
        ticks = ticks.set_axis(annotation_idx[is_asked])
        if ticks.index.has_duplicates:
            ticks = ticks.groupby(level=0).max()
        if len(ticks.columns):
            tables[question] = ticks.reindex(annotations.index, fill_value=0) if asks_every_question else ticks
    if not any(ticks.any(axis=None) for ticks in tables.values()):
        sheet.raise_problems()
        raise InputError(f"{sheet.name}: nobody ticked anything. Check that `value` names the lists of tags.")
    if empty_count := sum(int((~ticks.any(axis=1)).sum()) for ticks in tables.values()):
        sheet.notes.append(f"Lists read as heard with nothing ticked: {empty_count:,}.")
    answer_count = sum(ticks.size for ticks in tables.values())
    limits.require_at_most(limits.ANSWERS, answer_count, "answers", sheet.name, "Use fewer tags.")
    parts = []
    for question, ticks in tables.items():
        names = f"{question}: " + ticks.columns if len(tables) > 1 else ticks.columns
        row_idx, tag_idx = np.divmod(np.arange(ticks.size), len(names))
        part = annotations.take(ticks.index[row_idx])
        parts.append(part.assign(question=names.take(tag_idx).array, level=ticks.to_numpy().ravel()))
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)
