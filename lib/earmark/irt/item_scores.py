"""The columns `expected` and `probability`, from one question's fitted models.

Some tags are matters of degree, which the graded response model describes. Others are present or absent, with misses
and false alarms, which the latent class model describes. Under `auto` a tag's `probability` comes from both, weighted
by predictive fit.
"""

import numpy as np
from scipy.special import expit

from earmark.irt.expected_answer import Moments, build_expected_columns, correct_shared_residuals
from earmark.irt.label_probability import KNOWN_ERROR_RATE, compute_class_probability, compute_degree_probability
from earmark.irt.question_fit import QuestionFit
from earmark.irt.response_data import UNKNOWN
from earmark.utils.arrays import Floats

PRIOR_DRAWS = 50
# Where the answers cannot decide, the graded model is safer: it ties the tag's prevalence to how often it is ticked.
PRESENCE_PRIOR_ODDS = 0.5
ELPD_MARGIN = 4.0  # a smaller lead is within the noise of WAIC, and does not move weight to the latent class model
ELPD_POWER = 0.5  # Untempered weights would follow the noise of the comparison, which is a few units.


def compute_item_scores(fit: QuestionFit, is_default_model: bool, interval_probability: float) -> dict[str, Floats]:
    """Return the columns, each (items,) or (items, outputs). The papers' models get no correction."""
    data = fit.data
    moments = Moments(fit.summary.expected, fit.summary.expected_variance)
    if is_default_model:
        moments = correct_shared_residuals(data, fit.summary)
    columns = {}
    if fit.is_nominal:
        prior = np.mean([prior for _, prior, _ in fit.iterate_conditionals(PRIOR_DRAWS)], axis=0)
        columns["probability"] = compute_class_probability(data, fit.item_posterior, prior, fit.response_probabilities)
    elif data.level_count == 2:
        probability = compute_degree_probability(data, fit.summary, data.direction if is_default_model else 1.0)
        if (presence := fit.presence_fit) is not None:
            weight = _compute_presence_weight(fit, presence, probability)
            probability = (1 - weight) * probability + weight * presence.item_posterior[:, 1]
        columns["probability"] = np.where(data.known_level == UNKNOWN, probability, data.known_level)
    return build_expected_columns(moments, data.level_codes, interval_probability) | columns


def _compute_presence_weight(degree: QuestionFit, presence: QuestionFit, degree_probability: Floats) -> float:
    """Return the latent class model's pseudo-BMA weight (Yao et al., 2018), tempered."""
    known_level = degree.data.known_level
    # The latent class model's density covers the known answers, so the other's must too.
    known_probability = np.select([known_level == 1, known_level == 0], [degree_probability, 1 - degree_probability], 1)
    difference = presence.summary.elpd - degree.summary.elpd - np.log(np.maximum(known_probability, KNOWN_ERROR_RATE))
    lead = difference.sum() - np.clip(difference.sum(), 0, ELPD_MARGIN)
    return float(expit(ELPD_POWER * lead + np.log(PRESENCE_PRIOR_ODDS)))
