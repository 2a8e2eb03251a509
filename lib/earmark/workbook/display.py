"""What a notebook shows: computed sentences, figures and audio players."""

import base64
import html
import io
import re
from pathlib import Path

import numpy as np
from IPython.core.getipython import get_ipython
from IPython.display import HTML, Image, Markdown, display

_PLAYER_SAMPLE_RATE = 22_050
_PLAYER_BIT_RATE = 32_000  # 4 kB a second keeps stored notebooks small


def show_markdown(text: str) -> None:
    """Show Markdown. Pass ids and tags through `format_code` first."""
    display(Markdown(text))


def format_code(text: object) -> str:
    """Return a user's text as a Markdown code span, inside which nothing is markup."""
    line = " ".join(str(text).splitlines()) or " "
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"{fence}{line}{fence}"


def show_notice(text: str) -> None:
    """Show plain text in a highlighted box. The two classes stop MathJax from typesetting dollar signs."""
    style = "border-left:4px solid #E69F00;padding:.3em .8em"
    display(HTML(f'<p class="tex2jax_ignore mathjax_ignore" style="{style}">{html.escape(text)}</p>'))


def show_image(path: Path) -> None:
    """Show a PNG file in a notebook, with its name as alternative text. Outside IPython, do nothing."""
    if get_ipython():
        display(Image(path.read_bytes(), alt=path.stem.replace("_", " ")))


def play_audio(path: str | Path, label: str = "", seconds: float = 6, start_seconds: float = 0) -> None:
    """Show a player for `seconds` of an audio file from `start_seconds`, captioned with `label` or the file name."""
    import av

    from earmark.audio.decode import read_audio

    samples = read_audio(Path(path), _PLAYER_SAMPLE_RATE, seconds=start_seconds + seconds)
    start_index = min(round(start_seconds * _PLAYER_SAMPLE_RATE), len(samples) - 1)
    samples = np.clip(samples[start_index:], -1, 1).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
    frame.sample_rate = _PLAYER_SAMPLE_RATE
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp3") as container:
        stream = container.add_stream("mp3", rate=_PLAYER_SAMPLE_RATE, layout="mono", bit_rate=_PLAYER_BIT_RATE)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    source = base64.b64encode(buffer.getvalue()).decode()
    display(
        HTML(
            '<div style="display:flex;align-items:center;gap:1em">'
            f'<audio controls src="data:audio/mpeg;base64,{source}"></audio>'
            f"<code>{html.escape(label or Path(path).name)}</code></div>"
        )
    )
