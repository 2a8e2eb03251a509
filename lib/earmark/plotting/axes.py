"""Axes that stay legible with one label or hundreds."""

import math

import pandas as pd
from matplotlib.axis import Axis, XAxis

MAX_HORIZONTAL_CHARACTERS = 45  # of all the labels of an x axis; more are rotated
MAX_FULL_SIZE_LABELS = 40


def set_tick_labels(axis: Axis, names: pd.Index | pd.Series, max_count: int) -> None:
    """Label the positions 0, 1, ... with `names`, or every few of them if there are more than `max_count`."""
    step = math.ceil(len(names) / max_count)
    labels = [shorten_label(name) for name in list(names)[::step]]
    character_count = len(labels) * (max(map(len, labels)) + 1)
    rotation = 90 if isinstance(axis, XAxis) and character_count > MAX_HORIZONTAL_CHARACTERS else 0
    font_size = 7 if len(labels) > MAX_FULL_SIZE_LABELS else 9
    axis.set_ticks(range(0, len(names), step), labels, rotation=rotation, fontsize=font_size)


def shorten_label(name: object, max_length: int = 22) -> str:
    """Return `name` on one line, with an ellipsis for its middle if it has more than `max_length` characters."""
    text = " ".join(str(name).split())
    return text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"
