"""One chain of Hamiltonian Monte Carlo with a Metropolis accept step, for any compiled log density."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from earmark.irt.mcmc.integrator import (
    MAX_ENERGY_ERROR,
    IntegratorState,
    allocate_state,
    evaluate_position,
    integrate_trajectory,
)
from earmark.irt.mcmc.mass_matrix import InverseMassMatrix, apply_low_rank
from earmark.irt.mcmc.partial_pooling import ParameterLayout
from earmark.utils.arrays import Floats
from earmark.utils.jit import njit_cached, njit_inline_always, njit_no_alloc

TARGET_ACCEPT = 0.9
MAX_STORED_GRADIENTS = 64  # per run of a chain, for adapting the mass matrix
PATH_JITTER = 0.3  # a path length that varies by this share avoids resonance
HALF_STEP_PROBABILITY = 0.1  # an occasional half step lets a chain leave a region of high curvature
ADAPTATION_GAIN = 2.0  # of the Robbins-Monro update of the log step size
ADAPTATION_DECAY = 0.65
MAX_STEP_TO_PATH_RATIO = 1.5  # above the longest jittered path, the step size no longer affects acceptance


class HMCConfig(NamedTuple):
    """`path_length` is a trajectory's mean length, and like `step_size` it is in posterior SDs."""

    draws: int
    step_size: float
    path_length: float
    max_steps: int
    adapt_step_size: bool


class Trace(NamedTuple):
    """`positions` is (draws, parameters) in raw units. `gradients` belong to `positions[::gradient_stride]`."""

    positions: Floats
    gradients: Floats
    gradient_stride: int
    step_size: float
    divergences: int


@njit_cached
def _jitter_trajectory(config: HMCConfig, step_size: float, rng: np.random.Generator) -> tuple[float, int]:
    """Return the step size and the number of steps of the next trajectory."""
    path_length = config.path_length * (1 - PATH_JITTER + 2 * PATH_JITTER * rng.random())
    step_count = min(1 + int(path_length / step_size), config.max_steps)
    shortening = 1.0 if rng.random() < 1 - HALF_STEP_PROBABILITY else 0.5
    return min(path_length / step_count, step_size) * shortening, step_count


@njit_cached
def _sample_momentum(momentum: Floats, direction: Floats, momentum_sd: Floats, rng: np.random.Generator) -> float:
    """Fill `momentum` with a draw whose SD along each `direction` is `momentum_sd`, and return its kinetic energy."""
    kinetic_energy = 0.0
    for d in range(len(momentum)):
        momentum[d] = rng.standard_normal()
        kinetic_energy += 0.5 * momentum[d] ** 2
    apply_low_rank(momentum, direction, momentum_sd)
    return kinetic_energy


@njit_no_alloc
def _compute_acceptance(initial_energy: float, log_posterior: float, state: IntegratorState) -> tuple[float, bool]:
    """Return the Metropolis probability of accepting the trajectory's end, and whether it diverged."""
    energy_error = -log_posterior - initial_energy
    for d in range(len(state.momentum)):
        energy_error += 0.5 * state.momentum[d] * state.velocity[d]
    if not np.isfinite(energy_error) or energy_error > MAX_ENERGY_ERROR:
        return 0.0, True
    return np.exp(min(0.0, -energy_error)), False


@njit_no_alloc
def _adapt_step_size(step_size: float, acceptance: float, draw: int, path_length: float) -> float:
    """Return the step size after one Robbins-Monro update toward `TARGET_ACCEPT`."""
    step_size *= np.exp(ADAPTATION_GAIN * (acceptance - TARGET_ACCEPT) / (draw + 2) ** ADAPTATION_DECAY)
    return min(step_size, MAX_STEP_TO_PATH_RATIO * path_length)


@njit_no_alloc
def _copy_vector(source: Floats, destination: Floats) -> None:
    """A loop compiles far faster than a slice assignment."""
    for d in range(len(source)):
        destination[d] = source[d]


@njit_inline_always
def run_chain(
    log_density: Callable[..., float],
    model: Any,
    workspace: Any,
    layout: ParameterLayout,
    start: Floats,
    mass: InverseMassMatrix,
    config: HMCConfig,
    rng: np.random.Generator,
) -> Trace:
    """Run `config.draws` transitions from the raw position `start`. Call it from a compiled function.

    `log_density(parameters, gradient, model, workspace)` returns the log posterior and fills `gradient`. It leaves out
    the prior of the pooled effects, which `layout` supplies.
    """
    stride = (config.draws + MAX_STORED_GRADIENTS - 1) // MAX_STORED_GRADIENTS
    positions = np.empty((config.draws, len(start)))
    gradients = np.empty(((config.draws + stride - 1) // stride, len(start)))
    state = allocate_state(start, mass)
    log_posterior = evaluate_position(log_density, model, workspace, layout, state)
    position = start.copy()
    gradient = state.gradient.copy()
    momentum_sd = 1 / np.sqrt(mass.variance)
    step_size = config.step_size
    mean_log_step_size = 0.0
    divergences = 0
    for draw in range(config.draws):
        jittered_step_size, step_count = _jitter_trajectory(config, step_size, rng)
        energy = _sample_momentum(state.momentum, mass.direction, momentum_sd, rng) - log_posterior
        proposed_log_posterior = integrate_trajectory(
            log_density, model, workspace, layout, mass, state, log_posterior, jittered_step_size, step_count
        )
        acceptance, has_diverged = _compute_acceptance(energy, proposed_log_posterior, state)
        divergences += has_diverged
        if rng.random() < acceptance:
            log_posterior = proposed_log_posterior
            _copy_vector(state.position, position)
            _copy_vector(state.gradient, gradient)
        else:
            _copy_vector(position, state.position)
            _copy_vector(gradient, state.gradient)
        _copy_vector(position, positions[draw])
        if draw % stride == 0:
            _copy_vector(gradient, gradients[draw // stride])
        if config.adapt_step_size:
            step_size = _adapt_step_size(step_size, acceptance, draw, config.path_length)
            # The weights rise linearly and sum to 1, so that early draws count least.
            mean_log_step_size += np.log(step_size) * 2 * (draw + 1) / (config.draws * (config.draws + 1))
    if config.adapt_step_size:
        step_size = np.exp(mean_log_step_size)
    return Trace(positions, gradients, stride, step_size, divergences)
