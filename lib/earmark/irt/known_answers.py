"""Validate a user's table of true answers."""

import numpy as np
import pandas as pd

from earmark.annotations.table import Annotations
from earmark.annotations.values import parse_yes_no
from earmark.utils.validation import InputError, require_choice

_COLUMNS = ["item", "question", "answer"]


def parse_known_levels(known: pd.DataFrame | None, annotations: Annotations) -> dict[str, pd.Series]:
    """Return, for each question with true answers, their levels indexed by item. A blank answer is not known."""
    if known is None:
        return {}
    if annotations.kind == "rating":
        raise InputError("known= calibrates the probability of tags and classes, and ratings have none. Leave it out.")
    questions = annotations.questions
    if isinstance(known, pd.DataFrame) and "question" not in known and len(questions) == 1:
        known = known.assign(question=questions[0])
    if not isinstance(known, pd.DataFrame) or not set(_COLUMNS) <= set(known.columns):
        raise InputError("known must be a DataFrame with the columns item, question and answer.")
    table = known[_COLUMNS].dropna().astype(str).reset_index(drop=True)
    for question in table["question"].unique():
        require_choice("question in known", question, questions)
    if annotations.kind == "tag":
        level = table["answer"].map(parse_yes_no)
    else:
        level = table["answer"].map({str(name): index for index, name in enumerate(annotations.levels)})
    if level.isna().any():
        item, _, answer = table[level.isna()].iloc[0]
        raise InputError(f"known: item {item!r} has the answer {answer!r}. Use one of {annotations.levels}.")
    table = table.assign(answer=level.astype(np.int64)).drop_duplicates()
    conflicts = table[table.duplicated(["item", "question"])]
    if len(conflicts):
        item, question, _ = conflicts.iloc[0]
        raise InputError(f"known: item {item!r} has two different answers to {question!r}. Keep one.")
    if len(table) and not table["item"].isin(annotations.table["item"]).any():
        raise InputError(f"known: none of its items, such as {table['item'].iloc[0]!r}, was annotated. Check the ids.")
    return {str(question): rows.set_index("item")["answer"] for question, rows in table.groupby("question")}
