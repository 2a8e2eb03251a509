"""Do better labels train a better model? Aggregate inside each training fold, and test on the other items."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from earmark.annotations.table import Annotations
from earmark.evaluation.aggregation.baselines import compute_binary_vote, compute_mean_answers, compute_plurality_vote
from earmark.evaluation.aggregation.label_quality import compute_item_quality, get_fitted_scores, get_true_answers
from earmark.evaluation.aggregation.paired_differences import compute_paired_differences
from earmark.evaluation.aggregation.sampling import get_single_question, rank_annotators_randomly
from earmark.evaluation.tagging.splits import compute_split_indices, select_rows
from earmark.features.extractor import Extractor, Source
from earmark.irt.fitting import fit_briefly
from earmark.tagging.tagger import Tagger
from earmark.utils.arrays import Floats, Ints

MAX_ANNOTATORS = 3  # per training item: with many more, every way of combining them gives the same labels
MIN_TRAINING_ITEMS = 6  # enough for the inner cross-validation of every learner
MAX_COMPONENTS = 128
RIDGE_ALPHAS = np.geomspace(1e-3, 1e3, 13)
ORDINAL_ALPHAS = np.geomspace(1e2, 1e-2, 5)
INNER_FOLD_COUNT = 3
CUTPOINT_SCALE = 30  # a large indicator needs a small weight, so the penalty spares the cutpoints


def evaluate_training_labels(
    questions: Sequence[Annotations],
    clips: Source,
    items: pd.Index,
    *,
    truth: pd.DataFrame | None = None,
    groups: pd.Series | None = None,
    folds: pd.Series | None = None,
    split_count: int = 3,
    max_clips: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Return, per `question` and kind of training label, `compute_paired_differences` against the vote or the mean.

    The value is the correlation with the reference on the test items, or for classes the accuracy. A question with
    too few items has no rows.

    Args:
        questions: single questions, as `select_questions` returns them.
        clips: audio paths, or features of shape (items, features). Features are learned on the training side.
        items: the id of each of `clips`. Those with an answer or a truth can be tested.
        truth: as in `evaluate_against_truth`. Without it the reference is the mean of all a test item's answers.
        groups, folds, split_count, max_clips: as in `make_splits`, in the order of `items`.
        seed: of the splits, the choice of annotators and the learners.
    """
    testable_items = pd.concat([*(annotations.table for annotations in questions), truth])["item"]
    split_indices = compute_split_indices(
        items.isin(testable_items), groups=groups, folds=folds, split_count=split_count, seed=seed, max_clips=max_clips
    )
    extractor = Extractor(seed=seed)
    splits = []
    for train_rows, test_rows in split_indices.values():
        if len(train_rows):
            encoder, train = extractor.learn(select_rows(clips, train_rows))
            test = extractor.encode(encoder, select_rows(clips, test_rows))
            splits.append((pd.DataFrame(train, items[train_rows]), pd.DataFrame(test, items[test_rows])))
    tables = []
    for annotations in questions:
        question = get_single_question(annotations)
        quality = _compute_test_quality(annotations, splits, truth, seed)
        if len(quality) > 1:
            tables.append(compute_paired_differences(quality, quality.columns[0], seed).assign(question=question))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _compute_test_quality(
    annotations: Annotations, splits: list[tuple[pd.DataFrame, pd.DataFrame]], truth: pd.DataFrame | None, seed: int
) -> pd.DataFrame:
    """Return (test items, kinds of label) `compute_item_quality`, from `splits` of training and test features."""
    reference = get_true_answers(truth, annotations)
    if reference is None:
        reference = compute_mean_answers(annotations)
    is_kept = rank_annotators_randomly(annotations, seed) < MAX_ANNOTATORS
    predict = _predict_by_regression if annotations.kind == "rating" else _predict_by_tagger
    split_qualities = []
    for train, test in splits:
        answers = annotations.where(is_kept & annotations.table["item"].isin(train.index))
        train_items = np.sort(answers.table["item"].unique())
        test_items = test.index[test.index.isin(reference.index)]
        if len(test_items) and len(train_items) >= MIN_TRAINING_ITEMS:
            predictions = predict(answers, train.loc[train_items], test.loc[test_items], seed)
            # Judged within the split: a correlation across splits would also measure their different intercepts.
            qualities = {
                label: compute_item_quality(pd.DataFrame(predicted, test_items), reference.loc[test_items])
                for label, predicted in predictions.items()
            }
            split_qualities.append(pd.DataFrame(qualities))
    return pd.concat(split_qualities) if split_qualities else pd.DataFrame()


