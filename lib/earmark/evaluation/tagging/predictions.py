"""A method's predictions for test clips, their metrics, and paired comparisons of methods."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import bootstrap
from sklearn.metrics import precision_recall_curve

from earmark.evaluation.tagging import metrics
from earmark.tagging.thresholds import PRESENT, compute_pooled_prf
from earmark.utils.arrays import Floats, Ints, Mask
from earmark.utils.validation import InputError

RESAMPLE_COUNT = 2000
RESAMPLE_BATCH_SIZE = 100  # bounds the bootstrap's memory
MIN_CLEAR_GAIN = 0.005  # two methods that nearly always agree can differ significantly, yet negligibly


@dataclass(frozen=True)
class Predictions:
    """A method's output for the test clips of one or more splits.

    Attributes:
        truth: DataFrame of shape (clips, tags). Values from 0 to 1, with NaN for unknown.
        scores: Array of shape (clips, tags).
        assigned: Boolean array of shape (clips, tags). The tags assigned at thresholds that were chosen on training
            clips.
        groups: Array of shape (clips,). Each clip's group code. The bootstrap resamples whole groups.
        split_names: Array of shape (clips,). The split in which each clip was tested.
    """

    truth: pd.DataFrame
    scores: Floats
    assigned: Mask
    groups: Ints
    split_names: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the predictions of several splits."""
        return cls(
            truth=pd.concat([part.truth for part in parts]),
            scores=np.concatenate([part.scores for part in parts]),
            assigned=np.concatenate([part.assigned for part in parts]),
            groups=np.concatenate([part.groups for part in parts]),
            split_names=np.concatenate([part.split_names for part in parts]),
        )

    def select_clips(self, mask: Mask) -> Self:
        """Return the predictions for the clips where `mask` is true."""
        return type(self)(
            self.truth[mask], self.scores[mask], self.assigned[mask], self.groups[mask], self.split_names[mask]
        )

    def group_by_split(self) -> dict[str, Self]:
        """Return each split's predictions under its name."""
        return {str(name): self.select_clips(self.split_names == name) for name in pd.unique(self.split_names)}

    def compute_metrics(self) -> pd.Series:
        """Return every metric over all test clips together, indexed by `measure`.

        "precision", "recall" and "best F" are at the threshold that suits the test clips, as in Takagi et al. (2010).
        The other F scores are those of `assigned`.
        """
        precision, recall, best_f = metrics.compute_best_prf(self.truth, self.scores)
        ranking = self.compute_tag_metrics().mean().rename({"average precision": "mean average precision"})
        values = {
            "precision": precision,
            "recall": recall,
            "best F": best_f,
            "F": self.compute_pooled_prf()[2],
            "F per tag": metrics.compute_mean_f(self.truth, self.assigned, axis=0),
            "F per clip": metrics.compute_mean_f(self.truth, self.assigned, axis=1),
            "accuracy": metrics.compute_top_tag_accuracy(self.truth, self.scores),
            **ranking,
            "Brier": metrics.compute_brier_score(self.truth, self.scores),
            "log loss": metrics.compute_log_loss(self.truth, self.scores),
        }
        return pd.Series(values, name="value").rename_axis("measure")

    def compute_split_metrics(self) -> pd.Series:
        """Return `compute_metrics` of each split, indexed by `split` and `measure`."""
        by_split = {name: part.compute_metrics() for name, part in self.group_by_split().items()}
        return pd.concat(by_split, names=["split"])

    def compute_tag_metrics(self) -> pd.DataFrame:
        """Return each tag's average precision, AUC and precision at 10."""
        return metrics.compute_ranking_metrics(self.truth, self.scores)

    def compute_pooled_prf(self) -> tuple[float, float, float]:
        """Return the precision, recall and F of `assigned` over all clip-tag pairs."""
        return compute_pooled_prf(self.truth, self.assigned)

    def compute_precision_at_recall(self, recalls: Floats) -> Floats:
        """Return the pooled precision at the highest threshold that reaches each of `recalls`."""
        known_truth, known_scores = metrics.select_known_cells(self.truth, self.scores)
        is_positive = known_truth >= PRESENT
        if not is_positive.any():
            return np.zeros(len(recalls))
        precision, recall, _ = precision_recall_curve(is_positive, known_scores)
        return np.asarray(precision[::-1][np.searchsorted(recall[::-1], recalls)])


def compare_methods(
    predictions: Mapping[str, Predictions], pairs: Iterable[tuple[str, str]], *, seed: int = 0
) -> pd.DataFrame:
    """Estimate each candidate's gain in pooled F over its control, on the same test clips.

    Args:
        predictions: Mapping from a method's name to its predictions.
        pairs: (candidate, control) names.
        seed: Seeds the bootstrap.

    Returns:
        DataFrame indexed by "CANDIDATE over CONTROL". `gain`; `lower` and `upper`, a 95% percentile bootstrap interval
        over the groups of test clips, NaN if there is only one group; and `verdict`, which is "better", "worse" or "no
        clear difference".
    """
    rows = {
        f"{candidate} over {control}": _bootstrap_f_gain(predictions[candidate], predictions[control], seed)
        for candidate, control in pairs
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["gain", "lower", "upper"])
    is_better = (table["lower"] > 0) & (table["gain"] >= MIN_CLEAR_GAIN)
    is_worse = (table["upper"] < 0) & (table["gain"] <= -MIN_CLEAR_GAIN)
    return table.assign(verdict=np.select([is_better, is_worse], ["better", "worse"], "no clear difference"))


def _bootstrap_f_gain(candidate: Predictions, control: Predictions, seed: int) -> tuple[float, float, float]:
    if not candidate.truth.index.equals(control.truth.index):
        raise InputError("The two methods were tested on different clips. Evaluate both on the same splits.")
    clip_terms = [
        *metrics.count_f_terms(candidate.truth, candidate.assigned, axis=1),
        *metrics.count_f_terms(control.truth, control.assigned, axis=1),
    ]
    group_codes = np.unique(control.groups, return_inverse=True)[1]
    group_terms = [np.bincount(group_codes, weights=terms) for terms in clip_terms]
    gain = float(_compute_f_gain(*group_terms))
    if group_codes.max() == 0:
        return gain, np.nan, np.nan
    interval = bootstrap(
        group_terms,
        _compute_f_gain,
        paired=True,
        n_resamples=RESAMPLE_COUNT,
        batch=RESAMPLE_BATCH_SIZE,
        method="percentile",
        rng=seed,
    ).confidence_interval
    return gain, float(interval.low), float(interval.high)


def _compute_f_gain(*terms: Floats, axis: int = 0) -> Floats:
    numerators, denominators, control_numerators, control_denominators = terms
    candidate_f = numerators.sum(axis) / np.maximum(denominators.sum(axis), 1)
    control_f = control_numerators.sum(axis) / np.maximum(control_denominators.sum(axis), 1)
    return np.asarray(candidate_f - control_f)
