"""The sampler's target for one question with unordered answers."""

import numpy as np

from earmark.irt.mcmc.hmc import HMCConfig, Trace, run_chain
from earmark.irt.mcmc.mass_matrix import InverseMassMatrix
from earmark.irt.mcmc.partial_pooling import MIN_CENTERING_WEIGHT, ParameterLayout
from earmark.irt.models.item_prior import build_item_prior
from earmark.irt.models.latent_class_density import (
    SKILL,
    LatentClassModel,
    allocate_workspace,
    compute_log_density,
    compute_log_likelihood,
    fill_response_probabilities,
)
from earmark.irt.models.marginal_likelihood import BATCH_SIZE, find_patterns
from earmark.irt.response_data import UNKNOWN, ResponseData
from earmark.utils.arrays import Floats, Ints
from earmark.utils.jit import njit_cached

CORRECT_LOG_ODDS_PRIOR = (1.3, 1.0)  # mean and SD: an average annotator is expected to be right 79% of the time
# The median of each effect's log-normal sd, and the SD of its logarithm.
EFFECT_SD_PRIORS = {
    "prevalence": (0.7, 0.5),
    "confusion": (1.0, 0.5),
    "ability": (0.8, 0.5),
    "class_ability": (0.5, 0.5),
    "response_bias": (0.5, 0.5),
}
# A tag may be very rare. Its confusions stay moderate, or "present, and missed by all" would explain a lack of ticks.
PRESENCE_SD_PRIORS = EFFECT_SD_PRIORS | {"prevalence": (1.8, 0.2), "confusion": (0.8, 0.1)}
ANSWER_INFORMATION = 0.1  # the rough precision of one answer about the item prior's signal


