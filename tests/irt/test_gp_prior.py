import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.irt import gp_prior
from earmark.irt.gp_prior import NystroemKernel, predict_leave_one_out
from earmark.irt.label_probability import compute_class_probability
from earmark.irt.response_data import split_questions
from scipy.special import softmax

GRID = np.linspace(-5, 5, 101)


def predict_items(features, means):
    """The first items are labelled, each with a posterior SD of one half."""
    labelled_idx = np.arange(len(means))
    posterior = softmax(-2 * (GRID - means[:, None]) ** 2, axis=1)
    kernel = NystroemKernel.from_features(features, labelled_idx)
    return predict_leave_one_out(kernel, posterior, GRID[:, None], labelled_idx)


def test_predictions_equal_a_regression_refitted_without_the_item(monkeypatch):
    monkeypatch.setattr(gp_prior, "RIDGE_ALPHAS", np.array([0.3]))
    monkeypatch.setattr(gp_prior, "FAMILIAR_SHARE", 1)
    rng = np.random.default_rng(0)
    features = rng.normal(size=(25, 8))
    means = rng.normal(size=25)
    kernel = NystroemKernel.from_features(features, np.arange(25))
    K = kernel.matrix[:, np.argsort(kernel.landmark_idx)]
    variance = 0.25 + means.var()
    reliability = 1 - 0.25 / variance
    y = (means - means.mean()) / np.sqrt(variance) / reliability
    expected = [
        K[i, others] @ np.linalg.solve(K[np.ix_(others, others)] + 0.3 / reliability * np.eye(24), y[others])
        for i, others in enumerate(~np.eye(25, dtype=bool))
    ]
    prediction = predict_items(features, means)
    np.testing.assert_allclose(prediction.mean[:, 0] / (1 - prediction.variance), expected, atol=2e-3)


@pytest.mark.parametrize("landmark_count", [30, 1024])
def test_features_that_only_identify_the_items_leak_nothing(monkeypatch, landmark_count):
    monkeypatch.setattr(gp_prior, "MAX_LANDMARKS", landmark_count)
    rng = np.random.default_rng(1)
    assert np.abs(predict_items(rng.normal(size=(100, 2000)), rng.normal(size=100)).mean).max() < 0.15


def test_item_of_a_new_cluster_has_a_larger_variance():
    rng = np.random.default_rng(2)
    centers = rng.normal(size=(12, 20))
    cluster = np.r_[np.arange(100) % 10, 0, 1, 10, 11]
    features = centers[cluster] + rng.normal(0, 0.05, (104, 20))
    prediction = predict_items(features, rng.normal(size=10)[cluster[:100]] + rng.normal(0, 0.3, 100))
    assert prediction.variance[102:].min() > 3 * prediction.variance[100:102].max()


def test_item_prior_can_overrule_a_unanimous_panel():
    table = pd.DataFrame(0, pd.Index(["a", "b"], name="item"), list("ABCDE"))
    (data,) = split_questions(em.read_annotations(table, layout="wide"))
    responses = np.tile([[0.9, 0.1], [0.1, 0.9]], (5, 1, 1))
    prior = np.array([[0.999, 0.001], [0.001, 0.999]])
    posterior = softmax(np.log(prior) + 5 * np.log([0.9, 0.1]), axis=1)
    probability = compute_class_probability(data, posterior, prior, responses)
    assert posterior[1, 0] > 0.98
    assert probability[0, 0] > 0.99
    assert probability[1, 0] < 0.5
