"""Tags of time intervals: a table indexed by (file, start_time, end_time), with `clips` the files' directory."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from earmark.audio.decode import Clip
from earmark.audio.matching import match_audio
from earmark.tagging.alignment import align_rows
from earmark.tagging.settings import MIN_TAGGED_GROUPS
from earmark.utils.arrays import Ints
from earmark.utils.validation import InputError

INTERVAL_LEVELS = ["file", "start_time", "end_time"]


def has_interval_index(table: Any) -> bool:
    return isinstance(table, pd.DataFrame | pd.Series) and table.index.nlevels == len(INTERVAL_LEVELS)


def read_intervals(index: pd.Index, directory: Path) -> tuple[list[Clip], pd.DataFrame]:
    """Return the recordings that `index` names, and a table of recording (an index into them), start_time, end_time."""
    levels = index.to_frame(index=False).set_axis(INTERVAL_LEVELS, axis=1)
    times = levels[["start_time", "end_time"]].apply(pd.to_numeric, errors="coerce").astype(float)
    is_valid = (times["start_time"] >= 0) & (times["start_time"] < times["end_time"]) & np.isfinite(times["end_time"])
    if not is_valid.all():
        raise InputError(
            f"tags has the row {tuple(levels[~is_valid].iloc[0].astype(str))}. Its index must be (file, start_time, "
            "end_time), in seconds, with 0 <= start_time < end_time."
        )
    name_indices, names = pd.factorize(levels["file"].map(str))
    path_indices, paths = pd.factorize(pd.Series(match_audio(names, directory)))
    return list(paths), times.assign(recording=path_indices[name_indices])


def broadcast_to_intervals(groups: Any, index: pd.Index) -> Any:
    """Repeat `groups` that are a Series indexed by file for each interval of `index`. Return others unchanged."""
    if not isinstance(groups, pd.Series) or groups.index.nlevels > 1 or len(groups) == len(index):
        return groups
    file_indices, files = pd.factorize(index.get_level_values(0))
    return align_rows(groups, len(files), [files.rename("file")], "groups").to_numpy()[file_indices]


def assign_default_groups(intervals: pd.DataFrame) -> Ints:
    """Return a group per interval: its recording, or with too few recordings to cross-validate, a part of it.

    Neighboring intervals resemble each other and often overlap, so the parts are contiguous in time.
    """
    recordings = intervals["recording"].to_numpy()
    if intervals["recording"].nunique() >= MIN_TAGGED_GROUPS:
        return np.asarray(recordings)
    ranks = intervals.groupby("recording")["start_time"].rank(pct=True).to_numpy()
    return np.asarray(recordings * MIN_TAGGED_GROUPS + np.ceil(ranks * MIN_TAGGED_GROUPS) - 1, int)
