"""The log density of the paired comparison model: an ordered logit with symmetric cutpoints.

Annotator j prefers the first item, a, to the second, b, by

    preference = (1 + slope_offset[j]) * (theta[a] - theta[b]) + taste[j, a] - taste[j, b]
                 + position_bias + position_offset[j]

and P(level <= k) = sigmoid(preference + cutpoint[k] * exp(cutpoint_log_scale[j])). With two levels and no annotator
effects this is the Bradley-Terry model, and with three that of Rao and Kupper.

The parameter vector holds the log SD of each of `EFFECTS`, the position bias, the log gaps between the positive
cutpoints, and then each block of `EFFECTS`.
"""

from typing import NamedTuple

import numpy as np

from earmark.irt.mcmc.partial_pooling import evaluate_normal
from earmark.utils.arrays import Floats, Ints
from earmark.utils.jit import njit_inline, njit_no_alloc

EFFECTS = ("theta", "taste", "slope_offset", "position_offset", "cutpoint_log_scale")
THETA, TASTE, SLOPE, POSITION, CUTPOINT_SCALE = range(5)
POSITION_BIAS_IDX = 5
LOG_GAP_START = 6
MIN_PRODUCT = 1e-100  # probabilities are multiplied down to this, so that one logarithm serves many rows


class PairModel(NamedTuple):
    """Distinct comparisons. All but the last four attributes have shape (rows,).

    Attributes:
        first_idx, second_idx: the items.
        first_taste_idx, second_taste_idx: their (annotator, item) pairs.
        occurrences: how often the row occurs.
        effect_start: (effects + 1,) where each block starts in the vector. An unused block is empty.
        prior_mean, prior_sd: (hyperparameters,) of their normal priors.
    """

    first_idx: Ints
    second_idx: Ints
    first_taste_idx: Ints
    second_taste_idx: Ints
    annotator_idx: Ints
    level_idx: Ints
    occurrences: Ints
    level_count: int
    effect_start: Ints
    prior_mean: Floats
    prior_sd: Floats


class Workspace(NamedTuple):
    """The (levels - 1,) cutpoints and their gradient, and each annotator's (annotators,) factor on them."""

    cutpoint: Floats
    cutpoint_gradient: Floats
    cutpoint_scale: Floats


@njit_inline
def _sigmoid(x: float) -> float:
    return float(1 / (1 + np.exp(-x)))


@njit_no_alloc
def compute_log_density(parameters: Floats, gradient: Floats, model: PairModel, workspace: Workspace) -> float:
    """Return the log posterior without the pooled effects' prior, and fill `gradient`."""
    start = model.effect_start
    cutpoint = workspace.cutpoint
    cutpoint_count = len(cutpoint)
    gap_count = cutpoint_count // 2
    has_position = start[POSITION + 1] > start[POSITION]
    log_density = 0.0
    for d in range(len(gradient)):
        gradient[d] = 0.0
    for d in range(start[THETA]):
        log_prior, gradient[d] = evaluate_normal(parameters[d], model.prior_mean[d], model.prior_sd[d])
        log_density += log_prior

    for k in range(cutpoint_count):
        cutpoint[k] = 0.0
        workspace.cutpoint_gradient[k] = 0.0
    distance = 0.0
    for k in range(gap_count):
        distance += np.exp(parameters[LOG_GAP_START + k])
        cutpoint[cutpoint_count - gap_count + k] = distance
        cutpoint[gap_count - 1 - k] = -distance
    for j in range(len(workspace.cutpoint_scale)):
        workspace.cutpoint_scale[j] = np.exp(parameters[start[CUTPOINT_SCALE] + j]) if gap_count else 1.0

    product = 1.0
    for row in range(len(model.occurrences)):
        j = model.annotator_idx[row]
        level = model.level_idx[row]
        first = start[THETA] + model.first_idx[row]
        second = start[THETA] + model.second_idx[row]
        first_taste = start[TASTE] + model.first_taste_idx[row]
        second_taste = start[TASTE] + model.second_taste_idx[row]
        slope = 1 + parameters[start[SLOPE] + j]
        difference = parameters[first] - parameters[second]
        preference = slope * difference + parameters[first_taste] - parameters[second_taste]
        if has_position:
            preference += parameters[POSITION_BIAS_IDX] + parameters[start[POSITION] + j]

        # P(level) = P(answer <= level) * P(answer >= level) * gap_factor, which is accurate in both tails.
        scale = workspace.cutpoint_scale[j]
        at_most = _sigmoid(preference + scale * cutpoint[level]) if level < cutpoint_count else 1.0
        at_least = _sigmoid(-preference - scale * cutpoint[level - 1]) if level > 0 else 1.0
        gap_factor = -np.expm1(scale * (cutpoint[level - 1] - cutpoint[level])) if 0 < level < cutpoint_count else 1.0
        probability = at_most * at_least * gap_factor
        count = model.occurrences[row]
        for _ in range(count):
            product *= probability
            if product < MIN_PRODUCT:
                log_density += np.log(product)
                product = 1.0

        preference_gradient = count * (at_least - at_most)
        gradient[first] += slope * preference_gradient
        gradient[second] -= slope * preference_gradient
        gradient[first_taste] += preference_gradient
        gradient[second_taste] -= preference_gradient
        gradient[start[SLOPE] + j] += difference * preference_gradient
        if has_position:
            gradient[POSITION_BIAS_IDX] += preference_gradient
            gradient[start[POSITION] + j] += preference_gradient
        if gap_count and level < cutpoint_count:
            upper_gradient = count * scale * (1 / gap_factor - at_most)
            workspace.cutpoint_gradient[level] += upper_gradient
            gradient[start[CUTPOINT_SCALE] + j] += upper_gradient * cutpoint[level]
        if gap_count and level > 0:
            lower_gradient = count * scale * (at_least - 1 / gap_factor)
            workspace.cutpoint_gradient[level - 1] += lower_gradient
            gradient[start[CUTPOINT_SCALE] + j] += lower_gradient * cutpoint[level - 1]

    distance_gradient = 0.0
    for k in range(gap_count - 1, -1, -1):
        distance_gradient += workspace.cutpoint_gradient[cutpoint_count - gap_count + k]
        distance_gradient -= workspace.cutpoint_gradient[gap_count - 1 - k]
        gradient[LOG_GAP_START + k] += distance_gradient * np.exp(parameters[LOG_GAP_START + k])
    return float(log_density + np.log(product))
