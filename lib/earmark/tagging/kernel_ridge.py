"""The default recipe's model: kernel ridge regression for all tags at once, with self-training.

    score(x) = k(x)' (K + alpha I)^-1 (y - frequency),    k(x)_n = exp(-gamma |x - x_n|^2 / mean squared distance)

This is exact up to MAX_LANDMARKS clips. Beyond that it is the Nystroem approximation, in linear time.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.utils import gen_batches

from earmark.tagging.calibration import compute_calibrated_loss
from earmark.tagging.grid_search import descend_grid
from earmark.tagging.kernel import BATCH_SIZE, DUPLICATE_DISTANCE, Landmarks, apply_in_batches
from earmark.tagging.pseudo_labels import assign_class_pseudo_labels, assign_tag_pseudo_labels
from earmark.tagging.training_set import UNTAGGED_FOLD, ModelFit, TrainingSet
from earmark.utils.arrays import Floats, Mask
from earmark.utils.threads import map_in_threads

MAX_LANDMARKS = 3000  # bounds the size of a saved tagger and the cubic cost of a fit
MAX_UNTAGGED_CLIPS = 3000
MAX_TUNING_CLIPS = 600
MAX_KERNEL_CELLS = 100_000_000  # clips times landmarks, which bounds the memory
KERNEL_JITTER = 3e-4  # covers the rounding of single-precision distances, so that the Cholesky factor exists
MAX_CG_ITERATIONS = 60
CG_TOLERANCE = 1e-6  # on the squared preconditioned residual, relative to its initial value

# alpha is searched first: a large gamma also reduces overfitting, but less well, and is a local minimum.
GRID: dict[str, tuple[float, ...]] = {
    "alpha": (0.0025, 0.01, 0.04, 0.15, 0.6, 2.5, 10.0),
    "gamma": (0.15, 0.35, 0.8, 2.0, 5.0),
}
PRETRAINED_GRID = {"pretrained_share": (0.0, 0.25, 0.5, 0.75, 0.9, 1.0)}
GRID_START = {"alpha": 0.15, "gamma": 0.8, "pretrained_share": 0.5}


class SelfTraining(NamedTuple):
    """How pseudo-labels are made, how often, and the noise variance that they are taken to have."""

    assign_pseudo_labels: Callable[[Floats, Floats], Floats]
    round_count: int
    noise_variance: float


TAG_SELF_TRAINING = SelfTraining(assign_tag_pseudo_labels, round_count=1, noise_variance=1.0)
# Classes constrain each other, so their pseudo-labels are more reliable.
CLASS_SELF_TRAINING = SelfTraining(assign_class_pseudo_labels, round_count=2, noise_variance=0.4)


@dataclass(frozen=True)
class KernelRidge:
    """A fitted model.

    Attributes:
        coefficients: Shape (landmarks, tags).
        leave_one_out_variances: Shape (landmarks,); 0 for tagged ones. Subtracting it from a clip's kernel with itself
            gives its leave-one-out score, so an untagged training clip is not confirmed by its own pseudo-label.
    """

    landmarks: Landmarks
    gamma: float
    alpha: float
    self_trained: bool
    coefficients: Floats
    leave_one_out_variances: Floats | None = None

    def compute_scores(self, x: Floats) -> Floats:
        """Map features of shape (clips, features) to scores of shape (clips, tags), which are 0 without evidence."""
        return apply_in_batches(lambda batch: self.score_distances(self.landmarks.compute_distances(batch)), x)

    def score_distances(self, distances: Floats) -> Floats:
        """Map distances of shape (clips, landmarks) to scores."""
        kernel = np.exp(-self.gamma * distances)
        if self.leave_one_out_variances is not None:
            kernel -= (distances < DUPLICATE_DISTANCE) * self.leave_one_out_variances
        return np.asarray(kernel @ self.coefficients)


def fit_kernel_ridge(training_set: TrainingSet, seed: int = 0, pretrained_count: int = 0) -> ModelFit[KernelRidge]:
    """Choose the hyperparameters by held-out log loss, and fit.

    The last `pretrained_count` features come from a pretrained encoder, and their share of the distance is tuned too.
    """
    subset = training_set.sample(len(training_set.x), MAX_UNTAGGED_CLIPS, np.random.default_rng(seed))
    landmark_count = min(MAX_LANDMARKS, max(MAX_KERNEL_CELLS // len(subset.x), MAX_TUNING_CLIPS))
    landmarks = Landmarks.from_features(subset.x, landmark_count)
    best = _tune(
        subset[np.arange(min(MAX_TUNING_CLIPS, landmark_count, int(subset.tagged.sum())))], landmarks, pretrained_count
    )
    if pretrained_count:
        landmarks = landmarks.reweight_last_features(pretrained_count, best["pretrained_share"])
    return fit_with_hyperparameters(subset, landmarks, best["gamma"], best["alpha"])


def fit_with_hyperparameters(
    training_set: TrainingSet, landmarks: Landmarks, gamma: float, alpha: float
) -> ModelFit[KernelRidge]:
    """Fit and cross-validate. `training_set` must start with the tagged clips, and also with the `landmarks`."""
    features, cholesky_factor = _compute_nystroem_features(_compute_distances(landmarks, training_set.x), gamma)
    supervised, *self_trained = _cross_validate(features, training_set, alpha, refit=True)
    chosen = supervised
    if self_trained:
        chosen = min(supervised, *self_trained, key=lambda fit: compute_calibrated_loss(training_set, fit[0]))
    held_out_scores, solution = chosen
    coefficients = linalg.solve_triangular(cholesky_factor, solution, lower=True, trans="T")
    is_self_trained = chosen is not supervised
    variances = None
    if is_self_trained and training_set.exclusive and len(features) == len(landmarks.points):
        variances = _compute_leave_one_out_variances(features, training_set, alpha)
    model = KernelRidge(landmarks, gamma, alpha, is_self_trained, coefficients, variances)
    return ModelFit(model, training_set, held_out_scores, training_set.row_indices[: len(landmarks.points)])


def _compute_distances(landmarks: Landmarks, x: Floats) -> Floats:
    """Return `landmarks.compute_distances(x)`, in batches that keep two threads busy."""
    batch_size = int(np.clip(len(x) // 2 + 1, BATCH_SIZE // 4, BATCH_SIZE))
    batches = ((x[rows],) for rows in gen_batches(len(x), batch_size))
    return np.concatenate(map_in_threads(landmarks.compute_distances, batches))


def _tune(training_set: TrainingSet, landmarks: Landmarks, pretrained_count: int) -> dict[str, float]:
    """Return a local minimum of the held-out log loss over GRID. The clips are the first of the `landmarks`."""
    indices = np.arange(len(training_set.x))
    # Distances are linear in the share, so those at the shares 0 and 1 give all others.
    extremes = [landmarks]
    if pretrained_count:
        extremes = [landmarks.reweight_last_features(pretrained_count, share) for share in (0, 1)]
    distances = [extreme.compute_pairwise_distances(indices) for extreme in extremes]

    @cache
    def compute_features(gamma: float, pretrained_share: float) -> Floats:
        mixed = distances[0] + pretrained_share * (distances[-1] - distances[0])
        return _compute_nystroem_features(mixed, gamma)[0]

    @cache
    def compute_loss(alpha: float, gamma: float, pretrained_share: float) -> float:
        held_out_scores, _ = _cross_validate(
            compute_features(gamma, pretrained_share), training_set, alpha, refit=False
        )[0]
        return compute_calibrated_loss(training_set, held_out_scores)

    return descend_grid(compute_loss, GRID | PRETRAINED_GRID if pretrained_count else GRID, GRID_START)


def _compute_nystroem_features(distances: Floats, gamma: float) -> tuple[Floats, Floats]:
    """Return features whose dot products are the kernel, and the lower Cholesky factor of the landmarks' kernel.

    `distances` and the features have shape (clips, landmarks), and the first clips are the landmarks.
    """
    landmark_count = distances.shape[1]
    kernel = np.multiply(distances, -gamma, dtype=float)
    np.exp(kernel, out=kernel)
    factor = np.linalg.cholesky(kernel[:landmark_count] + KERNEL_JITTER * np.eye(landmark_count))
    return linalg.solve_triangular(factor, kernel.T, lower=True, overwrite_b=True, check_finite=False).T, factor


def _cross_validate(
    features: Floats, training_set: TrainingSet, alpha: float, *, refit: bool
) -> list[tuple[Floats, Floats]]:
    """Return (held-out scores, solution) without self-training, then with it if some clips are untagged.

    The tagged clips must come first. With `refit` the solution, of shape (landmarks, tags), is fitted to all clips.
    """
    tagged_count = int(training_set.tagged.sum())
    self_training = _get_self_training(training_set)
    clip_weights = _compute_clip_weights(training_set, alpha)
    fold_masks = training_set.get_fold_masks()
    gram_jobs = ((features, clip_weights, rows) for rows in [*fold_masks, ~training_set.tagged])
    *fold_grams, untagged_gram = map_in_threads(_compute_gram, gram_jobs)
    tagged_gram = sum(fold_grams)

    def solve_without(held_out: Mask, held_out_gram: Floats | float) -> list[Floats]:
        weights = training_set.weights * ~held_out[:, None]
        kept = replace(training_set, weights=weights, folds=np.where(held_out, UNTAGGED_FOLD, training_set.folds))
        frequencies = kept.frequencies
        targets = training_set.y - frequencies
        # The penalty shrinks with the clips, or held-out scores would be smaller than the final model's.
        kept_alpha = alpha * float(clip_weights[kept.tagged].sum() / clip_weights[:tagged_count].sum())
        gram = np.subtract(tagged_gram, held_out_gram)
        gram[np.diag_indices_from(gram)] += kept_alpha
        # Unlike scipy's Cholesky factorization, numpy's releases the GIL.
        supervised = _solve_weighted_ridge(features, np.linalg.cholesky(gram), weights, targets, kept_alpha)
        if tagged_count == len(features):
            return [supervised]
        known_tags = kept.known_tags
        weights[tagged_count:] = clip_weights[tagged_count:, None]
        gram += untagged_gram
        gram_factor = np.linalg.cholesky(gram)
        solution = supervised
        for _ in range(self_training.round_count):
            pseudo_labels = self_training.assign_pseudo_labels(features[tagged_count:] @ solution, known_tags)
            targets[tagged_count:] = pseudo_labels - frequencies
            solution = _solve_weighted_ridge(features, gram_factor, weights, targets, kept_alpha)
        return [supervised, solution]

    jobs: list[tuple[Mask, Floats | float]] = list(zip(fold_masks, fold_grams, strict=True))
    if refit:
        jobs.append((np.zeros(len(features), bool), 0.0))
    results: list[tuple[Floats, Floats]] = []
    for solutions in zip(*map_in_threads(solve_without, jobs), strict=True):
        scores = np.empty((tagged_count, training_set.y.shape[1]))
        for held_out, solution in zip(fold_masks, solutions, strict=False):
            scores[held_out[:tagged_count]] = features[held_out] @ solution
        results.append((scores, solutions[-1]))
    return results


def _get_self_training(training_set: TrainingSet) -> SelfTraining:
    return CLASS_SELF_TRAINING if training_set.exclusive else TAG_SELF_TRAINING


def _compute_clip_weights(training_set: TrainingSet, alpha: float) -> Floats:
    """Return each clip's largest weight, or the weight of its pseudo-label. Its noise variance is alpha / weight."""
    pseudo_label_weight = min(alpha / _get_self_training(training_set).noise_variance, 1.0)
    return np.where(training_set.tagged, training_set.weights.max(axis=1), pseudo_label_weight)


