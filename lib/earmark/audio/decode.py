"""Audio files and waveforms as blocks of mono samples.

A file raises InputError if it cannot be decoded to its end, if a library shows it to be truncated, or if it holds NaN.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from earmark.audio.ffmpeg import open_with_ffmpeg
from earmark.audio.libsndfile import has_bad_ogg_end, open_sound_file, read_sound_file
from earmark.audio.source import DURATION_TOLERANCE_SECONDS, AudioSource, DecodeError
from earmark.audio.waveform import MAX_SECONDS, Waveform, is_finite, mix_to_mono, resample_blocks, split_into_blocks
from earmark.utils.arrays import Floats
from earmark.utils.validation import InputError

type Clip = Path | Waveform

UNCOMPRESSED_SUFFIXES = {".wav", ".wave", ".aif", ".aiff", ".aifc", ".au"}
OGG_SUFFIXES = {".ogg", ".oga", ".opus"}


def read_audio(path: str | Path, rate: int, seconds: float | None = None) -> Floats:
    """Return the mono samples of a file at `rate` hertz, or those of its first `seconds`."""
    max_samples = None if seconds is None else round(seconds * rate)
    blocks = []
    sample_count = 0
    for block in stream_audio(path, rate):
        blocks.append(block)
        sample_count += len(block)
        if max_samples is not None and sample_count >= max_samples:
            break
    return np.concatenate(blocks)[:max_samples]


def stream_audio(path: str | Path, rate: int) -> Iterator[Floats]:
    """Yield consecutive blocks of a file's samples at `rate` hertz, in bounded memory."""
    return resample_blocks(decode_clip(Path(path)), rate)


def decode_clip(clip: Clip) -> Iterator[Waveform]:
    """Yield consecutive blocks of a file or a waveform, at its own sample rate."""
    return split_into_blocks(clip) if isinstance(clip, Waveform) else _decode_file(clip)


def check_header(path: Path) -> None:
    """Raise InputError for the faults that show without decoding, which are most."""
    with _open_file(path):
        pass


def _decode_file(path: Path) -> Iterator[Waveform]:
    with _open_file(path) as source:
        duration = 0.0
        for channels, sample_rate in source.blocks:
            if not is_finite(channels):
                raise InputError(f"{path}: has NaN or infinite samples after {duration:.1f} s. Export it again.")
            duration += len(channels) / sample_rate
            _check_duration_limit(path, duration)
            yield Waveform(mix_to_mono(channels), sample_rate)
        if duration < source.declared_duration - DURATION_TOLERANCE_SECONDS:
            raise DecodeError(f"it is truncated after {duration:.2f} of {source.declared_duration:.2f} s")
        if path.suffix.lower() in OGG_SUFFIXES and has_bad_ogg_end(path, duration):
            raise DecodeError(f"its Ogg stream is truncated, or followed by other data, after {duration:.2f} s")
        if duration == 0:
            raise InputError(f"{path}: has no samples. Remove it or export it again.")


@contextmanager
def _open_file(path: Path) -> Iterator[AudioSource]:
    """Open the file with the library for its format, and name it in the errors inside the context."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the name and the directory.")
    # Browsers record WebM under the name ".wav", so the suffix alone does not decide.
    sound_file = open_sound_file(path) if path.suffix.lower() in UNCOMPRESSED_SUFFIXES else None
    try:
        with open_with_ffmpeg(path) if sound_file is None else read_sound_file(sound_file) as source:
            _check_duration_limit(path, source.declared_duration)
            yield source
    except DecodeError as error:
        raise InputError(
            f"{path}: cannot be decoded ({error}). Copy it again, or export it as WAV, FLAC, Ogg, MP3 or M4A."
        ) from error


def _check_duration_limit(path: Path, duration: float) -> None:
    if duration > MAX_SECONDS:
        raise InputError(f"{path}: is longer than the limit of {MAX_SECONDS // 3600} hours. Split it into parts.")
