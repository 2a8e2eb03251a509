"""Search by example: cosine similarity after diffusion over the collection's nearest-neighbor graph.

Each embedding is replaced by (I - DAMPING W)^-1 E, where W is the symmetrically normalized graph, as in manifold
ranking (Zhou et al. 2003). Two clips then also count as similar when a chain of similar clips joins them.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from earmark.tagging.clip_features import ClipFeatures
from earmark.tagging.embedding import embed_jointly, get_landmarks
from earmark.tagging.fitted_state import FittedState
from earmark.tagging.training_record import compute_row_digests
from earmark.utils.arrays import Floats

MAX_NEIGHBORS = 9
CLIPS_PER_NEIGHBOR = 15  # a small collection gets fewer neighbors, or diffusion would blur it into one point
DAMPING = 0.9
ITERATIONS = 30  # leaves DAMPING**30 = 4% of the series


def compute_similarities(state: FittedState | None, queries: ClipFeatures, clips: ClipFeatures, seed: int) -> Floats:
    """Return the similarity, at most 1, of each of the `clips` to the mean of the `queries`, shape (clips,)."""
    landmarks = get_landmarks(state, clips)
    query_points = landmarks.standardize(queries.x)
    clip_points = landmarks.standardize(clips.x)
    embeddings = np.concatenate(embed_jointly([query_points, clip_points], seed))
    # Copies of a clip are one node, so that a query which is in the collection is its own best match.
    nodes = pd.factorize(pd.Series(compute_row_digests(np.r_[query_points, clip_points])))[0]
    diffused = diffuse_embeddings(embeddings[np.unique(nodes, return_index=True)[1]])[nodes]
    query = normalize(diffused[: len(query_points)].mean(axis=0, keepdims=True))[0]
    return np.asarray(diffused[len(query_points) :] @ query, float).clip(-1, 1)


def diffuse_embeddings(embeddings: Floats) -> Floats:
    """Return the diffused embeddings, again of unit length."""
    diffused = embeddings
    if neighbor_count := min(MAX_NEIGHBORS, len(embeddings) // CLIPS_PER_NEIGHBOR):
        graph = kneighbors_graph(embeddings, neighbor_count, mode="distance")
        graph.data = np.maximum(1 - graph.data**2 / 2, 0)  # the cosine of unit vectors
        graph = graph + graph.T
        scaling = sparse.diags_array(np.asarray(graph.sum(axis=1)).ravel().clip(1e-12) ** -0.5)
        graph = scaling @ graph @ scaling
        for _ in range(ITERATIONS):
            diffused = embeddings + DAMPING * (graph @ diffused)
    return np.asarray(normalize(diffused))
