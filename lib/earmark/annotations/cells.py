"""Checks that ratings, tags and comparisons share. `cells` is the table that `stack_answers` returns."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from earmark.annotations.nested import NestedValueError, list_answers, parse_nested
from earmark.annotations.scales import Scale, merge_spellings
from earmark.annotations.sheet import SUMMARY_ROW_PREDICATE, Sheet, is_summary_name
from earmark.annotations.text import canonicalize_label, format_cell, format_values, list_texts
from earmark.annotations.values import SPREADSHEET_ERRORS, parse_answer, parse_number
from earmark.utils.text import map_unique
from earmark.utils.validation import InputError

# Space between digits is significant: "1 21" is not "12 1".
_INSIGNIFICANT_SPACE = re.compile(r"(?<!\d) | (?!\d)")


def parse_value_option(value: Any, question_columns: Sequence[str]) -> dict[str, str]:
    """Return the option `value`, which is a column, a list or a mapping, as the column of each question."""
    if isinstance(value, Mapping):
        values = {format_cell(question): format_cell(name) for question, name in value.items()}
    else:
        values = {name: name for name in list_texts(value)}
    if not values:
        raise InputError("`value` is empty. Name the column of answers.")
    if question_columns and len(values) > 1:
        raise InputError("Give either `question` or several `value` columns, not both.")
    return values


def get_texts(cells: pd.DataFrame, column: str = "text") -> pd.Series:
    """Return a column of `cells` indexed by row id, as `Sheet.add_cell_problem` takes it."""
    return cells[column].set_axis(cells["row"])


def match_codes(texts: pd.Series, codes: Any) -> pd.Series:
    """Return whether each of `texts` is one of `codes`, in any spelling. The blank code never matches."""
    keys = {parse_answer(code) for code in list_texts(codes)} - {""}
    return map_unique(texts, lambda text: parse_answer(text) in keys, bool) if keys else pd.Series(False, texts.index)


def add_count_note(sheet: Sheet, description: str, mask: pd.Series) -> None:
    """Note how many of `mask` are true, if any."""
    if mask.any():
        sheet.notes.append(f"{description}: {mask.sum():,}.")


def select_answered(cells: pd.DataFrame, sheet: Sheet, keys: Sequence[str], missing: Any) -> pd.DataFrame:
    """Return the cells that hold one answer and all `keys`. A nested cell is replaced by the answer in it."""
    is_coded = match_codes(cells["text"], missing)
    cells = cells.assign(text=unwrap_answers(get_texts(cells).mask(is_coded.to_numpy(), ""), sheet).array)
    is_coded |= match_codes(cells["text"], missing)
    is_blank = cells["text"].eq("") & ~is_coded
    add_count_note(sheet, "Blank cells, read as not rated", is_blank)
    add_count_note(sheet, "Cells with a `missing` code, read as not rated", is_coded)
    return select_identified(cells[~(is_blank | is_coded)], sheet, keys)


def unwrap_answers(texts: pd.Series, sheet: Sheet) -> pd.Series:
    """Replace each nested value among `texts` (by row id) with its one answer. Several are a problem, and blank."""
    answers, errors = parse_nested_answers(texts)
    remedy = "holds several answers. If they are ticked tags, set `scale` to ticked"
    errors |= {text: remedy for text, elements in answers.items() if len(elements) > 1}
    add_nested_problems(texts, errors, sheet)
    replacements = {text: "".join(elements) for text, elements in answers.items()} | dict.fromkeys(errors, "")
    return map_unique(texts, lambda text: replacements.get(text, text), "str") if replacements else texts


def parse_nested_answers(texts: pd.Series) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Return the answers in each of `texts` that is nested, and the error of each that cannot be read."""
    answers = {}
    errors = {}
    for text in texts.unique():
        if (node := parse_nested(text)) is not None:
            try:
                answers[text] = list_answers(node)
            except NestedValueError as error:
                errors[text] = str(error)
    return answers, errors


def add_nested_problems(texts: pd.Series, errors: Mapping[str, str], sheet: Sheet) -> None:
    """Add one problem for the cells of `texts` that have an entry in `errors`."""
    if errors:
        faulty = texts[texts.isin(errors)]
        sheet.add_cell_problem(faulty, f"{errors[faulty.iloc[0]]}.")


