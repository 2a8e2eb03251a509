import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.annotations.clip_tags import merge_tag_rows, read_tag_rows
from earmark.annotations.item_tables import read_features, read_labels, read_true_answers


def read_clip_tags(source, **options):
    return merge_tag_rows([read_tag_rows(source, **options)])


@pytest.fixture
def write_csv(tmp_path):
    def write(text):
        (tmp_path / "t.csv").write_text(text, "utf-8")
        return tmp_path / "t.csv"

    return write


@pytest.mark.parametrize(
    "text",
    ["item,a,b,label\n007,0.5,-1e3,x\nNA,2,1.234,y\n", "Features\nItem;a;b;label\n007; 0,5 ;-1000;x\nNA;2;1,234;y"],
)
def test_features(write_csv, text):
    features = read_features(write_csv(text), ignore=["label"])
    assert features.to_dict("index") == {"007": {"a": 0.5, "b": -1000}, "NA": {"a": 2, "b": 1.234}}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("x,1\ny,\n", "line 3: '' in column 'a' is not a number"),
        ("x,1\ny,nan\n", "line 3: 'nan'"),
        ("x,inf\n", "line 2: 'inf'"),
        ('x,"1,234"\ny,900\n', "line 2: '1,234' .* thousands"),
        ('x,"1,5"\ny,1.234\n', "line 2: '1,5'"),
        ("x,1\ny,2\nx,3\n", "'x' has different values on line 2 and line 4"),
        (",1\n", "line 2: .* item's name"),
        ("x,1\nMean,1\n", "summary row"),
        ("", "holds no values"),
    ],
)
def test_faulty_features(write_csv, rows, message):
    with pytest.raises(em.InputError, match=message):
        read_features(write_csv("item,a\n" + rows))


def test_a_blank_clip_tag_is_unknown(write_csv):
    np.testing.assert_array_equal(read_clip_tags(write_csv("item,dog,rain\nx,Yes,0\ny,,1.0\n")), [[1, 0], [np.nan, 1]])
    listed = read_clip_tags(write_csv("item,tags\nx,dog;rain\ny,\nz,rain\n"), ticked="tags")
    np.testing.assert_array_equal(listed[["dog", "rain"]], [[1, 1], [np.nan, np.nan], [0, 1]])
    with pytest.raises(em.InputError, match="set `ticked`"):
        read_clip_tags(write_csv("item,tags\nx,dog\n"))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("item,tags\nx,dog\ny,rain\nx,rain\nx,\n", {"ticked": "tags"}),
        ("item,tags\nx,dog,rain\ny,rain\n", {"ticked": "tags"}),
        ("item,tags,\nx,dog,rain\ny,rain,\n", {"ticked": "tags"}),
        ("item,first,second\nx,dog,rain\ny,rain,\n", {"ticked": ["first", "second"]}),
        ("x\tdog\train\ny\train\n", {"header_rows": 0, "item": "1", "ticked": "2"}),
        ("x,dog,0.9\nx,rain,0.8\ny,rain,1\n", {"header_rows": 0, "item": "1", "ticked": "2"}),
        ("item,tags\nx,\"['dog', 'rain']\"\ny,['rain']\n", {"ticked": "tags"}),
        ("item,tag,has\nx,dog,1\nx,rain,1\ny,dog,0\ny,rain,1\n", {"ticked": "tag", "where": {"has": 1}}),
        ("item,dog,rain\nx,1,\nx,,1\ny,0,1\n", {}),
    ],
)
def test_shapes_of_a_tag_table(write_csv, text, options):
    expected = {"x": {"dog": 1, "rain": 1}, "y": {"dog": 0, "rain": 1}}
    assert read_clip_tags(write_csv(text), **options).to_dict("index") == expected


def test_labels_of_compound_items_skip_rows_without_either(write_csv):
    path = write_csv("trial,system,key\nharp,A,\n,,space\nharp,B,\n")
    assert read_labels(path, item=["trial", "system"], column="system").to_dict() == {"harp|A": "A", "harp|B": "B"}


def test_labels_may_come_from_a_table_with_a_row_per_answer(write_csv):
    labels = read_labels(write_csv("item,singer,rating\nx,007,1\nx,007,2\ny,NA,3\n"), column="singer")
    assert labels.to_dict() == {"x": "007", "y": "NA"}


def test_true_answers_are_read_on_each_questions_scale(write_csv):
    frame = pd.DataFrame({"item": ["x"], "annotator": "a", "calm": 1, "genre": "pop"})
    tables = [em.read_annotations(frame, value="calm"), em.read_annotations(frame, value="genre", scale="classes")]
    long = read_true_answers(write_csv("item,question,answer\nx,Calm,yes\nx,genre,Pop\ny,genre,jazz\n"), tables)
    wide = read_true_answers(write_csv("item,calm,genre\nx,TRUE,pop\ny,,jazz\n"), tables, columns=["calm", "genre"])
    expected = [["x", "calm", 1], ["x", "genre", "pop"], ["y", "genre", "jazz"]]
    assert long.to_numpy().tolist() == wide.to_numpy().tolist() == expected
    for rows, message in [
        ("x,clam,1", "Did you mean 'calm'"),
        ("x,calm,2", "line 2"),
        ("x,calm,1\nx,calm,0", "second"),
    ]:
        with pytest.raises(em.InputError, match=message):
            read_true_answers(write_csv(f"item,question,answer\n{rows}\n"), tables)
