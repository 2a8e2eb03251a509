"""Designs and panels on which a model that assumes random assignment and one taste is worse than the mean or vote."""

import earmark as em
import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

pytestmark = pytest.mark.filterwarnings("ignore::earmark.irt.aggregate.FitWarning")


def read_answers(item_idx, annotator_idx, answers, **options):
    table = pd.DataFrame({"item": np.ravel(item_idx), "annotator": np.ravel(annotator_idx), "q": np.ravel(answers)})
    table = table.assign(item=table["item"].map("{:05d}".format), annotator=table["annotator"].map("{:03d}".format))
    return em.read_annotations(table.drop_duplicates(["item", "annotator"]), value="q", **options)


def read_complete(answers, **options):
    """`answers` is items by annotators."""
    return read_answers(*np.indices(answers.shape), answers, **options)


def simulate_ratings(quality, rng, noise_sd=0.6):
    return (quality + rng.normal(0, noise_sd, quality.shape)).round().clip(1, 5).astype(int)


def flip_randomly(truth, rate, rng):
    return (truth ^ (rng.random(truth.shape) < rate)).astype(int)


def compute_rmse(estimate, truth):
    return np.sqrt(np.mean((np.asarray(estimate, float) - truth) ** 2))


def get_means(annotations):
    return annotations.table.groupby("item")["answer"].mean()


def fit_converged(annotations, **options):
    fit = em.aggregate(annotations, **options)
    assert fit.convergence["converged"].all(), fit.convergence.to_string()
    return fit


def test_listeners_who_each_hear_one_system():
    rng = np.random.default_rng(0)
    quality = np.linspace(1.8, 4.2, 5).repeat(40) + rng.normal(0, 0.3, 200)
    item_idx = np.array([[*(40 * (j % 5) + rng.choice(40, 20, replace=False)), rng.integers(200)] for j in range(50)])
    answers = simulate_ratings(quality[item_idx] + rng.normal(0, 0.2, (50, 1)), rng)
    ratings = read_answers(item_idx, np.indices(item_idx.shape)[0], answers, scale=(1, 5))
    fit = fit_converged(ratings)
    truth = quality[fit.scores["item"].astype(int)]
    assert compute_rmse(fit.scores["expected"], truth) < 0.9 * compute_rmse(get_means(ratings), truth)
    assert (fit.annotators["flag"] == "").all()


