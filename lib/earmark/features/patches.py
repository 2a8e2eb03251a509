"""Log-spectrogram patches at several time and frequency scales, of peak-normalized audio at 16 kHz."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.audio.waveform import Waveform, resample_blocks, split_into_segments
from earmark.features.spectrogram import MEL_CORNER_FREQUENCY, compute_band_power, get_mel_filters
from earmark.utils.arrays import Floats

SAMPLE_RATE = 16000
SEGMENT_LENGTH = 30 * SAMPLE_RATE  # long clips are analyzed this many samples at a time
MIN_FREQUENCY = 30
MIN_PEAK = 1e-9
POWER_FLOOR = 1e-5  # detail more than 50 dB below the peak fades out
SILENCE_POWER = POWER_FLOOR / 10  # a frame with less mean power per band is left out


class Resolution(NamedTuple):
    """The settings of one spectrogram. Lengths are in samples, and the corner of the frequency scale in hertz."""

    frame_length: int
    hop_length: int
    band_count: int
    corner_frequency: int


SHORT = Resolution(128, 64, 32, MEL_CORNER_FREQUENCY)
MEDIUM = Resolution(512, 320, 64, MEL_CORNER_FREQUENCY)
LONG = Resolution(2048, 800, 192, 200)  # the lower corner resolves semitones

type Spectrograms = dict[Resolution, Floats]


class View(NamedTuple):
    """One shape of patch.

    Attributes:
        pooled_frames: The number of spectrogram frames that are averaged into one frame of a patch.
        frame_count, band_count: The size of a patch.
        frame_stride, band_stride: The distance between neighboring patches.
        zone_count: The number of frequency ranges over which responses are max-pooled.
    """

    resolution: Resolution
    pooled_frames: int
    frame_count: int
    band_count: int
    frame_stride: int
    band_stride: int
    zone_count: int = 3

    @property
    def duration(self) -> float:
        """Of a patch, in seconds."""
        return self.frame_count * self.pooled_frames * self.resolution.hop_length / SAMPLE_RATE


VIEWS = {
    "texture": View(SHORT, pooled_frames=1, frame_count=16, band_count=8, frame_stride=8, band_stride=3),
    "notes": View(MEDIUM, pooled_frames=2, frame_count=8, band_count=16, frame_stride=2, band_stride=2),
    "phrases": View(MEDIUM, pooled_frames=6, frame_count=8, band_count=16, frame_stride=1, band_stride=2),
    "harmony": View(LONG, pooled_frames=1, frame_count=3, band_count=32, frame_stride=2, band_stride=4),
    "chords": View(LONG, pooled_frames=4, frame_count=2, band_count=64, frame_stride=1, band_stride=4, zone_count=2),
    "melody": View(LONG, pooled_frames=3, frame_count=8, band_count=32, frame_stride=2, band_stride=4),
}


def compute_segment_spectrograms(blocks: Iterable[Waveform]) -> Iterator[Spectrograms]:
    """Yield the spectrograms of each segment that is not digital silence, or of the last one if all are."""
    is_silent = True
    for segment in split_into_segments(resample_blocks(blocks, SAMPLE_RATE), SEGMENT_LENGTH):
        if segment.any():
            is_silent = False
            yield _compute_spectrograms(segment)
    if is_silent:
        yield _compute_spectrograms(segment)


def extract_patches(spectrograms: Spectrograms, view: View) -> Floats:
    """Return the patches that are not silent, or all if all are.

    Returns:
        A read-only array of shape (frequency positions, times, band_count * frame_count), band by band in a patch.
    """
    power = spectrograms[view.resolution]
    if view.pooled_frames > 1:
        power = np.add.reduceat(power, np.arange(0, len(power), view.pooled_frames)) / view.pooled_frames
    last_frame = len(power) - 1
    centers = np.arange(0, len(power), view.frame_stride)
    frame_indices = centers[:, None] + np.arange(view.frame_count) - view.frame_count // 2
    # A clip is mirrored at its ends. A very short one is padded with silence, the frame appended at index -1.
    if last_frame >= 2 * view.frame_count:
        frame_indices = last_frame - np.abs(last_frame - np.abs(frame_indices))
    else:
        frame_indices = np.where((frame_indices < 0) | (frame_indices > last_frame), -1, frame_indices)
    power = np.concatenate([power, np.zeros_like(power[:1])])
    is_audible = (power.sum(axis=1) > power.shape[1] * SILENCE_POWER)[frame_indices].any(axis=1)
    levels = np.log(1 + power / POWER_FLOOR)[frame_indices[is_audible] if is_audible.any() else frame_indices]
    # With time innermost, a patch is a contiguous run of values, which a matrix product reads without a copy.
    strips = levels.swapaxes(1, 2).reshape(len(levels), -1)
    patches = sliding_window_view(strips, view.frame_count * view.band_count, axis=1)
    return patches[:, :: view.frame_count * view.band_stride].swapaxes(0, 1)


def sample_patches(blocks: Iterable[Waveform], count: int, seed: int) -> list[Floats]:
    """Return `count` random patches of one clip for each view, each of shape (count, patch size)."""
    samples = [np.empty((count, view.frame_count * view.band_count), np.float32) for view in VIEWS.values()]
    for segment_number, spectrograms in enumerate(compute_segment_spectrograms(blocks), 1):
        # The index of the strongest bin gives each clip its own random stream.
        rng = np.random.default_rng([seed, segment_number, int(np.argmax(spectrograms[SHORT]))])
        # Reservoir sampling: the n-th segment replaces one n-th of the rows.
        replaced_rows = rng.permutation(count)[: -(-count // segment_number)]
        for view_samples, view in zip(samples, VIEWS.values(), strict=True):
            patches = extract_patches(spectrograms, view)
            positions, times = rng.integers(patches.shape[:2], size=(len(replaced_rows), 2)).T
            view_samples[replaced_rows] = patches[positions, times]
    return samples


def _compute_spectrograms(samples: Floats) -> Spectrograms:
    samples = samples / max(np.abs(samples).max(initial=0), MIN_PEAK)
    spectrograms = {}
    for resolution in (SHORT, MEDIUM, LONG):
        frame_length, hop_length, band_count, corner_frequency = resolution
        filters = get_mel_filters(SAMPLE_RATE, frame_length, band_count, MIN_FREQUENCY, corner_frequency)
        spectrograms[resolution] = compute_band_power(np.pad(samples, frame_length // 2), hop_length, filters)
    return spectrograms
