"""`open_run`, and the state that it keeps in a notebook's kernel."""

import os
from contextlib import ExitStack
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.core.getipython import get_ipython

from earmark.plotting.theme import apply_theme
from earmark.utils.paths import get_project_directory, resolve_path
from earmark.utils.progress import is_headless_kernel
from earmark.utils.validation import InputError, require_choice
from earmark.workbook.cluster import use_scheduler
from earmark.workbook.display import format_code, show_markdown
from earmark.workbook.metadata import read_notebook_metadata
from earmark.workbook.requirements import get_missing_requirement
from earmark.workbook.results import get_published_directory
from earmark.workbook.run import Run
from earmark.workbook.settings import PARAMETER_NAMES, Settings
from earmark.workbook.study import load_study

# difflib's ratio above which an unknown variable counts as a misspelt parameter: "sede" and "seed" have 0.75.
_MISSPELLING_SIMILARITY = 0.75

_cluster_connection = ExitStack()  # stays open until the notebook opens another run
_opened_runs: list[Run] = []


def open_run(study: str | Path = "demo", out: str | Path | None = None, **settings: Any) -> Run:
    """Validate the parameters, load the study, apply the theme, and show which study runs and where its files go.

    Args:
        study: A built-in study's name, or the path of a study file.
        out: The output directory; by default outputs/<study>/interactive.
        settings: Parameters from docs/parameters.md. None keeps the study's value.

    If this call fails, every run that the kernel opened earlier becomes invalid, since the notebook's variable still
    refers to one of them.
    """
    try:
        run = _create_run(study, out, settings)
    except InputError as error:
        for earlier_run in _opened_runs:
            earlier_run.input_error = str(error)
        raise
    _opened_runs.append(run)
    apply_theme()
    pd.set_option("display.html.use_mathjax", False, "display.precision", 3)
    if get_ipython():
        source = "built in" if run.study.built_in else f"from {format_code(_format_path(run.study.file))}"
        destination = _format_path(get_published_directory(run.output_directory))
        show_markdown(f"This is the study {format_code(run.name)} ({source}). Files go to {format_code(destination)}.")
    return run


def _create_run(study_name: str | Path, out: str | Path | None, arguments: dict[str, Any]) -> Run:
    if "needs" in arguments:
        raise InputError("This notebook is from Earmark 0.4.0 or earlier. Run `earmark init` in a new directory.")
    changes = _read_injected_settings() | {name: value for name, value in arguments.items() if value is not None}
    Settings().apply_changes(arguments | changes)  # refuses a misspelt name before any data is prepared
    study = load_study(study_name)
    settings = study.settings.apply_changes(changes)
    # JupyterLab puts the notebook's path in this variable. The runner checks the needs itself.
    notebook_path = Path(os.environ.get("JPY_SESSION_NAME", ""))
    if notebook_path.suffix == ".ipynb" and notebook_path.is_file():
        needs = read_notebook_metadata(notebook_path).needs
        if missing := get_missing_requirement(study, settings, needs):
            raise InputError(f"The study {study.name!r} has no {missing}, which this notebook needs. Skip to the next.")
    output_directory = get_project_directory() / "outputs" / study.name if out is None else resolve_path(str(out))
    if out is None or (output_directory / "run.json").exists():
        output_directory /= "interactive"  # interactive work never mixes with the results of a complete run
    _cluster_connection.close()
    _cluster_connection.enter_context(use_scheduler(settings.scheduler))
    return Run(study, settings, output_directory)


@cache
def _read_injected_settings() -> dict[str, Any]:
    """Return the parameters that papermill injected, including those that the notebook does not pass to `open_run`.

    At a headless kernel's first `open_run`, its variables are the parameters and the imports. papermill only warns
    of a name that the notebook does not declare, so a misspelt one is refused here.
    """
    shell = get_ipython()
    if shell is None or not is_headless_kernel():
        return {}
    variables = {
        name: value
        for name, value in shell.user_ns.items()
        if name not in shell.user_ns_hidden and isinstance(value, str | int | float | list)
    }
    parameter_names = ["study", "out", *PARAMETER_NAMES]
    for name in variables:
        if get_close_matches(name, parameter_names, cutoff=_MISSPELLING_SIMILARITY):
            require_choice("parameter", name, parameter_names)
    return {name: value for name, value in variables.items() if name in PARAMETER_NAMES}


def _format_path(path: Path) -> str:
    """Return `path` relative to the project directory if it is inside it, so that outputs hold no machine path."""
    project_directory = get_project_directory()
    return path.relative_to(project_directory).as_posix() if path.is_relative_to(project_directory) else str(path)
