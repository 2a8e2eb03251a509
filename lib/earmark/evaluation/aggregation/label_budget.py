"""How label quality grows with the annotators per item, with and without the audio."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from earmark.annotations.table import Annotations
from earmark.evaluation.aggregation.baselines import compute_mean_answers
from earmark.evaluation.aggregation.label_quality import compute_item_quality, get_fitted_scores, get_true_answers
from earmark.evaluation.aggregation.paired_differences import bootstrap_mean
from earmark.evaluation.aggregation.sampling import get_single_question, rank_annotators_randomly
from earmark.irt.covariates import ItemCovariates, build_item_covariates
from earmark.irt.fitting import fit_briefly
from earmark.utils.arrays import Mask

ANNOTATOR_COUNTS = (0, 1, 2, 3, 5)
UNLABELLED_FOLD_COUNT = 3
MIN_REFERENCE_ITEMS = 2 * UNLABELLED_FOLD_COUNT
COLUMNS = ["annotators", "method", "quality", "lower", "upper", "gain", "gain_lower", "gain_upper"]


def evaluate_label_budget(
    annotations: Annotations,
    features: pd.DataFrame,
    *,
    truth: pd.DataFrame | None = None,
    annotator_counts: Sequence[int] = ANNOTATOR_COUNTS,
    seed: int = 0,
) -> pd.DataFrame:
    """Return a row per number of `annotators` and `method`: its `quality`, and its `gain` over the model alone.

    Both have 95% bootstrap intervals over items. The table is empty if too few items have several annotators.

    Args:
        annotations: one question. Each item keeps the first few of its annotators, in one random order.
        features: numbers, indexed by item.
        truth: as in `evaluate_against_truth`. Without it the reference is the mean of the annotators beyond the
            largest count, so that no annotator is on both sides for any item.
        annotator_counts: per item. Those that the median item cannot afford are left out. At 0, a third of the items
            go unlabelled in turn, while the others keep the largest count.
        seed: of the order, the sampler and the bootstrap.
    """
    question = get_single_question(annotations)
    true_answers = get_true_answers(truth, annotations)
    items = annotations.table["item"]
    rank = rank_annotators_randomly(annotations, seed)
    affordable_count = math.ceil(annotations.table.groupby("item")["annotator"].nunique().median())
    if true_answers is None:
        affordable_count -= max(affordable_count // 3, 1)  # these make the reference
    counts = [count for count in annotator_counts if count <= affordable_count]
    max_count = max(counts, default=0)
    if true_answers is None:
        reference = compute_mean_answers(annotations.where(rank >= max_count))
    else:
        reference = true_answers[true_answers.index.isin(items)]
    if max_count == 0 or len(reference) < MIN_REFERENCE_ITEMS:
        return pd.DataFrame(columns=[*COLUMNS, "question", "measure"])
    covariates = build_item_covariates(items, features.loc[items.unique()], None)
    column = "expected" if true_answers is None and annotations.kind != "class" else None  # on the reference's scale

    def fit_scores(is_kept: Mask, covariates: ItemCovariates | None) -> pd.DataFrame:
        fit = fit_briefly(annotations.where(is_kept), covariates=covariates, seed=seed)
        return get_fitted_scores(fit, annotations, column)

    estimates = {}
    for count in counts:
        if count == 0:
            folds = np.array_split(np.random.default_rng(seed).permutation(items.unique()), UNLABELLED_FOLD_COUNT)
            estimates[count, "model with audio"] = pd.concat(
                fit_scores((rank < max_count) & ~items.isin(fold).to_numpy(), covariates).loc[fold] for fold in folds
            )
        else:
            estimates[count, "mean"] = compute_mean_answers(annotations.where(rank < count))
            estimates[count, "model"] = fit_scores(rank < count, None)
            estimates[count, "model with audio"] = fit_scores(rank < count, covariates)
    qualities = {key: compute_item_quality(estimate, reference) for key, estimate in estimates.items()}
    rows = []
    for (count, method), quality in qualities.items():
        gain = quality - qualities.get((count, "model"), np.nan)
        rows.append((count, method, *bootstrap_mean(quality, seed), *bootstrap_mean(gain, seed)))
    measure = "accuracy" if annotations.kind == "class" else "correlation"
    return pd.DataFrame(rows, columns=COLUMNS).assign(question=question, measure=measure)
