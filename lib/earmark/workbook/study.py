"""A study: which tables and audio to use, and the parameters to use them with."""

import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from earmark.annotations.clip_tags import TagRows, merge_tag_rows
from earmark.annotations.comparisons import Comparisons
from earmark.annotations.sources import expand_glob
from earmark.annotations.table import Annotations
from earmark.annotations.text import format_values, list_texts
from earmark.utils.cache import cached
from earmark.utils.paths import get_shipped_directory, resolve_path
from earmark.utils.validation import InputError, require_choice
from earmark.workbook.settings import PARAMETER_NAMES, Settings
from earmark.workbook.study_file import MAJORITY_VOTE, READERS, read_study_file

_MAX_NAME_LENGTH = 80
_INVALID_DIRECTORY_NAME = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^[.\s]*$')

type TableOptions = dict[str, Any]  # a reader's options, and under "file" its FileSet


@dataclass(frozen=True)
class FileSet:
    """The absolute `paths` of a table's files, with globs expanded, and a `name` for them in messages."""

    name: str
    paths: tuple[Path, ...]

    def __iter__(self) -> Iterator[Path]:
        return iter(self.paths)


@dataclass(frozen=True)
class Study:
    """A study file with its paths resolved. Tables are read on request, through the cache.

    Attributes:
        name: The name of the study's directory under `outputs/`.
        file: The study file.
        settings: The parameters.
        answers: The options of each table of `annotations`.
        tables: The options of the tables about items, by entry. Only `tags` can have several.
        comparison_tables: The options of each table of `comparisons`.
        audio: The directory of audio.
        reference: The condition that is the hidden reference.
        uses_majority_vote: Whether the annotators' majority vote supplies tags for the tagger.
        sweep: The values of each swept parameter.
        credit: A line for the report.
        simulated: Whether the data are simulated.
        notices: What the user should know about absent files.
    """

    name: str
    file: Path
    settings: Settings
    answers: list[TableOptions]
    tables: dict[str, list[TableOptions]]
    comparison_tables: list[TableOptions] = field(default_factory=list)
    audio: Path | None = None
    reference: str | None = None
    uses_majority_vote: bool = True
    sweep: dict[str, list[Any]] = field(default_factory=dict)
    credit: str = ""
    simulated: bool = False
    notices: tuple[str, ...] = ()

    @property
    def built_in(self) -> bool:
        """Whether the study is one of those that Earmark ships."""
        return self.file in find_built_in_studies().values()

    def load_annotations(self, *, with_sound: bool = False) -> list[Annotations]:
        """Read the tables of answers. `with_sound` leaves out those whose items have no audio or features."""
        selected = [options for options in self.answers if options.get("sound", True) or not with_sound]
        tables: list[Annotations] = self._read_answers("annotations", selected)
        return tables

    def load_comparisons(self) -> list[Comparisons]:
        """Read the tables of paired comparisons."""
        tables: list[Comparisons] = self._read_answers("comparisons", self.comparison_tables)
        return tables

    def load_tag_rows(self) -> list[TagRows]:
        """Read the tables of `tags`, unmerged. A glob that matches no file yet gives none."""
        return [_read_table("tags", options) for options in self.tables.get("tags", []) if options["file"].paths]

    def load_table(self, key: str) -> Any:
        """Read the features, tags, truth, known, groups, folds, pool_by or conditions. None if the study has none."""
        if key not in self.tables:
            return None
        if key == "tags":
            return merge_tag_rows(self.load_tag_rows())
        (options,) = self.tables[key]
        if key in {"truth", "known"}:
            return _read_table(key, options, self.load_annotations())
        table = _read_table(key, options)
        if key == "conditions" and self.reference is not None:
            require_choice("`reference`", self.reference, table.dropna().unique())
        return table

    def get_table_files(self) -> list[Path]:
        """Return every file that a table is read from."""
        item_tables = [options for tables in self.tables.values() for options in tables]
        every_table = [*self.answers, *self.comparison_tables, *item_tables]
        return list(dict.fromkeys(path for options in every_table for path in options["file"]))

    def _read_answers(self, key: str, table_options: list[TableOptions]) -> Any:
        """Read every table, and report the problems of all at once."""
        tables = []
        problems = []
        for options in table_options:
            try:
                with warnings.catch_warnings(action="ignore", category=UserWarning):  # shown as the tables' notes
                    tables.append(_read_table(key, options))
            except InputError as error:
                problems.append(str(error))
        questions = pd.Index([question for table in tables for question in table.questions])
        if questions.has_duplicates:
            problems.append(
                f"{self.file.name}: the question {format_values(questions[questions.duplicated()].unique())} is in two "
                "tables. To read several files as one table, give `file` a list or a glob. Otherwise name the "
                "questions apart, as in `value: {pleasant: rating}`."
            )
        if problems:
            raise InputError("\n".join(dict.fromkeys(problems)))
        return tables


