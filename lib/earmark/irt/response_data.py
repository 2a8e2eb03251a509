"""One question's answers as index arrays, with what is known about its items and annotators before fitting."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from earmark.annotations.table import Annotations
from earmark.irt.covariates import ItemCovariates
from earmark.irt.gp_prior import Prediction
from earmark.utils.arrays import Floats, Ints, Mask

UNKNOWN = -1  # in `known_level`


class Cells(NamedTuple):
    """A row per item and annotator, with repeated trials averaged. `code` is (cells, outputs); see `level_codes`."""

    item_idx: Ints
    annotator_idx: Ints
    code: Floats

    def select(self, keep: Mask) -> "Cells":
        """Return the rows where (cells,) `keep` is true."""
        return Cells(self.item_idx[keep], self.annotator_idx[keep], self.code[keep])


@dataclass(frozen=True)
class ResponseData:
    """The answers to one question. Ids are sorted, so the order of the file's rows is lost.

    Attributes:
        level_values: (levels,) the number that each level stands for, or None for unordered classes.
        item_idx, annotator_idx, level_idx: (answers,) sorted by item and then annotator.
        known_level: (items,) the true level, or `UNKNOWN`.
        is_ignored: (annotators,) whose answers get no weight.
        prediction: what the features say about each item.
        has_assignment_effect: whether annotators may have been given items of different quality.
        community_basis: (components, items) from `build_community_basis`, or None if that term is absent.
        camp_idx: (annotators,) their camp of taste, or None if there are no camps.
        is_presence: whether the two classes are a tag's absence and presence.
    """

    question: str
    items: NDArray[np.object_]
    annotators: NDArray[np.object_]
    level_count: int
    level_values: Floats | None
    item_idx: Ints
    annotator_idx: Ints
    level_idx: Ints
    known_level: Ints
    is_ignored: Mask
    covariates: ItemCovariates | None = None
    prediction: Prediction | None = None
    has_assignment_effect: bool = False
    community_basis: Floats | None = None
    camp_idx: Ints | None = None
    is_presence: bool = False

    @property
    def level_codes(self) -> Floats:
        """(levels, outputs) what each level counts as in a mean: its value, or for classes its one-hot code."""
        return np.eye(self.level_count) if self.level_values is None else self.level_values[:, None]

    @property
    def group_idx(self) -> Ints:
        """(items,) each item's group, or empty without `pool_by`."""
        return np.zeros(0, int) if self.covariates is None else self.covariates.group_idx

    @property
    def panel_weight(self) -> Floats:
        """(annotators,) each one's share in the panel's mean answer."""
        return np.asarray(~self.is_ignored / np.count_nonzero(~self.is_ignored))

    @cached_property
    def cell_idx(self) -> Ints:
        """(answers,) a number for each pair of item and annotator."""
        pair_idx = self.item_idx * len(self.annotators) + self.annotator_idx
        return np.asarray(np.cumsum(np.diff(pair_idx, prepend=-1) != 0) - 1)

    @cached_property
    def answer_weight(self) -> Floats:
        """(answers,) 1, shared among one annotator's repeated trials of an item, since they are not independent."""
        return np.asarray(~self.is_ignored[self.annotator_idx] / np.bincount(self.cell_idx)[self.cell_idx])

    @cached_property
    def cells(self) -> Cells:
        """The answers that count."""
        answer_idx = np.arange(len(self.cell_idx))
        code = coo_array((self.answer_weight, (self.cell_idx, answer_idx))) @ self.level_codes[self.level_idx]
        first_idx = np.flatnonzero((np.diff(self.cell_idx, prepend=-1) > 0) & (self.answer_weight > 0))
        return Cells(self.item_idx[first_idx], self.annotator_idx[first_idx], code[self.cell_idx[first_idx]])

    @cached_property
    def level_counts(self) -> Floats:
        """(annotators, levels) the weighted number of answers."""
        flat_idx = self.annotator_idx * self.level_count + self.level_idx
        counts = np.bincount(flat_idx, self.answer_weight, len(self.annotators) * self.level_count)
        return np.asarray(counts, float).reshape(-1, self.level_count)

    @cached_property
    def answers_per_item(self) -> Ints:
        """(items,) all answers, whatever their weight."""
        return np.bincount(self.item_idx, minlength=len(self.items))

    @cached_property
    def annotators_per_item(self) -> Floats:
        """(items,) the annotators whose answers count."""
        return np.asarray(np.bincount(self.item_idx, self.answer_weight, len(self.items)).round(), float)

    @cached_property
    def assignment_matrix(self) -> csr_array:
        """(items, annotators) each annotator's share in each item's answers."""
        item_idx, annotator_idx, _ = self.cells
        shape = (len(self.items), len(self.annotators))
        return csr_array((1 / self.annotators_per_item[item_idx], (item_idx, annotator_idx)), shape)

    @cached_property
    def direction(self) -> float:
        """-1 if the answers to a tag fall clearly (two standard errors) as its known answers rise, else 1."""
        is_known = (self.known_level != UNKNOWN) & (self.annotators_per_item > 0)
        if not is_known.any():
            return 1.0
        vote_share = self.average_by_item(self.level_idx[:, None].astype(float))[is_known, 0]
        truth = self.known_level[is_known]
        covariance = np.mean((truth - truth.mean()) * vote_share)
        return -1.0 if covariance < -2 * truth.std() * vote_share.std() / np.sqrt(len(truth)) - 1e-12 else 1.0

    def average_by_item(self, values: Floats) -> Floats:
        """Return the weighted mean of (answers, outputs) `values` for each item, and 0 where it has no answers."""
        weight = self.answer_weight / np.maximum(self.annotators_per_item, 1)[self.item_idx]
        shape = (len(self.items), len(weight))
        return np.asarray(coo_array((weight, (self.item_idx, np.arange(len(weight)))), shape) @ values)

    def fix_ignored_responses(self, responses: Floats) -> Floats:
        """Return (annotators, answers, states) `responses` with ignored annotators' made independent of the state."""
        if not self.is_ignored.any():
            return responses
        counts = np.full(responses.shape[:2], 1 / self.level_count)  # one more answer, so that none is impossible
        np.add.at(counts, (self.annotator_idx, self.level_idx), 1)
        rates = counts / counts.sum(axis=1, keepdims=True)
        return np.where(self.is_ignored[:, None, None], rates[:, :, None], responses)

    def find_annotator_components(self) -> Ints:
        """Return a number per annotator, from 0. Two share it if a chain of common items links them."""
        annotator_count = len(self.annotators)
        if self.annotators_per_item.max() == annotator_count:
            return np.zeros(annotator_count, int)
        node_count = annotator_count + len(self.items)
        edges = (self.annotator_idx, annotator_count + self.item_idx)
        graph = coo_array((np.ones(len(self.item_idx)), edges), (node_count, node_count))
        return np.asarray(connected_components(graph, directed=False)[1][:annotator_count])


