"""Running a study once for each combination of the values in its `sweep`, and comparing the runs."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, delayed

from earmark.utils.progress import log_progress
from earmark.utils.tables import write_table
from earmark.utils.validation import InputError
from earmark.workbook import results
from earmark.workbook.cluster import use_scheduler
from earmark.workbook.provenance import create_record
from earmark.workbook.runner import RunOptions, run_study
from earmark.workbook.settings import Settings
from earmark.workbook.study import Study
from earmark.workbook.tables import read_table

MAX_COMBINATIONS = 200
MAX_DIRECTORY_NAME_LENGTH = 200
_SUMMARY_FILES = ("scores.csv", "convergence.csv", "metrics.csv", "tagger_metrics.csv", "saved_tagger_metrics.csv")


def run_sweep(
    study: Study, settings: Settings, values: Mapping[str, list[Any]], output_directory: Path, options: RunOptions
) -> None:
    """Run each combination of `values` in its own subdirectory, on the Dask workers if there is a scheduler."""
    from earmark.plotting.export import save_figure
    from earmark.plotting.sweep import plot_sweep
    from earmark.plotting.theme import apply_theme

    runs = _expand_combinations(study, settings, values)
    with results.open_staging_directory(output_directory) as staging_directory:
        record = create_record(study, settings) | {"key": None, "sweep": list(runs)}
        with use_scheduler(settings.scheduler):
            jobs = (delayed(run_study)(study, runs[name], output_directory / name, options) for name in runs)
            Parallel(n_jobs=-1 if settings.scheduler else 1)(jobs)  # locally, one run already uses every core
        rows = [
            {"run": name, **{parameter: getattr(run_settings, parameter) for parameter in values}, **row}
            for name, run_settings in runs.items()
            for row in _summarize_run(output_directory / name, run_settings).to_dict("records")
        ]
        table = pd.DataFrame(rows, columns=["run", *values, "measure", "method", "value"])
        write_table(staging_directory / "sweep.csv", table)
        if len(table):
            apply_theme()
            save_figure(plot_sweep(table), staging_directory / "sweep.png")
        results.publish_results(staging_directory, output_directory, record, archive=False)
    log_progress(f"Compared {len(runs)} runs in {output_directory / 'sweep.csv'}")


def _expand_combinations(study: Study, settings: Settings, values: Mapping[str, list[Any]]) -> dict[str, Settings]:
    """Return the settings of each combination, keyed by the name of its directory."""
    combination_count = math.prod(map(len, values.values()))
    if combination_count > MAX_COMBINATIONS:
        raise InputError(
            f"{study.file.name}: `sweep` has {combination_count:,} combinations, and the limit is {MAX_COMBINATIONS}. "
            "List fewer values."
        )
    runs = {}
    for combination in product(*values.values()):
        run_settings = settings.apply_changes(dict(zip(values, combination, strict=True)), study.file.parent)
        label = ",".join(f"{name}={getattr(run_settings, name)}" for name in values)
        directory_name = re.sub(r"[^\w=,.+-]+", "_", label)[-MAX_DIRECTORY_NAME_LENGTH:]
        # A notebook on a worker would deadlock if it queued tasks behind the task that waits for it.
        runs[directory_name] = replace(run_settings, scheduler=None)
    if len(runs) < combination_count:
        raise InputError(f"{study.file.name}: `sweep` lists a value twice. Give each once.")
    return runs


def _summarize_run(output_directory: Path, settings: Settings) -> pd.DataFrame:
    """Return measure, method and value: the tagging measures' means over splits, interval width and convergence."""
    rows = []
    for name in results.list_unmodified_files(output_directory):
        if name not in _SUMMARY_FILES:
            continue
        table = read_table(output_directory / name)
        if name == "scores.csv":
            measure = f"width of the {settings.interval_probability or 0.9:.0%} intervals"
            rows.append((measure, "scores", (table["upper"] - table["lower"]).mean()))
        elif name == "convergence.csv":
            rows.append(("share of fits converged", "scores", table["converged"].mean()))
        else:
            means = table.groupby(["measure", "method"], sort=False)["value"].mean().reset_index()
            rows += means.itertuples(index=False, name=None)
    return pd.DataFrame(rows, columns=["measure", "method", "value"]).dropna().drop_duplicates(["measure", "method"])
