"""The quadrature nodes on which theta is summed out.

Scores need a uniform grid that resolves every item's posterior. The sampler needs only the total log likelihood and
evaluates it thousands of times, so its nodes are few and densest where the response curves are steep.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from earmark.irt.mcmc.simd import VECTOR_WIDTH
from earmark.utils.arrays import Floats

THETA_LIMIT = 5.6  # the prior has a mass of 2e-8 beyond it
MIN_SCORING_NODES = 32
MAX_NODES = 512
NODE_COUNTS = (16, 32, 48, 64, 96, 128, 192, 256, 384, MAX_NODES)
NODE_SPACING = 1.5  # in posterior SDs; the sum of a normal density is then accurate to 1 in 3,000
# The SD over draws of the error in the log likelihood. No posterior mean is off by more posterior SDs than this.
TOLERANCE = 0.05
LOGISTIC_PRECISION = 3 / np.pi**2
ITEM_DENSITY_PRECISION = 1 / 4  # of a Normal(0, 2) taper: thresholds far out meet few items
UNIFORM_HALF_WIDTH = 1.2  # in SDs of the information: the range in which a sinh grid is nearly uniform


def make_uniform_grid(min_node_count: float) -> Floats:
    """Return at least `min_node_count` uniform float32 nodes, a multiple of `VECTOR_WIDTH`."""
    node_count = VECTOR_WIDTH * int(np.ceil(min_node_count / VECTOR_WIDTH))
    return np.linspace(-THETA_LIMIT, THETA_LIMIT, node_count, dtype=np.float32)


def make_scoring_grid(max_precision: float) -> Floats:
    """Return a uniform grid that resolves a posterior of theta whose precision is `max_precision`."""
    node_count = 2 * THETA_LIMIT * np.sqrt(max_precision) / NODE_SPACING + 1
    return make_uniform_grid(np.clip(node_count, MIN_SCORING_NODES, MAX_NODES))


def locate_information(slope: Floats, cutpoint: Floats, answer_count: Floats) -> tuple[float, float]:
    """Return the mean and SD, on the scale of theta, of the answers' Fisher information.

    Each cutpoint's information curve is approximated by a normal density around its threshold, and multiplied by the
    taper. `slope` is (draws, annotators), `cutpoint` (draws, annotators, levels - 1), `answer_count` (annotators,).
    """
    curve_precision = LOGISTIC_PRECISION * slope[..., None] ** 2
    precision = curve_precision + ITEM_DENSITY_PRECISION
    center = LOGISTIC_PRECISION * slope[..., None] * cutpoint / precision
    log_height = (precision * center**2 - LOGISTIC_PRECISION * cutpoint**2) / 2
    weight = answer_count[:, None] * curve_precision / np.sqrt(precision) * np.exp(log_height - log_height.max())
    mean = np.average(center, weights=weight)
    return float(mean), float(np.sqrt(np.average((center - mean) ** 2 + 1 / precision, weights=weight)))


def make_sinh_grid(node_count: int, center: float, sd: float) -> Floats:
    """Return nodes that are nearly uniform within `sd` of `center`. A smoothly growing spacing keeps sums accurate."""
    half_width = UNIFORM_HALF_WIDTH * sd
    low, high = np.arcsinh((np.array([-THETA_LIMIT, THETA_LIMIT]) - center) / half_width)
    return np.asarray(center + half_width * np.sinh(np.linspace(low, high, node_count)), np.float32)


def choose_sampling_grid(
    compute_log_likelihoods: Callable[[Floats], Floats], center: float, sd: float
) -> tuple[Floats, Floats]:
    """Return the first sinh grid that agrees with the next finer one, and that finer one's log likelihoods.

    `compute_log_likelihoods(grid)` evaluates a fixed set of draws.
    """
    grids = (make_sinh_grid(node_count, center, sd) for node_count in NODE_COUNTS)
    evaluations = ((grid, compute_log_likelihoods(grid)) for grid in grids)
    for (coarse_grid, coarse_values), (fine_grid, fine_values) in pairwise(evaluations):  # noqa: B007
        if np.std(coarse_values - fine_values) < TOLERANCE:
            return coarse_grid, fine_values
    return fine_grid, fine_values
