"""A figure that is redrawn as sliders move. It needs a running kernel, so a notebook also shows a static one."""

import io
from collections.abc import Callable, Iterable
from typing import Any

import ipywidgets
import matplotlib.pyplot as plt
from IPython.display import display


def show_slider(draw: Callable[..., Any], **choices: tuple[Iterable[Any], Any]) -> None:
    """Show one slider per keyword above the figure that `draw` makes.

    Args:
        draw: Takes the sliders' values in order, and returns a figure or axes.
        choices: For each slider's label, its values and its initial value.
    """
    sliders = [
        ipywidgets.SelectionSlider(options=list(values), value=initial_value, description=name, continuous_update=False)
        for name, (values, initial_value) in choices.items()
    ]
    image = ipywidgets.Image(format="png", layout={"max_width": "100%", "align_self": "flex-start"})

    def update_image(_: object = None) -> None:
        figure = draw(*(slider.value for slider in sliders)).figure
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 1})
        plt.close(figure)
        image.value = buffer.getvalue()

    for slider in sliders:
        slider.observe(update_image, "value")
    update_image()
    display(ipywidgets.VBox([*sliders, image]))
