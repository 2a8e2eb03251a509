"""Joint draws of items and annotators. The fast sampler sums the items out, so they are drawn here, given each draw."""

from typing import TYPE_CHECKING, Any

import numpy as np

from earmark.irt.models.hierarchical_prior import EFFECT_SD_MEDIANS
from earmark.irt.models.item_prior import get_scale_names
from earmark.irt.models.latent_class_density import EFFECT_NAMES, SKILL
from earmark.irt.models.latent_class_target import LatentClassTarget
from earmark.irt.models.ordinal_density import allocate_workspace, compute_log_likelihood
from earmark.irt.models.ordinal_target import OrdinalTarget
from earmark.irt.models.quadrature import make_uniform_grid
from earmark.irt.question_fit import QuestionFit
from earmark.utils.arrays import Floats, Ints
from earmark.utils.jit import njit_cached

if TYPE_CHECKING:
    from xarray import DataTree

MAX_ITEM_DRAWS = 20_000_000  # draws times items; past this, the draws are thinned further
MIN_DRAWS_PER_CHAIN = 50
MIN_NODES = 96

type Variables = dict[str, tuple[tuple[str, ...], Any]]  # each one's dimensions after the draw, and its values


def sample_joint_posterior(fit: QuestionFit) -> "DataTree":
    """Return the groups `posterior` and, after NUTS, `sample_stats`."""
    from xarray import Dataset, DataTree  # slow to import

    target = fit.target
    rng = np.random.default_rng(0)
    chain_count, draw_count, parameter_count = fit.draws.shape
    stride = 1 if fit.trace is not None else 1 + chain_count * draw_count * len(fit.data.items) // MAX_ITEM_DRAWS
    thinned = fit.draws[:, :: min(stride, max(draw_count // MIN_DRAWS_PER_CHAIN, 1))]
    draws = thinned.reshape(-1, parameter_count)
    coords: dict[str, Any] = {"chain": np.arange(chain_count), "draw": np.arange(thinned.shape[1])}
    coords |= {"item": fit.data.items, "annotator": fit.data.annotators}
    if isinstance(target, LatentClassTarget):
        variables = _sample_latent_class_variables(target, draws, rng)
    else:
        theta = _sample_theta(target, draws, rng) if fit.trace is None else fit.trace["posterior"]["theta"].to_numpy()
        variables = {"theta": (("item",), theta.reshape(len(draws), -1)), **_get_ordinal_variables(target, draws)}
        coords["above_level"] = np.arange(1, fit.data.level_count)
    variables |= _name_scales(get_scale_names(fit.data), draws[:, target.model.item_prior_start :])
    by_chain = {
        name: (("chain", "draw", *dims), values.reshape(chain_count, -1, *values.shape[1:]))
        for name, (dims, values) in variables.items()
    }
    groups = {"posterior": Dataset(by_chain, coords)}
    if fit.trace is not None:
        groups["sample_stats"] = fit.trace["sample_stats"].to_dataset()
    return DataTree.from_dict(groups)


@njit_cached
def sample_categorical(probabilities: Floats, row_idx: Ints, rng: np.random.Generator) -> Ints:
    """Return, for each entry of `row_idx`, a column drawn with that row's (unnormalised) `probabilities`."""
    columns = np.zeros(len(row_idx), np.int64)
    for n, row in enumerate(row_idx):
        column = 0
        remaining = rng.random() * probabilities[row].sum() - probabilities[row, 0]
        while remaining > 0 and column < probabilities.shape[1] - 1:
            column += 1
            remaining -= probabilities[row, column]
        columns[n] = column
    return columns


def _sample_theta(target: OrdinalTarget, draws: Floats, rng: np.random.Generator) -> Floats:
    """Draw a node of a fine grid, and then a uniform position in its cell."""
    model = target.model.replace_grid(make_uniform_grid(max(MIN_NODES, 2 * len(target.model.grid))))
    workspace = allocate_workspace(model, len(model.patterns.item_count))
    theta = (model.grid[1] - model.grid[0]) * rng.uniform(-0.5, 0.5, (len(draws), len(target.pattern_idx)))
    for row, draw in zip(theta, draws, strict=True):
        compute_log_likelihood(draw.astype(float), model, workspace)
        row += model.grid[sample_categorical(workspace.posterior, target.pattern_idx, rng)]
    return np.asarray(theta)


def _get_ordinal_variables(target: OrdinalTarget, draws: Floats) -> Variables:
    slope, cutpoint, theta_scale = target.unpack_draws(draws)
    variables: Variables = {
        "slope": (("annotator",), slope),
        "threshold": (("annotator", "above_level"), cutpoint / slope[..., None]),
    }
    if get_scale_names(target.data):
        variables["explained"] = ((), 1 - theta_scale**2)
    log_sds = draws[:, target.model.level_count : len(target.model.hierarchical_prior.mean)]
    return variables | _name_scales([f"{name}_sd" for name in EFFECT_SD_MEDIANS], log_sds)


def _sample_latent_class_variables(target: LatentClassTarget, draws: Floats, rng: np.random.Generator) -> Variables:
    true_class = []
    accuracy = []
    for draw in draws:
        posterior, _, responses = target.compute_conditionals(draw)
        true_class.append(sample_categorical(posterior, target.pattern_idx, rng))
        accuracy.append(responses.diagonal(axis1=1, axis2=2).mean(axis=1))
    variables: Variables = {
        "true_class": (("item",), np.array(true_class)),
        "accuracy": (("annotator",), np.array(accuracy)),
    }
    return variables | _name_scales([f"{name}_sd" for name in EFFECT_NAMES], draws[:, SKILL + 1 :])


def _name_scales(names: list[str], log_scales: Floats) -> Variables:
    """Pair `names` with the leading columns of (draws, parameters) `log_scales`, as far as both go."""
    return {name: ((), np.exp(column)) for name, column in zip(names, log_scales.T, strict=False)}
