from dataclasses import replace

import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.datasets.simulated_annotators import simulate_ratings
from earmark.evaluation.aggregation import (
    check_posterior_predictive,
    compare_models,
    compute_held_out_errors,
    compute_paired_differences,
    compute_simple_scores,
    evaluate_against_truth,
    select_questions,
)
from earmark.evaluation.aggregation.baselines import fit_dawid_skene
from earmark.evaluation.aggregation.label_quality import compute_item_quality
from earmark.evaluation.aggregation.leave_one_out import compute_pointwise_elpd
from earmark.irt.fitting import fit_briefly
from earmark.irt.response_data import split_questions

THETA = pd.DataFrame({"q": np.random.default_rng(0).normal(size=80)}, [f"{index:02d}" for index in range(80)])
RATINGS = simulate_ratings(THETA, list("ABCDE"), levels=5)


def read_wide(columns, **options):
    return em.read_annotations(pd.DataFrame(columns).rename_axis("item"), layout="wide", value="q", **options)


def repeat_trials(annotations, repeat_count):
    return replace(annotations, table=pd.concat([annotations.table] * repeat_count, ignore_index=True))


def test_simple_scores_match_a_hand_calculation():
    scores = compute_simple_scores(read_wide({"A": [1, 0, 1], "B": [1, 0, 0], "C": [0, 0, None]})).set_index("item")
    assert scores["vote count"].tolist() == [2, 0, 1]
    assert scores["vote"].tolist() == [1, 0, 0.5]
    assert scores.loc["1", "z-scored mean"] == pytest.approx((-2 - 1 + 0) / np.sqrt(3) / 3)


def test_repeated_trials_count_as_one_annotator_in_the_mean():
    table = pd.DataFrame({"item": "x", "annotator": list("AAAB"), "question": "q", "answer": [1, 1, 1, 5]})
    assert compute_simple_scores(replace(RATINGS, table=table))["mean"].tolist() == [3]


def test_leave_one_out_matches_refitting_without_the_answer():
    fit = em.aggregate(RATINGS).questions["q"]
    data = fit.data
    answer_idx = np.array([3, 150, 399])
    elpd, pareto_k = compute_pointwise_elpd(fit, answer_idx)
    for answer, smoothed in zip(answer_idx, elpd, strict=True):
        item = data.item_idx[answer]
        annotator = data.annotator_idx[answer]
        is_hidden = RATINGS.table["item"] == data.items[item]
        is_hidden &= RATINGS.table["annotator"] == data.annotators[annotator]
        refit = em.aggregate(RATINGS.where(~is_hidden)).questions["q"]
        probabilities = [
            posterior[item] @ responses[annotator, data.level_idx[answer]]
            for posterior, _, responses in refit.iterate_conditionals(1000)
        ]
        assert smoothed == pytest.approx(np.log(np.mean(probabilities)), abs=0.06)
    assert pareto_k.max() < 0.7


def test_leave_one_out_does_not_predict_a_trial_from_its_repeats():
    once, thrice = (compare_models(repeat_trials(RATINGS, count), models=["paper"])["elpd"][0] for count in (1, 3))
    assert thrice == pytest.approx(once, abs=0.02)


def test_comparison_prefers_own_thresholds_when_annotators_differ():
    ranking = compare_models(RATINGS, models=["no-slope-shared", "auto"])
    assert ranking["model"].tolist() == ["auto", "no-slope-shared"]
    assert ranking["gap"][1] < -3 * ranking["gap_se"][1] < 0


def test_a_constant_annotator_is_ignored_by_the_model_but_not_by_the_mean():
    answers = RATINGS.table["answer"].mask(RATINGS.table["annotator"] == "A", 3)
    ratings = replace(RATINGS, table=RATINGS.table.assign(answer=answers))
    assert np.isfinite(compare_models(ratings, models=["auto"])[["elpd", "pareto_k"]].to_numpy()).all()
    errors = {model: compute_held_out_errors(ratings, model=model, min_answers=1) for model in ("auto", "paper")}
    pd.testing.assert_series_equal(errors["auto"]["mean"], errors["paper"]["mean"])


