"""Aggregation against the truth, and a few annotators against the rest, beside the peers.

Usage: python tests/benchmarks/aggregation_accuracy.py [genre] [sonyc] [known] [nhs]
"""

import sys
import warnings

import earmark as em
import pandas as pd
from aggregation_peers import fit_crowd_kit, fit_mirt
from earmark.evaluation.aggregation.baselines import (
    compute_binary_vote,
    compute_mean_answers,
    compute_simple_scores,
)
from earmark.evaluation.aggregation.label_quality import compute_item_quality, get_fitted_scores, get_true_answers
from earmark.evaluation.aggregation.paired_differences import bootstrap_mean
from earmark.evaluation.aggregation.sampling import rank_annotators_randomly
from earmark.evaluation.tagging.metrics import compute_brier_score, compute_ranking_metrics
from earmark.irt.aggregate import FitWarning
from earmark.workbook import open_run

NHS_REPLICATES = 100
NHS_ANNOTATORS = 3
MIRT_REPLICATES = 20
MIRT_QUESTIONS = {"like", "vibrato"}
KNOWN_REPLICATES = 5
KNOWN_CLIPS = 100


def print_table(title, table):
    print(f"\n{title}\n{table.round(4).to_string()}", flush=True)


def evaluate_genre():
    run = open_run("genre")
    (answers,) = run.load_annotations()
    estimates = {"vote": compute_mean_answers(answers), **fit_crowd_kit(answers)}
    estimates |= {model: get_fitted_scores(em.aggregate(answers, model=model), answers) for model in ("paper", "auto")}
    truth = get_true_answers(run.load_table("truth"), answers).loc[estimates["vote"].index]
    rows = {}
    for name, estimate in estimates.items():
        probabilities = estimate.loc[truth.index]
        rows[name] = {
            "accuracy": compute_item_quality(probabilities, truth).mean(),
            "Brier": truth.shape[1] * compute_brier_score(truth, probabilities),
            "AUC": compute_ranking_metrics(truth, probabilities)["AUC"].mean(),
        }
    print_table(f"genre, {len(truth)} songs", pd.DataFrame(rows).T)


def fit_tag_probabilities(tags, **options):
    return em.aggregate(tags, **options).scores.pivot(index="item", columns="question", values="probability")


def compute_tag_metrics(estimate, truth):
    true_tags = truth.pivot(index="item", columns="question", values="answer").astype(float)
    probabilities = estimate.loc[true_tags.index, true_tags.columns]
    return {
        "AUC": compute_ranking_metrics(true_tags, probabilities)["AUC"].mean(),
        "accuracy": 1 - (true_tags - compute_binary_vote(probabilities)).abs().mean().mean(),
        "Brier": compute_brier_score(true_tags, probabilities),
    }


def evaluate_sonyc():
    run = open_run("sonyc")
    (tags,) = run.load_annotations()
    peers = {tag: fit_crowd_kit(tags.only(tag)) for tag in tags.questions}
    estimates = {"vote": compute_simple_scores(tags).pivot(index="item", columns="question", values="mean")}
    for name in peers[tags.questions[0]]:
        estimates[name] = pd.DataFrame({tag: results[name][1] for tag, results in peers.items()})
    estimates |= {model: fit_tag_probabilities(tags, model=model) for model in ("paper", "auto")}
    rows = {name: compute_tag_metrics(estimate, run.load_table("truth")) for name, estimate in estimates.items()}
    print_table("sonyc", pd.DataFrame(rows).T)


def evaluate_known():
    run = open_run("sonyc")
    (tags,) = run.load_annotations()
    truth = run.load_table("truth")
    rows = []
    for seed in range(KNOWN_REPLICATES):
        known_items = truth["item"].drop_duplicates().sort_values().sample(KNOWN_CLIPS, random_state=seed)
        is_known = truth["item"].isin(known_items)
        rows.append(compute_tag_metrics(fit_tag_probabilities(tags, known=truth[is_known]), truth[~is_known]))
    print_table(f"sonyc, auto with {KNOWN_CLIPS} known clips, on the others; a row per draw", pd.DataFrame(rows))


def evaluate_nhs_question(answers):
    """Return the mean correlations of a few annotators' scores with the mean of the rest, and their differences."""
    (question,) = answers.questions
    subsets = []
    references = []
    rows = []
    for seed in range(NHS_REPLICATES):
        is_kept = rank_annotators_randomly(answers, seed) < NHS_ANNOTATORS
        subsets.append(answers.where(is_kept))
        references.append(compute_mean_answers(answers.where(~is_kept))[0])
        scores = em.aggregate(subsets[-1], seed=seed).scores.merge(compute_simple_scores(subsets[-1])).set_index("item")
        rows.append(scores[["mean", "z-scored mean", "theta", "expected"]].corrwith(references[-1]))
    correlations = pd.DataFrame(rows)
    summary = correlations.mean().to_dict()
    for column in ("theta", "expected"):
        difference, lower, upper = bootstrap_mean(correlations[column] - correlations["mean"])
        summary |= {f"{column} - mean": difference, f"{column} low": lower, f"{column} high": upper}
    if question in MIRT_QUESTIONS and (thetas := fit_mirt(subsets[:MIRT_REPLICATES])):
        mirt = pd.Series([theta.corr(reference) for theta, reference in zip(thetas, references, strict=False)])
        difference, lower, upper = bootstrap_mean(correlations["theta"] - mirt)
        print(
            f"{question}, {MIRT_REPLICATES} draws: mirt {mirt.mean():.3f}; "
            f"theta - mirt {difference:.3f} ({lower:.3f} to {upper:.3f})",
            flush=True,
        )
    return summary


def evaluate_nhs():
    tables = [table for table in open_run("nhs").load_annotations() if table.kind != "class"]
    rows = {question: evaluate_nhs_question(table.only(question)) for table in tables for question in table.questions}
    title = (
        f"nhs: correlation of {NHS_ANNOTATORS} annotators per song with the mean of the rest, {NHS_REPLICATES} draws"
    )
    print_table(title, pd.DataFrame(rows).T)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FitWarning)
    benchmarks = {"genre": evaluate_genre, "sonyc": evaluate_sonyc, "known": evaluate_known, "nhs": evaluate_nhs}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
