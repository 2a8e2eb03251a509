"""Variance components of crossed random effects, by the method of moments (Henderson's method I).

Each factor's sum of squares, taken after removing the condition means, has an expectation that is linear in the
components. Solving those equations is unbiased in any design, equals REML in a balanced one, and needs no iteration.
"""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array

from earmark.utils.arrays import Floats, Ints

RESIDUAL = "residual"
RANK_TOLERANCE = 1e-9  # relative to the number of answers
# The estimates' covariance is simulated. Small designs, whose degrees of freedom matter, get the most replicates.
MAX_SIMULATED_VALUES = 2_000_000
REPLICATE_COUNT_RANGE = (40, 2000)


def build_indicator(level_idx: Ints) -> csr_array:
    """Return the (answers, levels) one-hot matrix of a factor."""
    return csr_array((np.ones(len(level_idx)), (np.arange(len(level_idx)), level_idx)))


class CrossedDesign:
    """Fixed condition means, and those random factors whose variances the design identifies.

    Args:
        condition_idx: (answers,) each answer's condition.
        factors: each factor's (answers,) level indices. A factor that is confounded with the conditions, the residual
            or earlier factors is dropped, so those absorb its variance.

    Attributes:
        conditions: (answers, conditions) indicators.
        indicators: each kept factor's (answers, levels) indicators, `RESIDUAL` first.
    """

    def __init__(self, condition_idx: Ints, factors: Mapping[str, Ints]) -> None:
        self.condition_idx = condition_idx
        self.conditions = build_indicator(condition_idx)
        self._condition_basis = _normalize_columns(self.conditions)
        candidates = {RESIDUAL: np.arange(len(condition_idx)), **factors}
        indicators = [build_indicator(level_idx) for level_idx in candidates.values()]
        bases = [_normalize_columns(indicator) for indicator in indicators]
        coefficients = np.array([[self._compute_coefficient(basis, other) for other in indicators] for basis in bases])
        kept_idx: list[int] = []
        for index in range(len(indicators)):
            trial_idx = [*kept_idx, index]
            rank = np.linalg.matrix_rank(
                coefficients[np.ix_(trial_idx, trial_idx)], RANK_TOLERANCE * len(condition_idx)
            )
            if rank == len(trial_idx):
                kept_idx = trial_idx
        self.indicators = {list(candidates)[index]: indicators[index] for index in kept_idx}
        self._bases = [bases[index] for index in kept_idx]
        self._coefficients = coefficients[np.ix_(kept_idx, kept_idx)]

    def remove_condition_means(self, values: Floats) -> Floats:
        """Return (answers,) or (answers, replicates) `values` less the mean of their condition."""
        return np.asarray(values - self._condition_basis @ (self._condition_basis.T @ values))

    def estimate_variances(self, values: Floats) -> Floats:
        """Return the unbiased estimates, which may be negative: (factors,) or (factors, replicates)."""
        residuals = self.remove_condition_means(values)
        square_sums = np.array([((basis.T @ residuals) ** 2).sum(axis=0) for basis in self._bases])
        return np.linalg.solve(self._coefficients, square_sums)

    def simulate_estimate_covariance(self, variances: Floats) -> Floats:
        """Return the (factors, factors) covariance of `estimate_variances` under normal effects with `variances`."""
        rng = np.random.default_rng(0)
        replicate_count = int(np.clip(MAX_SIMULATED_VALUES // len(self.condition_idx), *REPLICATE_COUNT_RANGE))
        values = np.zeros((len(self.condition_idx), replicate_count))
        for indicator, variance in zip(self.indicators.values(), variances, strict=True):
            values += indicator @ rng.normal(0, np.sqrt(variance), (indicator.shape[1], replicate_count))
        return np.atleast_2d(np.cov(self.estimate_variances(values)))

    def _compute_coefficient(self, basis: csr_array, indicator: csr_array) -> float:
        """Return |B' (I - Q Q') Z|**2: what a unit variance of the factor Z adds to the sum of squares along B."""
        overlap = basis.T @ indicator
        left = basis.T @ self._condition_basis
        right = indicator.T @ self._condition_basis
        cross_term = (left * (overlap @ right)).sum()
        return float((overlap**2).sum() - 2 * cross_term + ((left.T @ left) * (right.T @ right)).sum())


def _normalize_columns(indicator: csr_array) -> csr_array:
    return csr_array(indicator / np.sqrt(indicator.sum(axis=0)))
