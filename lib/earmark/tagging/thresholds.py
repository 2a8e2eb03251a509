"""Decision thresholds that maximize the pooled F-measure, which counts all clip-tag pairs together.

`truth` and `scores` have shape (clips, tags). NaN in `truth` is unknown and is skipped; a soft tag is present from
PRESENT upward. A tag is assigned where its score is at least the threshold.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.metrics import precision_recall_curve

from earmark.utils.arrays import Floats, Mask

PRESENT = 0.5
MIN_POSITIVES_FOR_OWN_THRESHOLD = 10  # with fewer, a tag's own threshold is noisier than the shared one
ROUNDING_MARGIN = 1e-9  # keeps the lowest score above the threshold when it is recomputed
MAX_CALIBRATED_THRESHOLD = 0.5  # the best threshold of calibrated probabilities is F / 2
MIN_AUC_Z_SCORE = 2.33  # a tag is learned if its held-out AUC exceeds 1/2 at the 1% level
MAX_UNLEARNED_SHARE = 0.6  # of the held-out clips; an unlearned tag that more would get needs a higher threshold
UNLEARNED_MARGIN = 0.02  # that threshold lies this far above the tag's typical probability
MAX_UNLEARNED_THRESHOLD = 0.85  # a tag that nearly every clip has is still assigned


def compute_pooled_prf(truth: ArrayLike, assigned: ArrayLike) -> tuple[float, float, float]:
    """Return precision, recall and F over all known pairs. Each is 0 where its denominator is."""
    present, assigned = _select_known(truth, assigned)
    assigned = assigned >= PRESENT
    true_positives = int((present & assigned).sum())
    assigned_count = int(assigned.sum())
    present_count = int(present.sum())
    return (
        true_positives / max(assigned_count, 1),
        true_positives / max(present_count, 1),
        2 * true_positives / max(assigned_count + present_count, 1),
    )


def choose_pooled_threshold(truth: ArrayLike, scores: ArrayLike) -> float:
    """Return the threshold with the highest pooled F, midway to the next lower score; inf if no tag is present."""
    present, scores = _select_known(truth, scores)
    if not present.any():
        return np.inf
    precision, recall, levels = _compute_descending_curve(present, scores)
    f_measure = 2 * precision * recall / np.maximum(precision + recall, np.finfo(float).tiny)
    best = int(f_measure.argmax())
    return float(levels[best : best + 2].mean())


def choose_thresholds(truth: Floats, scores: Floats, *, per_tag: bool = False) -> Floats:
    """Return a threshold per tag, shape (tags,). They are all equal, except for frequent tags when `per_tag` is set."""
    thresholds = np.full(truth.shape[1], choose_pooled_threshold(truth, scores))
    # One more assignment raises the pooled F exactly when its probability of being right exceeds F / 2.
    break_even = compute_pooled_prf(truth, scores >= thresholds)[2] / 2
    frequent = (truth >= PRESENT).sum(axis=0) >= MIN_POSITIVES_FOR_OWN_THRESHOLD
    for tag in np.flatnonzero(per_tag & frequent):
        precision, recall, levels = _compute_descending_curve(*_select_known(truth[:, tag], scores[:, tag]))
        gain = np.divide(recall * (precision - break_even), precision, out=np.zeros_like(recall), where=precision > 0)
        if gain.max() > 0:
            levels = np.r_[levels, levels[-1] - ROUNDING_MARGIN]
            thresholds[tag] = levels[gain.argmax() : gain.argmax() + 2].mean()
    return thresholds


def choose_calibrated_thresholds(truth: Floats, probabilities: Floats, *, exclusive: bool) -> Floats:
    """Return a threshold per tag for held-out calibrated `probabilities`, shape (tags,).

    Learned tags share one threshold, which is 0 for classes, where only the likeliest is assigned. The pooled F alone
    would assign a frequent tag that was not learned to every clip, so such a tag gets a higher threshold.
    """
    shared = 0.0 if exclusive else min(choose_pooled_threshold(truth, probabilities), MAX_CALIBRATED_THRESHOLD)
    frequencies = np.nansum(truth, axis=0) / np.maximum((~np.isnan(truth)).sum(axis=0), 1)
    typical = np.maximum(frequencies, np.median(probabilities, axis=0))
    raised = np.clip(typical + UNLEARNED_MARGIN, shared, MAX_UNLEARNED_THRESHOLD)
    assigned = probabilities == probabilities.max(axis=1, keepdims=True) if exclusive else probabilities >= shared
    aucs, standard_errors = compute_aucs(truth, probabilities)
    is_unlearned = aucs < 0.5 + MIN_AUC_Z_SCORE * standard_errors
    return np.where(is_unlearned & (assigned.mean(axis=0) > MAX_UNLEARNED_SHARE), raised, shared)


def compute_aucs(truth: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Return each tag's AUC, and its standard error under chance. The AUC is 1/2 without positives or negatives."""
    ranks = rankdata(np.where(np.isnan(truth), np.inf, scores), axis=0)
    present = truth >= PRESENT
    positive_counts = present.sum(axis=0)
    known_counts = (~np.isnan(truth)).sum(axis=0)
    pair_counts = np.maximum(positive_counts * (known_counts - positive_counts), 1)
    excess_ranks = (ranks * present).sum(axis=0) - positive_counts * (known_counts + 1) / 2
    return 0.5 + excess_ranks / pair_counts, np.sqrt((known_counts + 1) / (12 * pair_counts))


def _compute_descending_curve(present: Mask, scores: Floats) -> tuple[Floats, Floats, Floats]:
    """Return precision, recall and threshold at each distinct score, highest score first."""
    precision, recall, levels = precision_recall_curve(present, scores)
    return precision[-2::-1], recall[-2::-1], levels[::-1]


def _select_known(truth: ArrayLike, values: ArrayLike) -> tuple[Mask, Floats]:
    """Return, flattened over the known pairs, whether the tag is present and the entry of `values`."""
    truth = np.asarray(truth, float)
    known = ~np.isnan(truth)
    return truth[known] >= PRESENT, np.asarray(values, float)[known]