def find_built_in_studies() -> dict[str, Path]:
    """Return the file of each built-in study, by name."""
    return {file.stem: file for file in sorted((get_shipped_directory("data") / "studies").glob("*.yml"))}


def load_study(name_or_path: str | Path) -> Study:
    """Read a study file, or a built-in one by name. Paths in it are relative to it."""
    file = find_built_in_studies().get(str(name_or_path)) or resolve_path(str(name_or_path))
    if not file.is_file():
        if not file.suffix and not file.exists():
            require_choice("study", name_or_path, find_built_in_studies())
        raise InputError(f"There is no study file {file}. Give the path of a YAML file; `earmark init` writes one.")
    entries = read_study_file(file)
    name = entries.get("name", file.stem)
    if _INVALID_DIRECTORY_NAME.search(name) or len(name) > _MAX_NAME_LENGTH:
        raise InputError(f"{file.name}: the name {name!r} cannot name a directory. Set `name` to a short plain one.")
    directories: dict[str, Path] = {}
    notices: list[str] = []
    if "dataset" in entries:
        from earmark.datasets.prepare import prepare_dataset  # slow to import, and only built-in studies need it

        directories, notices_by_absent_key = prepare_dataset(entries["dataset"])
        entries = {key: value for key, value in entries.items() if key not in notices_by_absent_key}
        notices += notices_by_absent_key.values()
    uses_majority_vote = "tags" not in entries or {"file": MAJORITY_VOTE} in entries["tags"]
    tables: dict[str, list[TableOptions]] = {}
    for key in READERS:
        key_tables = entries.get(key, [])
        for options in _join_equal_tables(key_tables) if key in {"annotations", "comparisons"} else key_tables:
            if key == "tags" and options == {"file": MAJORITY_VOTE}:
                continue
            file_set, unmatched_globs = _find_table_files(list_texts(options["file"]), file.parent, directories)
            if unmatched_globs and key != "tags":
                raise InputError(f"{file.name}: no file matches {format_values(unmatched_globs)}. Check `{key}`.")
            notices += [f"No file of tags matches {pattern!r} yet." for pattern in unmatched_globs]
            tables.setdefault(key, []).append(options | {"file": file_set})
    audio = None
    if "audio" in entries:
        base, relative_path = _split_path(entries["audio"], file.parent, directories)
        audio = resolve_path(relative_path, base)
    study = Study(
        name=name,
        file=file,
        settings=Settings().apply_changes({key: entries.get(key) for key in PARAMETER_NAMES}, file.parent),
        answers=tables.pop("annotations", []),
        comparison_tables=tables.pop("comparisons", []),
        tables=tables,
        audio=audio,
        reference=entries.get("reference"),
        uses_majority_vote=uses_majority_vote,
        sweep=entries.get("sweep", {}),
        credit=entries.get("credit", "").strip(),
        simulated=entries["simulated"],
        notices=tuple(dict.fromkeys(notices)),
    )
    if not (study.answers or study.comparison_tables or study.audio or "features" in study.tables):
        raise InputError(f"{file.name} names no data. Add `annotations`, `comparisons`, `audio` or `features`.")
    return study


def _join_equal_tables(tables: list[TableOptions]) -> list[TableOptions]:
    """Join the tables that differ only in their files, unless the files themselves name the questions."""
    joined: list[TableOptions] = []
    for options in tables:
        takes_tags_from_files = (options.get("scale") == "ticked" or "separator" in options) and "tags" not in options
        has_own_questions = takes_tags_from_files or "question" in options or "{question}" in options.get("pattern", "")
        equal_tables = [other for other in joined if other | {"file": None} == options | {"file": None}]
        if equal_tables and not has_own_questions:
            equal_tables[0]["file"] += list_texts(options["file"])
        else:
            joined.append(options | {"file": list_texts(options["file"])})
    return joined


def _split_path(path: str, study_directory: Path, directories: Mapping[str, Path]) -> tuple[Path, str]:
    """Return the directory that `path` is relative to, and the rest. A built-in study's start with $DATA or $TIDY."""
    path = path.replace("\\", "/")
    head, _, rest = path.partition("/")
    return (directories[head], rest) if head in directories else (study_directory, path)


def _find_table_files(
    entries: list[str], study_directory: Path, directories: Mapping[str, Path]
) -> tuple[FileSet, list[str]]:
    """Return the files that `entries` name, and the globs among them that match nothing."""
    paths = []
    unmatched_globs = []
    for entry in entries:
        base, relative_path = _split_path(entry, study_directory, directories)
        matches = expand_glob(relative_path, base)
        if matches == []:
            unmatched_globs.append(entry)
        paths += [resolve_path(relative_path, base)] if matches is None else matches
    return FileSet(paths[0].name if len(paths) == 1 else ", ".join(entries), tuple(paths)), unmatched_globs


def _read_table(key: str, options: TableOptions, *arguments: Any) -> Any:
    reader_options = {name: value for name, value in options.items() if name not in {"file", "sound"}}
    return cached(READERS[key])(options["file"].paths, *arguments, **reader_options)
