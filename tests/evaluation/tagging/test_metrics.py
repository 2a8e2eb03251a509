import numpy as np
import pandas as pd
import pytest
from earmark.datasets.printed import load_printed_table
from earmark.evaluation.tagging import choose_example_query, compute_event_metrics, metrics
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hmean
from sklearn import metrics as reference


def make_example(seed):
    """Scores have one decimal, so that many tie. Every tag has a positive and a negative clip."""
    rng = np.random.default_rng(seed)
    truth = np.r_[np.ones((1, 4)), np.zeros((1, 4)), rng.random((28, 4)) < 0.3]
    return truth, np.round(0.1 + 0.2 * truth + 0.6 * rng.random(truth.shape), 1)


def make_events(*rows):
    return pd.DataFrame(rows, columns=["file", "tag", "start_time", "end_time"])


def test_table_1_of_the_paper_is_consistent_with_pooled_f():
    table = load_printed_table("sscde_table1")
    np.testing.assert_allclose(hmean(table[["precision", "recall"]], axis=1), table["f"], atol=0.001)


@given(st.integers(0, 999))
def test_metrics_equal_those_of_scikit_learn(seed):
    truth, scores = make_example(seed)
    assigned = scores >= 0.5
    ranking = metrics.compute_ranking_metrics(truth, scores)
    pairs = [
        (metrics.compute_mean_f(truth, assigned, 0), reference.f1_score(truth, assigned, average="macro")),
        (
            metrics.compute_mean_f(truth, assigned, 1),
            reference.f1_score(truth, assigned, average="samples", zero_division=np.nan),
        ),
        (ranking["average precision"], reference.average_precision_score(truth, scores, average=None)),
        (ranking["AUC"], reference.roc_auc_score(truth, scores, average=None)),
        (metrics.compute_brier_score(truth, scores), reference.brier_score_loss(truth.ravel(), scores.ravel())),
        (metrics.compute_log_loss(truth, scores), reference.log_loss(truth.ravel(), scores.ravel())),
    ]
    for actual, expected in pairs:
        np.testing.assert_allclose(actual, expected)


@given(st.integers(0, 999))
def test_best_f_is_the_maximum_over_thresholds(seed):
    truth, scores = make_example(seed)
    expected = max(reference.f1_score(truth.ravel(), scores.ravel() >= threshold) for threshold in np.unique(scores))
    precision, recall, best_f = metrics.compute_best_prf(truth, scores)
    assert best_f == pytest.approx(expected) == hmean([precision, recall])


@pytest.mark.parametrize(
    "metric",
    [
        metrics.compute_best_f,
        metrics.compute_ranking_metrics,
        metrics.compute_top_tag_accuracy,
        metrics.compute_brier_score,
        metrics.compute_log_loss,
    ],
)
def test_unknown_cells_are_ignored(metric):
    truth, scores = make_example(0)
    padded = metric(np.r_[truth, np.full((30, 4), np.nan)], np.r_[scores, 1 - scores])
    np.testing.assert_allclose(padded, metric(truth, scores))


def test_precision_at_k_averages_over_ties_and_a_constant_tag_has_no_ranking():
    truth = pd.DataFrame({"tied": [1, 1, 0, 0, 0], "never": 0, "always": 1, "unknown": np.nan})
    table = metrics.compute_ranking_metrics(truth, np.tile([[9], [5], [5], [5], [1]], 4), k=2)
    assert table.loc["tied", "precision at 2"] == pytest.approx((1 + 1 / 3) / 2)
    assert table.iloc[1:].isna().all(axis=None)


def test_best_f_is_zero_without_a_positive_cell():
    assert metrics.compute_best_prf([0, 0], [0.1, 0.9]) == (0, 0, 0)


def test_accuracy_checks_the_top_tag():
    assert metrics.compute_top_tag_accuracy([[1, 0], [0, 1]], [[0.9, 0.1], [0.6, 0.4]]) == 0.5


def test_example_query_avoids_tags_that_every_clip_has():
    assigned = pd.DataFrame({"always": 1, "a": [1, 1, 0, 0], "b": [1, 0, 0, 0], "c": [0, 0, 1, 0]})
    assert choose_example_query(assigned) == ["a", "b"]
    assert choose_example_query(assigned[["always", "a", "c"]]) == ["a"]


def test_events_match_one_to_one_within_a_file_and_tag():
    truth = make_events(("a", "dog", 0, 4), ("a", "dog", 10, 12))
    halves = [("a", "dog", 0, 2), ("a", "dog", 2, 4)]
    mismatches = [("b", "dog", 10, 12), ("a", "cat", 10, 12), ("a", "dog", 11.5, 14)]
    result = compute_event_metrics(truth, make_events(*halves, *mismatches))
    assert result.to_dict() == pytest.approx({"precision": 1 / 5, "recall": 1 / 2, "F": 2 / 7})


def test_event_f_is_one_for_the_truth_and_zero_for_no_detection():
    truth = make_events(("a", "dog", 0, 4), ("a", "dog", 3, 6))
    assert compute_event_metrics(truth, truth)["F"] == 1
    assert compute_event_metrics(truth, make_events())["F"] == 0
