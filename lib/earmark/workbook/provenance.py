"""What run.json records about a run's inputs, and the hashes that decide whether earlier results are current."""

import platform
from dataclasses import asdict
from pathlib import Path

from earmark.audio.discovery import find_audio
from earmark.utils import cache
from earmark.workbook.results import Record
from earmark.workbook.settings import Settings
from earmark.workbook.study import Study

# These change only the notebooks that apply a tagger (12, 16 and 17), so the other notebooks' results stay current.
_APPLICATION_SETTINGS = ("tagger", "new_audio", "query", "batch_size", "event_labels", "scheduler")

type Checksums = dict[str, dict[str, str]]


def create_record(study: Study, settings: Settings) -> Record:
    """Return what run.json says about a run before it starts. Two runs with the same `key` give the same results."""
    inputs = compute_input_checksums(study, settings)
    versions = cache.get_library_versions()
    key_settings = {name: value for name, value in asdict(settings).items() if name not in _APPLICATION_SETTINGS}
    tables = (study.answers, study.comparison_tables, study.tables)
    key_inputs = (tables, study.reference, study.uses_majority_vote, inputs["audio"], _list_files(settings.encoder))
    return {
        "study": study.name,
        "seed": settings.seed,
        "parameters": asdict(settings),
        "versions": {"python": platform.python_version(), **versions},
        "source": cache.hash_source(),
        "inputs": inputs,
        "key": cache.compute_fingerprint((key_inputs, key_settings, cache.hash_source(), versions)),
    }


def compute_signature(study: Study, record: Record, notebook_paths: list[Path], results_only: bool) -> str:
    """Hash everything that a run's files depend on. A rerun with the same signature has nothing to do."""
    batches = sorted(study.file.with_name(f"{study.file.stem}_batches").glob("*.csv"))
    description = repr([record[name] for name in ("key", "parameters", "inputs")])
    return cache.compute_fingerprint((description, notebook_paths, batches, results_only))


def compute_input_checksums(study: Study, settings: Settings) -> Checksums:
    """Return the SHA-256 of every file that the run reads, under "files", "audio" and "new_audio"."""
    files = [study.file, *study.get_table_files(), *_list_files(settings.tagger), *_list_files(settings.event_labels)]
    checksums = {"files": {str(file): cache.compute_checksum(file) for file in files if file.is_file()}}
    for name, directory in [("audio", study.audio), ("new_audio", settings.new_audio)]:
        paths = [] if directory is None else find_audio(directory)
        checksums[name] = {path.relative_to(str(directory)).as_posix(): cache.compute_checksum(path) for path in paths}
    return checksums


def have_inputs_changed(before: Checksums, after: Checksums) -> bool:
    """Return whether an input was modified or removed. A new table does not count: a run can add a blank batch."""
    return not before["files"].items() <= after["files"].items() or before | {"files": {}} != after | {"files": {}}


def _list_files(location: str | None) -> list[Path]:
    """Return the file `location`, or the files under that directory."""
    if location is None:
        return []
    return [path for path in [Path(location), *sorted(Path(location).rglob("*"))] if path.is_file()]
