"""Condition means of one question under a linear mixed model.

    answer = mean[condition] + scale[condition] * (listener + listener x condition + item + source
                                                   + listener x source + residual)

Each term in parentheses is a normal random effect. `scale` allows for conditions near an end of the rating scale, such
as a hidden reference, whose answers vary less.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import hstack
from scipy.sparse.linalg import LinearOperator, cg

from earmark.irt.conditions.variance_components import CrossedDesign
from earmark.utils.arrays import Floats, Ints

# In order of precedence: of two factors that a design confounds, the earlier one is kept.
FACTOR_COLUMNS = {
    "listener x condition": ["annotator", "condition"],
    "item": ["item"],
    "listener": ["annotator"],
    "source": ["source"],
    "listener x source": ["annotator", "source"],
}
ITEM_FACTORS = ("item", "source")
SHARED_FACTORS = ("listener", "source")  # their effects recur in several conditions
MIN_RESIDUAL_SHARE = 1e-3  # of the total variance; keeps the covariance well conditioned
MIN_VARIANCE = 1e-12
PRIOR_ANSWER_COUNT = 2  # pseudo-answers with the pooled variance, so that a unanimous condition keeps an interval
# The weights are unbiased and their variance exact at any tolerance. A loose one costs only second-order efficiency.
SOLVER_TOLERANCE = 3e-3


@dataclass(frozen=True)
class ConditionModel:
    """The estimates of one question, on the user's scale.

    Attributes:
        factors: the names of the random factors.
        pooled_variances: (factors,) their variances when all conditions share one scale.
        means: (conditions,) generalised least squares estimates.
        scale: (conditions,) the SD of one answer.
        variances: (factors,) in units of `scale` squared.
        unit_covariances: (factors, conditions, conditions) what a unit of each variance adds to that of `means`.
        variance_covariance: (factors, factors) the sampling covariance of `variances`.
        log_scale_variance: (conditions,) the posterior variance of log(scale**2).
    """

    factors: list[str]
    pooled_variances: Floats
    means: Floats
    scale: Floats
    variances: Floats
    unit_covariances: Floats
    variance_covariance: Floats
    log_scale_variance: Floats

    def compute_errors(self, first_idx: Ints, second_idx: Ints | None = None) -> tuple[Floats, Floats]:
        """Return the error of means[first_idx], or of means[first_idx] - means[second_idx].

        Returns:
            Each factor's part of the error variance, (factors, estimates), and Satterthwaite's degrees of freedom.
        """
        sides = [first_idx] if second_idx is None else [first_idx, second_idx]
        shared = 0.0 if second_idx is None else self.unit_covariances[:, first_idx, second_idx]
        # The variance is the sum of these terms, and each is its derivative for that condition's log(scale**2).
        side_terms = [self.unit_covariances[:, side, side] - shared for side in sides]
        unit_variance = np.sum(side_terms, axis=0)
        parts = self.variances[:, None] * unit_variance
        uncertainty = (unit_variance * (self.variance_covariance @ unit_variance)).sum(axis=0)
        for side, terms in zip(sides, side_terms, strict=True):
            uncertainty += (self.variances @ terms) ** 2 * self.log_scale_variance[side]
        return parts, np.maximum(2 * parts.sum(axis=0) ** 2 / np.maximum(uncertainty, np.finfo(float).tiny), 1)


def build_design(cells: pd.DataFrame) -> CrossedDesign:
    """Return the design of a table with a row per item and annotator, and the columns of `FACTOR_COLUMNS`."""
    factors = {name: cells.groupby(columns).ngroup().to_numpy() for name, columns in FACTOR_COLUMNS.items()}
    return CrossedDesign(cells.groupby("condition").ngroup().to_numpy(), factors)


def fit_condition_model(design: CrossedDesign, values: Floats, *, is_binary: bool, new_items: bool) -> ConditionModel:
    """Fit (answers,) `values`, which lie from 0 to 1 if `is_binary`. Without `new_items`, items add no error."""
    pooled_variances = _truncate_variances(design.estimate_variances(values))
    answer_count = design.conditions.sum(axis=0)
    log_scale_variance: Floats
    if is_binary:
        share = (design.conditions.T @ values + 1) / (answer_count + 2)
        scale = np.sqrt(share * (1 - share))
        log_scale_variance = np.zeros(len(scale))
    else:
        scale, log_scale_variance = _estimate_scales(design, values, pooled_variances)
    standardized = values / scale[design.condition_idx]
    variances = _truncate_variances(design.estimate_variances(standardized))
    if is_binary:
        # The mean fixes the variance of a binary answer, also where all answers are equal.
        variances[0] += max(1 - variances.sum(), 0)
    weights = _compute_gls_weights(design, variances)
    unit_covariances = []
    for name, indicator in design.indicators.items():
        loading = (indicator.T @ weights) * scale
        is_fixed = name in ITEM_FACTORS and not new_items
        unit_covariances.append(np.zeros((len(scale), len(scale))) if is_fixed else loading.T @ loading)
    return ConditionModel(
        factors=list(design.indicators),
        pooled_variances=pooled_variances,
        means=scale * (standardized @ weights),
        scale=scale,
        variances=variances,
        unit_covariances=np.array(unit_covariances),
        variance_covariance=design.simulate_estimate_covariance(variances),
        log_scale_variance=log_scale_variance,
    )


def _truncate_variances(estimates: Floats) -> Floats:
    """Return non-negative variances whose first, the residual's, is positive."""
    variances = np.maximum(estimates, 0)
    variances[0] = max(variances[0], MIN_RESIDUAL_SHARE * variances.sum(), MIN_VARIANCE)
    return variances


