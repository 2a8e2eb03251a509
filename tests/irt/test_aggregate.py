import arviz as az
import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.datasets.simulated_annotators import simulate_ratings, simulate_tags
from earmark.irt.aggregate import FitWarning
from earmark.irt.models.ordinal_target import OrdinalTarget
from hypothesis import given, settings
from hypothesis import strategies as st
from joblib import cpu_count

JUDGES = list("ABCDEFGHIJ")


def simulate_theta(items, seed=0):
    return pd.DataFrame({"q": np.random.default_rng(seed).normal(size=items)}, [f"i{n:04d}" for n in range(items)])


def read_wide(rows, **options):
    return em.read_annotations(pd.DataFrame(rows).rename_axis("item"), layout="wide", value="q", **options)


def simulate_classes(items=150, seed=0):
    """Three careful annotators and three who mostly predicted."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=items)
    skills = dict(zip("ABCDEF", [0.9, 0.85, 0.8, 0.15, 0.1, 0.1], strict=True))
    classes = np.array(list("wxyz"))
    answers = {
        name: classes[np.where(rng.random(items) < skill, truth, rng.integers(4, size=items))]
        for name, skill in skills.items()
    }
    return read_wide(answers, scale="classes"), classes[truth]


def test_recovers_theta_with_intervals_that_cover():
    theta = simulate_theta(400)
    scores = em.aggregate(simulate_ratings(theta, JUDGES[:5])).scores.set_index("item")
    assert scores["theta"].corr(theta["q"]) > 0.88
    assert 0.85 < theta["q"].between(scores["lower"], scores["upper"]).mean() < 0.95
    assert scores["expected"].between(1, 7).all() and "probability" not in scores


@pytest.mark.parametrize("levels", [2, 5])
def test_a_reversed_fifth_is_found_and_does_no_harm(levels):
    original = simulate_ratings(simulate_theta(150), JUDGES, levels=levels)
    table = original.table.copy()
    table.loc[table["annotator"] < "C", "answer"] = levels + 1 - table["answer"]
    fit = em.aggregate(em.Annotations(table, "rating", original.levels))
    assert fit.annotators.query("flag == 'reversed'")["annotator"].tolist() == ["A", "B"]
    assert fit.scores["theta"].corr(em.aggregate(original).scores["theta"]) > 0.99


def test_a_careless_annotator_is_vague_and_a_harsh_one_strict():
    rng = np.random.default_rng(0)
    theta = rng.normal(size=200)
    table = {
        name: (theta + shift + rng.normal(0, 0.5, 200)).round()
        for name, shift in zip("ABCDE", [3] * 4 + [1.5], strict=True)
    }
    table = pd.DataFrame(table).clip(1, 5).assign(F=rng.integers(1, 6, 200))
    assert em.aggregate(read_wide(table, scale=(1, 5))).annotators["flag"].tolist() == [
        "",
        "",
        "",
        "",
        "strict",
        "vague",
    ]


def test_a_rare_tag_without_votes_is_unlikely():
    tags = simulate_tags(simulate_theta(120), [list("ABC")], prevalence=0.02)
    unvoted = tags.table.groupby("item")["answer"].sum().to_numpy() == 0
    scores = em.aggregate(tags).scores[unvoted]
    assert scores[["expected", "probability"]].max().max() < 0.05
    assert scores["theta"].nunique() == 1


@settings(max_examples=4)
@given(st.integers(0, 1000), st.sampled_from(["auto", "paper"]))
def test_row_order_and_item_names_change_nothing(seed, model):
    ratings = simulate_ratings(simulate_theta(25, seed), JUDGES[:4], levels=3, seed=seed)
    renamed = ratings.table.sample(frac=1, random_state=seed).assign(item=lambda t: "曲" + t["item"].str[::-1])
    renamed["annotator"] += "さん"
    first = em.aggregate(ratings, model=model).scores
    second = em.aggregate(em.Annotations(renamed, "rating", ratings.levels), model=model).scores
    second = second.assign(item=second["item"].str[:0:-1]).sort_values("item", ignore_index=True)
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::earmark.irt.aggregate.FitWarning")
@settings(max_examples=30)
@given(st.integers(0, 10_000), st.sampled_from([None, (0, 3), "classes"]))
def test_any_sparse_table_gives_ordered_finite_scores(seed, scale):
    rng = np.random.default_rng(seed)
    item_count, annotator_count = rng.choice([1, 2, 5, 40]), rng.choice([1, 2, 4, 9])
    level_count = 2 if scale is None else 4
    answers = rng.integers(level_count, size=(item_count, 1)) + (rng.random((item_count, annotator_count)) < 0.3)
    answers[:, rng.random(annotator_count) < 0.3] = rng.integers(level_count)
    is_given = rng.random(answers.shape) < rng.choice([0.2, 0.6, 1])
    is_given[0, 0] = True
    item_idx, annotator_idx = np.nonzero(is_given)
    table = pd.DataFrame({"item": item_idx, "annotator": annotator_idx}, dtype=str)
    table = table.assign(question="q", answer=answers[is_given] % level_count)
    kind = {None: "tag", (0, 3): "rating", "classes": "class"}[scale]
    scores = em.aggregate(em.Annotations(table, kind, tuple(range(level_count))), most_draws=20).scores
    assert (scores["expected_lower"] <= scores["expected"]).all()
    assert (scores["expected"] <= scores["expected_upper"]).all()
    assert kind == "rating" or scores["probability"].between(0, 1).all()


def test_annotator_names_change_only_the_sampling_noise():
    ratings = simulate_ratings(simulate_theta(40), JUDGES[:4])
    renamed = ratings.table.assign(annotator=ratings.table["annotator"].map(dict(zip("ABCD", "zyxw", strict=True))))
    other = em.aggregate(em.Annotations(renamed, "rating", ratings.levels))
    np.testing.assert_allclose(em.aggregate(ratings).scores["theta"], other.scores["theta"], atol=0.04)


def test_one_core_gives_the_same_result(monkeypatch):
    ratings = simulate_ratings(simulate_theta(150).assign(r=lambda theta: -theta["q"]), JUDGES[:4])
    expected = em.aggregate(ratings).scores
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert cpu_count() == 1
    pd.testing.assert_frame_equal(expected, em.aggregate(ratings).scores, check_exact=True)


@pytest.mark.parametrize("model", ["auto", "paper"])
class TestSmallAndOddTables:
    def test_one_annotator(self, model):
        with pytest.warns(FitWarning, match="only the prior says how reliable"):
            scores = em.aggregate(read_wide({"A": [1, 2, 3, 3]}, scale=(1, 3)), model=model).scores
        assert scores["theta"].is_monotonic_increasing and scores["theta"].nunique() == 3

    def test_one_item(self, model):
        (score,) = em.aggregate(
            read_wide({"A": [4], "B": [5], "C": [4]}, scale=(1, 5)), model=model
        ).scores.itertuples()
        assert score.lower < 0 < score.upper and 2.5 < score.expected < 5

    def test_unanimous_panel(self, model):
        fit = em.aggregate(read_wide(dict.fromkeys("ABC", [0, 1] * 15)), model=model)
        assert (fit.scores["probability"].round() == fit.scores["item"].astype(int) % 2).all()
        assert fit.convergence["converged"].all()

    def test_unused_level(self, model):
        fit = em.aggregate(read_wide({"A": [1, 2, 4, 4] * 5, "B": [1, 1, 2, 4] * 5}, scale=(1, 5)), model=model)
        assert (fit.annotators[[f"threshold_{k}" for k in range(1, 5)]].diff(axis=1).iloc[:, 1:] > 0).all().all()

    def test_a_tag_nobody_gave(self, model):
        scores = em.aggregate(read_wide(dict.fromkeys("ABC", [0] * 60)), model=model).scores
        assert scores["theta"].nunique() == 1 and scores["probability"].max() < 0.02


def test_separate_panels_are_reported():
    with pytest.warns(FitWarning, match="share no items"):
        em.aggregate(simulate_tags(simulate_theta(40), [list("ABC"), list("DEF")], prevalence=0.4))


def test_a_short_run_says_that_it_has_not_converged():
    with pytest.warns(FitWarning, match="has not converged"):
        fit = em.aggregate(simulate_ratings(simulate_theta(30), JUDGES), most_draws=20)
    assert not fit.convergence["converged"].any()


def test_a_large_fit_relaxes_its_limits_and_keeps_its_scores(monkeypatch):
    ratings = simulate_ratings(simulate_theta(5), [f"listener {index}" for index in range(60)])
    strict_fit = em.aggregate(ratings)
    monkeypatch.setattr("earmark.irt.mcmc.sampler.STRICT_PARAMETER_COUNT", 1)
    relaxed_fit = em.aggregate(ratings)
    convergence = pd.concat([strict_fit.convergence, relaxed_fit.convergence])
    assert convergence["limits"].tolist() == ["strict", "relaxed"]
    assert convergence["converged"].all()
    assert convergence["draws"].is_monotonic_decreasing
    half_width = (strict_fit.scores["expected_upper"] - strict_fit.scores["expected_lower"]) / 2
    assert ((relaxed_fit.scores["expected"] - strict_fit.scores["expected"]).abs() < 0.1 * half_width).all()


def test_known_answers_calibrate_the_decision_threshold():
    theta = simulate_theta(600)
    tags = simulate_tags(theta, [list("ABC")], prevalence=0.15)
    truth = (theta["q"] > 0.2).astype(int)  # The annotators miss many.
    known = truth[:150].rename("answer").rename_axis("item").reset_index().assign(question="q")
    plain, calibrated = (em.aggregate(tags, known=k).scores.set_index("item")["probability"] for k in (None, known))
    assert ((calibrated - truth)[150:] ** 2).mean() < 0.9 * ((plain - truth)[150:] ** 2).mean()
    assert (calibrated[:150] == truth[:150]).all()


@pytest.mark.parametrize("model", ["auto", "paper"])
def test_classes_beat_the_vote(model):
    answers, truth = simulate_classes()
    probability = em.aggregate(answers, model=model).scores.pivot(
        index="item", columns="question", values="probability"
    )
    probability = probability.loc[[str(n) for n in range(len(truth))]]
    np.testing.assert_allclose(probability.sum(axis=1), 1)
    vote = answers.table.groupby("item")["answer"].agg(lambda answers: answers.mode()[0])[probability.index]
    assert (probability.idxmax(axis=1) == truth).mean() > max(0.93, (vote == truth).mean())


def test_known_classes_are_kept_and_no_other_is_certain():
    answers, truth = simulate_classes(60)
    known = pd.DataFrame({"item": map(str, range(20)), "answer": truth[:20]})
    scores = em.aggregate(answers, known=known).scores.set_index(["item", "question"])["probability"]
    np.testing.assert_allclose(scores[pd.MultiIndex.from_frame(known)], 1)
    assert scores.sort_index().drop(known["item"]).max() < 0.99


def test_posterior_loads_in_arviz_and_agrees_with_the_scores():
    fit = em.aggregate(simulate_ratings(simulate_theta(20), JUDGES[:4], levels=4))
    summary = az.summary(fit.posterior("q"), var_names="theta", round_to=4)
    np.testing.assert_allclose(summary[["mean", "sd"]], fit.scores[["theta", "sd"]], atol=0.07)
    classes = em.aggregate(simulate_classes(30)[0]).posterior("w")["posterior"]
    assert classes["accuracy"].sel(annotator="A").mean() > classes["accuracy"].sel(annotator="F").mean() + 0.3


class TestInformedPriors:
    theta = simulate_theta(300)
    ratings = simulate_ratings(theta[:240], JUDGES[:2], levels=5)
    noise = pd.DataFrame(np.random.default_rng(5).normal(size=(300, 8)), theta.index)

    def correlate_with_truth(self, **options):
        scores = em.aggregate(self.ratings, **options).scores.set_index("item")
        return scores["theta"][:240].corr(self.theta["q"]), scores

    def test_useful_features_help_and_score_unlabelled_items(self):
        informed, scores = self.correlate_with_truth(features=0.8 * self.noise.iloc[:, :3] + self.theta.to_numpy())
        assert informed > self.correlate_with_truth()[0] + 0.05
        unlabelled = scores[scores["n"] == 0]
        assert len(unlabelled) == 60 and unlabelled["theta"].corr(self.theta["q"]) > 0.8
        assert unlabelled["sd"].min() > scores[scores["n"] > 0]["sd"].median()
        assert set(scores["informed_by"]) == {"features"}

    def test_useless_features_cost_nothing(self):
        assert self.correlate_with_truth(features=self.noise)[0] == pytest.approx(
            self.correlate_with_truth()[0], abs=0.005
        )

    def test_groups_help(self):
        assert self.correlate_with_truth(pool_by=self.theta["q"].round())[0] > self.correlate_with_truth()[0] + 0.05

    def test_features_help_classes(self):
        answers, truth = simulate_classes()
        features = pd.get_dummies(truth, dtype=float) + np.random.default_rng(0).normal(0, 0.3, (150, 4))
        scores = em.aggregate(answers.where(answers.table["item"].astype(int) < 120), features=features).scores
        predicted = scores.query("n == 0").pivot(index="item", columns="question", values="probability").idxmax(axis=1)
        assert (predicted == truth[120:]).mean() > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "papre"}, "paper"),
        ({"seed": -1}, "seed"),
        ({"features": np.zeros((2, 2))}, "DataFrame"),
        ({"features": pd.DataFrame({"x": [1.0]})}, "lacks 1 labelled"),
        ({"features": pd.DataFrame({"x": [1.0, np.nan]})}, "finite"),
        ({"pool_by": pd.Series(["a", None])}, "no group"),
        ({"known": pd.DataFrame({"item": ["0"], "answer": ["maybe"]})}, "maybe"),
        ({"known": pd.DataFrame({"item": ["9"], "answer": [1]})}, "Check the ids"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(em.InputError, match=message):
        em.aggregate(read_wide({"A": [0, 1], "B": [0, 1]}), **options)


def test_a_few_large_groups_converge():
    rng, items = np.random.default_rng(0), [f"{n:04d}" for n in range(3000)]
    group = pd.Series(rng.integers(8, size=len(items)), items)
    theta = (0.8 * rng.normal(size=8)[group] + 0.6 * rng.normal(size=len(items)))[:, None]
    ratings = simulate_ratings(pd.DataFrame(theta, items, ["q"]), list("ABCD"), levels=4)
    assert em.aggregate(ratings, pool_by=group, most_draws=1500).convergence["converged"].all()


@pytest.mark.filterwarnings("ignore::earmark.irt.aggregate.FitWarning")
def test_rounding_keeps_results_on_their_scales():
    table = pd.DataFrame(np.arange(60)[:, None].repeat(25, 1) % 3, pd.Index(range(60), name="item")).add_prefix("a")
    for scale in ((0, 2), "classes"):
        scores = em.aggregate(em.read_annotations(table, layout="wide", scale=scale), most_draws=50).scores
        assert scores["expected"].between(0, 1 if scale == "classes" else 2).all()
    assert scores["probability"].between(0, 1).all()
    np.testing.assert_allclose(scores.groupby("item")["probability"].sum(), 1, rtol=1e-12)


def test_stuck_chains_give_up_early(monkeypatch):
    run_chain = OrdinalTarget.run_chain

    def run_with_tiny_steps(self, layout, start, mass, config, rng):
        return run_chain(
            self, layout, start, mass, config._replace(step_size=1e-5, max_steps=1, adapt_step_size=False), rng
        )

    monkeypatch.setattr(OrdinalTarget, "run_chain", run_with_tiny_steps)
    with pytest.warns(FitWarning, match="has not converged"):
        assert em.aggregate(simulate_ratings(simulate_theta(20), JUDGES[:3])).convergence["draws"].item() == 1000


def test_the_posterior_of_many_items_is_thinned(monkeypatch):
    fit = em.aggregate(simulate_ratings(simulate_theta(20), JUDGES[:4]))
    monkeypatch.setattr("earmark.irt.posterior_draws.MAX_ITEM_DRAWS", 8000)
    assert 50 <= fit.posterior("q")["posterior"].sizes["draw"] <= 100


def test_repeated_trials_do_not_count_as_more_annotators():
    ratings = simulate_ratings(simulate_theta(40), JUDGES[:4], levels=5)
    options = {"question": "question", "value": "answer", "scale": (1, 5), "repeats": "keep"}
    repeated = em.read_annotations(pd.concat([ratings.table] * 3), **options)
    columns = ["theta", "sd", "expected"]
    np.testing.assert_allclose(em.aggregate(repeated).scores[columns], em.aggregate(ratings).scores[columns], atol=0.04)


def test_sliders_are_scored_on_their_own_scale():
    rng = np.random.default_rng(0)
    quality = rng.uniform(10, 110, 80)
    answers = (quality[:, None] + rng.normal(0, 10, 5) + rng.normal(0, 8, (80, 5))).clip(0, 100)
    ratings = read_wide(pd.DataFrame(answers, columns=JUDGES[:5]), scale=(0, 100), continuous=True)
    scores = em.aggregate(ratings).scores.sort_values("item", key=lambda ids: ids.astype(int))
    assert np.abs(scores["expected"] - answers.mean(axis=1)).mean() < 3
    assert scores["expected_upper"].max() <= 100


@pytest.mark.filterwarnings("ignore::earmark.irt.aggregate.FitWarning")
def test_slider_answers_in_one_bin_keep_their_difference():
    answers = np.linspace(0, 100, 101)[:, None] + np.array([0, 0.1, -0.1])
    ratings = read_wide(pd.DataFrame(answers.clip(0, 100), columns=JUDGES[:3]), scale=(0, 100), continuous=True)
    expected = em.aggregate(ratings, most_draws=100).scores.set_index("item")["expected"]
    assert expected["52"] - expected["48"] == pytest.approx(4, abs=0.3)


@pytest.mark.filterwarnings("ignore::earmark.irt.aggregate.FitWarning")
@pytest.mark.parametrize("kind", ["rating", "class"])
def test_default_model_agrees_with_nuts(kind, monkeypatch):
    """The ratings are blocked by quality, so that the assignment effects are sampled too."""
    if kind == "rating":
        answers = simulate_ratings(simulate_theta(30).sort_values("q"), JUDGES[:6], levels=4)
    else:
        answers = simulate_classes(30)[0]
    item_idx, annotator_idx = (pd.factorize(answers.table[column])[0] for column in ("item", "annotator"))
    answers = answers.where((annotator_idx % 2 == item_idx // 15) | (item_idx % 10 == 0))
    monkeypatch.setattr("earmark.irt.nuts.MAX_DOUBLINGS", 0)
    fast, nuts = (em.aggregate(answers, sampler=sampler, draws=500) for sampler in ("fast", "nuts"))
    assert fast.questions["q"].data.has_assignment_effect or kind == "class"
    columns = ["theta", "sd", "expected"] if kind == "rating" else ["expected", "probability"]
    np.testing.assert_allclose(fast.scores[columns], nuts.scores[columns], atol=0.06)
    name = "slope" if kind == "rating" else "accuracy"
    fast_draws, nuts_draws = (fit.posterior("q")["posterior"][name] for fit in (fast, nuts))
    sd = nuts_draws.std(["chain", "draw"])
    assert (abs(fast_draws.mean(["chain", "draw"]) - nuts_draws.mean(["chain", "draw"])) < 0.3 * sd).all()
    np.testing.assert_allclose(fast_draws.std(["chain", "draw"]), sd, rtol=0.2)
