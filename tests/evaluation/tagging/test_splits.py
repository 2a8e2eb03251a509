from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from earmark import InputError, Tagger
from earmark.evaluation.tagging import (
    compare_methods,
    evaluate_baseline,
    evaluate_paper_method,
    evaluate_tagger,
    make_splits,
)
from earmark.workbook import open_run
from hypothesis import given
from hypothesis import strategies as st

GAMMAS = (0.2, 0.8, 3.2)


def make_clips(clip_count=120, untagged_count=20):
    features = np.random.default_rng(0).normal(size=(clip_count, 5))
    tags = pd.DataFrame(features[:, :3] > 0.5, columns=["a", "b", "c"]).astype(float)
    tags.iloc[clip_count - untagged_count :] = np.nan
    return features, tags


@given(st.integers(0, 99), st.integers(20, 60))
def test_no_group_crosses_a_split_and_each_tagged_clip_is_tested_once(seed, group_count):
    groups = pd.Series(np.random.default_rng(seed).integers(group_count, size=120))
    features, tags = make_clips()
    splits = make_splits(features, tags, groups=groups, split_count=5, seed=seed)
    assert sorted(item for split in splits for item in split.truth.index) == list(range(100))
    for split in splits:
        assert set(groups[split.tags.index]).isdisjoint(groups[split.truth.index])
        np.testing.assert_array_equal(split.test, features[split.truth.index])


def test_given_folds_are_kept_and_clips_without_one_are_never_tested():
    splits = make_splits(*make_clips(), folds=pd.Series(["x"] * 30 + ["y"] * 30 + [None] * 60))
    assert {split.name: split.truth.index.tolist() for split in splits} == {"x": [*range(30)], "y": [*range(30, 60)]}


