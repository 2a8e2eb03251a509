"""Split R-hat and effective sample size (ESS), cheap enough to compute after every batch of draws."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from earmark.utils.arrays import Floats
from earmark.utils.jit import njit_cached


class Limits(NamedTuple):
    """The R-hat that a converged fit stays under, and the ESS that it exceeds."""

    max_r_hat: float
    min_ess: float


LIMITS = {
    "strict": Limits(1.01, 400.0),  # Vehtari et al. (2021), for four chains
    # Gelman et al. (2013). The Monte Carlo error then adds at most 1.3% to the error of a posterior mean.
    "relaxed": Limits(1.1, 40.0),
}
MAX_DIVERGENT_SHARE = 0.01
MIN_VARIANCE = 1e-20  # below this, the model fixes the quantity


@dataclass(frozen=True)
class Convergence:
    """The worst R-hat and ESS over the hyperparameters and the best 99% of the other quantities.

    `limits` is the key of `LIMITS` that they are held to.
    """

    r_hat: float
    ess: float
    divergences: int
    draws: int
    limits: str = "strict"

    @classmethod
    def from_diagnostics(
        cls, r_hat: Floats, ess: Floats, hyperparameter_count: int, divergences: int, draws: int
    ) -> Self:
        """Summarise `r_hat` and `ess`, each (quantities,) with the hyperparameters first."""

        def get_highest(values: Floats) -> float:
            others = np.sort(values[hyperparameter_count:])
            return float(np.max([*values[:hyperparameter_count], *others[: len(others) - len(others) // 100][-1:]]))

        return cls(get_highest(r_hat), -get_highest(-ess), divergences, draws)

    @property
    def converged(self) -> bool:
        """Whether R-hat, ESS and the divergences are all within their limits."""
        max_r_hat, min_ess = LIMITS[self.limits]
        return self.r_hat < max_r_hat and self.ess > min_ess and self.divergences <= MAX_DIVERGENT_SHARE * self.draws


def compute_rhat_ess(draws: Floats) -> tuple[Floats, Floats]:
    """Return the R-hat and ESS of each quantity of (chains, draws, quantities).

    As in Vehtari et al. (2021), R-hat is the larger of those for location and for scale. Ranks are not taken, since
    the sampler's coordinates are close to normal already.
    """
    chain_count, draw_count, quantity_count = draws.shape
    even_draws = np.ascontiguousarray(draws[:, : draw_count // 2 * 2])
    return _compute_split_diagnostics(even_draws.reshape(2 * chain_count, -1, quantity_count))


@njit_cached
def _compute_split_diagnostics(half_chains: Floats) -> tuple[Floats, Floats]:
    chain_count, draw_count, quantity_count = half_chains.shape
    r_hat = np.ones(quantity_count)
    ess = np.full(quantity_count, float(chain_count * draw_count))
    series = np.empty((chain_count, draw_count))
    folded = np.empty((chain_count, draw_count))
    for quantity in range(quantity_count):
        for chain in range(chain_count):
            for draw in range(draw_count):
                series[chain, draw] = half_chains[chain, draw, quantity]
        mean = series.mean()
        for chain in range(chain_count):
            for draw in range(draw_count):
                folded[chain, draw] = abs(series[chain, draw] - mean)
        within, total = _center_chains(series)
        if total < MIN_VARIANCE:
            continue
        folded_within, folded_total = _center_chains(folded)
        r_hat[quantity] = np.sqrt(max(total / within, folded_total / folded_within))
        # Antithetic chains are credited with at most log10(draws) times their length, as in Stan.
        min_time = 1 / np.log10(chain_count * draw_count)
        ess[quantity] /= max(_compute_autocorrelation_time(series, within, total), min_time)
    return r_hat, ess


@njit_cached
def _center_chains(series: Floats) -> tuple[float, float]:
    """Subtract each chain's mean from (chains, draws) in place. Return the within-chain and the total variance."""
    chain_count, draw_count = series.shape
    means = np.zeros(chain_count)
    within = 0.0
    for chain in range(chain_count):
        means[chain] = series[chain].sum() / draw_count
        for draw in range(draw_count):
            series[chain, draw] -= means[chain]
            within += series[chain, draw] ** 2 / (chain_count * (draw_count - 1))
    between = means.var() * chain_count / (chain_count - 1)
    return within, within * (draw_count - 1) / draw_count + between


@njit_cached
def _compute_autocorrelation_time(centered: Floats, within: float, total: float) -> float:
    """Geyer's initial monotone sequence: sum the autocorrelations in pairs while the pairs are positive."""
    chain_count, draw_count = centered.shape
    time = -1.0
    pair_correlation = 2.0
    for lag in range(0, draw_count - 2, 2):
        products = 0.0
        for chain in range(chain_count):
            unlagged = centered[chain]
            even_lagged = centered[chain, lag:]
            odd_lagged = centered[chain, lag + 1 :]
            for draw in range(len(odd_lagged)):
                products += unlagged[draw] * (even_lagged[draw] + odd_lagged[draw])
        pair_covariance = products / (chain_count * (draw_count - 1))
        pair_correlation = min(pair_correlation, 2 - (2 * within - pair_covariance) / total)
        if pair_correlation <= 0:
            break
        time += 2 * pair_correlation
    return time
