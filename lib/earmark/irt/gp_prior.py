"""Predict each item's latent state from the answers about other items with similar features.

This is Gaussian-process regression on a first fit without features, with every item left out of its own prediction.
So no answer counts twice for an item, and the predictions for labelled items are only as good as those for new ones.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from scipy.special import ndtri, softmax

from earmark.utils.arrays import Floats, Ints

MAX_LANDMARKS = 1024  # so that time and memory are linear in the items
KERNEL_GAMMA = 0.125  # two typical items lie at a squared distance of 2, so the fit is only mildly nonlinear
JITTER = 1e-5  # lets landmarks have equal features
RIDGE_ALPHAS = np.geomspace(1e-3, 1e3, 13)
MIN_RELIABILITY = 0.05
FAMILIAR_SHARE = 0.9  # of the labelled items count as not novel at all


@dataclass(frozen=True)
class NystroemKernel:
    """The Gaussian kernel `matrix`, (items, landmarks), and the index of each landmark among the items."""

    matrix: Floats
    landmark_idx: Ints

    @classmethod
    def from_features(cls, features: Floats, labelled_idx: Ints) -> Self:
        """Choose landmarks among the labelled items. Every column of (items, features) must vary."""
        # Normal scores of the ranks: neither a feature's units nor one outlier can decide an item's prior.
        doubled_ranks = (2 * pd.DataFrame(features).rank().to_numpy()).astype(np.int32)  # tied ranks end in .5
        scores = ndtri(np.arange(2 * len(features) + 1) / (2 * len(features) + 2))[doubled_ranks]
        scores /= scores.std(axis=0) * np.sqrt(scores.shape[1])
        landmark_idx = np.random.default_rng(0).permutation(labelled_idx)[:MAX_LANDMARKS]
        squared_norms = np.einsum("ij,ij->i", scores, scores)
        log_kernel = scores @ (2 * KERNEL_GAMMA * scores[landmark_idx].T)
        log_kernel -= KERNEL_GAMMA * squared_norms[:, None]
        log_kernel -= KERNEL_GAMMA * squared_norms[landmark_idx]
        return cls(np.exp(log_kernel, out=log_kernel), landmark_idx)


class Prediction(NamedTuple):
    """`mean` is (items, outputs), in SDs of the latent state. `variance` is (items,): what more labels could remove."""

    mean: Floats
    variance: Floats


def predict_leave_one_out(
    kernel: NystroemKernel, posterior: Floats, state_codes: Floats, labelled_idx: Ints
) -> Prediction:
    """Return a prediction for every item, averaged over `RIDGE_ALPHAS` by leave-one-out likelihood.

    A labelled item is a Gaussian observation whose precision is its reliability, the share of the prior's variance that
    its answers removed, and whose precision-weighted mean is its centred posterior mean.

    Args:
        posterior: (labelled items, states).
        state_codes: (states, outputs) the value of each state.
        labelled_idx: (labelled items,) their rows of the kernel.
    """
    output_count = state_codes.shape[1]
    means = posterior @ state_codes
    posterior_variance = posterior @ (state_codes**2).sum(axis=1) - (means**2).sum(axis=1)
    prior_variance = max(posterior_variance.mean() + means.var(axis=0).sum(), 1e-6)
    weighted_mean = (means - means.mean(axis=0)) * np.sqrt(output_count / prior_variance)
    reliability = np.maximum(1 - posterior_variance / prior_variance, MIN_RELIABILITY)
    mean, variance, unexplained = _regress(kernel, weighted_mean, reliability, labelled_idx)

    # Remove each labelled item from its own prediction, by the Sherman-Morrison formula.
    retained = 1 - variance[labelled_idx] * reliability[:, None]
    own_contribution = variance[labelled_idx, :, None] * weighted_mean[:, None]
    mean[labelled_idx] = (mean[labelled_idx] - own_contribution) / retained[:, :, None]
    variance[labelled_idx] /= retained
    variance += unexplained[:, None] / RIDGE_ALPHAS

    residuals = weighted_mean[:, None] - reliability[:, None, None] * mean[labelled_idx]
    squared_errors = (residuals**2).sum(axis=2) / reliability[:, None]
    variance *= (squared_errors * retained).mean(axis=0) / output_count
    alpha_weight = softmax(-squared_errors.sum(axis=0) / 2)  # Averaging is less noisy than choosing one.
    # Far from all labelled items the regression may swing widely, but the latent state has a variance of 1 there too.
    weight = alpha_weight / (1 + variance)
    prediction = np.einsum("iac,ia->ic", mean, weight)
    # The wide kernel extrapolates. For a novel item that may be wholly wrong, and its true signal any other item's.
    squared_signal = (prediction**2).mean(axis=1)
    extrapolation_variance = _compute_novelty(kernel, labelled_idx) * (
        squared_signal + squared_signal[labelled_idx].mean()
    )
    return Prediction(prediction, (variance * weight).sum(axis=1) + extrapolation_variance)


def _compute_novelty(kernel: NystroemKernel, labelled_idx: Ints) -> Floats:
    """Return (items,) 0 for an item as near to another landmark as labelled ones usually are, tending to 1 far away."""
    is_other = np.ones(kernel.matrix.shape, bool)
    is_other[kernel.landmark_idx, np.arange(len(kernel.landmark_idx))] = False
    distance = JITTER - np.log(np.minimum(kernel.matrix.max(axis=1, where=is_other, initial=JITTER), 1))
    return np.asarray(np.maximum(1 - np.quantile(distance[labelled_idx], FAMILIAR_SHARE) / distance, 0))


def _regress(
    kernel: NystroemKernel, weighted_mean: Floats, reliability: Floats, labelled_idx: Ints
) -> tuple[Floats, Floats, Floats]:
    """Return the mean (items, alphas, outputs), its variance (items, alphas) and the Nystroem residual (items,)."""
    # In this basis the prior and the data's precision are both diagonal, so every alpha costs little.
    weighted_kernel = kernel.matrix[labelled_idx] * np.sqrt(reliability)[:, None]
    landmark_kernel = kernel.matrix[kernel.landmark_idx] + JITTER * np.eye(len(kernel.landmark_idx))
    precision, basis = eigh(weighted_kernel.T @ weighted_kernel, landmark_kernel, driver="gvd", check_finite=False)
    del weighted_kernel
    coordinates = kernel.matrix @ basis
    coefficient_variance = 1 / (np.maximum(precision, 0)[:, None] + RIDGE_ALPHAS)
    coefficients = coefficient_variance[:, :, None] * (coordinates[labelled_idx].T @ weighted_mean)[:, None]
    mean = np.tensordot(coordinates, coefficients, 1)
    squares = np.square(coordinates, out=coordinates)
    return mean, squares @ coefficient_variance, np.maximum(1 - squares.sum(axis=1), 0)