def _predict_by_tagger(answers: Annotations, train: pd.DataFrame, test: pd.DataFrame, seed: int) -> dict[str, Floats]:
    shares = compute_mean_answers(answers).loc[train.index].to_numpy()
    scores = get_fitted_scores(fit_briefly(answers, seed=seed), answers, "probability")
    probability = scores.loc[train.index].to_numpy().clip(0, 1)
    if answers.kind == "class":
        vote = compute_plurality_vote(shares)
        confidence = probability.max(axis=1)
    else:
        vote = compute_binary_vote(shares)
        confidence = np.maximum(probability, 1 - probability)[:, 0]
    labels_and_weights = {
        "vote": (vote, None),
        "vote share": (shares, None),
        "probability": (probability, None),
        "probability, weighted": (probability, confidence),
    }
    predictions = {}
    for name, (labels, weights) in labels_and_weights.items():
        tagger = Tagger(seed=seed).fit(train.to_numpy(), pd.DataFrame(labels), weights=weights)
        predictions[name] = np.asarray(tagger.predict_proba(test.to_numpy()))
    return predictions


def _predict_by_regression(
    answers: Annotations, train: pd.DataFrame, test: pd.DataFrame, seed: int
) -> dict[str, Floats]:
    reducer = make_pipeline(StandardScaler(), PCA(min(MAX_COMPONENTS, *train.shape), random_state=seed))
    x_train = reducer.fit_transform(train) / np.sqrt(train.shape[1])
    x_test = reducer.transform(test) / np.sqrt(train.shape[1])
    scores = fit_briefly(answers, seed=seed).scores.set_index("item").loc[train.index]
    mean = compute_mean_answers(answers).loc[train.index, 0]
    labels_and_weights = {
        "mean": (mean, None),
        "mean, weighted": (mean, scores["n"]),
        "theta": (scores["theta"], None),
        "theta, weighted": (scores["theta"], scores["sd"] ** -2),
    }
    predictions = {}
    for name, (labels, weights) in labels_and_weights.items():
        sample_weight = None if weights is None else weights / weights.mean()
        predictions[name] = RidgeCV(RIDGE_ALPHAS).fit(x_train, labels, sample_weight).predict(x_test)
    item_idx = train.index.get_indexer(answers.table["item"])
    return predictions | {"ordinal regression": _predict_by_ordinal_regression(answers, item_idx, x_train, x_test)}


def _predict_by_ordinal_regression(answers: Annotations, item_idx: Ints, x_train: Floats, x_test: Floats) -> Floats:
    """Return (test items,) the expected level under proportional odds, P(answer > k) = sigmoid(w'x - c_k).

    It is one logistic regression for all k on the raw ratings, with the penalty chosen by cross-validation over
    items. `item_idx` is each answer's row of `x_train`.
    """
    answers = answers.discretize()
    cutpoint_count = len(answers.levels) - 1
    is_above = answers.level_idx[:, None] > np.arange(cutpoint_count)
    if is_above.all() or not is_above.any():
        return np.zeros(len(x_test))

    def build_design_matrix(x: Floats) -> Floats:
        """Return a row for each row of `x` and each cutpoint."""
        indicators = np.tile(CUTPOINT_SCALE * np.eye(cutpoint_count), (len(x), 1))
        return np.column_stack([np.repeat(x, cutpoint_count, axis=0), indicators])

    row_item_idx = np.repeat(item_idx, cutpoint_count)
    model = LogisticRegressionCV(
        alphas=ORDINAL_ALPHAS,
        l1_ratios=(0,),
        cv=list(GroupKFold(INNER_FOLD_COUNT).split(row_item_idx, groups=row_item_idx)),
        scoring="neg_log_loss",
        solver="newton-cholesky",
        fit_intercept=False,
    ).fit(build_design_matrix(x_train[item_idx]), is_above.ravel())
    probability_above = model.predict_proba(build_design_matrix(x_test))[:, 1]
    return np.asarray(probability_above.reshape(-1, cutpoint_count).sum(axis=1))
