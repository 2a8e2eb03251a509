"""The result tables of one question, from its fitted model."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from earmark.irt.conditions.mixed_model import ITEM_FACTORS, ConditionModel
from earmark.utils.arrays import Floats

NORMAL_GRID = np.linspace(-8, 8, 161)  # for the integral over the smallest of the normal variables
MAX_CRITICAL_Z = 10.0
PRECISION_LISTENER_COUNTS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 75, 100)
PRECISION_PANEL_MULTIPLES = (0.5, 1, 2, 4)


def build_scores(
    model: ConditionModel, answers: pd.DataFrame, limits: Floats, is_binary: bool, interval_probability: float
) -> pd.DataFrame:
    """Return a row per condition. `limits` are the two ends of the scale, and a binary one gets Wilson intervals."""
    scores = answers.groupby("condition")["value"].agg(n="size", mean="mean").reset_index()
    parts, degrees_of_freedom = model.compute_errors(np.arange(len(scores)))
    standard_error = np.sqrt(parts.sum(axis=0))
    half_width = stdtrit(degrees_of_freedom, (1 + interval_probability) / 2) * standard_error
    expected = model.means.clip(*limits)
    center = expected
    if is_binary:
        ratio = (half_width / model.scale) ** 2  # the squared critical value over the effective sample size
        center = (expected + ratio / 2) / (1 + ratio)
        half_width = np.sqrt(ratio * expected * (1 - expected) + ratio**2 / 4) / (1 + ratio)
    return scores.assign(
        expected=expected,
        lower=(center - half_width).clip(limits[0], expected),
        upper=(center + half_width).clip(expected, limits[1]),
        standard_error=standard_error,
    )


def build_contrasts(model: ConditionModel, scores: pd.DataFrame, interval_probability: float) -> pd.DataFrame:
    """Return a row per pair of conditions, with Tukey-Kramer intervals that hold for all pairs together.

    The normal critical value is converted to the t value with the same tail, at each pair's degrees of freedom.
    """
    count = len(scores)
    first_idx, second_idx = np.triu_indices(count, 1)
    parts, degrees_of_freedom = model.compute_errors(first_idx, second_idx)
    standard_error = np.sqrt(parts.sum(axis=0))
    expected = scores["expected"].to_numpy()
    difference = expected[first_idx] - expected[second_idx]
    critical_z = brentq(lambda z: _compute_range_cdf(np.array([z]), count)[0] - interval_probability, 0, MAX_CRITICAL_Z)
    half_width = stdtrit(degrees_of_freedom, ndtr(critical_z)) * standard_error
    equivalent_z = -ndtri(stdtr(degrees_of_freedom, -np.abs(difference) / standard_error))
    names = scores["condition"].to_numpy()
    return pd.DataFrame(
        {
            "first": names[first_idx],
            "second": names[second_idx],
            "difference": difference,
            "lower": difference - half_width,
            "upper": difference + half_width,
            "p_value": (1 - _compute_range_cdf(equivalent_z, count)).clip(0, 1),
            "significant": np.abs(difference) > half_width,
        }
    )


def _compute_range_cdf(z: Floats, count: int) -> Floats:
    """Return P(no two of `count` standard normal variables differ by more than `z` standard errors)."""
    density = np.exp(-(NORMAL_GRID**2) / 2)
    within_range = ndtr(NORMAL_GRID + np.sqrt(2) * z[:, None]) - ndtr(NORMAL_GRID)
    return np.asarray(count * within_range ** (count - 1) @ density / density.sum())


def build_variance_components(model: ConditionModel) -> pd.DataFrame:
    """Return a row per random factor, with its share of the variance within a condition."""
    variance = model.pooled_variances
    table = pd.DataFrame(
        {"component": model.factors, "variance": variance, "sd": np.sqrt(variance), "share": variance / variance.sum()}
    )
    return table.sort_values("variance", ascending=False)


def build_reliability(model: ConditionModel, cells: pd.DataFrame) -> pd.DataFrame:
    """Return one row: the share of true variance among the conditions' scores, and among the items' mean answers."""
    parts, _ = model.compute_errors(*np.triu_indices(len(model.means), 1))
    error_variance = parts.sum(axis=0).mean() / 2
    condition_variance = max(float(model.means.var(ddof=1) - error_variance), 0.0)
    is_item_factor = np.isin(model.factors, ITEM_FACTORS)
    item_variance = condition_variance + model.pooled_variances[is_item_factor].sum()
    item_error_variance = model.pooled_variances[~is_item_factor].sum() * (1 / cells["item"].value_counts()).mean()
    row = {
        "listener_count": cells["annotator"].nunique(),
        "condition_reliability": condition_variance / (condition_variance + error_variance),
        "item_reliability": item_variance / (item_variance + item_error_variance),
    }
    return pd.DataFrame([row])


def build_precision(
    model: ConditionModel, scores: pd.DataFrame, contrasts: pd.DataFrame, listener_count: int
) -> pd.DataFrame:
    """Return the mean half-widths for other panel sizes, with the same items and the same work per listener."""
    multiples = np.ceil(listener_count * np.array(PRECISION_PANEL_MULTIPLES)).astype(int)
    counts = np.union1d(PRECISION_LISTENER_COUNTS, multiples[multiples > 1])
    multiplier = np.where(np.isin(model.factors, ITEM_FACTORS), 1, listener_count / counts[:, None])
    table = pd.DataFrame({"listener_count": counts})
    for column, intervals, (parts, _) in (
        ("score_half_width", scores, model.compute_errors(np.arange(len(scores)))),
        ("difference_half_width", contrasts, model.compute_errors(*np.triu_indices(len(scores), 1))),
    ):
        half_width = (intervals["upper"] - intervals["lower"]).to_numpy() / 2
        table[column] = (half_width * np.sqrt(multiplier @ parts / parts.sum(axis=0))).mean(axis=1)
    return table
