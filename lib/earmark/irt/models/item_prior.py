"""The part of an item's prior that features, groups and the assignment of annotators explain.

    signal_i = covariate_weight * prediction_i + group_effect[group_i]
               + community_effect @ community_basis[:, i] + mean(assignment_effect[j] for j who answered i)

The prediction comes from `gp_prior.py`. The last two terms say that a community of annotators, or j alone, was
given unusually high or low items, which would otherwise be taken for severity. Each kind of effect is Normal with a
learned sd, and each term has mean 0 over items. The signal has one output for ordinal answers, and one per class.

The sampler's vector holds the log scales of the terms that are present, then a row per output of the group effects, of
the community effects and of the assignment effects. It is empty when no term is present.
"""

from typing import NamedTuple

import numpy as np

from earmark.irt.mcmc.partial_pooling import MIN_CENTERING_WEIGHT, ParameterLayout, evaluate_normal
from earmark.irt.models.marginal_likelihood import find_patterns
from earmark.irt.response_data import ResponseData
from earmark.utils.arrays import Floats, Ints
from earmark.utils.jit import njit_no_alloc

# The mean and SD of each log scale. A prediction is shrunk already, so its weight is near 1 however weak it is.
LOG_SCALE_PRIORS = {
    "covariate_weight": (0.3, 0.7),
    "group_sd": (-0.9, 1.2),
    "community_sd": (0.0, 1.2),
    "assignment_sd": (0.0, 1.2),
}
# Each scale also has a half-normal factor with this SD per output, which stops the signal from replacing the noise.
SCALE_TAPER_SD = 2.5


class ItemPrior(NamedTuple):
    """A row per distinct prior. The arrays of a term that is absent are empty.

    Attributes:
        item_share: (rows,) the share of the items that have each prior.
        prediction: (rows, outputs) float32.
        predictive_variance: (rows,) float32.
        group_idx: (rows,).
        community_basis: (components, rows) float32.
        annotator_start, annotator_idx: the annotators of each row's items, in CSR form.
        log_scale_mean, log_scale_sd: (terms,) the priors of the log scales.
    """

    item_share: Floats
    prediction: Floats
    predictive_variance: Floats
    group_idx: Ints
    group_count: int
    community_basis: Floats
    annotator_start: Ints
    annotator_idx: Ints
    annotator_count: int
    log_scale_mean: Floats
    log_scale_sd: Floats


def get_scale_names(data: ResponseData) -> list[str]:
    """Return the keys of `LOG_SCALE_PRIORS` whose terms are present, in the order of the sampler's vector."""
    is_present = (
        data.prediction is not None,
        len(data.group_idx) > 0,
        data.community_basis is not None,
        data.has_assignment_effect,
    )
    return [name for name, present in zip(LOG_SCALE_PRIORS, is_present, strict=True) if present]


def build_item_prior(
    data: ResponseData, output_count: int, answer_information: float, item_estimate: Floats
) -> tuple[ItemPrior, ParameterLayout, Ints]:
    """Return the prior, the layout of its parameters, and each item's row.

    Args:
        output_count: 1, or the number of classes.
        answer_information: the rough precision of one answer about the signal. It affects only the warm-up.
        item_estimate: (items, outputs) a rough signal from the mean answers. The chains start with all of it in the
            last two terms, since moving it there from the annotators' severities is slow.
    """
    row_idx = _find_prior_rows(data)
    example_idx = np.unique(row_idx, return_index=True)[1]  # an item for each row
    item_share = np.bincount(row_idx) / len(data.items)
    evidence = answer_information * data.annotators_per_item
    item_information = evidence / (1 + evidence) / output_count
    names = get_scale_names(data)
    log_scale_mean, log_scale_sd = np.array([LOG_SCALE_PRIORS[name] for name in names]).reshape(-1, 2).T.copy()
    layouts = [ParameterLayout.from_unpooled(log_scale_mean, 0.1)]

    prediction = np.zeros((0, output_count), np.float32)
    predictive_variance = np.zeros(0, np.float32)
    if data.prediction is not None:
        prediction = np.ascontiguousarray(data.prediction.mean - data.prediction.mean.mean(axis=0), np.float32)
        predictive_variance = data.prediction.variance.astype(np.float32)

    group_idx = data.group_idx
    group_share = np.bincount(group_idx) / len(data.items)
    if len(group_idx):
        information = np.tile(np.bincount(group_idx, item_information), (output_count, 1))
        layouts.append(ParameterLayout.from_pooled(information, names.index("group_sd"), group_share))
        group_idx = group_idx[example_idx]

    item_estimate = item_estimate - item_estimate.mean(axis=0)
    community_basis = np.zeros((0, len(item_share)), np.float32)
    if data.community_basis is not None:
        estimate = np.linalg.lstsq(data.community_basis.T, item_estimate)[0].T
        item_estimate -= (estimate @ data.community_basis).T
        information = np.tile(data.community_basis**2 @ item_information, (output_count, 1))
        layouts.append(ParameterLayout.from_pooled(information, names.index("community_sd"), 0.0, estimate))
        community_basis = np.ascontiguousarray(data.community_basis[:, example_idx], np.float32)

    annotator_start = np.zeros(0, np.int64)
    annotator_idx = np.zeros(0, np.uint32)
    if data.has_assignment_effect:
        loading = data.assignment_matrix
        annotator_share = loading.sum(axis=0) + MIN_CENTERING_WEIGHT
        information = np.tile(item_information @ loading.power(2), (output_count, 1))
        estimate = item_estimate.T @ loading / annotator_share
        centering_weight = annotator_share / annotator_share.sum()
        layouts.append(ParameterLayout.from_pooled(information, len(names) - 1, centering_weight, estimate))
        row_loading = loading[example_idx]
        annotator_start = row_loading.indptr.astype(np.int64)
        annotator_idx = row_loading.indices.astype(np.uint32)

    prior = ItemPrior(
        item_share,
        prediction,
        predictive_variance,
        group_idx,
        len(group_share),
        community_basis,
        annotator_start,
        annotator_idx,
        len(data.annotators) if data.has_assignment_effect else 0,
        log_scale_mean,
        log_scale_sd,
    )
    return prior, ParameterLayout.concatenate(*layouts), row_idx


