"""Select questions, items and answers for the comparisons that cannot afford a whole study."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd

from earmark.annotations.table import Annotations
from earmark.utils.arrays import Ints
from earmark.utils.validation import InputError

MAX_MODAL_SHARE = 0.9  # a question whose commonest answer has a larger share says little about any method


def select_questions(
    tables: Sequence[Annotations],
    count: int,
    *,
    max_items: int | None = None,
    max_answers: int | None = None,
    seed: int = 0,
) -> list[Annotations]:
    """Return up to `count` single questions, taken from each table in turn. Nearly unanimous ones come last.

    Args:
        tables: results of `read_annotations`.
        count: the most questions to return.
        max_items: keep all answers to at most this many random items of each question.
        max_answers: stop adding random items once they hold this many answers.
        seed: of the choice of items, which the order of the rows does not affect.
    """
    rankings = [[(table, question) for question in _rank_questions(table)] for table in tables]
    interleaved = [entry for entries in zip_longest(*rankings) for entry in entries if entry]
    return [
        _sample_items(table.only(question), max_items, max_answers, seed) for table, question in interleaved[:count]
    ]


def get_single_question(annotations: Annotations) -> str:
    """Return the name of the only question of `annotations`."""
    questions = annotations.questions
    if len(questions) != 1:
        raise InputError(f"annotations has {len(questions)} questions, but must have one. Use annotations.only(name).")
    return questions[0]


def get_cell_indices(annotations: Annotations) -> Ints:
    """Return (answers,) a number from 0 for each pair of item and annotator. Repeated trials share theirs."""
    return np.asarray(annotations.table.groupby(["item", "annotator"], sort=False).ngroup())


def rank_annotators_randomly(annotations: Annotations, seed: int) -> Ints:
    """Return (answers,) the position, from 0, of each answer's annotator in a random order of its item's."""
    cell_items = annotations.table.drop_duplicates(["item", "annotator"], ignore_index=True)
    cell_rank = cell_items.sample(frac=1, random_state=seed).groupby("item").cumcount().sort_index()
    return np.asarray(cell_rank.to_numpy()[get_cell_indices(annotations)])


def _rank_questions(annotations: Annotations) -> list[str]:
    shares = annotations.table.groupby("question")["answer"].value_counts(normalize=True)
    modal_share = shares.groupby("question").max()
    return sorted(annotations.questions, key=lambda question: max(modal_share[question], MAX_MODAL_SHARE))


def _sample_items(annotations: Annotations, max_items: int | None, max_answers: int | None, seed: int) -> Annotations:
    items: pd.Series = annotations.table["item"]
    answer_counts = items.value_counts().sort_index().sample(frac=1, random_state=seed).iloc[:max_items]
    if max_answers is not None:
        answer_counts = answer_counts[answer_counts.cumsum() - answer_counts < max_answers]
    return annotations.where(items.isin(answer_counts.index))
