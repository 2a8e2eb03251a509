"""What a decoding library gives for an open file."""

from collections.abc import Iterator
from typing import NamedTuple

from earmark.utils.arrays import Floats

# Lossy encoders pad by up to a few frames, which some headers count and the decoder drops.
DURATION_TOLERANCE_SECONDS = 0.25
MAX_PADDING_BYTES = 8192  # that copying and tagging tools leave after the audio


class DecodeError(Exception):
    """A library cannot decode a file. The message is the cause, without the file's name."""


class AudioSource(NamedTuple):
    """An open file.

    Attributes:
        declared_duration: The seconds that its header states, or 0 if it states none.
        blocks: Float32 samples of shape (samples, channels), each with its sample rate in hertz.
    """

    declared_duration: float
    blocks: Iterator[tuple[Floats, int]]
