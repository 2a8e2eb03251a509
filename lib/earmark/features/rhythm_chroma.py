"""Fixed descriptors of rhythm and harmony, which patches are too short or too tied to register to capture.

Each maps a power spectrogram of shape (frames, bands) to one vector.
"""

import numpy as np
from scipy import fft, ndimage

from earmark.features.patches import (
    LONG,
    MEDIUM,
    MIN_FREQUENCY,
    POWER_FLOOR,
    SAMPLE_RATE,
    SHORT,
    SILENCE_POWER,
    Spectrograms,
)
from earmark.features.spectrogram import compute_band_edges, compute_band_power, get_mel_filters
from earmark.utils.arrays import Floats

FAST_MODULATION_FRAMES = 256  # of the short spectrogram: 1 s, with rates up to 125 Hz
SLOW_MODULATION_FRAMES = 128  # of the medium spectrogram: 2.6 s, with rates up to 25 Hz
MODULATION_RANGE_COUNT = 16
MODULATION_RATE_COUNT = 24
MODULATION_CORNER_BIN = 2
MODULATION_FLOOR = 1e-4
HANN_MEAN_SQUARE = 0.375  # times the length, this undoes the normalization of the window

REGISTER_COUNT = 4
MAX_LAG = 200  # frames: 4 s
LAG_COUNT = 40
CORNER_LAG = 10  # lags are spaced geometrically above it
FIRST_GEOMETRIC_LAG_INDEX = 8
ONSET_ENERGY_FLOOR = 1e-3

PITCH_CLASS_COUNT = 12
REFERENCE_FREQUENCY = 440
MIN_PITCH_FREQUENCY = 100  # lower bands are wider than a semitone
MAX_PITCH_FREQUENCY = 3000  # higher ones hold mostly overtones
PEAK_CONTEXT_BANDS = 9
CHROMA_SPANS = (3, 12, 50, 200)  # frames: from a chord (0.15 s) to a key (10 s)
RELATIVE_CHROMA_FLOOR = 1e-3
CHROMA_FLOOR = 1e-9
TRANSPOSITIONS = (np.arange(PITCH_CLASS_COUNT)[:, None] + np.arange(PITCH_CLASS_COUNT)) % PITCH_CLASS_COUNT
LOWER_TRIANGLE = np.tri(PITCH_CLASS_COUNT, dtype=bool)
LONG_BAND_CENTERS = compute_band_edges(MIN_FREQUENCY, SAMPLE_RATE / 2, LONG.band_count, LONG.corner_frequency)[1:-1]


def compute_rhythm_chroma_features(spectrograms: Spectrograms) -> Floats:
    """Return the 2,133 values of all descriptors."""
    return np.concatenate(
        [
            compute_modulation_spectrum(spectrograms[SHORT], FAST_MODULATION_FRAMES),
            compute_modulation_spectrum(spectrograms[MEDIUM], SLOW_MODULATION_FRAMES),
            compute_onset_autocorrelation(spectrograms[MEDIUM]),
            compute_chroma_triple_correlation(spectrograms[LONG], LONG_BAND_CENTERS),
        ]
    )


