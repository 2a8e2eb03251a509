"""Sliders and paired comparisons."""

import earmark as em
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

PAIRS = pd.DataFrame({"item_a": ["x", "x", "y"], "item_b": ["y", "y", "007"], "annotator": "p"})


def read_slider(values, scale=(0, 100), continuous=True):
    frame = pd.DataFrame({"item": range(len(values)), "annotator": "p", "rating": values})
    return em.read_annotations(frame, scale=scale, continuous=continuous)


@given(st.lists(st.floats(0, 100) | st.sampled_from([0, 100]), min_size=1, max_size=60))
def test_bins_keep_the_order_and_the_mean(values):
    slider = read_slider(values)
    assert slider.level_values[slider.level_idx].tolist() == values
    binned = slider.discretize()
    assert 2 <= len(binned.levels) <= 11 and not binned.continuous
    assert binned.level_values[binned.level_idx].mean() == pytest.approx(np.mean(values))
    assert (np.diff(binned.level_idx[np.argsort(values)]) >= 0).all()


def test_a_piled_up_end_is_its_own_level():
    binned = read_slider([*range(100), *[100] * 20], continuous=False).discretize()
    assert (len(binned.levels), binned.levels[0], binned.levels[-2:]) == (11, 4.5, (94.5, 100))


def test_an_ordinary_scale_is_not_binned():
    ratings = read_slider([0, 20], (0, 20), continuous=False)
    assert ratings.discretize() is ratings


@pytest.mark.parametrize(("scale", "message"), [((0, 1), "'1.5'.* not on the scale 0 to 1"), (None, "the two ends")])
def test_faulty_sliders(scale, message):
    with pytest.raises(em.InputError, match=message):
        read_slider([1.5], scale)


@pytest.mark.parametrize(
    ("answers", "scale", "expected"),
    [
        (["A", "tie", "b"], ["a", "tie", "b"], [0, 1, 2]),
        ([1, 0, 1], [1, 0], [0, 1, 0]),
        ([True, False, True], [1, 0], [0, 1, 0]),
        ([-2, 0, 1], range(-2, 3), [0, 2, 3]),
        (["x", "y", "007"], "winner", [0, 1, 1]),
    ],
)
def test_comparisons_keep_every_row(answers, scale, expected):
    pairs = em.read_comparisons(PAIRS.assign(winner=answers), scale=scale)
    assert pairs.level_idx.tolist() == expected
    assert pairs.table["second"].tolist() == ["y", "y", "007"]
    assert list(pairs.table) == ["first", "second", "annotator", "question", "answer"]


def test_faulty_comparisons():
    with pytest.raises(em.InputError, match=r"row 2: 'y' is compared with itself.*\n.*row 1: the answer 'c'"):
        em.read_comparisons(PAIRS.assign(item_b="y", winner=["a", "c", "b"]), scale=["a", "b"])


def test_real_comparisons_in_json_lines(real_data):
    options = {"first": "songid_a", "second": "songid_b", "value": "higher_value", "question": "type"}
    pairs = em.read_comparisons(
        real_data("musav") / "annotations.*", scale=["a", "ab", "b"], missing="not_selected", **options
    )
    assert pairs.questions == ["arousal", "valence"]
    assert pairs.table["annotator"].nunique() <= 21 and 12_000 < len(pairs.table) <= 2 * 6_255
