"""Progress bars and status messages, for a terminal, a live notebook or the headless runner."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

PROGRESS_DELAY_SECONDS = 3.0  # shorter work shows no bar
METADATA_KEY = "earmark"


def track_progress[T](
    iterable: Iterable[T], description: str, total: int | None = None, unit: str = "it"
) -> Iterable[T]:
    """Wrap `iterable` in a progress bar that appears in a terminal or a live notebook once the work proves long."""
    is_interactive = not is_headless_kernel() if _get_kernel() else sys.stderr is not None and sys.stderr.isatty()
    if not is_interactive:
        return iterable
    from tqdm.auto import tqdm

    bar: Iterable[T] = tqdm(iterable, description, total, leave=False, unit=unit, delay=PROGRESS_DELAY_SECONDS)
    return bar


def log_progress(line: str) -> None:
    """Print a line of the command's output at once, also into a pipe, and whole even if other threads print."""
    print(f"{line}\n", end="", flush=True)


def log_status(message: str) -> None:
    """Show one line about a delay. A headless kernel hands it to the runner instead of storing it in the notebook."""
    if is_headless_kernel():
        send_to_runner(status=message)
    else:
        logging.getLogger("earmark").warning(message)


def send_to_runner(**fields: str) -> None:
    """Publish `fields` as the metadata of an empty output, which the runner reads and removes."""
    if is_headless_kernel():
        _get_kernel().shell.display_pub.publish({"text/plain": ""}, metadata={METADATA_KEY: fields})


def is_headless_kernel() -> bool:
    """Return whether this is a Jupyter kernel whose client cannot prompt a user, as under papermill."""
    kernel = _get_kernel()
    return kernel is not None and not kernel.get_parent().get("content", {}).get("allow_stdin", False)


def _get_kernel() -> Any:
    """Return the running Jupyter kernel or None, without importing IPython."""
    ipython = sys.modules.get("IPython")
    return getattr(ipython and ipython.get_ipython(), "kernel", None)
