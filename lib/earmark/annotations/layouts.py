"""Long and wide sheets as one row per answer cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from earmark.annotations import limits
from earmark.annotations.patterns import SLOT, compile_template, match_heading
from earmark.annotations.sheet import Sheet
from earmark.annotations.text import clean_text, format_values
from earmark.utils.text import map_unique
from earmark.utils.validation import InputError

# Where an id comes from: a constant, the indices of the columns to join, or () for a different id on each line.
type IdSource = str | tuple[int, ...]
# The names of the columns of each key, such as item. No names means a different id on each line.
type KeyColumns = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class AnswerColumn:
    """The index of a column of answers, and the source of each key of those answers."""

    index: int
    sources: dict[str, IdSource]


def find_long_columns(
    sheet: Sheet, keys: KeyColumns, values: Mapping[str, str], items: Sequence[str] = ()
) -> list[AnswerColumn]:
    """Find the answers by column name. `values` maps each question to its column.

    A row holds several clips if the names hold {slot}, or if their headings repeat. `items` then names the clips in
    order, where no column does.
    """
    if items:
        keys = {key: names for key, names in keys.items() if key != "item"}
    columns = []
    for question, value_name in values.items():
        if SLOT in value_name:
            slots = _find_template_slots(sheet, keys, value_name, has_items=bool(items))
        else:
            slots = _find_repeated_slots(sheet, keys, value_name, has_items=bool(items))
        if items and slots:
            slots = _name_slots(sheet, slots, items)
        columns += [AnswerColumn(slot.index, {"question": question} | slot.sources) for slot in slots]
    return columns


def find_wide_columns(
    sheet: Sheet, keys: KeyColumns, question: str, pattern: str | None, names: Sequence[str], items: Sequence[str]
) -> list[AnswerColumn]:
    """Find the answers among the columns `names`, or all others, whose headings hold ids as `pattern` says."""
    pattern = pattern or ("{item}" if items else _infer_pattern(sheet, keys))
    captured_keys = set(compile_template(pattern).groupindex)
    if "slot" in captured_keys:
        raise InputError("{slot} belongs in `item` and `value`, as in value='Answer.q{slot}'. Leave `pattern` out.")
    captured_keys |= {"item"} if items else set()
    sources = _find_sources(sheet, {key: keys[key] for key in keys if key not in captured_keys})
    id_indices = [index for source in sources.values() if isinstance(source, tuple) for index in source]
    if names:
        candidates = [index for name in names if (index := sheet.find_column(name, "columns")) is not None]
    elif pattern in {"{item}", "{annotator}"}:
        candidates = sheet.find_other_columns(id_indices)
    else:
        candidates = [index for index in range(len(sheet.headers)) if index not in id_indices]
    columns = []
    unread_headings = []
    for index in candidates:
        if captures := _match_column(sheet, index, pattern):
            columns.append(AnswerColumn(index, {"question": question} | sources | captures))
        elif sheet.headers[index][0]:
            unread_headings.append(sheet.headers[index][0])
    if not columns:
        headings = [heading for column_headings in sheet.headers for heading in column_headings[:2] if heading]
        sheet.problems.append(
            f"{sheet.name}: no heading fits {pattern!r}. The columns found are {format_values(headings, 60)}. "
            "Fix `pattern`."
        )
        return []
    for index in id_indices or [0]:
        sheet.check_summary_row(index)
    sheet.notes.append(f"Columns read as answers: {format_values(sheet.headers[c.index][0] for c in columns)}.")
    if unread_headings:
        sheet.notes.append(f"Columns that do not fit the pattern: {format_values(unread_headings, 20)}.")
    return _name_slots(sheet, columns, items) if items else columns


def stack_answers(sheet: Sheet, columns: Sequence[AnswerColumn]) -> pd.DataFrame:
    """Return `text`, `row` (the row id), `column` and the keys of every cell, blanks included, in reading order."""
    if not columns:
        raise sheet.make_error()
    row_count = len(sheet.cells)
    limits.require_at_most(limits.ANSWERS, row_count * len(columns), "cells", sheet.name, "Use a long table.")
    row_idx, column_idx = np.divmod(np.arange(row_count * len(columns)), len(columns))
    texts = pd.concat([sheet.cells[column.index] for column in columns]).take(column_idx * row_count + row_idx)
    is_present = texts.notna().to_numpy()  # a file that lacks the column has no answers in it, not even blanks
    row_idx = row_idx[is_present]
    column_idx = column_idx[is_present]
    cells = {
        "text": map_unique(texts[is_present], clean_text, "str").array,
        "row": sheet.cells.index.to_numpy()[row_idx],
        "column": column_idx,
    }
    for key in columns[0].sources:
        sources = [column.sources[key] for column in columns]
        # The ids of all sources lie end to end in one array, in which a constant takes one element.
        ids = {source: _get_ids(sheet, source) for source in dict.fromkeys(sources)}
        starts = dict(zip(ids, np.cumsum([0, *map(len, ids.values())]), strict=False))
        offsets = np.array([starts[source] for source in sources])
        strides = np.array([not isinstance(source, str) for source in sources])
        cells[key] = pd.concat(ids.values()).array.take(offsets[column_idx] + strides[column_idx] * row_idx)
    return pd.DataFrame(cells)


def _get_ids(sheet: Sheet, source: IdSource) -> pd.Series:
    if isinstance(source, str):
        return pd.Series([source], dtype="str")
    if source:
        return sheet.get_ids(source)
    origins = sheet.origins.loc[sheet.cells.index]
    prefixes = pd.Series([f"{name}:" for name in sheet.file_names], dtype="str").array.take(origins["file"].to_numpy())
    return prefixes + origins["line"].astype("str")


def _find_sources(sheet: Sheet, keys: KeyColumns, slot: str = SLOT) -> dict[str, IdSource]:
    """A missing column adds a problem and counts as a different id on each line, so that checking can go on."""
    sources: dict[str, IdSource] = {}
    for key, names in keys.items():
        if list(names) == [SLOT] and slot != SLOT:
            sources[key] = slot
            continue
        indices = [sheet.find_column(name.replace(SLOT, slot), key) for name in names]
        sources[key] = () if None in indices else tuple(index for index in indices if index is not None)
    return sources


def _match_column(sheet: Sheet, index: int, template: str) -> dict[str, str] | None:
    return next(filter(None, (match_heading(template, heading) for heading in sheet.headers[index])), None)


def _list_slots(sheet: Sheet, template: str) -> list[str]:
    matches = (_match_column(sheet, index, template) for index in range(len(sheet.headers)))
    slots = list(dict.fromkeys(match["slot"] for match in matches if match))
    # Mechanical Turk sorts its columns as text: 1, 10, 2.
    return sorted(slots, key=lambda slot: (0, int(slot)) if slot.isdecimal() else (1, 0))


def _find_template_slots(sheet: Sheet, keys: KeyColumns, value_name: str, *, has_items: bool) -> list[AnswerColumn]:
    """Return a column for each text that can replace {slot} in every name that holds it."""
    templates = {name: key for key, names in keys.items() for name in names if SLOT in name}
    if not templates and not has_items:
        raise InputError("`value` holds {slot}, so `item` must hold it too, or `items` must name the clips in order.")
    templates = {name: key for name, key in templates.items() if name != SLOT} | {value_name: "value"}
    candidates = {template: _list_slots(sheet, template) for template in templates}
    if absent := [template for template in templates if not candidates[template]]:
        for template in absent:
            sheet.add_missing_column(template, templates[template])
        return []
    columns = []
    for slot in dict.fromkeys(slot.casefold() for slots in candidates.values() for slot in slots):
        names = [template.replace(SLOT, slot) for template in templates]
        missing_names = [name for name in names if not sheet.find_columns(name)]
        if missing_names and slot.isdecimal():
            sheet.add_warning(f"Slot {slot} was left out, as there is no column {format_values(missing_names)}.")
        if not missing_names and (index := sheet.find_column(names[-1], "value")) is not None:
            typed_slot = (_match_column(sheet, index, value_name) or {}).get("slot", slot)
            columns.append(AnswerColumn(index, _find_sources(sheet, keys, typed_slot)))
    if not columns:
        sheet.problems.append(f"{sheet.name}: no text for {{slot}} makes columns of all of {format_values(templates)}.")
    sheet.notes.append(f"Columns read as answers: {format_values(sheet.headers[c.index][0] for c in columns)}.")
    return columns


def _find_repeated_slots(sheet: Sheet, keys: KeyColumns, value_name: str, *, has_items: bool) -> list[AnswerColumn]:
    """Return the column `value_name`, or each of its repeats if the clips are named or their headings repeat too."""
    if any(SLOT in name for names in keys.values() for name in names):
        raise InputError(f"A column of ids holds {{slot}}, so `value` must hold it too, but it is {value_name!r}.")
    indices = sheet.find_columns(value_name)
    repeated_keys = {
        key: sheet.find_columns(names[0])
        for key, names in keys.items()
        if len(names) == 1 and len(sheet.find_columns(names[0])) == len(indices) > 1
    }
    sources = _find_sources(sheet, {key: names for key, names in keys.items() if key not in repeated_keys})
    if not (indices and has_items) and not repeated_keys:
        index = sheet.find_column(value_name, "value")
        return [] if index is None else [AnswerColumn(index, sources)]
    return [
        AnswerColumn(index, sources | {key: (repeats[slot],) for key, repeats in repeated_keys.items()})
        for slot, index in enumerate(indices)
    ]


def _name_slots(sheet: Sheet, columns: list[AnswerColumn], items: Sequence[str]) -> list[AnswerColumn]:
    if len(columns) != len(items):
        headings = format_values(sheet.headers[column.index][0] for column in columns)
        sheet.problems.append(
            f"{sheet.name}: `items` names {len(items)} clips, but {len(columns)} columns hold the answers: {headings}."
        )
        return []
    return [AnswerColumn(c.index, c.sources | {"item": item}) for c, item in zip(columns, items, strict=True)]


def _infer_pattern(sheet: Sheet, keys: KeyColumns) -> str:
    """The headings name whichever of item and annotator has no column."""
    absent_keys = [key for key in ("annotator", "item") if not all(map(sheet.find_columns, keys[key]))]
    if not absent_keys:
        raise InputError(
            f"{sheet.name} has a column of items, and `annotator` is a column or None, so the headings name neither. "
            "Leave out `layout` if the columns are questions, or `annotator` if they are annotators."
        )
    if len(absent_keys) == 2:
        sheet.add_missing_column(keys["item"][0], "item` or `annotator")
        raise sheet.make_error()
    return f"{{{absent_keys[0]}}}"
