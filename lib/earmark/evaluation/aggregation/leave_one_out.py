"""Rank the ordinal models by how well they predict each answer from all the others, with one fit each."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from arviz_stats.base.array import array_stats
from scipy.sparse import csr_array
from scipy.special import logsumexp

from earmark.annotations.table import Annotations
from earmark.evaluation.aggregation.sampling import get_single_question
from earmark.irt.fitting import fit_briefly
from earmark.irt.options import MODELS
from earmark.irt.question_fit import QuestionFit
from earmark.utils.arrays import Floats, Ints
from earmark.utils.validation import InputError, require_choice

MAX_ANSWERS = 1500  # a random sample of this many stands for a larger table
MAX_DRAWS = 400
MAX_RELIABLE_PARETO_K = 0.7  # Vehtari, Gelman and Gabry (2017)
MIN_UNSMOOTHED_EFFICIENCY = 0.9  # then no weight of 400 can exceed 2% of their sum
MIN_SMOOTHED_ANSWERS = 20  # the least efficient ones, so that there is always a Pareto k to report
MIN_LOG_RATIO_RANGE = 1e-9  # the ratios of an annotator whom the model ignores are constant, and have no tail


def compare_models(annotations: Annotations, *, models: Sequence[str] = MODELS, seed: int = 0) -> pd.DataFrame:
    """Return a row per model, best first, from Pareto-smoothed importance sampling leave-one-out (PSIS-LOO).

    The columns are `elpd` per answer, its `gap` to the best with the standard error `gap_se`, the largest `pareto_k`,
    and the share of answers whose k is `unreliable`.

    Args:
        annotations: one question of tags or ratings.
        models: names as in `aggregate`. For a tag the "even" models are left out, since it has one threshold.
        seed: of the sample of answers and of the sampler.
    """
    question = get_single_question(annotations)
    if annotations.kind == "class":
        raise InputError(f"{question!r} has unordered classes, which have only one model. Pass a tag or a rating.")
    answer_idx = np.random.default_rng(seed).permutation(len(annotations.table))[:MAX_ANSWERS]
    elpd = pd.DataFrame()
    pareto_k = pd.DataFrame()
    for model in models:
        require_choice("model", model, MODELS)
        if len(annotations.levels) > 2 or "even" not in model:
            fit = fit_briefly(annotations, model=model, seed=seed).questions[question]
            elpd[model], pareto_k[model] = compute_pointwise_elpd(fit, answer_idx)
    gap = elpd.sub(elpd[elpd.mean().idxmax()], axis=0)
    columns = {
        "elpd": elpd.mean(),
        "gap": gap.mean(),
        "gap_se": gap.sem(),
        "pareto_k": pareto_k.max(),
        "unreliable": (pareto_k > MAX_RELIABLE_PARETO_K).mean(),
    }
    table = pd.DataFrame(columns).rename_axis("model").sort_values("elpd", ascending=False)
    return table.reset_index().assign(question=question)


def compute_pointwise_elpd(fit: QuestionFit, answer_idx: Ints) -> tuple[Floats, Floats]:
    """Return the leave-one-out log predictive density and the Pareto k of the answers `answer_idx` of `fit.data`.

    Theta is summed out exactly, so only the annotators' parameters are reweighted, and one answer hardly moves those.
    The annotator's repeated trials of the item are left out with it.
    """
    data = fit.data
    response_idx = data.annotator_idx * data.level_count + data.level_idx
    cell_weights = csr_array(
        (data.answer_weight, (data.cell_idx, response_idx)),
        (data.cell_idx[-1] + 1, len(data.annotators) * data.level_count),
    )[data.cell_idx[answer_idx]]
    log_ratios = []
    log_densities = []
    for posterior, _, responses in fit.iterate_conditionals(MAX_DRAWS):
        responses = np.maximum(responses.reshape(-1, responses.shape[-1]), np.finfo(np.float32).tiny, dtype=float)
        posterior_without_cell = posterior[data.item_idx[answer_idx]] * np.exp(-(cell_weights @ np.log(responses)))
        ratio = posterior_without_cell.sum(axis=1)
        log_ratios.append(np.log(ratio))
        log_densities.append(np.log((posterior_without_cell * responses[response_idx[answer_idx]]).sum(axis=1) / ratio))
    log_weights, pareto_k = _smooth_log_ratios(np.transpose(log_ratios))
    return logsumexp(log_weights + np.transpose(log_densities), axis=1), pareto_k


def _smooth_log_ratios(log_ratios: Floats) -> tuple[Floats, Floats]:
    """Return the normalised log weights (answers, draws) and Pareto k (answers,) of log importance ratios.

    Smoothing is the slow part, and changes nothing where the weights are nearly equal. There k is NaN.
    """
    distinct, inverse = np.unique(log_ratios, axis=0, return_inverse=True)  # equal response patterns share a result
    log_weights = distinct - logsumexp(distinct, axis=1, keepdims=True)
    efficiency = 1 / (np.exp(2 * log_weights).sum(axis=1) * distinct.shape[1])  # Kish's effective sample size per draw
    is_smoothed = efficiency < MIN_UNSMOOTHED_EFFICIENCY
    is_smoothed[np.argsort(efficiency)[:MIN_SMOOTHED_ANSWERS]] = True
    is_smoothed &= np.ptp(distinct, axis=1) > MIN_LOG_RATIO_RANGE
    pareto_k = np.full(len(distinct), np.nan)
    if is_smoothed.any():
        # ArviZ takes log likelihoods, which are the negated log ratios.
        log_weights[is_smoothed], pareto_k[is_smoothed] = array_stats.psislw(-distinct[is_smoothed])
    return log_weights[inverse], pareto_k[inverse]
