import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.irt.joint.answer_matrix import AnswerMatrix
from earmark.irt.joint.covariances import Covariances
from earmark.irt.joint.item_posterior import AnnotatorParameters, ItemModel

QUESTIONS = list("pqrs")


def sample_correlated(rng, shape, correlation):
    return np.sqrt(correlation) * rng.normal(size=(*shape, 1)) + np.sqrt(1 - correlation) * rng.normal(size=(*shape, 4))


def simulate_ratings(item_correlation, halo):
    rng = np.random.default_rng(0)
    trait = sample_correlated(rng, (300,), item_correlation)
    answers = (4 + 0.9 * trait[:, None] + 0.9 * sample_correlated(rng, (300, 3), halo)).round().clip(1, 7)
    item_idx, annotator_idx = np.indices((300, 3)).reshape(2, -1)
    table = pd.DataFrame(answers.reshape(-1, 4), columns=QUESTIONS).assign(item=item_idx + 100, annotator=annotator_idx)
    return em.read_annotations(table, value=QUESTIONS, scale=(1, 7)), 4 + 0.9 * trait


def compute_rmse(fit, truth):
    return np.sqrt(np.mean((fit.scores.pivot(index="item", columns="question", values="expected") - truth) ** 2))


def test_correlated_questions_inform_each_other():
    ratings, truth = simulate_ratings(item_correlation=0.85, halo=0)
    fit = em.aggregate(ratings, joint=True)
    assert compute_rmse(fit, truth) < 0.88 * compute_rmse(em.aggregate(ratings), truth)
    assert set(fit.scores["informed_by"]) == {"other questions"}
    assert fit.question_correlations["item_correlation"].mean() == pytest.approx(0.85, abs=0.07)
    assert fit.factors["factor"].unique().tolist() == [1]


def test_halo_is_kept_apart_from_what_the_items_share():
    correlations = em.aggregate(simulate_ratings(item_correlation=0, halo=0.7)[0], joint=True).question_correlations
    assert correlations["item_correlation"].mean() == pytest.approx(0, abs=0.12)
    assert correlations["residual_correlation"].mean() == pytest.approx(0.63, abs=0.08)  # Rounding adds noise.


def test_posterior_equals_gaussian_conditioning_with_missing_answers():
    rng = np.random.default_rng(1)
    item, residual = (root @ root.T + np.eye(3) for root in rng.normal(size=(2, 3, 3)))
    is_observed = np.array([[1.0, 1, 0], [0, 1, 1]])
    values = rng.normal(size=(2, 3)) * is_observed
    answers = AnswerMatrix(
        pd.Index(["a"]), pd.Index(list("pqr")), np.zeros(2, int), np.arange(2), values, is_observed, np.ones(3)
    )
    slope, weight = np.array([[0.8, 1.3], [2.0, 0.5]])
    mean, covariance = ItemModel(answers, Covariances(item, residual)).compute_posterior(
        AnnotatorParameters(slope, weight)
    )

    kept = is_observed.ravel() > 0
    cross = np.kron(slope, item)[:, kept]
    total = (np.kron(np.outer(slope, slope), item) + np.kron(np.diag(1 / weight), residual))[np.ix_(kept, kept)]
    np.testing.assert_allclose(mean[0], cross @ np.linalg.solve(total, values.ravel()[kept]))
    np.testing.assert_allclose(covariance[0], item - cross @ np.linalg.solve(total, cross.T))


def test_one_question_is_refused():
    with pytest.raises(em.InputError, match="from 2 to"):
        em.aggregate(simulate_ratings(0, 0)[0].only("p"), joint=True)
