"""The cache of results per clip. Keys depend on a clip's content, so renaming or adding a file recomputes no other."""

import hashlib
import pickle
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from earmark.audio.batch import report_all_faults
from earmark.audio.decode import Clip
from earmark.audio.waveform import Waveform
from earmark.utils.cache import compute_checksum, compute_fingerprint, get_library_versions, hash_source
from earmark.utils.paths import get_cache_directory, write_atomically

# Entries have joblib.Memory's layout, <32 hexadecimal digits>/output.pkl, so that trim_cache evicts them. They are
# plain pickles, since loading through joblib takes a good part of the time of computing a short clip's features.
KEY_LENGTH = 32


def hash_clips(clips: Sequence[Clip]) -> list[str]:
    """Return the SHA-256 digest of each file's bytes or each waveform's samples and sample rate."""
    try:
        return [_hash_waveform(clip) if isinstance(clip, Waveform) else compute_checksum(Path(clip)) for clip in clips]
    except OSError:
        with report_all_faults(clips):
            raise


def load_or_compute[T](
    context: Any, digests: Sequence[str], compute: Callable[[list[int]], Iterable[T]], *, cache: bool
) -> list[T]:
    """Return a result for each of `digests`, computing only those that the cache lacks.

    Args:
        context: Everything else that the results depend on, such as the encoder.
        compute: Maps indices into `digests` to their results. Each is stored as it arrives, so an interrupted call
            loses nothing.
        cache: False computes everything and stores nothing.
    """
    if not cache:
        return list(compute(list(range(len(digests)))))
    context_key = compute_fingerprint((hash_source("audio", "features"), get_library_versions(), context))
    directory = get_cache_directory() / "results" / "features" / f"context-{context_key}"
    paths = [directory / digest[:KEY_LENGTH] / "output.pkl" for digest in digests]
    results: dict[int, T] = {}
    # Notebooks that run side by side wait for each other instead of repeating the work.
    with FileLock(get_cache_directory() / "locks" / context_key):
        for index, path in enumerate(paths):
            with suppress(FileNotFoundError, EOFError, pickle.UnpicklingError):
                results[index] = pickle.loads(path.read_bytes())
        missing = [index for index in range(len(paths)) if index not in results]
        if missing:
            for result, index in zip(compute(missing), missing, strict=True):
                with write_atomically(paths[index]) as temporary_path:
                    temporary_path.write_bytes(pickle.dumps(result))
                results[index] = result
    return [results[index] for index in range(len(paths))]


def _hash_waveform(waveform: Waveform) -> str:
    digest = hashlib.sha256(str(waveform.sample_rate).encode())
    digest.update(waveform.samples.tobytes())
    return digest.hexdigest()
