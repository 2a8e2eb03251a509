"""The Tagger as a scikit-learn estimator, and the forms of its labels."""

import pickle

import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.tagging.semicca import SemiCCA
from earmark.tagging.sskde import SSKDE
from sklearn.base import clone
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

NAMES = np.array(["cat", "dog", "owl"], object)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    ("estimator", "inapplicable"),
    [
        (
            em.Tagger(),
            {
                "check_fit_score_takes_y": "the second parameter of fit is `tags`",
                "check_dtype_object": "bad input raises InputError, not TypeError",
                "check_supervised_y_2d": "a column is one tag, not class labels",
                "check_transformers_unfitted": "transform needs no tags, so it works before fit",
            },
        ),
        (SemiCCA(), {}),
        (
            SSKDE(),
            {
                "check_sample_weight_equivalence_on_dense_data": "weights apply to predictions, not to propagation",
                "check_estimators_empty_data_messages": "SemiCCA may find no component",
            },
        ),
    ],
    ids=["Tagger", "SemiCCA", "SSKDE"],
)
def test_the_estimator_checks_pass(estimator, inapplicable):
    results = check_estimator(estimator, expected_failed_checks=inapplicable)
    assert {result["check_name"] for result in results if result["status"] == "xfail"} == set(inapplicable)


@pytest.mark.parametrize("scoring", [None, "accuracy", "f1_macro"])
@pytest.mark.parametrize("convert", [np.asarray, pd.Series])
def test_a_pipeline_is_cross_validated_on_labels(make_clusters, convert, scoring):
    x, classes = make_clusters(3, 20)
    pipeline = make_pipeline(StandardScaler(), em.Tagger())
    assert cross_val_score(pipeline, x, convert(NAMES[classes]), cv=2, scoring=scoring).min() > 0.7


@pytest.mark.parametrize("scoring", [None, "roc_auc", "average_precision"])
@pytest.mark.parametrize("form", ["binary", "array", "table", "two columns"])
def test_tags_are_cross_validated(make_clusters, form, scoring):
    x, classes = make_clusters(4, 12)
    y = np.c_[classes < 2, classes % 2, classes == 3].astype(int)
    tags = {"binary": y[:, 0], "array": y, "table": pd.DataFrame(y, columns=NAMES), "two columns": y[:, :2]}[form]
    assert cross_val_score(em.Tagger(), x, tags, cv=2, scoring=scoring).min() > 0.9


def test_a_grid_search_finds_the_setting_that_uses_the_labels(make_clusters):
    x, classes = make_clusters(3, 20, separation=4)
    labels = pd.Series(NAMES[classes]).mask(np.arange(60) % 4 == 0)
    search = GridSearchCV(em.Tagger("paper"), {"mu": [0, 0.99]}, cv=KFold(2))
    search.fit(x[:, :4], labels)
    assert search.best_params_["mu"] == 0.99 and search.best_score_ > 0.9


def test_probabilities_are_cross_validated_in_the_order_of_the_classes(make_clusters):
    x, classes = make_clusters(3, 12)
    assert (cross_val_predict(em.Tagger(), x, NAMES[classes], cv=2, method="predict_proba").argmax(1) == classes).all()


def test_a_clone_is_unfitted_and_a_pickle_is_fitted(make_clusters):
    x, classes = make_clusters(3, 8)
    tagger = em.Tagger("sscde", 3).fit(x, classes)
    assert clone(tagger).get_params() == tagger.get_params() and not hasattr(clone(tagger), "classes_")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(tagger)).predict_proba(x), tagger.predict_proba(x))


@pytest.mark.parametrize("missing", [np.nan, None, ""])
@pytest.mark.parametrize("convert", [list, pd.Series, lambda labels: pd.Series(labels, dtype="category")])
def test_a_missing_label_is_an_untagged_clip(make_clusters, convert, missing):
    x, classes = make_clusters(3, 30)
    tagger = em.Tagger().fit(x, convert([*NAMES[classes[:24]], *[missing] * 66]))
    assert tagger.tags_ == list(NAMES) and tagger.held_out_metrics["labels"] == 24
    assert np.asarray(tagger.predict_proba(x))[np.arange(90), classes].mean() > 0.7


@pytest.mark.parametrize(("labels", "unassigned"), [(NAMES, ""), ([3, 4, 5], -1), ([-1, 0, 1], -2)])
def test_an_unfamiliar_clip_gets_a_label_that_is_no_class_but_that_metrics_accept(make_clusters, labels, unassigned):
    x, classes = make_clusters(3, 10)
    y = pd.Series(np.asarray(labels)[classes])
    predicted = em.Tagger().fit(x, y).predict(np.r_[x[:3], np.full((1, 40), 100)])
    assert predicted.tolist() == [*labels, unassigned]
    assert accuracy_score(y[:4], predicted) == 0.75


def test_the_held_out_metrics_are_those_of_the_held_out_probabilities(make_clusters):
    x, classes = make_clusters(3, 30, separation=0.3)
    tagger = em.Tagger().fit(x, pd.Series(classes))
    accuracy = np.mean(tagger.held_out_probabilities.idxmax(axis=1) == classes)
    assert tagger.held_out_metrics[["tagged_clips", "accuracy"]].tolist() == [90, accuracy]
    assert accuracy == pytest.approx(tagger.score(*make_clusters(3, 200, seed=1, separation=0.3)), abs=0.12)
    assert accuracy < tagger.score(x, classes)
