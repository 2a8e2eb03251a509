"""Several files, nested values, slots and the ways in which a table can be ambiguous."""

import json
import zipfile

import earmark as em
import numpy as np
import openpyxl
import pandas as pd
import pytest
from earmark.annotations import formats, limits
from hypothesis import given
from hypothesis import strategies as st


@pytest.fixture
def write_file(tmp_path):
    def write(text, name="t.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


def list_rows(annotations, columns=("item", "annotator", "answer")):
    return annotations.table[list(columns)].to_numpy().tolist()


def list_ticks(annotations):
    table = annotations.table
    return {name: set(rows.loc[rows["answer"] == 1, "question"]) for name, rows in table.groupby("annotator")}


def test_files_are_aligned_by_heading_and_faults_name_their_file(write_file, tmp_path):
    write_file("item,rating\na,1\n", "p1/log.csv")
    write_file("Rating;note;item\n2;;a\n", "p2/log.csv")
    write_file("junk", "p2/._log.csv")
    options = {"annotator": "{file}", "scale": (1, 5)}
    assert list_rows(em.read_annotations(tmp_path / "*" / "*.csv", **options)) == [
        ["a", "p1/log", 1],
        ["a", "p2/log", 2],
    ]
    write_file("item,rating\na,9\n", "p3/log.csv")
    with pytest.raises(em.InputError, match=r"p3/log\.csv, line 2: the answer '9'"):
        em.read_annotations(sorted(tmp_path.glob("*/log.csv")), **options)


def test_a_file_without_the_column_has_no_answers_and_is_named(write_file):
    paths = [write_file("item,tags\na,calm\nb,\n", "p1.csv"), write_file("item,age\na,30\n", "p2.csv")]
    with pytest.warns(UserWarning, match="without the column 'tags': 'p2.csv'"):
        tags = em.read_annotations(paths, annotator="{file}", value="tags", scale="ticked")
    assert list_rows(tags) == [["a", "p1", 1], ["b", "p1", 0]]


def test_a_zip_of_several_tables_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name in ("a.csv", "b.csv", "__MACOSX/._a.csv"):
            archive.writestr(name, "item,annotator,rating\n")
    with pytest.raises(em.InputError, match=r"holds 2 tables.*Unzip"):
        em.read_annotations(tmp_path / "t.zip")


LIST_FORMATS = [
    json.dumps,
    repr,
    lambda tags: repr(tuple(tags)),
    lambda tags: str(np.array(tags)),
    lambda tags: json.dumps({"choices": tags}),
    lambda tags: json.dumps({"unticked": False} | dict.fromkeys(tags, True)),
    lambda tags: f"c({json.dumps(tags)[1:-1]})" if tags else "character(0)",
    lambda tags: str(list(np.array(tags))),
    np.array,
    set,
]
TAG_LISTS = st.lists(st.sampled_from(["calm", "warm, soft", "a;b", "rock 'n' roll", "雨", "[x]"]), unique=True)


@pytest.mark.parametrize("format_list", LIST_FORMATS)
@given(st.lists(TAG_LISTS, min_size=1, max_size=3).filter(any))
def test_every_notation_of_a_list_gives_its_tags(format_list, lists):
    frame = pd.DataFrame({"item": "a", "annotator": range(len(lists)), "tags": [format_list(tags) for tags in lists]})
    tags = em.read_annotations(frame, value="tags", scale="ticked")
    assert list_ticks(tags) == {str(index): set(expected) for index, expected in enumerate(lists)}


@pytest.mark.parametrize("scale", ["ticked", "classes"])
@pytest.mark.parametrize("cell", ["['calm', 'bri", '{"choices": ["calm"', '[{"start": 0, "labels": ["owl"]}]', "'b']"])
def test_syntax_never_becomes_a_label(cell, scale):
    frame = pd.DataFrame({"item": "a", "annotator": ["x", "y"], "rating": ["calm", cell]})
    with pytest.raises(em.InputError, match=r"row 1: .*(cannot be parsed|several fields)"):
        em.read_annotations(frame, scale=scale, separator=",")


def test_a_path_crosses_any_key_and_json_within_json(write_file):
    records = [
        {"subject": {str(number): {"file.name": name}}, "user": "x", "responses": json.dumps({"Q0": number})}
        for number, name in [(1, "a"), (2, "b")]
    ]
    path = write_file("\n".join(json.dumps([record]) for record in records), "results.txt")
    ratings = em.read_annotations(
        path, item="subject.*.file.name", annotator="user", value="responses.Q0", scale=(1, 5)
    )
    assert list_rows(ratings) == [["a", "x", 1], ["b", "x", 2]]


def test_patterns_and_slots_reach_into_nested_values(write_file):
    path = write_file(json.dumps([{"id": "x", "ratings": {"a": 1, "b": 2}}]), "t.json")
    expected = [["a", "x", 1], ["b", "x", 2]]
    assert list_rows(em.read_annotations(path, annotator="id", pattern="ratings.{item}", scale=(1, 5))) == expected
    frame = pd.DataFrame({"annotator": "x", "In.url1": "a", "In.url10": "b", "Answer.all": ['[{"q10": 2, "q1": 1}]']})
    assert (
        list_rows(em.read_annotations(frame, item="In.url{slot}", value="Answer.all.q{slot}", scale=(1, 5))) == expected
    )


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("annotator,clip,rating,clip,rating\nx,a,1,b,2\n", {"item": "clip"}),
        ("annotator,q10,q2\nx,2,1\n", {"value": "q{slot}", "items": ["a", "b"]}),
        ("annotator,Q1,Q2\nx,1,2\n", {"columns": ["Q1", "Q2"], "items": ["a", "b"]}),
        ("annotator,rating a,rating b\nx,1,2\n", {"item": "{slot}", "value": "rating {slot}"}),
        ("annotator,u1,u2,u3,q1,q2,q3,quiet\nx,a,b,,1,2,,no\n", {"item": "u{slot}", "value": "q{slot}"}),
        ("a x 1\nb x 2\n", {"header_rows": 0, "item": 1, "annotator": 2, "value": 3}),
        ('"item" "annotator" "rating"\n"7" "a" "x" 1\n"9" "b" "x" 2\n', {}),
        (
            "V1,V2,V3\nwho,clip,score\nx,a,1\nx,b,2\n",
            {"header_rows": 2, "item": "clip", "annotator": "who", "value": "score"},
        ),
    ],
)
def test_layouts(write_file, text, options):
    assert list_rows(em.read_annotations(write_file(text), scale=(1, 5), **options)) == [["a", "x", 1], ["b", "x", 2]]


