"""Timed labels as Audacity label tracks and Raven selection tables.

An event table has a row per event: `file`, `tag`, and `start_time` and `end_time` in seconds from the start of the
file. A row with only a `file` stands for a recording that was reviewed and has no event.
"""

import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from earmark.annotations import limits
from earmark.annotations.formats import read_text
from earmark.annotations.sheet import Sheet
from earmark.annotations.sources import read_sheet
from earmark.annotations.text import clean_text, format_values, normalize_text
from earmark.annotations.values import parse_number
from earmark.utils.paths import write_atomically
from earmark.utils.validation import InputError

EVENT_COLUMNS = ["file", "tag", "start_time", "end_time"]
RAVEN_TAG_COLUMNS = ["Annotation", "Common Name", "Species", "Class", "Label", "Tag"]
RAVEN_FREQUENCY_RANGE = (0, 8000)  # Hz; Raven requires a box, but events have no frequency bounds

_RAVEN_TIMES = ["Begin Time (s)", "End Time (s)"]
_RAVEN_HEADER = re.compile(r"begin\W+time\W+s\b", re.IGNORECASE)
# What Raven and BirdNET append to a recording's name, or else the table's own extension.
_TABLE_SUFFIX = re.compile(r"(\.Table\.\d+\.selections|\.selections|\.BirdNET\.selection\.table)?\.\w+$", re.IGNORECASE)

type _Row = tuple[str, str, str, float, float]  # location for messages, then EVENT_COLUMNS


