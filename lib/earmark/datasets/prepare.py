"""Find or download a built-in data set, and write its tidy tables into the cache."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from earmark.datasets.catalog import DATASETS, Dataset
from earmark.datasets.demo import generate_demo
from earmark.datasets.public import Tables
from earmark.utils.cache import compute_checksum, compute_fingerprint, get_library_versions, hash_source
from earmark.utils.paths import get_cache_directory, get_shipped_directory
from earmark.utils.tables import write_table
from earmark.utils.validation import InputError, require_choice


def prepare_dataset(name: str) -> tuple[dict[str, Path], dict[str, str]]:
    """Return the directories that $DATA and $TIDY stand for, and the study keys to omit, each with the reason."""
    require_choice("dataset", name, ["demo", *DATASETS])
    if name == "demo":
        printed_tables = sorted((get_shipped_directory("data") / "printed").glob("*.csv"))
        return {"$TIDY": _write_tidy_tables(name, printed_tables, generate_demo)}, {}
    dataset = DATASETS[name]
    if data_root := os.environ.get("EARMARK_DATA"):
        directory = Path(data_root).expanduser().resolve() / name
    else:
        directory = get_cache_directory() / "data" / name
        _download_files(dataset, directory)
    if missing_files := [file for file in dataset.files if not (directory / file).exists()]:
        remedy = " Or unset EARMARK_DATA, and Earmark will download it." if dataset.base_url else ""
        raise InputError(f"The study {name} needs {', '.join(missing_files)} in {directory}. {dataset.origin}{remedy}")
    omitted_keys = {
        key: f"Continuing without {directory / file}, which is missing. {dataset.origin}"
        for file, keys in dataset.optional.items()
        for key in keys
        if not (directory / file).exists()
    }
    if (tidy := dataset.tidy) is None:
        return {"$DATA": directory}, omitted_keys
    files = [directory / file for file in [*dataset.files, *dataset.optional] if (directory / file).is_file()]
    try:
        return {"$DATA": directory, "$TIDY": _write_tidy_tables(name, files, lambda _: tidy(directory))}, omitted_keys
    except (KeyError, ValueError) as error:
        raise InputError(f"The files in {directory} are not as published ({error}). {dataset.origin}") from error


def _download_files(dataset: Dataset, directory: Path) -> None:
    for file, sha256 in dataset.files.items():
        if sha256 and not (directory / file).exists():
            import pooch

            try:
                pooch.retrieve(dataset.base_url + file, f"sha256:{sha256}", fname=file, path=directory)
            except (OSError, ValueError) as error:
                message = f"Could not download {file} ({error}). Put it in {directory}. {dataset.origin}"
                raise InputError(message) from None


def _write_tidy_tables(name: str, inputs: list[Path], make_tables: Callable[[Path], Tables]) -> Path:
    """Return a cache directory with the tables. It is named by a hash of its inputs, and created atomically."""
    checksums = [compute_checksum(path) for path in inputs]
    key = compute_fingerprint((checksums, hash_source("datasets", "annotations"), get_library_versions()))
    directory = get_cache_directory() / "tidy" / f"{name}-{key[:12]}"
    with FileLock(get_cache_directory() / "locks" / directory.name):
        if not directory.exists():
            directory.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=directory.parent) as temporary_root:
                temporary_directory = Path(temporary_root) / name
                for table_name, table in make_tables(temporary_directory).items():
                    write_table(temporary_directory / f"{table_name}.csv", table)
                temporary_directory.rename(directory)
    return directory
