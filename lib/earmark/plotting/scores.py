"""Items' scores with their intervals."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from earmark.plotting.axes import set_tick_labels, shorten_label
from earmark.plotting.theme import BLUE, CHARCOAL

MAX_ITEMS = 150
MAX_TICK_LABELS = 30


def plot_scores(scores: pd.DataFrame, truth: pd.DataFrame | None = None) -> Axes:
    """Draw one question's items from the lowest theta to the highest, evenly thinned if they are many.

    Args:
        scores: rows of `Fit.scores`, with 90% intervals.
        truth: a simulated study's item, question and theta, to mark beside the estimates.
    """
    ranked = scores.sort_values("theta", kind="stable")
    shown = ranked.iloc[np.linspace(0, len(ranked) - 1, min(len(ranked), MAX_ITEMS)).round().astype(int)]
    x = np.arange(len(shown))
    _, ax = plt.subplots(figsize=(8, 3.6))
    ax.vlines(x, shown["lower"], shown["upper"], color=BLUE, alpha=0.35, label="90% interval")
    ax.plot(x, shown["theta"], "o", markersize=3, color=BLUE, label="posterior mean")
    if truth is not None and "theta" in truth:
        true_theta = shown[["item", "question"]].merge(truth, "left")["theta"]
        if true_theta.notna().any():
            ax.plot(x, true_theta, "x", markersize=4, color=CHARCOAL, label="simulated truth")
    set_tick_labels(ax.xaxis, shown["item"], MAX_TICK_LABELS)
    subset = "items" if len(shown) == len(ranked) else f"{len(shown)} of {len(ranked):,} items"
    ax.set(
        xlabel=f"{subset}, by score", ylabel="theta", title=f"Scores: {shorten_label(shown['question'].iloc[0], 60)}"
    )
    ax.xaxis.grid(False)
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return ax
