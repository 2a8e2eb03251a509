"""The log posterior of the annotators' parameters for tags and ratings, with every item's theta summed out."""

from typing import NamedTuple, Self

import numpy as np

from earmark.irt.mcmc.simd import allocate_table
from earmark.irt.models.graded_response import fill_response_table, fill_response_table_vjp
from earmark.irt.models.hierarchical_prior import (
    HierarchicalPrior,
    fill_hierarchical_parameters,
    fill_hierarchical_parameters_vjp,
)
from earmark.irt.models.item_prior import ItemPrior, fill_signal, fill_signal_vjp
from earmark.irt.models.marginal_likelihood import Patterns, apply_log_softmax_vjp, marginalize_states
from earmark.irt.models.paper_priors import PaperPrior, fill_paper_parameters, fill_paper_parameters_vjp
from earmark.irt.models.theta_prior import (
    compute_theta_scale,
    fill_noise_variance,
    fill_noise_variance_vjp,
    fill_prior_table,
    fill_prior_table_vjp,
)
from earmark.utils.arrays import Floats
from earmark.utils.jit import njit_cached, njit_no_alloc


class OrdinalModel(NamedTuple):
    """The data and constants of one question.

    The sampler's vector holds the annotators' parameters and, from `item_prior_start` on, those of the item prior.
    `is_hierarchical` says which of the two annotator priors applies.
    """

    patterns: Patterns
    annotator_count: int
    level_count: int
    anchor: int
    item_prior_start: int
    is_hierarchical: bool
    hierarchical_prior: HierarchicalPrior
    paper_prior: PaperPrior
    item_prior: ItemPrior
    grid: Floats = np.zeros(0, np.float32)
    log_cell_width: Floats = np.zeros(0, np.float32)

    def replace_grid(self, grid: Floats) -> Self:
        """Return this model on other quadrature nodes."""
        return self._replace(grid=grid, log_cell_width=np.log(np.gradient(grid)))


class OrdinalWorkspace(NamedTuple):
    """Arrays that one chain reuses. `table` has a row per annotator and level, and then per item prior."""

    slope: Floats
    cutpoint: Floats
    signal: Floats
    variance: Floats
    table: Floats
    log_survival: Floats
    gap_factor: Floats
    expected_counts: Floats
    posterior: Floats
    slope_gradient: Floats
    cutpoint_gradient: Floats
    signal_gradient: Floats
    variance_gradient: Floats


@njit_cached
def allocate_workspace(model: OrdinalModel, posterior_row_count: int) -> OrdinalWorkspace:
    """Return a workspace whose prior rows have no signal. See `marginalize_states` for the posterior's rows."""
    response_count = model.annotator_count * model.level_count
    prior_count = len(model.item_prior.item_share)
    node_count = len(model.grid)
    slope = np.empty(model.annotator_count)
    cutpoint = np.empty((model.annotator_count, model.level_count - 1))
    signal = np.zeros(prior_count, np.float32)
    variance = np.ones(prior_count, np.float32)
    table = allocate_table(response_count + prior_count, node_count)
    fill_prior_table(signal, variance, 1.0, model.item_prior, model.grid, model.log_cell_width, table[response_count:])
    return OrdinalWorkspace(
        slope=slope,
        cutpoint=cutpoint,
        signal=signal,
        variance=variance,
        table=table,
        log_survival=allocate_table(response_count, node_count),
        gap_factor=cutpoint.copy(),
        expected_counts=allocate_table(len(table), node_count),
        posterior=allocate_table(posterior_row_count, node_count),
        slope_gradient=slope.copy(),
        cutpoint_gradient=cutpoint.copy(),
        signal_gradient=signal.copy(),
        variance_gradient=signal.copy(),
    )


@njit_no_alloc
def unpack_parameters(parameters: Floats, model: OrdinalModel, workspace: OrdinalWorkspace) -> float:
    """Fill the workspace's slopes, cutpoints, signal and variance. Return the scale of theta's prior."""
    split = model.item_prior_start
    if model.is_hierarchical:
        fill_hierarchical_parameters(
            parameters[:split], model.hierarchical_prior, model.anchor, workspace.slope, workspace.cutpoint
        )
    else:
        fill_paper_parameters(parameters[:split], model.paper_prior, model.anchor, workspace.slope, workspace.cutpoint)
    if len(parameters) == split:
        return 1.0
    fill_signal(parameters[split:], model.item_prior, workspace.signal.reshape(-1, 1))
    fill_noise_variance(parameters[split:], model.item_prior, workspace.variance)
    return compute_theta_scale(workspace.signal, workspace.variance, model.item_prior.item_share)


@njit_no_alloc
def compute_log_likelihood(parameters: Floats, model: OrdinalModel, workspace: OrdinalWorkspace) -> tuple[float, float]:
    """Return the log likelihood and the scale of theta's prior. The table, counts and posterior stay in `workspace`."""
    scale = unpack_parameters(parameters, model, workspace)
    table = workspace.table
    fill_response_table(
        workspace.slope, workspace.cutpoint, model.grid, table, workspace.log_survival, workspace.gap_factor
    )
    if len(parameters) > model.item_prior_start:
        prior_table = table[len(workspace.log_survival) :]
        fill_prior_table(
            workspace.signal, workspace.variance, scale, model.item_prior, model.grid, model.log_cell_width, prior_table
        )
    return marginalize_states(model.patterns, table, workspace.expected_counts, workspace.posterior), scale


@njit_no_alloc
def compute_log_density(
    parameters: Floats, gradient: Floats, model: OrdinalModel, workspace: OrdinalWorkspace
) -> float:
    """Return the log posterior without the pooled effects' prior, and fill `gradient`."""
    log_density, scale = compute_log_likelihood(parameters, model, workspace)
    split = model.item_prior_start
    fill_response_table_vjp(
        model.grid,
        workspace.log_survival,
        workspace.gap_factor,
        workspace.expected_counts,
        workspace.slope_gradient,
        workspace.cutpoint_gradient,
    )
    arrays = (workspace.slope, workspace.cutpoint, workspace.slope_gradient, workspace.cutpoint_gradient)
    if model.is_hierarchical:
        log_density += fill_hierarchical_parameters_vjp(
            parameters[:split], model.hierarchical_prior, model.anchor, *arrays, gradient[:split]
        )
    else:
        log_density += fill_paper_parameters_vjp(
            parameters[:split], model.paper_prior, model.anchor, *arrays, gradient[:split]
        )
    if len(parameters) > split:
        response_count = len(workspace.log_survival)
        logit_gradient = workspace.expected_counts[response_count:]
        apply_log_softmax_vjp(workspace.table[response_count:], logit_gradient)
        fill_prior_table_vjp(
            workspace.signal,
            workspace.variance,
            scale,
            model.item_prior,
            model.grid,
            logit_gradient,
            workspace.signal_gradient,
            workspace.variance_gradient,
        )
        gradient[split:] = 0.0
        fill_noise_variance_vjp(parameters[split:], model.item_prior, workspace.variance_gradient, gradient[split:])
        signal_gradient = workspace.signal_gradient.reshape(-1, 1)
        log_density += fill_signal_vjp(parameters[split:], model.item_prior, signal_gradient, gradient[split:])
    return log_density
