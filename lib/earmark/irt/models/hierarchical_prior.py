"""The annotators' hierarchical prior under `model="auto"`, for tags and ratings.

An annotator has a slope and marginal cumulative logits: the logits of how often they would answer at or below each
level, over all items. These do not depend on the slope, so careless annotators and rare tags need no special case.

    slope_j    = direction * mean_slope * (1 + discrimination_offset_j)
    logit_j    = increasing values through location + severity_j at the anchor,
                 with the log gaps log_gap_k + threshold_log_scale_j + threshold_offset_jk
    cutpoint_j = logit_j * sqrt(1 + PROBIT_SCALE * slope_j**2)

Each kind of effect is Normal with a learned sd, less its weighted mean over annotators. The weighted mean slope thus
has the sign of `direction`, which orients theta, while single slopes may have either. Where annotators form camps, the
discrimination offsets are centred within each camp, so that theta follows all camps and not one.

The sampler's vector holds log mean_slope, location, the log gaps, the log sds, then a row per effect. An annotator's
threshold offsets sum to zero, since their common part is the log scale; so the last offset has no row.
"""

from typing import NamedTuple

import numpy as np

from earmark.irt.mcmc.partial_pooling import MIN_CENTERING_WEIGHT, ParameterLayout, evaluate_normal
from earmark.irt.models.graded_response import apply_ordered_transform, apply_ordered_transform_vjp
from earmark.utils.arrays import Floats, Ints
from earmark.utils.jit import njit_no_alloc

# Over a standard normal theta, sigmoid(a * theta - c) averages to about sigmoid(-c / sqrt(1 + PROBIT_SCALE * a**2)).
PROBIT_SCALE = 0.346
LOG_MEAN_SLOPE, LOCATION = range(2)  # indices of hyperparameters; log gap k, from 1, is at LOCATION + k
DISCRIMINATION, SEVERITY, LOG_SCALE, FIRST_OFFSET = range(4)  # rows of the effects

# Normal priors, as mean and SD.
LOG_MEAN_SLOPE_PRIOR = (np.log(2.0), 0.6)  # a slope of 2 means that two annotators correlate at about 0.55
LOCATION_PRIOR = (0.0, 3.0)
LOGIT_RANGE = 6.0  # the cumulative logits are expected to cover about this range
LOG_GAP_SD = 1.0
# The median of each effect's log-normal sd.
EFFECT_SD_MEDIANS = {"discrimination": 0.35, "severity": 0.6, "threshold_log_scale": 0.25, "threshold_offset": 0.25}
LOG_EFFECT_SD_SD = 0.6


class HierarchicalPrior(NamedTuple):
    """The constants of the prior.

    Attributes:
        mean, sd: (hyperparameters,) their normal priors.
        centering_weight: (effect rows, annotators), each row summing to 1.
        camp_member: (camps, annotators) 1 for the members of each camp, else 0. It has no rows without camps.
        camp_weight: (camps, annotators) centring weights within each camp.
        direction: 1, or -1 where known answers show that the panel inverts the question.
    """

    mean: Floats
    sd: Floats
    centering_weight: Floats
    camp_member: Floats
    camp_weight: Floats
    direction: float


NO_HIERARCHICAL_PRIOR = HierarchicalPrior(
    np.zeros(0), np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0)), np.zeros((0, 0)), 1.0
)


