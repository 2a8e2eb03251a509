"""The annotators' priors of Nakano and Goto: the 2023 model and the reduced models of their 2024 follow-up.

The sampler's vector holds, annotator by annotator: the inverse softplus of the slope (if fitted), the threshold at the
anchor, and the log gaps between thresholds (one for all, if they are evenly spaced).
"""

from typing import NamedTuple, Self

import numpy as np

from earmark.irt.mcmc.partial_pooling import ParameterLayout, evaluate_normal
from earmark.irt.models.graded_response import apply_ordered_transform, apply_ordered_transform_vjp
from earmark.utils.arrays import Floats
from earmark.utils.jit import njit_no_alloc

# As printed for the evenly spaced models: the mean and SD of a Normal, and the scale of a HalfNormal.
EVEN_FIRST_THRESHOLD_PRIOR = (-4.0, 3.0)
EVEN_GAP_SCALE = 3.0


class PaperPrior(NamedTuple):
    """Which of the papers' models this is. `threshold_mean` is (levels - 1,), for thresholds that are not even."""

    has_slope: bool
    is_shared: bool
    is_even: bool
    threshold_mean: Floats

    @classmethod
    def from_name(cls, model: str, level_count: int, threshold_span: float) -> Self:
        """Parse a name from `options.MODELS`. A single threshold has the prior mean 0, and is never called even."""
        has_gaps = level_count > 2
        return cls(
            has_slope="no-slope" not in model,
            is_shared="shared" in model,
            is_even="even" in model and has_gaps,
            threshold_mean=np.linspace(-threshold_span, threshold_span, level_count - 1) if has_gaps else np.zeros(1),
        )


def build_paper_layout(
    prior: PaperPrior, level_counts: Floats, cumulative_logits: Floats, anchor: int
) -> ParameterLayout:
    """Return starting values and rough scales. The arguments are those of `build_hierarchical_prior`."""
    log_gaps = np.log(np.diff(cumulative_logits))
    initial = [1.0] if prior.has_slope else []
    initial.append(np.clip(cumulative_logits[anchor], -2, 2))
    initial.extend([log_gaps.mean()] if prior.is_even else log_gaps)
    scale = (1 + 0.1 * level_counts.sum(axis=1)) ** -0.5
    return ParameterLayout.from_unpooled(np.tile(initial, len(level_counts)), np.repeat(scale, len(initial)))


@njit_no_alloc
def fill_paper_parameters(parameters: Floats, prior: PaperPrior, anchor: int, slope: Floats, cutpoint: Floats) -> None:
    """Fill the (annotators,) `slope` and the (annotators, levels - 1) `cutpoint` from the sampler's vector."""
    annotator_count, cutpoint_count = cutpoint.shape
    stride = len(parameters) // annotator_count
    for j in range(annotator_count):
        slope_idx = j * stride
        location_idx = slope_idx + int(prior.has_slope)
        slope[j] = np.log1p(np.exp(parameters[slope_idx])) if prior.has_slope else 1.0
        for k in range(1, cutpoint_count):
            cutpoint[j, k] = parameters[location_idx + (1 if prior.is_even else k)]
        apply_ordered_transform(parameters[location_idx], anchor, cutpoint[j])
        for k in range(cutpoint_count):
            cutpoint[j, k] *= slope[j]


@njit_no_alloc
def fill_paper_parameters_vjp(
    parameters: Floats,
    prior: PaperPrior,
    anchor: int,
    slope: Floats,
    cutpoint: Floats,
    slope_gradient: Floats,
    cutpoint_gradient: Floats,
    gradient: Floats,
) -> float:
    """Fill `gradient` from those for the slopes and cutpoints, plus the prior's. Overwrites the last four inputs.

    A cutpoint is slope * threshold. A log gap g has the log Jacobian g. The slope a = softplus(x) has the derivative
    1 - exp(-a), the log Jacobian x - a and the log prior -a**2 / 2.

    Returns:
        The log prior with its Jacobians.
    """
    annotator_count, cutpoint_count = cutpoint.shape
    stride = len(parameters) // annotator_count
    log_prior = 0.0
    for j in range(annotator_count):
        slope_idx = j * stride
        location_idx = slope_idx + int(prior.has_slope)
        threshold = cutpoint[j]
        threshold_gradient = cutpoint_gradient[j]
        for k in range(cutpoint_count):
            threshold[k] /= slope[j]
            slope_gradient[j] += threshold_gradient[k] * threshold[k]
            threshold_gradient[k] *= slope[j]
            if not prior.is_even:
                log_density, derivative = evaluate_normal(threshold[k], prior.threshold_mean[k], 1.0)
            elif k == 0:
                log_density, derivative = evaluate_normal(threshold[0], *EVEN_FIRST_THRESHOLD_PRIOR)
            else:
                continue
            log_prior += log_density
            threshold_gradient[k] += derivative
        apply_ordered_transform_vjp(threshold, anchor, threshold_gradient)  # now for the location, then the log gaps
        gradient[location_idx] = threshold_gradient[0]
        if prior.is_even:
            log_gap = parameters[location_idx + 1]
            squared_z = (np.exp(log_gap) / EVEN_GAP_SCALE) ** 2
            log_prior += log_gap - 0.5 * squared_z
            gradient[location_idx + 1] = threshold_gradient[1:].sum() + 1 - squared_z
        else:
            for k in range(1, cutpoint_count):
                log_prior += parameters[location_idx + k]
                gradient[location_idx + k] = threshold_gradient[k] + 1
        if prior.has_slope:
            jacobian_gradient = np.exp(-slope[j])
            log_prior += parameters[slope_idx] - slope[j] - 0.5 * slope[j] ** 2
            gradient[slope_idx] = (slope_gradient[j] - slope[j]) * (1 - jacobian_gradient) + jacobian_gradient
    return log_prior
