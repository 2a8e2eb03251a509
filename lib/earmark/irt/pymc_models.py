"""The same models in PyMC, with theta as a parameter: the readable reference and the fast sampler's test oracle.

Whatever differs between two questions of the same structure is `pm.Data`, so that one compilation serves them all.
Pooled effects are non-centred: a variable named `*_z` is in units of its sd.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from earmark.irt.models.hierarchical_prior import (
    DISCRIMINATION,
    FIRST_OFFSET,
    LOCATION,
    LOG_MEAN_SLOPE,
    LOG_SCALE,
    PROBIT_SCALE,
    SEVERITY,
)
from earmark.irt.models.item_prior import SCALE_TAPER_SD, get_scale_names
from earmark.irt.models.latent_class_density import EFFECT_NAMES, SKILL
from earmark.irt.models.latent_class_target import LatentClassTarget
from earmark.irt.models.ordinal_density import OrdinalModel
from earmark.irt.models.ordinal_target import OrdinalTarget
from earmark.irt.models.paper_priors import EVEN_FIRST_THRESHOLD_PRIOR, EVEN_GAP_SCALE
from earmark.irt.models.theta_prior import DEGREES_OF_FREEDOM
from earmark.irt.response_data import UNKNOWN

type Tensor = Any
type QuestionTarget = OrdinalTarget | LatentClassTarget

# Finite stand-ins for infinity, which would make gradients NaN.
OUTER_CUTPOINT = 200.0
EXCLUDED_LOG_PROBABILITY = -1000.0


def build_pymc_model(target: QuestionTarget) -> pm.Model:
    """Return the model of one question. Shared thresholds and slopes have length 1."""
    with pm.Model() as model:
        data = {name: pm.Data(name, value) for name, value in get_model_data(target).items()}
        if isinstance(target, LatentClassTarget):
            _add_latent_classes(target, data)
        else:
            _add_graded_responses(target, data)
    return model


def get_model_data(target: QuestionTarget) -> dict[str, Any]:
    """Return the values of the model's `pm.Data`."""
    answers = target.data
    data: dict[str, Any] = {
        "item": answers.item_idx,
        "annotator": answers.annotator_idx,
        "level": answers.level_idx,
        "weight": answers.answer_weight,
    }
    if answers.prediction is not None:
        data["prediction"] = answers.prediction.mean
        data["predictive_variance"] = answers.prediction.variance
    if answers.community_basis is not None:
        data["community_basis"] = answers.community_basis
    if answers.has_assignment_effect:
        data["annotators_per_item"] = answers.annotators_per_item
    if isinstance(target, LatentClassTarget):
        known = answers.known_level[:, None]
        data["is_excluded"] = ((known != UNKNOWN) & (known != np.arange(answers.level_count))).astype(float)
        return data | {"centering_weight": target.model.centering_weight}
    data["annotator"] = target.parameter_set_idx[answers.annotator_idx]
    if target.model.is_hierarchical:
        prior = target.model.hierarchical_prior
        # Here the last threshold offset has a row too.
        row_count = answers.level_count + (answers.level_count > FIRST_OFFSET)
        data["centering_weight"] = prior.centering_weight[np.minimum(np.arange(row_count), answers.level_count - 1)]
        data["direction"] = np.array(prior.direction)
        if answers.camp_idx is not None:
            data |= {"camp_member": prior.camp_member, "camp_weight": prior.camp_weight}
        if answers.level_count > 2:
            data["is_anchor"] = np.eye(answers.level_count - 1)[target.model.anchor]
    return data


