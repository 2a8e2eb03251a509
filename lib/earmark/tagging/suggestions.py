"""Active learning: greedy facility location, weighted by uncertainty.

A clip is covered by its highest similarity to a tagged or already chosen clip. The next clip maximizes

    priority_i = u_i sum_j u_j max(0, similarity_ij - coverage_j)

so it is uncertain itself, and resembles many uncertain clips that nothing covers yet. Before any fit, u = 1 and the
batch consists of typical clips from different clusters.
"""

import numpy as np

from earmark.tagging.clip_features import ClipFeatures
from earmark.tagging.embedding import embed_jointly, get_landmarks
from earmark.tagging.fitted_state import FittedState
from earmark.tagging.kernel import DUPLICATE_DISTANCE, apply_in_batches
from earmark.tagging.training_record import TrainingRecord, compute_row_digests
from earmark.utils.arrays import Floats, Ints, Mask

MAX_CANDIDATES = 5000  # the similarity matrix of a larger pool is too big, so it is sampled
MIN_UNCERTAINTY = 1e-3  # keeps the coverage term in play where the tagger is certain


def suggest_rows(
    state: FittedState | None, record: TrainingRecord | None, features: ClipFeatures, count: int, seed: int
) -> tuple[Ints, Floats]:
    """Return the indices of up to `count` untagged clips of `features`, best first, and their priorities."""
    is_tagged = _find_tagged_clips(state, record, features)
    candidates = np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(~is_tagged))[:MAX_CANDIDATES])
    if len(candidates) == 0:
        return candidates, np.zeros(0)
    landmarks = get_landmarks(state, features)
    if state is not None and state.novelty_detector is not None:
        tagged_points = landmarks.points[state.novelty_detector.tagged_landmarks]
    else:
        tagged_points = landmarks.standardize(features.x[is_tagged])
    embeddings, tagged_embeddings = embed_jointly([landmarks.standardize(features.x[candidates]), tagged_points], seed)
    uncertainty: Floats = np.ones(len(candidates))
    if state is not None:
        uncertainty = _compute_uncertainty(state.predict(features[candidates]).probabilities, state.single_label)
    chosen, priorities = _select_greedily(embeddings, tagged_embeddings, uncertainty, count)
    return candidates[chosen], priorities


def _find_tagged_clips(state: FittedState | None, record: TrainingRecord | None, features: ClipFeatures) -> Mask:
    """Return the mask of the tagged training clips. A loaded tagger recognizes those that are its landmarks."""
    if record is not None:
        return np.array([digest in record.tagged_digests for digest in compute_row_digests(features.x)])
    if state is None or (detector := state.novelty_detector) is None:
        return np.zeros(len(features.x), bool)
    landmarks = get_landmarks(state, features)
    nearest = apply_in_batches(
        lambda batch: detector.get_nearest_distances(landmarks.compute_distances(batch)), features.x
    )
    return nearest < DUPLICATE_DISTANCE


def _compute_uncertainty(probabilities: Floats, exclusive: bool) -> Floats:
    """Return, per clip, 1 minus the margin between the two likeliest classes, or the tags' mean Bernoulli variance."""
    if not exclusive:
        return np.asarray(4 * (probabilities * (1 - probabilities)).mean(axis=1))
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return np.asarray(1 - (first - second))


def _select_greedily(
    embeddings: Floats, tagged_embeddings: Floats, uncertainty: Floats, count: int
) -> tuple[Ints, Floats]:
    """Return the indices of up to `count` rows of `embeddings`, best first, and their priorities."""
    uncertainty = np.maximum(uncertainty, MIN_UNCERTAINTY).astype(np.float32)
    similarities = embeddings @ embeddings.T
    coverage = (embeddings @ tagged_embeddings.T).max(axis=1, initial=0)
    gains = (np.maximum(similarities - coverage, 0) @ uncertainty).astype(float)
    chosen: list[int] = []
    priorities = []
    for _ in range(min(count, len(embeddings))):
        current = uncertainty * np.maximum(gains, 0)
        current[chosen] = -1
        best = int(current.argmax())
        chosen.append(best)
        priorities.append(current[best] / len(embeddings))
        # Only the clips whose coverage rises change any gain.
        changed = np.flatnonzero(similarities[best] > coverage)
        increase = similarities[best, changed] - coverage[changed]
        gains -= uncertainty[changed] @ np.clip(similarities[changed] - coverage[changed, None], 0, increase[:, None])
        coverage[changed] += increase
    return np.array(chosen), np.array(priorities)
