"""Novelty, from 0 (like the tagged training clips) to 1, and the fallback of probabilities to the tag frequencies.

Two tests are combined. The outlier test applies to all tags: the clip is much farther from every tagged clip than
held-out training clips are. The open-set test applies to classes: a logistic model tells held-out training clips from
clips whose whole class was held out, by their distance to the nearest tagged clip and their maximum score.
Distances are squared, in units of the mean between two training clips.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from earmark.tagging.block_holdout import compute_block_holdout_scores
from earmark.tagging.kernel_ridge import KernelRidge
from earmark.tagging.training_set import TrainingSet
from earmark.utils.arrays import Floats, Ints

REFERENCE_QUANTILE = 0.95  # of the held-out clips' distances to their nearest tagged clip
MIN_REFERENCE_DISTANCE = 0.4  # near-duplicate training clips must not make every new clip an outlier
OUTLIER_DISTANCE = 2.0  # in reference distances; here the outlier test gives 1/2
OUTLIER_SLOPE = 10.0  # so that it gives 0.01 at 1.5 reference distances and 0.99 at 2.5
MAX_REJECTED_SHARE = 0.04  # of the held-out training clips
MAX_THRESHOLD = 0.99
MIN_MEDIAN_CLASS_SIZE = 3  # with smaller classes, many held-out clips are themselves of an unseen class
UNFAMILIAR_DISTANCE = 1e6  # stands for a clip that is known to be unfamiliar
CERTAIN_LOGIT = 40.0  # expit of it is exactly 1


@dataclass(frozen=True)
class NoveltyDetector:
    """The fitted tests.

    Attributes:
        tagged_landmarks: The indices of the landmarks that are tagged.
        frequencies: The probabilities of a wholly unfamiliar clip, shape (tags,).
        reference_distance: See REFERENCE_QUANTILE.
        distance_coef, score_coef, intercept: The logit that a clip is of a known class. The defaults disable it.
        reference_posterior: That probability's upper quartile over held-out training clips. Dividing by it leaves
            the probabilities alone where the test cannot tell known classes from unseen ones.
        threshold: The novelty above which no tag is assigned.
    """

    tagged_landmarks: Ints
    frequencies: Floats
    reference_distance: float
    distance_coef: float = 0.0
    score_coef: float = 0.0
    intercept: float = CERTAIN_LOGIT
    reference_posterior: float = 1.0
    threshold: float = 0.5

    def get_nearest_distances(self, distances: Floats) -> Floats:
        """Reduce distances of shape (clips, landmarks) to the nearest tagged landmark's, shape (clips,)."""
        return np.asarray(distances[:, self.tagged_landmarks].min(axis=1), float)

    def compute_novelty(self, scores: Floats, nearest: Floats) -> Floats:
        """Return the probability that either test fails, from `scores` (clips, tags) and `nearest` (clips,)."""
        log_familiarity = log_expit(self._compute_inlier_logits(nearest))
        log_familiarity += log_expit(self.compute_known_class_logits(scores, nearest))
        return np.asarray(-np.expm1(log_familiarity))

    def shrink_probabilities(self, probabilities: Floats, scores: Floats, nearest: Floats) -> Floats:
        """Move `probabilities`, of shape (clips, tags), toward the frequencies as far as the tests require."""
        deviations = probabilities - self.frequencies
        # The open-set test only caps the confidence, so a clip that is uncertain already keeps its probabilities.
        confidence = (deviations / (1 - self.frequencies)).max(axis=1)
        max_confidence = expit(self.compute_known_class_logits(scores, nearest)) / self.reference_posterior
        weights = np.divide(max_confidence, confidence, out=np.ones(len(scores)), where=confidence > max_confidence)
        weights *= expit(self._compute_inlier_logits(nearest))
        return np.asarray(self.frequencies + weights[:, None] * deviations)

    def compute_known_class_logits(self, scores: Floats, nearest: Floats) -> Floats:
        """Return the open-set test's logits, shape (clips,)."""
        return np.asarray(self.intercept + self.distance_coef * nearest + self.score_coef * scores.max(axis=1))

    def _compute_inlier_logits(self, nearest: Floats) -> Floats:
        return OUTLIER_SLOPE * (OUTLIER_DISTANCE - nearest / self.reference_distance)


