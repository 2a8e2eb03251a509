"""From draws of the latent class model to each item's class probabilities and each annotator's accuracy."""

import numpy as np

from earmark.irt.models.latent_class_density import (
    LatentClassModel,
    allocate_workspace,
    compute_log_likelihood,
    fill_response_probabilities,
)
from earmark.irt.models.latent_class_target import LatentClassTarget
from earmark.irt.summary import ELPD_DRAWS, Summary, accumulate_log_likelihoods, compute_elpd, compute_interval
from earmark.utils.arrays import Floats
from earmark.utils.jit import njit_cached


def summarize_latent_classes(target: LatentClassTarget, draws: Floats, interval_probability: float) -> Summary:
    """Average the posterior over (draws, parameters). Classes have no theta, so its columns are NaN."""
    averages = _average_draws(draws, target.model, target.data.panel_weight)
    (posterior, expected, expected_square), responses, accuracy, log_likelihood_moments = averages
    posterior /= posterior.sum(axis=1, keepdims=True)  # Single precision leaves sums a little off 1.
    lower, _, upper = compute_interval(accuracy, interval_probability)
    pattern_idx = target.pattern_idx
    class_count = target.model.class_count
    return Summary(
        states=np.arange(float(class_count)),
        item_posterior=posterior[pattern_idx],
        response_probabilities=responses,
        expected=expected[pattern_idx],
        expected_variance=np.maximum(expected_square - expected**2, 0)[pattern_idx],
        elpd=compute_elpd(log_likelihood_moments)[pattern_idx],
        item_columns=dict.fromkeys(["theta", "sd", "lower", "upper"], np.full((len(pattern_idx), class_count), np.nan)),
        annotator_columns={"accuracy": accuracy.mean(axis=0), "accuracy_lower": lower, "accuracy_upper": upper},
    )


@njit_cached
def _average_draws(
    draws: Floats, model: LatentClassModel, panel_weight: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return four arrays.

    They are the mean posterior and two moments of the panel's share of each answer (3, patterns, classes), the mean
    responses (annotators, answers, true classes), the accuracies (draws, annotators, classes) and the moments of the
    log likelihood.
    """
    pattern_count = len(model.patterns.item_count)
    class_count = model.class_count
    workspace = allocate_workspace(model, pattern_count)
    pattern_means = np.zeros((3, pattern_count, class_count))
    mean_responses = np.zeros((len(panel_weight), class_count, class_count))
    responses = np.empty_like(mean_responses)
    accuracy = np.empty((len(draws), len(panel_weight), class_count))
    log_likelihood_moments = np.zeros((3, pattern_count))
    panel_share = np.empty((class_count, class_count))  # (true classes, answers)
    draw_weight = 1 / len(draws)
    for draw in range(len(draws)):
        compute_log_likelihood(draws[draw], model, workspace)
        if draw % (1 + len(draws) // ELPD_DRAWS) == 0:
            accumulate_log_likelihoods(model.patterns, workspace.table, workspace.posterior, log_likelihood_moments)
        fill_response_probabilities(workspace, responses)
        panel_share[:] = 0.0
        for j in range(len(panel_weight)):
            for k in range(class_count):
                accuracy[draw, j, k] = responses[j, k, k]
                for c in range(class_count):
                    mean_responses[j, k, c] += responses[j, k, c] * draw_weight
                    panel_share[c, k] += responses[j, k, c] * panel_weight[j]
        for p in range(pattern_count):
            for c in range(class_count):
                mass = workspace.posterior[p, c] * draw_weight
                pattern_means[0, p, c] += mass
                for k in range(class_count):
                    pattern_means[1, p, k] += mass * panel_share[c, k]
                    pattern_means[2, p, k] += mass * panel_share[c, k] ** 2
    return pattern_means, mean_responses, accuracy, log_likelihood_moments
