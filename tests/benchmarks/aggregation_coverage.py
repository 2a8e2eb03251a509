"""Do 90% intervals hold the truth? Data sets are drawn from `auto`'s prior, then from a simulator that breaks it.

Usage: python tests/benchmarks/aggregation_coverage.py ["dense tags"] ...
"""

import sys
import warnings
from typing import NamedTuple

import earmark as em
import numpy as np
import pandas as pd
from earmark.datasets import sample_graded_responses
from earmark.irt.aggregate import FitWarning
from earmark.irt.mcmc.sampler import thin_draws
from earmark.irt.models.ordinal_target import OrdinalTarget
from earmark.irt.response_data import split_questions
from joblib import Parallel, delayed
from scipy.stats import kstest, lognorm


class Design(NamedTuple):
    """A design with unlabelled items also has features."""

    labelled_count: int
    annotator_count: int
    answers_per_item: int
    level_count: int
    unlabelled_count: int = 0


REPLICATES = 200
DESIGNS = {
    "dense tags": Design(60, 3, 3, 2),
    "sparse tags": Design(120, 40, 3, 2),
    "dense ratings": Design(40, 5, 5, 5),
    "sparse ratings": Design(80, 24, 3, 5),
    "ratings with features": Design(60, 6, 2, 5, 30),
}
FEATURE_COUNT = 5
# The misspecified simulator has a skewed theta, two camps with tastes of their own, and some random answers.
LOG_THETA_SD = 0.4
CAMP_TASTE_SD = 0.4
RANDOM_ANSWER_RATE = 0.05


def sample_annotators_from_prior(target, rng):
    """Return the slopes (annotators,) and cutpoints (annotators, levels - 1)."""
    prior = target.model.hierarchical_prior
    standardized = rng.normal(size=len(target.layout.initial))
    standardized[: len(prior.mean)] = prior.mean + prior.sd * standardized[: len(prior.mean)]
    annotators = target.unpack_draws(target.layout.scale_standard_effects(standardized[None]))
    return annotators.slope[0], annotators.cutpoint[0]


def sample_theta(item_count, features, rng):
    """Features explain anything from none to nine tenths of the variance, through a gently curved function."""
    noise = rng.normal(size=item_count)
    if features is None:
        return noise
    x = features.to_numpy()
    explained = rng.uniform(0, 0.9)
    signal = x @ rng.normal(size=FEATURE_COUNT) + np.cos(x @ rng.normal(0, 0.5, FEATURE_COUNT))
    return np.sqrt(explained) * (signal - signal.mean()) / signal.std() + np.sqrt(1 - explained) * noise


def evaluate_replicate(design, is_misspecified, seed):
    rng = np.random.default_rng([seed, *design])
    items = pd.Index([f"{index:03d}" for index in range(design.labelled_count + design.unlabelled_count)])
    orders = rng.permuted(np.tile(np.arange(design.annotator_count), (design.labelled_count, 1)), axis=1)
    annotators = [f"{index:03d}" for index in np.sort(orders[:, : design.answers_per_item]).ravel()]
    labelled_items = items[: design.labelled_count].repeat(design.answers_per_item)
    table = pd.DataFrame({"item": labelled_items, "annotator": annotators, "question": "q"})
    features = pd.DataFrame(rng.normal(size=(len(items), FEATURE_COUNT)), items) if design.unlabelled_count else None

    def build_annotations(answers):
        kind = "tag" if design.level_count == 2 else "rating"
        return em.Annotations(table.assign(answer=answers), kind, tuple(range(design.level_count)))

    (data,) = split_questions(build_annotations(np.arange(len(table)) % design.level_count))
    slope, cutpoint = sample_annotators_from_prior(OrdinalTarget(data, "auto"), rng)
    theta = sample_theta(len(items), features, rng)
    perceived = theta[data.item_idx]
    if is_misspecified:
        theta = (np.exp(LOG_THETA_SD * theta) - lognorm.mean(LOG_THETA_SD)) / lognorm.std(LOG_THETA_SD)
        taste = rng.normal(0, CAMP_TASTE_SD, (len(items), 2))
        perceived = theta[data.item_idx] + taste[data.item_idx, data.annotator_idx % 2]
    answers = sample_graded_responses(perceived, slope[data.annotator_idx], cutpoint[data.annotator_idx], rng)
    if is_misspecified:
        is_random = rng.random(len(answers)) > 1 - RANDOM_ANSWER_RATE
        answers = np.where(is_random, rng.integers(design.level_count, size=len(answers)), answers)

    fit = em.aggregate(build_annotations(answers), features=features, seed=seed, most_draws=2000)
    scores = fit.scores
    question_fit = fit.questions["q"]
    is_covered = (scores["lower"] < theta) & (theta < scores["upper"])
    grid = question_fit.states
    draws = question_fit.target.unpack_draws(thin_draws(question_fit.draws, 400))
    return {
        "answers": "lopsided" if np.bincount(answers).max() > 0.9 * len(answers) else "common",
        "coverage": is_covered.mean(),
        "unlabelled": is_covered[scores["n"] == 0].mean(),
        "width": (scores["upper"] - scores["lower"]).mean(),
        "error": np.sqrt(((scores["theta"] - theta) ** 2).mean()),
        "converged": fit.convergence["converged"].all(),
        "rank theta": np.interp(theta[0], grid + (grid[1] - grid[0]) / 2, question_fit.item_posterior[0].cumsum()),
        "rank slope": (draws.slope[:, 0] < slope[0]).mean(),
        "rank cutpoint": (draws.cutpoint[:, 0, 0] < cutpoint[0, 0]).mean(),
    }


def print_coverage(name, is_misspecified):
    jobs = (delayed(evaluate_replicate)(DESIGNS[name], is_misspecified, seed) for seed in range(REPLICATES))
    results = pd.DataFrame(Parallel(-1, prefer="threads")(jobs))
    means = results[["coverage", "unlabelled", "width", "error", "converged"]].mean().dropna().round(3).to_dict()
    by_answers = results.groupby("answers")["coverage"].agg(["mean", "size"]).round(3).to_dict("index")
    print(f"{name}, {'misspecified' if is_misspecified else 'prior'}: {means}; {by_answers}", flush=True)
    if not is_misspecified:
        ranks = results.filter(like="rank")
        p_values = {column: round(float(kstest(ranks[column], "uniform").pvalue), 3) for column in ranks}
        print(f"  uniform ranks, p: {p_values}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FitWarning)
    for name in sys.argv[1:] or DESIGNS:
        print_coverage(name, is_misspecified=False)
        print_coverage(name, is_misspecified=True)