def test_row_numbers_that_may_be_a_column_are_refused(write_file):
    with pytest.raises(em.InputError, match="may be row numbers"):
        em.read_annotations(write_file("clip,annotator,rating,note\n1,a,1,5,\n2,b,1,4,\n"), item="clip", scale=(1, 5))


def test_two_annotations_in_one_task_are_repeats_not_regions(write_file):
    annotations = [{"by": 1, "result": [{"labels": [tag]}]} for tag in ("owl", "wind")]
    path = write_file(json.dumps([{"item": "a", "annotations": annotations}]), "t.json")
    options = {"annotator": "annotations.by", "value": "annotations.result.labels", "scale": "ticked"}
    with pytest.raises(em.InputError, match='"union"'):
        em.read_annotations(path, **options)
    assert list_ticks(em.read_annotations(path, repeats="union", **options)) == {"1": {"owl", "wind"}}


def test_a_tag_belongs_to_the_question_that_offered_it():
    frame = pd.DataFrame({"item": "a", "annotator": ["x", "y"], "mood": ["calm", ""], "genre": ["folk", ""]})
    options = {"value": ["mood", "genre"], "scale": "ticked"}
    for tags in ((), ["calm", "folk"]):
        result = em.read_annotations(frame, tags=tags, **options)
        assert (result.questions, result.table["answer"].tolist()) == (["mood: calm", "genre: folk"], [1, 1, 0, 0])
    result = em.read_annotations(frame, tags={"mood": ["calm", "tense"]}, **options)
    assert result.questions == ["mood: calm", "mood: tense", "genre: folk"]


def test_a_task_that_was_not_shown_has_no_answers():
    tasks = [[{"task": "T0", "value": ["owl"]}, {"task": "T1", "value": ["far"]}], [{"task": "T0", "value": []}]]
    frame = pd.DataFrame({"item": "a", "annotator": ["x", "y"], "tasks": tasks})
    tags = em.read_annotations(frame, question="tasks.task", value="tasks.value", scale="ticked")
    expected = [["x", "T0: owl", 1], ["x", "T1: far", 1], ["y", "T0: owl", 0]]
    assert list_rows(tags, ["annotator", "question", "answer"]) == expected


def test_all_problems_are_reported_at_once(write_file):
    path = write_file("item,annotator,rating\na,x,9\nb,,1\nc,x,1\nc,x,2\nd,x,1,2\ne,x,NA\n")
    with pytest.raises(em.InputError) as error:
        em.read_annotations(path, value=["rating", "mood"], scale=(1, 5))
    parts = ["line 6: '2' lies beyond", "no column 'mood'", "line 3", "'9'", "'NA'", "1 on line 4 and 2 on line 5"]
    assert [part for part in parts if part not in str(error.value)] == []


def test_an_error_cell_in_a_workbook_is_refused_as_in_a_csv(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["item", "annotator", "rating"], ["a", "x", 1], ["b", "x", "#DIV/0!"]]:
        workbook.active.append(row)
    assert workbook.active["C3"].data_type == "e"
    workbook.save(tmp_path / "t.xlsx")
    with pytest.raises(em.InputError, match="row 3: the answer '#DIV/0!'"):
        em.read_annotations(tmp_path / "t.xlsx", scale=(1, 5))


def test_too_many_rows_are_refused_before_the_file_is_decoded(write_file, monkeypatch):
    monkeypatch.setattr(limits, "ANSWERS", 2)
    rows = "item,annotator,rating\na,x,1\nb,x,2\n"
    assert len(em.read_annotations(write_file(rows), scale=(1, 5)).table) == 2
    monkeypatch.delattr(formats, "decode_text")
    with pytest.raises(em.InputError, match="3 rows are more than the limit of 2"):
        em.read_annotations(write_file(rows + "c,x,3"), scale=(1, 5))