def fit_outlier_test(distances: Floats, folds: Ints, tagged_landmarks: Ints, frequencies: Floats) -> NoveltyDetector:
    """Fit from the `distances` among the tagged landmarks and their `folds`. See NoveltyDetector for the rest."""
    quantile = np.quantile(_compute_held_out_distances(distances, folds), REFERENCE_QUANTILE)
    return NoveltyDetector(tagged_landmarks, frequencies, max(float(quantile), MIN_REFERENCE_DISTANCE))


def add_open_set_test(
    detector: NoveltyDetector,
    model: KernelRidge,
    training_set: TrainingSet,
    distances: Floats,
    held_out_scores: Floats,
) -> NoveltyDetector:
    """Return `detector` with the open-set test.

    Args:
        training_set: The tagged landmarks, whose tags are classes.
        distances: Among them, shape (clips, clips).
        held_out_scores: From models without the clip's fold, shape (clips, classes).
    """
    classes = training_set.y.argmax(axis=1)
    class_sizes = np.unique(classes, return_counts=True)[1]
    if len(class_sizes) < 2 or np.median(class_sizes) < MIN_MEDIAN_CLASS_SIZE:
        return detector
    nearest = _compute_held_out_distances(distances, training_set.folds)
    unseen_class_scores = compute_block_holdout_scores(model, training_set, distances, classes)
    known = np.c_[-nearest, held_out_scores.max(axis=1)]
    unseen = np.c_[-_compute_held_out_distances(distances, classes), unseen_class_scores.max(axis=1)]
    (closeness_coef, score_coef), intercept = _fit_monotonic_logistic(known, unseen)
    detector = replace(
        detector, distance_coef=-float(closeness_coef), score_coef=float(score_coef), intercept=intercept
    )
    posteriors = expit(detector.compute_known_class_logits(held_out_scores, nearest))
    reference_posterior = float(np.quantile(posteriors, 0.75))
    quantile = np.quantile(detector.compute_novelty(held_out_scores, nearest), 1 - MAX_REJECTED_SHARE, method="higher")
    threshold = float(np.clip(quantile, 1 - reference_posterior / 2, MAX_THRESHOLD))
    return replace(detector, reference_posterior=reference_posterior, threshold=threshold)


def _compute_held_out_distances(distances: Floats, partition: Ints) -> Floats:
    """Return each clip's distance to the nearest clip with another value in `partition`, such as its fold."""
    return np.asarray(np.where(partition[:, None] == partition, distances.max(), distances).min(axis=1), float)


def _fit_monotonic_logistic(positives: Floats, negatives: Floats) -> tuple[Floats, float]:
    """Return the non-negative coefficients and the intercept of a logistic regression with a ridge penalty of 1.

    The loss is -sum log sigmoid(s l) for logits l and signs s, so its derivative by l is -s sigmoid(-s l).
    """
    features = np.r_[positives, negatives]
    mean = features.mean(axis=0)
    sd = features.std(axis=0).clip(1e-3)
    signs = np.repeat([1, -1], [len(positives), len(negatives)])
    signed_design = signs[:, None] * np.c_[(features - mean) / sd, np.ones(len(features))]

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        margins = signed_design @ parameters
        return parameters @ parameters / 2 - log_expit(margins).sum(), parameters - expit(-margins) @ signed_design

    bounds = [(0, None)] * len(mean) + [(None, None)]
    *slopes, intercept = minimize(compute_loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    coefficients = slopes / sd
    return coefficients, float(intercept - coefficients @ mean)
