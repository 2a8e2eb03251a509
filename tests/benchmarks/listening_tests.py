"""Conditions, sliders, joint scores and paired comparisons on real listening tests, beside the peers.

Usage: python tests/benchmarks/listening_tests.py [halves] [null] [sliders] [joint] [pairs] [coverage] [lme4] [nutpie]

sureal and choix come with the `peers` extra. lme4 needs an Rscript on the PATH that has it (conda-forge: r-lme4).
"""

import contextlib
import importlib.util
import shutil
import subprocess
import sys
import tempfile
import warnings
from types import SimpleNamespace

import earmark as em
import numpy as np
import pandas as pd
from aggregation_speed import measure_call
from earmark.workbook.study import load_study
from scipy.special import expit

HALVING_COUNT = 40
NULL_STUDY_COUNT = 300
COVERAGE_STUDY_COUNT = 40
LME4_SCRIPT = """library(lme4); table <- read.csv(commandArgs(TRUE)[1]); start <- Sys.time()
model <- lmer(answer ~ 0 + condition + (1|annotator) + (1|annotator:condition) + (1|item), table)
cat(mean(2 * 1.96 * sqrt(diag(vcov(model)))), as.numeric(Sys.time() - start, units = "secs"))"""


def load_conditions(name):
    study = load_study(name)
    return study.load_annotations()[0], study.load_table("conditions")


def rank_annotators(ratings, seed):
    """Return each row's annotator's position, from 0, in a random order of its item's annotators."""
    cells = ratings.table[["item", "annotator"]].drop_duplicates().sample(frac=1, random_state=seed)
    return ratings.table.merge(cells.assign(rank=cells.groupby("item").cumcount()), how="left")["rank"].to_numpy()


def compare_halves():
    """Both halves hear the same items, so only intervals for those items can be expected to miss 5% of the time."""
    for name in ("vcc2018", "odaq"):
        ratings, conditions = load_conditions(name)
        annotator_idx, annotators = pd.factorize(ratings.table["annotator"])
        for new_items in (True, False):
            differs = []
            for seed in range(HALVING_COUNT):
                is_first = np.random.default_rng(seed).permutation(len(annotators))[annotator_idx] % 2 == 0
                first, second = (
                    em.compare_conditions(ratings.where(half), conditions, new_items=new_items).scores
                    for half in (is_first, ~is_first)
                )
                margin = np.hypot(first["upper"] - first["lower"], second["upper"] - second["lower"]) / 2
                differs.append((abs(first["expected"] - second["expected"]) > margin).mean())
            scores = em.compare_conditions(ratings, conditions, new_items=new_items).scores
            width = (scores["upper"] - scores["lower"]).mean()
            print(f"{name}, new_items={new_items}: {np.mean(differs):.1%} differ; mean width {width:.3f}", flush=True)


def compare_with_lme4():
    if not shutil.which("Rscript"):
        return print("Rscript is not on the PATH.")
    for name in ("odaq", "vcc2018"):
        ratings, conditions = load_conditions(name)
        comparison, seconds = measure_call(em.compare_conditions, ratings, conditions)
        with tempfile.TemporaryDirectory() as directory:
            path = f"{directory}/ratings.csv"
            ratings.table.assign(condition=ratings.table["item"].map(conditions)).to_csv(path, index=False)
            output = subprocess.run(["Rscript", "-e", LME4_SCRIPT, path], capture_output=True, text=True, check=True)
        peer_width, peer_seconds = map(float, output.stdout.split())
        width = (comparison.scores["upper"] - comparison.scores["lower"]).mean()
        print(
            f"{name}: width {width:.3f} in {seconds:.2f} s; lme4 {peer_width:.3f} in {peer_seconds:.2f} s", flush=True
        )


