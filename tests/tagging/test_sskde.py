import numpy as np
import pytest
from earmark.tagging.semicca import SemiCCA
from earmark.tagging.sskde import SSKDE
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

Z = np.array([[0], [1], [3], [1.5], [2.5]])
Y = np.array([0.9, 0.1, 0.3, np.nan, np.nan])


@pytest.mark.parametrize("neighbor_count", [None, 15])
def test_the_worked_example(neighbor_count):
    distributions = SSKDE(0.8, mu=1, neighbor_count=neighbor_count).fit(Z, Y).label_distributions_
    np.testing.assert_allclose(distributions[:, 0], [0.9, 0.1, 0.3, 0.252455, 0.264594], atol=1e-6)


@given(st.integers(0, 99), st.floats(0.8, 3))
def test_the_linear_solve_is_the_limit_of_the_iteration_with_self_loops(seed, gamma):
    rng = np.random.default_rng(seed)
    z = rng.random((20, 2)) * 3
    tagged = rng.permutation(20) < 8
    y = np.where(tagged[:, None], rng.random((20, 3)), np.nan)
    transitions = np.exp(-cdist(z, z, "sqeuclidean") / (2 * gamma**2))
    transitions /= transitions.sum(axis=1, keepdims=True)
    expected = np.zeros((20, 3))
    for _ in range(1000):
        expected = transitions @ expected
        expected[tagged] = y[tagged]
    np.testing.assert_allclose(SSKDE(gamma, mu=1).fit(z, y).label_distributions_, expected, atol=1e-6)


def test_a_disconnected_cluster_gets_the_frequencies():
    sskde = SSKDE(mu=1).fit([[0], [1], [3], [1000], [1000.1]], Y)
    np.testing.assert_allclose(sskde.label_distributions_[3:], np.nanmean(Y), atol=1e-5)


def test_mu_smooths_toward_the_frequency():
    np.testing.assert_allclose(SSKDE(mu=0.8).fit(Z[:4], [1, 0, 0, 0]).label_distributions_[:2, 0], [0.85, 0.05])


def test_a_distant_query_takes_the_tags_of_its_nearest_clip():
    np.testing.assert_allclose(SSKDE(mu=1).fit(Z[:3], Y[:3]).predict_proba([[-1e4], [1e4]]), [[0.9], [0.3]])


def test_a_query_requires_its_tags_on_one_clip():
    # Around 0 the two tags are each on half of the clips, and around 10 they are on the same half.
    sskde = SSKDE(gamma=1, mu=1).fit([[0], [0], [10], [10]], [[1, 0], [0, 1], [1, 1], [0, 0]])
    np.testing.assert_allclose(sskde.predict_proba([[0], [10]]), 0.5)
    np.testing.assert_allclose(sskde.score_query([[0], [10]], [0, 1]), [0, 0.5], atol=1e-12)


def test_the_literal_ranking_is_the_joint_density():
    f = np.random.default_rng(0).random((5, 3))
    kernel = np.exp(-cdist(Z, Z, "sqeuclidean") / (2 * 0.8**2))
    joint = kernel @ (f[:, 0] * (1 - f[:, 1]) * f[:, 2]) / 5
    np.testing.assert_allclose(SSKDE(0.8, mu=1).fit(Z, f).score_query(Z, [0, 2], literal=True), np.log(joint))


def test_a_cloned_pipeline_of_semicca_and_sskde_equals_the_two_steps():
    z = SemiCCA(beta=0.9).fit(Z, Y).transform(Z)
    pipeline = clone(make_pipeline(SemiCCA(beta=0.9), SSKDE(gamma=0.3))).fit(Z, Y)
    np.testing.assert_allclose(pipeline.predict_proba(Z), SSKDE(gamma=0.3).fit(z, Y).predict_proba(z))
