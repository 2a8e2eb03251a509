"""The frames of Takagi et al. (2010): 13 MFCCs with their first and second differences, over 23 ms every 12 ms."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
from scipy import fft

from earmark.audio.waveform import BLOCK_SIZE, Waveform, resample_blocks
from earmark.features.spectrogram import compute_band_power, get_mel_filters
from earmark.utils.arrays import Floats

SAMPLE_RATE = 44100
FRAME_LENGTH = 1024
HOP_LENGTH = 512
BAND_COUNT = 40
MFCC_COUNT = 13
POWER_FLOOR = 1e-10  # about the quantization noise of 16-bit audio
# Audio up to this rate gives the same lower bins, and empty upper ones, from half of the samples.
MAX_RATE_FOR_DECIMATION = 20_000
DELTA_RADIUS = 2  # frames on each side


def compute_mfcc_frames(blocks: Iterable[Waveform]) -> Floats:
    """Return shape (frames, 39). Frames are centered on multiples of the hop, so the shortest clip has one."""
    levels = 10 * np.log10(np.maximum(_compute_mel_power(blocks), POWER_FLOOR))
    mfcc = fft.dct(levels, norm="ortho")[:, :MFCC_COUNT]
    first_differences = compute_delta(mfcc)
    return np.hstack([mfcc, first_differences, compute_delta(first_differences)])


def compute_delta(values: Floats) -> Floats:
    """Return the regression slope along axis 0, sum_k k (c[t + k] - c[t - k]) / 10 for k = 1, 2. Edges repeat."""
    padded = values[np.arange(-DELTA_RADIUS, len(values) + DELTA_RADIUS).clip(0, len(values) - 1)]
    return np.asarray((padded[3:-1] - padded[1:-3]) + 2 * (padded[4:] - padded[:-4])) / 10


def _compute_mel_power(blocks: Iterable[Waveform]) -> Floats:
    """Return shape (frames, BAND_COUNT), without holding all the samples."""
    remaining_blocks = iter(blocks)
    first_block = next(remaining_blocks)
    decimation = 2 if first_block.sample_rate <= MAX_RATE_FOR_DECIMATION else 1
    frame_length = FRAME_LENGTH // decimation
    hop_length = HOP_LENGTH // decimation
    filters = decimation * get_mel_filters(SAMPLE_RATE, FRAME_LENGTH, BAND_COUNT)[: frame_length // 2 + 1]
    resampled = resample_blocks(chain([first_block], remaining_blocks), SAMPLE_RATE // decimation)
    padding = np.zeros(frame_length // 2, np.float32)
    buffer = padding
    powers = []
    for samples in chain(resampled, [padding]):
        if len(buffer) >= BLOCK_SIZE:
            powers.append(compute_band_power(buffer, hop_length, filters))
            buffer = buffer[hop_length * len(powers[-1]) :]
        buffer = np.concatenate([buffer, samples])
    powers.append(compute_band_power(buffer, hop_length, filters))
    return np.concatenate(powers)
