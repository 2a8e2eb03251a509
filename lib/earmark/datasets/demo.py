"""The demo: simulations in the shapes of Nakano & Goto's experiments, their printed ratings, and a listening test."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

from earmark.datasets.printed import load_singing_ratings
from earmark.datasets.simulated_annotators import simulate_ratings, simulate_tags
from earmark.datasets.simulated_listening_test import simulate_listening_test, simulate_preferences
from earmark.datasets.simulated_music import PREVALENCE, write_music

TRIOS = [["M1", "F1", "F3"], ["M2", "M3", "F2"]]
JUDGES = ["M4", "M5", "M6", "M7", "M8", "F4", "F5", "F6", "F7", "F8"]
ASPECTS = ["pitch", "rhythm", "diction", "expression", "voice production", "overall"]
SEED = 0
# The aspects of a performance share one factor. The squares sum to 1, so theta is standard normal.
SHARED_LOADING = 0.8
UNIQUE_LOADING = 0.6
EXCERPT_COUNT = 8
COMPARISON_REPEAT_COUNT = 3


def generate_demo(
    directory: Path,
    *,
    clip_count: int = 240,
    song_count: int = 120,
    tag_count: int = 81,
    performance_count: int = 140,
    aspect_count: int = 6,
) -> dict[str, pd.DataFrame]:
    """Write the demo's audio into `directory` and return its tables by name.

    The first `song_count` clips are annotated. Tags beyond the audible ones are independent of the audio.
    """
    rng = np.random.default_rng(SEED)
    audible_theta = write_music(directory / "audio", clip_count, SEED)
    inaudible_tags = [f"unheard {number:02d}" for number in range(1, tag_count - len(PREVALENCE) + 1)]
    shares = np.geomspace(0.5, 0.01, len(inaudible_tags))  # a few common tags and a long tail, as real tags have
    prevalence = pd.Series(PREVALENCE | dict(zip(inaudible_tags, shares, strict=True)))
    songs = audible_theta.index[:song_count]
    inaudible_theta = pd.DataFrame(rng.normal(size=(song_count, len(inaudible_tags))), songs, inaudible_tags)
    tag_theta = audible_theta.loc[songs].join(inaudible_theta)

    performances = pd.Index([f"take{number:03d}" for number in range(1, performance_count + 1)], name="item")
    shared_factor = rng.normal(size=(performance_count, 1))
    unique_factors = rng.normal(size=(performance_count, aspect_count))
    aspect_theta = pd.DataFrame(
        SHARED_LOADING * shared_factor + UNIQUE_LOADING * unique_factors, performances, ASPECTS[-aspect_count:]
    )
    listening_ratings, stimulus_theta = simulate_listening_test(EXCERPT_COUNT, SEED + 3)

    def compute_true_tags(theta: pd.DataFrame) -> pd.DataFrame:
        return theta.gt(-ndtri(prevalence[theta.columns])).astype(int)

    truth = [
        pd.DataFrame({"answer": compute_true_tags(tag_theta).stack(), "theta": tag_theta.stack()}),
        pd.DataFrame({"theta": aspect_theta.stack()}),
        pd.DataFrame({"theta": stimulus_theta.stack()}),
    ]
    return {
        "tag_answers": simulate_tags(tag_theta, TRIOS, prevalence=prevalence, seed=SEED + 1).table,
        "ratings": simulate_ratings(aspect_theta, JUDGES, seed=SEED + 2).table,
        "printed": load_singing_ratings().table,
        "listening_test": listening_ratings,
        "preferences": simulate_preferences(COMPARISON_REPEAT_COUNT, SEED + 5),
        "tags": compute_true_tags(audible_theta).reset_index(),
        "truth": pd.concat(truth).rename_axis(["item", "question"]).reset_index(),
    }
