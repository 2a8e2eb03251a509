"""The bag of audio words of Takagi et al. (2010): a codebook of MFCC frames, and a histogram per clip."""

from dataclasses import dataclass

import numpy as np

from earmark.features.kmeans import find_nearest_centroids, fit_kmeans
from earmark.utils.arrays import Floats

MIN_SCALE = 1e-3  # keeps a constant dimension, as in digital silence, from being magnified


@dataclass(frozen=True)
class Codebook:
    """Codewords of standardized frames.

    Attributes:
        mean, scale: Shape (39,). A standardized frame is (frame - mean) / scale.
        codewords: Shape (codewords, 39).
    """

    mean: Floats
    scale: Floats
    codewords: Floats

    def compute_histogram(self, frames: Floats) -> Floats:
        """Return the fraction of `frames`, shape (frames, 39), that is nearest to each codeword."""
        labels = find_nearest_centroids((frames - self.mean) / self.scale, self.codewords)
        return np.asarray(np.bincount(labels, minlength=len(self.codewords)) / len(labels), np.float32)


def sample_frames(frames: Floats, count: int, seed: int) -> Floats:
    """Return `count` random frames of one clip, with replacement only if it has fewer."""
    return np.random.default_rng([seed, len(frames)]).choice(frames, count, replace=len(frames) < count)


def fit_codebook(frames: Floats, codeword_count: int, seed: int) -> Codebook:
    """Cluster `frames`, shape (frames, 39), which are standardized in place."""
    mean = frames.mean(axis=0, dtype=float).astype(np.float32)
    frames -= mean
    scale = np.maximum(np.sqrt(np.einsum("ij,ij->j", frames, frames) / len(frames)), MIN_SCALE)
    frames /= scale
    return Codebook(mean, scale, fit_kmeans(frames, codeword_count, np.random.default_rng(seed)))
