import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.annotations.votes import compute_majority_vote
from hypothesis import given
from hypothesis import strategies as st

# The worked example of Krippendorff (1980): four observers and twelve units.
EXAMPLE = {"A": "123321412...", "B": "1233224125.3", "C": ".3332342251.", "D": "12332441251."}
PUBLISHED = {"nominal": 0.743, "ordinal": 0.815, "interval": 0.849, "ratio": 0.797}


def read_panel(columns, scale=(1, 5)):
    table = pd.DataFrame({name: list(answers) for name, answers in columns.items()}).rename_axis("item")
    return em.read_annotations(table, layout="wide", scale=scale, missing=".")


def compute_alpha(annotations, measurement):
    return em.compute_agreement(annotations).loc[0, measurement]


def test_krippendorffs_example():
    row = em.compute_agreement(read_panel(EXAMPLE)).iloc[0]
    assert row[list(PUBLISHED)].to_dict() == pytest.approx(PUBLISHED, abs=5e-4)
    assert row["alpha"] == row["ordinal"]
    assert (row["answers"], row["agreement"]) == (41, pytest.approx(0.8))


@given(st.randoms(), st.sampled_from(list(PUBLISHED)))
def test_row_order_and_names_do_not_matter(random, measurement):
    table = read_panel(EXAMPLE).table.sample(frac=1, random_state=random.randrange(1000))
    for key in ("item", "annotator"):
        names = list(table[key].unique())
        table[key] = table[key].map(dict(zip(names, random.sample(names, len(names)), strict=True)))
    shuffled = em.read_annotations(table, value="answer", scale=(1, 5))
    assert compute_alpha(shuffled, measurement) == pytest.approx(compute_alpha(read_panel(EXAMPLE), measurement))


@pytest.mark.parametrize(
    ("columns", "expected", "note"),
    [
        ({"A": "123"}, np.nan, "no item has two answers"),
        ({"A": "1", "B": "2"}, 0, ""),
        ({"A": "135", "B": "135"}, 1, ""),
        ({"A": "222", "B": "222"}, np.nan, "all paired answers are the same"),
    ],
)
def test_small_cases(columns, expected, note):
    row = em.compute_agreement(read_panel(columns)).iloc[0]
    assert (row["alpha"], row["note"]) == (pytest.approx(expected, nan_ok=True), note)


def test_unused_levels_change_nothing():
    assert compute_alpha(read_panel(EXAMPLE, (0, 9)), "ordinal") == pytest.approx(
        compute_alpha(read_panel(EXAMPLE), "ordinal")
    )


def test_classes_have_no_order():
    row = em.compute_agreement(read_panel(EXAMPLE, "classes")).iloc[0]
    assert row["alpha"] == pytest.approx(PUBLISHED["nominal"], abs=5e-4)
    assert "ordinal" not in row


def test_repeated_trials_are_not_further_annotators():
    once = read_panel(EXAMPLE)
    rows = pd.concat([once.table, *[once.table[once.table["annotator"] == "C"]] * 2])
    repeated = em.read_annotations(rows, value="answer", scale=(1, 5), repeats="keep")
    columns = ["annotators", "agreement", *PUBLISHED]
    pd.testing.assert_frame_equal(em.compute_agreement(repeated)[columns], em.compute_agreement(once)[columns])
    assert np.isnan(compute_alpha(repeated.where(repeated.table["annotator"] == "C"), "alpha"))


def test_repeated_trials_share_one_vote():
    rows = pd.DataFrame({"item": "a", "annotator": list("xxxxyz"), "rating": [1, 1, 1, 0, 0, 0]})
    tags = em.read_annotations(rows, repeats="keep")
    assert tags.count_votes()[["votes", "n"]].to_numpy().tolist() == [[0.75, 3]]
    classes = em.read_annotations(rows, scale="classes", repeats="keep")
    assert compute_majority_vote(classes).loc["a"].to_dict() == {"0": 1, "1": 0}


def test_interval_alpha_of_a_slider_is_one_minus_the_variance_ratio():
    generator = np.random.default_rng(0)
    values = generator.uniform(0, 0.7, (600, 1)) + generator.uniform(0, 0.3, (600, 3))
    slider = em.read_annotations(pd.DataFrame(values).rename_axis("item"), layout="wide", scale=(0, 1), continuous=True)
    expected = 1 - values.var(axis=1, ddof=1).mean() / values.var(ddof=1)
    assert compute_alpha(slider, "interval") == pytest.approx(expected, abs=1e-3)


def test_a_tied_vote_is_unknown():
    tags = read_panel({"A": "1101", "B": "100."}, None)
    assert tags.count_votes()[["votes", "n"]].to_numpy().tolist() == [[2, 2], [1, 2], [0, 2], [1, 1]]
    np.testing.assert_array_equal(compute_majority_vote(tags)["rating"], [1, np.nan, 0, 1])
    classes = compute_majority_vote(read_panel({"A": "xxz", "B": "xyz", "C": "y.z"}, "classes"))
    np.testing.assert_array_equal(classes[["x", "y", "z"]], [[1, 0, 0], [np.nan, np.nan, 0], [0, 0, 1]])


def test_alpha_on_real_answers(real_data):
    path = real_data("nhs") / "NHSDiscography_Annotate.csv"
    table = em.compute_agreement(em.read_annotations(path, item="song", value=["clap", "vibrato", "tension"]))
    assert table["alpha"].tolist() == pytest.approx([0.73, 0.41, 0.07], abs=0.005)
