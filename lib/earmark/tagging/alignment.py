"""The one rule by which the rows of tags, groups and weights are paired with the clips.

Where both sides carry ids, they are matched as text, and paths by file name. Where one side has none, rows pair by
position. An array or list has no ids, and neither has pandas' default index 0, 1, 2, ... When the default index also
matches the other side's ids, but in another order, both readings are possible and the input is refused.
"""

import unicodedata
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from earmark.audio.discovery import AUDIO_SUFFIXES
from earmark.utils.arrays import Ints
from earmark.utils.validation import InputError

NO_MATCH = -1


def align_rows(table: Any, clip_count: int, clip_ids: Sequence[pd.Index], name: str) -> Any:
    """Return `table` with one row per clip, in the order of the clips.

    Args:
        table: A Series, DataFrame, array or list.
        clip_ids: Each index that identifies the clips, such as their paths or a DataFrame's index. May be empty.
        name: The parameter that `table` was passed as, for error messages.
    """
    if len(table) != clip_count:
        raise InputError(f"{name} has {len(table):,} rows, but there are {clip_count:,} clips. Give one row per clip.")
    if not isinstance(table, pd.DataFrame | pd.Series) or any(ids.equals(table.index) for ids in clip_ids):
        return table
    by_position = f"To pair the rows by position, give {name} the index of the clips, or pass {name}.to_numpy()."
    matches = [(ids, _match_ids(ids, table.index)) for ids in clip_ids]
    complete = [(ids, rows) for ids, rows in matches if (rows != NO_MATCH).all()]
    for ids, rows in complete:
        if (rows == np.arange(clip_count)).all() or not (_is_default(ids) or _is_default(table.index)):
            return table.iloc[rows]
    if complete:
        raise InputError(
            f"clips and {name} have the same numbers as ids but in different orders, and one side may be mere row "
            f"numbers. To pair the rows by id, name both indexes with rename_axis('clip'). {by_position}"
        )
    for ids, rows in matches:
        if _is_default(ids) or _is_default(table.index):
            continue
        # Row numbers that remain after filtering or shuffling a table are not ids either.
        if (rows == NO_MATCH).all() and (_is_unnamed_integer(ids) or _is_unnamed_integer(table.index)):
            continue
        raise InputError(
            f"{name} has no row of its own for the clip {str(ids[rows.argmin()])!r}; its first id is "
            f"{str(table.index[0])!r}. Give both the same ids. {by_position}"
        )
    return table


def _is_unnamed_integer(index: pd.Index) -> bool:
    return index.name is None and bool(pd.api.types.is_integer_dtype(index))


def _is_default(index: pd.Index) -> bool:
    return index.name is None and isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))


def _match_ids(clip_ids: pd.Index, row_ids: pd.Index) -> Ints:
    """Return each clip's row, or NO_MATCH. Unless all ids are equal as text, the best match by file name is taken."""
    clip_names = [_normalize_id(value) for value in clip_ids]
    row_names = [_normalize_id(value) for value in row_ids]
    attempts = [
        _look_up_rows([[name] for name in clip_names], row_names),
        _look_up_rows([_list_path_endings(name) for name in clip_names], row_names),
        _look_up_rows([[_simplify_name(name)] for name in clip_names], list(map(_simplify_name, row_names))),
    ]
    return max(attempts, key=lambda rows: int((rows != NO_MATCH).sum()))


def _look_up_rows(clip_keys: list[list[str]], row_keys: list[str]) -> Ints:
    """Return the row of each clip's first key that names one. Rows that share a key or a clip do not match."""
    rows_by_key = {key: row for row, key in enumerate(row_keys)}
    rows = pd.Series([next((rows_by_key[key] for key in keys if key in rows_by_key), NO_MATCH) for keys in clip_keys])
    return np.asarray(rows.mask(rows.duplicated(keep=False), NO_MATCH))


def _normalize_id(value: Any) -> str:
    """Return `value` as text. 7.0 is "7", and macOS's decomposed accents and Windows' separators are unified."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", str(value)).replace("\\", "/")


def _list_path_endings(path: str) -> list[str]:
    """Return "a/b.wav", "a/b", "b.wav", "b" for the path "a/b.wav"."""
    parts = path.split("/")
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    return [name for ending in endings for name in (ending, _remove_audio_suffix(ending))]


def _simplify_name(path: str) -> str:
    """Return the file name without audio extension, letter case or the leading zeros that a CSV reader drops."""
    name = _remove_audio_suffix(path.rpartition("/")[2]).casefold()
    return name.lstrip("0") if name.isdecimal() else name


def _remove_audio_suffix(path: str) -> str:
    suffix = PurePosixPath(path).suffix
    return path.removesuffix(suffix) if suffix.lower() in AUDIO_SUFFIXES else path
