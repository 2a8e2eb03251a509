"""The whole panel's mean answer to each item, with its interval.

One latent state cannot describe everything that an item's answers share: camps differ in taste, and a clip can lie
between two classes. Where the mean residuals of the items are larger than the model allows, the excess is added back,
as the best linear predictor of a shared residual. So with many answers `expected` tends to their mean.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaincinv

from earmark.irt.response_data import ResponseData
from earmark.irt.summary import Summary, get_quantile_levels
from earmark.utils.arrays import Floats, Mask

# In a blocked design most annotators' curves are extrapolated to items unlike their own, which the model takes as
# exact in form. On simulations with other curves the squared error was up to 1.4 times the posterior variance.
EXTRAPOLATION_VARIANCE_FACTOR = 1.5
MAX_CHUNK_VALUES = 4_000_000  # items times outputs times states at a time
MIN_VARIANCE = 1e-12
# An interval within this share of the scale from an end extends to it: there only the logistic tail would exclude it.
END_TOLERANCE = 0.01
MIN_CONCENTRATION = 0.05  # of the Beta distribution, where nearly all its mass is at the two ends


class Moments(NamedTuple):
    """A posterior mean and variance, each (items, outputs)."""

    mean: Floats
    variance: Floats


def correct_shared_residuals(data: ResponseData, summary: Summary) -> Moments:
    """Return the moments of the panel's answer, with each camp's shared residual weighted by the camp's size."""
    mean = summary.expected.copy()
    variance = summary.expected_variance.copy()
    if data.has_assignment_effect:
        variance *= EXTRAPOLATION_VARIANCE_FACTOR
    for is_member, share in _iterate_camps(data):
        residual = _predict_shared_residual(data, summary, is_member)
        mean += share * residual.mean
        variance += share**2 * residual.variance
    return Moments(mean, variance)


def _iterate_camps(data: ResponseData) -> Iterator[tuple[Mask, Floats]]:
    """Yield each camp's members, and its (items, 1) share of the annotators who are linked to each item."""
    if data.camp_idx is None:
        yield ~data.is_ignored, np.ones((len(data.items), 1))
        return
    component_idx = data.find_annotator_components()
    component_weight = np.maximum(np.bincount(component_idx, data.panel_weight), MIN_VARIANCE)
    for camp in np.unique(data.camp_idx[~data.is_ignored]):
        is_member = data.camp_idx == camp
        share = np.bincount(component_idx, data.panel_weight * is_member) / component_weight
        yield is_member, (data.assignment_matrix @ share[component_idx])[:, None]


def _predict_shared_residual(data: ResponseData, summary: Summary, is_member: Mask) -> Moments:
    """Return the posterior of the residual that the members share on each item.

    Let v be the variance of one answer given the state, and u the posterior variance of the n members' mean curve. If
    the model holds, their mean residual r has the variance v / n - u. A correlation rho between their residuals adds
    rho * v * (1 - 1 / n), which gives a moment estimate of rho. It is lowered by its standard error, so that it is
    usually 0 where the model holds. The variance is the mean squared error under a rho that is raised by it instead,
    since a sparse design cannot rule out camps.
    """
    item_idx, annotator_idx, code = data.cells.select(is_member[data.cells.annotator_idx])
    item_count = len(data.items)
    answer_count = np.bincount(item_idx, minlength=item_count)
    averaging = csr_array((1 / answer_count[item_idx], (item_idx, annotator_idx)), (item_count, len(is_member)))
    fitted, curve_variance, answer_variance = _compute_fitted_moments(data, summary, averaging)
    observed = np.column_stack([np.bincount(item_idx, column, item_count) for column in code.T])
    divisor = np.maximum(answer_count, 1)
    residual = observed / divisor[:, None] - fitted
    answer_variance[answer_count == 0] = answer_variance[answer_count > 0].mean(axis=0)

    total_variance = answer_variance.sum(axis=1)
    null_variance = total_variance / divisor - curve_variance.sum(axis=1)
    has_pair = answer_count > 1
    excess = ((residual**2).sum(axis=1) - null_variance)[has_pair]
    exposure = (total_variance * (1 - 1 / divisor))[has_pair]
    low_correlation = high_correlation = 0.0
    if has_pair.any():
        total_exposure = max(exposure.sum(), MIN_VARIANCE)
        estimate = excess.sum() / total_exposure
        standard_error = np.linalg.norm(excess - estimate * exposure) / total_exposure
        low_correlation, high_correlation = np.clip([estimate - standard_error, estimate + standard_error], 0, 1)

    def compute_weight(correlation: float) -> Floats:
        shared_variance = correlation * total_variance
        noise_variance = np.maximum(null_variance - shared_variance / divisor, MIN_VARIANCE)
        return np.asarray((answer_count > 0) * shared_variance / (shared_variance + noise_variance))[:, None]

    weight = compute_weight(low_correlation)
    high_weight = compute_weight(high_correlation)
    variance = (1 - high_weight) * high_correlation * answer_variance + ((high_weight - weight) * residual) ** 2
    return Moments(weight * residual, variance)


def _compute_fitted_moments(data: ResponseData, summary: Summary, averaging: csr_array) -> Floats:
    """Return (3, items, outputs): the mean and variance of the averaged response curve, and an answer's variance."""
    curves = data.level_codes.T @ summary.response_probabilities  # (annotators, outputs, states)
    variances = data.level_codes.T**2 @ summary.response_probabilities - curves**2
    annotator_count, output_count, state_count = curves.shape
    moments = np.empty((3, len(data.items), output_count))
    chunk_size = max(MAX_CHUNK_VALUES // (output_count * state_count), 1)
    for start in range(0, len(data.items), chunk_size):
        chunk = slice(start, start + chunk_size)
        mean_curve, mean_variance = (
            (averaging[chunk] @ table.reshape(annotator_count, -1)).reshape(-1, output_count, state_count)
            for table in (curves, variances)
        )
        for row, values in enumerate((mean_curve, mean_curve**2, mean_variance)):
            moments[row, chunk] = np.matvec(values, summary.item_posterior[chunk])
    moments[1] -= moments[0] ** 2
    moments[1:] = np.maximum(moments[1:], 0)  # Rounding can leave a variance just below 0.
    return moments


def build_expected_columns(moments: Moments, level_codes: Floats, interval_probability: float) -> dict[str, Floats]:
    """Return `expected` and the central interval of the Beta distribution on the scale that has these moments."""
    low = level_codes.min()
    span = level_codes.max() - low
    mean = ((moments.mean - low) / span).clip(0, 1)
    if mean.shape[1] > 1:
        mean /= mean.sum(axis=1, keepdims=True)
    concentration = mean * (1 - mean) / np.maximum(moments.variance / span**2, MIN_VARIANCE) - 1
    concentration = np.maximum(concentration, MIN_CONCENTRATION)
    shapes = np.maximum([mean * concentration, (1 - mean) * concentration], MIN_VARIANCE)
    lower, upper = (betaincinv(*shapes, level) for level in get_quantile_levels(interval_probability)[::2])
    # The central interval of a very skewed posterior can miss its mean.
    lower = np.where(lower < END_TOLERANCE, 0, np.fmin(lower, mean))
    upper = np.where(upper > 1 - END_TOLERANCE, 1, np.fmax(upper, mean))
    columns = {"expected": mean, "expected_lower": lower, "expected_upper": upper}
    return {name: low + span * column for name, column in columns.items()}