class LatentClassTarget:
    """One question under the latent class model.

    Attributes:
        pattern_idx, prior_idx: (items,) each item's response pattern and row of the item prior.
    """

    def __init__(self, data: ResponseData) -> None:
        self.data = data
        class_count = data.level_count
        vote_shares = data.average_by_item(np.eye(class_count)[data.level_idx])
        item_prior, item_layout, self.prior_idx = build_item_prior(
            data, class_count, ANSWER_INFORMATION, item_estimate=4 * vote_shares
        )
        pairs, pair_idx = np.unique(data.annotator_idx * class_count + data.level_idx, return_inverse=True)
        known_idx = np.flatnonzero(data.known_level >= 0)
        known_start = len(pairs) + len(item_prior.item_share)
        patterns, self.pattern_idx = find_patterns(
            np.concatenate([data.item_idx, np.arange(len(data.items)), known_idx]),
            np.concatenate([pair_idx, len(pairs) + self.prior_idx, known_start + data.known_level[known_idx]]),
            np.concatenate([data.answer_weight, np.ones(len(data.items) + len(known_idx))]),
        )

        log_odds_mean, log_odds_sd = CORRECT_LOG_ODDS_PRIOR
        sd_priors = PRESENCE_SD_PRIORS if data.is_presence else EFFECT_SD_PRIORS
        sd_medians, log_sd_sds = zip(*sd_priors.values(), strict=True)
        hyperprior_mean = np.array([np.log(class_count - 1) + log_odds_mean, *np.log(sd_medians)])
        answer_count = data.level_counts.sum(axis=1) + MIN_CENTERING_WEIGHT
        centering_weight = answer_count / answer_count.sum()
        votes = vote_shares * data.annotators_per_item[:, None]
        ability = _estimate_ability(data)
        # Each effect's rough Fisher information, its centring weights and its starting value.
        effects = [
            (0.1 * votes.sum(axis=0), 1 / class_count, 0.0),
            (0.3 * vote_shares.T @ votes, 1 / class_count, 0.0),
            (0.12 * answer_count, centering_weight, ability - centering_weight @ ability),
            (0.1 * data.level_counts.T, centering_weight, 0.0),
            (0.3 * data.level_counts.T, centering_weight, 0.0),
        ]
        initial = hyperprior_mean.copy()
        initial[SKILL] += centering_weight @ ability
        response_layout = ParameterLayout.concatenate(
            ParameterLayout.from_unpooled(initial, 0.05),
            *(
                ParameterLayout.from_pooled(information, SKILL + 1 + n, weight, estimate)
                for n, (information, weight, estimate) in enumerate(effects)
            ),
        )
        self.layout = response_layout.append(item_layout)
        item_prior_start = len(response_layout.initial)
        self.model = LatentClassModel(
            patterns,
            class_count,
            pairs // class_count,
            pairs % class_count,
            hyperprior_mean,
            np.array([log_odds_sd, *log_sd_sds]),
            centering_weight,
            item_prior_start,
            item_prior,
        )
        ability_start = len(hyperprior_mean) + class_count + class_count**2
        assignment_idx = len(self.layout.initial) + np.arange(-class_count * item_prior.annotator_count, 0)
        self.block_idx: Ints = np.r_[ability_start:item_prior_start, assignment_idx].reshape(-1, len(answer_count))
        self.hyperparameter_count = len(hyperprior_mean) + len(item_prior.log_scale_mean)

    @property
    def state_codes(self) -> Floats:
        """(states, classes) the one-hot code of each class."""
        return np.eye(self.model.class_count)

    def run_chain(
        self,
        layout: ParameterLayout,
        start: Floats,
        mass: InverseMassMatrix,
        config: HMCConfig,
        rng: np.random.Generator,
    ) -> Trace:
        """See `mcmc.chains.Target`."""
        return _run_chain(self.model, layout, start, mass, config, rng)

    def refine_quadrature(self, draws: Floats) -> bool:
        """Return True: a sum over classes is exact."""
        return True

    def compute_conditionals(self, draw: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the probabilities that one draw implies.

        They are the posterior (patterns, classes), the prior (prior rows, classes) and the responses (annotators,
        answers, true classes).
        """
        model = self.model
        classes = slice(model.class_count)
        workspace = allocate_workspace(model, len(model.patterns.item_count))
        compute_log_likelihood(draw.astype(float), model, workspace)
        responses = np.empty((len(model.centering_weight), model.class_count, model.class_count))
        fill_response_probabilities(workspace, responses)
        posterior = workspace.posterior[:, classes].astype(float)
        prior = np.exp(workspace.table[len(model.pair_answer) : -model.class_count, classes], dtype=float)
        return posterior / posterior.sum(axis=1, keepdims=True), prior, responses

    def get_monitored_parameters(self, draws: Floats) -> Floats:
        """Return the hyperparameters and the item prior's parameters, then the effects."""
        split_idx = [len(self.model.hyperprior_mean), self.model.item_prior_start]
        hyperparameters, effects, item_prior = np.split(draws, split_idx, axis=1)
        return np.concatenate([hyperparameters, item_prior, effects], axis=1)


def _estimate_ability(data: ResponseData) -> Floats:
    """Return (annotators,) the log odds of matching the known answers, less their prior mean.

    Starting there keeps the chains out of the mode in which a mistaken majority is right.
    """
    prior_log_odds = CORRECT_LOG_ODDS_PRIOR[0]
    truth = data.known_level[data.item_idx]
    is_correct = data.level_idx == truth
    correct, wrong = (
        np.bincount(data.annotator_idx, data.answer_weight * outcome)
        for outcome in (is_correct, ~is_correct & (truth != UNKNOWN))
    )
    return np.asarray(np.log((correct + np.exp(prior_log_odds)) / (wrong + 1)) - prior_log_odds)


@njit_cached
def _run_chain(
    model: LatentClassModel,
    layout: ParameterLayout,
    start: Floats,
    mass: InverseMassMatrix,
    config: HMCConfig,
    rng: np.random.Generator,
) -> Trace:
    workspace = allocate_workspace(model, min(BATCH_SIZE, len(model.patterns.item_count)))
    return run_chain(compute_log_density, model, workspace, layout, start, mass, config, rng)
