"""The arrays that every recipe is trained on, and their cross-validation folds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from earmark.utils.arrays import Floats, Ints, Mask
from earmark.utils.validation import InputError

UNTAGGED_FOLD = -1


@dataclass(frozen=True)
class TrainingSet:
    """Features, tags and folds of the training clips.

    Attributes:
        x: Features, shape (clips, features).
        y: Tags from 0 to 1, shape (clips, tags); 0 where unknown.
        weights: Shape (clips, tags); 0 where the tag is unknown, so an untagged clip has only zeros.
        folds: Shape (clips,). The tagged clips of one group share a fold; untagged clips have UNTAGGED_FOLD.
        groups: Shape (clips,), an integer code.
        row_indices: Shape (clips,), each clip's row in the arrays that `from_tags` received.
    """

    x: Floats
    y: Floats
    weights: Floats
    folds: Ints
    groups: Ints
    row_indices: Ints

    @classmethod
    def from_tags(
        cls,
        x: Floats,
        y: Floats,
        *,
        groups: Ints | None = None,
        weights: Floats | float = 1.0,
        fold_count: int = 5,
        seed: int = 0,
    ) -> Self:
        """Build from tags `y` in which NaN is unknown. A tag that is known for no clip counts as absent from all."""
        weights = np.where(np.isnan(y), 0.0, weights)
        tagged = weights.any(axis=1)
        weights = np.where(weights.any(axis=0), weights, weights.max(axis=1, keepdims=True))
        row_indices = np.arange(len(y))
        groups = row_indices if groups is None else groups
        folds = np.full(len(y), UNTAGGED_FOLD)
        folds[tagged] = assign_group_folds(groups[tagged], fold_count, seed)
        known = weights > 0
        return cls(x, np.nan_to_num(y) * known, weights / weights[known].mean(), folds, groups, row_indices)

    def __getitem__(self, rows: Ints | Mask) -> Self:
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})

    @property
    def tagged(self) -> Mask:
        """Whether each clip has a known tag, shape (clips,)."""
        return np.asarray(self.folds != UNTAGGED_FOLD)

    @property
    def known_tags(self) -> Floats:
        """The tags with NaN where unknown, shape (tagged clips, tags)."""
        return np.where(self.weights > 0, self.y, np.nan)[self.tagged]

    @property
    def frequencies(self) -> Floats:
        """The weighted mean of each tag where it is known, shape (tags,)."""
        total_weights = np.maximum(self.weights.sum(axis=0), np.finfo(float).tiny)
        return np.asarray((self.weights * self.y).sum(axis=0) / total_weights)

    @property
    def imputed_tags(self) -> Floats:
        """The tags with the tag's frequency where unknown, shape (tagged clips, tags)."""
        return self.semi_supervised_tags[self.tagged]

    @property
    def semi_supervised_tags(self) -> Floats:
        """`imputed_tags` with a row of NaN for each untagged clip, shape (clips, tags)."""
        imputed = np.where(self.weights > 0, self.y, self.frequencies)
        return np.where(self.tagged[:, None], imputed, np.nan)

    @property
    def exclusive(self) -> bool:
        """Whether the tags are classes: there are several, and every tagged clip's tags sum to 1."""
        return self.y.shape[1] > 1 and bool(np.allclose(self.known_tags.sum(axis=1), 1, atol=1e-3))

    def get_fold_masks(self) -> list[Mask]:
        """Return, for each fold, the mask of its clips."""
        return [self.folds == fold for fold in np.unique(self.folds[self.tagged])]

    def cross_validate(self, predict: Callable[[Mask], Floats]) -> Floats:
        """Return held-out scores, shape (tagged clips, tags).

        `predict(held_out)` must train without the clips in the mask `held_out`, and return their scores.
        """
        scores = np.empty(self.y.shape)
        for held_out in self.get_fold_masks():
            scores[held_out] = predict(held_out)
        return scores[self.tagged]

    def sample(self, max_tagged: int, max_untagged: int, rng: np.random.Generator) -> Self:
        """Return a shuffled subset: one clip of every fold, then the other tagged clips, then the untagged ones."""
        order = rng.permutation(len(self.x))
        tagged_rows = order[self.tagged[order]]
        untagged_rows = order[~self.tagged[order]]
        first_of_each_fold = tagged_rows[np.unique(self.folds[tagged_rows], return_index=True)[1]]
        tagged_rows = np.r_[first_of_each_fold, tagged_rows[~np.isin(tagged_rows, first_of_each_fold)]]
        return self[np.r_[tagged_rows[:max_tagged], untagged_rows[:max_untagged]]]


class ModelFit[Model](NamedTuple):
    """What fitting a recipe's model returns.

    Attributes:
        validation_set: The clips that were cross-validated.
        held_out_scores: Of its tagged clips, shape (tagged clips, tags).
        landmark_rows: The `row_indices` of the clips that the model keeps as landmarks.
    """

    model: Model
    validation_set: TrainingSet
    held_out_scores: Floats
    landmark_rows: Ints


def assign_group_folds(groups: Ints, fold_count: int, seed: int) -> Ints:
    """Return a fold per clip. Each group, largest first, goes whole to the smallest fold.

    Unlike scikit-learn's GroupKFold, this both shuffles and balances, and accepts fewer groups than folds.
    """
    _, group_indices, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(group_sizes))
    fold_sizes = np.zeros(fold_count, int)
    group_folds = np.empty(len(group_sizes), int)
    for group in order[np.argsort(-group_sizes[order], kind="stable")]:
        group_folds[group] = fold_sizes.argmin()
        fold_sizes[group_folds[group]] += group_sizes[group]
    return group_folds[group_indices]


def split_tagged_rows(y: Floats) -> tuple[Mask, Floats]:
    """Return the mask of the rows of `y` that are not all NaN, and those rows with each NaN set to the column mean."""
    known = ~np.isnan(y)
    tagged = np.asarray(known.any(axis=1))
    if not tagged.any():
        raise InputError("y is NaN in every row. At least one clip must be tagged.")
    frequencies = np.nansum(y, axis=0) / np.maximum(known.sum(axis=0), 1)
    return tagged, np.where(known, y, frequencies)[tagged]


def read_tag_matrix(y: ArrayLike, clip_count: int) -> Floats:
    """Return `y` as floats of shape (clip_count, tags). A 1-D `y` is one tag."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    values = np.asarray(y, float)
    if values.shape[:1] != (clip_count,):
        raise InputError(f"y has shape {values.shape}, but there are {clip_count:,} clips. Give one row per clip.")
    return values.reshape(clip_count, -1)
