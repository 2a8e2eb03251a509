"""Exact held-out scores of kernel ridge regression for any partition of the clips, from one matrix inverse.

With G = (K + alpha W^-1)^-1 and targets t, the model fitted without the block B predicts t_B - (G_BB)^-1 (G t)_B there
(Rasmussen and Williams 2006, section 5.4.2, for blocks instead of single clips).
"""

import numpy as np
from scipy import linalg

from earmark.tagging.kernel_ridge import KERNEL_JITTER, KernelRidge
from earmark.tagging.training_set import TrainingSet
from earmark.utils.arrays import Floats, Ints


def compute_block_holdout_scores(
    model: KernelRidge, training_set: TrainingSet, distances: Floats, blocks: Ints
) -> Floats:
    """Return each clip's scores from `model` refitted without the clips of its block, shape (clips, tags).

    Args:
        training_set: Tagged clips only. An unknown tag is taken at its frequency.
        distances: Among those clips, shape (clips, clips).
        blocks: An integer per clip, with at least two distinct values.
    """
    system = np.exp(-model.gamma * distances.astype(float))
    system[np.diag_indices_from(system)] += model.alpha / training_set.weights.max(axis=1) + KERNEL_JITTER
    precision = linalg.inv(system, overwrite_a=True, check_finite=False, assume_a="pos")
    targets = training_set.imputed_tags - training_set.frequencies
    weighted_targets = precision @ targets
    row_sums = precision.sum(axis=1, keepdims=True)
    total = targets.sum(axis=0)
    scores = np.empty(targets.shape)
    for block in np.unique(blocks):
        rows = np.flatnonzero(blocks == block)
        # Each refitted model is centered on the mean of the clips that it keeps.
        kept_mean = (total - targets[rows].sum(axis=0)) / (len(targets) - len(rows))
        residuals = np.linalg.solve(precision[np.ix_(rows, rows)], weighted_targets[rows] - row_sums[rows] * kept_mean)
        scores[rows] = targets[rows] - residuals
    return scores
