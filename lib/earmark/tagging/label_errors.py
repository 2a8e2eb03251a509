"""Ranking the training labels by how little the other clips support them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from earmark.tagging.block_holdout import compute_block_holdout_scores
from earmark.tagging.calibration import fit_calibration
from earmark.tagging.fitted_state import FittedState
from earmark.tagging.kernel_ridge import KernelRidge
from earmark.tagging.training_record import TrainingRecord
from earmark.tagging.training_set import TrainingSet
from earmark.utils.arrays import Floats
from earmark.utils.threads import limit_blas_threads

HALF_WEIGHT_PROBABILITY = 0.02  # in the second pass, a clip whose class has this probability counts half


def rank_labels(state: FittedState, record: TrainingRecord) -> pd.DataFrame:
    """Return clip, tag, given, probability and suggested for each label, the least supported first.

    For classes there is a row per clip, and `suggested` is the likeliest class. Otherwise there is a row per known
    cell, and `suggested` is the likelier of 0 and 1.
    """
    labeled = record.validation_set
    probabilities = record.held_out_probabilities
    # Overlapping windows share their audio, so timed labels must stay held out by group.
    if isinstance(state.model, KernelRidge) and state.context_filter is None:
        with limit_blas_threads():
            probabilities = _compute_leave_one_out_probabilities(state, state.model, record)
    tags = pd.Index(state.tags).to_flat_index()
    if state.single_label:
        rows = np.arange(len(labeled.y))
        columns = labeled.y.argmax(axis=1)
        suggested = tags[probabilities.argmax(axis=1)]
    else:
        rows, columns = np.nonzero(labeled.weights)
        suggested = pd.Index(probabilities[rows, columns].round())
    table = pd.DataFrame(
        {
            "clip": record.index.to_flat_index()[labeled.row_indices[rows]],
            "tag": tags[columns],
            "given": labeled.y[rows, columns],
            "probability": probabilities[rows, columns],
            "suggested": suggested,
        }
    )
    disagreement = (table["given"] - table["probability"]).abs()
    return table.iloc[np.argsort(-disagreement, kind="stable")].reset_index(drop=True)


def _compute_leave_one_out_probabilities(state: FittedState, model: KernelRidge, record: TrainingRecord) -> Floats:
    """Return the held-out probabilities, recomputed with every other clip, also those of the same group, as evidence.

    Clips that are no landmarks and tags that use cues keep their cross-validated scores.
    """
    labeled = record.validation_set
    indices = np.arange(min(len(labeled.y), len(model.landmarks.points)))
    distances = model.landmarks.compute_pairwise_distances(indices)
    without_cues = state.cue_model is None or ~state.cue_model.weights[1:].any(axis=0)

    def compute_probabilities(evidence: TrainingSet) -> Floats:
        scores = record.held_out_scores.copy()
        leave_one_out = compute_block_holdout_scores(model, evidence[indices], distances, blocks=indices)
        scores[indices] = np.where(without_cues, leave_one_out, scores[indices])
        return fit_calibration(labeled, scores)[0].compute_probabilities(scores)

    probabilities = compute_probabilities(labeled)
    if not state.single_label:
        return probabilities
    # A wrong label also makes its neighbors look wrong, so a second pass gives the suspects less weight.
    support = (probabilities * labeled.y).sum(axis=1, keepdims=True)
    return compute_probabilities(
        replace(labeled, weights=labeled.weights * support / (support + HALF_WEIGHT_PROBABILITY))
    )
