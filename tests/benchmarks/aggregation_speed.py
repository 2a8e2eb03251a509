"""The fast sampler beside nutpie on the same models, and how it scales.

Usage: python tests/benchmarks/aggregation_speed.py [tags] [singing] [deam] [vcc2018] [scale] [panel] [classes]
"""

import resource
import sys
import time
import warnings

import earmark as em
import numpy as np
import pandas as pd
from aggregation_peers import convert_to_crowd_kit
from earmark.datasets import sample_graded_responses, simulate_ratings
from earmark.datasets.demo import TRIOS
from earmark.evaluation.aggregation.baselines import compute_mean_answers
from earmark.evaluation.aggregation.label_quality import compute_item_quality, get_fitted_scores, get_true_answers
from earmark.irt.aggregate import FitWarning
from earmark.workbook.precompile import compile_kernels
from earmark.workbook.study import load_study

REFERENCE_DOUBLINGS = 3  # the reference run has 8 times the draws


def measure_call(function, *args, **options):
    start = time.perf_counter()
    return function(*args, **options), time.perf_counter() - start


def compute_rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def load_paper_tags():
    """The paper's 162 fits of 60 songs by 3 annotators."""
    tags = load_study("demo").load_annotations()[0]
    trio = np.where(tags.table["annotator"].isin(TRIOS[0]), " 1", " 2")
    return em.Annotations(tags.table.assign(question=tags.table["question"] + trio), "tag", tags.levels)


def compare_with_nutpie(name, answers, model, reference_count):
    """The first `reference_count` questions are also compared with a long NUTS run."""
    import arviz as az
    from earmark.irt.nuts import NutsSampler, diagnose_trace

    first_question = answers.only(answers.questions[0])
    fit, fast_seconds = measure_call(em.aggregate, answers, model=model)
    nuts = NutsSampler()
    fits = list(fit.questions.values())
    # A tag under `auto` has a second model, of which the fast sampler takes 400 draws in all. NUTS takes as many.
    presence_nuts = NutsSampler(draws=134)
    presence_targets = [question.presence_fit.target for question in fits if question.presence_fit]
    _, compile_seconds = measure_call(lambda: [nuts.compile_model(question.target) for question in fits])
    nuts_seconds = 0.0
    for seed, target in enumerate(presence_targets):
        presence_nuts.compile_model(target)
        nuts_seconds += measure_call(presence_nuts.sample_trace, target, seed)[1]
    converged_count = 0
    errors = []
    for seed, question in enumerate(fits):
        trace, seconds = measure_call(nuts.sample_trace, question.target, seed)
        nuts_seconds += seconds
        if seed >= max(reference_count, 1):
            continue
        converged_count += diagnose_trace(trace).converged
        theta = reference = trace["posterior"]["theta"]
        nuts_error = az.mcse(trace, var_names="theta")["theta"]
        if reference_count:
            reference = nuts.sample_trace(question.target, 1000 + seed, REFERENCE_DOUBLINGS)["posterior"]["theta"]
            nuts_error = theta.mean(["chain", "draw"]) - reference.mean(["chain", "draw"])
        columns = question.summary.item_columns
        fast_error = columns["theta"] - reference.mean(["chain", "draw"])
        errors.append([fast_error, nuts_error, columns["sd"] / reference.std(["chain", "draw"]) - 1])
    fast_error, nuts_error, sd_error = map(compute_rms, np.concatenate(errors, axis=1))
    accuracy = f"theta error {fast_error:.4f}, NUTS's {nuts_error:.4f}"
    if not reference_count:
        repeated = em.aggregate(first_question, model=model, seed=1).scores["theta"]
        own_error = compute_rms(repeated - fit.scores["theta"][: len(repeated)]) / np.sqrt(2)
        accuracy = (
            f"theta off NUTS by {fast_error:.4f}; Monte Carlo errors: ours {own_error:.4f}, NUTS's {nuts_error:.4f}"
        )
    print(
        f"{name}, {model}: fast {fast_seconds:.2f} s, nutpie {nuts_seconds:.1f} s, {nuts_seconds / fast_seconds:.0f}x; "
        f"nutpie compiled for {compile_seconds:.0f} s; {accuracy}; SD error {sd_error:.1%}; converged: fast "
        f"{fit.convergence['converged'].sum()} of {len(fits)}, NUTS {converged_count} of {len(errors)} checked",
        flush=True,
    )


