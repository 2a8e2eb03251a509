"""Thread pools for independent linear algebra."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

MAX_THREADS = 2  # on any machine, since each job may hold large matrices


def map_in_threads[T](function: Callable[..., T], jobs: Iterable[tuple[Any, ...]]) -> list[T]:
    """Return `function(*job)` for each of `jobs`, in order."""
    with limit_blas_threads(), ThreadPoolExecutor(min(cpu_count(), MAX_THREADS)) as pool:
        return list(pool.map(lambda job: function(*job), jobs))


def limit_blas_threads() -> Any:
    """Return a context manager that limits BLAS to one thread.

    numpy and scipy each have a BLAS thread pool, and one busy-waits while the other computes.
    """
    return _get_threadpool_controller().limit(limits=1, user_api="blas")


@cache
def _get_threadpool_controller() -> Any:
    import scipy.linalg  # noqa: F401 (the controller finds only loaded libraries)

    return ThreadpoolController()
