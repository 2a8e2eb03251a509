"""From draws of the annotators' parameters to scores for tags and ratings.

Each draw gives every item's exact posterior on the grid. Averaging those (Rao-Blackwellisation) is more precise than
averaging draws of theta, and gives identical answers identical scores.
"""

from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline

from earmark.irt.mcmc.simd import VECTOR_WIDTH, allocate_table, broadcast, exp, load, reduce_sum, store
from earmark.irt.models.ordinal_density import OrdinalModel, allocate_workspace, compute_log_likelihood
from earmark.irt.models.ordinal_target import OrdinalTarget
from earmark.irt.models.quadrature import make_uniform_grid
from earmark.irt.summary import (
    ELPD_DRAWS,
    Summary,
    accumulate_log_likelihoods,
    compute_elpd,
    compute_interval,
    get_quantile_levels,
)
from earmark.utils.arrays import Floats
from earmark.utils.jit import njit_cached

UPSAMPLING = 6  # of the grid, for quantiles
QUANTILE_CHUNK = 4096  # rows at a time, which bounds memory
MIN_DENSITY = 1e-25


def summarize_ordinal(target: OrdinalTarget, draws: Floats, interval_probability: float) -> Summary:
    """Average the posterior over (draws, parameters)."""
    model = target.model
    values = target.data.level_codes[:, 0]
    set_weight = np.bincount(target.parameter_set_idx, target.data.panel_weight)
    center = values.mean()  # A variance from single-precision moments is most accurate about the scale's centre.
    averages = _average_draws(draws, model, np.outer(set_weight, values - center).ravel())
    posterior, responses, (expected, expected_square), log_likelihood_moments = averages
    # Single precision leaves sums a little off 1.
    posterior = posterior.astype(float)
    posterior /= posterior.sum(axis=1, keepdims=True)
    responses = responses.astype(float).reshape(model.annotator_count, model.level_count, -1)[target.parameter_set_idx]
    responses /= responses.sum(axis=1, keepdims=True)

    theta = posterior @ model.grid
    sd = np.sqrt(np.maximum(posterior @ model.grid**2 - theta**2, 0))
    lower, upper = compute_grid_quantiles(posterior, get_quantile_levels(interval_probability)[::2])
    pattern_columns = {"theta": theta, "sd": sd, "lower": lower, "upper": upper}
    population = np.average(posterior, axis=0, weights=model.patterns.item_count)
    annotator_columns = {"usual_answer": values @ responses @ population}
    pattern_idx = target.pattern_idx
    return Summary(
        states=model.grid.astype(float),
        item_posterior=posterior[pattern_idx],
        response_probabilities=responses,
        expected=center + expected[pattern_idx, None],
        expected_variance=np.maximum(expected_square - expected**2, 0)[pattern_idx, None],
        elpd=compute_elpd(log_likelihood_moments)[pattern_idx],
        item_columns={name: column[pattern_idx] for name, column in pattern_columns.items()},
        annotator_columns=annotator_columns | _summarize_annotators(target, draws, interval_probability),
    )


def _summarize_annotators(target: OrdinalTarget, draws: Floats, interval_probability: float) -> dict[str, Floats]:
    slope, cutpoint, _ = target.unpack_draws(draws)
    parameters = np.concatenate([slope[..., None], cutpoint / slope[..., None]], axis=-1)
    lower, median, upper = compute_interval(parameters, interval_probability)
    # Where a slope can be zero its thresholds have no mean, so they get the median.
    if target.model.is_hierarchical:
        estimate = np.column_stack([slope.mean(axis=0), median[:, 1:]])
    else:
        estimate = parameters.mean(axis=0)
    columns: dict[str, Floats] = {}
    for k in range(target.model.level_count):
        name = f"threshold_{k}" if k else "slope"
        columns |= {name: estimate[:, k], f"{name}_lower": lower[:, k], f"{name}_upper": upper[:, k]}
    return columns


def compute_grid_quantiles(density: Floats, levels: Floats) -> Floats:
    """Return (levels, rows) quantiles of (rows, nodes) densities on a uniform grid, interpolated in log space."""
    grid, interpolation = _build_interpolation(density.shape[1])
    spacing = grid[1] - grid[0]
    quantiles = np.empty((len(levels), len(density)))
    for start in range(0, len(density), QUANTILE_CHUNK):
        chunk = slice(start, start + QUANTILE_CHUNK)
        mass = np.exp(np.log(density[chunk] + MIN_DENSITY) @ interpolation)
        mass /= mass.sum(axis=1, keepdims=True)
        cumulative = mass.cumsum(axis=1)
        rows = np.arange(len(mass))
        for n, level in enumerate(levels):
            node = (cumulative < level).sum(axis=1)
            overshoot = (cumulative[rows, node] - level) / mass[rows, node]
            quantiles[n, chunk] = grid[node] + (0.5 - overshoot) * spacing
    return quantiles


@cache
def _build_interpolation(node_count: int) -> tuple[Floats, Floats]:
    """Return a finer grid, and the (nodes, fine nodes) matrix of cubic interpolation onto it."""
    fine_grid = make_uniform_grid(UPSAMPLING * node_count)
    return fine_grid, CubicSpline(make_uniform_grid(node_count), np.eye(node_count), axis=1)(fine_grid)


@njit_cached
def _average_draws(draws: Floats, model: OrdinalModel, row_value: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the mean posterior, the mean responses, two moments of the panel's answer, and the log likelihood's.

    `row_value` is what each response row of the table adds to the panel's mean answer.
    """
    pattern_count = len(model.patterns.item_count)
    node_count = len(model.grid)
    workspace = allocate_workspace(model, pattern_count)
    mean_posterior = allocate_table(pattern_count, node_count)
    mean_responses = allocate_table(len(row_value), node_count)
    panel_curve = allocate_table(1, node_count)
    answer_moments = np.zeros((2, pattern_count))
    log_likelihood_moments = np.zeros((3, pattern_count))
    draw_weight = 1 / len(draws)
    for draw in range(len(draws)):
        compute_log_likelihood(draws[draw], model, workspace)
        if draw % (1 + len(draws) // ELPD_DRAWS) == 0:
            accumulate_log_likelihoods(model.patterns, workspace.table, workspace.posterior, log_likelihood_moments)
        panel_curve[:] = 0.0
        for row in range(len(row_value)):
            for q in range(0, node_count, VECTOR_WIDTH):
                probability = exp(load(workspace.table, (row, q)))
                store(mean_responses, (row, q), load(mean_responses, (row, q)) + probability * draw_weight)
                store(panel_curve, (0, q), load(panel_curve, (0, q)) + probability * row_value[row])
        for p in range(pattern_count):
            first_moments = broadcast(0)
            second_moments = broadcast(0)
            for q in range(0, node_count, VECTOR_WIDTH):
                mass = load(workspace.posterior, (p, q)) * draw_weight
                store(mean_posterior, (p, q), load(mean_posterior, (p, q)) + mass)
                weighted_answer = mass * load(panel_curve, (0, q))
                first_moments += weighted_answer
                second_moments += weighted_answer * load(panel_curve, (0, q))
            answer_moments[0, p] += reduce_sum(first_moments)
            answer_moments[1, p] += reduce_sum(second_moments)
    return mean_posterior, mean_responses, answer_moments, log_likelihood_moments
