"""The simple ways to combine answers, against which the models are judged.

An annotator's repeated trials of an item share the weight of one answer.
"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import softmax

from earmark.annotations.table import Annotations
from earmark.irt.response_data import ResponseData
from earmark.utils.arrays import Floats
from earmark.utils.validation import InputError

TOLERANCE = 1e-9  # for ties and for standard deviations of zero
EM_ITERATIONS = 50
CLASS_PSEUDOCOUNT = 0.5  # Jeffreys' prior on the class frequencies


def compute_simple_scores(annotations: Annotations) -> pd.DataFrame:
    """Return a row per item and question of tags or ratings, with `mean`, `median` and `z-scored mean`.

    Tags have `vote` for `median`, which is 1 for a majority and 0.5 for a tie, and also `vote count`. Z-scores are
    per annotator and question, and are 0 for an annotator who always answers alike.
    """
    if annotations.kind == "class":
        raise InputError("annotations holds unordered classes, which have no mean. Pass tags or ratings.")
    answers = annotations.table.assign(value=annotations.level_values[annotations.level_idx])
    cells = answers.groupby(["item", "question", "annotator"], sort=False, as_index=False)[["value"]].mean()
    by_annotator = cells.groupby(["question", "annotator"])["value"]
    sd = by_annotator.transform("std")
    cells["z"] = ((cells["value"] - by_annotator.transform("mean")) / sd.where(sd > TOLERANCE)).fillna(0)
    by_item = cells.groupby(["item", "question"], sort=False)
    scores = by_item["value"].agg(["mean", "median"])
    scores["z-scored mean"] = by_item["z"].mean()
    if annotations.kind == "tag":
        scores["median"] = compute_binary_vote(scores["mean"].to_numpy())
        scores["vote count"] = by_item["value"].sum()
        scores = scores.rename(columns={"median": "vote"})
    return scores.reset_index()


def get_level_codes(annotations: Annotations) -> Floats:
    """Return (levels, outputs) what each level counts as in a mean: its value, or for classes its one-hot code."""
    return np.eye(len(annotations.levels)) if annotations.kind == "class" else annotations.level_values[:, None]


def compute_mean_answers(annotations: Annotations) -> pd.DataFrame:
    """Return (items, outputs) one question's mean answer, or for classes each class's share of the answers."""
    codes = pd.DataFrame(get_level_codes(annotations)[annotations.level_idx])
    cells = codes.groupby([annotations.table[column].to_numpy() for column in ("item", "annotator")]).mean()
    return cells.groupby(level=0).mean()


def compute_vote_shares(data: ResponseData) -> Floats:
    """Return (items, levels) the share of each item's answers at each level. Without answers the shares are equal."""
    votes = np.full((len(data.items), data.level_count), np.finfo(float).eps)
    np.add.at(votes, (data.item_idx, data.level_idx), data.answer_weight)
    return np.asarray(votes / votes.sum(axis=1, keepdims=True))


def compute_binary_vote(shares: Floats) -> Floats:
    """Return 1 where the share of positive answers is over a half, 0 where it is under, and 0.5 for a tie."""
    return np.asarray((np.sign(shares - 0.5) + 1) / 2)


def compute_plurality_vote(shares: Floats) -> Floats:
    """Return (items, levels) with 1 for the largest of each row of `shares`, split evenly in a tie."""
    is_largest = shares >= shares.max(axis=1, keepdims=True) - TOLERANCE
    return np.asarray(is_largest / is_largest.sum(axis=1, keepdims=True))


def fit_dawid_skene(data: ResponseData) -> tuple[Floats, Floats]:
    """Return the posterior (items, true levels) and the confusions (annotators, answers, true levels).

    EM starts from the vote. Each column of a confusion matrix gets one extra answer, spread evenly, so that no answer
    is impossible.
    """
    level_count = data.level_count
    response_idx = data.annotator_idx * level_count + data.level_idx
    shape = (len(data.items), len(data.annotators) * level_count)
    responses = csr_array((data.answer_weight, (data.item_idx, response_idx)), shape)
    posterior = compute_vote_shares(data)
    for _ in range(EM_ITERATIONS):
        counts = (responses.T @ posterior).reshape(-1, level_count, level_count) + 1 / level_count
        confusion = counts / counts.sum(axis=1, keepdims=True)
        log_likelihood = responses @ np.log(confusion).reshape(-1, level_count)
        posterior = softmax(np.log(posterior.sum(axis=0) + CLASS_PSEUDOCOUNT) + log_likelihood, axis=1)
    return posterior, confusion
