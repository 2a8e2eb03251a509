"""Paired differences between methods, with bootstrap intervals."""

import numpy as np
import pandas as pd
from scipy.stats import bootstrap

RESAMPLE_COUNT = 2000
RESAMPLES_PER_BATCH = 100  # bounds the memory for many items


def compute_paired_differences(results: pd.DataFrame, reference: str, seed: int = 0) -> pd.DataFrame:
    """Return a row per `method`: its mean `value`, and its `gap` to the reference from `lower` to `upper` (95%).

    Args:
        results: a column per method, indexed by item. An item's rows are averaged first, since they are dependent.
        reference: the column that is subtracted.
        seed: of the bootstrap over items.
    """
    item_means = results.groupby(level=0).mean()
    rows = [
        (method, values.mean(), *bootstrap_mean(values - item_means[reference], seed))
        for method, values in item_means.items()
    ]
    return pd.DataFrame(rows, columns=["method", "value", "gap", "lower", "upper"])


def bootstrap_mean(values: pd.Series, seed: int = 0) -> tuple[float, float, float]:
    """Return the mean of the `values` that are not NaN and its 95% percentile interval, which needs two of them."""
    sample = values.dropna().to_numpy(float)
    if len(sample) < 2:
        return float(values.mean()), np.nan, np.nan
    interval = bootstrap(
        (sample,), np.mean, n_resamples=RESAMPLE_COUNT, batch=RESAMPLES_PER_BATCH, method="percentile", rng=seed
    ).confidence_interval
    return float(sample.mean()), float(interval.low), float(interval.high)
