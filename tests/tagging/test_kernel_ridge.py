"""The default recipe's model against scikit-learn, and the Nystroem approximation of both tuned recipes."""

import numpy as np
import pytest
from earmark.tagging import kernel_ridge, sscde
from earmark.tagging.kernel_ridge import fit_kernel_ridge
from earmark.tagging.pseudo_labels import assign_class_pseudo_labels
from earmark.tagging.training_set import TrainingSet
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import average_precision_score


def make_problem(count, seed=0):
    x = np.random.default_rng(seed).normal(size=(count, 8))
    return x, (x[:, :3] + x[:, 3:6] ** 2 > 1).astype(float)


def test_scores_and_held_out_scores_equal_scikit_learn_with_weights_per_tag():
    x, y = make_problem(120)
    test_x, _ = make_problem(30, seed=1)
    weights = np.random.default_rng(0).choice([0, 0.5, 2], y.shape, p=[0.1, 0.5, 0.4]) + np.array([0.1, 0, 0])
    model, subset, held_out_scores, _ = fit_kernel_ridge(TrainingSet.from_tags(x, y, weights=weights))
    kernel, test_kernel = (
        np.exp(-model.gamma * model.landmarks.compute_distances(rows)) for rows in (subset.x, test_x)
    )
    for tag in range(3):
        for rows, queries, actual in [
            (subset.tagged, test_kernel, model.compute_scores(test_x)),
            (subset.folds != 0, kernel[subset.folds == 0], held_out_scores[subset.folds == 0]),
        ]:
            kept = subset[rows]
            share = kept.weights.max(axis=1).sum() / subset.weights.max(axis=1).sum()
            peer = KernelRidge(alpha=share * model.alpha, kernel="precomputed")
            peer.fit(kernel[rows][:, rows], kept.y[:, tag] - kept.frequencies[tag], kept.weights[:, tag])
            assert np.allclose(peer.predict(queries[:, rows]), actual[:, tag], atol=0.02)


@pytest.mark.parametrize(("module", "fit_model"), [(kernel_ridge, fit_kernel_ridge), (sscde, sscde.fit_sscde)])
def test_few_landmarks_still_learn_from_all_clips(module, fit_model, monkeypatch):
    monkeypatch.setattr(module, "MAX_LANDMARKS", 100)
    x, y = make_problem(800)
    test_x, truth = make_problem(1500, seed=1)
    many, few = (fit_model(TrainingSet.from_tags(x[:count], y[:count]))[0] for count in (800, 100))
    assert len(many.landmarks.points) == 100
    precisions = [
        average_precision_score(truth, model.compute_scores(test_x), average="micro") for model in (many, few)
    ]
    assert precisions[0] > precisions[1] + 0.03


def test_untagged_clips_help_where_tags_follow_clusters():
    rng = np.random.default_rng(0)
    classes = np.arange(1200) % 6
    x = 0.3 * rng.normal(size=(6, 150))[classes] + rng.normal(size=(1200, 150))
    y = np.where(np.arange(1200)[:, None] < 48, np.eye(6)[classes], np.nan)
    models = [fit_kernel_ridge(TrainingSet.from_tags(x[:count], y[:count]))[0] for count in (400, 48)]
    accuracies = [np.mean(model.compute_scores(x[400:]).argmax(axis=1) == classes[400:]) for model in models]
    assert models[0].self_trained and accuracies[0] > accuracies[1] + 0.03


def test_an_untagged_training_clip_is_scored_no_more_confidently_than_a_new_one(make_clusters):
    x, classes = make_clusters(6, 120, separation=0.5)
    y = np.where(np.arange(360)[:, None] < 48, np.eye(6)[classes[:360]], np.nan)
    model = fit_kernel_ridge(TrainingSet.from_tags(x[:360], y)).model
    top_scores = model.compute_scores(x).max(axis=1)
    assert model.self_trained and top_scores[48:360].mean() == pytest.approx(top_scores[360:].mean(), rel=0.08)


@pytest.mark.parametrize("informative_block", ["learned", "pretrained"])
def test_the_pretrained_share_follows_the_held_out_clips(informative_block):
    x, y = make_problem(500)
    noise = np.random.default_rng(1).normal(size=(500, 8))
    x = np.c_[x, noise] if informative_block == "learned" else np.c_[noise, x]
    model = fit_kernel_ridge(TrainingSet.from_tags(x[:200], y[:200]), pretrained_count=8).model
    learned_weight, pretrained_weight = model.landmarks.feature_weights[[0, -1]]
    assert (pretrained_weight > learned_weight) == (informative_block == "pretrained")
    equal = fit_kernel_ridge(TrainingSet.from_tags(x[:200], y[:200])).model
    tuned, untuned = (average_precision_score(y[200:], each.compute_scores(x[200:])) for each in (model, equal))
    assert tuned > untuned + 0.02


@pytest.mark.parametrize(("counts", "expected"), [([5, 4, 6], [1 / 3] * 3), ([80, 15, 5], [0.79, 0.15, 0.06])])
def test_class_pseudo_labels_have_the_frequencies_that_the_labels_support(counts, expected):
    scores = np.random.default_rng(0).normal(size=(300, 3)) + np.array([0, 0, 1])
    labels = assign_class_pseudo_labels(scores, np.repeat(np.eye(3), counts, axis=0))
    np.testing.assert_allclose(labels.mean(axis=0), expected, atol=0.01)
    np.testing.assert_allclose(labels.sum(axis=1), 1)