def compute_modulation_spectrum(power: Floats, window_length: int) -> Floats:
    """Return the log modulation power of 16 frequency ranges at 24 rates, then the same centered per range (768).

    `window_length` is in frames. Silent frames are left out.
    """
    is_audible = power.mean(axis=1) > SILENCE_POWER
    loudness = np.sqrt(np.sqrt(power[is_audible] if is_audible.any() else power))
    frame_count, band_count = loudness.shape
    margin = window_length // 4
    envelopes = np.zeros((band_count, max(frame_count + 2 * margin, window_length)), np.float32)
    envelopes[:, margin : margin + frame_count] = (loudness - loudness.mean(axis=0)).T
    filters = get_mel_filters(window_length, window_length, MODULATION_RATE_COUNT, 0, MODULATION_CORNER_BIN)
    spectra = compute_band_power(envelopes, window_length // 2, filters).mean(axis=1)
    spectra *= HANN_MEAN_SQUARE * window_length
    levels = np.log(spectra.reshape(MODULATION_RANGE_COUNT, -1, MODULATION_RATE_COUNT).mean(axis=1) + MODULATION_FLOOR)
    return np.concatenate([levels, levels - levels.mean(axis=1, keepdims=True)], axis=None)


def compute_onset_autocorrelation(power: Floats) -> Floats:
    """Return the autocorrelation of onset strength at 40 lags, in four registers and overall, and its spectrum (285).

    The lags widen geometrically, so a change of tempo shifts the curve and leaves its magnitude spectrum unchanged.
    """
    levels = np.log1p(power / POWER_FLOOR)
    frame_count = len(levels)
    flux = np.maximum(np.diff(levels, axis=0, append=levels[-1:]), 0)
    onsets = flux.reshape(frame_count, REGISTER_COUNT, -1).mean(axis=2).T
    onsets = np.vstack([onsets, onsets.mean(axis=0)])
    fft_length = fft.next_fast_len(frame_count + 2 * MAX_LAG, real=True)
    spectra = fft.rfft(onsets - onsets.mean(axis=1, keepdims=True), fft_length)
    autocorrelation = fft.irfft(np.abs(spectra) ** 2, fft_length)[:, : MAX_LAG + 1]
    # Lags beyond the clip hold only rounding noise, which standardizing would magnify.
    autocorrelation[:, frame_count:] = 0
    lag_filters = get_mel_filters(2 * MAX_LAG, 2 * MAX_LAG, LAG_COUNT, 0, CORNER_LAG)
    curves = (autocorrelation / (autocorrelation[:, :1] + ONSET_ENERGY_FLOOR)) @ lag_filters
    geometric_part = curves[:, FIRST_GEOMETRIC_LAG_INDEX:]
    magnitudes = np.abs(fft.rfft(geometric_part * np.hanning(geometric_part.shape[1])))
    return np.concatenate([curves, np.sqrt(magnitudes)], axis=None)


def compute_chroma_triple_correlation(power: Floats, frequencies: Floats) -> Floats:
    """Return how strongly each set of three pitch classes co-occurs in any key, for each of CHROMA_SPANS (312).

    Pairs would not suffice: major and minor chords hold the same intervals. `frequencies` are band centers in hertz.
    """
    chroma = _compute_chroma(power, frequencies)
    correlations = []
    for span in CHROMA_SPANS:
        smoothed = ndimage.uniform_filter1d(chroma, span, axis=0, mode="constant")[:: span // 3]
        norms = np.linalg.norm(smoothed, axis=1, keepdims=True)
        norms = norms + RELATIVE_CHROMA_FLOOR * smoothed.sum(axis=1).max() + CHROMA_FLOOR
        normalized = (smoothed - smoothed.mean(axis=1, keepdims=True)) / norms
        transposed = normalized[:, TRANSPOSITIONS].reshape(-1, PITCH_CLASS_COUNT)
        correlations.append(((transposed * transposed[:, :1]).T @ transposed)[LOWER_TRIANGLE] / len(smoothed))
    return np.concatenate(correlations)


def _compute_chroma(power: Floats, frequencies: Floats) -> Floats:
    """Return the spectral peaks per pitch class, shape (frames, 12), after correcting the tuning."""
    is_pitched = (frequencies > MIN_PITCH_FREQUENCY) & (frequencies < MAX_PITCH_FREQUENCY)
    semitones = PITCH_CLASS_COUNT * np.log2(frequencies[is_pitched] / REFERENCE_FREQUENCY)
    loudness = np.sqrt(np.sqrt(power))
    peaks = np.maximum(loudness - ndimage.uniform_filter1d(loudness, PEAK_CONTEXT_BANDS), 0)[:, is_pitched] ** 2
    tuning = np.angle(peaks.sum(axis=0) @ np.exp(2j * np.pi * semitones)) / (2 * np.pi)
    tritone = PITCH_CLASS_COUNT // 2
    offsets = (semitones[:, None] - tuning - np.arange(PITCH_CLASS_COUNT) + tritone) % PITCH_CLASS_COUNT - tritone
    return np.asarray(peaks @ np.maximum(0, 1 - np.abs(offsets)))
