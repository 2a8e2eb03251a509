"""What every recipe promises for a matrix of features."""

import earmark as em
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

tuned_recipes = pytest.mark.parametrize("recipe", ["default", "sscde"])
every_recipe = pytest.mark.parametrize("recipe", ["default", "sscde", "paper"])


def compute_log_loss(truth, probabilities):
    return log_loss(np.ravel(truth), np.ravel(probabilities))


def make_clips(count, seed=0):
    """Two tags that follow a feature each, and one that follows none."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 4))
    return x, pd.DataFrame({"loud": x[:, 0] > 0, "fast": x[:, 1] > 0.8, "random": rng.random(count) < 0.3}).astype(
        float
    )


@tuned_recipes
def test_probabilities_are_calibrated_and_beat_the_frequencies(recipe):
    (x, tags), (test_x, truth) = make_clips(300), make_clips(3000, 1)
    probabilities = em.Tagger(recipe).fit(x, tags).predict_proba(test_x)
    frequencies = np.tile(tags.mean(), (3000, 1))
    assert list(probabilities) == list(tags)
    assert compute_log_loss(truth, probabilities) < 0.65 * compute_log_loss(truth, frequencies)
    pairs = pd.DataFrame({"predicted": probabilities.stack(), "observed": truth.stack()})
    bins = pairs.groupby(pd.qcut(pairs["predicted"], 6)).mean()
    assert (bins["predicted"] - bins["observed"]).abs().max() < 0.12


@tuned_recipes
def test_noise_gives_about_the_frequencies(recipe):
    rng = np.random.default_rng(0)
    x, truth = rng.normal(size=(1100, 30)), pd.DataFrame(rng.random((1100, 8)) < 0.2)
    probabilities = em.Tagger(recipe).fit(x[:100], truth[:100]).predict_proba(x[100:])
    assert compute_log_loss(truth[100:], probabilities) < 1.03 * compute_log_loss(truth[100:], np.full((1000, 8), 0.2))


@tuned_recipes
def test_groups_keep_near_copies_from_making_it_confident(recipe):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 5)
    x = rng.normal(size=(40, 6))[groups] + 0.01 * rng.normal(size=(200, 6))
    tags, test_x = pd.DataFrame((rng.random((40, 3)) < 0.5)[groups]), rng.normal(size=(200, 6))
    ungrouped, grouped = (
        em.Tagger(recipe).fit(x, tags, clip_groups).predict_proba(test_x) for clip_groups in (None, groups)
    )
    assert grouped.std().mean() < 0.6 * ungrouped.std().mean()


@tuned_recipes
def test_soft_tags_are_learned_as_probabilities(recipe):
    x = make_clips(400)[0]
    soft = pd.DataFrame({"warm": 0.5 + 0.3 * np.tanh(x[:, 0])})
    probabilities = em.Tagger(recipe).fit(x[:200], soft[:200]).predict_proba(x[200:])
    assert np.abs(probabilities.to_numpy() - soft[200:].to_numpy()).mean() < 0.04


@tuned_recipes
def test_an_unknown_tag_is_not_an_absent_one(recipe):
    (x, tags), (test_x, truth) = make_clips(300), make_clips(500, 1)
    tags.loc[100:, "loud"] = np.nan
    probabilities = em.Tagger(recipe).fit(x, tags).predict_proba(test_x)["loud"]
    assert probabilities.mean() == pytest.approx(0.5, abs=0.1)
    assert ((probabilities > 0.5) == truth["loud"]).mean() > 0.85


@tuned_recipes
def test_a_weight_of_zero_is_an_untagged_clip(recipe):
    x, tags = make_clips(80)
    kept = np.arange(80) < 50
    inverted = tags.where(pd.Series(kept), 1 - tags, axis=0)
    weighted = em.Tagger(recipe).fit(x, inverted, weights=kept * 7.0).predict_proba(x)
    pd.testing.assert_frame_equal(weighted, em.Tagger(recipe).fit(x, tags[kept].reindex(tags.index)).predict_proba(x))


@tuned_recipes
def test_classes_sum_to_one(recipe):
    x = make_clips(90)[0]
    probabilities = em.Tagger(recipe).fit(x, pd.get_dummies(x[:, :3].argmax(axis=1))).predict_proba(x + 0.1)
    assert np.allclose(probabilities.sum(axis=1), 1)


@tuned_recipes
def test_rare_constant_and_unknown_tags(recipe):
    x, tags = make_clips(100)
    tags = tags.assign(once=np.arange(100) == 0, never=0, always=1, unknown=np.nan)
    means = em.Tagger(recipe).fit(x, tags).predict_proba(make_clips(200, 1)[0]).mean()
    assert means[["once", "never", "unknown"]].between(1e-6, 0.05).all() and means["always"] > 0.95


@tuned_recipes
def test_a_distant_query_gets_the_frequencies(recipe):
    x, tags = make_clips(200)
    probabilities = em.Tagger(recipe).fit(x, tags).predict_proba(np.full((2, 4), [[1e12], [-1e25]]))
    assert ((probabilities - tags.mean()).abs() < 0.2).all(axis=None)


@tuned_recipes
def test_units_of_the_features_do_not_matter(recipe):
    x, tags = make_clips(100)
    other = np.c_[x * [1e-6, 1, 1e6, -3] + [0, 1000, 0, 0], np.full(100, 0.1)]
    first, second = (em.Tagger(recipe).fit(features, tags).predict_proba(features) for features in (x, other))
    assert np.allclose(first, second, atol=0.02)


@every_recipe
def test_a_seed_gives_one_result_and_a_clip_does_not_depend_on_its_batch(recipe):
    x, tags = make_clips(60)
    tags.iloc[40:] = np.nan
    first, second = (em.Tagger(recipe, seed=3).fit(x, tags) for _ in range(2))
    pd.testing.assert_frame_equal(first.predict_proba(x), second.predict_proba(x))
    assert np.allclose(first.predict_proba(x[7:8]), first.predict_proba(x)[7:8], atol=1e-3)
    pd.testing.assert_frame_equal(first.predict(x), first.predict_proba(x) >= first.thresholds)


@every_recipe
def test_search_puts_clips_with_all_the_tags_first(recipe):
    (x, tags), (test_x, truth) = make_clips(200), make_clips(300, 1)
    hits = em.Tagger(recipe).fit(x, tags).search(["loud", "fast"], test_x)
    assert hits["score"].is_monotonic_decreasing and len(hits) == 300
    assert truth.loc[hits.index[:10], ["loud", "fast"]].all(axis=1).mean() >= 0.8


@given(st.sampled_from(["default", "sscde"]), st.integers(2, 12), st.integers(1, 3), st.integers(0, 1000))
def test_any_tiny_table_gives_probabilities(recipe, count, width, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(2, size=(count, width)), rng.choice([0, 1, 0.4, np.nan], (count, 1 + seed % 3))
    y[0] = 0
    y[1, 0] = rng.integers(2)
    probabilities = em.Tagger(recipe).fit(x, pd.DataFrame(y)).predict_proba(np.r_[x, x + 5]).to_numpy()
    assert ((probabilities > 0) & (probabilities < 1)).all()


def test_tables_are_matched_by_id_and_features_by_name():
    x, tags = make_clips(50)
    ids = pd.Index([f"{number:03d}" for number in range(50)])
    x, tags = pd.DataFrame(x, ids, list("abcd")), tags.set_axis(ids)
    groups, weights = pd.Series(np.arange(50) // 2, ids), pd.Series(np.linspace(1, 2, 50), ids)
    expected = em.Tagger().fit(x, tags, groups, weights).predict_proba(x)
    actual = em.Tagger().fit(x, tags[::-1], groups[::-1], weights[::-1]).predict_proba(x[list("dcba")])
    pd.testing.assert_frame_equal(actual, expected, atol=1e-4)
    assert actual.index.equals(ids)


X, TAGS = make_clips(10)
NAMED = pd.DataFrame(X, list("abcdefghij"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: em.Tagger("defualt").fit(X, TAGS), "Did you mean 'default'"),
        (lambda: em.Tagger(seed=-1).fit(X, TAGS), "seed is -1"),
        (lambda: em.Tagger("paper", beta="high").fit(X, TAGS), "beta is 'high'"),
        (lambda: em.Tagger(gamma=2).fit(X, TAGS), 'gamma=2 has no effect with recipe="default"'),
        (lambda: em.Tagger().predict(X), "not fitted"),
        (lambda: em.Tagger().fit([], TAGS), "no clips"),
        (lambda: em.Tagger().fit(None, TAGS), "clips is a NoneType"),
        (lambda: em.Tagger().fit(X[:, 0], TAGS), "got 1D array"),
        (lambda: em.Tagger().fit(np.where(X > 1, np.nan, X), TAGS), "Feature 2 of clip '1' is nan"),
        (lambda: em.Tagger().fit(X, X[:, 0]), "continuous"),
        (lambda: em.Tagger().fit(X, ["dog"] * 10), "needs at least two"),
        (lambda: em.Tagger().fit(X, pd.Series([["a", "b"]] * 10)), "holds lists"),
        (lambda: em.Tagger().fit(X, TAGS.assign(loud=[1, np.nan] * 5)), "only 1 and NaN: 'loud'"),
        (lambda: em.Tagger().fit(X, pd.DataFrame({"a": [1, np.nan] * 5})), "only 1 and NaN: 'a'"),
        (lambda: em.Tagger().suggest_clips(X, 0), "count is 0"),
        (lambda: em.Tagger(encoder="model").fit(X, TAGS), "no effect, because clips holds features"),
        (lambda: em.Tagger("paper", encoder="model").fit(X, TAGS), "no effect with recipe"),
        (lambda: em.Tagger("paper").fit(X, TAGS).score_novelty(X), "score_novelty needs"),
        (lambda: em.Tagger().fit(X, TAGS[:9]), "9 rows, but there are 10 clips"),
        (lambda: em.Tagger().fit(NAMED, TAGS.set_axis(list("bcdefghijk"))), "no row of its own for the clip 'a'"),
        (lambda: em.Tagger().fit(X, TAGS * 5), "is 5. Use values from 0 to 1"),
        (lambda: em.Tagger().fit(X, TAGS.assign(loud="yes")), "numbers from 0 to 1"),
        (lambda: em.Tagger().fit(X, TAGS[["loud", "loud"]]), "'loud' has two columns"),
        (lambda: em.Tagger().fit(X, pd.DataFrame(np.zeros((10, 5001)))), "limit of 5,000 tags"),
        (lambda: em.Tagger().fit(X, TAGS[TAGS == 1]), "only 1 and NaN"),
        (lambda: em.Tagger().fit(X, TAGS * np.nan), "two tagged clips"),
        (lambda: em.Tagger().fit(X, TAGS, ["one artist"] * 10), "different groups"),
        (lambda: em.Tagger().fit(X, TAGS, "artist"), "one value per clip"),
        (lambda: em.Tagger().fit(X, TAGS, weights=-np.ones(10)), "not negative"),
        (lambda: em.Tagger().fit(X, TAGS).predict(X[:, :3]), "has 3 features, but Tagger is expecting 4"),
        (lambda: em.Tagger().fit(X, TAGS).predict(["a.wav"]), "clips is audio"),
        (lambda: em.Tagger().fit(NAMED, TAGS).predict(NAMED[[0, 1]]), "lack the column '2'"),
        (lambda: em.Tagger().fit(X, TAGS).search(["lound"], X), "Did you mean 'loud'"),
        (lambda: em.Tagger().fit(X, TAGS).search([], X), "query is empty"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(em.InputError, match=message):
        call()
