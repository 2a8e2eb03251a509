"""Calibration, decision thresholds, and the folds that both are fitted on."""

import numpy as np
import pytest
from earmark.tagging.calibration import fit_calibration
from earmark.tagging.thresholds import choose_pooled_threshold, choose_thresholds, compute_aucs, compute_pooled_prf
from earmark.tagging.training_set import TrainingSet, assign_group_folds
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score


def test_calibration_recovers_known_probabilities():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4000, 3))
    expected = expit(scores * [1, 2, 3] + [-2, 0, 1])
    calibration, _ = fit_calibration(TrainingSet.from_tags(scores, 1.0 * (rng.random(scores.shape) < expected)), scores)
    assert np.abs(calibration.compute_probabilities(scores) - expected).mean() < 0.015


def test_the_pooled_threshold_maximizes_f_over_the_known_pairs():
    truth = np.array([[1, 0], [1, np.nan], [0, 0.6], [0, 0]])
    scores = np.array([[0.9, 0.8], [0.7, 0.99], [0.2, 0.4], [0.1, 0.1]])
    assert choose_pooled_threshold(truth, scores) == pytest.approx(0.3)
    assert compute_pooled_prf(truth, scores >= 0.3) == pytest.approx((3 / 4, 1, 6 / 7))
    assert choose_pooled_threshold(0 * truth, scores) == np.inf


def test_aucs_equal_scikit_learn_on_the_known_cells():
    rng = np.random.default_rng(0)
    truth = rng.choice([0, 1, np.nan], (50, 1))
    scores = rng.integers(5, size=(50, 1)) + np.nan_to_num(truth)
    known = ~np.isnan(truth)
    assert compute_aucs(truth, scores)[0].item() == pytest.approx(roc_auc_score(truth[known], scores[known]))


def test_only_a_tag_with_ten_positives_gets_its_own_threshold():
    truth = (np.arange(40)[:, None] < [20, 20, 2]).astype(float)
    scores = 0.3 * truth + [0, 0.5, 0]
    shared = choose_thresholds(truth, scores)
    per_tag = choose_thresholds(truth, scores, per_tag=True)
    assert len(set(shared)) == 1 and per_tag[2] == shared[2]
    assert ((scores >= per_tag) == truth)[:, :2].all() and not ((scores >= shared) == truth)[:, :2].all()


def test_a_tag_that_every_clip_has_survives_rounding():
    truth = np.c_[np.ones(20), np.arange(20) < 5]
    assert choose_thresholds(truth, truth, per_tag=True)[0] < 1 - 1e-12


@given(st.lists(st.integers(0, 15), min_size=1, max_size=60), st.integers(2, 5))
def test_folds_keep_groups_whole_and_are_balanced(groups, fold_count):
    folds = assign_group_folds(np.array(groups), fold_count, 0)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert np.ptp(np.bincount(folds, minlength=fold_count)) <= np.bincount(groups).max()
