"""A simulated listening test of audio systems: ratings on correlated questions, and paired comparisons."""

from itertools import combinations

import numpy as np
import pandas as pd

from earmark.datasets.simulated_annotators import sample_graded_responses
from earmark.utils.arrays import Ints

REFERENCE = "original"
# Each system's true quality (theta). B and C are close, so that a small test cannot separate them.
SYSTEM_QUALITY = {REFERENCE: 2.0, "codec A": 0.4, "codec B": -0.1, "codec C": -0.2, "low-pass": -1.3}
LISTENERS = [f"L{number:02d}" for number in range(1, 13)]
INATTENTIVE_LISTENER = "L12"  # rates at random
# How much each question reflects a stimulus's quality; the rest of its variance is its own.
QUESTION_LOADINGS = {"sound quality": 0.95, "clarity": 0.85, "spaciousness": 0.4}
EXCERPT_SD = 0.35
INTERACTION_SD = 0.3  # of a system on one excerpt
TASTE_SD = 0.45  # of a listener's liking for a system
HALO_SD = 0.3  # of an error that one listener's answers about one stimulus share
SEVERITY_SD = 0.3
RATING_SLOPE = 3.5
RATING_THRESHOLDS = np.array([-1.5, -0.6, 0.3, 1.2])
COMPARISON_SLOPE = 1.5
TIE_CUTPOINTS = np.array([-0.5, 0.5])
COMPARISON_ANSWERS = ["a", "tie", "b"]


def simulate_listening_test(excerpt_count: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return ratings from 1 to 5 of every system on every excerpt, and the true theta, (stimuli, questions).

    The ratings have the columns item, annotator, question, answer and system. An item's id is "excerpt|system".
    """
    rng = np.random.default_rng(seed)
    system_count = len(SYSTEM_QUALITY)
    stimuli = [f"excerpt{number:02d}|{system}" for number in range(1, excerpt_count + 1) for system in SYSTEM_QUALITY]
    systems = np.tile(list(SYSTEM_QUALITY), excerpt_count)
    loadings = np.array(list(QUESTION_LOADINGS.values()))
    # The original is flawless on every excerpt and to every taste.
    is_degraded = (systems != REFERENCE)[:, None]
    excerpt_effect = rng.normal(0, EXCERPT_SD, excerpt_count).repeat(system_count)
    quality = excerpt_effect + rng.normal(0, INTERACTION_SD, len(stimuli)) + [SYSTEM_QUALITY[name] for name in systems]
    residuals = np.sqrt(1 - loadings**2) * rng.normal(size=(len(stimuli), len(loadings)))
    theta = np.where(is_degraded, quality[:, None] * loadings + residuals, SYSTEM_QUALITY[REFERENCE])

    tables = []
    for listener in LISTENERS:
        taste = np.tile(rng.normal(0, TASTE_SD, system_count), excerpt_count)[:, None] * is_degraded
        halo = rng.normal(0, HALO_SD, (len(stimuli), 1))
        severity = rng.normal(0, SEVERITY_SD)
        slope = rng.lognormal(np.log(RATING_SLOPE), 0.15, size=1)
        level_idx: Ints
        if listener == INATTENTIVE_LISTENER:
            level_idx = rng.integers(len(RATING_THRESHOLDS) + 1, size=theta.shape)
        else:
            level_idx = sample_graded_responses(theta + taste + halo - severity, slope, slope * RATING_THRESHOLDS, rng)
        answers = pd.DataFrame(1 + level_idx, columns=list(QUESTION_LOADINGS))
        tables.append(answers.assign(item=stimuli, system=systems, annotator=listener))
    ratings = pd.concat(tables).melt(["item", "system", "annotator"], var_name="question", value_name="answer")
    return ratings, pd.DataFrame(theta, stimuli, list(QUESTION_LOADINGS))


def simulate_preferences(repeat_count: int, seed: int) -> pd.DataFrame:
    """Return every listener's choices between all pairs of systems, `repeat_count` times each and in random order."""
    rng = np.random.default_rng(seed)
    tables = []
    for listener in LISTENERS:
        pairs = rng.permuted(list(combinations(SYSTEM_QUALITY, 2)) * repeat_count, axis=1)
        table = pd.DataFrame(pairs, columns=["item_a", "item_b"])
        difference = (table["item_b"].map(SYSTEM_QUALITY) - table["item_a"].map(SYSTEM_QUALITY)).to_numpy()
        slope = rng.lognormal(np.log(COMPARISON_SLOPE), 0.3, size=1)
        level_idx = sample_graded_responses(difference, slope, TIE_CUTPOINTS, rng)
        tables.append(table.assign(annotator=listener, preference=np.take(COMPARISON_ANSWERS, level_idx)))
    return pd.concat(tables, ignore_index=True)
