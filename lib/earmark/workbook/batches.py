"""Batches of clips for a person to label, as CSV files that the study reads back.

A batch has the columns `item` and `tags`. A `tags` cell lists tags separated by semicolons, holds `none` if no tag
applies, and is blank until the clip is labelled. Batches hold people's work, so they are kept beside the study file,
out of reach of a run's results, and a run only ever adds one.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from filelock import FileLock

from earmark.annotations.sources import read_sheet
from earmark.annotations.text import clean_text
from earmark.utils.paths import get_cache_directory
from earmark.utils.tables import write_table
from earmark.utils.validation import InputError
from earmark.workbook.clips import load_clips
from earmark.workbook.new_clips import name_clips
from earmark.workbook.study import Study

SEPARATOR = ";"
NO_TAGS = "none"
FILE_PATTERN = "batch_*.csv"


@dataclass(frozen=True)
class Batches:
    """A study's batches.

    Attributes:
        directory: Holds batch_001.csv, batch_002.csv and so on.
        names: Each clip's name in a batch, indexed by its item id in the study.
        study_entry: The value of a study file's `tags` that reads every batch.
    """

    directory: Path
    names: pd.Series
    study_entry: str

    def read_rows(self) -> pd.DataFrame:
        """Return `item` (the study's id), `tags` and `batch` (the file) for every row that names a clip."""
        tables = [read_batch(path).assign(batch=path) for path in sorted(self.directory.glob(FILE_PATTERN))]
        rows = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["item", "tags", "batch"])
        item_ids = {clean_text(name): item for item, name in self.names.items()}
        rows["item"] = rows["item"].map(lambda name: item_ids.get(name, name))
        return rows.loc[rows["item"].isin(self.names.index), ["item", "tags", "batch"]]

    def write_batch(self, items: Iterable[str]) -> Path:
        """Write the study's `items` into a new file, with blank tags, and return its path."""
        table = pd.DataFrame({"item": self.names[list(items)].to_numpy(), "tags": ""})
        with FileLock(get_cache_directory() / "locks" / "batches"):  # runs of a sweep share the directory
            number = 1 + len(list(self.directory.glob(FILE_PATTERN)))
            while (path := self.directory / f"batch_{number:03d}.csv").exists():
                number += 1
            write_table(path, table)
        return path


def load_batches(study: Study, output_directory: Path) -> Batches:
    """Return the batches in `<study file>_batches`. A built-in study cannot be edited, so its batches are outputs."""
    clips = load_clips(study)
    directory = output_directory / "batches" if study.built_in else study.file.with_name(f"{study.file.stem}_batches")
    pattern = json.dumps(f"{directory.name}/{FILE_PATTERN}", ensure_ascii=False)
    entry = f"{{file: {pattern}, ticked: tags, nothing_ticked: {NO_TAGS}}}"
    if "tags" not in study.tables and clips.tags.size:  # `tags` would otherwise replace the annotators' vote
        entry = f"[majority_vote, {entry}]"
    return Batches(directory, pd.Series(name_clips(study, clips), clips.items), entry)


def read_batch(path: Path) -> pd.DataFrame:
    """Read a batch as text, however a spreadsheet saved it, with any columns that a person added."""
    sheet = read_sheet(path, ["item", "tags"])
    headings = [headings[0] for headings in sheet.headers]
    for name in ("item", "tags"):
        if (index := sheet.find_column(name, name)) is None:
            raise InputError(f"{path.name} needs exactly one column headed {name!r}. Restore the heading.")
        headings[index] = name
    columns = [sheet.get_cells(index) for index in range(len(headings))]
    return pd.concat(columns, axis=1).set_axis(headings, axis=1).reset_index(drop=True)


def save_answer(path: Path, item: str, tags: list[str]) -> None:
    """Set the tags of `item`. The file is read again first, so that edits made elsewhere are kept."""
    if invalid := [tag for tag in tags if SEPARATOR in tag or tag.casefold() == NO_TAGS]:
        raise InputError(f"A batch cannot hold the tag {invalid[0]!r}. Rename it, avoiding ';' and {NO_TAGS!r}.")
    table = read_batch(path)
    if not (table["item"] == item).any():
        raise InputError(f"{path.name} no longer has a row for {item!r}. Run the cell again.")
    text = f"{SEPARATOR} ".join(tags) or NO_TAGS
    if len(tags) == 1 and any(mark in text for mark in ",|、"):
        text += SEPARATOR  # shows the reader that these marks separate nothing
    table.loc[table["item"] == item, "tags"] = text
    write_table(path, table)


def parse_tags(text: str) -> list[str]:
    """Return the tags that a `tags` cell lists."""
    tags = (tag.strip() for tag in text.split(SEPARATOR))
    return [tag for tag in tags if tag and tag.casefold() != NO_TAGS]
