"""The paired comparison model in PyMC: the readable reference and the fast sampler's test oracle."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from earmark.irt.pairs.density import EFFECTS, LOG_GAP_START, POSITION_BIAS_IDX
from earmark.irt.pairs.target import PairTarget


def build_pymc_model(target: PairTarget) -> pm.Model:
    """Return the model of one question. A variable named `*_z` is an effect in units of its sd."""
    data = target.model
    with pm.Model() as model:
        hyperparameters = pm.Normal("hyperparameters", data.prior_mean, data.prior_sd)
        effect = {
            name: pt.exp(hyperparameters[n]) * pm.Normal(f"{name}_z", 0, 1, shape=int(size))
            for n, (name, size) in enumerate(zip(EFFECTS, np.diff(data.effect_start), strict=True))
            if size
        }
        theta = pm.Deterministic("theta", effect["theta"] - effect["theta"].mean())
        slope = 1 + effect["slope_offset"] - effect["slope_offset"].mean()
        preference = slope[data.annotator_idx] * (theta[data.first_idx] - theta[data.second_idx])
        preference += effect["taste"][data.first_taste_idx] - effect["taste"][data.second_taste_idx]
        if target.is_ordered:
            preference += hyperparameters[POSITION_BIAS_IDX] + effect["position_offset"][data.annotator_idx]
        if data.level_count == 2:
            distribution = pm.Bernoulli.dist(logit_p=-preference)
        else:
            positive = pt.exp(hyperparameters[LOG_GAP_START:]).cumsum()
            cutpoint = pt.concatenate([-positive[::-1], np.zeros(1 - data.level_count % 2), positive])
            cutpoints = pt.exp(effect["cutpoint_log_scale"])[data.annotator_idx, None] * cutpoint
            distribution = pm.OrderedLogistic.dist(-preference, cutpoints)
        pm.Potential("answer", (data.occurrences * pm.logp(distribution, data.level_idx)).sum())
    return model
