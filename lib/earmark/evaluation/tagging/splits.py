"""Train-test splits of clips that keep groups together."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from earmark.evaluation.tagging.predictions import Predictions
from earmark.features.extractor import Extractor, Source
from earmark.tagging.alignment import align_rows
from earmark.tagging.clips import read_clips
from earmark.tagging.inputs import encode_groups
from earmark.tagging.settings import MIN_TAGGED_GROUPS
from earmark.tagging.training_set import TrainingSet, assign_group_folds
from earmark.utils.arrays import Floats, Ints, Mask
from earmark.utils.validation import InputError

INNER_FOLD_COUNT = 3  # folds of the training clips, on which the paper's methods choose thresholds


@dataclass(frozen=True)
class Split:
    """One train-test split.

    Attributes:
        name: The name of the test fold.
        train, test: List of audio paths, or array of shape (clips, features).
        tags, truth: DataFrame of shape (clips, tags). The labels of the training clips and of the test clips. NaN is
            unknown.
        groups, test_groups: Array of shape (clips,). Group codes. No code is on both sides, unless the study's own
            folds divide a group.
        seed: Seeds everything that is learned from this split.
    """

    name: str
    train: Source
    tags: pd.DataFrame
    groups: Ints
    test: Source
    truth: pd.DataFrame
    test_groups: Ints
    seed: int

    @property
    def is_tagged(self) -> Mask:
        """Whether each training clip has any label."""
        return np.asarray(self.tags.notna().any(axis=1))

    @property
    def test_group_count(self) -> int:
        """The number of groups among the test clips."""
        return len(np.unique(self.test_groups))

    def mask_labels(self, tagged_share: float) -> Self:
        """Keep the labels of a random `tagged_share` of the tagged training clips. Smaller shares are subsets."""
        order = np.random.default_rng(self.seed).permutation(np.flatnonzero(self.is_tagged))
        # Clips of distinct groups come first, so that every inner fold keeps one.
        first_of_group = np.sort(np.unique(self.groups[order], return_index=True)[1])
        required = order[first_of_group[:INNER_FOLD_COUNT]]
        order = np.concatenate([required, order[~np.isin(order, required)]])
        kept_count = max(round(tagged_share * len(order)), INNER_FOLD_COUNT)
        return self.keep_labels(np.isin(np.arange(len(self.tags)), order[:kept_count]))

    def keep_labels(self, mask: ArrayLike) -> Self:
        """Keep the labels of the training clips where `mask` is true, and make the others untagged."""
        tags = self.tags.copy()
        tags.iloc[~np.asarray(mask, bool)] = np.nan
        return replace(self, tags=_fill_constant_tags(tags))

    def drop_untagged(self) -> Self:
        """Remove the training clips that have no label."""
        rows = np.flatnonzero(self.is_tagged)
        return replace(self, train=select_rows(self.train, rows), tags=self.tags.iloc[rows], groups=self.groups[rows])

    def extract_features(self) -> Self:
        """Replace audio paths by the default recipe's features, learned from the training clips. Arrays stay."""
        return self._apply_extractor(Extractor(seed=self.seed))

    def extract_histograms(self, codewords: int = 1024, frames_per_clip: int = 500) -> Self:
        """Replace audio paths by bags of audio words, with a codebook from the training clips. Arrays stay."""
        return self._apply_extractor(Extractor(True, codewords, frames_per_clip, self.seed))

    def replace_features(self, train: Floats, test: Floats) -> Self:
        """Return the same split with other features, each of shape (clips, features)."""
        return replace(self, train=train, test=test)

    def make_training_set(self) -> TrainingSet:
        """Return the training features and labels with their inner folds."""
        features = np.asarray(self.train)
        return TrainingSet.from_tags(
            features, self.tags.to_numpy(), groups=self.groups, fold_count=INNER_FOLD_COUNT, seed=self.seed
        )

    def make_predictions(self, scores: ArrayLike, assigned: ArrayLike) -> Predictions:
        """Pair any method's `scores` and `assigned` tags, of shape (test clips, tags), with this split's truth."""
        split_names = np.full(len(self.truth), self.name)
        return Predictions(self.truth, np.asarray(scores), np.asarray(assigned, bool), self.test_groups, split_names)

    def _apply_extractor(self, extractor: Extractor) -> Self:
        encoder, train = extractor.learn(self.train)
        return self.replace_features(train, extractor.encode(encoder, self.test))


