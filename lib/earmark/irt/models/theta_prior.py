"""The prior of theta on a grid, given the signal of `item_prior.py`.

    theta_i = scale * (signal_i + noise_i),   noise_i ~ Normal(0, variance_i)
    variance_i = 1 + covariate_weight**2 * predictive_variance_i
                 + (community_sd**2 + assignment_sd**2 if nobody answered i)

The scale leaves theta a variance of 1 over the items. With assignment effects the noise is Student's t instead, of the
same variance: one annotator's items may be alike and another's varied, and a Normal would shrink the latter too far.
"""

import numpy as np

from earmark.irt.mcmc.simd import VECTOR_WIDTH, broadcast, load, log, reduce_sum, store
from earmark.irt.models.item_prior import ItemPrior
from earmark.irt.models.marginal_likelihood import apply_log_softmax
from earmark.utils.arrays import Floats
from earmark.utils.jit import njit_no_alloc

DEGREES_OF_FREEDOM = 5.0  # the fewest whole ones with a finite kurtosis


@njit_no_alloc
def fill_noise_variance(parameters: Floats, prior: ItemPrior, variance: Floats) -> None:
    """Fill the (rows,) `variance` from the item prior's part of the sampler's vector."""
    variance[:] = 1.0
    squared_weight = np.exp(2 * parameters[0])
    for row in range(len(prior.predictive_variance)):
        variance[row] += squared_weight * prior.predictive_variance[row]
    assignment_variance = 0.0
    for n in range(_get_assignment_scale_start(prior), len(prior.log_scale_mean)):
        assignment_variance += np.exp(2 * parameters[n])
    for row in range(len(prior.annotator_start) - 1):
        if prior.annotator_start[row] == prior.annotator_start[row + 1]:
            variance[row] += assignment_variance


@njit_no_alloc
def fill_noise_variance_vjp(parameters: Floats, prior: ItemPrior, variance_gradient: Floats, gradient: Floats) -> None:
    """Add each term's gradient for its log scale: twice the term times `variance_gradient`."""
    weight_sum = 0.0
    for row in range(len(prior.predictive_variance)):
        weight_sum += variance_gradient[row] * prior.predictive_variance[row]
    gradient[0] += 2 * np.exp(2 * parameters[0]) * weight_sum
    assignment_sum = 0.0
    for row in range(len(prior.annotator_start) - 1):
        if prior.annotator_start[row] == prior.annotator_start[row + 1]:
            assignment_sum += variance_gradient[row]
    for n in range(_get_assignment_scale_start(prior), len(prior.log_scale_mean)):
        gradient[n] += 2 * np.exp(2 * parameters[n]) * assignment_sum


@njit_no_alloc
def _get_assignment_scale_start(prior: ItemPrior) -> int:
    """Return the index of the first log scale whose term depends on who answered. Those come last."""
    return len(prior.log_scale_mean) - int(prior.annotator_count > 0) - int(len(prior.community_basis) > 0)


@njit_no_alloc
def compute_theta_scale(signal: Floats, variance: Floats, item_share: Floats) -> float:
    """Return the factor that gives theta a variance of 1. All arguments are (rows,)."""
    total_variance = 0.0
    for row in range(len(signal)):
        total_variance += item_share[row] * (signal[row] ** 2 + variance[row])
    return float(1 / np.sqrt(total_variance))


@njit_no_alloc
def fill_prior_table(
    signal: Floats,
    variance: Floats,
    scale: float,
    prior: ItemPrior,
    grid: Floats,
    log_cell_width: Floats,
    table: Floats,
) -> None:
    """Fill the (rows, nodes) `table` with the log of each prior's mass in the cell around each node."""
    for row in range(len(signal)):
        precision = 1 / variance[row]
        for q in range(0, len(grid), VECTOR_WIDTH):
            noise = load(grid, (q,)) * (1 / scale) - signal[row]
            squared_z = noise * noise * precision
            if prior.annotator_count:
                log_density = log(squared_z * (1 / (DEGREES_OF_FREEDOM - 2)) + 1) * (-(DEGREES_OF_FREEDOM + 1) / 2)
            else:
                log_density = squared_z * -0.5
            store(table, (row, q), log_density + load(log_cell_width, (q,)))
    # With the density's own constant, similar items would gain without limit by narrowing onto one node.
    apply_log_softmax(table)


@njit_no_alloc
def fill_prior_table_vjp(
    signal: Floats,
    variance: Floats,
    scale: float,
    prior: ItemPrior,
    grid: Floats,
    logit_gradient: Floats,
    signal_gradient: Floats,
    variance_gradient: Floats,
) -> None:
    """Fill the gradients for the signal and the variance, also through the scale, from that for the logits.

    With g the logits' gradient, m1 = sum(g * noise) / variance and m2 = sum(g * noise**2) / variance in a row, the
    signal gets m1, the variance m2 / (2 * variance) and the log scale m2 + m1 * signal. The log scale in turn has the
    derivative -scale**2 * item_share for signal**2 / 2 and for variance / 2. For Student's t, g is first multiplied by
    (dof + 1) / (dof - 2 + noise**2 / variance).
    """
    log_scale_gradient = 0.0
    for row in range(len(signal)):
        precision = 1 / variance[row]
        first_moments = broadcast(0)
        second_moments = broadcast(0)
        for q in range(0, len(grid), VECTOR_WIDTH):
            noise = load(grid, (q,)) * (1 / scale) - signal[row]
            weighted_noise = load(logit_gradient, (row, q)) * noise
            if prior.annotator_count:
                weighted_noise *= (DEGREES_OF_FREEDOM + 1) / (noise * noise * precision + (DEGREES_OF_FREEDOM - 2))
            first_moments += weighted_noise
            second_moments += weighted_noise * noise
        second_moment = precision * reduce_sum(second_moments)
        signal_gradient[row] = precision * reduce_sum(first_moments)
        variance_gradient[row] = 0.5 * precision * second_moment
        log_scale_gradient += second_moment + signal_gradient[row] * signal[row]
    for row in range(len(signal)):
        through_scale = log_scale_gradient * scale**2 * prior.item_share[row]
        signal_gradient[row] -= through_scale * signal[row]
        variance_gradient[row] -= 0.5 * through_scale