def select_identified(cells: pd.DataFrame, sheet: Sheet, keys: Sequence[str]) -> pd.DataFrame:
    """Return the cells that have all `keys`. The others are problems, and so is a table without answers."""
    for key in keys:
        is_error = cells[key].isin(SPREADSHEET_ERRORS)
        sheet.add_cell_problem(get_texts(cells[is_error], key), f"is a spreadsheet error, not the {key}. Fix the cell.")
        is_blank = cells[key].eq("")
        if is_blank.any():
            first = cells[is_blank].iloc[0]
            sheet.problems.append(
                f"{sheet.format_location(first['row'])}: the answer {format_values([first['text']])} has no {key}. "
                f"Fill it in. Deleting such rows, or filtering them with `where`, would discard {is_blank.sum():,} "
                f"of {len(cells):,} answers."
            )
        cells = cells[~(is_error | is_blank)]
    for key in {"item", "annotator"}.intersection(keys):
        last = get_texts(cells.tail(1), key)
        if any(map(is_summary_name, last)) and cells.loc[cells[key] == last.iloc[0], "row"].nunique() == 1:
            sheet.add_cell_problem(last, SUMMARY_ROW_PREDICATE)
    if cells.empty:
        sheet.raise_problems()
        raise InputError(f"{sheet.name} holds no ratings. Check that it has rows and that `value` names the answers.")
    return cells.reset_index(drop=True)


def select_on_scale(
    cells: pd.DataFrame, sheet: Sheet, scale: Scale, item_keys: Sequence[str], hint: str
) -> pd.DataFrame:
    """Return the cells that are on `scale`, with their `level` index. The others are a problem that ends in `hint`."""
    cells = cells.assign(level=scale.find_levels(cells["text"]))
    faulty = cells[cells["level"] < 0]
    if faulty.empty:
        return cells
    first = faulty.iloc[0]
    problem = (
        f"{sheet.format_location(first['row'])}: the answer {format_values([first['text']])} from "
        f"{first['annotator']!r} for {format_values(first[list(item_keys)])} ({first['question']}) is not on the scale "
        f"{scale}."
    )
    if len(faulty) > 1:
        counts = faulty["text"].value_counts()
        first_rows = faulty.drop_duplicates("text").set_index("text")["row"]
        listed = [
            f"{format_values([text])} ({count:,}, first on {sheet.format_line(first_rows[text])})"
            for text, count in counts.head(8).items()
        ]
        problem += f" Off the scale are {', '.join(listed)}{', and more' if len(counts) > len(listed) else ''}."
    problem += f" Fix the cells, or {'declare' if scale.kind == 'tag' else 'change'} the `scale`."
    numbers = [parse_number(text) for text in faulty["text"].unique()]
    if not scale.continuous and any(number is not None and not number.is_integer() for number in numbers):
        problem += " For a slider, give its two ends as `scale` and set `continuous`."
    problem += f" Listing them in `missing`, as not rated, would discard {len(faulty):,} of {len(cells):,} answers."
    sheet.problems.append(f"{problem} {hint}".rstrip())
    return cells[cells["level"] >= 0]


def merge_question_spellings(cells: pd.DataFrame, sheet: Sheet, keys: Sequence[str]) -> pd.DataFrame:
    """Make "Calm" and "calm" one question, unless someone answered both under the same `keys`."""
    notes: list[str] = []
    questions = merge_spellings(cells["question"].value_counts().to_dict(), notes)
    if not notes:
        return cells
    names = {canonicalize_label(name): name for name in questions}
    merged = cells.assign(question=map_unique(cells["question"], lambda name: names[canonicalize_label(name)], "str"))
    if merged.duplicated(keys).sum() > cells.duplicated(keys).sum():
        return cells
    sheet.notes += notes
    return merged


def warn_of_similar_ids(ids: pd.Series, sheet: Sheet, key: str) -> None:
    """Warn of distinct `ids` that differ only in case, spacing or a final period, and so may be one."""
    names = pd.Series(ids.unique())
    folded = names.map(_fold_id)
    differences = {
        "in case or spacing": folded.duplicated(keep=False),
        "by a final period": folded.isin(folded + ".") | (folded + ".").isin(folded),
    }
    for difference, is_similar in differences.items():
        if is_similar.any():
            listed = format_values(sorted(names[is_similar], key=_fold_id))
            sheet.add_warning(f"These {key}s differ only {difference} and were kept apart: {listed}.")


def _fold_id(name: str) -> str:
    return _INSIGNIFICANT_SPACE.sub("", " ".join(unicodedata.normalize("NFKC", name).casefold().split()))
