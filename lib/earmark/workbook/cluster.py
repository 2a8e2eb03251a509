"""Sending joblib's tasks to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

import joblib

from earmark.utils.validation import InputError

CONNECTION_TIMEOUT_SECONDS = 10


@contextmanager
def use_scheduler(address: str | None) -> Iterator[None]:
    """Within the block, run joblib's tasks on the Dask scheduler at `address`, or locally if it is None."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("`scheduler` needs Dask: install Earmark with its `dask` extra.") from None
    try:
        client = Client(address, timeout=CONNECTION_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}). Start one or unset `scheduler`.") from None
    with client, joblib.parallel_config(backend="dask", client=client, n_jobs=-1):
        yield
