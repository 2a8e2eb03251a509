import arviz as az
import numpy as np
import pytest
from earmark.irt.mcmc.diagnostics import compute_rhat_ess


def test_rhat_and_ess_match_arviz():
    draws = np.random.default_rng(0).normal(size=(4, 1000, 2))
    for t in range(1, 1000):
        draws[:, t] += 0.6 * draws[:, t - 1]
    draws[0, :, 1] += 1
    r_hat, ess = compute_rhat_ess(draws)
    np.testing.assert_allclose(r_hat, [az.rhat(draws[..., n]) for n in range(2)], atol=0.005)
    assert ess[0] == pytest.approx(az.ess(draws[..., 0]), rel=0.1)
    assert ess[1] < 100
