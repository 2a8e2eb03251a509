"""One sampler, model, condition or source of labels against another."""

import math
from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from earmark.annotations.table import Annotations
from earmark.evaluation.aggregation.posterior_predictive import MAX_DISTANCE
from earmark.irt.fit import Fit
from earmark.irt.question_fit import QuestionFit
from earmark.plotting.annotators import get_level_labels
from earmark.plotting.axes import set_tick_labels, shorten_label
from earmark.plotting.theme import BLUE, CHARCOAL, GREY, PALETTE, get_color

MAX_COLUMNS = 4
MAX_FOREST_LABELS = 50
MAX_LEVEL_LABELS = 25
MAX_SHARED_NAME_RATIO = 1.5  # of all row names to those of the fullest panel, up to which panels share their rows
SERIES_MARKERS = "os^D"


def plot_samplers(fits: Mapping[str, Fit], question: str) -> Figure:
    """Draw the posteriors of the top item and the first annotator under two named `fits`, and all their scores."""
    figure, (theta_ax, slope_ax, scores_ax) = plt.subplots(1, 3, figsize=(9, 2.9))
    x_name, y_name = fits
    x_scores = fits[x_name].scores
    item = x_scores.loc[x_scores["theta"].idxmax(), "item"]
    for (name, fit), linestyle in zip(fits.items(), ["-", "--"], strict=True):
        draws = fit.posterior(question)["posterior"]
        style = {"color": get_color(name), "linestyle": linestyle, "linewidth": 1.6, "histtype": "step", "label": name}
        theta_ax.hist(np.ravel(draws["theta"].sel(item=item)), bins=25, density=True, **style)
        slope_ax.hist(np.ravel(draws["slope"].isel(annotator=0)), bins=25, density=True, **style)
    theta_ax.set(xlabel=f"theta of {shorten_label(item)}", ylabel="posterior density")
    slope_ax.set(xlabel=f"slope of {shorten_label(draws['annotator'].to_numpy()[0])}", ylabel="posterior density")
    scores_ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    scores_ax.plot(x_scores["theta"], fits[y_name].scores["theta"], "o", markersize=3, color=CHARCOAL)
    scores_ax.set(xlabel=f"every theta, {x_name}", ylabel=f"every theta, {y_name}")
    figure.legend(*theta_ax.get_legend_handles_labels(), loc="outside upper left", ncols=2)
    return figure


def plot_forest(
    table: pd.DataFrame, *, x: str, y: str, label: str, hue: str | None = None, reference: float | None = None
) -> Figure:
    """Draw a forest plot: a panel per `question`, with a row for each estimate from `lower` to `upper`.

    Args:
        table: has the columns question, lower and upper, and those named below.
        x: the column of estimates.
        y: the column that names the rows, which are drawn in the order of their first appearance.
        label: of the horizontal axis.
        hue: a column that splits each row into up to four series.
        reference: where to draw a vertical line.
    """
    all_names = pd.Index(table[y].unique())
    max_name_count = table.groupby("question")[y].nunique().max()
    shares_names = len(all_names) <= MAX_SHARED_NAME_RATIO * max_name_count
    series_names = list(table[hue].unique()) if hue else [""]
    panel_count = table["question"].nunique()
    column_count = min(panel_count, MAX_COLUMNS if shares_names else MAX_COLUMNS // 2)
    row_count = math.ceil(panel_count / column_count)
    label_count = min(len(all_names) if shares_names else max_name_count, MAX_FOREST_LABELS)
    size = (4.5 + 1.5 * column_count, row_count * (0.9 + label_count * (0.14 + 0.06 * len(series_names))) + 0.3)
    figure, axes = plt.subplots(row_count, column_count, figsize=size, sharey=shares_names, squeeze=False)
    for ax, (question, panel) in zip(axes.flat, table.groupby("question", sort=False), strict=False):
        names = all_names if shares_names else pd.Index(panel[y].unique())
        if reference is not None:
            ax.axvline(reference, color=GREY, linewidth=0.8)
        for index, name in enumerate(series_names):
            rows = panel[panel[hue] == name] if hue else panel
            position = names.get_indexer(rows[y]) + 0.6 * ((index + 0.5) / len(series_names) - 0.5)
            ax.hlines(position, rows["lower"], rows["upper"], color=PALETTE[index])
            ax.plot(rows[x], position, SERIES_MARKERS[index], markersize=4, color=PALETTE[index], label=name)
        set_tick_labels(ax.yaxis, names, MAX_FOREST_LABELS)
        ax.xaxis.set_major_locator(MaxNLocator(3 if panel_count > 2 else 6))
        ax.set(title=shorten_label(question, 60 // column_count + 7), ylim=(len(names) - 0.5, -0.5))
    for ax in axes.flat[panel_count:]:
        ax.remove()
    if hue:
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=len(series_names))
    figure.supxlabel(label, fontsize="medium")
    return figure


def plot_posterior_predictive(check: pd.DataFrame, fit: QuestionFit, annotations: Annotations) -> Figure:
    """Draw `check_posterior_predictive(fit)`: observed shares over the replicas' range. `annotations` names levels."""
    figure, axes = plt.subplots(1, 2, figsize=(8.5, 3))
    for ax, (_, rows) in zip(axes, check.groupby("statistic", sort=False), strict=True):
        height = rows["upper"] - rows["lower"]
        ax.bar(rows["bin"], height, 0.6, rows["lower"], color=BLUE, alpha=0.4, linewidth=0, label="90% of replicas")
        ax.plot(rows["bin"], rows["observed"], "o", markersize=4, color=CHARCOAL, label="observed")
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.set_ylim(0, 1.1 * rows[["upper", "observed"]].max().max() + 0.01)
    level_ax, distance_ax = axes
    distances = [str(distance) if distance < MAX_DISTANCE else f"{distance}+" for distance in rows["bin"]]
    set_tick_labels(level_ax.xaxis, pd.Index(get_level_labels(fit, annotations)), MAX_LEVEL_LABELS)
    set_tick_labels(
        distance_ax.xaxis, pd.Index(distances if len(distances) > 2 else ["same", "different"]), MAX_LEVEL_LABELS
    )
    level_ax.set(xlabel="answer", ylabel="share of answers", title=shorten_label(fit.data.question, 40))
    distance_ax.set(xlabel="levels between two answers to one item", ylabel="share of pairs")
    figure.legend(*level_ax.get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure
