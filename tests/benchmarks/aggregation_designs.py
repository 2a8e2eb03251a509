"""The default model beside the mean and the vote, on a grid of simulated designs and on real sets cut into blocks.

Usage: python tests/benchmarks/aggregation_designs.py [grid] [real] [WORD...]

Words such as `rating` or `camps` select the grid's cells that have them all. The simulators use normal noise and
rounding, not the fitted models. The truth of `expected` is the mean answer of all annotators but the constant ones.
"""

import os
import sys
import warnings
from itertools import product
from pathlib import Path

import earmark as em
import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, softmax
from scipy.stats import t as student_t

FACTORS = {
    "kind": ("rating", "degree", "presence", "class"),
    "assignment": ("random", "blocked", "consecutive", "disconnected"),
    "panel": ("careful", "biased", "guessing", "constant", "camps"),
    "prevalence": ("balanced", "skewed"),
    "size": ("small", "large"),
}
SIZES = {"small": (60, 9, 3), "large": (240, 24, 4)}  # items, annotators, answers per item
BLOCK_COUNT = 3
CROSS_BLOCK_SHARE = 0.04
CLASSES = list("wxyz")
FIRST_REPLICATES = 2
MAX_REPLICATES = 8  # a cell gets more while it looks worse than the baseline, or its coverage low
MARGIN = 1.05
MIN_COVERAGE = 0.85


