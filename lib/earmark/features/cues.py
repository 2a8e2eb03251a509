"""Cues that the main features ignore: the absolute level, and the spectrum up to 22 kHz with its bandwidth."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from scipy import fft

from earmark.audio.waveform import Waveform
from earmark.features.spectrogram import compute_power_spectra
from earmark.utils.arrays import Floats

FRAME_SECONDS = 0.02
FRAMES_PER_SPECTRUM = 4  # only the loudest frame of each such group is transformed, which is enough for a mean
SILENCE_POWER = 1e-12  # -120 dB relative to full scale
LEVEL_PERCENTILES = (10, 50, 75, 95, 100)
BAND_WIDTH = 500  # hertz
BAND_COUNT = 44  # up to 22 kHz
# The bands that start each reported range: 2 kHz wide up to 8 kHz, then 1 kHz wide.
RANGE_STARTS = np.r_[0:16:4, 16:BAND_COUNT:2]
RELATIVE_POWER_FLOOR = 1e-10  # -100 dB relative to the total
BANDWIDTH_THRESHOLDS = np.array([-40, -60, -80])  # decibels relative to the total
CUTOFF_SPAN = 3  # bands: a low-pass filter's transition is at most 1.5 kHz wide


class CueMeter:
    """Accumulates the cues of one clip while its blocks pass through to another consumer."""

    def __init__(self) -> None:
        self.duration = 0.0
        self._peak = 0.0
        self._frame_powers: list[Floats] = []
        self._band_energies = np.zeros(BAND_COUNT)

    def observe_blocks(self, blocks: Iterable[Waveform]) -> Iterator[Waveform]:
        """Yield `blocks` unchanged. The cues do not depend on where the blocks begin."""
        remainder = np.zeros(0, np.float32)
        for block in blocks:
            self.duration += block.duration
            self._peak = max(self._peak, float(block.samples.max()), -float(block.samples.min()))
            samples = np.concatenate([remainder, block.samples])
            group_length = FRAMES_PER_SPECTRUM * _get_frame_length(block.sample_rate)
            complete_length = len(samples) - len(samples) % group_length
            self._add_frames(samples[:complete_length], block.sample_rate)
            remainder = samples[complete_length:]
            yield block
        # An abrupt end would spread energy over all bands, so the remainder counts only in a very short clip.
        if not any(map(len, self._frame_powers)):
            self._add_frames(np.pad(remainder, (0, group_length - len(remainder))), block.sample_rate)

    def compute_cues(self) -> dict[str, Floats]:
        """Return the blocks "level" (8 values) and "spectrum" (23 values), once all audio has been observed."""
        return {"level": self._compute_level_cues(), "spectrum": self._compute_spectrum_cues()}

    def _add_frames(self, samples: Floats, sample_rate: int) -> None:
        groups = samples.reshape(-1, FRAMES_PER_SPECTRUM, _get_frame_length(sample_rate))
        powers = np.einsum("gfs,gfs->gf", groups, groups) / groups.shape[2]
        self._frame_powers.append(powers.ravel())
        loudest_frames = groups[np.arange(len(groups)), powers.argmax(axis=1)]
        spectrum = compute_power_spectra(loudest_frames).sum(axis=0, dtype=float) / groups.shape[2]
        self._band_energies += np.bincount(_get_band_indices(sample_rate), spectrum, BAND_COUNT)[:BAND_COUNT]

    def _compute_level_cues(self) -> Floats:
        """Return in dBFS the peak, the RMS, and the mean and percentiles of the frame levels, without silence."""
        powers = np.concatenate(self._frame_powers)
        powers = powers[powers > SILENCE_POWER] if powers.max() > SILENCE_POWER else np.array([SILENCE_POWER])
        levels = np.sort(_convert_to_decibels(powers))
        percentiles = levels[(len(levels) - 1) * np.array(LEVEL_PERCENTILES) // 100]
        peak_and_rms = _convert_to_decibels(np.array([max(self._peak**2, SILENCE_POWER), powers.mean(dtype=float)]))
        return np.concatenate([peak_and_rms, [levels.mean()], percentiles], dtype=np.float32)

    def _compute_spectrum_cues(self) -> Floats:
        """Return 18 relative band levels (dB), 3 bandwidths (kHz), and the steepest fall (dB) with its frequency."""
        shares = self._band_energies / max(self._band_energies.sum(), SILENCE_POWER**2)
        range_levels = _convert_to_decibels(np.add.reduceat(shares, RANGE_STARTS) + RELATIVE_POWER_FLOOR)
        levels = _convert_to_decibels(shares + RELATIVE_POWER_FLOOR)
        upper_envelope = np.maximum.accumulate(levels[::-1])[::-1]  # the highest level at or above each band
        bandwidths = (upper_envelope[:, None] > BANDWIDTH_THRESHOLDS).sum(axis=0)
        falls = upper_envelope[:-CUTOFF_SPAN] - upper_envelope[CUTOFF_SPAN:]
        kilohertz = BAND_WIDTH / 1000
        cutoff = [falls.max(), (falls.argmax() + (CUTOFF_SPAN + 1) / 2) * kilohertz]
        return np.concatenate([range_levels, bandwidths * kilohertz, cutoff], dtype=np.float32)


def _get_frame_length(sample_rate: int) -> int:
    return int(fft.next_fast_len(max(round(FRAME_SECONDS * sample_rate), 2), real=True))


@cache
def _get_band_indices(sample_rate: int) -> np.ndarray:
    """Return the band of each FFT bin; BAND_COUNT or more above the last band."""
    return np.asarray(fft.rfftfreq(_get_frame_length(sample_rate), 1 / sample_rate) // BAND_WIDTH, int)


def _convert_to_decibels(power: Floats) -> Floats:
    return np.asarray(10 * np.log10(power))
