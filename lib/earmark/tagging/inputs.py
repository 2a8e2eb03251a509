"""The arguments of `Tagger.fit`, validated and aligned with each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from earmark.annotations.event_windows import is_event_table, make_window_labels
from earmark.audio.matching import match_audio
from earmark.tagging.alignment import align_rows
from earmark.tagging.clips import Clips, is_directory, read_clips
from earmark.tagging.targets import convert_to_pandas, encode_labels, read_tag_values, read_weight_values
from earmark.tagging.timed_labels import (
    INTERVAL_LEVELS,
    assign_default_groups,
    broadcast_to_intervals,
    has_interval_index,
    read_intervals,
)
from earmark.utils.arrays import Floats, Ints
from earmark.utils.validation import InputError


@dataclass(frozen=True)
class TrainingInputs:
    """Arrays with a row per clip, in the order of `clips`.

    Attributes:
        index: The ids by which the user knows the clips.
        y, weights: Shape (clips, tags). An unknown tag is NaN and has weight 0.
        groups: An integer code per clip.
        intervals: For timed labels, the table of `read_intervals`. `clips.source` then holds each recording once.
        has_labels: `tags` was one label per clip.
        is_arrays: `clips` was a feature matrix, and `tags` was not a pandas object.
    """

    clips: Clips
    index: pd.Index
    tag_names: list[Any]
    y: Floats
    weights: Floats
    groups: Ints
    intervals: pd.DataFrame | None
    has_labels: bool
    is_arrays: bool


def read_training_inputs(clips: Any, tags: Any, groups: Any, weights: Any) -> TrainingInputs:
    """Validate the arguments of `Tagger.fit`, which documents them."""
    if is_event_table(tags):
        if not is_directory(clips):
            raise InputError("With a table of events as tags, clips must be the directory of the recordings.")
        tags = make_window_labels(tags, clips)
    is_pandas = isinstance(tags, pd.DataFrame | pd.Series)
    tags = convert_to_pandas(tags)
    intervals = None
    if not is_directory(clips):
        clips = read_clips(clips)
    elif not is_pandas:
        raise InputError("With a directory as clips, tags must be a Series or DataFrame indexed by file name.")
    elif has_interval_index(tags):
        recordings, intervals = read_intervals(tags.index, Path(clips))
        clips = Clips(recordings, tags.index, [tags.index])
        groups = assign_default_groups(intervals) if groups is None else broadcast_to_intervals(groups, tags.index)
    else:
        clips = read_clips(pd.Series(match_audio(tags.index.map(str), Path(clips)), tags.index))
    if clips.is_audio and intervals is None and list(tags.index.names) == INTERVAL_LEVELS:
        raise InputError("With tags indexed by (file, start_time, end_time), clips must be the directory of the files.")
    count = len(clips.index)
    tags = align_rows(tags, count, clips.ids if is_pandas else [], "tags")
    ids = [*clips.ids, tags.index] if is_pandas else clips.ids
    table = encode_labels(tags) if isinstance(tags, pd.Series) else tags
    y = read_tag_values(table)
    if groups is not None:
        if not pd.api.types.is_list_like(groups) or np.ndim(groups) != 1:
            raise InputError("groups must have one value per clip, such as its artist or recording.")
        groups = align_rows(groups, count, ids, "groups")
    if weights is not None and not pd.api.types.is_list_like(weights):
        raise InputError("weights must have one value per clip, or one per clip and tag.")
    weights = np.ones(count) if weights is None else align_rows(weights, count, ids, "weights")
    weights = read_weight_values(weights, table)
    group_codes = encode_groups(groups, count)
    if len(np.unique(group_codes[weights.any(axis=1)])) < 2:
        raise InputError("A tagger needs at least two tagged clips, in different groups. Tag more clips.")
    return TrainingInputs(
        clips=clips,
        index=tags.index if is_pandas and not clips.ids else clips.index,
        tag_names=table.columns.tolist(),
        y=y,
        weights=weights,
        groups=group_codes,
        intervals=intervals,
        has_labels=isinstance(tags, pd.Series),
        is_arrays=not (is_pandas or clips.is_audio),
    )


def encode_groups(groups: Any, count: int) -> Ints:
    """Return an integer code for each of `count` clips, by position. A clip without a group is its own group."""
    codes = np.full(count, -1) if groups is None else pd.factorize(pd.Series(groups))[0]
    return np.where(codes < 0, count + np.arange(count), codes)
