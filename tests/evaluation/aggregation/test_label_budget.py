from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from earmark.datasets.simulated_annotators import simulate_ratings, simulate_tags
from earmark.evaluation.aggregation import evaluate_label_budget, evaluate_training_labels

ITEMS = pd.Index([f"{index:03d}" for index in range(120)])
FEATURES = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 4)), ITEMS)
THETA = (FEATURES.sum(axis=1) / 2.2 + np.random.default_rng(1).normal(0, 0.4, 120)).to_frame("q")
RATINGS = simulate_ratings(THETA, list("ABCDE"), levels=4)


def test_audio_saves_annotators():
    budget = evaluate_label_budget(RATINGS, FEATURES, annotator_counts=(0, 1, 2)).set_index(["annotators", "method"])
    assert budget.loc[(1, "model with audio"), "quality"] > budget.loc[(2, "mean"), "quality"]
    assert budget.loc[(1, "model with audio"), "gain_lower"] > 0
    assert budget.loc[0].index.tolist() == ["model with audio"]


def test_no_annotator_is_both_kept_and_in_the_reference_even_with_repeated_trials():
    noise = simulate_ratings(THETA * 0, list("ABC"), levels=4)
    repeated = replace(noise, table=pd.concat([noise.table] * 2, ignore_index=True))
    budget = evaluate_label_budget(repeated, FEATURES)
    assert budget["annotators"].max() == 2
    assert budget["quality"].max() < 0.2


def test_groups_keep_near_duplicates_out_of_the_test():
    group_idx = np.arange(120) // 4
    rng = np.random.default_rng(0)
    ratings = simulate_ratings(pd.DataFrame({"q": rng.normal(size=30)[group_idx]}, ITEMS), list("ABC"), levels=4)
    features = rng.normal(size=(30, 60))[group_idx]
    leaked = evaluate_training_labels([ratings], features, ITEMS)
    grouped = evaluate_training_labels([ratings], features, ITEMS, groups=pd.Series(group_idx, ITEMS))
    assert grouped["value"].max() < 0.45 < leaked["value"].min()


def test_a_test_fold_needs_only_a_truth():
    truth = pd.DataFrame({"item": ITEMS[:40], "question": "q", "theta": THETA["q"].to_numpy()[:40]})
    folds = pd.Series("test", ITEMS[:40]).reindex(ITEMS)
    answers = RATINGS.where(RATINGS.table["item"] >= ITEMS[40])
    assert (
        evaluate_training_labels([answers], FEATURES.to_numpy(), ITEMS, truth=truth, folds=folds)["value"].min() > 0.8
    )


@pytest.mark.parametrize(
    "answers", [RATINGS, simulate_tags(THETA, [list("ABC")], prevalence=0.4)], ids=["rating", "tag"]
)
def test_every_label_trains_and_useless_features_do_not(answers):
    useful = evaluate_training_labels([answers], FEATURES.to_numpy(), ITEMS, split_count=5)
    useless = evaluate_training_labels([answers], FEATURES.to_numpy()[::-1], ITEMS, split_count=5)
    assert len(useful) >= 4
    assert useful["value"].min() > 0.55
    assert useless["value"].max() < 0.25