def read_events(
    source: str | Path | Iterable[str | Path],
    *,
    tag_column: str | None = None,
    default_tag: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read Audacity label tracks and Raven selection tables into one event table.

    Args:
        source: A file, a directory of .txt files, or a list of these. A table belongs to the recording that it is named
            after, such as `song.txt` or `song.Table.1.selections.txt`, unless it has Raven's `Begin Path` or `Begin
            File` column.
        tag_column: The Raven column that holds the tags. By default it is the only filled one among
            `RAVEN_TAG_COLUMNS`.
        default_tag: The tag of labels without text, which are otherwise refused.
        encoding: Detected by default.

    Returns:
        DataFrame with the columns `file`, `tag`, `start_time` and `end_time`. Identical events are listed once, since
        Raven repeats a selection for each view. Tags that differ only in case, width or spacing take their commonest
        spelling.
    """
    events: list[tuple[str, str | None, float, float]] = []
    for path, relative_name in _find_tables(source):
        limits.require_at_most(limits.FILE_BYTES, path.stat().st_size, "bytes", path.name, "Split it by recording.")
        text, _ = read_text(path, encoding)
        recording = _TABLE_SUFFIX.sub("", relative_name)
        if _RAVEN_HEADER.search(text):
            rows = list(_parse_raven(read_sheet(path, _RAVEN_TIMES, encoding=encoding), recording, tag_column))
        else:
            rows = list(_parse_audacity(text, path.name, recording))
        for location, file, tag, start_time, end_time in rows:
            if end_time < start_time:
                raise InputError(f"{location}: the label ends at {end_time:g} s, before its start at {start_time:g} s.")
            if not (tag or default_tag):
                raise InputError(f"{location}: the label has no text. Name it, or set `default_tag` or `tag_column`.")
            events.append((file, tag or default_tag, start_time, end_time))
        if not rows:
            events.append((recording, None, math.nan, math.nan))
    table = pd.DataFrame(events, columns=EVENT_COLUMNS).astype({"file": "str", "tag": "str"})
    if table["tag"].notna().any():
        spellings = table["tag"].groupby(table["tag"].dropna().map(normalize_text))
        table["tag"] = spellings.transform(lambda tags: tags.value_counts().index[0])
    return table.drop_duplicates().sort_values(["file", "start_time"], kind="stable", ignore_index=True)


def write_events(events: pd.DataFrame, directory: str | Path, *, overwrite: bool = False) -> list[Path]:
    """Write `FILE.txt` for Audacity and `FILE.Table.1.selections.txt` for Raven, for each recording in `events`.

    Args:
        events: An event table. Its `probability` column, if any, goes into the Raven table. If any `file` is absolute
            or leads upward, the tables are named relative to the directory that all the recordings share.
        overwrite: If false, nothing is written when one of the tables exists, since it may hold a person's corrections.

    Returns:
        The paths written.
    """
    if missing := [column for column in EVENT_COLUMNS if column not in events]:
        raise InputError(f"events lacks the columns {format_values(missing)}. Give the result of detect_events.")
    directory = Path(directory).expanduser()
    contents = {}
    for name, rows in events.groupby(_make_relative(events["file"]).to_numpy()):
        rows = rows.dropna(subset="tag").sort_values("start_time", kind="stable")
        # Neither format can quote a tab or a line break.
        rows = rows.assign(tag=[" ".join(str(tag).replace("\t", " ").splitlines()) for tag in rows["tag"]])
        contents[directory / f"{name}.txt"] = _format_audacity(rows)
        contents[directory / f"{name}.Table.1.selections.txt"] = _format_raven(rows)
    if not overwrite and (existing := [str(path) for path in contents if path.exists()]):
        raise InputError(f"{format_values(existing)} would be replaced. Give another directory, or overwrite=True.")
    for path, lines in contents.items():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return list(contents)


def _find_tables(source: str | Path | Iterable[str | Path]) -> Iterator[tuple[Path, str]]:
    """Yield each table's path, and its name relative to the directory given."""
    for entry in [source] if isinstance(source, str | os.PathLike) else source:
        path = Path(entry).expanduser()
        if path.is_file():
            yield path, path.name
            continue
        tables = [table for table in sorted(path.rglob("*.txt", case_sensitive=False)) if table.is_file()]
        names = {table: table.relative_to(path).as_posix() for table in tables}
        # Hidden files include macOS's ._name.txt and JupyterLab's stale copies in .ipynb_checkpoints.
        visible = [(table, name) for table, name in names.items() if "/." not in f"/{name}"]
        if not visible:
            raise InputError(f"{path} is neither a label table nor a directory that holds .txt files. Check the path.")
        yield from visible


def _parse_audacity(text: str, table_name: str, recording: str) -> Iterator[_Row]:
    for line_number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.startswith("\\"):  # a backslash starts the frequency range of the label above
            continue
        location = f"{table_name}, line {line_number}"
        start_text, end_text, label = (_unquote(cell.strip()) for cell in f"{line}\t\t".split("\t", 2))
        if "\t" not in line or parse_number(start_text) is None:
            raise InputError(
                f"{location}: {line[:80]!r} is not an Audacity label (start, end and text, separated by tabs), and the "
                f"file has no Raven column {_RAVEN_TIMES[0]!r}. Export the labels again, or move the file away."
            )
        yield location, recording, clean_text(label), _parse_time(start_text, location), _parse_time(end_text, location)


def _unquote(cell: str) -> str:
    """Audacity quotes nothing, but a spreadsheet quotes a cell that holds a comma."""
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', cell) else cell


def _parse_raven(sheet: Sheet, recording: str, tag_column: str | None) -> Iterator[_Row]:
    def get_optional_column(*names: str) -> pd.Series | None:
        return next((sheet.get_column(name, name) for name in names if sheet.find_columns(name)), None)

    if not all(sheet.find_columns(name) for name in _RAVEN_TIMES):
        raise InputError(f"{sheet.name} needs the columns {format_values(_RAVEN_TIMES)}. Export it from Raven again.")
    starts, ends = (sheet.get_column(name, name) for name in _RAVEN_TIMES)
    tag_column = tag_column or _choose_tag_column(sheet)
    tags = None if tag_column is None else sheet.get_column(tag_column, "tag_column")
    files = get_optional_column("Begin Path", "Begin File")
    offsets = get_optional_column("File Offset (s)")
    if files is not None and offsets is None and files.nunique() > 1:
        raise InputError(
            f"{sheet.name} covers several recordings, so its times count from the start of the first. "
            "Add Raven's measurement 'File Offset (s)' and export it again."
        )
    for row in sheet.cells.index:
        location = sheet.format_location(row)
        start_time = _parse_time(starts[row], location)
        end_time = _parse_time(ends[row], location)
        if offsets is not None:
            offset = _parse_time(offsets[row], location)
            if files is None and not math.isclose(offset, start_time, abs_tol=0.01):
                raise InputError(f"{location} is in a later file of a sequence. Add Raven's measurement 'Begin File'.")
            start_time, end_time = offset, round(offset + end_time - start_time, 9)
        file = recording if files is None else files[row]
        if not file:
            raise InputError(f"{location}: the recording's name is blank. Fill it in or delete the row.")
        yield location, file, "" if tags is None else tags[row], start_time, end_time


def _choose_tag_column(sheet: Sheet) -> str | None:
    filled = [
        name for name in RAVEN_TAG_COLUMNS if sheet.find_columns(name) and sheet.get_column(name, name).ne("").any()
    ]
    if len(filled) > 1:
        raise InputError(f"{sheet.name}: the columns {format_values(filled)} could all hold tags. Set `tag_column`.")
    return filled[0] if filled else None


def _parse_time(text: str, location: str) -> float:
    seconds = parse_number(text)
    if seconds is None or not 0 <= seconds < math.inf:
        raise InputError(f"{location}: {text[:80]!r} is not a time. Give the seconds from the start of the recording.")
    return seconds


def _make_relative(files: pd.Series) -> pd.Series:
    """Return names that stay inside the output directory."""
    paths = {file: Path(str(file).replace("\\", "/")) for file in files.unique()}
    if any(path.is_absolute() or ".." in path.parts for path in paths.values()):
        paths = {file: Path(os.path.normpath(path.absolute())) for file, path in paths.items()}
        root = os.path.commonpath([path.parent for path in paths.values()])
        paths = {file: path.relative_to(root) for file, path in paths.items()}
    return files.map({file: path.as_posix() for file, path in paths.items()})


def _format_audacity(events: pd.DataFrame) -> list[str]:
    return [f"{event.start_time:.6f}\t{event.end_time:.6f}\t{event.tag}" for event in events.itertuples()]


def _quote_leading_quote(text: str) -> str:
    """Raven quotes nothing, but readers of delimited text take a leading quotation mark for the start of a field."""
    return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text


def _format_raven(events: pd.DataFrame) -> list[str]:
    columns = {
        "Selection": range(1, len(events) + 1),
        "View": "Spectrogram 1",
        "Channel": 1,
        "Begin Time (s)": events["start_time"].map("{:.6f}".format),
        "End Time (s)": events["end_time"].map("{:.6f}".format),
        "Low Freq (Hz)": RAVEN_FREQUENCY_RANGE[0],
        "High Freq (Hz)": RAVEN_FREQUENCY_RANGE[1],
        "Annotation": events["tag"].map(_quote_leading_quote),
    }
    if "probability" in events:
        columns["Probability"] = events["probability"].map("{:.4f}".format)
    rows = pd.DataFrame(columns).itertuples(index=False)
    return ["\t".join(map(str, row)) for row in [columns, *rows]]
