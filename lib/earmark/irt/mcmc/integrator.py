"""The three-stage symplectic integrator of Blanes, Casas and Sanz-Serna (2014).

For the work of three leapfrog steps it conserves energy far better, which counts with thousands of parameters.
Momentum is kept in the coordinates in which the mass matrix has only its low-rank factor.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from earmark.irt.mcmc.mass_matrix import InverseMassMatrix, apply_blocks, apply_low_rank
from earmark.irt.mcmc.partial_pooling import ParameterLayout, transform_raw, transform_raw_vjp
from earmark.utils.arrays import Floats
from earmark.utils.jit import njit_cached, njit_inline_always, njit_no_alloc

STAGES = 3
# The shares of a step that each stage gives to its momentum update and its position update.
KICK_COEFFICIENTS = (0.11888010966548, 0.38111989033452, 0.38111989033452)
DRIFT_COEFFICIENTS = (0.29619504261126, 0.40760991477748, 0.29619504261126)
MAX_ENERGY_ERROR = 1000.0  # beyond this a trajectory has diverged, as in Stan and PyMC


class IntegratorState(NamedTuple):
    """A point in phase space and scratch arrays, all (parameters,) but `block_scratch`."""

    position: Floats
    gradient: Floats
    momentum: Floats
    velocity: Floats
    parameters: Floats
    conditional_sd: Floats
    block_scratch: Floats


@njit_cached
def allocate_state(position: Floats, mass: InverseMassMatrix) -> IntegratorState:
    """Return a state at a copy of `position`. Its other arrays are uninitialised."""
    size = len(position)
    block_size, block_count = mass.block_idx.shape
    return IntegratorState(
        position=position.copy(),
        gradient=np.empty(size),
        momentum=np.empty(size),
        velocity=np.empty(size),
        parameters=np.empty(size),
        conditional_sd=np.empty(size),
        block_scratch=np.empty((block_size + 1, block_count)),
    )


@njit_inline_always
def evaluate_position(
    log_density: Callable[..., float], model: Any, workspace: Any, layout: ParameterLayout, state: IntegratorState
) -> float:
    """Return the log posterior at `state.position`, and fill `state.gradient`."""
    transform_raw(state.position, layout, state.parameters, state.conditional_sd)
    value = log_density(state.parameters, state.gradient, model, workspace)
    return value + transform_raw_vjp(state.position, layout, state.conditional_sd, state.gradient)


@njit_no_alloc
def update_momentum(state: IntegratorState, mass: InverseMassMatrix, time: float) -> None:
    """Add `time` times the gradient to the momentum, and recompute the velocity."""
    velocity = state.velocity
    for d in range(len(velocity)):
        velocity[d] = mass.scale[d] * state.gradient[d]
    apply_blocks(velocity, mass.block_idx, mass.block_root, state.block_scratch)
    for d in range(len(velocity)):
        state.momentum[d] += time * velocity[d]
        velocity[d] = state.momentum[d]
    apply_low_rank(velocity, mass.direction, mass.variance)


@njit_no_alloc
def update_position(state: IntegratorState, mass: InverseMassMatrix, time: float) -> None:
    """Move the position for `time` along the velocity, which is overwritten."""
    apply_blocks(state.velocity, mass.block_idx, mass.block_root, state.block_scratch)
    for d in range(len(state.position)):
        state.position[d] += time * mass.scale[d] * state.velocity[d]


@njit_inline_always
def integrate_trajectory(
    log_density: Callable[..., float],
    model: Any,
    workspace: Any,
    layout: ParameterLayout,
    mass: InverseMassMatrix,
    state: IntegratorState,
    initial_log_posterior: float,
    step_size: float,
    step_count: int,
) -> float:
    """Advance `state` by `step_count` steps. Return the log posterior at the end, or -inf after a divergence."""
    # The kinetic energy can pay for a fall of about one unit per parameter.
    min_log_posterior = initial_log_posterior - MAX_ENERGY_ERROR - len(state.position)
    log_posterior = initial_log_posterior
    stage_count = STAGES * step_count
    update_momentum(state, mass, step_size * KICK_COEFFICIENTS[0])
    for stage in range(1, stage_count + 1):
        update_position(state, mass, step_size * DRIFT_COEFFICIENTS[(stage - 1) % STAGES])
        log_posterior = evaluate_position(log_density, model, workspace, layout, state)
        if not log_posterior > min_log_posterior:
            log_posterior = -np.inf
            break
        # The last kick of one step and the first of the next merge into one.
        kick_count = 2 if stage % STAGES == 0 and stage < stage_count else 1
        update_momentum(state, mass, step_size * KICK_COEFFICIENTS[stage % STAGES] * kick_count)
    return log_posterior
