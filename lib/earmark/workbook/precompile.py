"""`earmark compile`: fill numba's cache by fitting small simulated tables, so that the first real fit does not wait."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from earmark.annotations.comparisons import read_comparisons
from earmark.datasets.simulated_annotators import simulate_ratings, simulate_tags
from earmark.datasets.simulated_listening_test import COMPARISON_ANSWERS, simulate_preferences
from earmark.irt.aggregate import FitWarning, aggregate

ITEM_COUNT = 30
ANNOTATORS = list("ABCD")
MAX_DRAWS = 10  # the fits need not converge


def compile_kernels() -> None:
    """Fit tags, ratings, classes and paired comparisons with the default model, and draw from the posteriors."""
    theta = pd.DataFrame({"question": np.random.default_rng(0).normal(size=ITEM_COUNT)})
    ratings = simulate_ratings(theta, ANNOTATORS, levels=3)
    tags = simulate_tags(theta, [ANNOTATORS], prevalence=0.5)
    pairs = read_comparisons(simulate_preferences(1, seed=0), value="preference", scale=COMPARISON_ANSWERS)
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        for annotations in [tags, ratings, replace(ratings, kind="class")]:
            fit = aggregate(annotations, most_draws=MAX_DRAWS)
            fit.posterior(annotations.questions[0])
        aggregate(pairs, most_draws=MAX_DRAWS)
