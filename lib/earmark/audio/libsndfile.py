"""Decoding with libsndfile, for WAV, AIFF and AU.

FFmpeg garbles a big-endian WAV file, refuses its own piped AIFF output, and does not report a truncated WAV file.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import soundfile

from earmark.audio.source import DURATION_TOLERANCE_SECONDS, MAX_PADDING_BYTES, AudioSource, DecodeError
from earmark.audio.waveform import BLOCK_SIZE
from earmark.utils.arrays import Floats

FORMATS = {"WAV", "WAVEX", "AIFF", "AU"}
# libsndfile reports damage only in its log, as in "data : 529324 (should be 317563)".
SIZE_MISMATCH = re.compile(r"^\s*(?:data|SSND|Data Size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
CONTAINER_SIZE = re.compile(r"^(?:RIFF|RIFX|FORM) : (\d+)", re.MULTILINE)
CONTAINER_HEADER_BYTES = 8  # which that size leaves out
LONG_TAG_MARKERS = (b"ID3", b"id3", b"APE", b"LIST")  # tags may exceed the padding, as with a cover image
BAD_OGG_END = re.compile(r"lacks an end-of-stream bit|Junk after the last page|File ended unexpectedly")
MIN_PLACEHOLDER_SIZE = 0x7F000000  # programs that write to a pipe state at least this many bytes
SIZE_TOLERANCE_BYTES = 64  # some programs count the header or a padding byte as samples


def open_sound_file(path: Path) -> soundfile.SoundFile | None:
    """Return the open file if its content is in one of FORMATS, whatever its name says."""
    try:
        file = soundfile.SoundFile(path)
    except soundfile.LibsndfileError:
        return None
    # libsndfile stops early in an MP3 stream of variable bit rate.
    if file.format in FORMATS and not file.subtype.startswith("MPEG"):
        return file
    file.close()
    return None


@contextmanager
def read_sound_file(file: soundfile.SoundFile) -> Iterator[AudioSource]:
    """Close `file` after the context. libsndfile's errors inside it become DecodeError."""
    try:
        with file:
            for declared, actual in SIZE_MISMATCH.findall(file.extra_info):
                if int(actual) + SIZE_TOLERANCE_BYTES < int(declared) < MIN_PLACEHOLDER_SIZE:
                    raise DecodeError(f"it is truncated to {int(actual):,} of {int(declared):,} bytes of samples")
            _check_undeclared_data(file)
            yield AudioSource(file.frames / file.samplerate, _read_blocks(file))
    except soundfile.LibsndfileError as error:
        raise DecodeError(error.error_string) from error


def has_bad_ogg_end(path: Path, decoded_duration: float) -> bool:
    """Return whether the file does not end with its stream's last page. Ogg declares no duration to compare with."""
    try:
        info = soundfile.info(path)
    except soundfile.LibsndfileError:
        return False  # FFmpeg knows more of Ogg's codecs, and reports its own errors
    # libsndfile reads only the first of several chained streams, and reports the others as junk.
    is_chained = decoded_duration > info.duration + DURATION_TOLERANCE_SECONDS
    return not is_chained and bool(BAD_OGG_END.search(info.extra_info))


def _check_undeclared_data(file: soundfile.SoundFile) -> None:
    """A recorder that is interrupted leaves a header that covers only part of the samples."""
    match = CONTAINER_SIZE.search(file.extra_info)
    if match is None:
        return
    declared_size = int(match[1]) + CONTAINER_HEADER_BYTES
    path = Path(file.name)
    undeclared_size = path.stat().st_size - declared_size
    # A container smaller than its samples has a wrong size of its own, which does not affect them.
    if undeclared_size <= MAX_PADDING_BYTES or declared_size < file.frames * file.channels:
        return
    with path.open("rb") as stream:
        stream.seek(declared_size)
        if not stream.read(MAX_PADDING_BYTES).startswith(LONG_TAG_MARKERS):
            raise DecodeError(f"its header omits the last {undeclared_size:,} bytes, as in an interrupted recording")


def _read_blocks(file: soundfile.SoundFile) -> Iterator[tuple[Floats, int]]:
    while len(channels := file.read(BLOCK_SIZE, dtype="float32", always_2d=True)):
        yield channels, file.samplerate
