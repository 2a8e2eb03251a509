"""Posterior predictive checks: let the fitted annotators answer about new items, and compare with the real table."""

import numpy as np
import pandas as pd

from earmark.irt.posterior_draws import sample_categorical
from earmark.irt.question_fit import QuestionFit
from earmark.utils.arrays import Floats, Ints

MAX_DISTANCE = 5  # in levels; pairs of answers that are further apart are counted together


def check_posterior_predictive(fit: QuestionFit, *, replica_count: int = 100, seed: int = 0) -> pd.DataFrame:
    """Return `statistic`, `bin`, the `observed` share, and the `lower` and `upper` ends of 90% of the replicas.

    The statistic "level" is the share of answers at each level. "distance" is the share of pairs of two annotators'
    answers to one item that are so many levels apart; for classes, the same or different. Items get new latent states
    from their prior: had they kept their fitted ones, almost any model would pass.

    Args:
        fit: an entry of `Fit.questions`.
        replica_count: the number of simulated tables, each from its own posterior draw.
        seed: of the simulation.
    """
    data = fit.data
    rng = np.random.default_rng(seed)
    replicas = []
    for _, prior, responses in fit.iterate_conditionals(replica_count):
        state_idx = sample_categorical(prior, np.arange(len(data.items)), rng)[data.item_idx]
        level_idx = sample_categorical(responses[data.annotator_idx, :, state_idx], np.arange(len(state_idx)), rng)
        replicas.append(np.concatenate(_compute_statistics(fit, level_idx)))
    level_shares, distance_shares = _compute_statistics(fit, data.level_idx)
    lower, upper = np.quantile(replicas, [0.05, 0.95], axis=0)
    return pd.DataFrame(
        {
            "statistic": ["level"] * len(level_shares) + ["distance"] * len(distance_shares),
            "bin": [*range(len(level_shares)), *range(len(distance_shares))],
            "observed": np.concatenate([level_shares, distance_shares]),
            "lower": lower,
            "upper": upper,
        }
    )


def _compute_statistics(fit: QuestionFit, level_idx: Ints) -> tuple[Floats, Floats]:
    """Return the shares of the levels and of the distances, from one trial per item and annotator."""
    data = fit.data
    # Trials are sorted by level within a cell, so the one that is used rotates from cell to cell.
    trial_count = np.bincount(data.cell_idx)
    answer_idx = np.cumsum(trial_count) - trial_count + np.arange(len(trial_count)) % trial_count
    flat_idx = data.item_idx[answer_idx] * data.level_count + level_idx[answer_idx]
    votes = np.bincount(flat_idx, minlength=len(data.items) * data.level_count).reshape(-1, data.level_count)
    level_counts = votes.sum(axis=0)
    pair_counts = votes.T.astype(float) @ votes - np.diag(level_counts)
    levels = np.arange(data.level_count)
    distance = np.abs(levels[:, None] - levels).clip(0, 1 if fit.is_nominal else MAX_DISTANCE)
    distance_counts = np.bincount(distance.ravel(), pair_counts.ravel())
    return level_counts / level_counts.sum(), distance_counts / max(distance_counts.sum(), 1)
