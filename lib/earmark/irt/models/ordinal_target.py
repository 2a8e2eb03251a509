"""The sampler's target for one question with ordered answers."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from earmark.irt.mcmc.hmc import HMCConfig, Trace, run_chain
from earmark.irt.mcmc.mass_matrix import InverseMassMatrix
from earmark.irt.mcmc.partial_pooling import ParameterLayout
from earmark.irt.models.hierarchical_prior import NO_HIERARCHICAL_PRIOR, build_hierarchical_prior
from earmark.irt.models.item_prior import build_item_prior
from earmark.irt.models.marginal_likelihood import BATCH_SIZE, find_patterns
from earmark.irt.models.ordinal_density import (
    OrdinalModel,
    allocate_workspace,
    compute_log_density,
    compute_log_likelihood,
    unpack_parameters,
)
from earmark.irt.models.paper_priors import PaperPrior, build_paper_layout
from earmark.irt.models.quadrature import TOLERANCE, choose_sampling_grid, locate_information, make_scoring_grid
from earmark.irt.response_data import ResponseData
from earmark.utils.arrays import Floats, Ints
from earmark.utils.jit import njit_cached

QUADRATURE_CHECK_DRAWS = 24
MIN_RESPONSE_PROBABILITY = 1e-12  # so that the far tail of a posterior, divided by it, stays negligible
MIN_ABSOLUTE_SLOPE = 1e-9  # draws are stored rounded, and a threshold is divided by its slope
# The rough precision of one answer about the item prior's signal.
TAG_INFORMATION = 0.15
RATING_INFORMATION = 0.3


class AnnotatorDraws(NamedTuple):
    """`slope` is (draws, annotators), `cutpoint` (draws, annotators, levels - 1) and `theta_scale` (draws,)."""

    slope: Floats
    cutpoint: Floats
    theta_scale: Floats


class OrdinalTarget:
    """One question under one of `options.MODELS`.

    Attributes:
        model: on the uniform grid for scores.
        sampling_model: the same on the chains' grid.
        parameter_set_idx: (annotators,) whose parameters each annotator has. In a shared model all have the first.
        pattern_idx, prior_idx: (items,) each item's response pattern and row of the item prior.
    """

    def __init__(self, data: ResponseData, model_name: str, threshold_span: float = 1.0) -> None:
        self.data = data
        level_count = data.level_count
        paper_prior = PaperPrior.from_name(model_name, level_count, threshold_span)
        self.parameter_set_idx: Ints = np.arange(len(data.annotators))
        level_counts = data.level_counts
        if paper_prior.is_shared:
            self.parameter_set_idx = np.zeros(len(data.annotators), int)
            level_counts = level_counts.sum(axis=0, keepdims=True)
        set_count = len(level_counts)

        smoothed_counts = level_counts.sum(axis=0) + 0.5
        cumulative_logits = logit(smoothed_counts.cumsum()[:-1] / smoothed_counts.sum())
        # Cutpoints are built outward from the one that splits the answers most evenly: the best determined.
        anchor = int(np.abs(cumulative_logits).argmin())
        is_hierarchical = model_name == "auto"
        direction = data.direction if is_hierarchical else 1.0
        if is_hierarchical:
            hierarchical_prior, annotator_layout = build_hierarchical_prior(
                level_counts, cumulative_logits, anchor, data.camp_idx, direction
            )
        else:
            hierarchical_prior = NO_HIERARCHICAL_PRIOR
            annotator_layout = build_paper_layout(paper_prior, level_counts, cumulative_logits, anchor)
        z_scores = (data.level_idx - data.level_idx.mean()) / max(data.level_idx.std(), 1e-9)
        item_prior, item_layout, self.prior_idx = build_item_prior(
            data,
            output_count=1,
            answer_information=TAG_INFORMATION if level_count == 2 else RATING_INFORMATION,
            item_estimate=2 * direction * data.average_by_item(z_scores[:, None]),
        )
        self.layout = annotator_layout.append(item_layout)

        response_rows = self.parameter_set_idx[data.annotator_idx] * level_count + data.level_idx
        patterns, self.pattern_idx = find_patterns(
            np.concatenate([data.item_idx, np.arange(len(data.items))]),
            np.concatenate([response_rows, set_count * level_count + self.prior_idx]),
            np.concatenate([data.answer_weight, np.ones(len(data.items))]),
        )
        item_prior_start = len(annotator_layout.initial)
        self.model = OrdinalModel(
            patterns,
            set_count,
            level_count,
            anchor,
            item_prior_start,
            is_hierarchical,
            hierarchical_prior,
            paper_prior,
            item_prior,
        )
        self.hyperparameter_count = len(hierarchical_prior.mean) + len(item_prior.log_scale_mean)
        effect_idx = np.arange(len(hierarchical_prior.mean), item_prior_start)
        assignment_idx = len(self.layout.initial) + np.arange(-item_prior.annotator_count, 0)
        self.block_idx: Ints = (
            np.r_[effect_idx, assignment_idx].reshape(-1, set_count)
            if is_hierarchical
            else effect_idx.reshape(set_count, -1).T
        )
        self._adapt_scoring_grid(self.unpack_draws(self.layout.initial[None]))
        self.sampling_model = self.model

    @property
    def state_codes(self) -> Floats:
        """(states, 1) the value of theta at each node."""
        return self.model.grid[:, None].astype(float)

    def run_chain(
        self,
        layout: ParameterLayout,
        start: Floats,
        mass: InverseMassMatrix,
        config: HMCConfig,
        rng: np.random.Generator,
    ) -> Trace:
        """See `mcmc.chains.Target`."""
        return _run_chain(self.sampling_model, layout, start, mass, config, rng)

    def refine_quadrature(self, draws: Floats) -> bool:
        """Adapt both grids to (draws, parameters). Return whether the chains' grid was accurate enough before."""
        checked = np.ascontiguousarray(draws[:: int(np.ceil(len(draws) / QUADRATURE_CHECK_DRAWS))], float)
        annotators = self.unpack_draws(checked)
        self._adapt_scoring_grid(annotators)
        center, sd = locate_information(annotators.slope, annotators.cutpoint, self.data.level_counts.sum(axis=1))
        grid, accurate_values = choose_sampling_grid(
            lambda nodes: _compute_log_likelihoods(checked, self.model.replace_grid(nodes)), center, sd
        )
        error_sd = np.std(_compute_log_likelihoods(checked, self.sampling_model) - accurate_values)
        self.sampling_model = self.model.replace_grid(grid)
        return bool(error_sd < 2 * TOLERANCE)

    def _adapt_scoring_grid(self, annotators: AnnotatorDraws) -> None:
        # The most Fisher information that an answer can hold: that of equally likely levels.
        information = (annotators.slope**2).mean(axis=0) * (1 - 1 / self.model.level_count**2) / 3
        item_information = np.bincount(self.data.item_idx, information[self.data.annotator_idx])
        max_precision = item_information.max() + (annotators.theta_scale**-2).mean()
        self.model = self.model.replace_grid(make_scoring_grid(max_precision))

    def unpack_draws(self, draws: Floats) -> AnnotatorDraws:
        """Return the slopes, cutpoints and scale of theta's prior for (draws, parameters)."""
        slope, cutpoint, theta_scale = _unpack_draws(np.ascontiguousarray(draws, float), self.model)
        slope[slope == 0] = MIN_ABSOLUTE_SLOPE
        return AnnotatorDraws(slope[:, self.parameter_set_idx], cutpoint[:, self.parameter_set_idx], theta_scale)

    def compute_conditionals(self, draw: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the probabilities that one draw implies.

        They are the posterior (patterns, nodes), the prior (prior rows, nodes) and the responses (annotators, levels,
        nodes).
        """
        model = self.model
        workspace = allocate_workspace(model, len(model.patterns.item_count))
        compute_log_likelihood(draw.astype(float), model, workspace)
        responses, prior = np.split(np.exp(workspace.table, dtype=float), [len(workspace.log_survival)])
        responses = responses.reshape(model.annotator_count, model.level_count, -1) + MIN_RESPONSE_PROBABILITY
        return workspace.posterior.astype(float), prior, responses[self.parameter_set_idx]

    def get_monitored_parameters(self, draws: Floats) -> Floats:
        """Return the hyperparameters and the item prior's parameters, then the annotators'."""
        model = self.model
        if not model.is_hierarchical:
            return np.roll(draws, -model.item_prior_start, axis=1)
        slope, cutpoint, _ = self.unpack_draws(draws)
        hyperparameters = draws[:, : len(model.hierarchical_prior.mean)]
        columns = [hyperparameters, draws[:, model.item_prior_start :], slope, cutpoint.reshape(len(draws), -1)]
        return np.concatenate(columns, axis=1, dtype=np.float32)


@njit_cached
def _run_chain(
    model: OrdinalModel,
    layout: ParameterLayout,
    start: Floats,
    mass: InverseMassMatrix,
    config: HMCConfig,
    rng: np.random.Generator,
) -> Trace:
    workspace = allocate_workspace(model, min(BATCH_SIZE, len(model.patterns.item_count)))
    return run_chain(compute_log_density, model, workspace, layout, start, mass, config, rng)


@njit_cached
def _compute_log_likelihoods(draws: Floats, model: OrdinalModel) -> Floats:
    workspace = allocate_workspace(model, min(BATCH_SIZE, len(model.patterns.item_count)))
    log_likelihoods = np.empty(len(draws))
    for draw in range(len(draws)):
        log_likelihoods[draw] = compute_log_likelihood(draws[draw], model, workspace)[0]
    return log_likelihoods


@njit_cached
def _unpack_draws(draws: Floats, model: OrdinalModel) -> tuple[Floats, Floats, Floats]:
    workspace = allocate_workspace(model, min(BATCH_SIZE, len(model.patterns.item_count)))
    slope = np.empty((len(draws), model.annotator_count))
    cutpoint = np.empty((len(draws), model.annotator_count, model.level_count - 1))
    theta_scale = np.empty(len(draws))
    for draw in range(len(draws)):
        theta_scale[draw] = unpack_parameters(draws[draw], model, workspace)
        for j in range(model.annotator_count):
            slope[draw, j] = workspace.slope[j]
            for k in range(model.level_count - 1):
                cutpoint[draw, j, k] = workspace.cutpoint[j, k]
    return slope, cutpoint, theta_scale
