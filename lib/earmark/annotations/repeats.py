"""Several answers by one annotator to the same question about the same item."""

from collections.abc import Collection

import pandas as pd

from earmark.annotations.scales import Scale
from earmark.annotations.sheet import Sheet
from earmark.annotations.table import KEY_COLUMNS
from earmark.annotations.text import format_values

REPEAT_RULES = ("refuse", "keep", "union", "first", "last", "drop")

# The conflicting answers that are searched for a column that distinguishes them.
_SAMPLE_SIZE = 2_000


def resolve_repeats(
    cells: pd.DataFrame, sheet: Sheet, rule: str, scale: Scale, *, answer_indices: Collection[int], is_ticked: bool
) -> pd.DataFrame:
    """Apply `rule` to `cells`, which have the key columns, `row` and `level`. `answer_indices` are the sheet's."""
    repeated = cells[cells.duplicated(KEY_COLUMNS, keep=False)]
    if repeated.empty:
        return cells
    surplus_count = int(repeated.duplicated(KEY_COLUMNS).sum())
    if rule == "keep":
        sheet.notes.append(f"Repeated answers, kept as further trials: {surplus_count:,}.")
        return cells
    if rule == "union":
        sheet.notes.append("An annotator's rows for one item were merged: a tag applies if any row has it.")
        return cells.assign(level=cells.groupby(KEY_COLUMNS)["level"].transform("max")).drop_duplicates(KEY_COLUMNS)
    if exact_count := repeated.duplicated([*KEY_COLUMNS, "level"]).sum():
        sheet.notes.append(f"Exact repeats, counted once: {exact_count:,}.")
    conflicts = repeated[repeated.groupby(KEY_COLUMNS)["level"].transform("nunique") > 1]
    resolved = cells.drop(conflicts.index) if rule == "drop" else cells
    resolved = resolved.drop_duplicates(KEY_COLUMNS, keep="last" if rule == "last" else "first")
    if conflicts.empty:
        return resolved
    groups = conflicts.groupby(KEY_COLUMNS, sort=False)
    if rule != "refuse" and len(resolved):
        sheet.notes.append(
            f"Conflicting repeats, settled by the rule {rule!r}: {groups.ngroups:,}. "
            f"Answers discarded: {len(cells) - len(resolved):,} of {len(cells):,}."
        )
        return resolved
    (item, annotator, question), rows = next(iter(groups))
    answers = [
        f"{scale.levels[level]!r} on {sheet.format_line(row)}"
        for row, level in rows.drop_duplicates("level")[["row", "level"]].head(3).to_numpy()
    ]
    problem = (
        f"{sheet.name}: {annotator!r} gave {item!r} ({question}) the answers {' and '.join(answers)}. "
        f"Conflicts in all: {groups.ngroups:,}."
    )
    if conflicts.duplicated([*KEY_COLUMNS, "row"]).any():
        problem += " If a heading repeats for each clip, name the clips in order in `items`."
    if headings := _find_distinguishing_columns(conflicts.head(_SAMPLE_SIZE), sheet, answer_indices):
        problem += f" These rows differ in {format_values(headings, 5)}."
    problem += (
        " If they concern different clips, people or questions, add a column to `item`, `annotator` or `question`."
    )
    if is_ticked:
        problem += ' If each row holds some of the tags, set `repeats` to "union".'
    sheet.problems.append(
        f'{problem} If they are repeated trials, set `repeats` to "keep". "first" or "last" would discard '
        f'{surplus_count:,} of the {len(cells):,} answers, and "drop" {surplus_count + groups.ngroups:,}.'
    )
    return resolved


def _find_distinguishing_columns(conflicts: pd.DataFrame, sheet: Sheet, answer_indices: Collection[int]) -> list[str]:
    """Return the headings of the columns that would leave no conflict as part of an id, fewest values first."""
    conflicts = conflicts.drop_duplicates([*KEY_COLUMNS, "level"])
    group_idx = conflicts.groupby(KEY_COLUMNS).ngroup().to_numpy()
    rows = sheet.cells.loc[conflicts["row"]].drop(columns=list(answer_indices))
    value_counts = {
        sheet.headers[index][0]: cells.nunique()
        for index, cells in rows.items()
        if not pd.MultiIndex.from_arrays([group_idx, cells]).has_duplicates
    }
    return sorted(value_counts, key=value_counts.__getitem__)