def _compute_leave_one_out_variances(features: Floats, training_set: TrainingSet, alpha: float) -> Floats:
    """Return 1 / G_ii - noise_i for the untagged clips, where G = (K + diag(noise))^-1. All clips must be landmarks."""
    noise = alpha / _compute_clip_weights(training_set, alpha)
    precision = linalg.inv(features @ features.T + np.diag(noise), overwrite_a=True, check_finite=False, assume_a="pos")
    return np.where(training_set.tagged, 0, 1 / precision.diagonal() - noise)


def _compute_gram(features: Floats, weights: Floats, rows: Mask) -> Floats:
    """Return F' diag(weights) F over `rows`, shape (landmarks, landmarks)."""
    scaled = features[rows]
    scaled *= np.sqrt(weights[rows])[:, None]
    return np.asarray(scaled.T @ scaled)


def _solve_weighted_ridge(
    features: Floats, gram_factor: Floats, weights: Floats, targets: Floats, alpha: float
) -> Floats:
    """Solve (F' W_d F + alpha I) b_d = F' W_d t_d for each tag d, by preconditioned conjugate gradients.

    `weights` and `targets` have shape (clips, tags). `gram_factor` is the lower Cholesky factor of that matrix
    with each clip's largest weight, so it is exact if all tags share their weights.
    """
    factor = gram_factor.T, False
    residual = features.T @ (weights * targets)
    direction: Floats = linalg.cho_solve(factor, residual, check_finite=False)
    if (weights == weights[:, :1]).all():
        return direction
    tiny = np.finfo(float).tiny
    solution = np.zeros_like(direction)
    residual_norm = (residual * direction).sum(axis=0)
    tolerance = CG_TOLERANCE * residual_norm
    for _ in range(MAX_CG_ITERATIONS):
        product = features.T @ (weights * (features @ direction)) + alpha * direction
        step_size = residual_norm / np.maximum((direction * product).sum(axis=0), tiny)
        solution += step_size * direction
        residual -= step_size * product
        preconditioned = linalg.cho_solve(factor, residual, check_finite=False)
        previous_norm = residual_norm
        residual_norm = (residual * preconditioned).sum(axis=0)
        if (residual_norm <= tolerance).all():
            break
        direction = preconditioned + residual_norm / np.maximum(previous_norm, tiny) * direction
    return solution
