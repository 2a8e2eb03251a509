"""Parallel work on many clips, with one error that lists every unusable file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import batched, chain
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from earmark.audio.decode import Clip, check_header, decode_clip
from earmark.utils.threads import limit_blas_threads
from earmark.utils.validation import InputError

MAX_BATCH_SIZE = 16
# Threads contend for the interpreter between a decoder's many small steps, but processes take a second to start.
MAX_CLIPS_FOR_THREADS = 300
# After freeing one block of this size, glibc reuses a clip's memory instead of asking the system for it each time.
MALLOC_THRESHOLD_BYTES = 30 << 20


def check_audio(paths: Iterable[str | Path]) -> list[float]:
    """Decode every file to its end and return the durations in seconds, or raise InputError with all the faults."""
    return list(map_clips(measure_duration, [Path(path) for path in paths]))


def measure_duration(clip: Clip) -> float:
    """Return the seconds of audio that decoding gives."""
    return sum(block.duration for block in decode_clip(clip))


@contextmanager
def report_all_faults(clips: Sequence[Clip]) -> Iterator[None]:
    """Check the files' headers before long work on them, and turn any fault into a list of all faults."""
    paths = [clip for clip in clips if isinstance(clip, Path)]
    try:
        list(map_clips(_check_header_once, paths, prefer="threads"))
        yield
    except InputError:
        check_audio(paths)
        raise


def map_clips[T](
    function: Callable[..., T], clips: Sequence[Any], *arguments: Any, errors: Sequence[str] = (), prefer: str = ""
) -> Iterator[T]:
    """Yield `function(clip, *arguments)` for each clip in order, then raise one InputError for all that failed.

    Args:
        errors: Messages of earlier faults, to be reported with the new ones.
        prefer: "threads" or "processes"; by default chosen by the number of clips. `joblib.parallel_config` may
            name another backend, such as Dask.
    """
    messages = list(errors)
    prefer = prefer or ("processes" if len(clips) > MAX_CLIPS_FOR_THREADS else "threads")
    # A few batches per worker balance the load when the clips are few and long.
    batch_size = min(MAX_BATCH_SIZE, 1 + len(clips) // (4 * effective_n_jobs(-1)))
    tasks = (delayed(_run_batch)(function, batch, arguments) for batch in batched(clips, batch_size, strict=False))
    with limit_blas_threads():
        for result in chain.from_iterable(Parallel(n_jobs=-1, prefer=prefer, return_as="generator")(tasks)):
            if isinstance(result, InputError):
                messages.append(str(result))
            elif not messages:
                yield result
    if messages:
        listing = "\n".join(f"- {message}" for message in messages)
        raise InputError(f"{len(messages)} of the clips cannot be used:\n{listing}")


def _run_batch[T](function: Callable[..., T], clips: Sequence[Any], arguments: Any) -> list[T | InputError]:
    np.empty(MALLOC_THRESHOLD_BYTES, np.uint8)
    results: list[T | InputError] = []
    for clip in clips:
        try:
            results.append(function(clip, *arguments))
        except InputError as error:
            results.append(error)
    return results


@lru_cache(maxsize=100_000)
def _check_header_once(path: Path) -> None:
    """A stale success is harmless: this only fails early, and decoding checks again."""
    check_header(path)
