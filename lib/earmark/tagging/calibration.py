"""Platt scaling with partial pooling: from a recipe's scores to probabilities, fitted to held-out scores.

    logit p_d = exp(g_d) (a + a' r_d) s_d + b m_d + (1 + c) logit(f_d) + e + o_d

s_d is the score of tag d, about 0 without evidence; m_d is the clip's maximum score over the other tags; f_d is the
tag's frequency, and r_d is proportional to 1 / sqrt(f_d (1 - f_d)). Each tag's log gain g_d and offset o_d are shrunk
to 0, so a rare tag takes the shared values.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from earmark.tagging.training_set import TrainingSet
from earmark.utils.arrays import Floats

MAX_LOGIT = 30  # keeps probabilities strictly between 0 and 1
MIN_SCORE_SD = 1e-3  # scores that vary less are not magnified


class _Parameters(NamedTuple):
    """One value for each symbol of the module's formula. The last two have shape (tags,)."""

    slope: Any  # a
    rarity_slope: Any  # a'
    max_other_score_coef: Any  # b
    frequency_coef: Any  # c
    intercept: Any  # e
    tag_log_gains: Any  # g
    tag_offsets: Any  # o

    def to_vector(self, tag_count: int) -> Floats:
        """Concatenate the values, repeating a scalar given for a per-tag parameter."""
        *shared, log_gains, offsets = self
        return np.concatenate([shared, np.broadcast_to(log_gains, tag_count), np.broadcast_to(offsets, tag_count)])

    @classmethod
    def from_vector(cls, vector: Floats) -> Self:
        shared, per_tag = np.split(vector, [len(cls._fields) - 2])
        return cls._make([*shared, *np.split(per_tag, 2)])


# Zero-mean Gaussian priors. With few clips they keep the probabilities near the tag frequencies.
_PRIOR_PRECISION = _Parameters(
    slope=1, rarity_slope=1, max_other_score_coef=4, frequency_coef=4, intercept=1, tag_log_gains=8, tag_offsets=4
)
_INITIAL = _Parameters(0.25, 0.25, 0, 0, 0, 0, 0)
# Positive slopes keep the ranking of the scores.
_LOWER_BOUND = _Parameters(1e-3, 1e-3, -np.inf, -np.inf, -np.inf, -5, -5)
_UPPER_BOUND = _Parameters(np.inf, np.inf, np.inf, np.inf, np.inf, 5, 5)


@dataclass(frozen=True)
class Calibration:
    """logit p = slopes * score + max_other_score_coef * (maximum other score) + offsets.

    Attributes:
        slopes, offsets: Shape (tags,).
        exclusive: The tags are classes, so each clip's probabilities are normalized to sum to 1.
    """

    slopes: Floats
    max_other_score_coef: float
    offsets: Floats
    exclusive: bool

    def compute_probabilities(self, scores: Floats) -> Floats:
        """Map scores of shape (clips, tags) to probabilities of the same shape."""
        logits = scores * self.slopes + self.max_other_score_coef * _compute_max_other_scores(scores) + self.offsets
        probabilities: Floats = expit(logits.clip(-MAX_LOGIT, MAX_LOGIT))
        return probabilities / probabilities.sum(axis=1, keepdims=True) if self.exclusive else probabilities


