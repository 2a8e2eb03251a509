"""Combine several people's answers into one score per item and question."""

import warnings
from dataclasses import replace
from typing import Any, overload

import pandas as pd

from earmark.annotations.comparisons import Comparisons
from earmark.annotations.table import Annotations
from earmark.irt.covariates import build_item_covariates
from earmark.irt.fit import Fit
from earmark.irt.fitting import FitOptions, fit_questions
from earmark.irt.joint.scores import combine_questions, require_joint_questions
from earmark.irt.known_answers import parse_known_levels
from earmark.irt.mcmc.sampler import DEFAULT_MAX_DRAWS
from earmark.irt.options import MODELS, SAMPLERS
from earmark.irt.pairs.fit import ComparisonFit, fit_comparisons
from earmark.irt.sliders import add_binning_residuals
from earmark.utils.validation import InputError, require_choice, require_in_range

MIN_DRAWS = 10
MAX_DRAWS = 10_000_000


class FitWarning(UserWarning):
    """A reason to read some scores with care."""


@overload
def aggregate(ratings: Annotations, **options: Any) -> Fit: ...
@overload
def aggregate(ratings: Comparisons, **options: Any) -> ComparisonFit: ...
def aggregate(  # type: ignore[misc]  # The overloads only relate the result's type to the input's.
    ratings: Annotations | Comparisons,
    *,
    model: str = "auto",
    sampler: str = "fast",
    seed: int = 0,
    features: pd.DataFrame | None = None,
    pool_by: pd.Series | None = None,
    known: pd.DataFrame | None = None,
    interval_probability: float = 0.9,
    joint: bool = False,
    draws: int = 1000,
    most_draws: int = DEFAULT_MAX_DRAWS,
    threshold_span: float = 1.0,
) -> Fit | ComparisonFit:
    """Fit an item response model to each question, and score its items and annotators.

    Args:
        ratings: the result of `read_annotations`, or of `read_comparisons`, which takes only `seed`,
            `interval_probability` and `most_draws`.
        model: "auto", "paper" or one of the reduced models in docs/methods.md.
        sampler: "fast" or "nuts".
        seed: of the sampler.
        features: numbers, indexed by item, that inform each item's prior.
        pool_by: groups, indexed by item, that do likewise.
        known: the columns item, question and answer, taken as true. For tags and classes.
        interval_probability: the mass of the central intervals.
        joint: whether the questions of a table of ratings or tags inform each other's scores.
        draws: per NUTS chain.
        most_draws: per chain, at which the fast sampler gives up. A large fit relaxes its limits of convergence
            after a share of them; see docs/methods.md.
        threshold_span: the outermost prior mean of the paper's thresholds.

    Warns:
        FitWarning: for each of the result's `notes`.
    """
    require_choice("model", model, MODELS)
    require_choice("sampler", sampler, SAMPLERS)
    require_in_range("seed", seed, 0, 2**63 - 1)
    require_in_range("draws", draws, MIN_DRAWS, MAX_DRAWS)
    require_in_range("most_draws", most_draws, MIN_DRAWS, MAX_DRAWS)
    require_in_range("threshold_span", threshold_span, 0.0, 10.0)
    require_in_range("interval_probability", interval_probability, 0.01, 0.999)
    if not isinstance(ratings, Annotations | Comparisons) or ratings.table.empty:
        raise InputError("ratings must come from read_annotations or read_comparisons, and hold an answer.")
    fit: Fit | ComparisonFit
    if isinstance(ratings, Comparisons):
        is_set = {"model": model != "auto", "sampler": sampler != "fast", "joint": joint}
        is_set |= {"features": features is not None, "pool_by": pool_by is not None, "known": known is not None}
        if unsupported := [name for name in is_set if is_set[name]]:
            raise InputError(f"Paired comparisons take no {' or '.join(unsupported)}. Leave that out.")
        fit = fit_comparisons(ratings, seed=seed, interval_probability=interval_probability, max_draws=most_draws)
    else:
        if joint:
            require_joint_questions(ratings)
        known_levels = parse_known_levels(known, ratings)
        covariates = build_item_covariates(ratings.table["item"], features, pool_by)
        nuts = None
        if sampler == "nuts":
            from earmark.irt.nuts import NutsSampler  # PyMC takes seconds to import

            nuts = NutsSampler(draws)
        options = FitOptions(model, seed, most_draws, threshold_span, interval_probability, nuts)
        binned = ratings.discretize()
        fit = fit_questions(binned, covariates, known_levels, options)
        if joint:
            result = combine_questions(fit, binned, seed=seed, interval_probability=interval_probability)
            fit = replace(fit, **result._replace(notes=fit.notes + result.notes)._asdict())
        if binned is not ratings:
            fit = replace(fit, scores=add_binning_residuals(fit.scores, ratings, binned))
    for note in fit.notes:
        warnings.warn(note, FitWarning, stacklevel=2)
    return fit
