"""The graded response model on a grid of theta: P(answer > k) = sigmoid(slope * theta - cutpoint[k]).

Two levels give the 2PL. A threshold on the scale of theta is cutpoint / slope. Levels count from 0, and annotator j
giving level k is row `j * level_count + k` of the table.
"""

import numpy as np

from earmark.irt.mcmc.simd import VECTOR_WIDTH, broadcast, exp, load, log_sigmoid, reduce_sum, store
from earmark.utils.arrays import Floats
from earmark.utils.jit import njit_no_alloc

MIN_GAP_FACTOR = 1e-15  # keeps the logarithm finite where two cutpoints round to one value


@njit_no_alloc
def fill_response_table(
    slope: Floats, cutpoint: Floats, grid: Floats, table: Floats, log_survival: Floats, gap_factor: Floats
) -> None:
    """Fill `table` with the log probability of every answer at every node.

    P(answer = k) is computed as P(answer > k - 1) * P(answer <= k) * gap_factor[k], which is accurate in both tails.

    Args:
        slope: (annotators,).
        cutpoint: (annotators, levels - 1), increasing.
        grid: (nodes,) float32 values of theta, a multiple of `VECTOR_WIDTH` long.
        table: (annotators * levels, nodes) output.
        log_survival: output shaped like `table`: log P(answer > k).
        gap_factor: output shaped like `cutpoint`: 1 - exp(cutpoint[k - 1] - cutpoint[k]).
    """
    annotator_count, cutpoint_count = cutpoint.shape
    level_count = cutpoint_count + 1
    for j in range(annotator_count):
        for k in range(cutpoint_count):
            for q in range(0, len(grid), VECTOR_WIDTH):
                store(log_survival, (j * level_count + k, q), log_sigmoid(slope[j] * load(grid, (q,)) - cutpoint[j, k]))
    for j in range(annotator_count):
        for k in range(cutpoint_count):
            row = j * level_count + k
            gap_factor[j, k] = max(1 - np.exp(cutpoint[j, k - 1] - cutpoint[j, k]), MIN_GAP_FACTOR) if k else 1.0
            constant = cutpoint[j, k] + np.log(gap_factor[j, k])
            for q in range(0, len(grid), VECTOR_WIDTH):
                log_reached = load(log_survival, (row - 1, q)) if k else broadcast(0)
                # log sigmoid(-x) = log sigmoid(x) - x
                store(
                    table, (row, q), log_reached + load(log_survival, (row, q)) - slope[j] * load(grid, (q,)) + constant
                )
        for q in range(0, len(grid), VECTOR_WIDTH):
            store(table, (row + 1, q), load(log_survival, (row, q)))


@njit_no_alloc
def fill_response_table_vjp(
    grid: Floats,
    log_survival: Floats,
    gap_factor: Floats,
    expected_counts: Floats,
    slope_gradient: Floats,
    cutpoint_gradient: Floats,
) -> None:
    """Fill the gradients for the slopes and cutpoints from `expected_counts`, the gradient for the table.

    With n the expected counts and r[k] = n[k + 1] - (n[k] + n[k + 1]) * P(answer > k) at each node, the slope gets
    sum(r * theta) and cutpoint k gets -sum(r[k]). The gap factor adds sum(n[k]) * (1 / gap_factor[k] - 1) to cutpoint
    k and subtracts it from cutpoint k - 1.
    """
    annotator_count, cutpoint_count = gap_factor.shape
    for j in range(annotator_count):
        residual_moment = broadcast(0)
        for k in range(cutpoint_count):
            row = j * (cutpoint_count + 1) + k
            residual_sum = broadcast(0)
            count_sum = broadcast(0)
            for q in range(0, len(grid), VECTOR_WIDTH):
                count_below = load(expected_counts, (row, q))
                count_above = load(expected_counts, (row + 1, q))
                residual = count_above - (count_below + count_above) * exp(load(log_survival, (row, q)))
                residual_sum += residual
                residual_moment += residual * load(grid, (q,))
                count_sum += count_below
            gap_gradient = reduce_sum(count_sum) * (1 / gap_factor[j, k] - 1)
            cutpoint_gradient[j, k] = gap_gradient - reduce_sum(residual_sum)
            if k:
                cutpoint_gradient[j, k - 1] -= gap_gradient
        slope_gradient[j] = reduce_sum(residual_moment)


@njit_no_alloc
def apply_ordered_transform(location: float, anchor: int, values: Floats) -> None:
    """Turn the log gaps in `values[1:]` into increasing values with `values[anchor] == location`, in place."""
    values[0] = 0.0
    for k in range(1, len(values)):
        values[k] = values[k - 1] + np.exp(values[k])
    offset = location - values[anchor]
    for k in range(len(values)):
        values[k] += offset


@njit_no_alloc
def apply_ordered_transform_vjp(values: Floats, anchor: int, gradient: Floats) -> None:
    """Turn the gradient g for the increasing `values` into that for the location and the log gaps, in place.

    The location, at index 0, gets sum(g). Log gap k gets gap[k] * sum(g[k:]), less gap[k] * sum(g) up to the anchor.
    """
    for k in range(len(values) - 2, -1, -1):
        gradient[k] += gradient[k + 1]
    for k in range(1, len(values)):
        gradient[k] = (gradient[k] - (gradient[0] if k <= anchor else 0.0)) * (values[k] - values[k - 1])
