"""What features and groups add to the labels.

Usage: python tests/benchmarks/together.py [deam] [genre] [vcc2018] [time]
"""

import sys
import time
import warnings

import earmark as em
import numpy as np
import pandas as pd
from aggregation_accuracy import print_table
from earmark.evaluation.aggregation import compute_held_out_errors, compute_paired_differences
from earmark.evaluation.aggregation.baselines import compute_mean_answers
from earmark.evaluation.aggregation.label_quality import compute_item_quality, get_fitted_scores, get_true_answers
from earmark.evaluation.aggregation.sampling import rank_annotators_randomly
from earmark.irt.aggregate import FitWarning
from earmark.irt.covariates import build_item_covariates
from earmark.workbook import open_run

DEAM_REPLICATES = 3


def make_feature_sets(run):
    """Return no features, noise of the same shape as the study's, and the study's."""
    features = run.load_table("features")
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=features.shape), features.index)
    return {"no features": None, "noise": noise, "features": features}


def compute_qualities(estimates, reference):
    return pd.DataFrame({name: compute_item_quality(estimate, reference) for name, estimate in estimates.items()})


def evaluate_deam():
    run = open_run("deam")
    (ratings,) = run.load_annotations()
    for question in ratings.questions:
        answers = ratings.only(question)
        qualities = []
        for seed in range(DEAM_REPLICATES):
            rank = rank_annotators_randomly(answers, seed)
            estimates = {f"mean of {count}": compute_mean_answers(answers.where(rank < count)) for count in (2, 5)}
            for name, features in make_feature_sets(run).items():
                fit = em.aggregate(answers.where(rank < 2), features=features, seed=seed)
                estimates[f"model, 2 and {name}"] = get_fitted_scores(fit, answers)
            qualities.append(compute_qualities(estimates, compute_mean_answers(answers.where(rank >= 5))))
        title = f"deam {question}: correlation with the sixth and later ratings, {DEAM_REPLICATES} draws"
        print_table(title, compute_paired_differences(pd.concat(qualities), "mean of 5"))


def evaluate_genre():
    run = open_run("genre")
    (answers,) = run.load_annotations()
    truth = get_true_answers(run.load_table("truth"), answers).loc[compute_mean_answers(answers).index]
    estimates = {
        name: get_fitted_scores(em.aggregate(answers, features=features), answers).loc[truth.index]
        for name, features in make_feature_sets(run).items()
    }
    table = compute_paired_differences(compute_qualities(estimates, truth), "no features")
    table["Brier"] = [((estimate - truth) ** 2).sum(axis=1).mean() for estimate in estimates.values()]
    print_table("genre: accuracy", table)


def evaluate_vcc2018():
    run = open_run("vcc2018")
    (answers,) = run.load_annotations()
    by_system = build_item_covariates(answers.table["item"], None, run.load_table("pool_by"))
    log_densities = {
        name: compute_held_out_errors(answers, covariates=covariates)["log density"]
        for name, covariates in {"no groups": None, "by system": by_system}.items()
    }
    table = compute_paired_differences(pd.DataFrame(log_densities), "no groups")
    print_table("vcc2018: log density of a hidden fifth of the ratings", table)


def time_covariates():
    for name, key in [("deam", "features"), ("genre", "features"), ("vcc2018", "pool_by")]:
        run = open_run(name)
        (answers,) = run.load_annotations()
        em.aggregate(answers.where(answers.table.index < 30), most_draws=10)  # loads the compiled code
        seconds = []
        for options in ({}, {key: run.load_table(key)}):
            start = time.perf_counter()
            em.aggregate(answers, **options)
            seconds.append(time.perf_counter() - start)
        print(f"{name}: {seconds[0]:.1f} s, with {key} {seconds[1]:.1f} s, {seconds[1] / seconds[0]:.1f}x", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FitWarning)
    benchmarks = {"deam": evaluate_deam, "genre": evaluate_genre, "vcc2018": evaluate_vcc2018, "time": time_covariates}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
