"""Tables of the tags that clips have, as 0, 1 or NaN for unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from earmark.annotations import limits
from earmark.annotations.cells import match_codes
from earmark.annotations.item_tables import MAX_REPORTED_COLUMNS, add_column_problem, open_item_table
from earmark.annotations.sheet import Sheet
from earmark.annotations.sources import Source
from earmark.annotations.tag_lists import EMPTY_LIST, parse_tag_lists
from earmark.annotations.text import canonicalize_label, clean_text, list_texts
from earmark.annotations.values import parse_yes_no
from earmark.utils.arrays import Mask
from earmark.utils.text import map_unique
from earmark.utils.validation import InputError


@dataclass(frozen=True)
class TagRows:
    """What one source says about clips' tags, before it is merged with others.

    Attributes:
        tags: 0, 1 or NaN, indexed by item, with a column per tag. An item may have several rows.
        locations: For each row, its file and line.
        is_complete: For each row, whether it lists all of the clip's tags, so that any other tag is 0.
    """

    tags: pd.DataFrame
    locations: list[str]
    is_complete: Mask


def read_tag_rows(
    source: Source,
    *,
    item: str | Sequence[str] = "item",
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    ticked: str | Sequence[str] | None = None,
    tags: Sequence[str] = (),
    separator: str | None = None,
    missing: Any = (),
    nothing_ticked: Any = (),
    other_tag: str | None = None,
    **file_options: Any,
) -> TagRows:
    """Read a yes/no column per tag, or the columns `ticked`, which name tags.

    A blank or a `missing` code is unknown. With `ticked`, a clip has the tags of all of its rows in a file, and of
    the cells past the last heading. The other options are those of `read_annotations`.
    """
    list_names = list_texts(ticked)
    if list_names:
        file_options = file_options | {"list_column": list_names[-1]}
    sheet, items, indices = open_item_table(source, item, list_names or columns, ignore, file_options)
    if list_names:
        texts = pd.concat([sheet.get_cells(index) for index in indices])
        texts = texts.mask(match_codes(texts, nothing_ticked), EMPTY_LIST)
        if "" in list_texts(nothing_ticked):
            texts = texts.replace("", EMPTY_LIST)
        texts = texts[(texts != "") & ~match_codes(texts, missing)]
        ticks = parse_tag_lists(texts, sheet, [clean_text(tag) for tag in list_texts(tags)], separator, other_tag)
        # The union of a clip's tags in a file is kept on its first row there.
        first_rows = items.index.to_series().groupby([items, sheet.origins["file"].loc[items.index]]).transform("min")
        unions = ticks.groupby(first_rows.loc[texts.index].to_numpy()).max()
        table = unions.astype(float).reindex(first_rows.unique())
        is_complete = table.index.isin(unions.index)
    else:
        table = _parse_yes_no_columns(sheet, indices, missing)
        is_complete = np.zeros(len(table), dtype=bool)
    sheet.raise_problems()
    origins = sheet.origins.loc[table.index, ["file", "line"]].to_numpy()
    locations = [f"{sheet.file_names[file]}, {sheet.unit} {line}" for file, line in origins]
    return TagRows(table.set_axis(pd.Index(items.loc[table.index], name="item")), locations, is_complete)


def merge_tag_rows(sources: Sequence[TagRows]) -> pd.DataFrame:
    """Return items by tags. An unknown never conflicts with an answer, and rows that disagree raise InputError."""
    spellings: dict[str, str] = {}
    tables = []
    for source in sources:
        # A tag takes the spelling of an earlier source. Within one source, distinct columns stay distinct.
        table = source.tags.set_axis([spellings.get(canonicalize_label(tag), tag) for tag in source.tags], axis=1)
        tables.append(source.tags if table.columns.has_duplicates else table)
        spellings = {canonicalize_label(tag): tag for tag in source.tags.columns} | spellings
    if not tables:
        return pd.DataFrame(index=pd.Index([], dtype="str", name="item"), columns=pd.Index([], dtype="str"))
    rows = pd.concat(tables)
    is_complete = np.concatenate([source.is_complete for source in sources])
    rows = rows.mask(rows.isna() & is_complete[:, None], 0.0)
    if not rows.index.has_duplicates:
        return rows
    clips = rows.groupby(level=0, sort=False)
    merged = clips.max()
    conflicts = merged > clips.min()
    if conflicts.any(axis=None):
        item = conflicts.any(axis=1).idxmax()
        tag = conflicts.loc[item].idxmax()
        locations = np.array([location for source in sources for location in source.locations])
        answers = rows[tag].where(rows.index == item).to_numpy()
        raise InputError(
            f"{locations[answers == 1][0]} gives {item!r} the tag {tag!r}, but {locations[answers == 0][0]} does not. "
            f"Correct or clear one. Clips with such rows: {conflicts.any(axis=1).sum():,}."
        )
    return merged


def _parse_yes_no_columns(sheet: Sheet, indices: list[int], missing: Any) -> pd.DataFrame:
    limits.require_at_most(limits.QUESTIONS, len(indices), "tags", sheet.name, "List those to learn in `columns`.")
    remedy = "Fix the cell, list the column in `ignore`, or set `ticked` to it if it names the tags."
    columns = {}
    for index in indices:
        texts = sheet.get_cells(index)
        answers = map_unique(texts, parse_yes_no, float)
        is_unknown = (texts == "") | match_codes(texts, missing)
        if len(sheet.problems) < MAX_REPORTED_COLUMNS:
            add_column_problem(sheet, index, answers.isna() & ~is_unknown, "yes, no or blank", remedy)
        columns[sheet.headers[index][0]] = answers.mask(is_unknown)
    return pd.DataFrame(columns)