def make_splits(
    clips: Source | pd.Series | pd.DataFrame,
    tags: pd.DataFrame,
    *,
    groups: pd.Series | None = None,
    folds: pd.Series | None = None,
    split_count: int = 3,
    seed: int = 0,
    max_clips: int | None = None,
) -> list[Split]:
    """Split clips for testing taggers. Only tagged clips are tested, each at most once.

    Args:
        clips: Audio paths, or features of shape (clips, features). The rows of `tags`, `groups` and `folds` are paired
            with them as in `Tagger.fit`.
        tags: DataFrame of shape (clips, tags). Values from 0 to 1, with NaN for unknown.
        groups, folds, split_count, seed, max_clips: See `compute_split_indices`.
    """
    inputs = read_clips(clips)
    source = inputs.source
    tags = align_rows(tags, len(source), inputs.ids, "tags")
    ids = [*inputs.ids, tags.index]
    groups = None if groups is None else align_rows(groups, len(source), ids, "groups")
    folds = None if folds is None else pd.Series(align_rows(folds, len(source), ids, "folds"))
    tags = tags.astype(float)
    is_tagged = tags.notna().any(axis=1).to_numpy()
    group_codes = encode_groups(groups, len(tags))
    if len(np.unique(group_codes[is_tagged])) < MIN_TAGGED_GROUPS:
        raise InputError("Testing a tagger needs at least five tagged clips, in different groups. Tag more clips.")
    indices = compute_split_indices(
        is_tagged, groups=pd.Series(group_codes), folds=folds, split_count=split_count, seed=seed, max_clips=max_clips
    )
    if not indices:
        raise InputError("No tagged clip has a fold. Fill in the study's `folds`, or leave them out.")
    splits = []
    for name, (train_rows, test_rows) in indices.items():
        split = Split(
            name=name,
            train=select_rows(source, train_rows),
            tags=_fill_constant_tags(tags.iloc[train_rows]),
            groups=group_codes[train_rows],
            test=select_rows(source, test_rows),
            truth=tags.iloc[test_rows],
            test_groups=group_codes[test_rows],
            seed=seed,
        )
        if len(np.unique(split.groups[split.is_tagged])) < INNER_FOLD_COUNT:
            raise InputError(f"The fold {name!r} leaves too few tagged groups to train on. Use smaller `folds`.")
        splits.append(split)
    return splits


def compute_split_indices(
    is_testable: Mask,
    *,
    groups: pd.Series | None = None,
    folds: pd.Series | None = None,
    split_count: int,
    seed: int = 0,
    max_clips: int | None = None,
) -> dict[str, tuple[Ints, Ints]]:
    """Return the training rows and test rows of each split, under the name of its test fold.

    Args:
        is_testable: Boolean array of shape (clips,). The clips that have a truth.
        groups: Series in row order. Clips of one group stay on one side. Unused if `folds` is given.
        folds: Series in row order. Each clip's test fold, or NaN for a clip that is never tested. By default there are
            five group folds, or `split_count` if that is more.
        split_count: The first so many folds are tested.
        max_clips: Each split trains on at most so many random clips, testable ones first. All splits together test on
            no more.
    """
    if folds is None:
        group_codes = encode_groups(groups, len(is_testable))
        fold_numbers = assign_group_folds(group_codes[is_testable], max(split_count, MIN_TAGGED_GROUPS), seed) + 1
        group_folds = pd.Series(fold_numbers, group_codes[is_testable]).groupby(level=0).first()
        folds = group_folds.astype("Int64").reindex(group_codes)  # other clips follow their group
    fold_names = sorted(folds[is_testable].dropna().unique())[:split_count]
    order = np.argsort(np.random.default_rng(seed).random(len(is_testable)) - is_testable)
    max_test_clips = None if max_clips is None else math.ceil(max_clips / max(len(fold_names), 1))
    indices = {}
    for name in fold_names:
        is_in_fold = folds.isin([name]).to_numpy()
        train_rows = order[~is_in_fold[order]][:max_clips]
        test_rows = order[(is_in_fold & is_testable)[order]][:max_test_clips]
        indices[str(name)] = (np.sort(train_rows), np.sort(test_rows))
    return indices


def select_rows(clips: Source, rows: Ints) -> Source:
    """Index a list of paths or a feature array by `rows`."""
    return [clips[row] for row in rows] if isinstance(clips, list) else clips[rows]


def attach_index(clips: Source | list[Path], index: pd.Index) -> pd.Series | Floats:
    """Give paths the ids of their rows, so that they are not matched to `index` by file name. Arrays stay."""
    return pd.Series(clips, index) if isinstance(clips, list) else clips


def _fill_constant_tags(tags: pd.DataFrame) -> pd.DataFrame:
    """Complete each tag whose negatives all fell outside the training labels, since Tagger refuses only 1 and NaN."""
    is_filled = np.outer(tags.notna().any(axis=1), tags.min() == 1)
    return tags.mask(is_filled, 1.0)
