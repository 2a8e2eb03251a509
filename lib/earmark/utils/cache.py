"""The disk cache of results. A key covers the function, its arguments, the files among them and Earmark's source."""

import hashlib
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache, partial, wraps
from importlib.metadata import version
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib
import pandas as pd
from filelock import FileLock

from earmark.utils.paths import PACKAGE_DIRECTORY, get_cache_directory

LIBRARIES = ("earmark", "numpy", "scipy", "pandas", "scikit-learn", "numba", "pymc", "nutpie", "arviz", "librosa", "av")
MAX_CACHE_SIZE = "5G"
# The key already holds these packages' source or version, so their functions are identified by name.
_VERSIONED_PACKAGES = {"earmark", "numpy", "scipy", "pandas", "sklearn", "librosa"}


def cached[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Memoize `function` on disk. A call whose result another process is computing waits for that result."""

    @wraps(function)
    def call_cached(*args: P.args, **kwargs: P.kwargs) -> R:
        key = compute_fingerprint((hash_source(), get_library_versions(), function, args, kwargs))
        with FileLock(get_cache_directory() / "locks" / key):
            result: R = _open_memory().cache(_run_job, ignore=["job"])(key, lambda: function(*args, **kwargs))
        return result

    return call_cached


def trim_cache() -> None:
    """Evict the least recently used results until the cache is within MAX_CACHE_SIZE."""
    _open_memory().reduce_size(bytes_limit=MAX_CACHE_SIZE)


def compute_fingerprint(value: Any) -> str:
    """Return a hash of `value` that is the same in every process. A path also stands for the content of its files."""
    return str(joblib.hash(_canonicalize(value, ()), hash_name="sha1"))


def compute_checksum(path: Path) -> str:
    """Return a file's SHA-256. A process reads the file again only if its size or timestamps change."""
    status = path.stat()
    return _hash_file(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def hash_source(*subpackages: str) -> str:
    """Return the SHA-256 of the Python source of `subpackages`, or of the whole package if none is given."""
    files = sorted(file for name in subpackages or [""] for file in (PACKAGE_DIRECTORY / name).rglob("*.py"))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


@cache
def get_library_versions() -> dict[str, str]:
    """Return the installed version of each of LIBRARIES."""
    return {name: version(name) for name in LIBRARIES}


def _open_memory() -> Any:
    return joblib.Memory(get_cache_directory() / "results", verbose=0)


def _run_job(key: str, job: Callable[[], Any]) -> Any:
    """joblib keys this call on `key` alone."""
    return job()


@cache
def _hash_file(path: Path, *file_status: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _canonicalize(value: Any, callers: tuple[FunctionType, ...]) -> Any:
    """Convert `value` to a form that pickles identically in every process. `callers` stops recursion."""
    canonicalize = partial(_canonicalize, callers=callers)
    match value:
        case Path() | str() if os.path.isfile(value):  # noqa: PTH113 (Path rejects some strings)
            return str(value), compute_checksum(Path(value))
        case Path() if value.is_dir() and value != get_cache_directory():
            return [canonicalize(file) for file in sorted(value.rglob("*", recurse_symlinks=True)) if file.is_file()]
        case pd.DataFrame() | pd.Series() | pd.Index():
            frame = pd.DataFrame(value)
            object_columns = [
                [canonicalize(cell) if isinstance(cell, Path) else repr(cell) for cell in cells]
                for _, cells in frame.items()
                if cells.dtype == object
            ]
            schema = repr((type(value), list(frame.columns), frame.index.names, list(map(str, frame.dtypes))))
            return schema, object_columns, pd.util.hash_pandas_object(frame).to_numpy()
        case list() | tuple():
            return type(value).__name__, [canonicalize(element) for element in value]
        case Mapping():
            return [(canonicalize(key), canonicalize(element)) for key, element in value.items()]
        case partial():
            return canonicalize((value.func, value.args, value.keywords))
        case MethodType():
            return canonicalize((value.__func__, value.__self__))
        case ModuleType():
            return value.__name__
        case FunctionType():
            return value.__qualname__ if value in callers else _canonicalize_function(value, (*callers, value))
        case _ if is_dataclass(value) and not isinstance(value, type):
            names = [field.name for field in fields(value) if field.metadata.get("in_cache_key", True)]
            return type(value).__name__, [canonicalize(getattr(value, name)) for name in names]
        case _ if type(value).__module__.startswith("earmark.") and hasattr(value, "__dict__"):
            return type(value).__name__, canonicalize(vars(value))
    return value


def _canonicalize_function(function: FunctionType, callers: tuple[FunctionType, ...]) -> Any:
    """Identify a library's function by name, and a notebook's by its source and the variables that it reads."""
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    package = function.__module__.partition(".")[0]
    if package in _VERSIONED_PACKAGES:
        captured = _canonicalize(closure, callers) if package == "earmark" else None
        return function.__module__, function.__qualname__, function.__code__.co_firstlineno, captured
    namespace = function.__globals__
    variables = {name: namespace[name] for name in _find_names(function.__code__) if name in namespace}
    # Lambdas on one line share their source text, and differ in their columns.
    columns = [position[2:] for position in function.__code__.co_positions()]
    inputs = (variables, closure, function.__defaults__, function.__kwdefaults__)
    return inspect.getsource(function.__code__), columns, _canonicalize(inputs, callers)


def _find_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names in `code` and in its nested functions."""
    yield from code.co_names
    for constant in filter(inspect.iscode, code.co_consts):
        yield from _find_names(constant)
