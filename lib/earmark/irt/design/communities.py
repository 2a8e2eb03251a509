"""Smooth functions on the graph of annotators who share items: its blocks, or its trends along a sorted list.

Independent assignment effects would treat ten listeners of one system as ten pieces of evidence against that system
being different, and hand much of the difference to their severities. An effect on these functions moves them together.
"""

import numpy as np

from earmark.irt.response_data import ResponseData
from earmark.utils.arrays import Floats

MAX_COMPONENTS = 100
MIN_EIGENVALUE = 0.3  # of the random walk between co-annotators; random assignment leaves its eigenvalues near 0
SPECTRAL_FLOOR = 0.05  # bounds the prior variance of a block with no link to the others
POWER_ITERATIONS = 30


def build_community_basis(data: ResponseData) -> Floats:
    """Return (components, items): eigenvectors of the random walk, averaged over each item's annotators.

    Each has mean 0 over the answered items, and a variance proportional to value**2 / (1 + SPECTRAL_FLOOR - value) for
    its eigenvalue. As in a conditional autoregression, weakly linked blocks may then differ most. They sum to 1.
    """
    eigenvalues, eigenvectors = _decompose_random_walk(data)
    is_kept = eigenvalues > MIN_EIGENVALUE
    basis = (data.assignment_matrix @ eigenvectors[:, is_kept]).T
    is_answered = data.annotators_per_item > 0
    basis[:, is_answered] -= basis[:, is_answered].mean(axis=1, keepdims=True)
    variance = eigenvalues[is_kept] ** 2 / (1 + SPECTRAL_FLOOR - eigenvalues[is_kept])
    return np.asarray(basis * np.sqrt(variance / variance.sum() / basis.var(axis=1))[:, None])


def _decompose_random_walk(data: ResponseData) -> tuple[Floats, Floats]:
    """Return the leading non-constant eigenpairs of the walk from an annotator, through an item, to another.

    Subspace iteration takes time linear in the answers, and unlike Lanczos it finds repeated eigenvalues.
    """
    is_shared = data.annotators_per_item > 1
    incidence = (data.assignment_matrix[is_shared] > 0).astype(float)
    pair_weight = 1 / (data.annotators_per_item[is_shared, None] - 1)
    degree = incidence.sum(axis=0)[:, None]
    linked_count = int(np.count_nonzero(degree))
    if not linked_count:
        return np.zeros(0), np.zeros((len(degree), 0))
    inverse_root = (degree > 0) / np.sqrt(np.maximum(degree, 1))
    self_weight = incidence.T @ pair_weight
    constant = np.sqrt(degree / degree.sum())

    def apply_symmetric_walk(vectors: Floats) -> Floats:
        scaled = inverse_root * vectors
        walked = inverse_root * (incidence.T @ (pair_weight * (incidence @ scaled)) - self_weight * scaled)
        return np.asarray(walked - constant @ (constant.T @ vectors))

    vectors = np.random.default_rng(0).normal(size=(len(degree), min(linked_count, MAX_COMPONENTS))) * (degree > 0)
    for _ in range(POWER_ITERATIONS):
        vectors = np.linalg.qr(vectors + apply_symmetric_walk(vectors)).Q  # The shift makes all eigenvalues positive.
    eigenvalues, rotation = np.linalg.eigh(vectors.T @ apply_symmetric_walk(vectors))
    return eigenvalues, inverse_root * (vectors @ rotation)