def _add_graded_responses(target: OrdinalTarget, data: dict[str, Tensor]) -> None:
    model = target.model
    item_count = len(target.data.items)
    if get_scale_names(target.data):
        signal, variance = _add_item_signal(target, data, output_count=1)
        if target.data.has_assignment_effect:
            unit_scale = np.sqrt(1 - 2 / DEGREES_OF_FREEDOM)
            noise_z = pm.StudentT("noise_z", nu=DEGREES_OF_FREEDOM, sigma=unit_scale, shape=item_count)
        else:
            noise_z = pm.Normal("noise_z", 0, 1, shape=item_count)
        noise = noise_z * pt.sqrt(variance)
        theta = pm.Deterministic("theta", (signal[:, 0] + noise) / pt.sqrt((signal[:, 0] ** 2 + variance).mean()))
    else:
        theta = pm.Normal("theta", 0, 1, shape=item_count)
    slope, cutpoint = _add_hierarchical_prior(model, data) if model.is_hierarchical else _add_paper_prior(model)
    annotator = data["annotator"]
    eta = slope[annotator] * theta[data["item"]]
    if model.level_count == 2:
        log_probability = pm.logp(pm.Bernoulli.dist(logit_p=eta - cutpoint[:, 0][annotator]), data["level"])
    else:
        # The ordered logistic in logs, from only the two cutpoints around each answer.
        outer = pt.full((model.annotator_count, 1), OUTER_CUTPOINT)
        below = pt.join(1, -outer, cutpoint).ravel()
        above = pt.join(1, cutpoint, outer).ravel()
        row = annotator * model.level_count + data["level"]
        log_probability = (
            pt.log1mexp(below - above)[row] - pt.softplus(below[row] - eta) - pt.softplus(eta - above[row])
        )
    pm.Potential("answer", (data["weight"] * log_probability).sum())


def _add_paper_prior(model: OrdinalModel) -> tuple[Tensor, Tensor]:
    """Return the slopes and cutpoints."""
    prior = model.paper_prior
    annotator_count = model.annotator_count
    steps = np.arange(model.level_count - 1)
    slope = pm.HalfNormal("slope", 1, shape=annotator_count) if prior.has_slope else pt.ones(annotator_count)
    if prior.is_even:
        first = pm.Normal("first_threshold", *EVEN_FIRST_THRESHOLD_PRIOR, shape=(annotator_count, 1))
        gap = pm.HalfNormal("gap", EVEN_GAP_SCALE, shape=(annotator_count, 1))
        threshold = pm.Deterministic("threshold", first + gap * steps)
    else:
        means = np.tile(prior.threshold_mean, (annotator_count, 1))
        ordering = {"transform": pm.distributions.transforms.ordered, "initval": means + 0.1 * steps}
        threshold = pm.Normal("threshold", means, 1, **(ordering if len(steps) > 1 else {}))
    return slope, slope[:, None] * threshold


