import earmark as em
import numpy as np
import pandas as pd
import pytest
from scipy import stats


def read_test(values, **options):
    """`values` is listeners by systems by excerpts, with NaN for not heard. Returns the ratings and conditions."""
    listener, system, excerpt = np.indices(values.shape).reshape(3, -1)
    table = pd.DataFrame({"annotator": listener, "system": np.array(list("ABCDEF"))[system], "excerpt": excerpt})
    table = table.assign(rating=values.ravel())
    ratings = em.read_annotations(table, item=["excerpt", "system"], scale=(0, 100), continuous=True, **options)
    return ratings, table.set_index(["excerpt", "system"], drop=False)["system"]


def simulate_values(means, listener_count, excerpt_count, seed=0):
    rng = np.random.default_rng(seed)
    shape = (listener_count, len(means), excerpt_count)
    effects = [((1, 0, 0), 5), ((1, 1, 0), 4), ((0, 1, 1), 3), ((1, 1, 1), 6)]
    values = np.array(means)[:, None] + sum(rng.normal(0, sd, np.where(varies, shape, 1)) for varies, sd in effects)
    return values.clip(0, 100)


def test_two_systems_with_one_item_reduce_to_the_paired_t_test():
    values = simulate_values([50, 55], 25, 1)
    (contrast,) = em.compare_conditions(*read_test(values)).contrasts.itertuples()
    expected = stats.ttest_rel(values[:, 0, 0], values[:, 1, 0]).confidence_interval()
    np.testing.assert_allclose([contrast.lower, contrast.upper], expected, atol=0.15)


def test_variance_components_are_recovered():
    components = em.compare_conditions(
        *read_test(simulate_values([40, 45, 50, 55, 60, 50], 80, 20))
    ).variance_components
    sd = components.set_index("component")["sd"][["listener", "listener x condition", "item", "residual"]]
    np.testing.assert_allclose(sd, [5, 4, 3, 6], rtol=0.2)


def test_equal_systems_are_rarely_significant_and_intervals_cover():
    comparisons = [em.compare_conditions(*read_test(simulate_values([50] * 4, 8, 4, seed))) for seed in range(60)]
    assert sum(comparison.contrasts["significant"].any() for comparison in comparisons) <= 6
    scores = pd.concat(comparison.scores for comparison in comparisons)
    assert 0.9 < ((scores["lower"] < 50) & (scores["upper"] > 50)).mean() < 0.995


def test_repeated_trials_do_not_narrow_the_intervals():
    ratings, conditions = read_test(simulate_values([40, 50, 60], 8, 3))
    options = {"value": "answer", "scale": (0, 100), "continuous": True, "repeats": "keep"}
    repeated = em.read_annotations(pd.concat([ratings.table] * 3), **options)
    once, thrice = (
        em.compare_conditions(table, conditions).scores[["lower", "upper"]] for table in (ratings, repeated)
    )
    np.testing.assert_allclose(thrice, once)


def test_listener_who_misses_the_hidden_reference_is_screened():
    values = simulate_values([50, 60, 50], 8, 10)
    values[:, 2] = 100
    values[0, 2, :2] = 85  # 20% of the trials
    values[1, 2, :1] = 85  # 10%
    comparison = em.compare_conditions(*read_test(values), reference="C")
    assert comparison.screening["screened"].tolist() == [True] + [False] * 7
    assert (comparison.without_screened.scores["n"] == 70).all()


def test_bad_conditions_are_refused_by_cause():
    ratings, conditions = read_test(simulate_values([50, 60], 4, 2))
    with pytest.raises(em.InputError, match="has no condition"):
        em.compare_conditions(ratings, conditions[conditions == "A"])
    with pytest.raises(em.InputError, match="single condition"):
        em.compare_conditions(ratings, conditions.replace("B", "A"))
