import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.irt.covariates import build_item_covariates
from earmark.irt.mcmc.sampler import thin_draws
from earmark.irt.models import quadrature
from earmark.irt.models.marginal_likelihood import BATCH_SIZE
from earmark.irt.models.ordinal_density import allocate_workspace, compute_log_likelihood
from earmark.irt.models.ordinal_target import OrdinalTarget
from earmark.irt.models.quadrature import TOLERANCE, make_sinh_grid, make_uniform_grid
from earmark.irt.response_data import split_questions
from scipy.special import expit


def simulate_near_unanimous_tag():
    rng = np.random.default_rng(0)
    ticked = rng.random((400, 20)) < expit(15 * (rng.normal(size=(400, 1)) - rng.normal(1.2, 0.15, 20)))
    table = pd.DataFrame(ticked.astype(int), pd.Index(map(str, range(400)), name="item"), list("ABCDEFGHIJKLMNOPQRST"))
    return em.read_annotations(table, layout="wide", value="tag")


def evaluate_on_grid(target, grid, draws):
    model = target.model.replace_grid(grid)
    return np.array([compute_log_likelihood(draw, model, allocate_workspace(model, BATCH_SIZE))[0] for draw in draws])


@pytest.mark.parametrize(("center", "sd"), [(0, 1.5), (1.7, 0.2), (-3, 0.5)])
def test_sinh_grid_integrates_normal_moments(center, sd):
    grid = make_sinh_grid(64, center, sd).astype(float)
    mass = np.gradient(grid) * np.exp(-((grid - 0.4) ** 2) / 2)
    np.testing.assert_allclose([np.average(grid**k, weights=mass) for k in (1, 2)], [0.4, 1.16], atol=1e-3)


def test_steep_curves_need_fewer_sinh_nodes_than_uniform_nodes():
    fit = em.aggregate(simulate_near_unanimous_tag()).questions["tag"]
    grid = fit.target.sampling_model.grid
    sinh, uniform, exact = (
        evaluate_on_grid(fit.target, nodes, thin_draws(fit.draws, 60))
        for nodes in (grid, make_uniform_grid(len(grid)), make_uniform_grid(2048))
    )
    assert len(grid) <= 64
    assert np.std(sinh - exact) < 2 * TOLERANCE < np.std(uniform - exact)


def test_batch_from_a_coarse_grid_is_drawn_again(monkeypatch):
    tag = simulate_near_unanimous_tag()
    expected = em.aggregate(tag).annotators["slope"].mean()
    calls = []

    def make_coarse_grid_in_warmup(node_count, center, sd):
        """Two equal grids agree, so each of the four checks in warm-up accepts the first."""
        calls.append(node_count)
        return make_uniform_grid(16) if len(calls) <= 8 else make_sinh_grid(node_count, center, sd)

    monkeypatch.setattr(quadrature, "make_sinh_grid", make_coarse_grid_in_warmup)
    assert em.aggregate(tag).annotators["slope"].mean() == pytest.approx(expected, rel=0.05)


def test_group_prior_gains_nothing_by_narrowing_onto_one_node():
    tag = simulate_near_unanimous_tag()
    groups = tag.table.groupby("item")["answer"].mean() > 0.5
    (data,) = split_questions(tag, build_item_covariates(tag.table["item"], None, groups))
    target = OrdinalTarget(data, "auto")
    draws = target.layout.initial[None].copy()
    draws[0, -2:] = 1e4 * np.array([-groups.mean(), 1 - groups.mean()])  # The group effects leave almost no noise.
    low, high = draws[0, -2:] * target.unpack_draws(draws).theta_scale
    grid = (low + (high - low) / 8 * np.arange(-12, 20)).astype(np.float32)
    assert evaluate_on_grid(target, grid, draws)[0] < 0