def split_questions(
    annotations: Annotations, covariates: ItemCovariates | None = None, known: dict[str, pd.Series] | None = None
) -> Iterator[ResponseData]:
    """Yield each question's data. With `covariates`, each holds all of their items, labelled or not."""
    table = annotations.table
    level_idx = annotations.level_idx
    level_values = None if annotations.kind == "class" else annotations.level_values
    item_code, item_ids = pd.factorize(table["item"], sort=True)
    annotator_code, annotator_ids = pd.factorize(table["annotator"], sort=True)
    question_code, questions = pd.factorize(table["question"])
    if covariates is not None:
        item_code = covariates.items.get_indexer(item_ids)[item_code]
        item_ids = covariates.items
    all_items = item_ids.to_numpy(object)
    all_annotators = annotator_ids.to_numpy(object)
    order = np.lexsort((level_idx, annotator_code, item_code, question_code))
    for question, rows in zip(questions, np.split(order, np.cumsum(np.bincount(question_code))[:-1]), strict=True):
        present_annotators, annotator_idx = np.unique(annotator_code[rows], return_inverse=True)
        present_items = np.unique(item_code[rows]) if covariates is None else np.arange(len(all_items))
        items = all_items[present_items]
        known_level = np.full(len(items), UNKNOWN)
        if known and question in known:
            known_level = known[question].reindex(items, fill_value=UNKNOWN).to_numpy()
        yield ResponseData(
            question=question,
            items=items,
            annotators=all_annotators[present_annotators],
            level_count=len(annotations.levels),
            level_values=level_values,
            item_idx=np.searchsorted(present_items, item_code[rows]),
            annotator_idx=annotator_idx,
            level_idx=level_idx[rows],
            known_level=known_level,
            is_ignored=np.zeros(len(present_annotators), bool),
            covariates=covariates,
        )
