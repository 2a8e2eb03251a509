"""Running a study: validate its files, execute the notebooks that apply, and publish the results with a report."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

from earmark.annotations.comparisons import Comparisons
from earmark.annotations.table import Annotations
from earmark.audio.batch import check_audio
from earmark.audio.discovery import find_audio
from earmark.utils import cache
from earmark.utils.paths import get_shipped_directory
from earmark.utils.progress import log_progress
from earmark.utils.validation import InputError, require_choice
from earmark.workbook import results
from earmark.workbook.clips import load_clips
from earmark.workbook.cluster import use_scheduler
from earmark.workbook.execution import execute_notebooks
from earmark.workbook.metadata import Notebook, find_notebooks, read_notebook_metadata
from earmark.workbook.provenance import compute_input_checksums, compute_signature, create_record, have_inputs_changed
from earmark.workbook.report.page import write_report
from earmark.workbook.report.tagging import describe_batch
from earmark.workbook.requirements import get_missing_requirement
from earmark.workbook.settings import Settings
from earmark.workbook.study import Study


@dataclass(frozen=True)
class RunOptions:
    """The command's options.

    Attributes:
        only: The numbers of the notebooks to run; empty for all. The other notebooks' results stay if they came from
            the same inputs, parameters and code.
        notebook_directory: Holds the user's copy of the notebooks; None for the shipped ones.
        results_only: Whether to leave out the teaching notebooks and cells.
        force: Whether to run even if the results are up to date.
    """

    only: Sequence[str] = ()
    notebook_directory: Path | None = None
    results_only: bool = False
    force: bool = False


def run_study(study: Study, settings: Settings, output_directory: Path, options: RunOptions) -> None:
    """Run the study's notebooks and replace the results in `output_directory`, unless they are up to date."""
    paths = find_notebooks(options.notebook_directory or get_shipped_directory("notebooks"))
    for number in options.only:
        require_choice("notebook", number, paths)
    if inputs_inside := [file for file in study.get_table_files() if file.parent == output_directory]:
        raise InputError(f"{output_directory} holds the input {inputs_inside[0].name}. Give --out its own directory.")
    log_progress(f"Study {study.name}")
    record = create_record(study, settings)
    requested_paths = [paths[number] for number in sorted(options.only or paths)]
    signature = compute_signature(study, record, requested_paths, options.results_only)
    if not options.force and _is_up_to_date(output_directory, signature):
        _log_notes(results.read_record(output_directory))
        log_progress(f"Up to date; --force runs it again. Open {output_directory / 'report.html'}")
        return
    with use_scheduler(settings.scheduler):
        _validate_inputs(study, settings)
    notebooks, record["skipped"] = _select_notebooks(study, settings, paths, options)

    with results.open_staging_directory(output_directory) as staging_directory:
        previous_record = results.read_record(output_directory)
        is_current = previous_record.get("key") == record["key"] and previous_record["status"] == "complete"
        record["notebooks"] = {}
        if options.only and is_current:
            record["notebooks"] = previous_record.get("notebooks", {})
            for name in results.list_unmodified_files(output_directory):
                (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(output_directory / name, staging_directory / name)
        record["notebooks"] |= _run_notebooks(study, settings, notebooks, staging_directory, options.results_only)
        if have_inputs_changed(record["inputs"], compute_input_checksums(study, settings)):
            raise InputError("An input file changed during the run, so its results were not kept. Run it again.")
        entries = [entry for _, entry in sorted(record["notebooks"].items())]
        record["notes"] = list(dict.fromkeys(note for entry in entries for note in entry.get("notes", [])))
        record["signature"] = compute_signature(study, record, requested_paths, options.results_only)
        write_report(staging_directory, study, record)
        archive_directory = results.publish_results(
            staging_directory,
            output_directory,
            record,
            archive=bool(options.only and previous_record and not is_current),
            keep=[Path(settings.tagger)] if settings.tagger else [],
        )
    if archive_directory:
        log_progress(f"Files that you edited, or from other inputs, parameters or code, moved to {archive_directory}")
    cache.trim_cache()
    _log_notes(record)
    if instruction := describe_batch(study, output_directory):
        log_progress(instruction)
    log_progress(f"Done. Open {output_directory / 'report.html'}")


def _is_up_to_date(output_directory: Path, signature: str) -> bool:
    if not output_directory.is_dir():
        return False
    record = results.read_record(output_directory)
    return (
        record.get("signature") == signature
        and record["status"] == "complete"
        and results.list_unmodified_files(output_directory) == sorted(record["files"])
    )


def _validate_inputs(study: Study, settings: Settings) -> None:
    """Read every input now, so that an invalid one is refused before the long work."""
    for notice in study.notices:
        log_progress(f"  {notice}")
    tables: list[Annotations | Comparisons] = [*study.load_annotations(), *study.load_comparisons()]
    for options, table in zip([*study.answers, *study.comparison_tables], tables, strict=True):
        log_progress(f"  {options['file'].name}: {len(table.table):,} answers. {' '.join(table.notes)}".rstrip())
    for key in study.tables:
        study.load_table(key)
    paths = find_audio(settings.new_audio) if settings.new_audio else []
    if not get_missing_requirement(study, settings, ["sound"]):
        clips = load_clips(study)
        paths += clips.paths or []
        log_progress(f"  {len(clips.items):,} clips, {clips.tags.notna().any(axis=1).sum():,} of them with tags")
    if paths:
        cache.cached(check_audio)(paths)


def _select_notebooks(
    study: Study, settings: Settings, paths: dict[str, Path], options: RunOptions
) -> tuple[dict[str, Notebook], dict[str, str]]:
    """Return the notebooks to run by number, and the reason by name for each one that the study cannot run."""
    selected = {}
    skipped = {}
    for number, path in paths.items():
        notebook = read_notebook_metadata(path)
        is_requested = number in options.only if options.only else not (options.results_only and notebook.is_teaching)
        if missing := get_missing_requirement(study, settings, notebook.needs):
            skipped[path.stem] = f"no {missing}"
            if is_requested:
                log_progress(f"  skipped {path.stem}: the study has no {missing}")
        elif is_requested:
            selected[number] = notebook
    if not selected:
        raise InputError("None of the chosen notebooks applies to this study.")
    return selected, skipped


def _run_notebooks(
    study: Study, settings: Settings, notebooks: dict[str, Notebook], staging_directory: Path, results_only: bool
) -> dict[str, results.Record]:
    """Execute `notebooks` into `staging_directory`, and return their entries for run.json."""
    overrides = {name: value for name, value in asdict(settings).items() if value != getattr(study.settings, name)}
    parameters = {"study": study.name if study.built_in else str(study.file), "out": str(staging_directory)}
    log_progress(f"  running {', '.join(notebooks)}")
    entries = {}
    executions = execute_notebooks(notebooks, staging_directory, parameters | overrides, results_only=results_only)
    with closing(executions):
        for count, execution in enumerate(executions, 1):
            log_progress(f"  [{count}/{len(notebooks)}] {execution.path.stem} took {execution.seconds:.0f} s")
            _remove_staging_path(execution.path)
            entries[execution.path.stem] = {
                "seconds": round(execution.seconds, 1),
                "parameters": overrides,
                "notes": execution.notes,
            }
    return entries


def _remove_staging_path(notebook_path: Path) -> None:
    """Make an executed notebook name the output directory instead of the staging directory in which it ran."""
    staging_directory = notebook_path.parent
    relative_path = staging_directory.relative_to(results.get_published_directory(staging_directory))
    text = notebook_path.read_text("utf-8")
    # A Windows separator is doubled by JSON, and again in a Python string literal.
    for separator in ["/", "\\\\\\\\", "\\\\"]:
        segment = separator.join(relative_path.parts)
        text = text.replace(separator + segment, "").replace(segment + separator, "")
    notebook_path.write_text(text, "utf-8")


def _log_notes(record: results.Record) -> None:
    for note in record["notes"]:
        log_progress(f"Note: {note}")
