"""The fast sampler's densities against their own gradients, and against the PyMC models."""

from dataclasses import replace

import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.irt.covariates import build_item_covariates
from earmark.irt.gp_prior import Prediction
from earmark.irt.mcmc.simd import allocate_table
from earmark.irt.models import latent_class_density, ordinal_density
from earmark.irt.models.graded_response import fill_response_table
from earmark.irt.models.latent_class_target import LatentClassTarget
from earmark.irt.models.marginal_likelihood import BATCH_SIZE, LOG_ZERO, find_patterns, marginalize_states
from earmark.irt.models.ordinal_target import OrdinalTarget
from earmark.irt.models.quadrature import make_uniform_grid
from earmark.irt.nuts import convert_to_sampler_vectors
from earmark.irt.options import MODELS
from earmark.irt.pymc_models import build_pymc_model
from earmark.irt.response_data import split_questions
from scipy.special import expit, logsumexp, softmax

ITEMS = list("abcde")
CASES = [
    *((model, 4, "") for model in MODELS),
    *(("auto", level_count, "") for level_count in (2, 3, 5)),
    ("paper", 2, ""),
    ("paper", 2, "features"),
    ("paper", 2, "groups"),
    ("auto", 3, "assignment, camps"),
    ("auto", 3, "features, groups, communities, assignment, ignored"),
    ("classes", 3, ""),
    ("classes", 3, "features, groups, assignment, ignored"),
]


def make_target(model, level_count, terms):
    rng = np.random.default_rng(level_count)
    answers = rng.integers(level_count, size=(5, 3))
    table = pd.DataFrame(answers, pd.Index(ITEMS, name="item"), list("XYZ"), dtype=float)
    table.loc["b", "Z"] = table.loc["e", "Y"] = table.loc["e", "Z"] = np.nan
    ratings = em.read_annotations(table, layout="wide", scale=(0, level_count - 1))
    groups = pd.Series(list("ppqqq"), ITEMS) if "groups" in terms else None
    (data,) = split_questions(ratings, build_item_covariates(ratings.table["item"], None, groups))
    data = replace(data, has_assignment_effect="assignment" in terms)
    if "features" in terms:
        mean = rng.normal(0, 0.6, (5, level_count if model == "classes" else 1))
        data = replace(data, prediction=Prediction(mean, rng.uniform(0, 0.4, 5)))
    if "communities" in terms:
        data = replace(data, community_basis=rng.normal(0, 0.5, (2, 5)))
    if "camps" in terms:
        data = replace(data, camp_idx=np.array([0, 1, 0]))
    if "ignored" in terms:
        data = replace(data, is_ignored=np.array([True, False, False]))  # which leaves item e without answers
    if model == "classes":
        return LatentClassTarget(replace(data, level_values=None, known_level=np.array([-1, 2, -1, -1, -1])))
    target = OrdinalTarget(data, model)
    target.model = target.model.replace_grid(make_uniform_grid(96))
    return target


def compute_log_density(target, parameters):
    module = latent_class_density if isinstance(target, LatentClassTarget) else ordinal_density
    gradient = np.empty(len(parameters))
    workspace = module.allocate_workspace(target.model, BATCH_SIZE)
    return module.compute_log_density(parameters, gradient, target.model, workspace), gradient


