"""Fit each question of a table that `aggregate` has validated."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from earmark.annotations.table import Annotations
from earmark.irt.covariates import ItemCovariates
from earmark.irt.design.assignment import needs_assignment_effect
from earmark.irt.design.camps import find_camps
from earmark.irt.design.communities import build_community_basis
from earmark.irt.design.constant_annotators import find_constant_annotators
from earmark.irt.fit import Fit
from earmark.irt.gp_prior import NystroemKernel, Prediction, predict_leave_one_out
from earmark.irt.item_scores import compute_item_scores
from earmark.irt.latent_class_summary import summarize_latent_classes
from earmark.irt.mcmc.chains import CHAIN_COUNT
from earmark.irt.mcmc.sampler import sample_posterior, thin_draws
from earmark.irt.models.latent_class_target import LatentClassTarget
from earmark.irt.models.ordinal_target import OrdinalTarget
from earmark.irt.ordinal_summary import summarize_ordinal
from earmark.irt.question_fit import QuestionFit
from earmark.irt.response_data import UNKNOWN, ResponseData, split_questions
from earmark.irt.result_tables import build_fit, get_class_names
from earmark.utils.validation import InputError

if TYPE_CHECKING:
    import pandas as pd

    from earmark.irt.nuts import NutsSampler

MAX_PARAMETERS = 500_000
BRIEF_DRAWS = 100  # per chain: posterior means settle long before intervals do
PRELIMINARY_DRAWS = 10  # per chain, for the fit that the features are regressed on
MIN_ANSWERS_FOR_THREADS = 500  # below this, handing chains to threads costs more than it saves
SUMMARY_DRAWS = 1000
# With fewer answers the annotators' parameters move the scores more, so three times the draws are averaged.
SMALL_QUESTION_ANSWERS = 3000
MAX_KEPT_VALUES = 4_000_000  # per question; a larger posterior is thinned, within the next range of draws per chain
KEPT_DRAWS_RANGE = (50, 750)


class FitOptions(NamedTuple):
    """The options of `aggregate`. Without `nuts`, the fast sampler runs."""

    model: str
    seed: int
    max_draws: int
    threshold_span: float = 1.0
    interval_probability: float = 0.9
    nuts: "NutsSampler | None" = None


def fit_briefly(
    annotations: Annotations, *, model: str = "auto", seed: int = 0, covariates: ItemCovariates | None = None
) -> Fit:
    """Fit with short chains, for comparisons that refit many times. Such fits can share one `covariates`."""
    return fit_questions(annotations.discretize(), covariates, {}, FitOptions(model, seed, BRIEF_DRAWS))


def fit_questions(
    annotations: Annotations, covariates: ItemCovariates | None, known: "dict[str, pd.Series]", options: FitOptions
) -> Fit:
    """Fit every question on its own. `known` comes from `parse_known_levels`."""
    questions = list(split_questions(annotations, covariates, known))
    if annotations.kind == "class" and options.model != "auto":
        questions = [tag for data in questions for tag in _split_one_vs_rest(data, annotations, len(questions) > 1)]
    with threadpool_limits(1):  # Matrix routines round differently on more threads, which would change the draws.
        if options.nuts or len(questions) == 1:
            fits = [_fit_question(data, options) for data in questions]
        else:
            fits = Parallel(-1, prefer="threads")(delayed(_fit_question)(data, options) for data in questions)
    return build_fit(fits, annotations, options.model, "nuts" if options.nuts else "fast")


def _split_one_vs_rest(data: ResponseData, annotations: Annotations, prefixed: bool) -> list[ResponseData]:
    """The paper's models know no classes, so each class becomes a tag."""
    return [
        replace(
            data,
            question=name,
            level_count=2,
            level_values=np.array([0.0, 1.0]),
            level_idx=(data.level_idx == level).astype(int),
            known_level=np.where(data.known_level == UNKNOWN, UNKNOWN, data.known_level == level),
        )
        for level, name in enumerate(get_class_names(data.question, annotations, prefixed))
    ]


