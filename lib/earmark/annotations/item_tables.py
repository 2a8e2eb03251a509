"""Tables with a row per item: features, labels such as groups, and true answers.

`file_options` are those of `read_sheet`: where, header_rows, sheet and encoding.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from earmark.annotations.cells import get_texts, unwrap_answers
from earmark.annotations.layouts import find_long_columns, stack_answers
from earmark.annotations.scales import Scale
from earmark.annotations.sheet import Sheet
from earmark.annotations.sources import Source, read_sheet
from earmark.annotations.table import Annotations
from earmark.annotations.text import canonicalize_label, format_values, list_texts
from earmark.annotations.values import SPREADSHEET_ERRORS, parse_number
from earmark.utils.text import map_unique
from earmark.utils.validation import InputError, require_choice

MAX_REPORTED_COLUMNS = 10  # one fault may recur in each of thousands of columns


def read_features(
    source: Source,
    *,
    item: str | Sequence[str] = "item",
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    **file_options: Any,
) -> pd.DataFrame:
    """Read a number from every cell of `columns`, or of all columns but `item` and `ignore`. Indexed by item."""
    sheet, items, indices = open_item_table(source, item, columns, ignore, file_options)
    _require_rows(sheet)
    _check_decimal_commas(sheet, indices)
    values = np.empty((len(items), len(indices)))
    for position, index in enumerate(indices):
        try:
            values[:, position] = sheet.cells[index].astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
        except ValueError:  # decimal commas, padding, or a fault to report below
            values[:, position] = map_unique(sheet.get_cells(index), parse_number, float)
    faulty_positions = np.flatnonzero(~np.isfinite(values).all(axis=0))
    remedy = "Fill it in, or list the column in `ignore`."
    for position in faulty_positions[:MAX_REPORTED_COLUMNS]:
        add_column_problem(sheet, indices[position], ~np.isfinite(values[:, position]), "a number", remedy)
    features = pd.DataFrame(values, columns=[sheet.headers[index][0] for index in indices])
    return _index_by_item(features, items, sheet)


def read_labels(source: Source, *, column: str, item: str | Sequence[str] = "item", **file_options: Any) -> pd.Series:
    """Read one text label per item, such as its singer, condition or fold. NaN where the cell is blank."""
    sheet, items, (index,) = open_item_table(source, item, [column], (), file_options)
    _require_rows(sheet)
    labels = sheet.get_cells(index)
    add_column_problem(sheet, index, labels.isin(SPREADSHEET_ERRORS), "a label", "Fix or clear the cell.")
    return _index_by_item(labels.mask(labels == "").to_frame(column), items, sheet)[column]


def read_true_answers(
    source: Source,
    annotations: Sequence[Annotations],
    *,
    item: str | Sequence[str] = "item",
    question: str = "question",
    answer: str = "answer",
    columns: Sequence[str] | Mapping[str, str] = (),
    **file_options: Any,
) -> pd.DataFrame:
    """Read item, question and answer, on the scales of `annotations`, from a long table or a column per question.

    A `theta` column, which simulations have, is carried along.
    """
    wide_columns = dict(columns) if isinstance(columns, Mapping) else {name: name for name in list_texts(columns)}
    keys = {"item": list_texts(item)} if wide_columns else {"item": list_texts(item), "question": [question]}
    values = wide_columns or {answer: answer}
    names = [name for key_names in keys.values() for name in key_names] + list(values.values())
    sheet = read_sheet(source, names, defer_problems=True, **file_options)
    cells = stack_answers(sheet, find_long_columns(sheet, keys, values))
    sheet.raise_problems()
    cells["text"] = unwrap_answers(get_texts(cells), sheet).array
    is_given = cells["text"] != ""
    if not wide_columns and sheet.find_columns("theta"):
        thetas = map_unique(sheet.get_column("theta", "theta"), parse_number, float)
        cells["theta"] = thetas.loc[cells["row"]].to_numpy()
        is_given |= cells["theta"].notna()
    cells = _parse_true_answers(cells[is_given], sheet, annotations).drop_duplicates(["item", "question", "answer"])
    sheet.add_cell_problem(get_texts(cells[cells["item"] == ""]), "has no item. Fix or delete the row.")
    repeats = cells[cells.duplicated(["item", "question"]) & (cells["item"] != "")]
    sheet.add_cell_problem(get_texts(repeats, "item"), "has a second, different answer to one question. Keep one.")
    sheet.raise_problems()
    if cells.empty:
        raise InputError(f"{sheet.name} holds no answers. Check that it has rows.")
    return cells.filter(["item", "question", "answer", "theta"]).reset_index(drop=True).infer_objects()


def open_item_table(
    source: Source,
    item: str | Sequence[str],
    columns: Sequence[str],
    ignore: Sequence[str],
    file_options: Mapping[str, Any],
) -> tuple[Sheet, pd.Series, list[int]]:
    """Return the sheet, its item ids by row id, and the indices of `columns`, or else of all but `ignore`."""
    names = {"item": list_texts(item), "columns": list_texts(columns), "ignore": list_texts(ignore)}
    requested = [name for option_names in names.values() for name in option_names]
    sheet = read_sheet(source, requested, defer_problems=True, **file_options)
    found = {option: [sheet.find_column(name, option) for name in names[option]] for option in names}
    if any(None in option_indices for option_indices in found.values()):
        if not any(map(sheet.find_columns, requested)):
            sheet.problems.append("If the file has no header, set `header_rows` to 0 and name columns 1, 2 and so on.")
        raise sheet.make_error()
    item_indices, indices, ignored_indices = ([i for i in found[option] if i is not None] for option in names)
    indices = indices or sheet.find_other_columns(item_indices + ignored_indices)
    if not indices or not item_indices:
        sheet.raise_problems()
        raise InputError(f"{sheet.name} holds no values. It needs a column of items and another beside it.")
    headings = pd.Index([sheet.headers[index][0] for index in indices])
    if headings.has_duplicates:
        repeated = format_values(headings[headings.duplicated()])
        sheet.problems.append(f"{sheet.name}: several columns are headed {repeated}. Rename them.")
    sheet.check_summary_row(item_indices[0])
    items = sheet.get_ids(item_indices)
    # An experiment's log has rows, such as instructions, with neither an item nor a value.
    unnamed = sheet.cells.loc[items == "", indices].fillna("")
    blank_rows = [
        row for row, cells in zip(unnamed.index, unnamed.to_numpy(), strict=True) if not "".join(cells).strip()
    ]
    sheet.cells = sheet.cells.drop(blank_rows)
    items = items.drop(blank_rows)
    is_faulty = items.isin(["", *SPREADSHEET_ERRORS])
    add_column_problem(sheet, item_indices[0], is_faulty, "an item's name", "Fill it in or delete the row.")
    return sheet, items, indices


def add_column_problem(sheet: Sheet, index: int, is_faulty: Any, expected: str, remedy: str) -> None:
    """Add a problem for the cells of the column at `index` that the mask `is_faulty` selects."""
    if is_faulty.any():
        predicate = f"in column {sheet.headers[index][0]!r} is not {expected}. {remedy}"
        sheet.add_cell_problem(sheet.get_cells(index)[is_faulty], predicate)


def _require_rows(sheet: Sheet) -> None:
    if sheet.cells.empty:
        sheet.raise_problems()
        raise InputError(f"{sheet.name} holds no values. It needs a row per item.")


def _parse_true_answers(cells: pd.DataFrame, sheet: Sheet, annotations: Sequence[Annotations]) -> pd.DataFrame:
    """Return `cells` with each question in the annotations' spelling, and `answer` as a level of its scale."""
    scales = {name: Scale(t.kind, t.levels, t.continuous) for t in annotations for name in t.questions}
    spellings = {canonicalize_label(name): name for name in scales}

    def respell_question(name: str) -> str:
        return name if name in scales else spellings.get(canonicalize_label(name), name)

    cells = cells.assign(question=map_unique(cells["question"], respell_question, "str"))
    cells["answer"] = pd.Series(np.nan, index=cells.index, dtype=object)
    for name, rows in cells.groupby("question"):
        require_choice(f"question at {sheet.format_location(rows['row'].iloc[0])}:", name, scales)
        rows = rows[rows["text"] != ""]
        scale = scales[name].include_answers(rows["text"])
        level_idx = scale.find_levels(rows["text"])
        # A true class may be one that no annotator ever chose.
        is_faulty = rows["text"].isin(SPREADSHEET_ERRORS) if scale.kind == "class" else level_idx < 0
        sheet.add_cell_problem(get_texts(rows[is_faulty]), f"is not on the scale {scale}. Fix or clear the cell.")
        pairs = zip(level_idx, rows["text"], strict=True)
        cells.loc[rows.index, "answer"] = [scale.levels[index] if index >= 0 else text for index, text in pairs]
    return cells


