"""Excerpts of a recording, cut in one pass over its blocks."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, count

import numpy as np

from earmark.audio.waveform import Waveform, resample_blocks


class ExcerptReader:
    """Reads excerpts in the order of their start times, and holds only the blocks that the current one needs."""

    def __init__(self, blocks: Iterable[Waveform]) -> None:
        remaining_blocks = iter(blocks)
        first_block = next(remaining_blocks)
        self.sample_rate = first_block.sample_rate
        self._blocks = resample_blocks(chain([first_block], remaining_blocks), self.sample_rate)
        self._buffer: deque[tuple[int, np.ndarray]] = deque()  # blocks, each with the index of its first sample
        self._sample_count = 0

    def read_excerpt(self, start_time: float, end_time: float) -> Waveform:
        """Return the samples between two times in seconds: fewer, or none, where the recording ends earlier."""
        start = round(start_time * self.sample_rate)
        end = max(round(end_time * self.sample_rate), start + 1)
        self._advance(start, end)
        parts = [block[max(start - offset, 0) : end - offset] for offset, block in self._buffer if offset < end]
        return Waveform(np.concatenate([np.zeros(0, np.float32), *parts]), self.sample_rate)

    def read_windows(self, window_seconds: float, hop_seconds: float) -> Iterator[tuple[float, Waveform]]:
        """Yield the start time and samples of each window, up to the first that reaches the recording's end."""
        for index in count():
            start_time = index * hop_seconds
            window = self.read_excerpt(start_time, start_time + window_seconds)
            if len(window.samples) == 0:
                return
            yield start_time, window
            if self._sample_count <= round((start_time + window_seconds) * self.sample_rate):
                return

    def skip_to_end(self) -> float:
        """Consume the remaining blocks, so that a fault in them is raised. Return the duration in seconds."""
        self._sample_count += sum(map(len, self._blocks))
        return self._sample_count / self.sample_rate

    def _advance(self, start: int, end: int) -> None:
        """Drop the blocks before the sample `start`, and read beyond the sample `end` unless the recording ends."""
        while True:
            while self._buffer and self._buffer[0][0] + len(self._buffer[0][1]) <= start:
                self._buffer.popleft()
            if self._sample_count > end or (block := next(self._blocks, None)) is None:
                return
            self._buffer.append((self._sample_count, block))
            self._sample_count += len(block)
