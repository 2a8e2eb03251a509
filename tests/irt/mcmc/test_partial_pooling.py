"""Whatever the sampler's approximation of the likelihood, the pooled effects' prior must stay Normal(0, sd)."""

import numpy as np
import pytest
from earmark.irt.mcmc.partial_pooling import ParameterLayout, transform_draws, transform_raw, transform_raw_vjp
from scipy.special import logsumexp
from scipy.stats import norm

each_centering = pytest.mark.parametrize("centering_weight", [0.0, [0.5, 0.3, 0.2]])


def make_layout(centering_weight, rng):
    """A log sd and one block of three effects, with a random approximation."""
    block = ParameterLayout.from_pooled(rng.gamma(1, 4, 3), 0, np.array(centering_weight), rng.normal(0, 0.5, 3))
    return ParameterLayout.concatenate(ParameterLayout.from_unpooled([0], 1), block)


def compute_log_density(raw, layout, coefficients):
    """The log likelihood is `coefficients @ effects`."""
    effects, conditional_sd = np.empty((2, 4))
    gradient = coefficients.copy()
    transform_raw(raw, layout, effects, conditional_sd)
    return coefficients @ effects + transform_raw_vjp(raw, layout, conditional_sd, gradient), gradient


@each_centering
def test_gradient_matches_finite_differences(centering_weight):
    rng = np.random.default_rng(0)
    layout = make_layout(centering_weight, rng)
    raw, coefficients = rng.normal(size=(2, 4))
    values = [[compute_log_density(raw + s * h, layout, coefficients)[0] for s in (-1, 1)] for h in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(
        compute_log_density(raw, layout, coefficients)[1], np.diff(values)[:, 0] / 2e-6, atol=1e-6
    )


@each_centering
def test_prior_is_normal_after_integrating_out_the_constant_that_centering_removes(centering_weight):
    rng = np.random.default_rng(1)
    constants = np.linspace(-12, 12, 801) if np.any(centering_weight) else np.zeros(1)
    differences = []
    for _ in range(4):
        layout = make_layout(centering_weight, rng)
        log_sd = rng.normal(0, 0.5)
        effects = rng.normal(size=3)
        root = np.sqrt(np.exp(-2 * log_sd) + layout.information[1:])
        shifted = effects + constants[:, None]
        raw = np.column_stack(
            [np.full(len(shifted), log_sd), shifted * root - layout.precision_weighted_mean[1:] / root]
        )
        np.testing.assert_allclose(transform_draws(raw, layout)[-1, 1:], effects - (effects * centering_weight).sum())
        actual = logsumexp([compute_log_density(row, layout, np.zeros(4))[0] for row in raw]) + np.log(root).sum()
        differences.append(actual - logsumexp(norm.logpdf(shifted, 0, np.exp(log_sd)).sum(axis=1)))
    np.testing.assert_allclose(differences, differences[0], atol=1e-8)


def test_adaptation_preserves_the_chains_effects():
    rng = np.random.default_rng(2)
    layout = make_layout(0.0, rng)
    positions, gradients, chain_positions = rng.normal(size=(3, 20, 4))
    adapted, _, moved = layout.adapt(positions, gradients, np.array([1, 0.5, 2, 0.8]), chain_positions)
    assert not np.allclose(moved, chain_positions)
    np.testing.assert_allclose(transform_draws(moved, adapted), transform_draws(chain_positions, layout))
