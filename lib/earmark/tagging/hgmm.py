"""The paper's baseline: hierarchical Gaussian mixtures (Turnbull et al. 2008, after Vasconcelos).

A small mixture is fitted to each clip's frames, and the mixtures of a tag's clips are merged into one by hierarchical
EM. All covariances are diagonal, and frames must be standardized.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from earmark.utils.arrays import Floats

CLIP_COMPONENTS = 8
TAG_COMPONENTS = 16
MIN_FRAMES_PER_COMPONENT = 10
VARIANCE_FLOOR = 1e-3  # in standardized units; keeps a component from collapsing onto one frame
KMEANS_ITERATIONS = 3
CLIP_EM_ITERATIONS = 10
TAG_EM_ITERATIONS = 100
EM_TOLERANCE = 1e-6  # on the mean log likelihood
MIN_LOG_RATIO = -50  # exp of anything lower would be a slow subnormal number in single precision


@dataclass(frozen=True)
class DiagonalMixture:
    """`weights` has shape (components,); `means` and `variances` have shape (components, features)."""

    weights: Floats
    means: Floats
    variances: Floats

    def compute_log_densities(self, points: Floats, second_moments: Floats) -> Floats:
        """Return each component's expected log density at each point, shape (components, points).

        `second_moments` is points**2 for frames, and means**2 + variances for the components being merged.
        """
        constant = -0.5 * (np.log(2 * np.pi * self.variances) + self.means**2 / self.variances).sum(axis=1)
        linear = (self.means / self.variances) @ points.T
        return np.asarray(linear - (0.5 / self.variances) @ second_moments.T + constant[:, None])


def fit_clip_mixture(frames: Floats, rng: np.random.Generator) -> DiagonalMixture:
    """Fit `frames` of shape (frames, features) by EM, which is hierarchical EM on components of variance 0."""
    component_count = int(np.clip(len(frames) // MIN_FRAMES_PER_COMPONENT, 1, CLIP_COMPONENTS))
    ones = np.ones(len(frames))
    points = DiagonalMixture(ones, frames.astype(float), np.zeros(frames.shape))
    return _run_hierarchical_em(points, ones, component_count, CLIP_EM_ITERATIONS, rng)


def fit_tag_mixture(
    clip_mixtures: Sequence[DiagonalMixture], tag_values: Floats, rng: np.random.Generator
) -> DiagonalMixture | None:
    """Merge the clips' mixtures, weighted by `tag_values` of shape (clips,). Return None if all values are 0."""
    positives = [(mixture, value) for mixture, value in zip(clip_mixtures, tag_values, strict=True) if value > 0]
    if not positives:
        return None
    children = DiagonalMixture(
        np.concatenate([CLIP_COMPONENTS * mixture.weights for mixture, _ in positives]),
        np.concatenate([mixture.means for mixture, _ in positives]),
        np.concatenate([mixture.variances for mixture, _ in positives]),
    )
    child_weights = np.concatenate([np.full(len(mixture.weights), value) for mixture, value in positives])
    component_count = min(TAG_COMPONENTS, len(child_weights))
    return _run_hierarchical_em(children, child_weights, component_count, TAG_EM_ITERATIONS, rng)


def compute_semantic_multinomials(
    clip_frames: Sequence[Floats], tag_mixtures: Sequence[DiagonalMixture | None]
) -> Floats:
    """Return the softmax over tags of each clip's mean frame log density, shape (clips, tags); 0 for a None mixture."""
    scores = np.zeros((len(clip_frames), len(tag_mixtures)))
    fitted = {index: _pad_mixture(mixture) for index, mixture in enumerate(tag_mixtures) if mixture}
    if not fitted:
        return scores
    # Mixtures of equal size are evaluated in one matrix product.
    stacked = DiagonalMixture(
        np.concatenate([mixture.weights for mixture in fitted.values()], dtype=np.float32),
        np.concatenate([mixture.means for mixture in fitted.values()], dtype=np.float32),
        np.concatenate([mixture.variances for mixture in fitted.values()], dtype=np.float32),
    )
    for clip_scores, frames in zip(scores, clip_frames, strict=True):
        log_joint = stacked.compute_log_densities(frames, frames**2) + np.log(stacked.weights)[:, None]
        log_joint = log_joint.reshape(len(fitted), TAG_COMPONENTS, -1)
        maximum = log_joint.max(axis=1)
        log_densities = maximum + np.log(np.exp(np.maximum(log_joint - maximum[:, None], MIN_LOG_RATIO)).sum(axis=1))
        clip_scores[list(fitted)] = softmax(log_densities.mean(axis=1, dtype=float))
    return scores


def _pad_mixture(mixture: DiagonalMixture) -> DiagonalMixture:
    """Return the same density with TAG_COMPONENTS components, by splitting components into equal copies."""
    indices = np.arange(TAG_COMPONENTS) % len(mixture.weights)
    weights = mixture.weights[indices] / np.bincount(indices)[indices]
    return DiagonalMixture(weights, mixture.means[indices], mixture.variances[indices])


def _run_hierarchical_em(
    children: DiagonalMixture,
    child_weights: Floats,
    component_count: int,
    max_iterations: int,
    rng: np.random.Generator,
) -> DiagonalMixture:
    """Fit a mixture to the components `children`, whose `weights` hold each one's number of virtual samples."""
    points = children.means
    second_moments = points**2 + children.variances
    initial_variances = children.variances.max(axis=0) if children.variances.any() else points.var(axis=0)
    mixture = DiagonalMixture(
        np.full(component_count, 1 / component_count),
        _initialize_means(points, component_count, rng),
        np.tile(initial_variances + VARIANCE_FLOOR, (component_count, 1)),
    )
    previous_log_likelihood = -np.inf
    for _ in range(max_iterations):
        log_densities = mixture.compute_log_densities(points, second_moments)
        log_joint = np.log(mixture.weights)[:, None] + children.weights * log_densities
        maximum = log_joint.max(axis=0)
        responsibilities = np.exp(np.maximum(log_joint - maximum, MIN_LOG_RATIO))
        log_likelihood = np.average(maximum + np.log(responsibilities.sum(axis=0)), weights=child_weights)
        responsibilities *= child_weights / responsibilities.sum(axis=0)
        averaging_weights = responsibilities * children.weights / (responsibilities @ children.weights)[:, None]
        means = averaging_weights @ points
        variances = np.maximum(averaging_weights @ second_moments - means**2, VARIANCE_FLOOR)
        mixture = DiagonalMixture(responsibilities.sum(axis=1) / responsibilities.sum(), means, variances)
        if abs(log_likelihood - previous_log_likelihood) < EM_TOLERANCE:
            break
        previous_log_likelihood = log_likelihood
    return mixture


def _initialize_means(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Run a few k-means iterations from random points. An empty cluster keeps its mean."""
    means = points[rng.choice(len(points), count, replace=False)]
    inertia = 1e-9
    for _ in range(KMEANS_ITERATIONS):
        membership = np.eye(count)[(points @ means.T - 0.5 * (means**2).sum(axis=1)).argmax(axis=1)].T
        means = (membership @ points + inertia * means) / (membership.sum(axis=1, keepdims=True) + inertia)
    return means
