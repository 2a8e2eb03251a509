"""From the probabilities of overlapping windows to timed events."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage, sparse

from earmark.features.windows import POWER_FRAME_SECONDS
from earmark.tagging.fitted_state import FittedState
from earmark.tagging.segments import Segments, get_frame_ranges
from earmark.utils.arrays import Floats, Mask

MAX_PAUSE_SECONDS = 1.5  # background that is briefer does not end an event, as between two barks
MIN_CLASS_PROBABILITY = 0.2  # unlike a clip, a moment of a recording need not belong to any class
SWITCH_COST = 0.35  # of a change of class, in probability times window lengths
MIN_EVENT_SECONDS = 0.15


class Event(NamedTuple):
    """Times are in seconds, and `probability` is the mean over the event."""

    tag_index: int
    start_time: float
    end_time: float
    probability: float


def tabulate_events(
    state: FittedState, recordings: list[tuple[Any, Segments]], threshold: float | None
) -> pd.DataFrame:
    """Return a row per event: file, tag, start_time, end_time, probability."""
    rows = [
        (file, state.tags[event.tag_index], event.start_time, event.end_time, event.probability)
        for file, segments in recordings
        for event in find_events(state, segments, threshold)
    ]
    numeric_columns = dict.fromkeys(["start_time", "end_time", "probability"], float)
    return pd.DataFrame(rows, columns=["file", "tag", *numeric_columns]).astype(numeric_columns)


def find_events(state: FittedState, segments: Segments, threshold: float | None) -> list[Event]:
    """Return the events of one recording in time order. `threshold` replaces the thresholds of all tags."""
    averaging = _build_averaging_matrix(state, segments)
    thresholds = np.maximum(state.thresholds, MIN_CLASS_PROBABILITY if state.single_label else 0)
    thresholds = thresholds if threshold is None else np.full(len(thresholds), threshold)
    duration = float(segments.end_times[-1])
    switch_cost = SWITCH_COST * (segments.end_times[0] - segments.start_times[0]) / POWER_FRAME_SECONDS
    window_probabilities = segments.predictions.probabilities.astype(np.float32)
    events = []
    for sound in _find_runs(_fill_pauses(segments.foreground)):
        probabilities = averaging[sound] @ window_probabilities
        if state.single_label:
            is_active = _decode_classes(probabilities - thresholds.astype(np.float32), switch_cost)
        else:
            is_active = (probabilities >= thresholds) & (probabilities > 0)
        for tag in np.flatnonzero(is_active.any(axis=0)):
            for frames in _find_runs(is_active[:, tag]):
                start_time = round((sound.start + frames.start) * POWER_FRAME_SECONDS, 6)
                end_time = min(round((sound.start + frames.stop) * POWER_FRAME_SECONDS, 6), duration)
                if end_time - start_time >= min(MIN_EVENT_SECONDS, duration):
                    events.append(Event(int(tag), start_time, end_time, float(probabilities[frames, tag].mean())))
    return sorted(events, key=lambda event: event.start_time)


def _find_runs(mask: Mask) -> list[slice]:
    return [run for (run,) in ndimage.find_objects(ndimage.label(mask)[0])]


def _decode_classes(rewards: Floats, switch_cost: float) -> Mask:
    """Return the Viterbi path as a mask of shape (frames, classes): the highest total of `rewards`, less the switches.

    A frame may also have no class, at a reward of 0. Without `switch_cost`, the edges of a sound get other classes.
    """
    rewards = np.pad(rewards, [(0, 0), (0, 1)])
    totals = np.zeros(rewards.shape[1])
    switched = np.empty(rewards.shape, bool)
    best_previous = np.empty(len(rewards), int)
    for frame, frame_rewards in enumerate(rewards):
        best_previous[frame] = totals.argmax()
        after_switch = totals[best_previous[frame]] - switch_cost
        switched[frame] = totals < after_switch
        totals = np.maximum(totals, after_switch) + frame_rewards
    path = np.zeros(rewards.shape, bool)
    current = totals.argmax()
    for frame in reversed(range(len(rewards))):
        path[frame, current] = True
        current = best_previous[frame] if switched[frame, current] else current
    return path[:, :-1]


def _fill_pauses(foreground: Mask) -> Mask:
    """Close the gaps of up to MAX_PAUSE_SECONDS between foreground frames."""
    width = round(MAX_PAUSE_SECONDS / POWER_FRAME_SECONDS) + 1
    return np.asarray(ndimage.binary_closing(np.pad(foreground, width), np.ones(width))[width:-width])


def _build_averaging_matrix(state: FittedState, segments: Segments) -> sparse.csr_array:
    """Return the weights, shape (frames, windows), that average the familiar windows covering each frame.

    A window describes its middle best, so its weight is triangular in time.
    """
    first_frames, stop_frames = get_frame_ranges(segments.start_times, segments.end_times, len(segments.foreground))
    lengths = stop_frames - first_frames
    windows = np.repeat(np.arange(len(lengths)), lengths)
    offsets = np.arange(lengths.sum()) - (lengths.cumsum() - lengths)[windows]
    frames = first_frames[windows] + offsets
    weights = (
        np.minimum(offsets + 1, lengths[windows] - offsets)
        * ~state.find_rejected(segments.predictions.novelty)[windows]
    )
    totals = np.bincount(frames, weights, len(segments.foreground))
    return sparse.csr_array(
        (weights / totals[frames].clip(1), (frames, windows)), (len(totals), len(lengths)), np.float32
    )