@pytest.mark.parametrize("shared_items", [0, 1])
def test_two_panels_keep_the_gap_between_their_items(shared_items):
    rng = np.random.default_rng(1)
    quality = np.repeat([2.0, 4.0], 30) + rng.normal(0, 0.4, 60)
    item_idx = np.array([[*range(30 * (j // 10), 30 * (j // 10) + 30), *range(shared_items)] for j in range(20)])
    answers = simulate_ratings(quality[item_idx] + rng.normal(0, 0.2, (20, 1)), rng)
    ratings = read_answers(item_idx, np.indices(item_idx.shape)[0], answers, scale=(1, 5))
    expected = fit_converged(ratings).scores["expected"]
    assert expected[30:].mean() - expected[:30].mean() == pytest.approx(
        np.diff(quality.reshape(2, 30).mean(1)), abs=0.2
    )


def test_interval_widens_where_severity_and_quality_are_confounded():
    rng = np.random.default_rng(2)
    quality = 3 + rng.normal(0, 0.6, 60)
    severity = rng.normal(0, 0.6, (8, 1))
    blocked = np.repeat(np.arange(60).reshape(2, 30), 4, axis=0)
    linked = np.array([np.roll(np.arange(60), 15 * (j // 2))[:30] for j in range(8)])
    widths = []
    for item_idx in (linked, blocked):
        answers = simulate_ratings(quality[item_idx] + severity, rng, noise_sd=0.3)
        fit = em.aggregate(read_answers(item_idx, np.indices(item_idx.shape)[0], answers, scale=(1, 5)))
        theta = fit.posterior("q")["posterior"]["theta"].to_numpy()
        widths.append((theta[..., :30].mean(axis=-1) - theta[..., 30:].mean(axis=-1)).std())
    assert widths[1] > 1.5 * widths[0]


def test_workers_who_take_consecutive_clips_of_a_sorted_tag():
    rng = np.random.default_rng(3)
    truth = np.arange(400) >= 200
    item_idx = np.array([(start + np.arange(20)) % 400 for offset in (0, 7, 13) for start in range(offset, 400, 20)])
    tags = read_answers(item_idx, np.indices(item_idx.shape)[0], flip_randomly(truth[item_idx], 0.1, rng))
    fit = fit_converged(tags)
    assert np.mean((fit.scores["probability"] > 0.5) == truth) >= np.mean((get_means(tags) > 0.5) == truth)
    assert (fit.annotators["flag"] != "constant").all()


def test_annotators_who_each_take_one_class():
    rng = np.random.default_rng(4)
    truth = np.arange(5).repeat(50)
    item_idx = np.r_[np.arange(250).repeat(3), 0:250:25]
    annotator_idx = np.r_[3 * truth.repeat(3) + np.tile(range(3), 250), [15] * 10]
    answers = np.where(rng.random(760) < 0.88, truth[item_idx], rng.integers(5, size=760))
    scores = fit_converged(
        read_answers(item_idx, annotator_idx, np.array(list("vwxyz"))[answers], scale="classes")
    ).scores
    probability = scores.pivot(index="item", columns="question", values="probability")[list("vwxyz")]
    assert np.mean(probability.to_numpy().argmax(axis=1) == truth) > 0.97


def test_vcc2018_with_each_judge_on_a_third_of_the_systems(real_data):
    table = pd.read_csv(real_data("vcc2018") / "vcc2018_training_data.csv").assign(
        system=lambda t: t["WAV_PATH"].str[:3]
    )
    third = pd.qcut(table.groupby("system")["MOS"].mean(), 3, labels=False)
    table["third"] = table["system"].map(third)
    is_own = table["third"] == pd.factorize(table["JUDGE"])[0] % 3
    kept = table[is_own | (np.random.default_rng(0).random(len(table)) < 0.1)]
    ratings = em.read_annotations(kept, item="WAV_PATH", annotator="JUDGE", value="MOS", scale=(1, 5))
    fit = em.aggregate(ratings, most_draws=100)
    judge_group = pd.Series(pd.factorize(table["JUDGE"])[0] % 3, table["JUDGE"].str.strip()).groupby(level=0).first()
    assert np.ptp(fit.annotators.set_index("annotator")["usual_answer"].groupby(judge_group).mean()) < 0.2
    # With under two answers per clip, every score is shrunk toward its prior, and the gap with it.
    expected = fit.scores.set_index("item")["expected"]
    assert np.ptp(expected.groupby(expected.index.str[:3].map(third)).mean()) > 0.6
    held_out = table.drop(kept.index).groupby("WAV_PATH")["MOS"].mean()
    assert (expected - held_out).pow(2).mean() < 0.7 * (get_means(ratings) - held_out).pow(2).mean()


@pytest.mark.parametrize("sizes", [(5, 5), (8, 2), (4, 4, 4)])
def test_camps_all_count_and_are_reported(sizes):
    rng = np.random.default_rng(5)
    camp = np.arange(len(sizes)).repeat(sizes)
    taste = 3 + rng.normal(0, 0.8, (100, len(sizes)))[:, camp]
    ratings = read_complete(simulate_ratings(taste, rng, noise_sd=0.5), scale=(1, 5))
    truth = taste.clip(1, 5).mean(axis=1)
    for seed in (0, 1):
        fit = fit_converged(ratings, seed=seed)
        assert compute_rmse(fit.scores["expected"], truth) < 1.05 * compute_rmse(get_means(ratings), truth)
        assert np.corrcoef(fit.scores["theta"], truth)[0, 1] > 0.85
        assert fit.annotators["camp"].tolist() == list(camp + 1)
        assert (fit.annotators["flag"] == "").all()
        assert "camps" in fit.notes[0]


def test_unequal_care_is_not_taken_for_camps():
    rng = np.random.default_rng(6)
    quality = 3 + rng.normal(0, 0.8, (300, 1)) * np.repeat([1, 0.3], 5)
    fit = em.aggregate(read_complete(simulate_ratings(quality, rng), scale=(1, 5)))
    assert fit.notes == ()


def test_annotator_who_ticks_everything_changes_nothing():
    rng = np.random.default_rng(7)
    careful = flip_randomly((rng.random((300, 1)) < 0.3).repeat(3, axis=1), 0.03, rng)
    fit = fit_converged(read_complete(np.c_[careful, np.ones(300, int)]))
    columns = ["probability", "expected"]
    np.testing.assert_allclose(fit.scores[columns], em.aggregate(read_complete(careful)).scores[columns], atol=0.06)
    assert fit.annotators["flag"].tolist() == ["", "", "", "constant"]


def test_annotator_who_ticks_everything_is_ignored_where_no_peer_varies():
    rng = np.random.default_rng(9)
    truth = np.r_[np.zeros(40, bool), rng.random(40) < 0.5]
    item_idx = np.arange(80)[:, None].repeat(4, axis=1)
    annotator_idx = 4 * (item_idx >= 40) + np.arange(4)
    fit = fit_converged(read_answers(item_idx, annotator_idx, (truth[item_idx] | (annotator_idx == 0)).astype(int)))
    assert (fit.annotators["flag"] == "constant").tolist() == [True] + [False] * 7
    assert fit.scores["expected"][:40].max() < 0.1


@pytest.mark.parametrize(("constant_count", "answer"), [(1, 3), (7, 3), (7, 5)])
def test_constant_raters_are_ignored_and_flagged(constant_count, answer):
    rng = np.random.default_rng(8)
    quality = 3 + rng.normal(0, 0.8, 60)
    answers = simulate_ratings(quality[:, None].repeat(10, axis=1), rng)
    answers[:, :constant_count] = answer
    fit = fit_converged(read_complete(answers, scale=(1, 5)))
    assert compute_rmse(fit.scores["expected"], quality) < 1.1 * compute_rmse(
        answers[:, constant_count:].mean(1), quality
    )
    flagged = fit.annotators[fit.annotators["flag"] == "constant"]
    assert flagged.index.tolist() == list(range(constant_count))
    assert flagged["slope"].isna().all()
    assert flagged["evidence"].str.contains("all 60 times").all()


def test_careful_annotators_who_never_tick_outvote_one_who_guesses():
    answers = np.c_[np.zeros((100, 2), int), np.random.default_rng(9).random(100) < 0.4]
    fit = em.aggregate(read_complete(answers))
    assert "constant" not in set(fit.annotators["flag"])
    assert fit.scores["probability"].max() < 0.5


@pytest.mark.parametrize("false_alarm_rate", [0.02, 0.05])
def test_false_alarms_do_not_inflate_a_rare_tag(false_alarm_rate):
    is_ticked = (
        np.random.default_rng(10).random((2000, 5)) < np.where(np.arange(2000) < 10, 0.9, false_alarm_rate)[:, None]
    )
    probability = em.aggregate(read_complete(is_ticked.astype(int))).scores["probability"]
    assert probability.sum() == pytest.approx(10, abs=3)
    assert (probability[:10] > 0.5).sum() >= 8


def test_known_answers_overrule_a_majority_that_inverts_the_tag():
    rng = np.random.default_rng(11)
    truth = rng.random(400) < 0.4
    tags = read_complete(flip_randomly(truth[:, None] ^ (np.arange(5) < 3), 0.1, rng))
    known = pd.DataFrame({"item": [f"{n:05d}" for n in range(100)], "answer": truth[:100]})
    fit = fit_converged(tags, known=known)
    assert np.mean((fit.scores["probability"] > 0.5)[100:] == truth[100:]) > 0.97
    assert np.corrcoef(fit.scores["theta"], truth)[0, 1] > 0.8
    assert fit.annotators["flag"].tolist() == ["reversed"] * 3 + [""] * 2


def test_intervals_of_expected_separate_three_systems():
    rng = np.random.default_rng(12)
    answers = simulate_ratings(np.array([[2.6], [3.1], [3.6]]) + rng.normal(0, 0.6, 60), rng)
    assert ttest_rel(answers[0], answers[1]).pvalue < 1e-3
    ratings = read_complete(answers, scale=(1, 5))
    scores = em.aggregate(ratings).scores
    assert (scores["expected_upper"][:2].to_numpy() < scores["expected_lower"][1:]).all()
    np.testing.assert_allclose(scores["expected"], answers.mean(axis=1), atol=0.08)
    wider = em.aggregate(ratings, interval_probability=0.99).scores
    ratio = (wider["expected_upper"] - wider["expected_lower"]) / (scores["expected_upper"] - scores["expected_lower"])
    np.testing.assert_allclose(ratio, 2.576 / 1.645, rtol=0.03)


def test_expected_share_of_a_class_follows_many_answers_about_ambiguous_items():
    rng = np.random.default_rng(13)
    shares = rng.dirichlet(np.ones(3), 60)
    answers = np.array([rng.choice(3, 30, p=row) for row in shares])
    scores = em.aggregate(read_complete(np.array(list("xyz"))[answers], scale="classes"), most_draws=500).scores
    expected = scores.pivot(index="item", columns="question", values="expected")[list("xyz")]
    assert compute_rmse(expected, shares) < 1.05 * compute_rmse(np.eye(3)[answers].mean(axis=1), shares)


def test_intervals_cover_unlabelled_items_of_new_clusters():
    is_covered = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        cluster = np.r_[np.arange(120) % 8, 8 + np.arange(60) % 30]
        features = pd.DataFrame(rng.normal(size=(38, 6))[cluster] + rng.normal(0, 0.1, (180, 6)))
        quality = 3 + rng.normal(0, 0.7, 38)[cluster] + rng.normal(0, 0.25, 180)
        ratings = read_complete(simulate_ratings(quality[:120, None].repeat(3, axis=1), rng), scale=(1, 5))
        scores = em.aggregate(ratings, features=features.rename("{:05d}".format)).scores[120:]
        is_covered += list((scores["expected_lower"] < quality[120:]) & (quality[120:] < scores["expected_upper"]))
    assert np.mean(is_covered) > 0.85
