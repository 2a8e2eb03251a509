"""The covariances across questions of the items and of the residuals (halo), by the method of moments.

Two annotators' answers to one item share only the item. One annotator's answers also share their impression of it.
"""

from typing import NamedTuple

import numpy as np

from earmark.irt.joint.answer_matrix import AnswerMatrix
from earmark.utils.arrays import Floats

BOOTSTRAP_REPLICATES = 200
MIN_PAIR_COUNT = 1e-6  # a smaller weighted count is rounding error
MIN_EIGENVALUE = 0.02  # of the standardised answers' covariance
RELIABILITY_RANGE = (0.01, 0.95)  # the items' share of the variance along any direction


class Covariances(NamedTuple):
    """Each is (..., questions, questions)."""

    item: Floats
    residual: Floats


def estimate_covariances(answers: AnswerMatrix, item_weight: Floats) -> Covariances:
    """Return the moment estimates under (items,) weights. An entry without a pair of answers is NaN."""
    row_weight = item_weight[answers.item_idx]

    def sum_products(columns: Floats) -> tuple[Floats, Floats]:
        """Return the sums over pairs of different annotators, and over single annotators."""
        item_sums = answers.item_rows @ columns
        within = (columns.T * row_weight) @ columns
        return (item_sums.T * item_weight) @ item_sums - within, within

    sums = np.array(sum_products(answers.values))
    counts = np.array(sum_products(answers.is_observed))
    item, total = sums / np.where(counts > MIN_PAIR_COUNT, counts, np.nan)
    return Covariances(item, total - item)


def bootstrap_covariances(answers: AnswerMatrix, seed: int) -> Covariances:
    """Return (replicates, questions, questions) estimates from a Bayesian bootstrap over the items."""
    weights = np.random.default_rng(seed).exponential(size=(BOOTSTRAP_REPLICATES, len(answers.items)))
    item, residual = zip(*(estimate_covariances(answers, weight) for weight in weights), strict=True)
    return Covariances(np.array(item), np.array(residual))


def shrink_covariances(estimate: Covariances, replicates: Covariances) -> tuple[Covariances, float]:
    """Return positive definite covariances, and the shrinkage intensity from 0 to 1 (Ledoit and Wolf's rule).

    The target gives the items the correlations of the answers as a whole. Distances are measured after whitening by
    the answers' covariance, which weights each direction as prediction does.
    """
    item = np.nan_to_num(estimate.item)
    total = item + np.nan_to_num(estimate.residual)
    np.fill_diagonal(total, 1)
    eigenvalues, axes = np.linalg.eigh(total)
    eigenvalue_root = np.sqrt(np.maximum(eigenvalues, MIN_EIGENVALUE))
    root = axes * eigenvalue_root
    whitening = axes / eigenvalue_root
    total = root @ root.T
    item_sd = np.sqrt(np.diag(item).clip(*RELIABILITY_RANGE))
    target = whitening.T @ (total * np.outer(item_sd, item_sd)) @ whitening
    deviation = whitening.T @ item @ whitening - target
    sampling_variance = (whitening.T @ np.nan_to_num(replicates.item) @ whitening).var(axis=0).sum()
    intensity = float(sampling_variance / max((deviation**2).sum(), sampling_variance, np.finfo(float).tiny))
    reliability, directions = np.linalg.eigh(target + (1 - intensity) * deviation)
    loadings = root @ directions * np.sqrt(reliability.clip(*RELIABILITY_RANGE))
    item = loadings @ loadings.T
    return Covariances(item, total - item), intensity
