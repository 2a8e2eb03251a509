"""The parts of a report. They hold plain text, which only the template turns into HTML."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

MAX_TABLE_ROWS = 100
MAX_NARROW_CHARACTERS = 44  # what fits on one line of a table, 390 pixels wide
MAX_AXIS_INTERVALS = 5  # more tick labels would overlap on a phone


@dataclass(frozen=True)
class Axis:
    """A chart beside a table, with a point and an interval per row.

    Attributes:
        label: What the axis measures.
        ticks: Each tick's text and position. Positions are percentages of the axis's length.
        positions: The lower bound, the estimate and the upper bound, (rows, 3).
    """

    label: str
    ticks: list[tuple[str, float]]
    positions: list[list[float]]


@dataclass(frozen=True)
class Table:
    """A sortable table, whose first column names the row. Rows are left out before the index `gap_index`."""

    rows: pd.DataFrame
    caption: str = ""
    axis: Axis | None = None
    gap_index: int | None = None

    def get_column_classes(self) -> list[str]:
        """Return each column's CSS class: "number", "text", or "wide" for text that needs its own line on a phone."""
        return [
            "number"
            if pd.api.types.is_numeric_dtype(cells)
            else "wide"
            if (cells.astype("str").str.len() > MAX_NARROW_CHARACTERS // len(self.rows.columns)).any()
            else "text"
            for _, cells in self.rows.items()
        ]


@dataclass(frozen=True)
class Figure:
    """A notebook's figure, as a base64 PNG."""

    description: str
    png: str


@dataclass(frozen=True)
class Panel:
    """A collapsible group of blocks."""

    title: str
    blocks: list["Block"]
    is_open: bool = False


type Block = str | Table | Figure | Panel


@dataclass(frozen=True)
class Section:
    """A heading and its blocks. `findings` and `cautions` are sentences for the top of the page."""

    title: str
    blocks: list[Block] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def make_table(rows: pd.DataFrame, file_name: str, max_rows: int = MAX_TABLE_ROWS) -> Table:
    """Return a table of the first `max_rows` rows, whose caption names the file with the rest."""
    caption = f"The first {max_rows} of {len(rows):,} rows; {file_name} has them all." if len(rows) > max_rows else ""
    return Table(rows.head(max_rows), caption)


def make_ranking(rows: pd.DataFrame, score: str, label: str, file_name: str, max_rows: int = MAX_TABLE_ROWS) -> Table:
    """Return a table with a chart of the column `score`, and of `lower` and `upper` if they are present.

    `rows` is sorted from highest to lowest. Beyond `max_rows`, its middle is left out.
    """
    caption = ""
    half = None
    if len(rows) > max_rows:
        half = max_rows // 2
        caption = f"The highest {half} and the lowest {half} of {len(rows):,}; {file_name} has them all."
        rows = pd.concat([rows.head(half), rows.tail(half)])
    values = np.column_stack([rows.get("lower", rows[score]), rows[score], rows.get("upper", rows[score])])
    if not np.isfinite(values).any():
        return Table(rows, caption)
    ticks = MaxNLocator(MAX_AXIS_INTERVALS, steps=[1, 2, 2.5, 5, 10]).tick_values(np.nanmin(values), np.nanmax(values))
    positions = np.interp(values, (ticks[0], ticks[-1]), (0, 100)).round(1)
    tick_positions = np.linspace(0, 100, len(ticks)).round(1)
    tick_labels = [f"{round(tick, 10) + 0.0:g}" for tick in ticks]
    axis = Axis(label, list(zip(tick_labels, tick_positions.tolist(), strict=True)), positions.tolist())
    return Table(rows, caption, axis, gap_index=half)


def format_cell(value: Any) -> str:
    """Return a cell's text: two decimals, none from 100 up, and nothing for a missing value."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:z.2f}"
    return f"{value:,}" if isinstance(value, int | np.integer) else str(value)


def format_interval(row: pd.Series, score: str) -> str:
    """Return a row's score with its interval, as in "3.20 (2.90 to 3.50)"."""
    return f"{format_cell(row[score])} ({format_cell(row['lower'])} to {format_cell(row['upper'])})"


def describe_extremes(rows: pd.DataFrame, name_column: str) -> str:
    """Return a clause on the first and the last of `rows`, which are sorted by `score` and have `lower` and `upper`."""
    highest = rows.iloc[0]
    lowest = rows.iloc[-1]
    return (
        f"{quote(highest[name_column])} scores highest, at {format_interval(highest, 'score')}, and "
        f"{quote(lowest[name_column])} lowest, at {format_interval(lowest, 'score')}."
    )


def format_count(count: int, noun: str) -> str:
    """Return "1 item" or "1,200 items"."""
    return f"{count:,} {noun if count == 1 else noun + 's'}"


def quote(name: object) -> str:
    """Return a user's name for something in quotation marks, which set it apart in a sentence."""
    return f"\N{LEFT DOUBLE QUOTATION MARK}{name}\N{RIGHT DOUBLE QUOTATION MARK}"
