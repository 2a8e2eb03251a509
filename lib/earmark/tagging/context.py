"""Temporal context for a tagger trained on timed labels: a linear filter over the scores of a recording's windows.

A window's new score combines its own, the mean scores around it, and the mean over the recording. The first two smooth
tags that last long. The last removes what a whole recording adds to a score, such as the production style of a song.
The weights are fitted per tag to held-out scores, so a term that does not help gets none.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from earmark.tagging.settings import MIN_TAGGED_GROUPS
from earmark.tagging.training_set import TrainingSet
from earmark.utils.arrays import Floats

CONTEXT_RADII = (1.0, 4.0)  # in window lengths
PRIOR_WINDOWS = 20  # the weights are shrunk toward "no context" as if by this many windows


@dataclass(frozen=True)
class ContextFilter:
    """A fitted filter.

    Attributes:
        weights: Shape (terms, tags), for the own score, the mean within each radius, and the recording's mean.
        radii: In seconds.
        mean_bounds: Shape (2, tags), the range of the training recordings' means. A recording in which a tag never
            or always applies lies beyond it, and only the part within the range is taken for style.
        full_seconds: The mean of a recording shorter than this counts proportionally less.
    """

    weights: Floats
    radii: Floats
    mean_bounds: Floats
    full_seconds: float

    def apply(self, scores: Floats, center_times: Floats) -> Floats:
        """Filter one recording's `scores`, of shape (windows, tags), whose `center_times` ascend."""
        share = min(float(np.ptp(center_times)) / self.full_seconds, 1)
        recording_mean = share * scores.mean(axis=0).clip(*self.mean_bounds)
        terms = _compute_terms(scores, center_times, self.radii, recording_mean)
        return np.asarray(np.einsum("kwt,kt->wt", terms, self.weights))


def fit_context_filter(
    training_set: TrainingSet, scores: Floats, intervals: pd.DataFrame
) -> tuple[ContextFilter, Floats]:
    """Return the filter and the filtered held-out `scores`, of shape (windows, tags).

    `training_set` holds tagged windows only, and its `row_indices` refer to `intervals`.
    """
    intervals = intervals.iloc[training_set.row_indices]
    center_times = intervals[["start_time", "end_time"]].mean(axis=1).to_numpy()
    radii = (intervals["end_time"] - intervals["start_time"]).median() * np.array(CONTEXT_RADII)
    recordings = [rows[center_times[rows].argsort()] for rows in intervals.groupby("recording").indices.values()]
    means = np.array([scores[rows].mean(axis=0) for rows in recordings])
    if len(recordings) < MIN_TAGGED_GROUPS:
        means[:] = 0  # no whole recording was held out
    terms = np.empty((len(radii) + 2, *scores.shape))
    for rows, mean in zip(recordings, means, strict=True):
        terms[:, rows] = _compute_terms(scores[rows], center_times[rows], radii, mean)
    residuals = training_set.y - training_set.frequencies - scores
    grams = np.einsum("kwt,lwt,wt->tkl", terms, terms, training_set.weights)
    grams += (PRIOR_WINDOWS * scores.var(axis=0) + 1e-9)[:, None, None] * np.eye(len(terms))
    moments = np.einsum("kwt,wt->tk", terms, training_set.weights * residuals)
    weights = np.linalg.solve(grams, moments[..., None])[..., 0].T
    weights[0] += 1
    full_seconds = max(min(float(np.ptp(center_times[rows])) for rows in recordings), float(radii[-1]))
    context_filter = ContextFilter(weights, radii, np.array([means.min(axis=0), means.max(axis=0)]), full_seconds)
    return context_filter, np.einsum("kwt,kt->wt", terms, weights)


def _compute_terms(scores: Floats, center_times: Floats, radii: Floats, recording_mean: Floats) -> Floats:
    """Return the terms of one recording, shape (terms, windows, tags)."""
    cumulative = np.cumulative_sum(scores, axis=0, include_initial=True)
    local_means = []
    for radius in radii:
        starts = np.searchsorted(center_times, center_times - radius)
        stops = np.searchsorted(center_times, center_times + radius, side="right")
        local_means.append((cumulative[stops] - cumulative[starts]) / (stops - starts)[:, None])
    return np.array([scores, *local_means, np.broadcast_to(recording_mean, scores.shape)])