def build_hierarchical_prior(
    level_counts: Floats, cumulative_logits: Floats, anchor: int, camp_idx: Ints | None, direction: float
) -> tuple[HierarchicalPrior, ParameterLayout]:
    """Return the prior and the layout of its parameters.

    Args:
        level_counts: (annotators, levels) how often each annotator gave each level.
        cumulative_logits: (levels - 1,) of all answers together.
        anchor: the index of the cutpoint that `location` sets.
        camp_idx: (annotators,) or None.
    """
    level_count = level_counts.shape[1]
    answer_count = level_counts.sum(axis=1) + MIN_CENTERING_WEIGHT
    log_sd_means = np.log(list(EFFECT_SD_MEDIANS.values()))[:level_count]
    hyperpriors = [
        LOG_MEAN_SLOPE_PRIOR,
        LOCATION_PRIOR,
        *[(np.log(LOGIT_RANGE / level_count), LOG_GAP_SD)] * (level_count - 2),
        *[(log_sd_mean, LOG_EFFECT_SD_SD) for log_sd_mean in log_sd_means],
    ]
    mean, sd = np.array(hyperpriors).T.copy()

    # Busy annotators set the common logits. They count for less in the mean slope, so that none can invert the scale.
    centering_weight = np.tile(answer_count, (level_count, 1))
    centering_weight[DISCRIMINATION] = np.sqrt(answer_count)
    centering_weight /= centering_weight.sum(axis=1, keepdims=True)
    camp_member = np.zeros((0, len(answer_count)))
    if camp_idx is not None:
        camp_member = (np.unique(camp_idx)[:, None] == camp_idx).astype(float)
    camp_weight = camp_member * centering_weight[DISCRIMINATION]
    camp_weight /= camp_weight.sum(axis=1, keepdims=True)
    prior = HierarchicalPrior(mean, sd, centering_weight, camp_member, camp_weight, direction)

    initial = [np.log(1.5), cumulative_logits[anchor], *np.log(np.diff(cumulative_logits)), *log_sd_means]
    layouts = [ParameterLayout.from_unpooled(initial, _estimate_hyperparameter_sd(level_counts, len(log_sd_means)))]
    for row, information in enumerate(_estimate_effect_information(level_counts)):
        log_sd_idx = level_count + min(row, FIRST_OFFSET)
        layouts.append(ParameterLayout.from_pooled(information, log_sd_idx, centering_weight[row]))
    return prior, ParameterLayout.concatenate(*layouts)


def _estimate_hyperparameter_sd(level_counts: Floats, log_sd_count: int) -> Floats:
    """Return rough posterior SDs. Like those of the next function, the constants affect only the warm-up."""
    answer_count = level_counts.sum(axis=1)
    informed_annotators = (answer_count / (answer_count + 20)).sum()
    information = [
        *[0.1 * answer_count.sum()] * 2,
        *level_counts.sum(axis=0)[1:-1],
        *[informed_annotators] * log_sd_count,
    ]
    return np.asarray((3 + np.array(information)) ** -0.5)


def _estimate_effect_information(level_counts: Floats) -> Floats:
    """Return the rough Fisher information of each effect, (effect rows, annotators)."""
    level_count = level_counts.shape[1]
    answer_count = level_counts.sum(axis=1)
    overall_rates = (level_counts.sum(axis=0) + 0.5) / (answer_count.sum() + 0.5 * level_count)
    rates = (level_counts + 2 * overall_rates) / (answer_count[:, None] + 2)
    about_location = answer_count * (1 - (rates**3).sum(axis=1)) / 3  # exact for the ordered logistic
    about_gaps = 0.7 * answer_count[:, None] * rates[:, 1:-1]
    rows = [0.4 * about_location, 1.4 * about_location, about_gaps.sum(axis=1), *about_gaps.T[:-1]]
    return np.array(rows[:level_count])


@njit_no_alloc
def get_sum_to_zero_coefficients(gap_count: int) -> tuple[float, float]:
    """Return (root, correction). With z the sampled rows, the offsets are z - correction * sum(z), then -sum(z) / root.

    This Householder map preserves lengths, so independent normal z give normal offsets less their mean.
    """
    root = np.sqrt(max(gap_count, 1))
    return root, 1 / (root * (root + 1))


@njit_no_alloc
def _center_within_camps(values: Floats, subtracted: Floats, averaged: Floats) -> None:
    """For each camp c, subtract `averaged[c] @ values` from `values` with the weights `subtracted[c]`, in place.

    Exchanging the two matrices gives the transpose.
    """
    for camp in range(len(averaged)):
        total = 0.0
        for j in range(len(values)):
            total += averaged[camp, j] * values[j]
        for j in range(len(values)):
            values[j] -= subtracted[camp, j] * total


