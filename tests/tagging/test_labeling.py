"""Suggested clips, label errors, embeddings and search by example."""

import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.tagging.suggestions import _select_greedily
from sklearn.preprocessing import normalize

every_recipe = pytest.mark.parametrize("recipe", ["default", "sscde", "paper"])


def test_a_first_batch_has_one_clip_of_every_cluster(make_clusters):
    x, classes = make_clusters(12, 10, separation=2)
    batch = em.Tagger().suggest_clips(x, 12)
    assert sorted(classes[batch.index]) == list(range(12)) and batch["priority"].is_monotonic_decreasing


@every_recipe
def test_suggestions_skip_tagged_clips_and_stop_when_none_is_left(make_clusters, recipe):
    x, classes = make_clusters(3, 10)
    tagger = em.Tagger(recipe).fit(x, pd.Series(classes).mask(np.arange(30) >= 18))
    assert sorted(tagger.suggest_clips(x, 100).index) == list(range(18, 30))
    assert tagger.suggest_clips(x[:18], 5).empty


def test_a_loaded_tagger_skips_tagged_clips(make_clusters, tmp_path):
    x, classes = make_clusters(3, 10)
    em.Tagger().fit(x[:18], classes[:18]).save(tmp_path / "tagger.npz")
    assert sorted(em.Tagger.load(tmp_path / "tagger.npz").suggest_clips(x, 100).index) == list(range(18, 30))


@pytest.mark.parametrize("several_tags", [False, True])
def test_suggestions_go_to_the_clusters_without_labels(make_clusters, several_tags):
    x, classes = make_clusters(6, 20, separation=2)
    tags = pd.DataFrame({"odd": classes % 2, "low": classes < 2}) if several_tags else pd.Series(classes)
    batch = (
        em.Tagger()
        .fit(x[classes < 4], tags[classes < 4])
        .suggest_clips(np.r_[x, make_clusters(6, 20, seed=1, separation=2)[0]], 2)
    )
    assert sorted(np.tile(classes, 2)[batch.index]) == [4, 5]


def test_the_incremental_gains_are_the_formula():
    rng = np.random.default_rng(0)
    embeddings, tagged = np.split(normalize(rng.normal(size=(33, 4))), [30])
    uncertainty = rng.uniform(0.1, 1, 30)
    chosen, priorities = _select_greedily(embeddings, tagged, uncertainty, 6)
    for step, row in enumerate(chosen):
        coverage = (embeddings @ np.r_[tagged, embeddings[chosen[:step]]].T).max(axis=1, initial=0)
        expected = uncertainty * (np.maximum(embeddings @ embeddings.T - coverage, 0) @ uncertainty) / 30
        assert (row, priorities[step]) == (expected.argmax(), pytest.approx(expected.max(), rel=1e-4))


@every_recipe
def test_changed_classes_rank_first_with_their_true_class(make_clusters, recipe):
    x, classes = make_clusters(4, 40)
    labels = pd.Series(classes, [f"clip {row}" for row in range(160)])
    labels.iloc[[5, 50, 99]] = (classes[[5, 50, 99]] + 1) % 4
    errors = em.Tagger(recipe).fit(x, labels).find_label_errors()
    assert len(errors) == 160 and errors["probability"].is_monotonic_increasing
    expected = {(f"clip {row}", labels.iloc[row], 1, classes[row]) for row in (5, 50, 99)}
    assert set(errors[["clip", "tag", "given", "suggested"]][:3].itertuples(index=False)) == expected


def test_missing_and_spurious_tags_rank_first_and_unknown_cells_are_left_out(make_clusters):
    x, classes = make_clusters(4, 30)
    tags = pd.DataFrame({"odd": classes % 2, "low": classes < 2}, dtype=float)
    tags.loc[1, "odd"] = 0
    tags.loc[2, "low"] = 1
    tags.loc[100:, "low"] = np.nan
    errors = em.Tagger().fit(x, tags).find_label_errors()
    assert set(errors[["clip", "tag", "given"]][:2].itertuples(index=False)) == {(1, "odd", 0), (2, "low", 1)}
    assert len(errors) == 220


@pytest.mark.parametrize("fitted", [False, True])
def test_similar_clips_are_the_query_and_then_its_cluster(make_clusters, fitted):
    x, classes = make_clusters(6, 15)
    features = pd.DataFrame(x, [f"clip {row}" for row in range(90)])
    tagger = em.Tagger().fit(features, classes) if fitted else em.Tagger()
    hits = tagger.find_similar(features.loc["clip 7"], features)
    assert hits.index[0] == "clip 7" and hits["score"].iloc[0] == pytest.approx(1)
    assert set(hits.index[:15]) == set(features.index[classes == 1])
    assert set(classes[tagger.find_similar(x[[0, 6]], x).index[:15]]) == {0}


def test_one_feature_ranks_by_value():
    assert em.Tagger().find_similar([4.5], [[0], [1], [2], [3], [5]]).index.tolist() == [4, 3, 2, 1, 0]


def test_embeddings_have_unit_length_keep_clusters_and_do_not_depend_on_the_batch(make_clusters):
    x, classes = make_clusters(4, 15, separation=2)
    tagger = em.Tagger().fit(x, classes)
    embeddings = tagger.transform(x)
    cosines = embeddings @ embeddings.T
    np.testing.assert_allclose(cosines.diagonal(), 1, atol=1e-5)
    assert (classes[np.argsort(-cosines)[:, 1]] == classes).mean() > 0.9
    np.testing.assert_allclose(tagger.transform(x[3:4]), embeddings[3:4], atol=1e-5)