def _find_prior_rows(data: ResponseData) -> Ints:
    """Items share a prior if they have no prediction, the same group and, where that counts, the same annotators."""
    all_items = np.arange(len(data.items))
    if data.prediction is not None:
        return all_items
    group_idx = data.group_idx if len(data.group_idx) else np.zeros(len(all_items), int)
    if not data.has_assignment_effect:
        return group_idx
    item_idx, annotator_idx = data.assignment_matrix.nonzero()
    return find_patterns(np.r_[item_idx, all_items], np.r_[annotator_idx, len(data.annotators) + group_idx])[1]


@njit_no_alloc
def fill_signal(parameters: Floats, prior: ItemPrior, signal: Floats) -> None:
    """Fill the float32 (rows, outputs) `signal` from the item prior's part of the sampler's vector."""
    output_count = signal.shape[1]
    flat_signal = signal.reshape(-1)
    flat_prediction = prior.prediction.reshape(-1)
    flat_signal[:] = 0.0
    if len(flat_prediction):
        covariate_weight = np.float32(np.exp(parameters[0]))
        for n in range(len(flat_prediction)):
            flat_signal[n] = covariate_weight * flat_prediction[n]
    for output in range(output_count):
        group_effect, community_effect, assignment_effect = _get_effects(parameters, prior, output, output_count)
        for row in range(len(prior.group_idx)):
            signal[row, output] += group_effect[prior.group_idx[row]]
        for component in range(len(prior.community_basis)):
            effect = np.float32(community_effect[component])
            for row in range(len(signal)):
                signal[row, output] += effect * prior.community_basis[component, row]
        for row in range(len(prior.annotator_start) - 1):
            start = prior.annotator_start[row]
            end = prior.annotator_start[row + 1]
            effect_sum = 0.0
            for n in range(np.uint64(start), np.uint64(end)):
                effect_sum += assignment_effect[prior.annotator_idx[n]]
            signal[row, output] += effect_sum / max(end - start, 1)


@njit_no_alloc
def fill_signal_vjp(parameters: Floats, prior: ItemPrior, signal_gradient: Floats, gradient: Floats) -> float:
    """Add to `gradient` the transpose of the signal's linear map, and the gradient of the log scales' prior.

    Returns:
        The log prior of the log scales.
    """
    output_count = signal_gradient.shape[1]
    flat_gradient = signal_gradient.reshape(-1)
    flat_prediction = prior.prediction.reshape(-1)
    if len(flat_prediction):
        weight_gradient = 0.0
        for n in range(len(flat_prediction)):
            weight_gradient += flat_gradient[n] * flat_prediction[n]
        gradient[0] += np.exp(parameters[0]) * weight_gradient
    for output in range(output_count):
        group_gradient, community_gradient, assignment_gradient = _get_effects(gradient, prior, output, output_count)
        for row in range(len(prior.group_idx)):
            group_gradient[prior.group_idx[row]] += signal_gradient[row, output]
        for component in range(len(prior.community_basis)):
            projection = 0.0
            for row in range(len(signal_gradient)):
                projection += signal_gradient[row, output] * prior.community_basis[component, row]
            community_gradient[component] += projection
        for row in range(len(prior.annotator_start) - 1):
            start = prior.annotator_start[row]
            end = prior.annotator_start[row + 1]
            per_annotator = signal_gradient[row, output] / max(end - start, 1)
            for n in range(np.uint64(start), np.uint64(end)):
                assignment_gradient[prior.annotator_idx[n]] += per_annotator
    log_prior = 0.0
    for n in range(len(prior.log_scale_mean)):
        log_density, derivative = evaluate_normal(parameters[n], prior.log_scale_mean[n], prior.log_scale_sd[n])
        taper = (np.exp(parameters[n]) / (SCALE_TAPER_SD * output_count)) ** 2
        log_prior += log_density - taper / 2
        gradient[n] += derivative - taper
    return log_prior


@njit_no_alloc
def _get_effects(vector: Floats, prior: ItemPrior, output: int, output_count: int) -> tuple[Floats, Floats, Floats]:
    """Return views of `vector` that start at one output's group, community and assignment effects."""
    group_start = len(prior.log_scale_mean)
    community_start = group_start + output_count * prior.group_count
    assignment_start = community_start + output_count * len(prior.community_basis)
    return (
        vector[group_start + output * prior.group_count :],
        vector[community_start + output * len(prior.community_basis) :],
        vector[assignment_start + output * prior.annotator_count :],
    )