def test_labels_are_matched_to_paths_by_name():
    tags = make_clips()[1].rename(lambda row: f"clip{row}")
    paths = sorted(f"audio/{item}.wav" for item in tags.index)
    folds = pd.Series(["x"] * 30 + ["y"] * 90, tags.index)
    groups = pd.Series(np.arange(120) // 10, tags.index)
    (split,) = make_splits(paths, tags, folds=folds[::-1], groups=groups[::-1], split_count=1)
    assert [path.stem for path in split.test] == split.truth.index.tolist() == sorted(tags.index[:30])
    assert split.test_group_count == 3


def test_a_partly_known_tag_whose_only_negative_is_tested_can_be_evaluated():
    features, tags = make_clips()
    tags["partial"] = pd.Series([0] + [1] * 20)
    predictions = evaluate_tagger(make_splits(features, tags, split_count=5), Tagger())
    assert predictions.compute_tag_metrics().loc["a", "AUC"] > 0.9


@pytest.mark.parametrize(
    ("clip_count", "folds", "message"),
    [
        (24, None, "at least five tagged clips"),
        (120, pd.Series(["all"] * 120), "fold 'all' leaves too few"),
        (120, pd.Series([None] * 120), "No tagged clip has a fold"),
    ],
)
def test_clips_that_cannot_be_split_are_refused(clip_count, folds, message):
    with pytest.raises(InputError, match=message):
        make_splits(*make_clips(clip_count), folds=folds)


def test_masked_labels_are_nested():
    (split,) = make_splits(*make_clips(), split_count=1)
    half = split.mask_labels(0.5).is_tagged
    quarter = split.mask_labels(0.25).is_tagged
    assert (split.is_tagged.sum(), half.sum(), quarter.sum()) == (80, 40, 20)
    assert half[quarter].all()
    assert len(split.mask_labels(0.5).drop_untagged().train) == 40


def test_max_clips_samples_whole_rows_and_prefers_tagged_clips():
    features, tags = make_clips()
    splits = make_splits(features, tags, max_clips=15)
    assert [(split.is_tagged.sum(), len(split.tags), len(split.truth)) for split in splits] == [(15, 15, 5)] * 3
    for split, full_split in zip(splits, make_splits(features, tags), strict=True):
        assert set(split.tags.index) < set(full_split.tags.index)
        assert set(split.truth.index) < set(full_split.truth.index)
        np.testing.assert_array_equal(np.r_[split.train, split.test], features[[*split.tags.index, *split.truth.index]])


@pytest.mark.parametrize(
    "evaluate",
    [
        evaluate_paper_method,
        partial(evaluate_paper_method, gamma=GAMMAS),
        partial(evaluate_baseline, name="random forest"),
        partial(evaluate_tagger, tagger=Tagger()),
    ],
)
def test_methods_learn_and_never_read_the_test_labels(evaluate):
    (split,) = make_splits(*make_clips(), split_count=1)
    predictions = evaluate([split])
    with_inverted_truth = evaluate([replace(split, truth=1 - split.truth)])
    metrics = predictions.compute_metrics()
    assert metrics["AUC"] > 0.9
    assert metrics["F"] > evaluate_baseline([split], "tag frequency").compute_metrics()["F"]
    np.testing.assert_allclose(predictions.scores, with_inverted_truth.scores)
    np.testing.assert_array_equal(predictions.assigned, with_inverted_truth.assigned)


def test_the_chosen_gamma_is_one_of_the_candidates():
    splits = make_splits(*make_clips(), split_count=1)
    chosen = evaluate_paper_method(splits, gamma=GAMMAS).scores
    assert sum(np.allclose(chosen, evaluate_paper_method(splits, gamma=gamma).scores) for gamma in GAMMAS) == 1


def test_gains_are_paired_and_judged_by_their_interval():
    splits = make_splits(*make_clips())
    predictions = {"paper": evaluate_paper_method(splits), "baseline": evaluate_baseline(splits, "tag frequency")}
    table = compare_methods(predictions, [("paper", "baseline"), ("baseline", "paper"), ("paper", "paper")])
    assert table["verdict"].tolist() == ["better", "worse", "no clear difference"]
    assert table.loc["paper over paper", ["gain", "lower", "upper"]].tolist() == [0, 0, 0]
    expected_gain = predictions["paper"].compute_metrics()["F"] - predictions["baseline"].compute_metrics()["F"]
    assert table.loc["paper over baseline", "gain"] == pytest.approx(expected_gain)
    by_split = predictions["paper"].compute_split_metrics().unstack()
    assert by_split.index.tolist() == ["1", "2", "3"]
    assert (by_split["best F"] >= by_split["F"]).all()


def test_methods_tested_on_different_clips_are_not_compared():
    predictions = {split.name: evaluate_baseline([split], "tag frequency") for split in make_splits(*make_clips())}
    with pytest.raises(InputError, match="different clips"):
        compare_methods(predictions, [("1", "2")])


def test_precision_at_recall_follows_the_ranking():
    (split,) = make_splits(*make_clips(25, 5), split_count=1)
    split = replace(split, truth=pd.DataFrame({"dog": [1.0, 0, 1, 0]}))
    predictions = split.make_predictions([[0.9], [0.6], [0.4], [0.1]], np.zeros((4, 1)))
    np.testing.assert_allclose(predictions.compute_precision_at_recall(np.array([0.1, 0.5, 1])), [1, 1, 2 / 3])


def test_audio_methods_learn_the_simulated_tags(small_study, tmp_path):
    clips = open_run(small_study, tmp_path).load_clips()
    splits = make_splits(clips.source, clips.tags, split_count=2)
    histograms = [split.extract_histograms(codewords=32, frames_per_clip=50) for split in splits]
    for predictions in (
        evaluate_baseline(splits, "H-GMM"),
        evaluate_baseline(splits, "random forest"),
        evaluate_paper_method(histograms),
    ):
        assert predictions.compute_split_metrics()[:, "AUC"].mean() > 0.58