@pytest.mark.parametrize("case", CASES, ids=str)
def test_gradient_matches_finite_differences(case):
    target = make_target(*case)
    point = target.layout.initial + np.random.default_rng(0).normal(0, 0.4, len(target.layout.initial))
    step = 0.01  # The likelihood is in single precision, so it cannot be tiny.
    values = [[compute_log_density(target, point + sign * h)[0] for sign in (-1, 1)] for h in step * np.eye(len(point))]
    numeric = np.diff(values)[:, 0] / (2 * step)
    np.testing.assert_allclose(compute_log_density(target, point)[1], numeric, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_density_equals_the_pymc_model_with_theta_summed_out(case):
    target = make_target(*case)
    rng = np.random.default_rng(1)
    model = build_pymc_model(target)
    variables = [variable for variable in model.unobserved_value_vars if not variable.name.endswith("__")]
    compute_logp = model.compile_fn(model.logp(jacobian=False), inputs=model.value_vars, mode="FAST_COMPILE")
    compute_variables = model.compile_fn(variables, inputs=model.value_vars, mode="FAST_COMPILE")
    latent = next((name for name in ("noise_z", "theta") if name in model.named_vars), None)
    initial_point = model.initial_point()
    differences = []
    for _ in range(2):
        point = {name: value + rng.normal(0, 0.3, value.shape) for name, value in initial_point.items()}
        expected = joint = compute_logp(point)
        for is_item in np.eye(5, dtype=bool) if latent else []:
            nodes = np.linspace(-6, 6, 31)
            along_item = [compute_logp(point | {latent: np.where(is_item, node, point[latent])}) for node in nodes]
            expected = expected + logsumexp(along_item) - joint
        values = zip(variables, compute_variables(point), strict=True)
        draws = {variable.name: value[None, None] for variable, value in values}
        # The pooled effects' prior has its own test.
        expected += sum((z**2).sum() / 2 for name, z in draws.items() if name.endswith("_z") and name != latent)
        if "threshold" in draws:
            gaps = np.diff(draws["threshold"])[..., : 1 if target.model.paper_prior.is_even else None]
            expected += np.log(gaps).sum() + (np.log1p(-np.exp(-draws["slope"])).sum() if "slope" in draws else 0)
        differences.append(compute_log_density(target, convert_to_sampler_vectors(draws, target)[0, 0])[0] - expected)
    # The two grids cut the tails of Student's t at different points.
    tolerance = 1e-2 if target.data.has_assignment_effect else 2e-3
    assert differences[0] == pytest.approx(differences[1], abs=tolerance)


def test_two_levels_reduce_to_the_2pl():
    slope = np.array([0.4, 2.5])
    threshold = np.array([[-1.0], [0.7]])
    grid = make_uniform_grid(16)
    table = np.empty((4, 16), np.float32)
    fill_response_table(slope, slope[:, None] * threshold, grid, table, table.copy(), threshold.copy())
    np.testing.assert_allclose(np.exp(table[1::2]), expit(slope[:, None] * (grid - threshold)), rtol=1e-5)
    np.testing.assert_allclose(np.exp(table[::2]) + np.exp(table[1::2]), 1, rtol=1e-5)


@pytest.mark.parametrize("state_count", [3, 16, 32, 48, 100])
@pytest.mark.parametrize("item_count", [1, 70])
def test_marginalization_matches_double_precision(state_count, item_count):
    rng = np.random.default_rng(state_count)
    table = allocate_table(40, state_count)
    table[:, :state_count] = np.log(rng.dirichlet(np.ones(state_count), 40))
    table[0, state_count:] = LOG_ZERO
    factors = [[0, *rng.integers(1, 40, rng.choice([0, 1, 5, 300, 5000]))] for _ in range(item_count)]
    item_idx = np.repeat(range(item_count), list(map(len, factors)))
    patterns, pattern_idx = find_patterns(item_idx, np.concatenate(factors))
    counts = allocate_table(40, state_count)
    posterior = allocate_table(len(patterns.item_count), state_count)
    log_likelihood = marginalize_states(patterns, table, counts, posterior)

    log_joint = np.array([table[rows, :state_count].sum(axis=0, dtype=float) for rows in factors])
    assert log_likelihood == pytest.approx(logsumexp(log_joint, axis=1).sum(), rel=1e-6)
    np.testing.assert_allclose(posterior[pattern_idx, :state_count], softmax(log_joint, axis=1), atol=2e-3)
    row_counts = np.array([np.bincount(rows, minlength=40) for rows in factors])
    np.testing.assert_allclose(counts[:, :state_count], row_counts.T @ softmax(log_joint, axis=1), atol=0.2, rtol=2e-3)
