"""Example queries for demonstrating search by tags."""

from typing import Any

import numpy as np
import pandas as pd

MIN_PAIR_FREQUENCY = 0.02  # a rarer pair of tags may be a coincidence
MIN_COVARIANCE = 1e-9  # above rounding error


def choose_example_query(assigned: pd.DataFrame) -> list[Any]:
    """Return the two tags with the largest positive covariance, or else the one whose frequency is nearest to 0.5.

    `assigned` is a boolean table of shape (clips, tags).
    """
    values = assigned.to_numpy(float)
    frequencies = values.mean(axis=0)
    pair_frequencies = values.T @ values / len(values)
    covariances = np.triu(pair_frequencies - np.outer(frequencies, frequencies), 1)
    covariances[pair_frequencies < MIN_PAIR_FREQUENCY] = 0
    if covariances.max() < MIN_COVARIANCE:
        return [assigned.columns[np.abs(frequencies - 0.5).argmin()]]
    first, second = np.unravel_index(covariances.argmax(), covariances.shape)
    return [assigned.columns[first], assigned.columns[second]]
