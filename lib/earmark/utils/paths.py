"""The directories of shipped files, results and the cache, and atomic file replacement."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]


def get_shipped_directory(name: str) -> Path:
    """Return the directory `data` or `notebooks`, inside an installed package or at the root of a checkout."""
    installed_directory = PACKAGE_DIRECTORY / name
    return installed_directory if installed_directory.is_dir() else PACKAGE_DIRECTORY.parent.parent / name


def get_cache_directory() -> Path:
    """Return $EARMARK_CACHE, or else the platform's cache directory for the user."""
    return Path(os.environ.get("EARMARK_CACHE") or user_cache_path("earmark")).expanduser().resolve()


def get_project_directory() -> Path:
    """Return the base of relative paths. JupyterLab starts a kernel in `notebooks/`, one level below it."""
    working_directory = Path.cwd()
    return working_directory.parent if working_directory.name == "notebooks" else working_directory


def resolve_path(path: str | Path, base: Path | None = None) -> Path:
    """Make `path` absolute against `base`; by default the working directory if it exists there, else the project's."""
    path = Path(path).expanduser()
    if base is None and path.exists():
        return path.resolve()
    return ((base or get_project_directory()) / path).resolve()


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid4().hex}{path.suffix}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
