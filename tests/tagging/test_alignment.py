"""Rows of tags, groups and weights reach the right clips, or are refused."""

import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.tagging.inputs import read_training_inputs
from hypothesis import given
from hypothesis import strategies as st

X = np.arange(4.0)[:, None]
VALUES = [0.1, 0.2, 0.3, 0.4]  # of the clips, in their order
ORDER = [2, 0, 3, 1]


def read_tags(clips, index, order=ORDER):
    tags = pd.DataFrame({"tag": VALUES}, index).iloc[order]
    return read_training_inputs(clips, tags, None, None).y[:, 0].tolist()


@pytest.mark.parametrize(
    ("clips", "index"),
    [
        (["in/a.wav", "in/b.wav", "in/c.wav", "in/d.wav"], ["a.wav", "b.wav", "c.wav", "d.wav"]),
        (["in/a.wav", "in/b.wav", "in/c.1.wav", "in/c.2.wav"], ["a", "b", "c.1", "c.2"]),
        (["in/x/a.wav", "in/y/a.wav", "in/a.wav", "in/b.wav"], ["x/a.wav", "y\\a", "a.wav", "b"]),
        (["a.flac", "b.flac", "e\u0301.flac", "d.flac"], ["C:\\clips\\A.wav", "b.wav", "\u00e9.wav", "D.WAV"]),
        (["000002.mp3", "000005.mp3", "000010.mp3", "000140.mp3"], pd.Index([2, 5, 10, 140], name="track")),
        (pd.Series(["a.wav", "b.wav", "c.wav", "d.wav"]), ["a", "b", "c", "d"]),
        (pd.Series(["a.wav", "b.wav", "c.wav", "d.wav"], [9, 8, 7, 6]), ["9", "8", "7", "6"]),
        (pd.DataFrame(X, [1, 2, 10, 20]), ["1", "2", "10", "20"]),
        (pd.DataFrame(X, ["1", "2", "10", "20"]), [1.0, 2.0, 10.0, 20.0]),
        (pd.DataFrame(X, ["7", "07", "007", "a"]), ["7", "07", "007", "a"]),
        (pd.DataFrame(X).rename_axis("song"), ["0", "1", "2", "3"]),
    ],
)
def test_ids_match_as_text_and_paths_by_name(clips, index):
    assert read_tags(clips, index) == VALUES


@pytest.mark.parametrize(
    ("clips", "index"),
    [
        (X, list("dcba")),
        (X, [2, 0, 3, 1]),
        (pd.DataFrame(X), list("dcba")),
        (pd.DataFrame(X, list("dcba")), None),
        (pd.DataFrame(X, [3, 1, 50, 2]), None),
        (pd.DataFrame(X, list("aabb")), list("aabb")),
        (["4.wav", "3.wav", "2.wav", "1.wav"], None),
        (["d.wav", "c.wav", "b.wav", "a.wav"], [40, 7, 12, 3]),
    ],
)
def test_position_decides_where_one_side_has_no_ids(clips, index):
    assert read_tags(clips, index, order=slice(None)) == VALUES


@pytest.mark.parametrize(
    ("clips", "index", "message"),
    [
        (pd.DataFrame(X, ORDER), None, "different orders"),
        (pd.DataFrame(X), ORDER, "different orders"),
        (["0.wav", "1.wav", "3.wav", "2.wav"], None, "different orders"),
        (pd.DataFrame(X, list("abcd")), list("abce"), "no row of its own for the clip 'd'"),
        (pd.DataFrame(X, list("aabb")), list("abab"), "no row of its own for the clip 'a'"),
        (["x/a.wav", "y/a.wav", "b.wav", "c.wav"], list("abcd"), "no row of its own for the clip 'x/a.wav'"),
        (["take_1.wav", "take_2.wav", "take_3.wav", "take_4.wav"], list("4321"), "first id is '4'"),
    ],
)
def test_ambiguous_or_unmatched_ids_are_refused(clips, index, message):
    with pytest.raises(em.InputError, match=message):
        read_tags(clips, index, order=slice(None))


@given(st.permutations(range(4)), st.permutations(range(4)), st.booleans())
def test_groups_and_weights_follow_the_same_rule(group_order, weight_order, clips_have_ids):
    ids = ["a", "b", "c", "d"]
    inputs = read_training_inputs(
        [f"{name}.wav" for name in ids] if clips_have_ids else X,
        pd.DataFrame({"one": VALUES, "two": VALUES}, ids),
        pd.Series(["x", "x", "y", "z"], ids).iloc[group_order],
        pd.DataFrame({"two": 1, "one": VALUES}, ids).iloc[weight_order],
    )
    assert inputs.groups.tolist() == [0, 0, 1, 2]
    assert inputs.weights.tolist() == [[value, 1] for value in VALUES]


def test_an_array_of_weights_is_in_the_order_of_the_clips():
    tags = pd.DataFrame({"tag": VALUES}, list("abcd")).iloc[ORDER]
    assert read_training_inputs(pd.DataFrame(X, list("abcd")), tags, None, VALUES).weights[:, 0].tolist() == VALUES