@pytest.mark.parametrize("repeat_count", [1, 2])
def test_hidden_answers_do_not_reach_their_predictions(repeat_count):
    noise = read_wide(dict(zip("ABCD", np.random.default_rng(0).integers(1, 6, (4, 100)), strict=True)), scale=(1, 5))
    errors = compute_held_out_errors(repeat_trials(noise, repeat_count)).drop(columns="log density")
    assert errors.mean().min() > 0.95 * noise.table["answer"].var()


def test_model_predicts_hidden_answers_better_than_the_mean_and_the_vote():
    differences = compute_paired_differences(compute_held_out_errors(RATINGS), "mean").set_index("method")
    assert differences.loc["model", "upper"] < 0 < differences.loc["vote", "gap"]


def test_paired_interval_matches_the_normal_approximation():
    values = np.random.default_rng(0).normal(size=400)
    row = compute_paired_differences(pd.DataFrame({"a": 10 * values, "b": 11 * values}), "a").iloc[1]
    assert row["gap"] == pytest.approx(values.mean())
    assert row["upper"] - row["lower"] == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)


def test_posterior_predictive_check_exposes_a_wrong_model():
    ratings = simulate_ratings(2 * THETA, list("ABCDE"), levels=5)

    def count_misses(model):
        check = check_posterior_predictive(fit_briefly(ratings, model=model).questions["q"])
        return (~check["observed"].between(check["lower"], check["upper"])).sum()

    assert count_misses("auto") == 0
    assert count_misses("no-slope-shared") >= 2


def test_dawid_skene_follows_the_reliable_annotators():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=300)
    error_rates = {"A": 0.03, "B": 0.03, "C": 0.45, "D": 0.45, "E": 0.45}
    (data,) = split_questions(read_wide({name: truth ^ (rng.random(300) < rate) for name, rate in error_rates.items()}))
    assert (fit_dawid_skene(data)[0].argmax(axis=1) == truth[data.items.astype(int)]).mean() > 0.95


def test_item_quality_averages_to_the_correlation():
    noisy = THETA + np.random.default_rng(1).normal(size=THETA.shape)
    assert compute_item_quality(noisy, THETA).mean() == pytest.approx(noisy["q"].corr(THETA["q"]))


@pytest.mark.parametrize(("model", "questions"), [("auto", "pq"), ("paper", "pq"), ("auto", "xq")])
def test_classes_are_evaluated_per_question_even_if_one_is_named_like_a_class(model, questions):
    rows = [(str(item), name, "xyz"[(item + shift) % 3]) for item in range(12) for shift, name in enumerate(questions)]
    truth = pd.DataFrame(rows, columns=["item", "question", "answer"])
    table = pd.concat(truth.assign(annotator=name) for name in "ABC")
    answers = em.read_annotations(table, question="question", value="answer", scale="classes")
    quality = evaluate_against_truth(fit_briefly(answers, model=model), answers, truth)
    assert quality.to_numpy().tolist() == [[1, 1], [1, 1]]


def test_selection_alternates_tables_and_keeps_whole_items():
    ratings = simulate_ratings(THETA.assign(r=THETA["q"]), list("AB"), levels=5)
    ratings.table.loc[ratings.table["question"] == "q", "answer"] = 1
    selected = select_questions([ratings, RATINGS], 3, max_answers=11)
    assert [(part.questions, len(part.table)) for part in selected] == [(["r"], 12), (["q"], 15), (["q"], 12)]
    assert select_questions([RATINGS], 1, max_items=7)[0].table["item"].nunique() == 7


@pytest.mark.parametrize("function", [compare_models, compute_held_out_errors])
def test_several_questions_are_refused(function):
    with pytest.raises(em.InputError, match="has 2 questions"):
        function(simulate_ratings(THETA.assign(r=0.0), list("AB")))
