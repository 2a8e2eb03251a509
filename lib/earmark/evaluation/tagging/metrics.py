"""Metrics of a tagger's scores, on scikit-learn's where they accept unknown cells and soft labels.

`truth`, `scores` and `assigned` have shape (clips, tags). NaN in `truth` is unknown and is ignored. A soft truth counts
as positive from `PRESENT` upward, except in the Brier score and the log loss, which take it as it is.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.metrics import mean_squared_error

from earmark.tagging.thresholds import PRESENT, choose_pooled_threshold, compute_pooled_prf
from earmark.utils.arrays import Floats

MIN_PROBABILITY = 1e-12  # bounds the log loss of a score of exactly 0 or 1


def compute_best_prf(truth: ArrayLike, scores: ArrayLike) -> tuple[float, float, float]:
    """Return the micro-averaged precision, recall and F at the threshold that maximises F.

    The result is optimistic on test clips, since they choose the threshold. Of equal thresholds the highest is used.
    """
    return compute_pooled_prf(truth, np.asarray(scores) >= choose_pooled_threshold(truth, scores))


def compute_best_f(truth: ArrayLike, scores: ArrayLike) -> float:
    """Return the F of `compute_best_prf`."""
    return compute_best_prf(truth, scores)[2]


def count_f_terms(truth: ArrayLike, assigned: ArrayLike, axis: int) -> tuple[Floats, Floats]:
    """Return F's numerator, 2 TP, and its denominator, 2 TP + FP + FN, for each tag (`axis` 0) or clip (`axis` 1)."""
    truth = np.asarray(truth, float)
    is_positive = truth >= PRESENT
    is_assigned = np.asarray(assigned, bool) & ~np.isnan(truth)
    return 2 * (is_positive & is_assigned).sum(axis), is_positive.sum(axis) + is_assigned.sum(axis)


def compute_mean_f(truth: ArrayLike, assigned: ArrayLike, axis: int) -> float:
    """Average F over the tags (`axis` 0) or clips (`axis` 1) that have a positive or an assigned cell."""
    numerators, denominators = count_f_terms(truth, assigned, axis)
    is_defined = denominators > 0
    return float(np.mean(numerators[is_defined] / denominators[is_defined])) if is_defined.any() else np.nan


def compute_ranking_metrics(truth: ArrayLike, scores: ArrayLike, *, k: int = 10) -> pd.DataFrame:
    """Return each tag's average precision, ROC AUC and precision at `k`, or NaN if the tag has only one class.

    The first two equal scikit-learn's, which need a call per tag and are too slow for hundreds of tags. Precision at
    `k` is averaged over the possible orders of tied clips.
    """
    tag_names = getattr(truth, "columns", None)
    truth = np.asarray(truth, float)
    is_positive = truth >= PRESENT
    positive_count = is_positive.sum(axis=0)
    negative_count = (truth < PRESENT).sum(axis=0)

    sort_keys = np.where(np.isnan(truth), np.inf, -np.asarray(scores, float))  # unknown cells rank last
    first_rank = rankdata(sort_keys, "min", axis=0)
    last_rank = rankdata(sort_keys, "max", axis=0)
    true_positives = rankdata(np.where(is_positive, sort_keys, np.inf), "max", axis=0)

    precision_sum = np.sum(true_positives / last_rank, axis=0, where=is_positive)
    # The Mann-Whitney statistic: pairs in which a negative clip outranks a positive one, ties counting half.
    rank_sum = np.sum((first_rank + last_rank) / 2, axis=0, where=is_positive)
    inversion_count = rank_sum - positive_count * (positive_count + 1) / 2
    top_k_probability = np.clip((k - first_rank + 1) / (last_rank - first_rank + 1), 0, 1)
    top_k_hits = np.sum(top_k_probability, axis=0, where=is_positive)

    positive_count = np.where((positive_count > 0) & (negative_count > 0), positive_count, np.nan)
    metrics = {
        "average precision": precision_sum / positive_count,
        "AUC": 1 - inversion_count / (positive_count * negative_count),
        f"precision at {k}": top_k_hits / np.minimum(k, positive_count + negative_count),
    }
    return pd.DataFrame(metrics, index=tag_names)


def compute_top_tag_accuracy(truth: ArrayLike, scores: ArrayLike) -> float:
    """Return the fraction of clips whose highest-scoring tag is positive: plain accuracy when the tags are classes."""
    truth = np.asarray(truth, float)
    top_truth = truth[np.arange(len(truth)), np.asarray(scores).argmax(axis=1)]
    top_truth = top_truth[~np.isnan(top_truth)]
    return float(np.mean(top_truth >= PRESENT)) if len(top_truth) else np.nan


def compute_brier_score(truth: ArrayLike, probabilities: ArrayLike) -> float:
    """Return the mean squared error of `probabilities` per clip-tag pair."""
    return float(mean_squared_error(*select_known_cells(truth, probabilities)))


def compute_log_loss(truth: ArrayLike, probabilities: ArrayLike) -> float:
    """Return the mean cross-entropy per clip-tag pair, in nats. scikit-learn's refuses a soft truth."""
    known_truth, known_probabilities = select_known_cells(truth, probabilities)
    clipped = known_probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return float(-np.mean(known_truth * np.log(clipped) + (1 - known_truth) * np.log1p(-clipped)))


def select_known_cells(truth: ArrayLike, values: ArrayLike) -> tuple[Floats, Floats]:
    """Flatten `truth` and `values` to the cells in which `truth` is not NaN."""
    truth = np.asarray(truth, float)
    is_known = ~np.isnan(truth)
    return truth[is_known], np.asarray(values, float)[is_known]
