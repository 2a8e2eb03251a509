"""Restore to the scores of a slider what cutting its answers into bins removed."""

import pandas as pd

from earmark.annotations.table import Annotations


def add_binning_residuals(scores: pd.DataFrame, exact: Annotations, binned: Annotations) -> pd.DataFrame:
    """Return `scores` with `expected` and its interval moved by each item's mean distance from its answers' bins.

    To first order a score follows its answers by its reliability, the share of theta's variance that they removed.
    """
    residual = exact.level_values[exact.level_idx] - binned.level_values[binned.level_idx]
    by_annotator = exact.table.assign(residual=residual).groupby(["item", "question", "annotator"])["residual"].mean()
    mean_residual = scores.join(by_annotator.groupby(["item", "question"]).mean(), on=["item", "question"])["residual"]
    shift = mean_residual.fillna(0) * (1 - scores["sd"] ** 2).clip(lower=0)
    low, high = exact.level_values[[0, -1]]
    columns = ["expected", "expected_lower", "expected_upper"]
    return scores.assign(**{name: (scores[name] + shift).clip(low, high) for name in columns})
