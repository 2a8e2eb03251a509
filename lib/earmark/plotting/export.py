"""Saving a figure for the screen and for print."""

import io
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from PIL import Image

from earmark.plotting.theme import format_log_ticks
from earmark.utils.paths import write_atomically

PADDING_INCHES = 0.1


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` to the PNG file `path` and to an SVG file beside it, and close it."""
    format_log_ticks(figure)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # both formats reuse the layout, which takes most of the time
    bounds = figure.get_tightbbox().padded(PADDING_INCHES)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", bbox_inches=bounds, pil_kwargs={"compress_level": 1})
    with write_atomically(path) as temporary_path:
        # 256 colours look the same at a third of the size, which keeps notebooks small.
        Image.open(buffer).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(temporary_path)
    # A fixed salt and no date make the file reproducible.
    with write_atomically(path.with_suffix(".svg")) as temporary_path, mpl.rc_context({"svg.hashsalt": "earmark"}):
        figure.savefig(temporary_path, bbox_inches=bounds, metadata={"Date": None})
    plt.close(figure)
