"""Simulated annotators who answer by the graded response model, each with their own slope and thresholds."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from earmark.annotations.table import Annotations
from earmark.utils.arrays import Floats, Ints

# The median discrimination of the simulated annotators, in logits per SD of theta.
TAG_SLOPE = 2.6
RATING_SLOPE = 2.2
THRESHOLD_SCALE = 1.7  # widens equal-frequency thresholds, since people rarely use the ends of a scale


def sample_graded_responses(theta: Floats, slope: Floats, cutpoints: Floats, rng: np.random.Generator) -> Ints:
    """Sample level indices from 0, with P(answer > k) = sigmoid(slope * theta - cutpoints[..., k]).

    `theta` and `slope` broadcast to the shape of the result. `cutpoints` adds an axis of levels - 1 sorted values.
    """
    logits = slope * theta
    latent_response = logits + rng.logistic(size=logits.shape)
    return np.asarray((latent_response[..., None] > cutpoints).sum(axis=-1))


def simulate_tags(
    theta: pd.DataFrame, panels: list[list[str]], *, prevalence: pd.Series | float, seed: int = 0
) -> Annotations:
    """Simulate yes/no answers.

    Args:
        theta: True scores on a standard normal scale, (items, tags).
        panels: The annotator ids of each panel. The items are split into equal consecutive blocks, one per panel.
        prevalence: The share of items to which each tag applies. Annotators' thresholds scatter around its quantile.
        seed: Of the annotators' parameters and answers.
    """
    rng = np.random.default_rng(seed)
    true_threshold = -ndtri(pd.Series(prevalence, index=theta.columns).to_numpy(dtype=float))
    tables = []
    for panel, rows in zip(panels, np.array_split(np.arange(len(theta)), len(panels)), strict=True):
        for annotator in panel:
            slope = rng.lognormal(np.log(TAG_SLOPE) + rng.normal(0, 0.25), 0.2, len(true_threshold))
            threshold = true_threshold + rng.normal(0, 0.3) + rng.normal(0, 0.25, len(true_threshold))
            answers = sample_graded_responses(theta.iloc[rows].to_numpy(), slope, (slope * threshold)[:, None], rng)
            tables.append(_make_long_table(theta.iloc[rows], annotator, answers))
    return Annotations(pd.concat(tables, ignore_index=True), "tag", (0, 1))


def simulate_ratings(theta: pd.DataFrame, annotators: list[str], *, levels: int = 7, seed: int = 0) -> Annotations:
    """Simulate every annotator's rating of every item.

    Args:
        theta: True scores on a standard normal scale, (items, questions).
        annotators: Their ids.
        levels: The ratings run from 1 to this.
        seed: Of the annotators' parameters and answers.
    """
    rng = np.random.default_rng(seed)
    question_count = theta.shape[1]
    tables = []
    for annotator in annotators:
        slope = rng.lognormal(np.log(RATING_SLOPE) + rng.normal(0, 0.3), 0.15, question_count)
        base_thresholds = ndtri(np.arange(1, levels) / levels) * rng.lognormal(np.log(THRESHOLD_SCALE), 0.2)
        severity = rng.normal(0, 0.45) + rng.normal(0, 0.15, (question_count, 1))
        thresholds = np.sort(severity + base_thresholds + rng.normal(0, 0.1, (question_count, levels - 1)))
        ratings = 1 + sample_graded_responses(theta.to_numpy(), slope, slope[:, None] * thresholds, rng)
        tables.append(_make_long_table(theta, annotator, ratings))
    return Annotations(pd.concat(tables, ignore_index=True), "rating", tuple(range(1, levels + 1)))


def _make_long_table(theta: pd.DataFrame, annotator: str, answers: Ints) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "item": theta.index.astype(str).repeat(theta.shape[1]),
            "annotator": annotator,
            "question": np.tile(theta.columns.astype(str), len(theta)),
            "answer": answers.ravel(),
        }
    )
