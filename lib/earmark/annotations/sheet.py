"""A table as text cells under headings, with each row's origin and the notes and problems found so far."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from earmark.annotations.nested import list_paths, parse_nested
from earmark.annotations.patterns import SLOT_HINT
from earmark.annotations.text import clean_text, format_values, normalize_text
from earmark.utils.text import map_unique
from earmark.utils.validation import InputError

ID_SEPARATOR = "|"
SUMMARY_ROW_PREDICATE = "looks like a summary row. Delete it, or move it up if not."

_SUMMARY_NAMES = {"total", "totals", "grand total", "sum", "mean", "average", "median", "合計", "平均"}
_MAX_LISTED_COLUMNS = 40
# Enough rows to meet the fields of a nested column, for a message.
_SAMPLED_ROWS = 20


@dataclass
class Sheet:
    """The rows of one or more files.

    Attributes:
        name: The source's name in messages.
        unit: What `origins["line"]` counts: "line", "row" or "record".
        headers: Each column's headings, one per header row. Use `add_column` to extend it.
        cells: Text, with a column per header, indexed by row id. NaN where the row's file lacks the column.
        origins: For each row id, its `file` (an index into `file_names`), its `line`, and its index in each nested
            list that was expanded into rows.
        file_names: The files, in reading order.
        notes: What was left out or merged.
        problems: The reasons to refuse the source. They are collected so that one error reports them all.
    """

    name: str
    unit: str
    headers: list[tuple[str, ...]]
    cells: pd.DataFrame
    origins: pd.DataFrame
    file_names: list[str]
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @cached_property
    def _columns_by_heading(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for index, headings in enumerate(self.headers):
            for heading in set(map(normalize_text, headings)):
                columns.setdefault(heading, []).append(index)
        return columns

    def add_column(self, heading: str, cells: Any) -> None:
        """Append a column of text."""
        self._columns_by_heading.setdefault(normalize_text(heading), []).append(len(self.headers))
        self.cells[len(self.headers)] = pd.array(cells, dtype="str")
        self.headers.append((heading,))

    def find_columns(self, name: str) -> list[int]:
        """Return the indices of the columns headed `name`. The name "" finds those with values and no heading."""
        indices = self._columns_by_heading.get(normalize_text(name), [])
        if name:
            return indices
        return [index for index in indices if self.get_cells(index).ne("").any()]

    def find_column(self, name: str, option: str) -> int | None:
        """Return the index of the one column headed `name`, or add a problem that names `option` and return None."""
        indices = self.find_columns(name)
        if len(indices) == 1:
            return indices[0]
        if indices:
            remedy = "Rename all but one."
            if option == "value":
                remedy = "If each is about another clip, name the clips in order in `items`. Otherwise rename them."
            self.problems.append(f"{self.name}: {len(indices)} columns are headed {name!r}. {remedy}")
        else:
            self.add_missing_column(name, option)
        return None

    def add_missing_column(self, name: str, option: str) -> None:
        """Add the problem that no column is headed `name`."""
        names = self.list_column_names()
        problem = f"{self.name} has no column {name!r}."
        if any(earlier.startswith(problem) for earlier in self.problems):
            return
        for nearest in get_close_matches(name, names, n=1):
            problem += f" Did you mean {nearest!r}?"
        listing = f" The columns found are {format_values(names, _MAX_LISTED_COLUMNS)}."
        if not any(listing in earlier for earlier in self.problems):
            problem += listing
        problem += f" Set `{option}` to the right one."
        if option == "item":
            problem += f" {SLOT_HINT}"
        if option == "annotator":
            if len(self.file_names) > 1:
                problem += " If each file is one person's, set it to '{file}'."
            problem += (
                f" If there are no ids, None (null in a study) counts the {len(self.cells):,} rows as different people."
            )
        self.problems.append(problem)

    def list_column_names(self) -> list[str]:
        """Return the headings, with the dotted paths of its fields in place of a nested column's."""
        names: list[str] = []
        sample = self.cells.head(_SAMPLED_ROWS).fillna("")
        for index, (heading, *_) in enumerate(self.headers):
            paths = [path for text in sample[index] for path in list_paths(parse_nested(text) or "", heading)]
            names += paths or [heading]
        return [name for name in dict.fromkeys(names) if name]

    def get_cells(self, index: int) -> pd.Series:
        """Return the cleaned text of the column at `index`."""
        return map_unique(self.cells[index].fillna(""), clean_text, "str")

    def get_column(self, name: str, option: str) -> pd.Series:
        """Return the cleaned text of the column headed `name`, or raise InputError."""
        index = self.find_column(name, option)
        if index is None:
            raise self.make_error()
        return self.get_cells(index)

    def get_ids(self, indices: Sequence[int]) -> pd.Series:
        """Return the columns at `indices` joined by "|", or "" where all are blank. Merged ids are noted."""
        parts = [self.get_cells(index) for index in indices]
        for index, part in zip(indices, parts, strict=True):
            self._note_merged_ids(index, part)
        if len(parts) == 1:
            return parts[0]
        ids = parts[0]
        for part in parts[1:]:
            ids = ids + ID_SEPARATOR + part
        if ids.nunique() < len(pd.concat(parts, axis=1).drop_duplicates()):
            headings = format_values(self.headers[index][0] for index in indices)
            self.problems.append(f"{self.name}: different values of {headings} join to one id. Remove '|' from them.")
        return ids.mask(ids == ID_SEPARATOR * (len(parts) - 1), "")

    def find_other_columns(self, excluded: Iterable[int]) -> list[int]:
        """Return the indices of the remaining columns. Values without a heading, or a summary, are a problem."""
        indices = []
        for index in sorted(set(range(len(self.headers))) - set(excluded)):
            if self.headers[index][0]:
                indices.append(index)
                continue
            cells = self.get_cells(index)
            remedy = "Give it one, or list the columns to read in `columns`."
            self.add_cell_problem(cells[cells != ""], f"is in column {index + 1}, which has no heading. {remedy}")
        if indices and is_summary_name(heading := self.headers[indices[-1]][0]):
            indices.pop()
            self.problems.append(
                f"{self.name}: the last column, {heading!r}, looks like a summary of the others. "
                "Delete it, or list the columns to read in `columns`."
            )
        return indices

    def check_summary_row(self, index: int) -> None:
        """Add a problem if the last id in the column at `index` is a word such as Total."""
        last = self.cells[index].tail(1).fillna("")
        if any(map(is_summary_name, last)):
            self.add_cell_problem(last, SUMMARY_ROW_PREDICATE)
            self.cells = self.cells.iloc[:-1]

    def get_record_ids(self, names: Iterable[str]) -> pd.Series:
        """Number the records, by row id: rows share one if they share a line and the list elements above `names`."""
        paths = [normalize_text(name) for name in names]
        lists = [
            column
            for column in self.origins.columns.drop(["file", "line"])
            if any(path.startswith(normalize_text(column.removesuffix("[]")) + ".") for path in paths)
        ]
        return self.origins.groupby(["file", "line", *lists], sort=False, dropna=False).ngroup()

    def format_location(self, row: Any) -> str:
        """Return the file and line of the row id `row`, as in "ratings.csv, line 7"."""
        return f"{self.file_names[self.origins.at[row, 'file']]}, {self.unit} {self.origins.at[row, 'line']}"

    def format_line(self, row: Any) -> str:
        """Return the line of the row id `row`, with its file only if there are several."""
        if len(self.file_names) > 1:
            return self.format_location(row)
        return f"{self.unit} {self.origins.at[row, 'line']}"

    def add_cell_problem(self, cells: pd.Series, predicate: str) -> None:
        """Add a problem that quotes the first of `cells` (text by row id) and counts the rest. Empty adds none."""
        if cells.empty:
            return
        problem = f"{self.format_location(cells.index[0])}: {format_values([cells.iloc[0]])} {predicate}"
        if len(cells) > 1:
            others = cells.iloc[1:]
            problem += f" Further cases: {len(others):,} ({format_values(others.unique(), 5)})."
        self.problems.append(problem)

    def add_warning(self, note: str) -> None:
        """Add a note that may mean a misreading, and warn, so that it reaches those who never read the notes."""
        self.notes.append(note)
        warnings.warn(f"{self.name}: {note}", skip_file_prefixes=(str(Path(__file__).parent),), stacklevel=2)

    def make_error(self) -> InputError:
        """Return an error that lists every problem."""
        return InputError("\n".join(dict.fromkeys(self.problems)))

    def raise_problems(self) -> None:
        """Raise InputError if there are problems."""
        if self.problems:
            raise self.make_error()

    def _note_merged_ids(self, index: int, ids: pd.Series) -> None:
        if self.cells[index].nunique() == ids.nunique():
            return
        spellings = pd.DataFrame({"typed": self.cells[index], "id": ids})[ids != ""].drop_duplicates()
        merged = spellings[spellings.duplicated("id", keep=False)]
        if len(merged):
            self.notes.append(
                f"In {self.headers[index][0]!r}, ids that differ only in padding or invisible characters were merged, "
                f"so {len(spellings):,} became {spellings['id'].nunique():,}: {format_values(merged['id'].unique())}."
            )


def is_summary_name(name: str) -> bool:
    """Return whether `name` is a word such as Total or Mean."""
    return normalize_text(name).rstrip(":") in _SUMMARY_NAMES


def make_sheet(name: str, unit: str, headers: list[tuple[str, ...]], cells: pd.DataFrame) -> Sheet:
    """Return the sheet of one file, whose `cells` are indexed by line."""
    origins = pd.DataFrame({"file": np.zeros(len(cells), dtype=np.int32), "line": cells.index.to_numpy(dtype=int)})
    return Sheet(name, unit, headers, cells.reset_index(drop=True), origins, [name])
