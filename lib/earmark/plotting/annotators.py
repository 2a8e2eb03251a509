"""How each annotator answers."""

import math

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
from matplotlib.figure import Figure
from scipy.interpolate import PchipInterpolator

from earmark.annotations.table import Annotations
from earmark.irt.question_fit import QuestionFit
from earmark.plotting.axes import shorten_label

MAX_ANNOTATORS = 10
MAX_COLUMNS = 5
MAX_LEGEND_ENTRIES = 11
THETA_GRID = np.linspace(-3.5, 3.5, 141)


def plot_response_curves(fit: QuestionFit, annotations: Annotations) -> Figure:
    """Draw the posterior mean curves of the annotators with most answers: together for a tag, else a panel each.

    Args:
        fit: an entry of `Fit.questions`, of a tag or a rating.
        annotations: the fitted table, which names the levels.
    """
    data = fit.data
    annotator_idx = np.sort(np.argsort(-data.level_counts.sum(axis=1), kind="stable")[:MAX_ANNOTATORS])
    log_curves = PchipInterpolator(fit.states, np.log(fit.response_probabilities[annotator_idx]), axis=-1)
    curves = np.exp(log_curves(THETA_GRID))
    names = [shorten_label(name, 16) for name in data.annotators[annotator_idx]]
    if annotations.kind == "tag":
        figure, ax = plt.subplots(figsize=(6.5, 3.2))
        for name, annotator_curves in zip(names, curves, strict=True):
            ax.plot(THETA_GRID, annotator_curves[1], label=name)
        ax.set(xlabel="theta", ylabel="probability of a tick", ylim=(0, 1))
    else:
        column_count = min(MAX_COLUMNS, len(names))
        row_count = math.ceil(len(names) / column_count)
        size = (2 + 1.6 * column_count, 1 + 1.7 * row_count)
        figure, axes = plt.subplots(row_count, column_count, sharex=True, sharey=True, figsize=size, squeeze=False)
        for ax, name, annotator_curves in zip(axes.flat, names, curves, strict=False):
            ax.set_prop_cycle(color=sns.color_palette("viridis", data.level_count))
            ax.plot(THETA_GRID, annotator_curves.T, label=get_level_labels(fit, annotations))
            ax.set(xlabel="theta", ylabel="probability", ylim=(0, 1.02), title=name)
            ax.label_outer()
        for ax in axes.flat[len(names) :]:
            ax.remove()
    handles, labels = figure.axes[0].get_legend_handles_labels()
    step = math.ceil(len(labels) / MAX_LEGEND_ENTRIES)
    legend_title = "annotator" if annotations.kind == "tag" else "answer"
    figure.legend(handles[::step], labels[::step], title=legend_title, loc="outside right center")
    subset = "" if len(names) == len(data.annotators) else f" (the {len(names)} busiest of {len(data.annotators):,})"
    figure.suptitle(f"Response curves: {shorten_label(data.question, 40)}{subset}")
    return figure


def get_level_labels(fit: QuestionFit, annotations: Annotations) -> list[str]:
    """Return the name of each of the fit's levels. A slider's are the means of its bins."""
    if fit.data.level_count == len(annotations.levels):
        return [shorten_label(level) for level in annotations.levels]
    return [f"{value:.3g}" for value in fit.data.level_codes[:, 0]]
