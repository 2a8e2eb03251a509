"""Timed labels as labels of fixed windows, which is what a tagger learns from."""

from pathlib import Path

import numpy as np
import pandas as pd

from earmark.annotations.event_tables import EVENT_COLUMNS
from earmark.audio.batch import check_audio
from earmark.audio.matching import match_audio
from earmark.utils.arrays import Floats
from earmark.utils.validation import InputError

MIN_OVERLAP = 0.5  # of the window or of an event, for the window to be positive
END_TOLERANCE_SECONDS = 0.1  # decoders differ by some frames in the length of a compressed file


def is_event_table(table: object) -> bool:
    """Return whether `table` has the columns of `read_events`."""
    return isinstance(table, pd.DataFrame) and set(EVENT_COLUMNS) <= set(table.columns)


def make_window_labels(
    events: pd.DataFrame, directory: str | Path, *, window_seconds: float = 2.0, hop_seconds: float = 1.0
) -> pd.DataFrame:
    """Label the windows of every recording that `events` names. Time without an event is negative.

    Args:
        events: An event table, as `read_events` returns.
        directory: Holds the recordings.

    Returns:
        DataFrame indexed by (file, start_time, end_time), with a column per tag. 1 where the tag covers half of the
        window or the window holds half of an event, 0 where they do not overlap, and NaN in between.
    """
    tags = sorted(events["tag"].dropna().unique(), key=str)
    if not tags:
        raise InputError("The event table has no event. Label some events first.")
    root = Path(directory).expanduser()
    names = events["file"].map(str)
    paths = dict(zip(names.unique(), match_audio(names.unique(), root), strict=True))
    recordings = dict(list(events.groupby(names.map(paths).to_numpy())))  # two names may mean one recording
    tables = []
    for (path, rows), duration in zip(recordings.items(), check_audio(recordings), strict=True):
        if rows["start_time"].max() > duration + END_TOLERANCE_SECONDS:
            raise InputError(
                f"A label of {path.name} starts at {rows['start_time'].max():g} s, but the recording lasts "
                f"{duration:.1f} s. Check that the labels belong to this file, and that their times are in seconds."
            )
        window_count = 1 + max(0, int(np.ceil((duration - window_seconds) / hop_seconds - 1e-9)))
        starts = hop_seconds * np.arange(window_count)
        ends = np.minimum(starts + window_seconds, duration)
        labels = {tag: _label_windows(starts, ends, rows[rows["tag"] == tag]) for tag in tags}
        files = [path.relative_to(root).as_posix()] * window_count
        index = pd.MultiIndex.from_arrays([files, starts, ends], names=["file", "start_time", "end_time"])
        tables.append(pd.DataFrame(labels, index))
    return pd.concat(tables)


def _label_windows(starts: Floats, ends: Floats, events: pd.DataFrame) -> Floats:
    """Return 1, 0 or NaN for each window, from the events of one tag in one recording."""
    covered_seconds = np.zeros(len(starts))
    holds_event = np.zeros(len(starts), bool)
    covered_until = 0.0  # overlapping events must not count twice
    for start_time, end_time in sorted(zip(events["start_time"], events["end_time"], strict=True)):
        rows = slice(np.searchsorted(ends, start_time), np.searchsorted(starts, end_time, side="right"))
        overlap_ends = np.minimum(ends[rows], end_time)
        overlap_starts = np.maximum(starts[rows], start_time)
        holds_event[rows] |= overlap_ends - overlap_starts >= MIN_OVERLAP * (end_time - start_time)
        covered_seconds[rows] += np.maximum(overlap_ends - np.maximum(overlap_starts, covered_until), 0)
        covered_until = max(covered_until, end_time)
    is_positive = holds_event | (covered_seconds >= MIN_OVERLAP * (ends - starts))
    return np.select([is_positive, covered_seconds == 0], [1.0, 0.0], np.nan)
