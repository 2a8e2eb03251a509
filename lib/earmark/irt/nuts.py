"""Sample the PyMC models with nutpie's No-U-Turn sampler, and check the draws with ArviZ."""

from typing import Any

import arviz as az
import numpy as np
import nutpie
from xarray import DataTree

from earmark.irt.mcmc.diagnostics import Convergence
from earmark.irt.models.hierarchical_prior import FIRST_OFFSET, get_sum_to_zero_coefficients
from earmark.irt.models.latent_class_density import EFFECT_NAMES
from earmark.irt.models.latent_class_target import LatentClassTarget
from earmark.irt.pymc_models import QuestionTarget, build_pymc_model, get_model_data
from earmark.utils.arrays import Floats

CHAIN_COUNT = 3  # as in the paper
MAX_DOUBLINGS = 2
TARGET_ACCEPT = 0.8
RETRY_TARGET_ACCEPT = 0.95


class NutsSampler:
    """Samples the questions of one table under one model, compiling once for each structure of question."""

    def __init__(self, draws: int = 1000) -> None:
        self.draws = draws
        self._compiled_models: dict[Any, Any] = {}

    def compile_model(self, target: QuestionTarget) -> Any:
        """Return nutpie's model with the target's data."""
        data = get_model_data(target)
        sizes = (len(target.data.items), len(target.data.annotators), len(target.layout.initial))
        key = (type(target), *sizes, *data)
        if key not in self._compiled_models:
            self._compiled_models[key] = nutpie.compile_pymc_model(build_pymc_model(target), freeze_model=False)
        return self._compiled_models[key].with_data(**data)

    def sample_trace(self, target: QuestionTarget, seed: int, doublings: int = 0) -> DataTree:
        """Run the chains once, for `draws * 2**doublings` draws each."""
        trace: DataTree = nutpie.sample(
            self.compile_model(target),
            chains=CHAIN_COUNT,
            tune=self.draws,
            draws=self.draws * 2**doublings,
            target_accept=RETRY_TARGET_ACCEPT if doublings else TARGET_ACCEPT,
            seed=seed,
            progress_bar=False,
            save_warmup=False,
        )
        return trace

    def sample_posterior(self, target: QuestionTarget, seed: int) -> tuple[Floats, Convergence, DataTree]:
        """Return the fast sampler's vectors, their diagnostics and the trace. Runs lengthen until they converge."""
        for doublings in range(MAX_DOUBLINGS + 1):
            trace = self.sample_trace(target, seed, doublings)
            convergence = diagnose_trace(trace)
            if convergence.converged:
                break
        variables = {str(name): values.to_numpy() for name, values in trace["posterior"].data_vars.items()}
        return convert_to_sampler_vectors(variables, target), convergence, trace


def diagnose_trace(trace: DataTree) -> Convergence:
    """Return ArviZ's rank-normalised R-hat and bulk ESS, and the count of divergences."""
    posterior = trace["posterior"].to_dataset()
    hyperparameters = [name for name in ("hyperparameters", "log_item_scales") if name in posterior]
    names = [*hyperparameters, *(name for name in posterior.data_vars if name not in hyperparameters)]
    r_hat, ess = (
        np.concatenate([diagnostic[name].to_numpy().ravel() for name in names])
        for diagnostic in (az.rhat(posterior), az.ess(posterior))
    )
    diverging = trace["sample_stats"]["diverging"].to_numpy()
    hyperparameter_count = sum(posterior[name].shape[-1] for name in hyperparameters)
    return Convergence.from_diagnostics(r_hat, ess, hyperparameter_count, int(diverging.sum()), diverging.size)


def convert_to_sampler_vectors(variables: dict[str, Floats], target: QuestionTarget) -> Floats:
    """Return PyMC's variables, each (chains, draws, ...), as the fast sampler's vectors, so both share one summary."""
    if isinstance(target, LatentClassTarget):
        parts = [variables["hyperparameters"], *(variables[f"{name}_z"] for name in EFFECT_NAMES)]
    elif target.model.is_hierarchical:
        parts = [variables["hyperparameters"], _drop_last_offset(variables["effect_z"])]
    else:
        prior = target.model.paper_prior
        threshold = variables["threshold"]
        inverse_softplus = [np.log(np.expm1(variables["slope"]))[..., None]] if prior.has_slope else []
        log_gaps = np.log(np.diff(threshold))[..., : 1 if prior.is_even else None]
        parts = [np.concatenate([*inverse_softplus, threshold[..., [target.model.anchor]], log_gaps], axis=-1)]
    parts += [
        variables[name] for name in ("log_item_scales", "group_z", "community_z", "assignment_z") if name in variables
    ]
    standard = np.concatenate([part.reshape(*part.shape[:2], -1) for part in parts], axis=-1)
    return target.layout.scale_standard_effects(standard.reshape(-1, standard.shape[-1])).reshape(standard.shape)


def _drop_last_offset(effect_z: Floats) -> Floats:
    """Map the threshold offsets in (chains, draws, rows, annotators) to the sampler's sum-to-zero coordinates."""
    if effect_z.shape[2] <= FIRST_OFFSET:
        return effect_z
    others, offsets, last = np.split(effect_z, [FIRST_OFFSET, -1], axis=2)
    root, correction = get_sum_to_zero_coefficients(offsets.shape[2] + 1)
    return np.concatenate([others, offsets - correction * offsets.sum(axis=2, keepdims=True) - last / root], axis=2)
