"""Estimates against published ones."""

import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.datasets.printed import load_printed_table, load_singing_ratings, load_toy_test
from earmark.irt.mcmc.simd import allocate_table
from earmark.irt.models.graded_response import fill_response_table
from earmark.irt.models.marginal_likelihood import BATCH_SIZE, find_patterns, marginalize_states
from earmark.irt.models.quadrature import make_uniform_grid
from scipy.special import log_softmax

# The posterior means of Table 7's rows under the paper's priors, from two long NUTS runs.
TABLE_7_THETA = [1.24, 1.76, 0.31, -0.15, -0.51, -1.68, -3.41, 0.62, 1.45, -0.18, -0.54, -0.61, -1.34, -2.01]

# Slopes and intercepts, P(answer > k) = sigmoid(a * theta + d[k]), as published by mirt (Chalmers) and ltm.
LSAT6_A = np.array([0.8254, 0.7229, 0.8905, 0.6886, 0.6575])
PUBLISHED = {
    "LSAT6": (LSAT6_A, (LSAT6_A * [3.3597, 1.3696, 0.2799, 1.8659, 3.1236])[:, None], -2466.653),
    "LSAT7": ([0.988, 1.081, 1.706, 0.7651, 0.7358], [[1.8561], [0.808], [1.8043], [0.486], [1.8545]], -2658.805),
    "Science": (
        [1.041, 1.226, 2.296, 1.095],
        [[4.864, 2.640, -1.466], [2.924, 0.901, -2.266], [5.238, 2.216, -1.965], [3.348, 0.992, -1.688]],
        -1608.869,
    ),
}


@pytest.mark.parametrize("sampler", ["fast", "nuts"])
def test_table_1(sampler):
    fit = em.aggregate(load_toy_test(), model="paper", sampler=sampler)
    printed = load_printed_table("irt_table1_parameters")
    np.testing.assert_allclose(fit.scores["theta"], load_printed_table("irt_table1")["theta"], atol=0.05)
    np.testing.assert_allclose(fit.annotators[["slope", "threshold_1"]], printed[["a", "b"]], atol=0.07)
    assert fit.scores["theta"][0] == fit.scores["theta"][5], "s1 and s6 gave the same answers"
    assert fit.convergence["converged"].all()
    assert fit.posterior("correct")["posterior"]["theta"].shape[-1] == 6


def test_table_7():
    printed = load_printed_table("irt_table7").set_index("item")
    answers = printed.drop(columns=["mean", "sd"])
    np.testing.assert_allclose(answers.agg(["mean", "std"], axis=1), printed[["mean", "sd"]], atol=6e-4)
    fit = em.aggregate(load_singing_ratings(), model="paper")
    np.testing.assert_allclose(fit.scores.set_index("item")["theta"][printed.index], TABLE_7_THETA, atol=0.07)
    assert fit.annotators["slope"].between(2.0, 2.8).all()


@pytest.mark.parametrize("name", PUBLISHED)
def test_marginal_log_likelihood(name, real_data):
    responses = pd.read_csv(real_data("irt_classics") / f"{name}.csv").to_numpy()
    levels = responses - 1 if name == "Science" else responses[:, :-1].repeat(responses[:, -1], axis=0)
    slope, intercept, published = map(np.array, PUBLISHED[name])
    items, annotators = levels.shape
    level_count = intercept.shape[1] + 1
    grid = make_uniform_grid(24)
    table = allocate_table(annotators * level_count + 1, len(grid))
    fill_response_table(slope, -intercept, grid, table, table[:-1].copy(), intercept.copy())
    table[-1] = log_softmax(-(grid**2) / 2)
    rows = np.column_stack([levels + level_count * np.arange(annotators), np.full(items, len(table) - 1)])
    patterns, _ = find_patterns(np.arange(items).repeat(annotators + 1), rows.ravel())
    assert marginalize_states(patterns, table, table.copy(), allocate_table(BATCH_SIZE, len(grid))) == pytest.approx(
        published, abs=0.01
    )
