import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.irt.aggregate import FitWarning
from earmark.irt.pairs.density import EFFECTS, compute_log_density
from earmark.irt.pairs.pymc_model import build_pymc_model
from earmark.irt.pairs.target import PairTarget

THETA = np.linspace(-1.5, 1.5, 6)


def simulate_comparisons(row_count, level_count=3, position_bias=0.0, slopes=(1, 1, 1, 1, 1)):
    rng = np.random.default_rng(0)
    first, second = rng.permuted(np.tile(np.arange(6), (row_count, 1)), axis=1).T[:2]
    annotator = rng.integers(len(slopes), size=row_count)
    preference = np.array(slopes)[annotator] * (THETA[first] - THETA[second]) + position_bias
    cutpoints = np.arange(level_count - 1) - (level_count - 2) / 2
    level = np.digitize(rng.logistic(size=row_count) - preference, cutpoints)
    return pd.DataFrame({"item_a": first, "item_b": second, "annotator": annotator, "winner": level})


@pytest.mark.parametrize(("level_count", "ordered"), [(2, False), (3, True), (4, False), (5, True)])
def test_density_and_gradient_match_pymc_and_finite_differences(level_count, ordered):
    table = simulate_comparisons(60, level_count)
    target = PairTarget(em.read_comparisons(table, scale=list(range(level_count)), ordered=ordered))

    def evaluate(parameters):
        gradient = np.empty(len(parameters))
        return compute_log_density(parameters, gradient, target.model, target.allocate_workspace()), gradient

    model = build_pymc_model(target)
    compute_logp = model.compile_logp(mode="FAST_COMPILE")
    rng = np.random.default_rng(1)
    differences = []
    for _ in range(2):
        point = {name: value + rng.normal(0, 0.5, value.shape) for name, value in model.initial_point().items()}
        z = np.concatenate([point.get(f"{name}_z", []) for name in EFFECTS])
        (parameters,) = target.layout.scale_standard_effects(np.r_[point["hyperparameters"], z][None])
        differences.append(evaluate(parameters)[0] - z @ z / 2 - compute_logp(point))
    assert differences[0] == pytest.approx(differences[1], abs=1e-6)
    numeric = [
        (evaluate(parameters + h)[0] - evaluate(parameters - h)[0]) / 2e-6 for h in 1e-6 * np.eye(len(parameters))
    ]
    np.testing.assert_allclose(evaluate(parameters)[1], numeric, atol=1e-5)


def test_recovers_scores_position_bias_and_a_reversed_annotator():
    table = simulate_comparisons(3000, position_bias=0.6, slopes=(1.4, 1.4, 1.4, 1.4, -0.6))
    comparisons = em.read_comparisons(table, scale=[0, 1, 2], ordered=True)
    fit = em.aggregate(comparisons)
    np.testing.assert_allclose(fit.scores["theta"], THETA, atol=0.25)
    assert fit.parameters.set_index("parameter").loc["position_bias", "estimate"] == pytest.approx(0.6, abs=0.15)
    assert fit.annotators["flag"].tolist() == ["", "", "", "", "reversed"]
    np.testing.assert_allclose(fit.predict(comparisons).mean(), np.bincount(table["winner"]) / 3000, atol=0.02)


def test_unlinked_items_are_ranked_apart():
    table = simulate_comparisons(600)
    table = table[(table["item_a"] < 3) == (table["item_b"] < 3)]
    with pytest.warns(FitWarning, match="no chain of comparisons"):
        scores = em.aggregate(em.read_comparisons(table, scale=[0, 1, 2])).scores
    assert scores["component"].tolist() == [1, 1, 1, 2, 2, 2]
    assert scores["rank"].tolist() == [3, 2, 1, 3, 2, 1]


def test_options_for_ratings_are_refused():
    with pytest.raises(em.InputError, match="take no model or joint"):
        em.aggregate(em.read_comparisons(simulate_comparisons(20), scale=[0, 1, 2]), model="paper", joint=True)
