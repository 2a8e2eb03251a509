"""Unfamiliar clips, tags that were not learned, and cues."""

from dataclasses import replace

import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.features.extractor import Extractor
from earmark.tagging.block_holdout import compute_block_holdout_scores
from earmark.tagging.clip_features import ClipFeatures
from earmark.tagging.extraction import FeaturePipeline
from earmark.tagging.inputs import read_training_inputs
from earmark.tagging.kernel_ridge import fit_kernel_ridge
from earmark.tagging.training import train_tagger
from earmark.tagging.training_set import TrainingSet
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import roc_auc_score


def test_clips_of_unseen_classes_get_no_confident_class(make_clusters):
    x, classes = make_clusters(30, 30)
    test_x, test_classes = make_clusters(30, 20, seed=1)
    unseen = test_classes >= 5
    tagger = em.Tagger().fit(x[classes < 5], pd.get_dummies(classes[classes < 5]))
    probabilities = tagger.predict_proba(test_x)
    assigned = tagger.predict(test_x).sum(axis=1)
    assert (probabilities[unseen].max(axis=1) > 0.9).mean() < 0.03
    assert (probabilities.idxmax(axis=1) == test_classes)[~unseen].mean() > 0.98
    assert assigned[unseen].mean() < 0.2 and assigned[~unseen].mean() >= 0.9
    assert roc_auc_score(unseen, tagger.score_novelty(test_x)) > 0.98
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("recipe", ["default", "sscde"])
def test_an_outlier_gets_the_frequencies_and_no_tag(make_clusters, recipe):
    x, classes = make_clusters(4, 20)
    tags = pd.DataFrame({"frequent": classes > 0, "rare": classes == 1})
    tagger = em.Tagger(recipe).fit(x, tags)
    outlier = np.full((1, 40), -30)
    np.testing.assert_allclose(tagger.predict_proba(outlier), [[0.75, 0.25]], atol=0.01)
    assert not tagger.predict(outlier).any(axis=None)
    assert tagger.score_novelty(outlier).item() > 0.99 > 0.01 > tagger.score_novelty(x).max()


@pytest.mark.parametrize("recipe", ["default", "sscde", "paper"])
def test_two_classes_are_never_assigned_together(make_clusters, recipe):
    x, classes = make_clusters(3, 30, separation=0.25)
    assert em.Tagger(recipe).fit(x, pd.get_dummies(classes)).predict(x[1:] / 2 + x[:-1] / 2).sum(axis=1).max() == 1


@pytest.mark.parametrize("seed", range(3))
def test_an_unlearned_tag_is_assigned_only_if_nearly_every_clip_has_it(make_clusters, seed):
    x, classes = make_clusters(2, 60, seed)
    random = np.random.default_rng(seed).permutation(120)
    tags = pd.DataFrame({"learned": classes, "random": random < 60, "ubiquitous": random > 2})
    shares = em.Tagger().fit(x, tags).predict(make_clusters(2, 100, seed=9)[0]).mean()
    assert shares["learned"] == pytest.approx(0.5, abs=0.02) and shares["random"] < 0.55 and shares["ubiquitous"] > 0.9


def test_only_the_tags_that_a_cue_predicts_use_it(make_clusters):
    x, classes = make_clusters(2, 100, separation=0.3)
    rng = np.random.default_rng(0)
    tags = pd.DataFrame({"timbre": classes, "quiet": rng.random(200) < 0.5})
    cues = {"level": rng.normal(size=(200, 2)) - 6 * tags[["quiet"]].to_numpy(), "other": rng.normal(size=(200, 3))}
    features = ClipFeatures(x, cues)
    inputs = read_training_inputs(x[:120], tags[:120], None, None)
    pipeline = FeaturePipeline(Extractor(), None, None)
    state, _ = train_tagger(em.Tagger().get_params(), inputs, pipeline, features[:120])
    assert state.cue_model.weights[:, 0].tolist() == [1, 0, 0]
    assert roc_auc_score(tags["quiet"][120:], state.predict(features[120:]).probabilities[:, 1]) > 0.99
    unhelpful = replace(features, cues={"other": cues["other"]})
    assert train_tagger(em.Tagger().get_params(), inputs, pipeline, unhelpful[:120])[0].cue_model is None


def test_block_holdout_scores_equal_refitting_with_scikit_learn(make_clusters):
    x, classes = make_clusters(3, 12)
    model, subset, *_ = fit_kernel_ridge(TrainingSet.from_tags(x, np.eye(3)[classes]))
    distances = model.landmarks.compute_pairwise_distances(np.arange(36))
    kernel = np.exp(-model.gamma * distances)
    kept = subset.y[:, 0] == 0
    mean = subset.y[kept].mean(axis=0)
    peer = KernelRidge(alpha=model.alpha, kernel="precomputed").fit(kernel[kept][:, kept], subset.y[kept] - mean)
    actual = compute_block_holdout_scores(model, subset, distances, subset.y.argmax(axis=1))[~kept]
    np.testing.assert_allclose(actual, peer.predict(kernel[~kept][:, kept]) + mean - subset.frequencies, atol=2e-3)