def assign_annotators(assignment, size, rng):
    """Return (items, answers per item) annotators, for items that are roughly sorted."""
    item_count, annotator_count, per_item = SIZES[size]
    if assignment == "consecutive":
        run_count = annotator_count // per_item
        positions = (np.arange(item_count)[:, None] + rng.integers(item_count, size=per_item)) % item_count
        return rng.permutation(annotator_count)[positions * run_count // item_count + run_count * np.arange(per_item)]
    item_block = np.arange(item_count) * BLOCK_COUNT // item_count
    is_own = item_block[:, None] == rng.permutation(annotator_count) % BLOCK_COUNT
    other_weight = {"random": 1, "blocked": CROSS_BLOCK_SHARE, "disconnected": 1e-30}[assignment]
    return np.argsort(rng.exponential(size=is_own.shape) / np.where(is_own, 1, other_weight), axis=1)[:, :per_item]


def simulate_probabilities(kind, panel, prevalence, size, rng):
    """Return (items, annotators, levels) answer probabilities, each item's true level, and who is constant."""
    item_count, annotator_count, _ = SIZES[size]
    camp = np.arange(annotator_count) % 2 if panel == "camps" else np.zeros(annotator_count, int)
    quality = rng.normal(size=(item_count, 2))
    quality = quality[np.argsort(quality[:, 0] + rng.normal(0, 0.4, item_count))]
    taste = quality[:, camp]
    bias = rng.normal(0, 0.6 if panel == "biased" else 0.15, annotator_count)
    noise_sd = rng.lognormal(np.log(0.6), 0.2, annotator_count)
    is_skewed = prevalence == "skewed"
    if kind == "class":
        bounds = ndtri([0.6, 0.8, 0.93] if is_skewed else [0.25, 0.5, 0.75])
        truth = np.searchsorted(bounds, quality[:, 0])
        preference = rng.normal(0, 1.0 if panel == "biased" else 0.2, (annotator_count, len(CLASSES)))
        is_true = np.eye(len(CLASSES))[np.searchsorted(bounds, taste)]
        probabilities = softmax(is_true * 1.6 / noise_sd[:, None] + preference, axis=-1)
    else:
        threshold = ndtri(0.9) if is_skewed else 0.0
        truth = (quality[:, 0] > threshold).astype(int)
        cutpoints = np.array([-1.5, -0.5, 0.5, 1.5]) - is_skewed if kind == "rating" else np.array([threshold])
        if kind == "presence":
            taste = threshold + np.where(taste > threshold, 0.7, -0.9)
        above = ndtr(((taste + bias)[..., None] - cutpoints) / noise_sd[:, None])
        probabilities = -np.diff(above, prepend=1, append=0)
    level_count = probabilities.shape[-1]
    is_faulty = np.arange(annotator_count) % 4 == 1
    if panel == "guessing":
        probabilities[:, is_faulty] = 1 / level_count
    if panel == "constant":
        probabilities[:, is_faulty] = np.eye(level_count)[rng.integers(level_count, size=is_faulty.sum())]
    return probabilities, truth, is_faulty & (panel == "constant")


def compute_error_rate(scores, truth):
    """A tie counts as a share of an error."""
    is_top = scores >= scores.max(axis=1, keepdims=True) - 1e-9
    return 1 - np.mean(is_top[np.arange(len(truth)), truth] / is_top.sum(axis=1))


def run_replicate(cell, seed):
    kind, assignment, panel, prevalence, size = cell
    rng = np.random.default_rng(
        [seed, *(levels.index(level) for levels, level in zip(FACTORS.values(), cell, strict=True))]
    )
    probabilities, truth, is_constant = simulate_probabilities(kind, panel, prevalence, size, rng)
    annotator_idx = assign_annotators(assignment, size, rng)
    item_idx = np.indices(annotator_idx.shape)[0]
    levels = rng.multinomial(1, probabilities[item_idx, annotator_idx]).argmax(axis=-1)
    answers = np.array(CLASSES)[levels] if kind == "class" else levels
    table = pd.DataFrame({"item": item_idx.ravel() + 1000, "annotator": annotator_idx.ravel(), "q": answers.ravel()})
    options = {"rating": {"scale": (0, 4)}, "class": {"scale": "classes"}}.get(kind, {})
    with warnings.catch_warnings(action="ignore"):
        fit = em.aggregate(em.read_annotations(table, value="q", **options), seed=seed)

    def get_column(name):
        wide = fit.scores.pivot(index="item", columns="question", values=name)
        return (wide.reindex(columns=CLASSES, fill_value=0) if kind == "class" else wide).to_numpy()

    level_count = probabilities.shape[-1]
    codes = np.eye(level_count) if kind == "class" else np.arange(level_count)[:, None]
    panel_answer = probabilities[:, ~is_constant].mean(axis=1) @ codes
    votes = np.eye(level_count)[levels].mean(axis=1)
    result = {
        "rmse": np.sqrt(np.mean((get_column("expected") - panel_answer) ** 2)),
        "baseline rmse": np.sqrt(np.mean((votes @ codes - panel_answer) ** 2)),
        "coverage": np.mean(
            (get_column("expected_lower") <= panel_answer) & (panel_answer <= get_column("expected_upper"))
        ),
        "converged": fit.convergence["converged"].all(),
        "draws": fit.convergence["draws"].sum(),
    }
    if kind != "rating" and panel != "camps":  # Camps have no one truth.
        probability = get_column("probability")
        probability = probability if kind == "class" else np.hstack([1 - probability, probability])
        result["error rate"] = compute_error_rate(probability, truth)
        result["baseline error rate"] = compute_error_rate(votes, truth)
    return result


def summarize_replicates(results):
    """Add, for each error, its ratio to the baseline's and whether it exceeds the margin at the one-sided 5% level."""
    table = pd.DataFrame(results)
    summary = table.mean().to_dict() | {"replicates": len(table), "clearly worse": False}
    for measure in {"rmse", "error rate"} & set(table):
        excess = table[measure] - MARGIN * table[f"baseline {measure}"]
        summary[f"{measure} ratio"] = (table[measure].sum() + 1e-9) / (table[f"baseline {measure}"].sum() + 1e-9)
        summary["clearly worse"] |= excess.mean() > student_t.ppf(0.95, len(table) - 1) * excess.sem()
    return summary


def run_cell(cell):
    results = []
    while True:
        results += [run_replicate(cell, len(results) + n) for n in range(FIRST_REPLICATES)]
        summary = summarize_replicates(results)
        is_fine = max(summary["rmse ratio"], summary.get("error rate ratio", 0)) <= MARGIN
        if (is_fine and summary["coverage"] >= MIN_COVERAGE) or len(results) >= MAX_REPLICATES:
            return dict(zip(FACTORS, cell, strict=True)) | summary


def run_grid(words):
    cells = [cell for cell in product(*FACTORS.values()) if set(words) <= set(cell)]
    table = pd.DataFrame(map(run_cell, cells))
    measures = [name for name in ("rmse ratio", "error rate ratio", "coverage", "converged", "draws") if name in table]
    for factor in FACTORS:
        print(table.groupby(factor, sort=False)[measures].median().round(3), end="\n\n")
    failed = table[table["clearly worse"] | (table["coverage"] < MIN_COVERAGE)]
    print(f"{len(table)} cells; clearly worse: {table['clearly worse'].sum()}; highest ratios and lowest coverage:")
    print(table[measures].agg(["min", "mean", "max"]).round(3))
    print(failed[[*FACTORS, *measures, "clearly worse"]].round(3).to_string())


def compare_blocked(name, table, scale, sorting_key, cross_share):
    """Give each annotator a third of the items, sorted by the key's mean answer, and predict the answers left out."""
    rows = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        block = pd.qcut(table.groupby(sorting_key)["answer"].mean().rank(method="first"), BLOCK_COUNT, labels=False)
        annotator_idx = pd.factorize(table["annotator"])[0]
        role = rng.permutation(annotator_idx.max() + 1)[annotator_idx]
        is_kept = (table[sorting_key].map(block) == role % BLOCK_COUNT) | (rng.random(len(table)) < cross_share)
        if sorting_key == "item":  # A complete design can spare half of its annotators as the reference.
            is_kept &= role % 2 == 0
        reference = table[role % 2 == 1 if sorting_key == "item" else ~is_kept].groupby("item")["answer"].mean()
        with warnings.catch_warnings(action="ignore"):
            scores = em.aggregate(em.read_annotations(table[is_kept], value="answer", **scale)).scores.set_index("item")
        estimates = scores[["expected"]].assign(mean=table[is_kept].groupby("item")["answer"].mean())
        rows.append(estimates.sub(reference, axis=0).pow(2).mean() ** 0.5)
    print(name, "RMSE:", pd.DataFrame(rows).mean().round(3).to_dict(), flush=True)


def run_real():
    directory = Path(os.environ["EARMARK_DATA"])
    for question, scale in {"macrometer_ord": (1, 6), "like": (1, 8), "vibrato": None, "clap": None}.items():
        options = {"scale": scale} if scale else {}
        path = directory / "nhs" / "NHSDiscography_Annotate.csv"
        table = em.read_annotations(path, item="song", value=question, missing=".", **options).table
        compare_blocked(f"nhs {question}", table, options, "item", cross_share=0.02)
    path = directory / "vcc2018" / "vcc2018_training_data.csv"
    table = em.read_annotations(path, item="WAV_PATH", annotator="JUDGE", value="MOS", scale=(1, 5)).table
    compare_blocked("vcc2018", table.assign(system=table["item"].str[:3]), {"scale": (1, 5)}, "system", cross_share=0.1)


if __name__ == "__main__":
    arguments = sys.argv[1:] or ["grid", "real"]
    if "grid" in arguments:
        run_grid([word for word in arguments if word not in {"grid", "real"}])
    if "real" in arguments:
        run_real()
