"""Event-based precision, recall and F of detected sound events."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching


def compute_event_metrics(truth: pd.DataFrame, detected: pd.DataFrame, *, min_overlap: float = 0.3) -> pd.Series:
    """Match detected events one to one with true events, and return the pooled `precision`, `recall` and `F`.

    Args:
        truth, detected: A row per event: `file`, `tag`, `start_time` and `end_time` in seconds. Files and tags are
            compared as text.
        min_overlap: The smallest intersection over union at which two events of one file and tag can match.
    """
    detected_rows = _group_intervals(detected)
    match_count = 0
    for key, true_intervals in _group_intervals(truth).items():
        if key not in detected_rows:
            continue
        true_starts, true_ends = true_intervals.T[:, :, None]
        starts, ends = detected_rows[key].T
        intersection = np.minimum(true_ends, ends) - np.maximum(true_starts, starts)
        union = np.maximum(true_ends, ends) - np.minimum(true_starts, starts)
        can_match = csr_array(intersection >= min_overlap * union)
        match_count += int((maximum_bipartite_matching(can_match) >= 0).sum())
    return pd.Series(
        {
            "precision": match_count / max(len(detected), 1),
            "recall": match_count / max(len(truth), 1),
            "F": 2 * match_count / max(len(truth) + len(detected), 1),
        }
    )


def _group_intervals(events: pd.DataFrame) -> dict[tuple[str, str], np.ndarray]:
    """Return an array of shape (events, 2) for each file and tag."""
    groups = events.groupby([events["file"].map(str), events["tag"].map(str)])
    return {key: rows[["start_time", "end_time"]].to_numpy(float) for key, rows in groups}
