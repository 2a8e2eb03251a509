import matplotlib.pyplot as plt
from earmark.workbook import slider


def test_moving_the_slider_redraws_and_leaves_no_figure_open(monkeypatch):
    displayed = []
    open_figures = plt.get_fignums()
    monkeypatch.setattr(slider, "display", displayed.append)
    slider.show_slider(lambda width: plt.figure(figsize=(width, 1)).add_subplot(), width=([1, 2], 1))
    control, image = displayed[0].children
    first_png = bytes(image.value)
    control.value = 2
    assert first_png.startswith(b"\x89PNG")
    assert bytes(image.value) != first_png
    assert plt.get_fignums() == open_figures