def _fit_question(data: ResponseData, options: FitOptions) -> QuestionFit:
    _require_parameter_limit(data)
    is_default_model = options.model == "auto"
    if is_default_model:
        data = replace(data, is_ignored=find_constant_annotators(data))
        data = replace(data, has_assignment_effect=needs_assignment_effect(data), camp_idx=find_camps(data))
    if data.has_assignment_effect and data.level_values is not None and len(basis := build_community_basis(data)):
        data = replace(data, community_basis=basis)
    fit = _fit_model(data, options)
    # Among camps there is no one truth to be present or absent.
    if is_default_model and data.level_count == 2 and not fit.is_nominal and data.camp_idx is None:
        presence_options = options._replace(max_draws=min(options.max_draws, BRIEF_DRAWS))
        fit = replace(
            fit,
            presence_fit=_fit_model(
                replace(data, level_values=None, community_basis=None, is_presence=True), presence_options
            ),
        )
    columns = compute_item_scores(fit, is_default_model, options.interval_probability)
    return replace(fit, summary=replace(fit.summary, item_columns=fit.summary.item_columns | columns))


def _require_parameter_limit(data: ResponseData) -> None:
    annotator_count = len(data.annotators)
    row_count = annotator_count if data.level_values is not None else 2 * annotator_count + data.level_count
    parameter_count = (data.level_count + 1) * row_count
    if parameter_count > MAX_PARAMETERS:
        raise InputError(
            f"{data.question!r} has {annotator_count:,} annotators and {data.level_count} possible answers: about "
            f"{parameter_count:,} parameters, and the limit is {MAX_PARAMETERS:,}. Merge answers or drop the rarest "
            "annotators."
        )


def _fit_model(data: ResponseData, options: FitOptions) -> QuestionFit:
    """Sample and summarise the graded response model, or for classes the latent class model."""
    if data.covariates is not None and data.covariates.kernel is not None:
        data = replace(data, prediction=_predict_from_features(data, data.covariates.kernel, options))
    target = _build_target(data, options)
    trace = None
    if options.nuts is None:
        draws, convergence = sample_posterior(target, options.seed, options.max_draws, _choose_thread_count(data))
    else:
        draws, convergence, trace = options.nuts.sample_posterior(target, options.seed)
        target.refine_quadrature(thin_draws(draws, SUMMARY_DRAWS))
    if isinstance(target, LatentClassTarget):
        summary = summarize_latent_classes(target, thin_draws(draws, SUMMARY_DRAWS), options.interval_probability)
    else:
        draw_count = SUMMARY_DRAWS * (3 if len(data.item_idx) < SMALL_QUESTION_ANSWERS else 1)
        summary = summarize_ordinal(target, thin_draws(draws, draw_count), options.interval_probability)
    if trace is None:
        kept_count = np.clip(MAX_KEPT_VALUES // (CHAIN_COUNT * draws.shape[-1]), *KEPT_DRAWS_RANGE)
        draws = draws[:, :: int(np.ceil(draws.shape[1] / kept_count))].copy()
    return QuestionFit(target, draws, summary, convergence, trace)


def _build_target(data: ResponseData, options: FitOptions) -> OrdinalTarget | LatentClassTarget:
    if data.level_values is None:
        return LatentClassTarget(data)
    return OrdinalTarget(data, options.model, options.threshold_span)


def _choose_thread_count(data: ResponseData) -> int:
    return min(CHAIN_COUNT, cpu_count()) if len(data.item_idx) > MIN_ANSWERS_FOR_THREADS else 1


def _predict_from_features(data: ResponseData, kernel: NystroemKernel, options: FitOptions) -> Prediction:
    """Regress a brief fit without covariates on the features."""
    target = _build_target(replace(data, covariates=None), options)
    draws = sample_posterior(target, options.seed, PRELIMINARY_DRAWS, _choose_thread_count(data))[0]
    rows = draws.reshape(-1, draws.shape[-1])
    posterior = np.asarray(sum(target.compute_conditionals(draw)[0] for draw in rows)) / len(rows)
    labelled_idx = np.flatnonzero(data.annotators_per_item)
    return predict_leave_one_out(kernel, posterior[target.pattern_idx[labelled_idx]], target.state_codes, labelled_idx)
