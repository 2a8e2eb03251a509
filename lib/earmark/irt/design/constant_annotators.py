"""Find annotators who always give one answer although the items differ.

Constancy alone is no evidence: a careful annotator is constant on a rare tag, or on a block of one class.
"""

import numpy as np

from earmark.irt.response_data import ResponseData
from earmark.utils.arrays import Floats, Mask

MAX_CHANCE = 1e-3  # of such a run from someone who answers like their peers
MIN_DISAGREEMENT = 0.2  # with the peers; never ticking a rare tag is only strict
MAX_MINORITY_SHARE = 0.4
MIN_AGREEMENT_Z = 2.33  # one-sided 1%
MIN_LOCAL_Z = 1.0  # enough on one annotator's items, once the peers are seen to agree over all items


def find_constant_annotators(data: ResponseData) -> Mask:
    """Return (annotators,) who is constant on items where their peers, the annotators who vary, answer otherwise.

    At an end of the scale, and for tags and classes, the peers might be the ones at fault. There the constant answer
    must also be a minority one on those items, or the peers must agree on which items deserve it. Against a minority
    answer, annotators who are constant at another level count too, since a block may have no one who varies.
    """
    is_constant = np.count_nonzero(data.level_counts, axis=1) == 1
    is_ignored = np.zeros(len(is_constant), bool)
    if not is_constant.any():
        return is_ignored
    one_hot = np.eye(data.level_count)[data.level_idx] * data.annotators_per_item[data.item_idx, None]
    all_votes = data.average_by_item(one_hot)
    peer_votes = data.average_by_item(one_hot * ~is_constant[data.annotator_idx, None])
    peer_count = peer_votes.sum(axis=1)
    by_annotator = data.assignment_matrix.tocsc()
    for annotator in np.flatnonzero(is_constant):
        item_idx = by_annotator.indices[by_annotator.indptr[annotator] : by_annotator.indptr[annotator + 1]]
        level = data.level_counts[annotator].argmax()
        dissent_count = (data.annotators_per_item[item_idx] - all_votes[item_idx, level]).round()
        if _is_improbable(peer_votes[item_idx, level], peer_votes[item_idx, level] + dissent_count):
            shared_idx = item_idx[data.annotators_per_item[item_idx] > 1]
            share = np.mean((all_votes[shared_idx, level] - 1) / (data.annotators_per_item[shared_idx] - 1))
            is_ignored[annotator] = share < MAX_MINORITY_SHARE
        votes = peer_votes[item_idx, level]
        counts = peer_count[item_idx]
        if is_ignored[annotator] or not _is_improbable(votes, counts):
            continue
        is_interior = data.level_values is not None and 0 < level < data.level_count - 1
        peers_are_reliable = _compute_agreement_z(peer_votes[:, level], peer_count) > MIN_AGREEMENT_Z
        peers_agree = _compute_agreement_z(votes, counts) > (MIN_LOCAL_Z if peers_are_reliable else MIN_AGREEMENT_Z)
        is_ignored[annotator] = is_interior or peers_agree
    return is_ignored


def _is_improbable(votes: Floats, counts: Floats) -> bool:
    """Return whether always giving an answer is unlike the `counts` others on each item, of whom `votes` give it."""
    votes, counts = votes[counts > 0], counts[counts > 0]
    # Half a vote of smoothing keeps one dissenting peer from making the answer impossible.
    log_chance = np.log((votes + 0.5) / (counts + 0.5)).sum()
    return bool(log_chance <= np.log(MAX_CHANCE) and np.mean(votes / counts) <= 1 - MIN_DISAGREEMENT)


def _compute_agreement_z(votes: Floats, counts: Floats) -> float:
    """Return the score statistic for a correlation between the `counts` yes/no answers to each item (Tarone, 1979)."""
    rate = votes.sum() / counts.sum()
    pair_count = (counts * (counts - 1)).sum()
    if pair_count < 1 or not 0 < rate < 1:
        return 0.0
    dispersion = ((votes - rate * counts) ** 2).sum() / (rate * (1 - rate))
    return float((dispersion - counts.sum()) / np.sqrt(2 * pair_count))
