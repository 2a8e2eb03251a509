"""The "sscde" recipe: SemiCCA and SSKDE with tuned hyperparameters.

SemiCCA runs on kernel principal components, every clip is embedded by f_x, and tags propagate over a sparse graph.
Beta, the dimension, the bandwidth and the weight of the untagged clips are chosen by held-out log loss.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import linalg

from earmark.tagging.calibration import compute_calibrated_loss
from earmark.tagging.grid_search import descend_grid
from earmark.tagging.kernel import Landmarks, apply_in_batches
from earmark.tagging.semicca import SemiCCA
from earmark.tagging.settings import PAPER_DEFAULTS
from earmark.tagging.sskde import SSKDE
from earmark.tagging.training_set import ModelFit, TrainingSet
from earmark.utils.arrays import Floats, Mask

MAX_LANDMARKS = 2000
MAX_KERNEL_COMPONENTS = 500
KERNEL_GAMMA = 0.5
MIN_RELATIVE_VARIANCE = 1e-6  # smaller kernel components are rounding noise
# A query is compared with every clip that is kept.
MAX_TAGGED_CLIPS = 10_000
MAX_UNTAGGED_CLIPS = 3000
MAX_TUNING_CLIPS = 2000  # of each kind
NEIGHBOR_COUNT = 15
FULL_EVIDENCE_NORM = 1 / 3  # scores fade to 0 for a clip whose kernel projection is shorter
MIN_FREQUENCY = 1e-4  # keeps the log odds finite

GRID = {
    "bandwidth": (0.1, 0.15, 0.22, 0.3, 0.45, 0.7, 1.0),  # SSKDE's gamma, relative to the clips' RMS radius
    "beta": (0.9, 0.99, 0.999, 0.9999),
    "component_share": (0.06, 0.25, 0.5, 1.0),  # of the components that SemiCCA finds
    "untagged_weight": (0.0, 0.3, 1.0),
}
GRID_START = {"bandwidth": 0.3, "beta": 0.999, "component_share": 1.0, "untagged_weight": 0.0}


@dataclass(frozen=True)
class TunedSSCDE:
    """A fitted model. `components` has shape (landmarks, kernel components), and `frequencies` has shape (tags,)."""

    landmarks: Landmarks
    components: Floats
    semicca: SemiCCA
    sskde: SSKDE
    frequencies: Floats

    def compute_scores(self, x: Floats) -> Floats:
        """Map features of shape (clips, features) to scores of shape (clips, tags), which are 0 without evidence."""
        return apply_in_batches(lambda batch: self.score_distances(self.landmarks.compute_distances(batch)), x)

    def score_distances(self, distances: Floats) -> Floats:
        """Map distances of shape (clips, landmarks) to scores."""
        projected = np.exp(-KERNEL_GAMMA * distances) @ self.components
        # A clip far from every landmark projects to 0, where its latent coordinates carry no information.
        attenuation = np.minimum(np.linalg.norm(projected, axis=1, keepdims=True) / FULL_EVIDENCE_NORM, 1)
        probabilities = self.sskde.predict_proba(self.semicca.transform(projected))
        return np.asarray(attenuation * _compute_log_odds_ratio(probabilities, self.frequencies))


def fit_sscde(training_set: TrainingSet, seed: int = 0, pretrained_count: int = 0) -> ModelFit[TunedSSCDE]:
    """Tune and fit. The last `pretrained_count` features, from a pretrained encoder, make up half of the distance."""
    rng = np.random.default_rng(seed)
    subset = training_set.sample(MAX_TAGGED_CLIPS, MAX_UNTAGGED_CLIPS, rng)
    shuffled = subset[rng.permutation(len(subset.x))]
    landmarks = Landmarks.from_features(shuffled.x, MAX_LANDMARKS)
    if pretrained_count:
        landmarks = landmarks.reweight_last_features(pretrained_count, 0.5)

    def compute_kernel(x: Floats) -> Floats:
        return np.exp(-KERNEL_GAMMA * landmarks.compute_distances(x))

    variances, axes = linalg.eigh(compute_kernel(shuffled.x[:MAX_LANDMARKS]), driver="evd")
    kept = np.flatnonzero(variances > MIN_RELATIVE_VARIANCE * variances[-1])[-MAX_KERNEL_COMPONENTS:]
    components = axes[:, kept] / np.sqrt(variances[kept])
    subset = replace(subset, x=apply_in_batches(lambda batch: compute_kernel(batch) @ components, subset.x))
    tuning_set = subset.sample(MAX_TUNING_CLIPS, MAX_TUNING_CLIPS, rng)
    best, held_out_scores = _tune(tuning_set)
    semicca = _fit_semicca(subset, best.pop("beta"))
    semicca, sskde = _fit_sskde(subset, semicca, **best)
    model = TunedSSCDE(landmarks, components, semicca, sskde, subset.frequencies)
    return ModelFit(model, tuning_set, held_out_scores, shuffled.row_indices[:MAX_LANDMARKS])


def _tune(training_set: TrainingSet) -> tuple[dict[str, float], Floats]:
    """Search GRID one hyperparameter at a time. Return the best point and its held-out scores."""
    fit_fold_semicca = cache(lambda fold, beta: _fit_semicca(training_set[training_set.folds != fold], beta))

    @cache
    def compute_held_out_scores(beta: float, **settings: float) -> Floats:
        def predict(held_out: Mask) -> Floats:
            kept = training_set[~held_out]
            semicca, sskde = _fit_sskde(kept, fit_fold_semicca(training_set.folds[held_out][0], beta), **settings)
            probabilities = sskde.predict_proba(semicca.transform(training_set.x[held_out]))
            return _compute_log_odds_ratio(probabilities, kept.frequencies)

        return training_set.cross_validate(predict)

    compute_loss = cache(lambda **point: compute_calibrated_loss(training_set, compute_held_out_scores(**point)))
    search_order = ["bandwidth", "beta", "component_share", "bandwidth"]
    if not training_set.tagged.all():
        search_order.append("untagged_weight")
    best = GRID_START
    for name in search_order:
        best = descend_grid(compute_loss, {name: GRID[name]}, best)
    return best, compute_held_out_scores(**best)


def _fit_semicca(training_set: TrainingSet, beta: float) -> SemiCCA:
    return SemiCCA(beta).fit(training_set.x, training_set.semi_supervised_tags)


def _fit_sskde(
    training_set: TrainingSet, semicca: SemiCCA, *, bandwidth: float, component_share: float, untagged_weight: float
) -> tuple[SemiCCA, SSKDE]:
    """Return `semicca` truncated to its leading components, and SSKDE fitted in that space."""
    count = int(np.ceil(component_share * len(semicca.eigenvalues_)))
    truncated = copy(semicca)
    truncated.x_weights_ = semicca.x_weights_[:, :count]
    truncated.y_weights_ = semicca.y_weights_[:, :count]
    truncated.eigenvalues_ = semicca.eigenvalues_[:count]
    sample_weight = np.where(training_set.tagged, training_set.weights.max(axis=1), untagged_weight)
    rows = sample_weight > 0
    rms_radius = float(np.sqrt(truncated.correlations_.sum()) or 1)
    sskde = SSKDE(gamma=bandwidth * rms_radius, mu=1, neighbor_count=NEIGHBOR_COUNT)
    sskde.fit(truncated.transform(training_set.x[rows]), training_set.semi_supervised_tags[rows], sample_weight[rows])
    return truncated, sskde


def _compute_log_odds_ratio(probabilities: Floats, frequencies: Floats) -> Floats:
    """Return logit(probabilities) - logit(frequencies), after the paper's smoothing toward the frequencies."""
    prior = frequencies.clip(MIN_FREQUENCY, 1 - MIN_FREQUENCY)
    smoothed = PAPER_DEFAULTS["mu"] * probabilities + (1 - PAPER_DEFAULTS["mu"]) * prior
    return np.asarray(np.log(smoothed * (1 - prior) / ((1 - smoothed) * prior)))
