"""Stacking of the cues that the main features leave out on purpose, such as level and bandwidth.

For most tags these cues describe the recording chain and mislead. So each block of cues gets a small kernel ridge
model of its own, and a tag uses them only if that clearly lowers its held-out squared error.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from earmark.tagging.kernel import Landmarks
from earmark.tagging.kernel_ridge import KernelRidge, fit_with_hyperparameters
from earmark.tagging.thresholds import compute_aucs
from earmark.tagging.training_set import TrainingSet
from earmark.utils.arrays import Floats, Ints

# A block has few dimensions, so few landmarks span its kernel, and one smooth setting serves all tags.
MAX_LANDMARKS = 100
GAMMA = 0.5
ALPHA = 0.1
MAX_MAIN_AUC = 0.95  # a tag that the main features already rank this well stays invariant to the cues
MIN_ERROR_REDUCTION = 0.1  # as a share of the tag's variance
MIN_T_STATISTIC = 2.5  # of that reduction, paired over groups of clips


@dataclass(frozen=True)
class CueModel:
    """score = weights[0] * main score + sum_b weights[1 + b] * (score of the block b).

    Attributes:
        names, models: One per block of cues.
        weights: Shape (1 + blocks, tags). A tag that uses no cues has the column 1, 0, 0, ...
    """

    names: list[str]
    models: list[KernelRidge]
    weights: Floats

    def is_dominant(self, name: str) -> bool:
        """Return whether some tag rests on the block `name` more than on the main features."""
        return name in self.names and bool((self.weights[1 + self.names.index(name)] > self.weights[0]).any())

    def combine_scores(self, scores: Floats, cues: Mapping[str, Floats]) -> Floats:
        """Combine the main `scores`, of shape (clips, tags), with `cues`, each of shape (clips, cues of the block)."""
        cue_scores = [model.compute_scores(cues[name]) for name, model in zip(self.names, self.models, strict=True)]
        return np.asarray(np.einsum("bct,bt->ct", [scores, *cue_scores], self.weights))


def fit_cue_model(
    training_set: TrainingSet, held_out_scores: Floats, cues: Mapping[str, Floats]
) -> tuple[CueModel | None, Floats]:
    """Return the cue model, or None if no tag gains from it, and the combined held-out scores.

    Args:
        training_set: Tagged clips only, shuffled.
        held_out_scores: The main model's, shape (clips, tags).
        cues: Blocks of cues, whose rows `training_set.row_indices` refers to.
    """
    fits = []
    for block in cues.values():
        x = block[training_set.row_indices]
        landmarks = Landmarks.from_features(x, MAX_LANDMARKS)
        fits.append(fit_with_hyperparameters(replace(training_set, x=x), landmarks, GAMMA, ALPHA))
    if not fits:
        return None, held_out_scores
    stacked = np.array([held_out_scores, *(fit.held_out_scores for fit in fits)])
    targets = training_set.y - training_set.frequencies
    weights = np.zeros((len(stacked), targets.shape[1]))
    weights[0] = 1
    for tag in np.flatnonzero(compute_aucs(training_set.known_tags, held_out_scores)[0] < MAX_MAIN_AUC):
        weights[:, tag] = _fit_stacking_weights(
            stacked[:, :, tag].T, targets[:, tag], training_set.weights[:, tag], training_set.groups
        )
    if not weights[1:].any():
        return None, held_out_scores
    return CueModel(list(cues), [fit.model for fit in fits], weights), np.einsum("bct,bt->ct", stacked, weights)


def _fit_stacking_weights(scores: Floats, targets: Floats, clip_weights: Floats, groups: Ints) -> Floats:
    """Return one tag's non-negative weights for `scores` of shape (clips, 1 + blocks), the main model's first."""
    design = np.sqrt(clip_weights)[:, None] * scores
    response = np.sqrt(clip_weights) * targets
    weights = nnls(design, response)[0]
    errors_with_cues = (design @ weights - response) ** 2
    errors_without = (design[:, :1] @ nnls(design[:, :1], response)[0] - response) ** 2
    known = clip_weights > 0
    group_indices = np.unique(groups[known], return_inverse=True)[1]
    reductions = np.bincount(group_indices, (errors_without - errors_with_cues)[known])
    is_large = reductions.sum() > MIN_ERROR_REDUCTION * (response @ response)
    is_significant = reductions.mean() * np.sqrt(len(reductions) - 1) > MIN_T_STATISTIC * reductions.std()
    return np.asarray(weights if is_large and is_significant else np.eye(len(weights))[0])
