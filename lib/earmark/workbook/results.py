"""A run's output directory. Results are written to a staging directory, and published all together or not at all.

run.json lists every file that the run wrote, with its checksum. Only such a file is ever replaced or deleted; any
other file that conflicts with a new result moves to earlier/.
"""

import json
import shutil
import signal
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from filelock import FileLock, Timeout

from earmark.utils.cache import compute_checksum
from earmark.utils.progress import log_progress
from earmark.utils.validation import InputError

FORMAT = 1
_PRIVATE_DIRECTORY = ".earmark"

type Record = dict[str, Any]


@contextmanager
def open_staging_directory(output_directory: Path) -> Iterator[Path]:
    """Lock `output_directory` against other runs, and yield an empty staging directory inside it."""
    if output_directory.exists() and not output_directory.is_dir():
        raise InputError(f"{output_directory} is a file. Give --out a directory.")
    private_directory = output_directory / _PRIVATE_DIRECTORY
    lock = FileLock(private_directory / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log_progress(f"Waiting for another run to finish in {output_directory}")
        lock.acquire()
    try:
        for stale_directory in private_directory.glob("unfinished-*"):
            shutil.rmtree(stale_directory, ignore_errors=True)
        staging_directory = Path(mkdtemp(prefix="unfinished-", dir=private_directory))
        yield staging_directory
        # After a failure it remains until the next run, with the notebook that failed.
        shutil.rmtree(staging_directory, ignore_errors=True)
    finally:
        lock.release()


def get_published_directory(directory: Path) -> Path:
    """Return the output directory that a staging directory is published to, or `directory` if it is not one."""
    return directory.parents[1] if directory.parent.name == _PRIVATE_DIRECTORY else directory


def read_record(output_directory: Path) -> Record:
    """Return the directory's run.json, or an empty record if Earmark wrote none."""
    try:
        record = json.loads((output_directory / "run.json").read_text("utf-8"))
    except (FileNotFoundError, ValueError):
        return {}
    if not isinstance(record, dict) or not {"format", "status", "files"} <= record.keys():
        return {}
    if record["format"] != FORMAT:
        raise InputError(
            f"{output_directory} holds a run of format {record['format']}. Update Earmark or choose another --out."
        )
    return record


def list_unmodified_files(output_directory: Path) -> list[str]:
    """Return the relative paths of the files that are still exactly as a run wrote them."""
    record = read_record(output_directory)
    names = set()
    for name, checksum in [*record.get("files", {}).items(), *record.get("replacing", {}).items()]:
        path = output_directory / name
        if path.resolve().is_relative_to(output_directory) and path.is_file() and compute_checksum(path) == checksum:
            names.add(name)
    return sorted(names)


def publish_results(
    staging_directory: Path, output_directory: Path, record: Record, *, archive: bool, keep: Collection[Path] = ()
) -> Path | None:
    """Move the staged files into `output_directory`, run.json last. If any move fails, undo them all.

    Args:
        staging_directory: Holds the new results.
        output_directory: Holds the previous results, if any.
        record: The content of run.json, without the format, the files and the status.
        archive: Whether the previous results move to earlier/ instead of being deleted.
        keep: Previous results that stay unless a new file has the same name.

    Returns:
        The directory under earlier/ to which files were moved, or None if there were none.
    """
    files = {
        path.relative_to(staging_directory).as_posix(): compute_checksum(path)
        for path in sorted(staging_directory.rglob("*"))
        if path.is_file()
    }
    previous_names = [
        name for name in list_unmodified_files(output_directory) if name in files or output_directory / name not in keep
    ]
    conflicting_names = [name for name in files if name not in previous_names and (output_directory / name).exists()]
    now = datetime.now(UTC)
    archive_directory = output_directory / "earlier" / now.strftime("%Y-%m-%d-%H%M%S-%f")
    work_directory = Path(mkdtemp(dir=staging_directory))
    previous_directory = archive_directory if archive else work_directory / "previous"

    # While files move, run.json lists the old and the new ones, so that a run after a crash recognizes both.
    record = {"format": FORMAT, **record, "finished": now.isoformat(timespec="seconds"), "files": files}
    replacing = {name: compute_checksum(output_directory / name) for name in previous_names}
    _write_record(work_directory / "moving.json", record | {"replacing": replacing, "status": "moving files"})
    _write_record(work_directory / "run.json", record | {"status": "complete"})

    record_path = output_directory / "run.json"
    moves = []
    if record_path.exists():
        is_foreign = not read_record(output_directory)
        moves.append((record_path, (archive_directory if is_foreign else previous_directory) / "run.json"))
    moves.append((work_directory / "moving.json", record_path))
    moves += [(output_directory / name, archive_directory / name) for name in conflicting_names]
    moves += [(output_directory / name, previous_directory / name) for name in previous_names]
    moves += [(staging_directory / name, output_directory / name) for name in files]
    moves.append((work_directory / "run.json", record_path))
    _move_all(moves)
    return archive_directory if archive_directory.exists() else None


def _write_record(path: Path, record: Record) -> None:
    path.write_text(json.dumps(record, indent=1, ensure_ascii=False), "utf-8")


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Rename each source to its target, in order. After an error, reverse the renames and remove new directories."""
    with _ignore_interrupts(), ExitStack() as rollback:
        for source, target in moves:
            for directory in reversed(target.parents):
                if not directory.exists():
                    directory.mkdir()
                    rollback.callback(_remove_empty_directory, directory)
            try:
                source.replace(target)
            except PermissionError as error:
                raise PermissionError(
                    f"Cannot move {source} ({error.strerror}). If another program has it open, close it and run again"
                ) from error
            rollback.callback(target.replace, source)
        rollback.pop_all()


def _remove_empty_directory(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


@contextmanager
def _ignore_interrupts() -> Iterator[None]:
    """Ignore SIGINT and SIGTERM for the few milliseconds in which the output directory is inconsistent."""
    signals = [signal.SIGINT, signal.SIGTERM] if threading.current_thread() is threading.main_thread() else []
    handlers = [signal.signal(number, signal.SIG_IGN) for number in signals]
    try:
        yield
    finally:
        for number, handler in zip(signals, handlers, strict=True):
            signal.signal(number, handler)
