"""Read people's answers from a table, in whichever shape it was saved."""

from collections.abc import Mapping, Sequence
from typing import Any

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
from earmark.annotations.layouts import AnswerColumn, KeyColumns, find_long_columns, find_wide_columns, stack_answers
from earmark.annotations.patterns import SLOT, SLOT_HINT
from earmark.annotations.repeats import REPEAT_RULES, resolve_repeats
from earmark.annotations.scales import YES_NO, Scale, merge_spellings, parse_scale
from earmark.annotations.sheet import Sheet
from earmark.annotations.sources import Source, match_rows, read_sheet
from earmark.annotations.table import KEY_COLUMNS, Annotations
from earmark.annotations.tag_lists import check_labels
from earmark.annotations.text import clean_text, list_texts
from earmark.annotations.ticks import TickOptions, expand_ticks, is_control_name, select_heard
from earmark.utils.validation import InputError, require_choice


def read_annotations(
    source: Source,
    *,
    item: str | Sequence[str] = "item",
    annotator: str | Sequence[str] | None = "annotator",
    value: str | Sequence[str] | Mapping[str, str] = "rating",
    question: str | Sequence[str] | None = None,
    scale: Sequence[Any] | str | None = None,
    continuous: bool = False,
    missing: Any = (),
    repeats: str = "refuse",
    layout: str = "long",
    pattern: str | None = None,
    columns: Sequence[str] = (),
    items: Sequence[str] = (),
    tags: Sequence[str] | Mapping[str, Sequence[str]] = (),
    separator: str | None = None,
    nothing_ticked: Any = (),
    other_tag: str | None = None,
    where: Mapping[str, Any] | None = None,
    header_rows: int = 1,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Annotations:
    """Read answers from CSV, TSV, workbooks, JSON, Parquet, a zip or a DataFrame. Ids stay text.

    A column's name may be a dotted path into nested values, "{file}" for the file's name, or hold "{slot}" where a
    row has several clips.

    Args:
        source: A DataFrame, a path, a glob, or a list of paths and globs.
        item: The column of item ids, or several whose values are joined by "|".
        annotator: The same for annotators. None makes each row a different annotator.
        value: The column of answers, a list with a question per column, or a mapping from question to column.
        question: The column that names the question.
        scale: (low, high), the answers from least to most, "classes" for unordered answers, or "ticked" for cells
            that list tags. None is yes/no.
        continuous: Accept any number between the two ends in `scale`, as from a slider.
        missing: Codes for not rated, besides a blank.
        repeats: For several answers by one annotator: "refuse" if they differ, "keep" them as trials, take the
            "union" of their tags, the "first" or the "last", or "drop" those that differ.
        layout: "wide" if the headings name the annotators or the items.
        pattern: Picks the answer columns by heading and says what it names, as in "How pleasant is it? [{item}]".
        columns: The answer columns of a wide table. By default, all but the ids.
        items: The clips' names in order, where the heading `value` repeats for each.
        tags: Every tag on offer in ticked lists, or a mapping from question to its tags.
        separator: What joins the ticked tags. By default it is inferred.
        nothing_ticked: Codes for a clip that was heard and got no tag. "" is a blank.
        other_tag: The tag for free text that is not among `tags`.
        where: For each column, the values of the rows to keep, as in {"Finished": 1}.
        header_rows: The number of header rows. With 0, the columns are named "1", "2" and so on.
        sheet: The sheet of a workbook.
        encoding: The encoding of text files. By default it is detected.

    Raises:
        InputError: With every problem found, each with its location, value and remedy.

    >>> wide = pd.DataFrame({"item": ["007", "008"], "Ann": [4, 2], "Bo": [5, None]})
    >>> read_annotations(wide, layout="wide", scale=(1, 5)).table["answer"].tolist()
    [4, 5, 2]
    """
    require_choice("layout", layout, ["long", "wide"])
    require_choice("rule for repeats", repeats, REPEAT_RULES)
    scale_name = scale if isinstance(scale, str) else None
    is_ticked = scale_name == "ticked" or (scale is None and bool(list_texts(tags) or separator))
    is_unordered = (is_ticked or scale_name == "classes") and not continuous
    declared_scale = YES_NO if is_unordered else parse_scale(scale, continuous=continuous)
    if not is_ticked and (repeats == "union" or list_texts(nothing_ticked)):
        raise InputError('`nothing_ticked` and repeats="union" are for lists of tags. Set `scale` to ticked.')
    if other_tag and not list_texts(tags):
        raise InputError("`other_tag` is for text that is not among `tags`. List them.")
    keys = {"item": list_texts(item), "annotator": list_texts(annotator)}
    if not keys["item"]:
        raise InputError("`item` is empty. Name the column of items.")
    if question:
        keys["question"] = list_texts(question)
    values = parse_value_option(value, keys.get("question", ()))
    column_names = list_texts(columns)
    item_names = [clean_text(name) for name in list_texts(items)]
    # `items` with a repeated heading in `value` is read by name, whatever the layout.
    is_wide = pattern is not None or (bool(column_names) if item_names else layout == "wide")
    if (is_wide and len(values) > 1) or (column_names and not is_wide):
        raise InputError('Name the answer columns of a long table in `value`, and with layout="wide" in `columns`.')

    names = [name for key_names in keys.values() for name in key_names if name != SLOT]
    names += column_names if is_wide else values.values()
    if pattern is not None and pattern not in {"{item}", "{annotator}", "{question}"}:  # these fit any row
        names.append(pattern)
    # Filtering on a control must not remove the annotators who ticked nothing in it.
    controls = {}
    if is_ticked and isinstance(where, Mapping):
        controls = {name: allowed for name, allowed in where.items() if is_control_name(str(name))}
        where = {name: allowed for name, allowed in where.items() if name not in controls}
    table = read_sheet(
        source,
        [*names, *controls],
        where=where,
        header_rows=header_rows,
        sheet=sheet,
        encoding=encoding,
        defer_problems=True,
    )
    if is_wide:
        answer_columns = find_wide_columns(table, keys, next(iter(values)), pattern, column_names, item_names)
    else:
        answer_columns = find_long_columns(table, keys, values, item_names)
    cells = stack_answers(table, answer_columns)

    if is_ticked:
        options = TickOptions(tags, separator, other_tag, missing, nothing_ticked)
        cells = _read_ticks(cells, table, options, keys, controls, answer_columns)
    else:
        cells = select_answered(cells, table, KEY_COLUMNS, missing)
        if question:
            cells = merge_question_spellings(cells, table, KEY_COLUMNS)
        if scale_name == "classes":
            declared_scale = _collect_classes(cells, table)
        declared_scale = declared_scale.include_answers(cells["text"])
        hint = f"{SLOT_HINT} If a column is unrelated, choose columns with `pattern` or `columns`." if is_wide else ""
        cells = select_on_scale(cells, table, declared_scale, ["item"], hint)
    limits.require_at_most(limits.QUESTIONS, cells["question"].nunique(), "questions", table.name, "Check `question`.")
    answer_indices = {column.index for column in answer_columns}
    cells = resolve_repeats(cells, table, repeats, declared_scale, answer_indices=answer_indices, is_ticked=is_ticked)
    table.raise_problems()
    if declared_scale.kind == "tag" and not is_ticked and cells["level"].all():
        table.add_warning("Every answer is yes. If a blank or absent row means no, write the zeros out.")
    return _build_annotations(cells, table, declared_scale)


def _read_ticks(
    cells: pd.DataFrame,
    sheet: Sheet,
    options: TickOptions,
    keys: KeyColumns,
    controls: Mapping[str, Any],
    answer_columns: Sequence[AnswerColumn],
) -> pd.DataFrame:
    """Return a row per annotation and tag. `controls` are the entries of `where` that choose Label Studio controls."""
    for name, allowed in controls.items():
        is_chosen = match_rows(sheet, name, allowed).loc[cells["row"]].to_numpy()
        cells = cells.assign(text=cells["text"].where(is_chosen, ""))
    # If a heading gives an id, the cell exists whether or not the annotator heard the clip.
    is_wide = any(isinstance(answer_columns[0].sources[key], str) for key in ("item", "annotator"))
    cells = select_heard(cells, sheet, options, is_wide=is_wide)
    if "question" in keys:
        cells = merge_question_spellings(cells, sheet, KEY_COLUMNS)
    record_ids = sheet.get_record_ids([*keys["item"], *keys["annotator"]])
    asks_every_question = any(map(is_control_name, keys.get("question", ()))) and "" not in list_texts(options.missing)
    return expand_ticks(cells, sheet, options, record_ids, asks_every_question=asks_every_question)


def _collect_classes(cells: pd.DataFrame, sheet: Sheet) -> Scale:
    counts = cells["text"].value_counts().to_dict()
    classes = merge_spellings(counts, sheet.notes)
    limits.require_at_most(limits.QUESTIONS, len(classes), "classes", sheet.name, "Check `value`.")
    check_labels(get_texts(cells), {text: [text] for text in counts}, sheet)
    return Scale("class", tuple(classes))


def _build_annotations(cells: pd.DataFrame, sheet: Sheet, scale: Scale) -> Annotations:
    for key in KEY_COLUMNS:
        warn_of_similar_ids(cells[key], sheet, key)
    answers = pd.Series(scale.levels).array.take(cells["level"].to_numpy())
    table = cells[KEY_COLUMNS].assign(answer=answers).reset_index(drop=True)
    return Annotations(table, scale.kind, scale.levels, tuple(dict.fromkeys(sheet.notes)), scale.continuous)