def simulate_equal_conditions():
    """Six equal systems on eight excerpts, with every random effect of the model, rounded to five levels."""
    for listener_count in (5, 20):
        shape = (listener_count, 6, 8)
        listener, system, excerpt = np.indices(shape).reshape(3, -1)
        table = pd.DataFrame({"annotator": listener, "system": system, "excerpt": excerpt})
        conditions = table.set_index(["excerpt", "system"], drop=False)["system"]
        has_false_result = []
        for seed in range(NULL_STUDY_COUNT):
            rng = np.random.default_rng(seed)
            effects = [((1, 0, 0), 0.5), ((1, 1, 0), 0.35), ((0, 1, 1), 0.4), ((0, 0, 1), 0.3), ((1, 1, 1), 0.7)]
            values = 3 + sum(rng.normal(0, sd, np.where(varies, shape, 1)) for varies, sd in effects)
            answers = table.assign(rating=values.round().clip(1, 5).ravel())
            ratings = em.read_annotations(answers, item=["excerpt", "system"], scale=(1, 5))
            has_false_result.append(em.compare_conditions(ratings, conditions).contrasts["significant"].any())
        print(f"{listener_count} listeners: a false `significant` in {np.mean(has_false_result):.1%}", flush=True)


def fit_sureal(ratings):
    """ITU-T P.910's estimate, or None without sureal."""
    if not importlib.util.find_spec("sureal"):
        return None
    from sureal.dataset_reader import RawDatasetReader
    from sureal.subjective_model import SubjectMLEModelProjectionSolver2

    means = ratings.table.groupby(["item", "annotator"])["answer"].mean()
    items = means.index.unique("item")
    videos = [
        {"content_id": 0, "asset_id": n, "os": means[item].to_dict(), "path": item} for n, item in enumerate(items)
    ]
    dataset = SimpleNamespace(ref_videos=[{"content_id": 0, "content_name": "", "path": ""}], dis_videos=videos)
    with contextlib.redirect_stdout(None):  # It prints every iteration.
        result = SubjectMLEModelProjectionSolver2(RawDatasetReader(dataset)).run_modeling()
    return pd.Series(result["quality_scores"], items)


def evaluate_sliders():
    for name in ("odaq", "vocal_separation"):
        ratings = load_study(name).load_annotations()[0].only("quality")
        errors = []
        for seed in range(6):
            is_kept = rank_annotators(ratings, seed) < 3
            kept = ratings.where(is_kept)
            estimates = {
                "mean": kept.table.groupby("item")["answer"].mean(),
                "expected": em.aggregate(kept).scores.set_index("item")["expected"],
                "sureal": fit_sureal(kept),
            }
            reference = ratings.table[~is_kept].groupby("item")["answer"].mean()
            errors.append(pd.DataFrame(estimates).astype(float).sub(reference, axis=0).pow(2).mean() ** 0.5)
        print(name, "RMSE:", pd.DataFrame(errors).mean().round(2).to_dict(), flush=True)


def evaluate_joint():
    for name in ("percepiano", "deam", "nhs"):
        ratings = load_study(name).load_annotations()[0]
        rows = []
        for seed in range(2):
            rank = rank_annotators(ratings, seed)
            reference = ratings.table[rank >= 5].groupby(["item", "question"])["answer"].mean().unstack().astype(float)
            row = {}
            for count in (2, 5):
                means = ratings.table[rank < count].groupby(["item", "question"])["answer"].mean().unstack()
                row[f"mean of {count}"] = means.astype(float).corrwith(reference).mean()
            for joint in (False, True):
                fit, seconds = measure_call(em.aggregate, ratings.where(rank < 2), joint=joint, most_draws=250)
                scores = fit.scores.pivot(index="item", columns="question", values="expected")
                row |= {f"joint={joint}": scores.corrwith(reference).mean(), f"seconds, joint={joint}": seconds}
            rows.append(row)
        print(name, pd.DataFrame(rows).mean().round(3).to_dict(), flush=True)


