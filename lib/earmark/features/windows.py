"""Features of excerpts of a recording, from one decoding and in bounded memory.

An excerpt gets exactly the features that it would get as a clip of its own.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np

from earmark.audio.batch import MAX_CLIPS_FOR_THREADS, map_clips
from earmark.audio.decode import Clip, decode_clip
from earmark.audio.excerpts import ExcerptReader
from earmark.audio.waveform import MAX_SECONDS, Waveform
from earmark.features.audio_features import AudioFeatures
from earmark.features.bag_of_audio_words import Codebook
from earmark.features.encoding import encode_clip
from earmark.features.patch_dictionary import PatchDictionary
from earmark.features.pretrained import PretrainedEncoder, embed_clip
from earmark.utils.arrays import Floats
from earmark.utils.progress import track_progress
from earmark.utils.validation import InputError, require_in_range

POWER_FRAME_SECONDS = 0.05
MIN_SECONDS = 0.01  # of a window or a hop
MAX_BATCH_SIZE = 256
MAX_BATCH_SECONDS = 300  # of excerpts in memory at once: 58 MB at 48 kHz


@dataclass(frozen=True)
class WindowBatch:
    """Consecutive windows of one recording.

    Attributes:
        start_times, end_times: In seconds, shape (windows,).
        features: A row per window.
        power: The next part of the recording's mean square per POWER_FRAME_SECONDS, not aligned with the windows.
    """

    start_times: Floats
    end_times: Floats
    features: AudioFeatures
    power: Floats


def extract_windows(
    encoder: Codebook | PatchDictionary,
    clip: Clip,
    window_seconds: float,
    hop_seconds: float,
    pretrained: PretrainedEncoder | None = None,
) -> Iterator[WindowBatch]:
    """Yield the windows that start every `hop_seconds`. The last one ends with the recording and may be shorter."""
    require_in_range("window_seconds", window_seconds, MIN_SECONDS, float(MAX_SECONDS))
    require_in_range("hop_seconds", hop_seconds, MIN_SECONDS, float(MAX_SECONDS))
    meter = _PowerMeter()
    reader = ExcerptReader(meter.observe_blocks(decode_clip(clip)))
    windows = track_progress(reader.read_windows(window_seconds, hop_seconds), "Analyzing windows", unit="window")
    batches = batched(windows, _get_batch_size(window_seconds), strict=False)
    batch = next(batches, None)
    window_count = 0
    while batch:
        window_count += len(batch)
        prefer = "processes" if window_count > MAX_CLIPS_FOR_THREADS else "threads"
        start_times = np.array([start_time for start_time, _ in batch], float)
        features = _encode_excerpts([window for _, window in batch], encoder, pretrained, prefer)
        # Reading ahead completes the power envelope before the last batch is yielded.
        batch = next(batches, None)
        end_times = start_times + window_seconds
        if batch is None:
            end_times = np.minimum(end_times, reader.skip_to_end())
        yield WindowBatch(start_times, end_times, features, meter.pop_power())


def encode_intervals(
    encoder: Codebook | PatchDictionary,
    clip: Clip,
    start_times: Floats,
    end_times: Floats,
    pretrained: PretrainedEncoder | None = None,
) -> AudioFeatures:
    """Return a row for each interval, in the given order. Times are in seconds; an end may exceed the recording's."""
    name = "the waveform" if isinstance(clip, Waveform) else clip
    if len(start_times) == 0 or not np.all((start_times >= 0) & (start_times < end_times) & np.isfinite(end_times)):
        raise InputError(f"{name}: each interval needs 0 <= start_time < end_time, in seconds.")
    reader = ExcerptReader(decode_clip(clip))
    order = np.argsort(start_times, kind="stable")
    parts = []
    batch_size = _get_batch_size(float((end_times - start_times).max()))
    for rows in batched(track_progress(order, "Analyzing intervals", unit="interval"), batch_size, strict=False):
        excerpts = [reader.read_excerpt(start_times[row], end_times[row]) for row in rows]
        if len(excerpts[-1].samples) == 0:
            raise InputError(
                f"{name}: an interval has start_time {start_times.max():g}, but the recording lasts "
                f"{reader.skip_to_end():.1f} s. Check that the labels belong to it, and that they are in seconds."
            )
        parts.append(_encode_excerpts(excerpts, encoder, pretrained))
    reader.skip_to_end()
    return AudioFeatures.concatenate(parts)[np.argsort(order)]


def _get_batch_size(excerpt_seconds: float) -> int:
    return int(np.clip(MAX_BATCH_SECONDS // excerpt_seconds, 1, MAX_BATCH_SIZE))


def _encode_excerpts(
    excerpts: list[Waveform],
    encoder: Codebook | PatchDictionary,
    pretrained: PretrainedEncoder | None,
    prefer: str = "threads",
) -> AudioFeatures:
    features = AudioFeatures.concatenate(list(map_clips(encode_clip, excerpts, encoder, prefer=prefer)))
    if pretrained is None:
        return features
    return replace(features, embeddings=np.array([embed_clip(excerpt, pretrained) for excerpt in excerpts]))


class _PowerMeter:
    """Accumulates the mean square per POWER_FRAME_SECONDS while blocks pass through to another consumer."""

    def __init__(self) -> None:
        self._powers: list[Floats] = []

    def observe_blocks(self, blocks: Iterable[Waveform]) -> Iterator[Waveform]:
        remainder = np.zeros(0, np.float32)
        # A frame need not be a whole number of samples (1,102.5 at 22,050 Hz), so the fraction is carried over.
        phase = 0.0
        for block in blocks:
            samples = np.concatenate([remainder, block.samples])
            positions = np.arange(phase, len(samples) + 1, POWER_FRAME_SECONDS * block.sample_rate)
            edges = positions.astype(int)
            if len(edges) > 1:
                self._powers.append(np.add.reduceat(np.square(samples[: edges[-1]]), edges[:-1]) / np.diff(edges))
            remainder = samples[edges[-1] :]
            phase = positions[-1] - edges[-1]
            yield block
        if len(remainder):
            self._powers.append(np.square(remainder).mean(keepdims=True))

    def pop_power(self) -> Floats:
        """Return the values since the last call."""
        power = np.concatenate([np.zeros(0), *self._powers])
        self._powers = []
        return power