def _estimate_scales(design: CrossedDesign, values: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Return each condition's SD, shrunk by empirical Bayes, and the posterior variance of its log square."""
    answer_count = design.conditions.sum(axis=0)
    # With V the covariance of a condition's answers, their sum of squares has a mean of about tr(V) - sum(V) / n and a
    # variance of about 2 tr(V V). A shared effect moves all conditions alike, so the latter omits its own term.
    expected_square_sum = np.zeros(len(answer_count))
    square_trace = np.zeros(len(answer_count))
    factors = list(zip(design.indicators.items(), variances / variances.sum(), strict=True))
    for (name, indicator), share in factors:
        expected_square_sum += share * (
            answer_count - ((indicator.T @ design.conditions) ** 2).sum(axis=0) / answer_count
        )
        for (other_name, other), other_share in factors:
            if name != other_name or name not in SHARED_FACTORS:
                keys = pd.Series(indicator.indices.astype(np.int64) * other.shape[1] + other.indices)
                match_count = keys.groupby([keys, design.condition_idx]).transform("size").to_numpy()
                square_trace += share * other_share * (design.conditions.T @ match_count)
    square_sum = design.conditions.T @ design.remove_condition_means(values) ** 2
    log_ratio = np.log((square_sum / variances.sum() + PRIOR_ANSWER_COUNT) / (expected_square_sum + PRIOR_ANSWER_COUNT))
    noise_variance = 2 * square_trace / answer_count**2
    center = np.average(log_ratio, weights=1 / noise_variance)
    prior_variance = max(log_ratio.var(ddof=1) - noise_variance.mean(), 0)
    weight = prior_variance / (prior_variance + noise_variance)
    scale = np.sqrt(variances.sum() * np.exp(center + weight * (log_ratio - center)))
    # An error that all conditions share cancels against the variance components, which are fitted afterwards.
    return scale, weight * noise_variance * (1 - 1 / len(scale))


def _compute_gls_weights(design: CrossedDesign, variances: Floats) -> Floats:
    """Return the (answers, conditions) weights of generalised least squares, by conjugate gradients."""
    indicators = list(design.indicators.values())
    root = hstack([np.sqrt(variance) * z for z, variance in zip(indicators, variances, strict=True)], format="csr")
    root.eliminate_zeros()
    transposed_root = root.T
    answer_count = len(design.condition_idx)
    covariance = LinearOperator((answer_count, answer_count), lambda x: root @ (transposed_root @ x), dtype=float)
    solutions = np.column_stack(
        [
            cg(covariance, (design.condition_idx == condition).astype(float), rtol=SOLVER_TOLERANCE)[0]
            for condition in range(design.conditions.shape[1])
        ]
    )
    return np.asarray(solutions @ np.linalg.inv(design.conditions.T @ solutions))
