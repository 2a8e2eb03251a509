"""Execution of notebooks through papermill, two at a time."""

import contextlib
import logging
import signal
import time
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nbformat
import papermill
from jupyter_core.utils import run_sync

from earmark.utils.progress import log_progress
from earmark.utils.validation import InputError
from earmark.workbook.kernel import Kernel
from earmark.workbook.metadata import TEACHING_TAG, Notebook

MAX_CONCURRENT_NOTEBOOKS = 2
MAX_ATTEMPTS = 2  # per notebook, after a lost kernel message
OUTPUT_TIMEOUT_SECONDS = 60  # for the outputs of a cell that has already finished
# nbclient restarts its wait for papermill's last request after this long; the kernel's probe must come sooner.
SHELL_TIMEOUT_SECONDS = 3600


class NotebookError(RuntimeError):
    """A notebook did not run to its end."""


@dataclass(frozen=True)
class Execution:
    """An executed notebook's path, its wall time, and the notes that it added to the run."""

    path: Path
    seconds: float
    notes: list[str]


def execute_notebooks(
    notebooks: dict[str, Notebook], output_directory: Path, parameters: dict[str, Any], *, results_only: bool
) -> Generator[Execution]:
    """Execute `notebooks`, keyed by number, and yield each as it finishes. A failure kills the other kernels."""
    pending = dict(notebooks)
    running: dict[Future[Execution], str] = {}
    kernels: list[Kernel] = []
    with ThreadPoolExecutor(MAX_CONCURRENT_NOTEBOOKS) as pool:
        try:
            while pending or running:
                for number in _select_ready(pending, set(running.values()))[: MAX_CONCURRENT_NOTEBOOKS - len(running)]:
                    source = pending.pop(number).path
                    arguments = (source, output_directory / source.name, parameters)
                    future = pool.submit(execute_notebook, *arguments, results_only=results_only, kernels=kernels)
                    running[future] = number
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    del running[future]
                    yield future.result()
        finally:
            while wait(running, timeout=0.1).not_done:
                for kernel in kernels:
                    with contextlib.suppress(RuntimeError, OSError, AssertionError):  # not started yet, or stopped
                        run_sync(kernel.signal_kernel)(getattr(signal, "SIGKILL", signal.SIGTERM))


def _select_ready(pending: dict[str, Notebook], running: set[str]) -> list[str]:
    """Return the pending notebooks that wait for no other, those that most others wait for first."""
    unfinished = {*pending, *running}
    ready = [number for number, notebook in pending.items() if unfinished.isdisjoint(notebook.after)]
    if not ready and not running:
        raise InputError(f"The notebooks {', '.join(pending)} wait for each other. Fix `after` in their metadata.")
    return sorted(ready, key=lambda number: -sum(number in notebook.after for notebook in pending.values()))


def execute_notebook(
    source: Path,
    target: Path,
    parameters: dict[str, Any],
    *,
    results_only: bool = False,
    kernels: list[Kernel] | None = None,
) -> Execution:
    """Run the notebook `source` to its end in a new kernel, and save it as `target`.

    Args:
        source: The notebook to run.
        target: Where the executed copy goes.
        parameters: The values that papermill injects.
        results_only: Whether to leave out the cells tagged "teaching".
        kernels: Receives each kernel that is started, so that another thread can kill it.
    """
    start_time = time.monotonic()
    notebook = nbformat.read(source, as_version=4)
    if results_only:
        notebook.cells = [cell for cell in notebook.cells if TEACHING_TAG not in cell.metadata.get("tags", [])]
    for attempt in range(1, MAX_ATTEMPTS + 1):
        try:
            notes = _run_papermill(notebook, target, parameters, [] if kernels is None else kernels)
            break
        except TimeoutError as error:
            if attempt == MAX_ATTEMPTS:
                raise NotebookError(f"{source.stem} lost a kernel message in each of {attempt} attempts.") from error
            log_progress(f"  {source.stem} lost a kernel message. Running it again.")
        except papermill.PapermillExecutionError as error:
            if error.ename == "InputError":
                raise InputError(f"{source.stem}: {error.evalue}") from None
            raise NotebookError(f"{source.stem} failed with {error.ename}: {error.evalue}\nSee {target}") from None
        except RuntimeError as error:
            raise NotebookError(f"{source.stem} lost its kernel ({error}). It may have run out of memory.") from None
    if not _has_run_every_cell(target):  # papermill takes sys.exit(0) for success
        raise NotebookError(f"{source.stem} stopped before its last cell.\nSee {target}")
    return Execution(target, time.monotonic() - start_time, notes)


def _run_papermill(notebook: Any, target: Path, parameters: dict[str, Any], kernels: list[Kernel]) -> list[str]:
    """Make one attempt at executing `notebook`, and return its notes."""
    # papermill logs undeclared parameters and dead kernels, which open_run and the caller report in their own words.
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    notes: list[str] = []

    def handle_message(fields: dict[str, str]) -> None:
        if "status" in fields:
            log_progress(f"  {target.stem}: {fields['status']}")
        elif fields["note"] not in notes:
            notes.append(fields["note"])

    nbformat.write(notebook, target)
    path_template = str(target).replace("{", "{{").replace("}", "}}")  # papermill formats paths with the parameters
    with TemporaryDirectory() as socket_directory:
        kernel = Kernel(socket_directory, handle_message)
        kernels.append(kernel)
        try:
            kernel.start()
            papermill.execute_notebook(
                path_template,
                path_template,
                parameters=parameters,
                kernel_name="python3",
                km=kernel,
                progress_bar=False,
                request_save_on_cell_execute=False,
                iopub_timeout=OUTPUT_TIMEOUT_SECONDS,
                shell_timeout_interval=SHELL_TIMEOUT_SECONDS,
            )
        finally:
            kernel.stop()
    return notes


def _has_run_every_cell(path: Path) -> bool:
    return all(
        cell.execution_count is not None and all(output.output_type != "error" for output in cell.outputs)
        for cell in nbformat.read(path, as_version=4).cells
        if cell.cell_type == "code" and cell.source.strip()
    )
