"""Tidy answers on one declared scale. A pair that was not rated has no row."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from earmark.utils.arrays import Floats, Ints, Mask
from earmark.utils.validation import InputError, require_choice

type Kind = Literal["tag", "rating", "class"]
type Level = int | float | str

KEY_COLUMNS = ["item", "annotator", "question"]

# Above this, most levels have too few answers to estimate a threshold each. 21 admits 0 to 10 in half steps.
MAX_UNBINNED_LEVELS = 21
# Rounding to 11 levels adds an error of under 3% of the range, far less than annotators' own.
BIN_COUNT = 11
# An end of the scale with this share of the answers is censored ("at least this good"), so it gets its own level.
MIN_ENDPOINT_SHARE = 0.03
# Shares of a vote, such as thirds, are rounded so that their sums tie exactly.
_VOTE_DECIMALS = 9


@dataclass(frozen=True)
class AnswerTable:
    """What annotations and comparisons share: a `table` with a row per answer and a `question` column."""

    table: pd.DataFrame

    @property
    def questions(self) -> list[str]:
        """The questions, in order of first appearance."""
        return list(self.table["question"].unique())

    def where(self, keep: Mask | pd.Series) -> Self:
        """Return the rows for which the boolean mask `keep` is true, on the same scale."""
        return replace(self, table=self.table[np.asarray(keep)].reset_index(drop=True))

    def only(self, *questions: str) -> Self:
        """Return the answers to `questions`. An unknown question raises InputError."""
        known_questions = self.questions
        for question in questions:
            require_choice("question", question, known_questions)
        return self.where(self.table["question"].isin(questions))


@dataclass(frozen=True)
class Annotations(AnswerTable):
    """Answers to one or more questions that share a scale.

    Attributes:
        table: The columns item, annotator, question (all text) and answer (one of `levels`). With
            `repeats="keep"`, several rows can share an item, annotator and question.
        kind: "tag" (yes/no), "rating" (ordered) or "class" (unordered).
        levels: The possible answers from least to most: (0, 1) for tags. The order of classes means nothing.
            On a continuous scale, its two ends and every distinct answer between them.
        notes: What reading left out or merged.
        continuous: Whether any number between the first and the last level is a valid answer.
    """

    kind: Kind
    levels: tuple[Level, ...]
    notes: tuple[str, ...] = ()
    continuous: bool = False

    @property
    def level_idx(self) -> Ints:
        """Each answer's index in `levels`, shape (answers,)."""
        return np.asarray(pd.Index(self.levels).get_indexer(self.table["answer"]))

    @property
    def level_values(self) -> Floats:
        """The number that each level stands for in a mean, shape (levels,). Worded levels count from 1."""
        if any(isinstance(level, str) for level in self.levels):
            return np.arange(1.0, len(self.levels) + 1)
        return np.array(self.levels, dtype=float)

    @property
    def repeat_counts(self) -> Ints:
        """For each row, the number of rows with its item, annotator and question, shape (answers,)."""
        group_idx = self.table.groupby(KEY_COLUMNS, sort=False).ngroup().to_numpy()
        return np.asarray(np.bincount(group_idx)[group_idx])

    def count_votes(self) -> pd.DataFrame:
        """Return item, question, the `votes` for a tag and the number `n` of annotators who answered.

        An annotator has one vote, which repeated trials share.
        Each class counts as a question, and the column `asked` holds the question that it answers.
        """
        if self.kind == "rating":
            raise InputError("Votes are counted for tags and classes. For ratings, take the mean or median.")
        repeat_counts = self.repeat_counts
        table = self.table.assign(weight=1 / repeat_counts if (repeat_counts > 1).any() else 1)
        if self.kind == "tag":
            pairs = table.assign(votes=table["answer"] * table["weight"]).groupby(["item", "question"], sort=False)
            return pairs.agg(votes=("votes", "sum"), n=("annotator", "nunique")).round(_VOTE_DECIMALS).reset_index()
        has_several_questions = len(self.questions) > 1
        parts = []
        for question, rows in table.groupby("question", sort=False):
            votes = rows.groupby(["item", "answer"])["weight"].sum().round(_VOTE_DECIMALS).unstack(fill_value=0)
            if has_several_questions:
                votes = votes.add_prefix(f"{question}: ")
            part = votes.rename_axis(columns="question").stack().rename("votes").reset_index()
            parts.append(part.assign(n=part["item"].map(rows.groupby("item")["annotator"].nunique()), asked=question))
        return pd.concat(parts, ignore_index=True)

    def discretize(self) -> Self:
        """Return the answers on a scale that is coarse enough for an ordinal model, in the same row order.

        An ordinary scale is returned as it is. A continuous scale, or a numeric one of more than 21 levels, is cut
        into at most 11 bins of equal width. An end of the scale at which answers pile up is a bin of its own. Each
        answer is replaced by the mean of its bin, so the overall mean is unchanged.
        """
        is_numeric = self.kind == "rating" and not any(isinstance(level, str) for level in self.levels)
        is_fine = self.continuous or len(self.levels) > MAX_UNBINNED_LEVELS
        if not (is_numeric and is_fine) or self.table.empty:
            return self
        values = self.table["answer"].to_numpy(dtype=float)
        low = float(self.levels[0])
        high = float(self.levels[-1])
        bins = pd.Series(values).groupby(_assign_bins(values, low, high))
        # The clip undoes rounding error, so that a bin of equal answers has exactly their value.
        binned = bins.transform("mean").clip(bins.transform("min"), bins.transform("max")).to_numpy()
        levels = np.unique(binned)
        if len(levels) < 2:
            levels = np.union1d(levels, [low, high])
        return replace(self, table=self.table.assign(answer=binned), levels=tuple(levels.tolist()), continuous=False)


def _assign_bins(values: Floats, low: float, high: float) -> Ints:
    """Return an ordered bin index for each of `values`, which lie on a scale from `low` to `high`."""
    distinct_values, value_idx = np.unique(values, return_inverse=True)
    if len(distinct_values) <= BIN_COUNT:
        return value_idx
    has_low_bin = bool(np.mean(values == low) >= MIN_ENDPOINT_SHARE)
    has_high_bin = bool(np.mean(values == high) >= MIN_ENDPOINT_SHARE)
    interior_count = BIN_COUNT - has_low_bin - has_high_bin
    edges = np.linspace(values.min(), values.max(), interior_count + 1)
    bin_idx = np.digitize(values, edges[1:-1])
    if has_low_bin:
        bin_idx[values == low] = -1
    if has_high_bin:
        bin_idx[values == high] = interior_count
    return bin_idx
