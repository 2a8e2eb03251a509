"""The colours and style of every figure."""

from importlib.util import find_spec
from pathlib import Path
from zlib import crc32

import matplotlib as mpl
from matplotlib import font_manager, ticker
from matplotlib.figure import Figure

from earmark.irt.options import MODELS

# Okabe and Ito's colour-blind safe set, then four of Paul Tol's.
PALETTE = [
    *("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#555555", "#999933"),
    *("#332288", "#882255", "#44AA99", "#999999"),
]
BLUE, ORANGE, GREEN, RED, PINK, SKY, CHARCOAL, OLIVE, INDIGO, WINE, TEAL, GREY = PALETTE

_METHODS_BY_COLOR = {
    BLUE: ["auto", "default", "model", "theta", "fast", "saved tagger"],
    ORANGE: ["paper", "sscde (paper)", "nuts"],
    GREEN: ["sscde", "model with audio"],
    RED: ["vote", "h-gmm"],
    PINK: ["dawid-skene", "semicca"],
    SKY: ["z-scored mean", "cca"],
    INDIGO: ["cca, all tagged"],
    WINE: ["semicca, no untagged"],
    CHARCOAL: ["mean", "random forest"],
    OLIVE: ["median"],
    GREY: ["tag frequency"],
}
# Variants share the colour of their method.
_METHODS_BY_COLOR[BLUE] += ["model's score alone", "probability", "probability, weighted", "theta, weighted"]
_METHODS_BY_COLOR[CHARCOAL] += ["vote share", "mean, weighted"]
_METHODS_BY_COLOR[OLIVE] += ["ordinal regression", *MODELS[2:]]
_COLOR_NAMES = ["blue", "orange", "green", "red", "pink", "sky", "charcoal", "olive", "indigo", "wine", "teal", "grey"]
_COLORS = dict(zip(_COLOR_NAMES, PALETTE, strict=True))
_COLORS |= {method: color for color, methods in _METHODS_BY_COLOR.items() for method in methods}


def get_color(name: str) -> str:
    """Return the hex colour of a method or of a palette name such as "blue". It is the same in every figure and run."""
    key = name.casefold()
    return _COLORS.get(key) or PALETTE[crc32(key.encode()) % len(PALETTE)]


def apply_theme() -> None:
    """Set matplotlib's style. `$` starts no formula in a label, and Japanese text falls back to a font that has it."""
    import seaborn as sns

    package = find_spec("matplotlib_fontja")  # located, not imported: importing it would replace the main font
    for font in Path(str(package and package.origin)).parent.rglob("*.ttf"):
        font_manager.fontManager.addfont(font)
    sns.set_theme(context="notebook", style="whitegrid", palette=PALETTE, font_scale=0.85)
    mpl.rcParams.update(
        {
            "font.family": ["DejaVu Sans", "IPAexGothic"],
            "text.parse_math": False,
            "figure.figsize": (7.0, 3.6),
            "figure.dpi": 100,
            "figure.constrained_layout.use": True,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlelocation": "left",
            "grid.color": "#E8E8E8",
            "image.cmap": "viridis",
            "legend.frameon": False,
        }
    )


def format_log_ticks(figure: Figure) -> None:
    """Label log axes with plain numbers. Matplotlib's default labels are formulas, which the theme does not parse."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), ticker.LogFormatter):
            low, high = sorted(axis.get_view_interval())
            if axis.get_scale() == "log" and high < 100 * low:
                axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
        if isinstance(axis.get_minor_formatter(), ticker.LogFormatter):
            axis.set_minor_formatter(ticker.NullFormatter())
