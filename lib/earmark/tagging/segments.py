"""Probabilities for the windows of a recording, and for a long clip from its windows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from earmark.audio.decode import Clip
from earmark.features.windows import POWER_FRAME_SECONDS
from earmark.tagging.clip_features import ClipFeatures
from earmark.tagging.clips import Clips
from earmark.tagging.extraction import FeaturePipeline
from earmark.tagging.fitted_state import FittedState, Predictions
from earmark.tagging.novelty import UNFAMILIAR_DISTANCE
from earmark.tagging.timed_labels import INTERVAL_LEVELS
from earmark.utils.arrays import Floats, Ints, Mask
from earmark.utils.progress import track_progress
from earmark.utils.validation import InputError

LONG_CLIP_FACTOR = 2  # a clip this many times as long as the long training clips is scanned in windows
MIN_SCAN_SECONDS = 1.0  # above this, a long clip's windows are no longer than the training clips
DEFAULT_WINDOW_SECONDS = 2.0
WINDOWS_PER_CLIP = 3  # windows much shorter than the training clips would be unfamiliar
NOISE_FLOOR_QUANTILE = 0.2  # of a recording's short-time levels
BACKGROUND_MARGIN_DB = 6  # background lies within this of the noise floor...
MIN_CONTRAST_DB = 15  # ...and at least this far below the peak, so a steady recording has none
MAX_RANGE_DB = 70  # anything farther below the peak is background, whatever the noise floor
LEVEL_SMOOTHING_FRAMES = 3


@dataclass(frozen=True)
class Segments:
    """The windows of one recording.

    Attributes:
        start_times, end_times: In seconds, shape (windows,).
        foreground_shares: The share of each window that is foreground, shape (windows,).
        foreground: For each frame of POWER_FRAME_SECONDS, whether it stands out from the background.
    """

    start_times: Floats
    end_times: Floats
    predictions: Predictions
    foreground_shares: Floats
    foreground: Mask


def get_default_window_seconds(state: FittedState) -> float:
    """Return the length of the timed labels' windows, or for clip tags a length that suits the training clips."""
    if state.clip_durations is None:
        return DEFAULT_WINDOW_SECONDS
    if state.context_filter is not None:
        return state.clip_durations.median
    return max(DEFAULT_WINDOW_SECONDS, state.clip_durations.median / WINDOWS_PER_CLIP)


def predict_recordings(
    state: FittedState, pipeline: FeaturePipeline, clips: Clips, window_seconds: float, hop_seconds: float
) -> list[tuple[Any, Segments]]:
    """Return the id and the windows of each of the `clips`."""
    if state.encoder is None or not isinstance(clips.source, list):
        raise InputError("Timed tags need audio as clips, and a Tagger that was trained on audio.")
    recordings = track_progress(clips.source, "Scanning recordings")
    segments = [_predict_windows(state, pipeline, clip, window_seconds, hop_seconds) for clip in recordings]
    return list(zip(clips.index, segments, strict=True))


def tabulate_segments(recordings: list[tuple[Any, Segments]], tags: list[Any]) -> pd.DataFrame:
    """Return the probabilities of all windows, indexed by (file, start_time, end_time)."""
    tables = []
    for file, segments in recordings:
        levels = [[file] * len(segments.start_times), segments.start_times, segments.end_times]
        index = pd.MultiIndex.from_arrays(levels, names=INTERVAL_LEVELS)
        tables.append(pd.DataFrame(segments.predictions.probabilities, index, tags))
    return pd.concat(tables)


def _predict_windows(
    state: FittedState, pipeline: FeaturePipeline, clip: Clip, window_seconds: float, hop_seconds: float
) -> Segments:
    """Score the windows of `clip`. Only their scores are kept in memory, not their features."""
    batches = [
        (
            batch.start_times,
            batch.end_times,
            batch.power,
            *state.compute_evidence(ClipFeatures.from_audio_features(batch.features)),
        )
        for batch in pipeline.iterate_windows(clip, window_seconds, hop_seconds)
    ]
    start_times, end_times, power, scores, nearest = map(np.concatenate, zip(*batches, strict=True))
    foreground = np.ones(max(len(power), 1), bool)
    if state.context_filter is not None:
        scores = state.context_filter.apply(scores, (start_times + end_times) / 2)
    elif len(power) and not (state.cue_model and state.cue_model.is_dominant("level")):
        # The main features ignore level, and clip tags show no background, so faint noise would pass for rain or wind.
        foreground = find_foreground(power)
    counts = np.cumulative_sum(foreground, include_initial=True)
    first_frames, stop_frames = get_frame_ranges(start_times, end_times, len(foreground))
    shares = (counts[stop_frames] - counts[first_frames]) / (stop_frames - first_frames)
    nearest[shares == 0] = UNFAMILIAR_DISTANCE
    return Segments(start_times, end_times, state.convert_evidence(scores, nearest), shares, foreground)


def predict_clips(state: FittedState, pipeline: FeaturePipeline, clips: Clips) -> Predictions:
    """Predict each clip as a whole, or from its windows if it is much longer than the training clips."""
    features = pipeline.extract(clips)
    probabilities, novelty = predictions = state.predict(features)
    if state.clip_durations is None or features.durations is None:
        return predictions
    window_seconds = min(max(state.clip_durations.median, MIN_SCAN_SECONDS), get_default_window_seconds(state))
    long_rows = np.flatnonzero(features.durations > LONG_CLIP_FACTOR * max(state.clip_durations.long, window_seconds))
    for row in track_progress(long_rows, "Scanning long clips") if len(long_rows) else ():
        windows = _predict_windows(state, pipeline, clips.source[row], window_seconds, window_seconds)
        probabilities[row] = _pool_windows(state, windows)
        novelty[row] = windows.predictions.novelty.min()
    return predictions


def find_foreground(power: Floats) -> Mask:
    """Return, for each frame of the short-time `power`, whether it is more than background."""
    levels = 10 * np.log10(np.maximum(ndimage.uniform_filter1d(power.astype(float), LEVEL_SMOOTHING_FRAMES), 1e-20))
    noise_floor = np.quantile(levels, NOISE_FLOOR_QUANTILE)
    peak = levels.max()
    return np.asarray(levels > np.clip(noise_floor + BACKGROUND_MARGIN_DB, peak - MAX_RANGE_DB, peak - MIN_CONTRAST_DB))


def get_frame_ranges(start_times: Floats, end_times: Floats, frame_count: int) -> tuple[Ints, Ints]:
    """Return each window's first power frame and the frame after its last. Every window has at least one."""
    first_frames = np.rint(start_times / POWER_FRAME_SECONDS).astype(int).clip(0, frame_count - 1)
    return first_frames, np.rint(end_times / POWER_FRAME_SECONDS).astype(int).clip(first_frames + 1, frame_count)


def _pool_windows(state: FittedState, windows: Segments) -> Floats:
    """Return each tag's maximum over the familiar windows.

    Classes must sum to 1, so they are averaged, with most weight on confident windows that hold little background.
    """
    probabilities, novelty = windows.predictions
    familiar = ~state.find_rejected(novelty)
    rows = familiar | ~familiar.any()
    if not state.single_label:
        return np.asarray(probabilities[rows].max(axis=0))
    weights = (probabilities.max(axis=1) * windows.foreground_shares) ** 2 + np.finfo(float).eps
    return np.asarray(np.average(probabilities[rows], axis=0, weights=weights[rows]))
