"""Update each question's separate scores with what the other questions say about the same item.

The multivariate normal model is solved twice, with and without its correlations. The ratio of the two posteriors is
the other questions' evidence, and it multiplies the separate fit's posterior. So everything that the separate fits
allow for (ordinal answers, blocked designs, camps, features) carries over.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from earmark.annotations.table import Annotations
from earmark.irt.fit import Fit
from earmark.irt.joint.answer_matrix import AnswerMatrix
from earmark.irt.joint.covariances import Covariances, bootstrap_covariances, estimate_covariances, shrink_covariances
from earmark.irt.joint.item_posterior import ItemModel
from earmark.irt.joint.tables import build_correlations, build_factors
from earmark.utils.arrays import Floats
from earmark.utils.validation import InputError

MAX_QUESTIONS = 200
MAX_MATRIX_VALUES = 100_000_000  # items and patterns of missing answers, times questions squared: 800 MB
MIN_ITEMS = 10  # with two annotators; the bootstrap understates the error of a covariance from fewer
MIN_VARIANCE = 1e-12


class JointResult(NamedTuple):
    """What `joint=True` changes in a `Fit`, and adds to it."""

    scores: pd.DataFrame
    question_correlations: pd.DataFrame
    factors: pd.DataFrame
    notes: tuple[str, ...]


class Evidence(NamedTuple):
    """The normal model's posterior, each (items, questions) on the user's scale."""

    shift: Floats
    joint_variance: Floats
    separate_variance: Floats


def require_joint_questions(annotations: Annotations) -> None:
    """Raise InputError unless `annotations` can be fitted jointly."""
    if annotations.kind == "class":
        raise InputError("joint=True needs ratings or tags, but these answers are unordered classes.")
    question_count = len(annotations.questions)
    if not 2 <= question_count <= MAX_QUESTIONS:
        raise InputError(f"joint=True needs from 2 to {MAX_QUESTIONS} questions, but the table has {question_count}.")
    table = annotations.table
    patterns = table.groupby(["item", "annotator", "question"]).size().unstack().notna().drop_duplicates()
    value_count = (table["item"].nunique() + len(patterns)) * question_count**2
    if value_count > MAX_MATRIX_VALUES:
        raise InputError(
            f"joint=True would hold {value_count:,} covariances for these items and {question_count} questions, and "
            f"the limit is {MAX_MATRIX_VALUES:,}. Fit groups of related questions with `only`."
        )


def combine_questions(fit: Fit, annotations: Annotations, *, seed: int, interval_probability: float) -> JointResult:
    """Return joint scores from `fit`, the separate fits of `annotations` at the same `interval_probability`."""
    answers = AnswerMatrix.from_annotations(annotations, fit.annotators)
    estimate = estimate_covariances(answers, np.ones(len(answers.items)))
    replicates = bootstrap_covariances(answers, seed)
    covariances, shrinkage = shrink_covariances(estimate, replicates)
    correlations = build_correlations(answers.questions, estimate, replicates, interval_probability)
    factors = build_factors(answers.questions, covariances.item)
    if ((answers.item_rows @ answers.is_observed).max(axis=1) > 1).sum() < MIN_ITEMS:
        note = (
            f"Fewer than {MIN_ITEMS} items have two annotators, too few to tell what the items share from an "
            "annotator's halo. The scores are those of separate fits; do not rely on the correlations or factors."
        )
        return JointResult(fit.scores, correlations, factors, (note,))
    # At full shrinkage the covariances are an assumption, not a finding, so the evidence fades out towards it.
    evidence = _compute_evidence(answers, covariances, weight=1 - shrinkage**2)
    scores = _update_scores(fit.scores, answers, evidence, annotations.level_values[[0, -1]], interval_probability)
    return JointResult(scores, correlations, factors, ())


def _compute_evidence(answers: AnswerMatrix, covariances: Covariances, weight: float) -> Evidence:
    """Compare the posteriors with and without correlations. `weight`, from 0 to 1, scales their difference."""
    joint_model = ItemModel(answers, covariances)
    annotators = joint_model.fit_annotators()
    joint_mean, joint_covariance = joint_model.compute_posterior(annotators)
    joint_variance = np.diagonal(joint_covariance, axis1=1, axis2=2)
    slope = annotators.slope[answers.annotator_idx, None]
    precision = annotators.weight[answers.annotator_idx, None] * answers.is_observed / np.diag(covariances.residual)
    separate_variance = 1 / (1 / np.diag(covariances.item) + answers.item_rows @ (precision * slope**2))
    separate_mean = separate_variance * (answers.item_rows @ (precision * slope * answers.values))
    reduction = weight * np.maximum(separate_variance - joint_variance, 0)
    return Evidence(
        shift=weight * (joint_mean - separate_mean) * answers.sd,
        joint_variance=(separate_variance - reduction) * answers.sd**2,
        separate_variance=separate_variance * answers.sd**2,
    )


def _update_scores(
    separate: pd.DataFrame, answers: AnswerMatrix, evidence: Evidence, limits: Floats, interval_probability: float
) -> pd.DataFrame:
    """Shift each row of `separate` and narrow its intervals. An item without any answer keeps its row."""
    item_idx = answers.items.get_indexer(separate["item"])
    question_idx = answers.questions.get_indexer(separate["question"])
    shift, joint_variance, separate_variance = (values[item_idx, question_idx] for values in evidence)
    width = (separate["expected_upper"] - separate["expected_lower"]).to_numpy()
    variance = np.maximum((width / (2 * ndtri((1 + interval_probability) / 2))) ** 2, MIN_VARIANCE)
    # A score that is more certain than in the normal model, from features or at an end of the scale, moves less.
    capped_variance = np.minimum(variance, separate_variance)
    has_answers = item_idx >= 0
    variance_ratio = 1 / (1 + has_answers * capped_variance * (1 / joint_variance - 1 / separate_variance))
    shift = has_answers * shift * variance_ratio * capped_variance / joint_variance
    sd_ratio = np.sqrt(variance_ratio)
    # Known answers can reverse a tag, so that theta falls as the answers rise.
    centered = separate["expected"] - separate.groupby("question")["expected"].transform("mean")
    direction = np.sign((centered * separate["theta"]).groupby(separate["question"]).transform("sum"))
    standardized_shift = direction * shift / np.sqrt(variance)

    scores = separate.copy()
    scores["sd"] *= sd_ratio
    for column in ("theta", "lower", "upper"):
        offset = sd_ratio * (separate[column] - separate["theta"])
        scores[column] = separate["theta"] + standardized_shift * separate["sd"] + offset
    for column in ("expected", "expected_lower", "expected_upper"):
        offset = sd_ratio * (separate[column] - separate["expected"])
        scores[column] = (separate["expected"] + shift + offset).clip(*limits)
    if "probability" in scores:
        scores["probability"] = ndtr((ndtri(separate["probability"]) + standardized_shift) / sd_ratio)
    scores["informed_by"] = (
        separate["informed_by"] + ", other questions" if "informed_by" in scores else "other questions"
    )
    return scores
