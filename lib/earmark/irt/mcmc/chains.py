"""Several chains that advance together and share their adaptation."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from earmark.irt.mcmc.hmc import HMCConfig, Trace
from earmark.irt.mcmc.mass_matrix import InverseMassMatrix, estimate_inverse_mass_matrix, estimate_scale
from earmark.irt.mcmc.partial_pooling import LOG_SD, START, ParameterLayout, transform_draws
from earmark.utils.arrays import Floats, Ints

CHAIN_COUNT = 4
PATH_LENGTH = 1.6  # in posterior SDs: about a quarter period, which makes draws independent
INITIAL_STEP_SIZE = 0.6
MAX_INITIAL_JITTER = 0.5  # SD of the starting points; a wider one would start chains in the tails
# Among many effects the hyperparameters mix slowest, and a lower mass for those few costs little acceptance.
HYPERPARAMETER_SPEEDUP = 1.4
MIN_PARAMETERS_FOR_SPEEDUP = 100


class Target(Protocol):
    """A posterior over a vector of real numbers.

    Attributes:
        hyperparameter_count: how many of the monitored parameters must all converge.
        layout: the vector's starting point and pooled blocks.
        block_idx: (block size, blocks) parameters that get a dense block in the mass matrix.
    """

    hyperparameter_count: int
    layout: ParameterLayout
    block_idx: Ints

    def run_chain(
        self, layout: ParameterLayout, start: Floats, mass: InverseMassMatrix, config: HMCConfig, rng: Any
    ) -> Trace:
        """Call `hmc.run_chain` with this target's log density."""

    def refine_quadrature(self, draws: Floats) -> bool:
        """Adapt any numerical integration to (draws, parameters). Return whether it was accurate enough before."""

    def get_monitored_parameters(self, draws: Floats) -> Floats:
        """Return the (draws, quantities) whose convergence is checked, hyperparameters first."""


class Chains:
    """The chains' positions and tuning. `map_function` is `map`, or that of a thread pool."""

    def __init__(self, target: Target, seed: int, map_function: Callable[..., Iterable[Any]]) -> None:
        self.target = target
        self.map_function = map_function
        self.rngs = np.random.default_rng(seed).spawn(CHAIN_COUNT)
        self.layout = target.layout
        self.mass = InverseMassMatrix.from_scale(target.layout.scale)
        jitter = np.array([rng.standard_normal(len(self.layout.initial)) for rng in self.rngs])
        self.positions = self.layout.initial + np.minimum(self.layout.scale, MAX_INITIAL_JITTER) * jitter
        self.step_size = INITIAL_STEP_SIZE
        self.path_length = PATH_LENGTH

    def advance(self, draws: int, max_steps: int, *, adapt_step_size: bool) -> list[Trace]:
        """Run every chain for `draws` transitions. The shared step size becomes the median of theirs."""
        config = HMCConfig(draws, self.step_size, self.path_length, max_steps, adapt_step_size)

        def run_one_chain(start: Floats, rng: np.random.Generator) -> Trace:
            return self.target.run_chain(self.layout, start, self.mass, config, rng)

        traces = list(self.map_function(run_one_chain, self.positions, self.rngs))
        self.positions = np.array([trace.positions[-1] for trace in traces])
        self.step_size = sum(sorted(trace.step_size for trace in traces)[1:-1]) / (CHAIN_COUNT - 2)
        return traces

    def adapt_scales(self, traces: list[Trace], burn_in: int = 0) -> None:
        """Adapt the quadrature, the pooling and a diagonal mass matrix to each trace after its `burn_in` draws."""
        positions, gradients, scale = self._collect_warmup_draws(traces, burn_in)
        if len(self.layout.blocks):
            self.layout, scale, self.positions = self.layout.adapt(positions, gradients, scale, self.positions)
        self.mass = InverseMassMatrix.from_scale(scale)

    def adapt_mass_matrix(self, traces: list[Trace]) -> None:
        """Adapt the quadrature and the full mass matrix."""
        self.mass = estimate_inverse_mass_matrix(*self._collect_warmup_draws(traces, 0), self.target.block_idx)
        blocks = self.layout.blocks
        if len(blocks) and len(self.mass.scale) > MIN_PARAMETERS_FOR_SPEEDUP:
            hyperparameter_idx = np.union1d(np.arange(blocks[0, START]), blocks[:, LOG_SD])
            self.mass.scale[hyperparameter_idx] *= HYPERPARAMETER_SPEEDUP

    def _collect_warmup_draws(self, traces: list[Trace], burn_in: int) -> tuple[Floats, Floats, Floats]:
        """Refine the quadrature, and return all chains' positions, their gradients and each parameter's scale."""
        positions = np.concatenate([trace.positions[:: trace.gradient_stride][burn_in:] for trace in traces])
        gradients = np.concatenate([trace.gradients[burn_in:] for trace in traces])
        self.target.refine_quadrature(transform_draws(positions, self.layout))
        return positions, gradients, estimate_scale(positions, gradients, self.mass.scale)
