import numpy as np
from earmark.tagging import hgmm
from earmark.tagging.hgmm import DiagonalMixture, compute_semantic_multinomials, fit_clip_mixture, fit_tag_mixture
from scipy.special import softmax
from sklearn.mixture import GaussianMixture


def make_gaussian(mean, variance):
    return DiagonalMixture(np.ones(1), np.array([[mean]], float), np.array([[variance]], float))


def compute_mean_log_density(mixture, frames):
    peer = GaussianMixture(len(mixture.weights), covariance_type="diag")
    peer.weights_, peer.means_, peer.precisions_cholesky_ = mixture.weights, mixture.means, mixture.variances**-0.5
    return peer.score(frames)


def test_a_clips_mixture_fits_about_as_well_as_scikit_learns():
    rng = np.random.default_rng(0)
    frames = rng.normal(size=(600, 4)) + 5 * rng.normal(size=(3, 4))[rng.integers(3, size=600)]
    peer = GaussianMixture(8, covariance_type="diag", random_state=0).fit(frames)
    assert compute_mean_log_density(fit_clip_mixture(frames, rng), frames) > peer.score(frames) - 0.1


def test_merging_into_one_component_matches_the_moments_with_soft_tags(monkeypatch):
    monkeypatch.setattr(hgmm, "TAG_COMPONENTS", 1)
    clips = [make_gaussian(0, 1), make_gaussian(4, 5), make_gaussian(99, 1)]
    merged = fit_tag_mixture(clips, np.array([0.75, 0.25, 0]), np.random.default_rng(0))
    np.testing.assert_allclose([merged.means.item(), merged.variances.item()], [1, 0.75 * (1 + 1) + 0.25 * (5 + 9)])


def test_scores_are_the_softmax_of_mean_log_densities():
    rng = np.random.default_rng(0)
    tags = [fit_clip_mixture(rng.normal(shift, 1, (count, 3)), rng) for shift, count in ((0, 200), (0.5, 30))]
    frames = rng.normal(size=(50, 3)).astype(np.float32)
    expected = softmax([compute_mean_log_density(tag, frames) for tag in tags])
    np.testing.assert_allclose(
        compute_semantic_multinomials([frames], [tags[0], None, tags[1]])[0], np.insert(expected, 1, 0), 1e-3
    )


def test_silence_one_frame_and_a_tag_without_positives():
    rng = np.random.default_rng(0)
    clips = [np.zeros((200, 3), np.float32), np.ones((1, 3), np.float32)]
    mixtures = [fit_clip_mixture(frames, rng) for frames in clips]
    tags = [fit_tag_mixture(mixtures, np.array(strengths), rng) for strengths in ([1, 0], [0, 1], [0, 0])]
    np.testing.assert_allclose(compute_semantic_multinomials(clips, tags), [[1, 0, 0], [0, 1, 0]], atol=1e-6)