def fit_calibration(training_set: TrainingSet, scores: Floats) -> tuple[Calibration, float]:
    """Fit to held-out `scores` of shape (tagged clips, tags). Return the calibration and its penalized log loss."""
    tagged = training_set.tagged
    weights = training_set.weights[tagged]
    y = training_set.y[tagged]
    folds = training_set.folds[tagged]
    tag_count = y.shape[1]
    frequencies = estimate_frequencies(weights, y)
    # Like its scores, a clip's frequencies come from the other folds, which shows how they carry over to new groups.
    by_fold = [estimate_frequencies(weights[folds != fold], y[folds != fold]) for fold in range(folds.max() + 1)]
    held_out_prior_logits = logit(by_fold)[folds]
    score_sd = max(float(scores.std()), MIN_SCORE_SD)
    own_scores = scores / score_sd
    other_scores = _compute_max_other_scores(own_scores)
    rarity = 1 / np.sqrt(frequencies * (1 - frequencies))
    rarity /= rarity.mean()
    precision = _PRIOR_PRECISION.to_vector(tag_count)
    # A shared parameter enters tag_count times as many terms. This preconditioner evens out the curvature.
    shared_scale = tag_count**-0.5
    scale = _Parameters(shared_scale, shared_scale, shared_scale, shared_scale, shared_scale, 1, 1).to_vector(tag_count)

    def compute_slopes(parameters: _Parameters) -> Floats:
        return np.asarray(np.exp(parameters.tag_log_gains) * (parameters.slope + parameters.rarity_slope * rarity))

    def compute_offsets(parameters: _Parameters, prior_logits: Floats) -> Floats:
        return np.asarray(
            (1 + parameters.frequency_coef) * prior_logits + parameters.intercept + parameters.tag_offsets
        )

    def compute_loss_and_gradient(position: Floats) -> tuple[float, Floats]:
        """L = sum w (log(1 + exp(l)) - y l) for logits l, so dL/dl = w (sigmoid(l) - y), then the chain rule."""
        vector = position * scale
        parameters = _Parameters.from_vector(vector)
        slopes = compute_slopes(parameters)
        logits = own_scores * slopes
        logits += parameters.max_other_score_coef * other_scores
        logits += compute_offsets(parameters, held_out_prior_logits)
        denominator = 1 + np.exp(-np.abs(logits))  # serves both terms; scipy's expit is several times slower
        loss = np.vdot(weights, np.maximum(logits, 0) + np.log(denominator) - y * logits)
        logit_gradient = weights * (np.copysign(1 / denominator - 0.5, logits) + 0.5 - y)
        slope_gradient = np.einsum("ij,ij->j", logit_gradient, own_scores)
        offset_gradient = logit_gradient.sum(axis=0)
        gains = np.exp(parameters.tag_log_gains)
        gradient = _Parameters(
            slope=slope_gradient @ gains,
            rarity_slope=slope_gradient @ (gains * rarity),
            max_other_score_coef=np.vdot(logit_gradient, other_scores),
            frequency_coef=np.vdot(logit_gradient, held_out_prior_logits),
            intercept=offset_gradient.sum(),
            tag_log_gains=slope_gradient * slopes,
            tag_offsets=offset_gradient,
        ).to_vector(tag_count)
        return float(loss + precision @ vector**2 / 2), (gradient + precision * vector) * scale

    result = minimize(
        compute_loss_and_gradient,
        _INITIAL.to_vector(tag_count) / scale,
        jac=True,
        method="L-BFGS-B",
        bounds=np.c_[_LOWER_BOUND.to_vector(tag_count), _UPPER_BOUND.to_vector(tag_count)],
        options={"ftol": 1e-5},
    )
    best = _Parameters.from_vector(result.x * scale)
    calibration = Calibration(
        slopes=compute_slopes(best) / score_sd,
        max_other_score_coef=float(best.max_other_score_coef / score_sd),
        offsets=compute_offsets(best, logit(frequencies)),
        exclusive=training_set.exclusive,
    )
    return calibration, float(result.fun)


def compute_calibrated_loss(training_set: TrainingSet, scores: Floats) -> float:
    """Return the log loss of held-out `scores` after calibration: the criterion for choosing hyperparameters."""
    return fit_calibration(training_set, scores)[1]


def estimate_frequencies(weights: Floats, y: Floats) -> Floats:
    """Return each tag's posterior mean frequency under the Jeffreys prior, shape (tags,)."""
    return np.asarray(((weights * y).sum(axis=0) + 0.5) / (weights.sum(axis=0) + 1))


def _compute_max_other_scores(scores: Floats) -> Floats:
    """Return, for each clip and tag, the clip's maximum score over the other tags; 0 if there is only one tag."""
    if scores.shape[1] == 1:
        return np.zeros_like(scores)
    second, first = np.hsplit(np.partition(scores, -2, axis=1)[:, -2:], 2)
    return np.where(scores == first, second, first)