def measure_scaling():
    """Ten answers per item on a scale of five, and five hundred per annotator."""
    for item_count in (1000, 10_000, 100_000):
        rng = np.random.default_rng(0)
        annotator_count = item_count // 50
        theta = rng.normal(size=(item_count, 1))
        slope = rng.normal(1.8, 0.5, annotator_count)
        severity = rng.normal(0, 0.8, (annotator_count, 1))
        cutpoints = severity + np.array([-3, -1, 1, 3]) * rng.lognormal(0, 0.2, (annotator_count, 1))
        first_idx = rng.integers(annotator_count, size=(item_count, 1))
        strides = rng.integers(1, annotator_count // 10 + 1, (item_count, 10))
        annotator_idx = (first_idx + strides.cumsum(axis=1)) % annotator_count
        levels = sample_graded_responses(theta, slope[annotator_idx], cutpoints[annotator_idx], rng)
        item_idx = np.arange(item_count).repeat(10)
        table = pd.DataFrame({"item": item_idx, "annotator": annotator_idx.ravel(), "rating": levels.ravel()})
        ratings, read_seconds = measure_call(em.read_annotations, table, value="rating", scale=(0, 4))
        fit, seconds = measure_call(em.aggregate, ratings)
        print(
            f"{len(table):,} answers, {item_count:,} items, {annotator_count:,} annotators: read {read_seconds:.1f} s, "
            f"fit {seconds:.1f} s, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB, converged "
            f"{fit.convergence['converged'].all()} after {fit.convergence['draws'].sum():,} draws, r with truth "
            f"{np.corrcoef(fit.scores['theta'], theta[fit.scores['item'].astype(int), 0])[0, 1]:.3f}",
            flush=True,
        )


def measure_large_panels():
    """Five items, which everyone rates on a scale of five."""
    theta = pd.DataFrame({"rating": np.random.default_rng(1).normal(size=5)})
    for annotator_count in (200, 2000):
        ratings = simulate_ratings(theta, list(map(str, range(annotator_count))), levels=5)
        fit, seconds = measure_call(em.aggregate, ratings)
        error = compute_rms(fit.scores["expected"] - ratings.table.groupby("item")["answer"].mean().to_numpy())
        print(f"5 items, {annotator_count:,} annotators: {seconds:.1f} s, RMSE to the mean {error:.3f}", flush=True)
        print(fit.convergence.to_string(), flush=True)


def compare_with_dawid_skene():
    """The 50 classes of esc50. A second seed shows the Monte Carlo error under the relaxed limits."""
    from crowdkit.aggregation import DawidSkene

    study = load_study("esc50")
    (answers,) = study.load_annotations()
    truth = get_true_answers(study.load_table("truth"), answers)
    peer, peer_seconds = measure_call(DawidSkene().fit_predict_proba, convert_to_crowd_kit(answers))
    fit, seconds = measure_call(em.aggregate, answers)
    own = get_fitted_scores(fit, answers)
    repeated = get_fitted_scores(em.aggregate(answers, seed=1), answers)
    estimates = {"auto": own, "Dawid-Skene": peer.sort_index(axis=1), "vote": compute_mean_answers(answers)}
    for name, estimate in estimates.items():
        print(f"{name}: accuracy {compute_item_quality(estimate.loc[own.index], truth.loc[own.index]).mean():.3f}")
    print(
        f"esc50: {seconds:.1f} s, Dawid-Skene {peer_seconds:.1f} s; between seeds, an item's largest change in "
        f"probability averages {(own - repeated).abs().max(axis=1).mean():.4f}\n{fit.convergence.to_string()}"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", FitWarning)
    compile_kernels()
    for name in sys.argv[1:] or ["scale", "panel", "classes", "tags", "singing", "deam", "vcc2018"]:
        if name == "scale":
            measure_scaling()
        elif name == "panel":
            measure_large_panels()
        elif name == "classes":
            compare_with_dawid_skene()
        elif name == "tags":
            for model in ("paper", "auto"):
                compare_with_nutpie(name, load_paper_tags(), model, reference_count=6)
        elif name == "singing":
            for model in ("paper", "auto"):
                compare_with_nutpie(name, load_study("demo").load_annotations()[1], model, reference_count=2)
        else:
            compare_with_nutpie(name, load_study(name).load_annotations()[0], "auto", reference_count=0)