def _check_decimal_commas(sheet: Sheet, indices: list[int]) -> None:
    """1,234 is a decimal only if other cells show that the table has decimal commas, and none has a point."""
    cells = sheet.cells
    commas = {index: mask for index in indices if (mask := cells[index].str.fullmatch(r"\s*[+-]?\d*,\d+\s*")).any()}
    if not commas:
        return
    thousands = r"\s*[+-]?[1-9]\d{0,2},\d{3}\s*"
    may_be_thousands = all(cells[index][mask].str.fullmatch(thousands).all() for index, mask in commas.items())
    if may_be_thousands or any(cells[index].str.contains(".", regex=False).any() for index in indices):
        remedy = "The comma may mark thousands. Save the numbers with decimal points and no other marks."
        add_column_problem(sheet, min(commas), commas[min(commas)], "a clear number", remedy)


def _index_by_item(table: pd.DataFrame, items: pd.Series, sheet: Sheet) -> pd.DataFrame:
    """An item may have several rows if they agree, so that a column of the table of answers can serve."""
    table = table.set_axis(pd.Index(items, name="item"))
    is_repeat = table.index.duplicated()
    if is_repeat.any():
        differs = is_repeat & ~pd.util.hash_pandas_object(table).duplicated().to_numpy()
        if differs.any():
            name = table.index[differs][0]
            first_line = sheet.format_line(items.index[items == name][0])
            second_line = sheet.format_line(items.index[differs][0])
            sheet.problems.append(
                f"{sheet.name}: {name!r} has different values on {first_line} and {second_line}. Keep one, or list "
                f"more columns in `item`. Items with such rows: {table.index[differs].nunique():,}."
            )
    sheet.raise_problems()
    return table[~is_repeat]
