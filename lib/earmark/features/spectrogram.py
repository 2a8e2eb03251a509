"""Band power spectrograms, of shape (frames, bands).

librosa.stft gives the same values, but importing it costs every worker process more than a hundred clips do.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from earmark.utils.arrays import Floats

MEL_CORNER_FREQUENCY = 700  # hertz: the HTK mel scale
BATCH_SAMPLES = 65536  # a batch of frames of this total size stays in the processor's cache


def compute_band_power(samples: Floats, hop_length: int, filters: Floats) -> Floats:
    """Return the power through each filter of every complete Hann-windowed frame.

    Args:
        samples: Shape (..., samples).
        hop_length: In samples.
        filters: Shape (bins, bands). The frame length is 2 * (bins - 1).

    Returns:
        Shape (..., frames, bands).
    """
    frame_length = 2 * (len(filters) - 1)
    frames = sliding_window_view(samples, frame_length, axis=-1)[..., ::hop_length, :]
    # A batch smaller than the filters would not repay reading them.
    batch_count = 1 + frames.size // max(BATCH_SAMPLES, filters.size)
    batches = np.array_split(frames, batch_count, axis=-2)
    return np.concatenate([compute_power_spectra(batch) @ filters for batch in batches], axis=-2)


def compute_power_spectra(frames: Floats) -> Floats:
    """Map frames of shape (..., frame length) to Hann-windowed power spectra of shape (..., bins)."""
    interleaved = fft.rfft(frames * get_hann_window(frames.shape[-1])).view(frames.dtype)
    np.square(interleaved, out=interleaved)
    return np.asarray(interleaved[..., ::2] + interleaved[..., 1::2])


@cache
def get_hann_window(frame_length: int) -> Floats:
    """Return the periodic Hann window, scaled so that white noise of variance 1 has power 1 in every bin."""
    window = np.hanning(frame_length + 1)[:-1]
    return np.asarray(window / np.linalg.norm(window), np.float32)


def compute_band_edges(min_frequency: float, max_frequency: float, band_count: int, corner_frequency: float) -> Floats:
    """Return the `band_count` centers and two outer edges: nearly linear below the corner, logarithmic above it."""
    shifted_edges = np.geomspace(min_frequency + corner_frequency, max_frequency + corner_frequency, band_count + 2)
    return np.asarray(shifted_edges - corner_frequency)


@cache
def get_mel_filters(
    sample_rate: float,
    frame_length: int,
    band_count: int,
    min_frequency: float = 0,
    corner_frequency: float = MEL_CORNER_FREQUENCY,
) -> Floats:
    """Return triangular filters of shape (bins, bands), each summing to 1, up to the Nyquist frequency.

    No triangle is narrower than a bin, so none is empty. Frequencies are in the unit of `sample_rate`.
    """
    edges = compute_band_edges(min_frequency, sample_rate / 2, band_count, corner_frequency)
    offsets = fft.rfftfreq(frame_length, 1 / sample_rate)[:, None] - edges[1:-1]
    widths = np.maximum(np.diff(edges), sample_rate / frame_length)
    triangles = np.maximum(0, 1 + np.minimum(offsets / widths[:-1], -offsets / widths[1:]))
    return np.asarray(triangles / triangles.sum(axis=0), np.float32)
