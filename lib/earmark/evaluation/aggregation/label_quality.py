"""One measure of label quality for every kind of answer, as a mean over items so that methods can be paired.

Estimates and references are tables of items by outputs: one column for a tag or rating, and one per class otherwise.
"""

import numpy as np
import pandas as pd

from earmark.annotations.table import Annotations
from earmark.evaluation.aggregation.baselines import TOLERANCE, compute_mean_answers, compute_plurality_vote
from earmark.irt.fit import Fit
from earmark.irt.result_tables import get_class_names


def evaluate_against_truth(fit: Fit, annotations: Annotations, truth: pd.DataFrame | None) -> pd.DataFrame:
    """Return a row per question that has a truth, with the quality of the `model` and of the `mean`.

    Quality is Pearson's correlation with the truth. For classes it is the accuracy, and `mean` is the vote.

    Args:
        fit: of `annotations`.
        annotations: one or more questions.
        truth: the columns item, question and answer. A column `theta`, as simulations have, is preferred.
    """
    rows = {}
    for question in annotations.questions:
        answers = annotations.only(question)
        reference = get_true_answers(truth, answers)
        if reference is None:
            continue
        mean = compute_mean_answers(answers)
        reference = reference[reference.index.isin(mean.index)]
        if reference.std().max() > 0:
            # A true answer is on the scale of the answers, and so is `expected`.
            column = None if answers.kind == "class" or _has_theta(truth, question) else "expected"
            estimates = {"model": get_fitted_scores(fit, answers, column), "mean": mean}
            rows[question] = {name: compute_item_quality(table, reference).mean() for name, table in estimates.items()}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["model", "mean"])


def get_fitted_scores(fit: Fit, annotations: Annotations, column: str | None = None) -> pd.DataFrame:
    """Return (items, outputs) a `column` of one question's scores: by default theta, or for classes probability."""
    names = annotations.questions
    if annotations.kind == "class":
        prefixed_names = get_class_names(names[0], annotations, prefixed=True)
        is_prefixed = prefixed_names[0] in fit.questions
        names = prefixed_names if is_prefixed else get_class_names(names[0], annotations, prefixed=False)
    column = column or ("probability" if annotations.kind == "class" else "theta")
    scores = fit.scores[fit.scores["question"].isin(names)].pivot(index="item", columns="question", values=column)
    return scores[names].set_axis(range(len(names)), axis=1)


def get_true_answers(truth: pd.DataFrame | None, annotations: Annotations) -> pd.DataFrame | None:
    """Return (items, outputs) a study's `truth` for one question, or None if it has none."""
    question = annotations.questions[0]
    if truth is None or not (truth["question"] == question).any():
        return None
    rows = truth[truth["question"] == question].set_index("item")
    if annotations.kind == "class":
        one_hot = rows["answer"].to_numpy()[:, None] == np.array(annotations.levels, object)
        return pd.DataFrame(one_hot, rows.index, dtype=float)
    if _has_theta(truth, question):
        return rows[["theta"]].set_axis([0], axis=1)
    level_values = dict(zip(annotations.levels, annotations.level_values, strict=True))
    return rows["answer"].map(level_values).dropna().to_frame(0)


def compute_item_quality(estimate: pd.DataFrame, reference: pd.DataFrame) -> pd.Series:
    """Return a number per item of `reference`, whose mean is Pearson's correlation, or for classes the accuracy.

    For z-scores x and y, the correlation is the mean of 1 - (x - y)**2 / 2. It is 0 if either side is constant.
    """
    estimated = estimate.loc[reference.index].to_numpy(float)
    true = reference.to_numpy(float)
    if true.shape[1] > 1:
        return pd.Series((compute_plurality_vote(estimated) * true).sum(axis=1), reference.index)
    if min(estimated.std(), true.std()) < TOLERANCE:
        return pd.Series(0.0, reference.index)
    z_difference = (estimated - estimated.mean()) / estimated.std() - (true - true.mean()) / true.std()
    return pd.Series(1 - z_difference[:, 0] ** 2 / 2, reference.index)


def _has_theta(truth: pd.DataFrame | None, question: str) -> bool:
    return truth is not None and "theta" in truth and truth["theta"][truth["question"] == question].notna().all()
