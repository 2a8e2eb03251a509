"""Semi-supervised kernel density estimation (Takagi et al. 2010, equations 16 to 23, corrected)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from earmark.tagging.kernel import apply_in_batches, compute_squared_distances
from earmark.tagging.settings import PAPER_DEFAULTS, validate_ranges
from earmark.tagging.training_set import read_tag_matrix, split_tagged_rows
from earmark.utils.arrays import Floats, Ints, Mask
from earmark.utils.validation import InputError

PRIOR_WEIGHT = 1e-9  # gives the tag frequencies to clips that are disconnected from every tagged clip
SPARSE_ITERATIONS = 30  # tags travel at most this many edges of the neighbor graph
GRAPH_BATCH_SIZE = 512  # rows of the distance matrix in memory at once


class SSKDE(BaseEstimator):  # type: ignore[misc]
    """Label propagation to the untagged clips, then kernel regression over all clips.

    The kernel is k(d) = exp(-|d|^2 / (2 gamma^2)). It is normalized in the log domain, so a distant query takes the
    tags of its nearest clips. Fitted to tagged clips alone, this is plain kernel density estimation.

    Args:
        gamma: The kernel bandwidth, in the units of `z`.
        mu: The weight of a clip's own tags; the tag frequencies get 1 - mu.
        neighbor_count: None solves the propagation over all pairs of clips. A number iterates it on a
            nearest-neighbor graph, in memory that is linear in the clips.

    Attributes:
        points_: The training coordinates, shape (clips, components).
        label_distributions_: The paper's F, the probability that each clip has each tag, shape (clips, tags).
        sample_weight_: Each clip's weight in a prediction, shape (clips,).

    >>> SSKDE(mu=1).fit([[0], [1], [8], [9]], [1, np.nan, np.nan, 0]).predict_proba([[2], [7]]).round(2).tolist()
    [[1.0], [0.0]]
    """

    points_: Floats
    label_distributions_: Floats
    sample_weight_: Floats

    def __init__(
        self,
        gamma: float = PAPER_DEFAULTS["gamma"],
        mu: float = PAPER_DEFAULTS["mu"],
        neighbor_count: int | None = None,
    ) -> None:
        self.gamma = gamma
        self.mu = mu
        self.neighbor_count = neighbor_count

    def fit(self, z: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to coordinates `z` of shape (clips, components) and tags `y` from 0 to 1, of shape (clips, tags).

        A row of NaN in `y` is an untagged clip. Any other NaN is replaced by the tag's frequency.
        """
        validate_ranges(self.get_params())
        self.points_ = validate_data(self, z, dtype=[np.float64, np.float32], ensure_min_features=0)
        clip_count = len(self.points_)
        self.sample_weight_ = np.ones(clip_count) if sample_weight is None else np.asarray(sample_weight, float)
        if self.sample_weight_.shape != (clip_count,) or not (self.sample_weight_ > 0).all():
            raise InputError("sample_weight must hold one weight above zero per clip.")
        tagged, tags = split_tagged_rows(read_tag_matrix(y, clip_count))
        distributions = np.tile(tags.mean(axis=0), (clip_count, 1))
        distributions[tagged] = self.mu * tags + (1 - self.mu) * tags.mean(axis=0)
        if not tagged.all():
            propagate = self._propagate_dense if self.neighbor_count is None else self._propagate_sparse
            distributions[~tagged] = propagate(distributions, tagged)
        self.label_distributions_ = distributions.clip(0, 1)
        return self

    def predict_proba(self, z: ArrayLike) -> Floats:
        """Return sum_n r_n F_nd for each query and tag d, where r is the normalized kernel. Shape (queries, tags)."""
        return self._average(self._validate_queries(z), self.label_distributions_)

    def score_query(self, z: ArrayLike, tag_indices: ArrayLike, *, literal: bool = False) -> Floats:
        """Return the probability sum_n r_n prod_d F_nd that each row of `z` has all the tags, shape (queries,).

        `literal` returns the log of the paper's joint density instead, which takes all other tags as absent.
        """
        queries = self._validate_queries(z)
        distributions = self.label_distributions_
        in_query = np.isin(np.arange(distributions.shape[1]), tag_indices)
        if not literal:
            return self._average(queries, distributions[:, in_query].prod(axis=1))
        likelihoods = np.maximum(np.where(in_query, distributions, 1 - distributions), np.finfo(float).tiny)
        log_terms = np.log(likelihoods).sum(axis=1) - np.log(len(self.points_))
        return apply_in_batches(lambda batch: logsumexp(self._compute_log_kernel(batch) + log_terms, axis=1), queries)

    def _validate_queries(self, z: ArrayLike) -> Floats:
        check_is_fitted(self)
        return np.asarray(validate_data(self, z, dtype=[np.float64, np.float32], ensure_min_features=0, reset=False))

    def _average(self, queries: Floats, values: Floats) -> Floats:
        """Return the kernel-weighted mean of `values`, which has a row per training clip, at each query."""
        return apply_in_batches(lambda batch: softmax(self._compute_log_kernel(batch), axis=1) @ values, queries)

    def _compute_log_kernel(self, queries: Floats) -> Floats:
        distances = compute_squared_distances(queries, self.points_)
        return np.asarray(np.log(self.sample_weight_) - distances / (2 * self.gamma**2))

    def _compute_log_affinities(self, rows: Ints) -> Floats:
        """Return the log kernel from the training clips `rows` to all others, shape (rows, clips)."""
        distances = compute_squared_distances(self.points_[rows], self.points_)
        # A clip's weight on itself leaves the limit unchanged, but stalls the iteration when the kernel is narrow.
        distances[np.arange(len(rows)), rows] = np.inf
        return -distances / (2 * self.gamma**2)

    def _propagate_dense(self, initial: Floats, tagged: Mask) -> Floats:
        """Solve for the untagged rows of F, each of which is the kernel average of all other rows."""
        transitions = softmax(self._compute_log_affinities(np.flatnonzero(~tagged)), axis=1)
        system = (1 + PRIOR_WEIGHT) * np.eye(len(transitions)) - transitions[:, ~tagged]
        return np.linalg.solve(system, transitions[:, tagged] @ initial[tagged] + PRIOR_WEIGHT * initial[~tagged])

    def _propagate_sparse(self, initial: Floats, tagged: Mask) -> Floats:
        """Iterate the same averaging over each untagged clip's nearest neighbors, and return those rows of F."""
        untagged_rows = np.flatnonzero(~tagged)
        batches = np.array_split(untagged_rows, 1 + len(untagged_rows) // GRAPH_BATCH_SIZE)
        transitions = sparse.vstack([self._build_sparse_transitions(rows) for rows in batches])
        distributions = initial.copy()
        for _ in range(SPARSE_ITERATIONS):
            distributions[untagged_rows] = transitions @ distributions
        return distributions[untagged_rows]

    def _build_sparse_transitions(self, rows: Ints) -> sparse.csr_array:
        assert self.neighbor_count is not None
        count = min(self.neighbor_count, len(self.points_) - 1)
        log_affinities = self._compute_log_affinities(rows)
        neighbors = np.argpartition(-log_affinities, count - 1, axis=1)[:, :count]
        weights = softmax(np.take_along_axis(log_affinities, neighbors, axis=1), axis=1)
        row_starts = count * np.arange(len(rows) + 1)
        return sparse.csr_array((weights.ravel(), neighbors.ravel(), row_starts), log_affinities.shape)

    def __sklearn_tags__(self) -> Any:
        estimator_tags = super().__sklearn_tags__()
        estimator_tags.target_tags.required = True
        return estimator_tags
