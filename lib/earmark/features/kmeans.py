"""Mini-batch and spherical k-means as matrix products. Points and centroids are rows."""

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse

from earmark.utils.arrays import Floats, Ints
from earmark.utils.threads import limit_blas_threads

# Points per centroid in each iteration. Early ones need only a rough direction, so the batches grow.
BATCH_SCHEDULE = [32] * 6 + [64] * 6 + [128] * 2 + [256]
INITIAL_CANDIDATES_PER_CENTROID = 8
POINTS_PER_PRODUCT = 256  # their scores against 1,024 centroids stay in the processor's cache
POINTS_PER_TASK = 8192
SPHERICAL_ITERATIONS = 6
MIN_NORM = 1e-9


def find_nearest_centroids(points: Floats, centroids: Floats) -> Ints:
    """Return the index of the centroid nearest to each point, in Euclidean distance."""
    # argmin |p - c|^2 = argmax (p.c - |c|^2 / 2), which a column of ones turns into one product.
    weights = np.c_[centroids, -0.5 * np.square(centroids).sum(axis=1)].T.copy()
    points = np.c_[points, np.ones(len(points), points.dtype)]
    starts = range(0, len(points), POINTS_PER_PRODUCT)
    return np.concatenate([(points[start : start + POINTS_PER_PRODUCT] @ weights).argmax(axis=1) for start in starts])


def fit_kmeans(points: Floats, cluster_count: int, rng: np.random.Generator) -> Floats:
    """Return `cluster_count` centroids, or fewer if there are too few distinct points."""
    # Digital silence repeats one frame many times, and equal initial centroids would never separate.
    candidates = points[rng.permutation(len(points))[: INITIAL_CANDIDATES_PER_CENTROID * cluster_count]]
    centroids: Floats = rng.permutation(np.unique(candidates, axis=0))[:cluster_count]
    with limit_blas_threads(), Parallel(n_jobs=-1, require="sharedmem") as parallel:
        for points_per_centroid in BATCH_SCHEDULE:
            batch_size = min(points_per_centroid * cluster_count, len(points))
            batch = points[rng.choice(len(points), batch_size, replace=False)]
            parts = np.split(batch, range(POINTS_PER_TASK, batch_size, POINTS_PER_TASK))
            labels = np.concatenate(parallel(delayed(find_nearest_centroids)(part, centroids) for part in parts))
            counts = np.bincount(labels, minlength=len(centroids))[:, None].astype(points.dtype)
            sums = _sum_by_label(batch, labels, np.ones(batch_size, points.dtype), len(centroids))
            centroids = np.where(counts > 0, sums / np.maximum(counts, 1), centroids)
    return centroids


def fit_spherical_kmeans(points: Floats, cluster_count: int, rng: np.random.Generator) -> Floats:
    """Return `cluster_count` unit vectors. A point belongs to the one with the largest absolute dot product."""
    atoms = _normalize_rows(points[rng.choice(len(points), cluster_count, replace=len(points) < cluster_count)])
    for _ in range(SPHERICAL_ITERATIONS):
        responses = points @ atoms.T
        labels = np.abs(responses).argmax(axis=1)
        signs = np.sign(responses[np.arange(len(points)), labels])
        # Adding the old atom keeps one that has no points.
        atoms = _normalize_rows(atoms + _sum_by_label(points, labels, signs, cluster_count))
    return atoms


def _sum_by_label(points: Floats, labels: Ints, weights: Floats, cluster_count: int) -> Floats:
    membership = sparse.csc_array((weights, labels, np.arange(len(points) + 1)), (cluster_count, len(points)))
    return np.asarray(membership @ points)


def _normalize_rows(rows: Floats) -> Floats:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), MIN_NORM))
