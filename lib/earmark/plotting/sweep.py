"""A comparison of the runs of a sweep."""

import math

import pandas as pd
from matplotlib.figure import Figure

from earmark.plotting.theme import get_color

MAX_COLUMNS = 3


def plot_sweep(table: pd.DataFrame) -> Figure:
    """Draw a panel per measure and a row per run, from a table with the columns run, measure, method and value."""
    runs = pd.Index(table["run"].unique())
    measures = table.groupby("measure", sort=False)
    column_count = min(MAX_COLUMNS, measures.ngroups)
    row_count = math.ceil(measures.ngroups / column_count)
    figure = Figure(figsize=(2 + 3 * column_count, 1 + row_count * (0.9 + 0.25 * len(runs))))
    panels = figure.subplots(row_count, column_count, sharey=True, squeeze=False).ravel()
    lines = {}
    for axes, (measure, rows) in zip(panels, measures, strict=False):
        for method, points in rows.groupby("method", sort=False):
            run_idx = runs.get_indexer(points["run"])
            (lines[method],) = axes.plot(points["value"], run_idx, "o-", color=get_color(str(method)), linewidth=0.8)
        axes.set(xlabel=measure, yticks=range(len(runs)), yticklabels=runs, ylim=(len(runs) - 0.5, -0.5))
    for axes in panels[measures.ngroups :]:
        axes.remove()
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=MAX_COLUMNS)
    return figure