@njit_no_alloc
def fill_hierarchical_parameters(
    parameters: Floats, prior: HierarchicalPrior, anchor: int, slope: Floats, cutpoint: Floats
) -> None:
    """Fill the (annotators,) `slope` and the (annotators, levels - 1) `cutpoint` from the sampler's vector."""
    annotator_count, cutpoint_count = cutpoint.shape
    row_count = len(prior.centering_weight)
    effect = parameters[len(prior.mean) : len(prior.mean) + row_count * annotator_count].reshape(row_count, -1)
    mean_slope = prior.direction * np.exp(parameters[LOG_MEAN_SLOPE])
    root, correction = get_sum_to_zero_coefficients(cutpoint_count - 1)
    for j in range(annotator_count):
        slope[j] = effect[DISCRIMINATION, j]
    _center_within_camps(slope, prior.camp_member, prior.camp_weight)
    for j in range(annotator_count):
        slope[j] = mean_slope * (1 + slope[j])
        row_sum = 0.0
        for row in range(FIRST_OFFSET, row_count):
            row_sum += effect[row, j]
        for k in range(1, cutpoint_count):
            is_last = k == cutpoint_count - 1
            offset = -row_sum / root if is_last else effect[FIRST_OFFSET + k - 1, j] - correction * row_sum
            cutpoint[j, k] = parameters[LOCATION + k] + effect[LOG_SCALE, j] + offset
        apply_ordered_transform(parameters[LOCATION] + effect[SEVERITY, j], anchor, cutpoint[j])
        attenuation = np.sqrt(1 + PROBIT_SCALE * slope[j] ** 2)
        for k in range(cutpoint_count):
            cutpoint[j, k] *= attenuation


@njit_no_alloc
def fill_hierarchical_parameters_vjp(
    parameters: Floats,
    prior: HierarchicalPrior,
    anchor: int,
    slope: Floats,
    cutpoint: Floats,
    slope_gradient: Floats,
    cutpoint_gradient: Floats,
    gradient: Floats,
) -> float:
    """Fill `gradient` from those for the slopes and cutpoints, plus the hyperpriors'. Overwrites the last four inputs.

    With s = sqrt(1 + PROBIT_SCALE * slope**2), a cutpoint has the derivatives s for its logit and
    logit * PROBIT_SCALE * slope / s for the slope. All else is linear, but for the ordered transform.

    Returns:
        The log density of the hyperpriors.
    """
    annotator_count, cutpoint_count = cutpoint.shape
    row_count = len(prior.centering_weight)
    effect_gradient = gradient[len(prior.mean) :].reshape(row_count, -1)
    log_prior = 0.0
    for n in range(len(prior.mean)):
        log_density, gradient[n] = evaluate_normal(parameters[n], prior.mean[n], prior.sd[n])
        log_prior += log_density
    mean_slope = prior.direction * np.exp(parameters[LOG_MEAN_SLOPE])
    root, correction = get_sum_to_zero_coefficients(cutpoint_count - 1)
    for j in range(annotator_count):
        logit = cutpoint[j]
        logit_gradient = cutpoint_gradient[j]
        attenuation = np.sqrt(1 + PROBIT_SCALE * slope[j] ** 2)
        for k in range(cutpoint_count):
            logit[k] /= attenuation
            slope_gradient[j] += logit_gradient[k] * logit[k] * PROBIT_SCALE * slope[j] / attenuation
            logit_gradient[k] *= attenuation
        gradient[LOG_MEAN_SLOPE] += slope_gradient[j] * slope[j]
        effect_gradient[DISCRIMINATION, j] = slope_gradient[j] * mean_slope

        apply_ordered_transform_vjp(logit, anchor, logit_gradient)  # now for the location, then the log gaps
        gradient[LOCATION] += logit_gradient[0]
        effect_gradient[SEVERITY, j] = logit_gradient[0]
        log_gap_sum = 0.0
        for k in range(1, cutpoint_count):
            gradient[LOCATION + k] += logit_gradient[k]
            log_gap_sum += logit_gradient[k]
        if row_count > LOG_SCALE:
            effect_gradient[LOG_SCALE, j] = log_gap_sum
        through_row_sum = correction * (log_gap_sum - logit_gradient[-1]) + logit_gradient[-1] / root
        for row in range(FIRST_OFFSET, row_count):
            effect_gradient[row, j] = logit_gradient[row - FIRST_OFFSET + 1] - through_row_sum
    _center_within_camps(effect_gradient[DISCRIMINATION], prior.camp_weight, prior.camp_member)
    return log_prior
