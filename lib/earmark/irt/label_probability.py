"""The probability that a tag or class applies, from the posterior of the latent states.

A tag of degree applies where theta passes a decision threshold, which is put so that the tag applies to as many items
as annotators tick on average. Neither its location nor its noise is certain, so both have a prior, which known answers
update.
"""

import numpy as np
from scipy.special import expit, ndtr, ndtri, softmax

from earmark.irt.response_data import UNKNOWN, ResponseData
from earmark.irt.summary import Summary
from earmark.utils.arrays import Floats

THRESHOLD_OFFSETS = np.linspace(-2.5, 2.5, 51)
OFFSET_SCALE = 0.2  # of a logistic prior: an SD of 0.36, about as far as one annotator's threshold lies from the next
THRESHOLD_NOISE_SD = (0.1, 0.3, 0.7)  # of an item's own decision threshold
THRESHOLD_NOISE_PRIOR = (0.6, 0.3, 0.1)
MIN_NOISE_IN_CELLS = 0.4  # a sharper curve would fall between the nodes
KNOWN_ERROR_RATE = 1e-3  # so that one wrong known answer cannot decide
CORRELATED_ERROR_PRIOR = 0.2  # the chance that an item misleads or guides all its annotators alike


def compute_degree_probability(data: ResponseData, summary: Summary, direction: float) -> Floats:
    """Return (items,) probabilities that theta passes the decision threshold, known items included."""
    grid = summary.states
    # Annotators who follow the tag more closely say more about how common it is.
    weight = np.maximum(direction * summary.annotator_columns["slope"], 1e-9) * data.panel_weight
    tick_rate = np.average(summary.response_probabilities[:, 1] @ summary.item_posterior.mean(axis=0), weights=weight)
    thresholds = THRESHOLD_OFFSETS - direction * ndtri(tick_rate)
    noise_sd = np.maximum(THRESHOLD_NOISE_SD, MIN_NOISE_IN_CELLS * (grid[1] - grid[0]))
    curves = ndtr((grid - thresholds[:, None]) / noise_sd[:, None, None]).reshape(-1, len(grid))
    offset_prior = expit(THRESHOLD_OFFSETS / OFFSET_SCALE) * expit(-THRESHOLD_OFFSETS / OFFSET_SCALE)
    log_prior = np.log(np.outer(THRESHOLD_NOISE_PRIOR, offset_prior).ravel())
    is_known = data.known_level != UNKNOWN
    applies = np.clip(summary.item_posterior[is_known] @ curves.T, KNOWN_ERROR_RATE, 1 - KNOWN_ERROR_RATE)
    log_likelihood = np.log(np.where(data.known_level[is_known, None] == 1, applies, 1 - applies)).sum(axis=0)
    return np.asarray(summary.item_posterior @ (softmax(log_prior + log_likelihood) @ curves)).clip(0, 1)


def compute_class_probability(data: ResponseData, posterior: Floats, prior: Floats, responses: Floats) -> Floats:
    """Return (items, classes) probabilities that allow for errors which a whole panel shares.

    The model takes answers as independent, so a large panel would leave no uncertainty at all. This mixes in the
    posterior in which an item's answers count as one between them. Its weight grows where the item's own prior, from
    features or groups, contradicts the answers.

    Args:
        posterior, prior: (items, classes).
        responses: (annotators, answers, true classes).
    """
    mean_log_likelihood = data.average_by_item(np.log(responses[data.annotator_idx, data.level_idx]))
    tempered = softmax(np.log(prior) + mean_log_likelihood, axis=1)
    may_be_correlated = (data.known_level == UNKNOWN) & (data.annotators_per_item > 1)
    correlated_prior = np.where(may_be_correlated, CORRELATED_ERROR_PRIOR, 0.0)[:, None]

    def compute_bayes_factor(probabilities: Floats) -> Floats:
        """How much likelier the answers are under the item's prior than under the average prior."""
        return np.asarray(1 / (probabilities * prior.mean(axis=0) / prior).sum(axis=1, keepdims=True))

    correlated = correlated_prior * compute_bayes_factor(tempered)
    weight = correlated / (correlated + (1 - correlated_prior) * compute_bayes_factor(posterior))
    return np.asarray((1 - weight) * posterior + weight * tempered).clip(0, 1)
