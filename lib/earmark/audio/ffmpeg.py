"""Decoding with FFmpeg, for compressed audio and for the sound of videos."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import av

from earmark.audio.source import MAX_PADDING_BYTES, AudioSource, DecodeError
from earmark.audio.waveform import BLOCK_SIZE, convert_to_float
from earmark.utils.arrays import Floats

BIT_RATE_TOLERANCE = 1.01  # some encoders count the tags in the size, and those may have been edited since
CONTAINER_OPTIONS = {
    # A playlist would lead to other files or hosts.
    "format_whitelist": "wav,w64,aiff,au,caf,flac,ogg,mp3,aac,mov,matroska",
    # Probing a WAV file further for a disguised codec takes ten times as long as decoding it.
    "max_probe_packets": "2",
}


@contextmanager
def open_with_ffmpeg(path: Path) -> Iterator[AudioSource]:
    """Open the first audio stream. FFmpeg's errors inside the context become DecodeError."""
    try:
        # FFmpeg takes a relative "take:1.wav" for a protocol.
        with av.open(str(path.absolute()), container_options=CONTAINER_OPTIONS) as container:
            if not container.streams.audio:
                raise DecodeError("it has no audio stream")
            stream = container.streams.audio[0]
            stream.codec_context.thread_count = 1  # files run in parallel already
            blocks = ((_convert_frame(frame), frame.sample_rate) for frame in _join_frames(_decode_frames(stream)))
            yield AudioSource(_get_declared_duration(stream), blocks)
    except (av.FFmpegError, OSError) as error:
        raise DecodeError(error.strerror) from error


def _decode_frames(stream: Any) -> Iterator[Any]:
    for packet in stream.container.demux(stream):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if not _is_metadata_or_padding(bytes(packet)):
                raise


def _is_metadata_or_padding(packet: bytes) -> bool:
    """The tags of concatenated or retagged MP3 files reach the decoder as packets, and so does padding."""
    is_metadata = any(marker in packet for marker in (b"ID3", b"TAG", b"LYRICS"))
    return is_metadata or (len(packet) <= MAX_PADDING_BYTES and not packet.strip(b"\0\xff\r\n "))


def _join_frames(frames: Iterator[Any]) -> Iterator[Any]:
    """Join a codec's short frames into blocks. Concatenated recordings may change their rate or channels midway."""
    for _, run in groupby(frames, key=lambda frame: (frame.sample_rate, frame.layout.nb_channels)):
        queue = av.AudioFifo()
        for frame in run:
            frame.pts = None
            queue.write(frame)
            if queue.samples >= BLOCK_SIZE:
                yield queue.read()
        if queue.samples:
            yield queue.read()


def _convert_frame(frame: Any) -> Floats:
    """Return shape (samples, channels). FFmpeg's converter takes as long to start as a short clip takes to decode."""
    pcm = frame.to_ndarray()
    return convert_to_float(pcm.T if frame.format.is_planar else pcm.reshape(frame.samples, -1))


def _get_declared_duration(stream: Any) -> float:
    """Return the seconds that the header states, or 0 if it states none."""
    container = stream.container
    if not stream.duration:
        # WebM states only the container's duration, which is the audio's if there is no other stream.
        if len(container.streams) > 1 or not container.duration:
            return 0.0
        return float((container.duration - (container.start_time or 0)) / av.time_base)
    duration = float(stream.duration * stream.time_base)
    if container.format.name == "ogg":  # the time at which the stream ends: an excerpt may not start at 0
        return duration - float((stream.start_time or 0) * stream.time_base)
    if container.format.name not in ("aac", "mp3"):
        return duration
    # Without a header, FFmpeg estimates the duration from the file's size. One that needs more bytes is no estimate.
    required_bytes = duration * (stream.codec_context.bit_rate or 0) / 8
    return duration if required_bytes > BIT_RATE_TOLERANCE * container.size else 0.0
