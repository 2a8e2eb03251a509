"""The multivariate normal model of the answers, and its posterior in closed form.

    answers[item, annotator] = slope[annotator] * trait[item] + residual / sqrt(weight[annotator])

`trait` and `residual` are vectors over the questions, with the covariances of `joint.covariances`.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from earmark.irt.joint.answer_matrix import AnswerMatrix
from earmark.irt.joint.covariances import Covariances
from earmark.utils.arrays import Floats

EM_ITERATIONS = 4  # the annotators' two parameters change little after these
SLOPE_PRIOR_PRECISION = 10.0  # an SD of about 0.3 around 1
WEIGHT_PRIOR_ANSWERS = 40.0  # pseudo-answers with the common residual variance


class AnnotatorParameters(NamedTuple):
    """Each is (annotators,), and shared by all questions."""

    slope: Floats
    weight: Floats


class ItemModel:
    """The posterior of the traits under fixed `covariances`. Missing answers are marginalised exactly."""

    def __init__(self, answers: AnswerMatrix, covariances: Covariances) -> None:
        self.answers = answers
        self.prior_precision = np.linalg.inv(covariances.item)
        patterns, self.pattern_idx = np.unique(answers.is_observed, axis=0, return_inverse=True)
        mask = patterns[:, :, None] * patterns[:, None, :]
        padding = np.eye(patterns.shape[1]) * (1 - patterns[:, None, :])
        self.pattern_precision = np.linalg.inv(covariances.residual * mask + padding) * mask
        order = np.argsort(self.pattern_idx, kind="stable")
        self.pattern_rows = np.split(order, np.bincount(self.pattern_idx).cumsum()[:-1])
        self.weighted_values = self._apply_precision(answers.values)

    def compute_posterior(self, annotators: AnnotatorParameters) -> tuple[Floats, Floats]:
        """Return the (items, questions) means and the (items, questions, questions) covariances."""
        answers = self.answers
        slope = annotators.slope[answers.annotator_idx]
        weight = annotators.weight[answers.annotator_idx]
        pattern_weight = csr_array((weight * slope**2, (answers.item_idx, self.pattern_idx)))
        information = pattern_weight @ self.pattern_precision.reshape(len(self.pattern_precision), -1)
        covariance = np.linalg.inv(self.prior_precision + information.reshape(-1, *self.prior_precision.shape))
        weighted_sum = answers.item_rows @ (self.weighted_values * (weight * slope)[:, None])
        return np.matvec(covariance, weighted_sum), covariance

    def fit_annotators(self) -> AnnotatorParameters:
        """Return the annotators' slopes and weights, by expectation-maximisation from 1."""
        answers = self.answers
        annotator_idx = answers.annotator_idx
        answer_count = np.bincount(annotator_idx, answers.is_observed.sum(axis=1))
        value_square = np.bincount(annotator_idx, np.vecdot(self.weighted_values, answers.values))
        slope = np.ones(len(answer_count))
        weight = np.ones(len(answer_count))
        for _ in range(EM_ITERATIONS):
            mean, covariance = self.compute_posterior(AnnotatorParameters(slope, weight))
            row_mean = mean[answers.item_idx]
            row_square = np.vecdot(self._apply_precision(row_mean), row_mean)
            flat_covariance = covariance.reshape(len(mean), -1)
            for rows, precision in zip(self.pattern_rows, self.pattern_precision, strict=True):
                item_idx, inverse_idx = np.unique(answers.item_idx[rows], return_inverse=True)
                row_square[rows] += (flat_covariance[item_idx] @ precision.ravel())[inverse_idx]
            trait_square = np.bincount(annotator_idx, row_square)
            product = np.bincount(annotator_idx, np.vecdot(self.weighted_values, row_mean))
            slope = (weight * product + SLOPE_PRIOR_PRECISION) / (weight * trait_square + SLOPE_PRIOR_PRECISION)
            slope /= np.average(slope, weights=answer_count)
            residual_square = value_square - 2 * slope * product + slope**2 * trait_square
            weight = (answer_count + WEIGHT_PRIOR_ANSWERS) / (residual_square + WEIGHT_PRIOR_ANSWERS)
        return AnnotatorParameters(slope, weight)

    def _apply_precision(self, values: Floats) -> Floats:
        """Multiply each of the (rows, questions) `values` by the residual precision of that row's observed answers."""
        result = np.empty_like(values)
        for rows, precision in zip(self.pattern_rows, self.pattern_precision, strict=True):
            result[rows] = values[rows] @ precision
        return result
