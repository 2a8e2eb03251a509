"""Which annotators are worth a second look, and why. A flag needs evidence, so someone with few answers gets none."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from earmark.irt.question_fit import QuestionFit
from earmark.utils.arrays import Floats, Mask

VAGUE_SLOPE_RATIO = 0.5  # of the median slope
LOW_ACCURACY_RATIO = 0.7  # of the median accuracy
MIN_SEVERITY = 0.5  # in SDs of the answers, beyond the sampling error
SEVERITY_Z = 1.645  # one-sided 5%
MIN_ANSWER_SD = 0.3  # in levels; on a rare tag a tiny SD would flag everyone who ticks

# Each flag's sentence, formatted with the annotator's own figures.
EVIDENCE = {
    "constant": "Gave one answer all {n:.0f} times, on items where the others varied. These answers are ignored.",
    "often misses it": "Names the class {value:.0%} of the times it is true ({lower:.0%} to {upper:.0%}); "
    "the median annotator, {median:.0%}.",
    "reversed": "Slope {value:.2f} ({lower:.2f} to {upper:.2f}): their answers fall as the items' scores rise.",
    "vague": "Slope {value:.2f} ({lower:.2f} to {upper:.2f}), against a median of {median:.2f}.",
    "strict": "Would answer {usual:.2f} on average over all items, against a median of {usual_median:.2f}.",
    "generous": "Would answer {usual:.2f} on average over all items, against a median of {usual_median:.2f}.",
}


def flag_annotators(fit: QuestionFit) -> dict[str, NDArray[np.object_]]:
    """Return the columns `flag` and `evidence`, (annotators, outputs): the first reason that holds, or empty text."""
    data = fit.data
    columns = {name: values.reshape(len(values), -1) for name, values in fit.summary.annotator_columns.items()}
    name = "accuracy" if fit.is_nominal else "slope"
    figures: dict[str, Any] = {
        "n": np.bincount(data.annotator_idx)[:, None],
        "value": columns[name],
        "lower": columns[f"{name}_lower"],
        "upper": columns[f"{name}_upper"],
        "median": np.median(np.abs(columns[name][~data.is_ignored]), axis=0),
    }
    reasons: dict[str, Mask] = {"constant": data.is_ignored[:, None]}
    if fit.is_nominal:
        # Among camps the model follows one, and the other's disagreement is no fault.
        is_low = figures["upper"] < LOW_ACCURACY_RATIO * figures["median"]
        reasons["often misses it"] = is_low & (data.camp_idx is None)
    else:
        usual_answer = columns["usual_answer"]
        figures |= {"usual": usual_answer, "usual_median": np.median(usual_answer[~data.is_ignored])}
        severity = _compute_severity_ratio(fit)[:, None]
        reasons["reversed"] = figures["upper"] < 0
        reasons["vague"] = figures["upper"] < VAGUE_SLOPE_RATIO * figures["median"]
        reasons["strict"] = severity > 1
        reasons["generous"] = severity < -1
    flag = np.select(list(reasons.values()), list(reasons), "").astype(object)
    evidence = np.full(flag.shape, "", object)
    for index in zip(*np.nonzero(flag), strict=True):
        own_figures = {key: np.broadcast_to(values, flag.shape)[index] for key, values in figures.items()}
        evidence[index] = EVIDENCE[flag[index]].format(**own_figures)
    return {"flag": flag, "evidence": evidence}


def _compute_severity_ratio(fit: QuestionFit) -> Floats:
    """Return how far each annotator lies below the median, as a multiple of the margin that earns a flag.

    Each is measured by their mean level had they answered every item, so that a hard batch does not look strict.
    """
    data = fit.data
    mean_level = np.arange(data.level_count) @ fit.response_probabilities @ fit.item_posterior.mean(axis=0)
    answer_sd = max(data.level_idx[data.answer_weight > 0].std(), MIN_ANSWER_SD)
    margin = answer_sd * (MIN_SEVERITY + SEVERITY_Z / np.sqrt(np.maximum(data.level_counts.sum(axis=1), 1)))
    return np.asarray((np.median(mean_level[~data.is_ignored]) - mean_level) / margin)
