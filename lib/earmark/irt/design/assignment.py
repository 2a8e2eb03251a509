"""Decide whether annotators may have been given items of different quality.

Under random assignment an annotator's items are a sample of all items, and a model without assignment effects is both
right and faster. So the effects are left out only where the answers show that the assignment looks random.
"""

import numpy as np

from earmark.irt.response_data import ResponseData

COMPLETE_SHARE = 0.9  # annotators who each answered this share of the items cannot have had very different ones
MIN_SHARED_ANSWERS = 0.5  # the share of answers with a co-annotator, below which the test has too little power
MIN_LINKED_ANSWERS = 0.98  # the share of answers in the largest group of linked annotators
MAX_VARIANCE_RATIO = 1.5  # between annotators, relative to that of random samples
MAX_INTRACLASS_CORRELATION = 0.02


def needs_assignment_effect(data: ResponseData) -> bool:
    """Return True unless a one-way analysis of variance finds that all annotators' items are alike.

    Each of an annotator's items is measured by the mean answer of the others, so their own severity plays no part.
    """
    item_idx, annotator_idx, code = data.cells
    answer_count = np.bincount(annotator_idx)
    if answer_count[answer_count > 0].min() >= COMPLETE_SHARE * np.count_nonzero(data.annotators_per_item):
        return False
    other_count = data.annotators_per_item[item_idx] - 1
    is_shared = other_count > 0
    linked_share = np.bincount(data.find_annotator_components()[annotator_idx]).max() / len(annotator_idx)
    if is_shared.mean() < MIN_SHARED_ANSWERS or linked_share < MIN_LINKED_ANSWERS:
        return True
    item_sum = data.average_by_item(data.level_codes[data.level_idx]) * data.annotators_per_item[:, None]
    others_mean = (item_sum[item_idx] - code)[is_shared] / other_count[is_shared, None]
    others_mean -= others_mean.mean(axis=0)
    _, group_idx, group_size = np.unique(annotator_idx[is_shared], return_inverse=True, return_counts=True)
    group_sum = np.column_stack([np.bincount(group_idx, column) for column in others_mean.T])
    between = (group_sum**2 / group_size[:, None]).sum()
    within = (others_mean**2).sum() - between
    if len(group_idx) == len(group_size) or between < 1e-12:
        return False
    ratio = between / (len(group_size) - 1) / max(within / (len(group_idx) - len(group_size)), 1e-12)
    intraclass_correlation = (ratio - 1) / (ratio - 1 + group_size.mean())
    return bool(ratio > MAX_VARIANCE_RATIO and intraclass_correlation > MAX_INTRACLASS_CORRELATION)
