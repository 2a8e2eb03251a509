"""Embeddings for comparing clips without tags: partly whitened principal components, scaled to unit length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from earmark.tagging.clip_features import ClipFeatures
from earmark.tagging.fitted_state import FittedState
from earmark.tagging.kernel import Landmarks, apply_in_batches
from earmark.tagging.paper import PaperModel
from earmark.utils.arrays import Floats

MAX_COMPONENTS = 128
MAX_FIT_CLIPS = 3000
# Components with more variance than the one at this index are scaled down to about its variance. They describe broad
# properties, such as noisiness, that otherwise dominate. Whitening further amplifies noise.
WHITENING_INDEX = 5


@dataclass(frozen=True)
class Embedding:
    """A linear map of standardized features.

    Attributes:
        mean: Shape (features,).
        projection: Shape (features, components).
        bias: An appended constant coordinate. It keeps the distance from the mean visible when features are few.
    """

    mean: Floats
    projection: Floats
    bias: float

    @classmethod
    def from_points(cls, points: Floats, seed: int) -> Self:
        """Fit to standardized features of shape (clips, features)."""
        rows = np.random.default_rng(seed).permutation(len(points))[:MAX_FIT_CLIPS]
        sample = points[rows].astype(np.float32)
        mean = sample.mean(axis=0)
        sample -= mean
        count = min(MAX_COMPONENTS, *sample.shape)
        _, singular_values, axes = randomized_svd(sample, count, n_iter=2, random_state=seed)
        variances = singular_values**2 / len(sample)
        reference_variance = max(float(variances[min(WHITENING_INDEX, count // 4)]), 1e-12)
        scales = np.sqrt(reference_variance / (variances + reference_variance))
        bias = float(np.sqrt(np.mean(variances * scales**2))) or 1.0
        return cls(mean, axes.T * scales, bias)

    def transform(self, points: Floats) -> Floats:
        """Map standardized features to unit vectors, shape (clips, components + 1)."""
        projected = apply_in_batches(lambda batch: (batch.astype(np.float32) - self.mean) @ self.projection, points)
        return np.asarray(normalize(np.c_[projected, np.full(len(points), self.bias, np.float32)]))


def get_landmarks(state: FittedState | None, features: ClipFeatures) -> Landmarks:
    """Return the fitted model's landmarks. Without any, standardize `features`, giving a pretrained block half."""
    if state is not None and not isinstance(state.model, PaperModel):
        return state.model.landmarks
    landmarks = Landmarks.from_features(features.x, MAX_FIT_CLIPS)
    return landmarks.reweight_last_features(features.pretrained_count, 0.5) if features.pretrained_count else landmarks


def embed_clips(state: FittedState | None, features: ClipFeatures, seed: int) -> Floats:
    """Return embeddings in the space of the training clips, or of these clips if `state` is None.

    For the paper's recipe that is SemiCCA's latent space.
    """
    if state is not None and isinstance(state.model, PaperModel):
        return state.model.semicca.transform(features.x)
    landmarks = get_landmarks(state, features)
    return Embedding.from_points(landmarks.points, seed).transform(landmarks.standardize(features.x))


def embed_jointly(point_sets: Sequence[Floats], seed: int) -> list[Floats]:
    """Return the embeddings of several sets of standardized features, in a space fitted to all of them."""
    points = np.concatenate(point_sets)
    embeddings = Embedding.from_points(points, seed).transform(points)
    return np.split(embeddings, np.cumsum([len(each) for each in point_sets[:-1]]))