def _add_hierarchical_prior(model: OrdinalModel, data: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Return the slopes and cutpoints."""
    level_count = model.level_count
    row_count = level_count + (level_count > FIRST_OFFSET)
    hyperparameters = pm.Normal("hyperparameters", model.hierarchical_prior.mean, model.hierarchical_prior.sd)
    log_gap = hyperparameters[LOCATION + 1 : level_count]
    effect_sd = pt.exp(hyperparameters[level_count + np.minimum(np.arange(row_count), FIRST_OFFSET)])
    effect_z = pm.Normal("effect_z", 0, 1, shape=(row_count, model.annotator_count))
    effect = _center(effect_sd[:, None] * effect_z, data["centering_weight"])

    discrimination = effect[DISCRIMINATION]
    if "camp_member" in data:
        discrimination -= (data["camp_weight"] @ discrimination) @ data["camp_member"]
    mean_slope = data["direction"] * pt.exp(hyperparameters[LOG_MEAN_SLOPE])
    slope = pm.Deterministic("slope", mean_slope * (1 + discrimination))
    logit = (hyperparameters[LOCATION] + effect[SEVERITY])[:, None]
    if level_count > 2:
        offset = (effect[FIRST_OFFSET:] - effect[FIRST_OFFSET:].mean(axis=0)).T if level_count > FIRST_OFFSET else 0
        gaps = pt.exp(log_gap + effect[LOG_SCALE][:, None] + offset)
        cumulative_gaps = gaps @ np.triu(np.ones((level_count - 2, level_count - 1)), 1)
        logit = logit + cumulative_gaps - (cumulative_gaps @ data["is_anchor"])[:, None]
    return slope, pm.Deterministic("cutpoint", logit * pt.sqrt(1 + PROBIT_SCALE * slope[:, None] ** 2))


def _add_latent_classes(target: LatentClassTarget, data: dict[str, Tensor]) -> None:
    model = target.model
    class_count = model.class_count
    annotator_count = len(model.centering_weight)
    hyperparameters = pm.Normal("hyperparameters", model.hyperprior_mean, model.hyperprior_sd)
    shapes = [(class_count,), (class_count, class_count), (annotator_count,), *[(class_count, annotator_count)] * 2]
    prevalence, confusion, *annotator_effects = (
        pt.exp(hyperparameters[SKILL + 1 + n]) * pm.Normal(f"{name}_z", 0, 1, shape=shape)
        for n, (name, shape) in enumerate(zip(EFFECT_NAMES, shapes, strict=True))
    )
    ability, class_ability, response_bias = (_center(effect, data["centering_weight"]) for effect in annotator_effects)
    correct = np.eye(class_count) * (hyperparameters[SKILL] + ability + class_ability).T[:, :, None]
    logits = confusion + response_bias.T[:, None, :] + correct  # (annotators, true classes, answers)
    log_response = pt.special.log_softmax(logits, axis=-1)[data["annotator"], :, data["level"]]
    signal = _add_item_signal(target, data, class_count)[0] if get_scale_names(target.data) else 0
    log_prior = pt.special.log_softmax(prevalence + signal, axis=-1) + EXCLUDED_LOG_PROBABILITY * data["is_excluded"]
    log_joint = pt.inc_subtensor(log_prior[data["item"]], data["weight"][:, None] * log_response)
    pm.Potential("answer", pm.math.logsumexp(log_joint, axis=-1).sum())


def _add_item_signal(target: QuestionTarget, data: dict[str, Tensor], output_count: int) -> tuple[Tensor, Tensor]:
    """Return the (items, outputs) signal and the (items,) variance of theta's noise."""
    prior = target.model.item_prior
    item_count = len(target.data.items)
    scales = pt.exp(pm.Normal("log_item_scales", prior.log_scale_mean, prior.log_scale_sd))
    pm.Potential("taper", -((scales / (SCALE_TAPER_SD * output_count)) ** 2).sum() / 2)
    scale = {name: scales[n] for n, name in enumerate(get_scale_names(target.data))}
    terms = []
    variance = pt.ones(item_count)
    if "covariate_weight" in scale:
        terms.append(scale["covariate_weight"] * data["prediction"])
        variance += scale["covariate_weight"] ** 2 * data["predictive_variance"]
    if "group_sd" in scale:
        group_z = pm.Normal("group_z", 0, 1, shape=(output_count, prior.group_count))
        terms.append(scale["group_sd"] * group_z.T[target.data.group_idx])
    signal = sum(term - term.mean(axis=0) for term in terms)
    if "community_sd" in scale:
        community_z = pm.Normal("community_z", 0, 1, shape=(output_count, len(prior.community_basis)))
        signal += scale["community_sd"] * (community_z @ data["community_basis"]).T
    if "assignment_sd" in scale:
        assignment_z = pm.Normal("assignment_z", 0, 1, shape=(output_count, prior.annotator_count))
        is_answered = data["annotators_per_item"] > 0
        loading = data["weight"] / pt.maximum(data["annotators_per_item"], 1)[data["item"]]
        per_answer = scale["assignment_sd"] * assignment_z.T[data["annotator"]] * loading[:, None]
        assigned = pt.inc_subtensor(pt.zeros((item_count, output_count))[data["item"]], per_answer)
        signal += assigned - is_answered[:, None] * assigned.sum(axis=0) / is_answered.sum()
        variance += (scale.get("community_sd", 0) ** 2 + scale["assignment_sd"] ** 2) * (1 - is_answered)
    return signal, variance


def _center(effect: Tensor, weight: Tensor) -> Tensor:
    return effect - (weight * effect).sum(axis=-1, keepdims=True)
