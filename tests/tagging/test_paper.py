import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.tagging.paper import fit_paper_model, fit_semicca
from earmark.tagging.semicca import SemiCCA
from earmark.tagging.training_set import TrainingSet
from scipy.spatial.distance import cdist


@pytest.fixture
def histograms():
    """Features and tags of 60 clips, the last 20 untagged, and the features of 10 queries."""
    x = np.random.default_rng(0).dirichlet(np.ones(6), 70)
    y = (x[:60, :3] > 0.2).astype(float)
    y[40:] = np.nan
    return x[:60], y, x[60:]


def test_the_recipe_is_the_papers_equations_at_the_papers_settings(histograms):
    x, y, queries = histograms
    semicca = SemiCCA(beta=0.99, dimensions=100).fit(x, y)
    z = np.r_[semicca.transform(x[:40], y[:40]), semicca.transform(x[40:])]

    def compute_weights(points):
        kernel = np.exp(-cdist(points, z, "sqeuclidean") / (2 * 0.8**2))
        return kernel / kernel.sum(axis=1, keepdims=True)

    y0 = 0.99 * y[:40] + 0.01 * y[:40].mean(axis=0)
    p = compute_weights(z[40:])
    f = np.r_[y0, np.linalg.solve(np.eye(20) - p[:, 40:], p[:, :40] @ y0)]
    actual = em.Tagger(recipe="paper").fit(x, pd.DataFrame(y)).predict_proba(queries)
    np.testing.assert_allclose(actual, compute_weights(semicca.transform(queries)) @ f, atol=1e-6)


def test_without_propagation_and_tag_embedding_the_points_are_f_x_of_the_tagged_clips(histograms):
    x, y, _ = histograms
    training_set = TrainingSet.from_tags(x, y)
    model = fit_paper_model(training_set, fit_semicca(training_set), propagate=False, embed_with_tags=False)
    np.testing.assert_allclose(model.sskde.points_, model.semicca.transform(x[:40]))


@pytest.mark.parametrize("beta", [0.99, 1])
def test_identical_clips_get_the_frequencies(histograms, beta):
    _, y, queries = histograms
    training_set = TrainingSet.from_tags(np.full((60, 6), 0.5), y)
    model = fit_paper_model(training_set, fit_semicca(training_set, beta=beta), embed_with_tags=False)
    np.testing.assert_allclose(model.compute_scores(queries), np.tile(np.nanmean(y, axis=0), (10, 1)), atol=1e-6)


def test_too_many_clips_are_refused_with_an_alternative():
    with pytest.raises(em.InputError, match=r'at most 10,000 clips.*recipe="sscde"'):
        fit_semicca(TrainingSet.from_tags(np.zeros((10_001, 1)), np.zeros((10_001, 1))))
