"""What is kept of one question's posterior."""

from dataclasses import dataclass

import numpy as np

from earmark.irt.models.marginal_likelihood import Patterns
from earmark.utils.arrays import Floats
from earmark.utils.jit import njit_no_alloc

ELPD_DRAWS = 200  # enough to compare two models to within a unit or two of log density


@dataclass(frozen=True)
class Summary:
    """Posterior means over the latent `states`: the grid of theta, or the classes.

    Attributes:
        item_posterior: (items, states).
        response_probabilities: (annotators, answers, states).
        expected, expected_variance: (items, outputs) the posterior moments of the panel's mean answer.
        elpd: (items,) the expected log predictive density of each item's answers, by WAIC.
        item_columns, annotator_columns: columns of the result tables. For classes each has a second axis, the class.
    """

    states: Floats
    item_posterior: Floats
    response_probabilities: Floats
    expected: Floats
    expected_variance: Floats
    elpd: Floats
    item_columns: dict[str, Floats]
    annotator_columns: dict[str, Floats]


def get_quantile_levels(interval_probability: float) -> Floats:
    """Return the levels of a central interval's lower end, the median and the upper end."""
    return np.array([(1 - interval_probability) / 2, 0.5, (1 + interval_probability) / 2])


def compute_interval(draws: Floats, interval_probability: float) -> Floats:
    """Return the lower end, the median and the upper end along the first axis. Sorting is faster than np.quantile."""
    ranks = get_quantile_levels(interval_probability) * (len(draws) - 1)
    return np.asarray(np.sort(draws, axis=0)[ranks.round().astype(int)])


@njit_no_alloc
def accumulate_log_likelihoods(patterns: Patterns, table: Floats, posterior: Floats, moments: Floats) -> None:
    """Add 1, each pattern's log likelihood and its square to the rows of the (3, patterns) `moments`.

    By Bayes' rule it is log(joint / posterior) at any state. The modal state gives it most accurately.
    """
    for p in range(len(patterns.item_count)):
        mode = 0
        for state in range(posterior.shape[1]):
            if posterior[p, state] > posterior[p, mode]:
                mode = state
        log_likelihood = -np.log(np.float64(posterior[p, mode]))
        for n in range(patterns.start[p], patterns.start[p + 1]):
            log_likelihood += table[patterns.row_idx[n], mode] * patterns.weight[n]
        moments[0, p] += 1
        moments[1, p] += log_likelihood
        moments[2, p] += log_likelihood**2


def compute_elpd(moments: Floats) -> Floats:
    """Return WAIC's pointwise estimate to second order, mean - variance / 2, from `accumulate_log_likelihoods`."""
    count, total, square_total = moments
    mean = total / count
    return np.asarray(mean - (square_total / count - mean**2) / 2)
