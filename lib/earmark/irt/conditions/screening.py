"""Post-screening of listeners: by the hidden reference where there is one, else by agreement with the others."""

import numpy as np
import pandas as pd

from earmark.annotations.table import Annotations

# ITU-R BS.1534 excludes a listener who rates the hidden reference under 90 of 100 in over 15% of the trials.
REFERENCE_THRESHOLD = 0.9
MAX_REFERENCE_FAILURE_RATE = 0.15
LOW_CORRELATION_RATIO = 0.5  # of the median listener's correlation
CORRELATION_Z = 2.33  # one-sided 1%, since every listener is tested
MIN_ANSWERS = 8  # fewer say too little about a listener
MIN_MEDIAN_CORRELATION = 0.3  # below this, the panel has no consensus to disagree with
MAX_CORRELATION = 1 - 1e-9
MIN_VARIANCE = 1e-12


def screen_listeners(answers: pd.DataFrame, ratings: Annotations, reference: str | None) -> pd.DataFrame:
    """Return a row per listener, over all questions. `answers` is `ratings.table` with `condition` and `value`."""
    table = _measure_agreement(answers)
    if reference is None:
        table["reference_failure_rate"] = np.nan
        reasons = _describe_disagreement(table)
    else:
        threshold = _get_reference_threshold(ratings)
        # On a question such as annoyance the reference is rightly rated low, so the rule does not apply.
        condition_mean = answers.groupby(["question", "condition"])["value"].transform("mean")
        is_high = condition_mean >= answers.groupby("question")["value"].transform("mean")
        trials = answers[(answers["condition"] == reference) & is_high]
        failure_rate = (trials["value"] < threshold).groupby(trials["annotator"]).mean().reindex(table.index)
        table["reference_failure_rate"] = failure_rate
        reasons = failure_rate[failure_rate > MAX_REFERENCE_FAILURE_RATE].map(
            lambda rate: f"Rated the hidden reference under {threshold:g} in {rate:.0%} of the trials."
        )
    table["screened"] = table.index.isin(reasons.index)
    table["reason"] = reasons.astype(str).reindex(table.index, fill_value="")
    return table.drop(columns=["compared_count", "is_constant"]).reset_index()


def _get_reference_threshold(ratings: Annotations) -> float:
    """Return 90% of the scale. A discrete scale rounds down to a level other than its lowest: 4 on 1 to 5."""
    levels = ratings.level_values
    threshold = levels[0] + REFERENCE_THRESHOLD * (levels[-1] - levels[0])
    return float(threshold if ratings.continuous else max(levels[levels <= threshold][-1], levels[1]))


def _measure_agreement(answers: pd.DataFrame) -> pd.DataFrame:
    """Compare each listener's answers with the other listeners' mean answer to the same items."""
    cells = answers.groupby(["annotator", "question", "item"])["value"].mean()
    by_item = cells.groupby(["question", "item"])
    others = (by_item.transform("sum") - cells) / (by_item.transform("size") - 1).replace(0, np.nan)
    pairs = pd.DataFrame({"own": cells, "others": others}).dropna()
    centered = pairs - pairs.groupby(["annotator", "question"]).transform("mean")
    variance = (centered**2).groupby("annotator").mean()
    covariance = (centered["own"] * centered["others"]).groupby("annotator").mean()
    table = pd.DataFrame(
        {
            "n": answers.groupby("annotator").size(),
            "bias": (pairs["own"] - pairs["others"]).groupby("annotator").mean(),
            "correlation": covariance / np.sqrt(variance.where(variance > MIN_VARIANCE).prod(axis=1, skipna=False)),
            "compared_count": pairs.groupby("annotator").size(),
        }
    )
    is_constant = (variance["own"] <= MIN_VARIANCE) & (variance["others"] > MIN_VARIANCE)
    return table.assign(is_constant=is_constant.reindex(table.index, fill_value=False))


def _describe_disagreement(table: pd.DataFrame) -> pd.Series:
    """Return a sentence for each listener who is constant, or whose correlation is clearly far below the median."""
    eligible = table[table["compared_count"] >= MIN_ANSWERS]
    correlation = eligible["correlation"].dropna().clip(-MAX_CORRELATION, MAX_CORRELATION)
    if correlation.empty or (median := correlation.median()) < MIN_MEDIAN_CORRELATION:
        return pd.Series(dtype=str)
    upper = np.tanh(
        np.arctanh(correlation) + CORRELATION_Z / np.sqrt(eligible["compared_count"][correlation.index] - 3)
    )
    reasons = {
        annotator: f"Correlates {value:.2f} with the other listeners, against a median of {median:.2f}."
        for annotator, value in correlation[upper < LOW_CORRELATION_RATIO * median].items()
    }
    constant = eligible.index[eligible["is_constant"]]
    return pd.Series(
        reasons | dict.fromkeys(constant, "Gave one answer to items on which the others varied."), dtype=str
    )
