"""Cross-validate over answers: hide some, and predict them from the rest by each method."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from earmark.annotations.table import Annotations
from earmark.evaluation.aggregation.baselines import (
    TOLERANCE,
    compute_plurality_vote,
    compute_vote_shares,
    fit_dawid_skene,
)
from earmark.evaluation.aggregation.label_quality import get_fitted_scores
from earmark.evaluation.aggregation.sampling import get_cell_indices, get_single_question
from earmark.irt.covariates import ItemCovariates
from earmark.irt.fit import Fit
from earmark.irt.fitting import fit_briefly
from earmark.irt.response_data import ResponseData
from earmark.utils.arrays import Floats, Ints

FOLD_COUNT = 5


def compute_held_out_errors(
    annotations: Annotations,
    *,
    model: str = "auto",
    min_answers: int = 2000,
    covariates: ItemCovariates | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Return a row per hidden answer, indexed by item: each method's squared error, and the model's `log density`.

    An annotator's repeated trials of an item are hidden together. An answer is skipped if its item or annotator has
    no other. For classes the error is summed over classes, which is the Brier score.

    Args:
        annotations: one question.
        model: as in `aggregate`. Classes always use "auto", the only model of a choice among them.
        min_answers: fifths of the answers are hidden in turn until this many have been.
        covariates: features and groups, from `build_item_covariates`.
        seed: of the folds and the sampler.
    """
    get_single_question(annotations)
    annotations = annotations.discretize()  # once, so that all folds have the same levels
    model = "auto" if annotations.kind == "class" else model
    cell_idx = get_cell_indices(annotations)
    fold_idx = np.random.default_rng(seed).permutation(cell_idx.max() + 1)[cell_idx] % FOLD_COUNT
    fold_errors = []
    for fold in range(min(FOLD_COUNT, math.ceil(FOLD_COUNT * min_answers / len(fold_idx)))):
        train = annotations.where(fold_idx != fold)
        test = annotations.where(fold_idx == fold)
        is_predictable = test.table["item"].isin(train.table["item"])
        is_predictable &= test.table["annotator"].isin(train.table["annotator"])
        if is_predictable.any():
            fit = fit_briefly(train, model=model, seed=seed, covariates=covariates)
            fold_errors.append(_compute_fold_errors(fit, test.where(is_predictable)))
    return pd.concat(fold_errors) if fold_errors else pd.DataFrame()


def _compute_fold_errors(fit: Fit, test: Annotations) -> pd.DataFrame:
    question_fit = fit.questions[test.questions[0]]
    data = question_fit.data
    item_idx = pd.Index(data.items).get_indexer(test.table["item"])
    annotator_idx = pd.Index(data.annotators).get_indexer(test.table["annotator"])
    probabilities = np.einsum(
        "ns,nls->nl", question_fit.item_posterior[item_idx], question_fit.response_probabilities[annotator_idx]
    )
    predictions = {
        "model": probabilities @ data.level_codes,
        "model's score alone": get_fitted_scores(fit, test, "expected").loc[test.table["item"]].to_numpy(),
    }
    # The baselines do not know whom the model ignores.
    unscreened = replace(data, is_ignored=np.zeros_like(data.is_ignored))
    predictions |= _predict_by_baselines(unscreened, item_idx, annotator_idx)
    observed = data.level_codes[test.level_idx]
    errors = {method: ((predicted - observed) ** 2).sum(axis=1) for method, predicted in predictions.items()}
    errors["log density"] = np.log(probabilities[np.arange(len(item_idx)), test.level_idx])
    return pd.DataFrame(errors, pd.Index(test.table["item"]))


def _predict_by_baselines(data: ResponseData, item_idx: Ints, annotator_idx: Ints) -> dict[str, Floats]:
    """Return each baseline's (answers, outputs) prediction for the pairs of `item_idx` and `annotator_idx`."""
    shares = compute_vote_shares(data)
    posterior, confusion = fit_dawid_skene(data)
    predictions = {
        "mean": shares[item_idx] @ data.level_codes,
        "vote": compute_plurality_vote(shares)[item_idx] @ data.level_codes,
        "Dawid-Skene": np.einsum("ns,nls->nl", posterior[item_idx], confusion[annotator_idx]) @ data.level_codes,
    }
    if data.level_values is not None:
        predictions["z-scored mean"] = _predict_from_z_scores(data, item_idx, annotator_idx)
    return predictions


def _predict_from_z_scores(data: ResponseData, item_idx: Ints, annotator_idx: Ints) -> Floats:
    """Return (answers, 1) the item's mean z-score, put back on the scale of the annotator who is to answer."""
    values = data.level_codes
    level_shares = data.level_counts / data.level_counts.sum(axis=1, keepdims=True)
    mean = level_shares @ values
    sd = np.sqrt(np.maximum(level_shares @ values**2 - mean**2, TOLERANCE))
    item_z = data.average_by_item((values[data.level_idx] - mean[data.annotator_idx]) / sd[data.annotator_idx])
    return np.asarray((mean[annotator_idx] + sd[annotator_idx] * item_z[item_idx]).clip(values.min(), values.max()))
