"""Distances between standardized feature vectors, measured to a bounded set of landmark clips."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from earmark.utils.arrays import Floats, Ints

BATCH_SIZE = 1024  # rows processed at once, so that memory does not grow with clips times landmarks
MIN_RELATIVE_SD = 1e-7  # a feature that varies less, relative to its mean, is constant up to rounding
DUPLICATE_DISTANCE = 1e-4  # a clip this near a landmark is that landmark, up to rounding
MAX_MAGNITUDE = 1e30  # fits single precision


@dataclass(frozen=True)
class Landmarks:
    """A standardization of the features, and the training clips that kernels are evaluated at.

    Attributes:
        mean, inverse_sd: Shape (features,). A constant feature has an `inverse_sd` of 0.
        points: Standardized, shape (landmarks, features). Half precision keeps saved taggers small.
        mean_squared_distance: Between two landmarks.
        feature_weights: Shape (features,), multiplied into the standardized features; None for equal weights.
    """

    mean: Floats
    inverse_sd: Floats
    points: Floats
    mean_squared_distance: float
    feature_weights: Floats | None = None

    @classmethod
    def from_features(cls, x: Floats, max_count: int) -> Self:
        """Standardize on all rows of `x`, of shape (clips, features), and keep the first `max_count` as landmarks."""
        mean = x.mean(axis=0, dtype=float)
        sd = x.std(axis=0, dtype=float)
        inverse_sd = 1 / np.where(sd > MIN_RELATIVE_SD * np.abs(mean), sd, np.inf)
        points = _standardize(x[:max_count], mean, inverse_sd)
        return cls(mean, inverse_sd, points, _compute_mean_squared_distance(points))

    def reweight_last_features(self, count: int, share: float) -> Self:
        """Return a copy in which the last `count` features make up `share` of the mean squared distance."""
        blocks = np.hsplit(self.points, [-count])
        ratios = np.array([self.mean_squared_distance / _compute_mean_squared_distance(block) for block in blocks])
        weights = np.repeat(np.sqrt(ratios * [1 - share, share]), [block.shape[1] for block in blocks])
        weights = weights.astype(np.float32)
        return replace(self, points=(self.points * weights).astype(np.float16), feature_weights=weights)

    def standardize(self, x: Floats) -> Floats:
        """Map features of shape (clips, features) to the space of `points`."""
        points = _standardize(x, self.mean, self.inverse_sd)
        return points if self.feature_weights is None else (points * self.feature_weights).astype(np.float16)

    def compute_distances(self, x: Floats) -> Floats:
        """Return squared distances in units of `mean_squared_distance`, shape (clips, landmarks)."""
        rows = self.standardize(x).astype(np.float32)
        return compute_squared_distances(rows, self.points.astype(np.float32)) / self.mean_squared_distance

    def compute_pairwise_distances(self, indices: Ints) -> Floats:
        """Return the same distances among the landmarks `indices`, shape (indices, indices)."""
        points = self.points[indices].astype(np.float32)
        return compute_squared_distances(points, points) / self.mean_squared_distance


def compute_squared_distances(first: Floats, second: Floats) -> Floats:
    """Return squared Euclidean distances, shape (len(first), len(second)), in the precision of the inputs."""
    distances = first @ second.T
    distances *= -2
    distances += np.einsum("ij,ij->i", first, first)[:, None]
    distances += np.einsum("ij,ij->i", second, second)
    return np.asarray(np.maximum(distances, 0, out=distances))


def apply_in_batches(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    """Apply `function` to BATCH_SIZE rows of `x` at a time, and concatenate the results."""
    return np.concatenate([function(x[start : start + BATCH_SIZE]) for start in range(0, len(x), BATCH_SIZE)])


def _compute_mean_squared_distance(points: Floats) -> float:
    return float(2 * points.astype(np.float32).var(axis=0).sum()) or 1.0


def _standardize(x: Floats, mean: Floats, inverse_sd: Floats) -> Floats:
    # arcsinh is the identity near 0 and a logarithm far out, so one outlying feature cannot dominate a distance.
    dtype = np.result_type(x, np.float32)
    with np.errstate(over="ignore"):
        z_scores = (x - mean.astype(dtype)) * inverse_sd.clip(max=np.finfo(dtype).max).astype(dtype)
    z_scores = z_scores.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE, out=z_scores).astype(np.float32, copy=False)
    return np.asarray(np.arcsinh(z_scores, out=z_scores), np.float16)
