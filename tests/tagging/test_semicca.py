import numpy as np
import pytest
from earmark.tagging.semicca import SemiCCA
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg
from sklearn.cross_decomposition import CCA
from sklearn.decomposition import PCA


def make_views(n=200, features=6, tags=3, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n, 3)) * [2, 1, 0.5]
    return [(z @ rng.normal(size=(3, size)) + rng.normal(size=(n, size))) / 8 + 3 for size in (features, tags)]


def mask_rows(y, tagged):
    return np.where(tagged[:, None], y, np.nan)


def compute_cosines(a, b):
    return np.abs((a * b).sum(axis=0)) / np.linalg.norm(a, axis=0) / np.linalg.norm(b, axis=0)


def test_beta_one_is_scikit_learns_cca():
    x, y = make_views()
    semicca = SemiCCA(beta=1, ridge=0).fit(x, y)
    peer = CCA(3, scale=False, tol=1e-14, max_iter=5000).fit(x, y)
    np.testing.assert_allclose(compute_cosines(semicca.x_weights_, peer.x_rotations_), 1, atol=1e-6)
    np.testing.assert_allclose(compute_cosines(semicca.y_weights_, peer.y_rotations_), 1, atol=1e-6)
    u, v = peer.transform(x, y)
    np.testing.assert_allclose(semicca.eigenvalues_, compute_cosines(u, v), atol=1e-6)


def test_beta_zero_is_pca_of_all_features_and_of_the_tags():
    x, y = make_views(features=6, tags=6)
    tagged = np.arange(200) < 80
    semicca = SemiCCA(beta=0).fit(x, mask_rows(y, tagged))
    in_x, in_y = semicca.x_weights_.any(axis=0), semicca.y_weights_.any(axis=0)
    assert in_x.any() and in_y.any() and (in_x != in_y).all()
    for w, own, data in ((semicca.x_weights_, in_x, x), (semicca.y_weights_, in_y, y[tagged])):
        peer = PCA(own.sum()).fit(data)
        np.testing.assert_allclose(compute_cosines(w[:, own], peer.components_.T), 1, atol=1e-8)
        np.testing.assert_allclose(semicca.eigenvalues_[own], peer.explained_variance_ * (1 - 1 / len(data)))


@pytest.mark.parametrize("features", [6, 100], ids=["tall", "wide"])
def test_the_blend_solves_the_written_problem_with_unit_variances(features):
    x, y = make_views(40, features)
    tagged, beta = np.arange(40) < 25, 0.9
    semicca = SemiCCA(beta=beta).fit(x, mask_rows(y, tagged))
    x, y = x - x.mean(axis=0), y[tagged] - y[tagged].mean(axis=0)
    txy, syy = x[tagged].T @ y / 25, y.T @ y / 25
    b = np.block([[(1 - beta) * x.T @ x / 40, beta * txy], [beta * txy.T, (1 - beta) * syy]])
    c = beta * linalg.block_diag(x[tagged].T @ x[tagged] / 25, syy) + (1 - beta) * np.eye(len(b))
    values, w = linalg.eigh(b, c)
    np.testing.assert_allclose(semicca.eigenvalues_, values[:-4:-1])
    np.testing.assert_allclose(compute_cosines(semicca.x_weights_, w[:features, :-4:-1]), 1)
    np.testing.assert_allclose([(x @ semicca.x_weights_).std(axis=0), (y @ semicca.y_weights_).std(axis=0)], 1)


def test_the_latent_maps_are_gaussian_conditioning():
    x, y = make_views()
    semicca = SemiCCA(beta=1, ridge=0).fit(x, y)
    x0, y0 = x - x.mean(axis=0), y - y.mean(axis=0)
    both = np.c_[x0, y0]
    covariance = both.T @ both / 200
    loadings = np.r_[covariance[:6, :6] @ semicca.x_weights_, covariance[6:, 6:] @ semicca.y_weights_] * np.sqrt(
        semicca.eigenvalues_
    )
    np.testing.assert_allclose(semicca.transform(x, y), both @ np.linalg.solve(covariance, loadings), atol=1e-8)
    np.testing.assert_allclose(semicca.transform(x), x0 @ np.linalg.solve(covariance[:6, :6], loadings[:6]), atol=1e-8)


@given(st.sampled_from([0, 0.5, 0.99, 1]), st.integers(2, 12), st.integers(1, 30), st.integers(1, 4), st.integers(0, 9))
def test_histograms_of_any_shape_give_finite_ordered_components(beta, n, features, tags, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.dirichlet(np.ones(features), n + 3), (rng.random((n, tags)) < 0.3).astype(float)
    semicca = SemiCCA(beta).fit(x, np.r_[y, np.full((3, tags), np.nan)])
    assert len(semicca.eigenvalues_) <= min(features, tags, n - 1)
    assert (np.diff(semicca.eigenvalues_) <= 0).all() and (semicca.eigenvalues_ > 0).all()
    assert np.isfinite(semicca.transform(x)).all() and np.isfinite(semicca.transform(x[:n], y)).all()


def test_the_order_of_the_clips_changes_nothing():
    x, y = make_views()
    order = np.random.default_rng(0).permutation(200)
    np.testing.assert_allclose(SemiCCA().fit(x[order], y[order]).transform(x), SemiCCA().fit(x, y).transform(x))


def test_eigenvalues_above_one_are_reported_and_clipped():
    x, y = make_views()
    semicca = SemiCCA(beta=0.1).fit(100 * x, 100 * y)
    assert semicca.eigenvalues_[0] > 1 == semicca.correlations_[0]
