"""Pseudo-labels for self-training, which keep each tag about as frequent as it is among the tagged clips.

`scores` has shape (untagged clips, tags), and `known_tags` has shape (tagged clips, tags) with NaN where unknown.
"""

import numpy as np
from scipy.special import softmax

from earmark.utils.arrays import Floats

INVERSE_TEMPERATURE = 2.0  # per standard deviation of the scores
SINKHORN_ITERATIONS = 20


def assign_tag_pseudo_labels(scores: Floats, known_tags: Floats) -> Floats:
    """Quantile-match each column of `scores` to `known_tags`, so that the top-scoring clips get the tag."""
    quantiles = (scores.argsort(axis=0).argsort(axis=0) + 0.5) / len(scores)
    indices = (quantiles * (~np.isnan(known_tags)).sum(axis=0)).astype(int)
    return np.nan_to_num(np.take_along_axis(np.sort(known_tags, axis=0), indices, axis=0))


def assign_class_pseudo_labels(scores: Floats, known_tags: Floats) -> Floats:
    """Return a softmax of `scores`, rescaled by Sinkhorn's algorithm to the estimated class frequencies."""
    frequencies = _shrink_class_frequencies(known_tags.sum(axis=0))
    labels = softmax(INVERSE_TEMPERATURE * scores / (scores.std() or 1), axis=1) + 1e-12
    for _ in range(SINKHORN_ITERATIONS):
        labels *= frequencies / labels.mean(axis=0)
        labels /= labels.sum(axis=1, keepdims=True)
    return np.asarray(labels)


def _shrink_class_frequencies(counts: Floats) -> Floats:
    """Return James-Stein estimates: uniform as far as sampling noise explains the differences between `counts`."""
    expected = counts.mean()
    chi_square = ((counts - expected) ** 2).sum() / expected
    shrinkage = (len(counts) - 1) / max(chi_square, len(counts) - 1)
    return np.asarray((counts + shrinkage * (expected - counts)) / counts.sum())
