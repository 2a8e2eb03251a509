"""Audio in memory. A long clip is an iterable of consecutive Waveform blocks, which bounds the memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from numbers import Real
from typing import Any

import numpy as np
import soxr

from earmark.utils.arrays import Floats
from earmark.utils.validation import InputError

BLOCK_SIZE = 1 << 17  # samples: about 3 s, so that the overhead per block is negligible
MAX_SECONDS = 6 * 3600
MAX_AMPLITUDE = 1e10  # the powers of larger samples overflow float32
MAX_CHANNELS = 64
MIN_SAMPLE_RATE = 1000
MAX_SAMPLE_RATE = 768_000
CANCELLATION_RATIO = 1e-3  # a downmix 30 dB below that of uncorrelated channels means opposite phases


@dataclass(frozen=True, eq=False)
class Waveform:
    """Mono float32 `samples` of shape (samples,), with full scale at 1, and their `sample_rate` in hertz."""

    samples: Floats
    sample_rate: int

    @property
    def duration(self) -> float:
        """In seconds."""
        return len(self.samples) / self.sample_rate


def is_waveform_pair(value: object) -> bool:
    """Return whether `value` has the form (samples, sample_rate), as librosa.load and soundfile.read return."""
    return isinstance(value, tuple) and len(value) == 2 and np.ndim(value[0]) > 0 and isinstance(value[1], Real)


def make_waveform(samples: Any, sample_rate: Any) -> Waveform:
    """Validate a user's array and convert it as a decoded file would be.

    Args:
        samples: Shape (samples,), (channels, samples) or (samples, channels); the shorter axis is the channels.
            Floats with full scale at 1, or PCM integers of 8, 16 or 32 bits.
        sample_rate: In hertz.
    """
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE or sample_rate != round(sample_rate):
        raise InputError(
            f"sample_rate is {sample_rate}, but must be an integer from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} (Hz)."
        )
    array = np.asarray(samples)
    if array.dtype.kind != "f" and array.dtype not in (np.uint8, np.int8, np.int16, np.int32):
        raise InputError(f"samples has dtype {array.dtype}. Use floats from -1 to 1, or uint8, int16 or int32 PCM.")
    if array.ndim not in (1, 2) or array.size == 0 or (array.ndim == 2 and min(array.shape) > MAX_CHANNELS):
        raise InputError(f"samples has shape {array.shape}, but must hold one clip of 1 to {MAX_CHANNELS} channels.")
    channels = array.reshape(len(array), -1)
    if channels.shape[0] < channels.shape[1]:
        channels = channels.T
    if len(channels) > MAX_SECONDS * sample_rate:
        raise InputError(f"samples is longer than the limit of {MAX_SECONDS // 3600} hours. Split it into parts.")
    channels = convert_to_float(channels)
    if not is_finite(channels):
        raise InputError("samples has NaN or infinite values. Replace them.")
    return Waveform(np.ascontiguousarray(mix_to_mono(channels)), round(sample_rate))


def convert_to_float(pcm: np.ndarray) -> Floats:
    """Return float32 samples with full scale at 1. Unsigned PCM has its zero at half of its range."""
    if pcm.dtype.kind == "f":
        return np.asarray(pcm, np.float32)
    samples = pcm.astype(np.float32)
    samples *= 2.0 ** (1 - 8 * pcm.itemsize)
    return samples - 1 if pcm.dtype.kind == "u" else samples


def is_finite(samples: Floats) -> bool:
    """Return whether no sample is NaN or exceeds MAX_AMPLITUDE."""
    return bool(samples.min() > -MAX_AMPLITUDE and samples.max() < MAX_AMPLITUDE)


def mix_to_mono(channels: Floats) -> Floats:
    """Return the mean of `channels`, shape (samples, channels), or the loudest one if opposite phases cancel."""
    channel_count = channels.shape[1]
    if channel_count == 1:
        return channels[:, 0]
    mean: Floats = channels @ np.full(channel_count, 1 / channel_count, np.float32)
    if mean @ mean < CANCELLATION_RATIO * np.einsum("ij,ij", channels, channels) / channel_count**2:
        loudest_channel = np.square(channels).sum(axis=0).argmax()
        return np.ascontiguousarray(channels[:, loudest_channel])
    return mean


def split_into_blocks(waveform: Waveform) -> Iterator[Waveform]:
    """Yield consecutive views of at most BLOCK_SIZE samples."""
    for start in range(0, len(waveform.samples), BLOCK_SIZE):
        yield Waveform(waveform.samples[start : start + BLOCK_SIZE], waveform.sample_rate)


def resample_blocks(blocks: Iterable[Waveform], sample_rate: int) -> Iterator[Floats]:
    """Yield the samples of `blocks` at `sample_rate` hertz. The blocks' own rate may change midway."""
    for native_rate, run in groupby(blocks, key=lambda block: block.sample_rate):
        if native_rate == sample_rate:
            yield from (block.samples for block in run)
            continue
        resampler = soxr.ResampleStream(native_rate, sample_rate, 1)
        yield from (resampler.resample_chunk(block.samples) for block in run)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def split_into_segments(blocks: Iterable[Floats], length: int) -> Iterator[Floats]:
    """Regroup samples into segments of `length`. The last takes the rest: up to 1.5 * `length`, so none is tiny."""
    buffer = np.zeros(0, np.float32)
    for block in blocks:
        buffer = np.concatenate([buffer, block])
        while len(buffer) > 1.5 * length:
            yield buffer[:length]
            buffer = buffer[length:]
    yield buffer
