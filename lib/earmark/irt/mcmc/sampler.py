"""The sampler's schedule: warm the chains up together, then draw until they have converged."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from earmark.irt.mcmc.chains import CHAIN_COUNT, PATH_LENGTH, Chains, Target
from earmark.irt.mcmc.diagnostics import LIMITS, Convergence, compute_rhat_ess
from earmark.irt.mcmc.hmc import Trace
from earmark.irt.mcmc.partial_pooling import transform_draws
from earmark.utils.arrays import Floats

FIRST_BATCH_DRAWS = 250  # per chain: the fewest with which R-hat usually passes
MIN_BATCH_DRAWS = 100  # the same, under the relaxed limits
DEFAULT_MAX_DRAWS = 8000  # per chain: bounds the time of a fit that does not converge
# Up to this many parameters the strict limits hold until `max_draws`. A larger fit gets proportionally fewer draws to
# meet them, so that its time grows linearly, and is then held to the relaxed limits.
STRICT_PARAMETER_COUNT = 200
STEP_SIZE_DRAWS = 20  # per chain, to adapt the step size to a new mass matrix
MAX_STEPS = 32
MAX_STORED_VALUES = 60_000_000  # 240 MB; past this, the chains are thinned
MAX_QUADRATURE_ATTEMPTS = 3
MIN_RELATIVE_ESS = 0.12  # below this, the chains are adapted again with longer paths
PATH_GROWTH = 1.5
MAX_PATH_LENGTH = 5.5
MAX_DIVERGENCE_RATE = 0.005  # half of what convergence allows; above it, the step size is reduced
STEP_SIZE_REDUCTION = 0.7
# Chains that lie far apart, and whose longest path is a small share of `PATH_LENGTH`, would take hours to meet.
STUCK_R_HAT = 2.0
STUCK_PATH_SHARE = 0.4


def sample_posterior(target: Target, seed: int, max_draws: int, threads: int = 1) -> tuple[Floats, Convergence]:
    """Return float32 draws of the model's vector, (chains, draws, parameters), and their diagnostics.

    Sampling stops at convergence or at `max_draws` per chain. The draws do not depend on `threads`.
    """
    with ThreadPoolExecutor(threads) as executor:
        chains = Chains(target, seed, executor.map if threads > 1 else map)
        _warm_up(chains)
        return _sample_until_converged(chains, max_draws)


def thin_draws(draws: Floats, max_draws: int) -> Floats:
    """Return at most `max_draws` float64 rows of (chains, draws, parameters), evenly spaced over all chains."""
    rows = draws.reshape(-1, draws.shape[-1])
    return np.asarray(rows[np.linspace(0, len(rows) - 1, min(max_draws, len(rows))).astype(int)], float)


def _warm_up(chains: Chains) -> None:
    """Adapt in growing windows. Early trajectories are cut short, since their step size is still poor."""
    chains.adapt_scales(chains.advance(draws=12, max_steps=3, adapt_step_size=True), burn_in=6)
    chains.adapt_scales(chains.advance(draws=15, max_steps=6, adapt_step_size=True))
    chains.adapt_scales(chains.advance(draws=25, max_steps=9, adapt_step_size=True))
    chains.adapt_mass_matrix(chains.advance(draws=40, max_steps=12, adapt_step_size=True))
    chains.advance(STEP_SIZE_DRAWS, MAX_STEPS, adapt_step_size=True)


def _sample_batch(chains: Chains, draw_count: int, thinning: int) -> tuple[list[Trace], Floats]:
    """Return the traces and their thinned draws. A batch whose quadrature proves too coarse is drawn again."""
    for _ in range(MAX_QUADRATURE_ATTEMPTS):
        traces = chains.advance(draw_count, MAX_STEPS, adapt_step_size=False)
        draws = np.array([transform_draws(trace.positions, chains.layout)[::thinning] for trace in traces], np.float32)
        if chains.target.refine_quadrature(draws.reshape(-1, draws.shape[-1])):
            break
    return traces, draws


def _sample_until_converged(chains: Chains, max_draws: int) -> tuple[Floats, Convergence]:
    target = chains.target
    parameter_count = chains.positions.shape[1]
    max_batch_size = max(FIRST_BATCH_DRAWS, MAX_STORED_VALUES // (CHAIN_COUNT * parameter_count))
    draws = np.empty((CHAIN_COUNT, 0, parameter_count), np.float32)
    max_strict_draws = max(max_draws, DEFAULT_MAX_DRAWS) * STRICT_PARAMETER_COUNT // parameter_count
    batch_size = min(FIRST_BATCH_DRAWS, max(max_strict_draws, MIN_BATCH_DRAWS), max_draws)
    draw_count = 0
    divergences = 0
    thinning = 1
    while True:
        traces, batch = _sample_batch(chains, batch_size, thinning)
        batch_divergences = sum(trace.divergences for trace in traces)
        divergences += batch_divergences
        draw_count += batch_size
        draws = np.concatenate([draws, batch], axis=1)
        monitored = target.get_monitored_parameters(draws.reshape(-1, parameter_count))
        r_hat, ess = compute_rhat_ess(monitored.reshape(*draws.shape[:2], -1))
        convergence = Convergence.from_diagnostics(
            r_hat, ess, target.hyperparameter_count, divergences, CHAIN_COUNT * draw_count
        )
        if draw_count >= max_strict_draws and parameter_count > STRICT_PARAMETER_COUNT and not convergence.converged:
            convergence = replace(convergence, limits="relaxed")
        is_stuck = convergence.r_hat > STUCK_R_HAT and chains.step_size * MAX_STEPS < STUCK_PATH_SHARE * PATH_LENGTH
        if convergence.converged or is_stuck or draw_count >= max_draws:
            return draws, convergence
        if convergence.ess < MIN_RELATIVE_ESS * convergence.draws and batch_size >= FIRST_BATCH_DRAWS:
            chains.path_length = min(PATH_GROWTH * chains.path_length, MAX_PATH_LENGTH)
            chains.adapt_mass_matrix(traces)
            chains.advance(STEP_SIZE_DRAWS, MAX_STEPS, adapt_step_size=True)
        if batch_divergences > MAX_DIVERGENCE_RATE * CHAIN_COUNT * batch_size:
            chains.step_size *= STEP_SIZE_REDUCTION
        if draws.size > MAX_STORED_VALUES:
            draws = draws[:, ::2]
            thinning *= 2
        batch_size = min(int(_estimate_growth(convergence) * draw_count), max_draws - draw_count, max_batch_size)
        if draw_count < max_strict_draws:
            batch_size = min(batch_size, max_strict_draws - draw_count)


def _estimate_growth(convergence: Convergence) -> float:
    """Return the share by which to lengthen the chains. 1 / ESS and R-hat - 1 both fall as 1 / draws.

    The share has a margin of 0.1 and is at least 0.2. R-hat is noisy, so by itself it asks for at most 0.4.
    """
    max_r_hat, min_ess = LIMITS[convergence.limits]
    required_ratio = max(min_ess / convergence.ess, (convergence.r_hat - 1) / (max_r_hat - 1))
    growth = np.nan_to_num(required_ratio - 1 + 0.1, nan=1.0)
    return float(np.clip(growth, 0.2, 0.4 if convergence.ess > min_ess else 1.0))