def predict_with_choix(train, test):
    """Bradley-Terry, with a tie as a win for each side, and each question's own rate of ties."""
    import choix

    last = len(train.levels) - 1
    probabilities = np.zeros((len(test.table), last + 1))
    for question in train.questions:
        subset = train.only(question)
        is_tested = (test.table["question"] == question).to_numpy()
        items = pd.Index(pd.concat([subset.table, test.table[is_tested]])[["first", "second"]].stack().unique())
        pairs = np.column_stack([items.get_indexer(subset.table[side]) for side in ("first", "second")])
        wins = np.vstack([pairs[subset.level_idx < last], pairs[subset.level_idx > 0, ::-1]])
        strength = pd.Series(choix.ilsr_pairwise(len(items), wins, alpha=0.1), items)
        first_wins = expit(test.table["first"].map(strength) - test.table["second"].map(strength))[is_tested]
        tie_rate = np.mean((subset.level_idx > 0) & (subset.level_idx < last))
        probabilities[is_tested] = tie_rate
        probabilities[is_tested, 0] = (1 - tie_rate) * first_wins
        probabilities[is_tested, last] = (1 - tie_rate) * (1 - first_wins)
    return probabilities


def evaluate_pairs():
    for name in ("soundquality", "melody_similarity"):
        (comparisons,) = load_study(name).load_comparisons()
        is_test = np.random.default_rng(1).random(len(comparisons.table)) < 0.2
        train, test = comparisons.where(~is_test), comparisons.where(is_test)
        predictions = {"Earmark": em.aggregate(train).predict(test).to_numpy()}
        if importlib.util.find_spec("choix"):
            predictions["choix"] = predict_with_choix(train, test)
        rows = np.arange(len(test.table))
        print(
            name,
            "log loss:",
            {key: round(float(-np.log(p[rows, test.level_idx]).mean()), 3) for key, p in predictions.items()},
        )


def evaluate_pair_coverage():
    """Twelve items, and fifteen annotators with their own slopes, tastes and a bias toward the first position."""
    is_covered = []
    for seed in range(COVERAGE_STUDY_COUNT):
        rng = np.random.default_rng(seed)
        theta = rng.normal(size=12)
        slope = rng.normal(1, 0.3, (15, 1))
        liking = slope / slope.mean() * theta + rng.normal(0, 0.3, (15, 12))
        annotator = np.arange(15).repeat(30)
        first, second = rng.permuted(np.tile(np.arange(12), (450, 1)), axis=1).T[:2]
        preference = liking[annotator, first] - liking[annotator, second] + 0.2 + rng.logistic(size=450)
        winner = np.array(["b", "tie", "a"])[np.digitize(preference, [-0.6, 0.6])]
        table = pd.DataFrame({"item_a": first + 10, "item_b": second + 10, "annotator": annotator, "winner": winner})
        scores = em.aggregate(em.read_comparisons(table, ordered=True), seed=seed).scores
        is_covered += list((scores["lower"] < theta - theta.mean()) & (theta - theta.mean() < scores["upper"]))
    print(f"90% intervals of theta cover {np.mean(is_covered):.1%}")


def compare_pairs_with_nutpie():
    import nutpie
    from earmark.irt.pairs.pymc_model import build_pymc_model

    for name in ("soundquality", "melody_similarity"):
        (comparisons,) = load_study(name).load_comparisons()
        comparisons = comparisons.only(comparisons.questions[0])
        em.aggregate(comparisons, most_draws=10)  # loads the kernels
        fit, seconds = measure_call(em.aggregate, comparisons)
        model = nutpie.compile_pymc_model(build_pymc_model(fit.questions[comparisons.questions[0]].target))
        _, peer_seconds = measure_call(
            nutpie.sample, model, chains=3, tune=1000, draws=1000, seed=0, progress_bar=False
        )
        print(f"{name}, first question: {seconds:.2f} s, nutpie {peer_seconds:.1f} s, {peer_seconds / seconds:.0f}x")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    benchmarks = {
        "halves": compare_halves,
        "null": simulate_equal_conditions,
        "sliders": evaluate_sliders,
        "joint": evaluate_joint,
        "pairs": evaluate_pairs,
        "coverage": evaluate_pair_coverage,
        "lme4": compare_with_lme4,
        "nutpie": compare_pairs_with_nutpie,
    }
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
