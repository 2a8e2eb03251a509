import csv
import doctest
import io
import json
import unicodedata
from pathlib import Path

import earmark as em
import numpy as np
import openpyxl
import pandas as pd
import pytest
from earmark.annotations import formats, limits, read
from earmark.annotations.text import clean_text
from hypothesis import given
from hypothesis import strategies as st

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLEAN = (Path(__file__).parent / "exports" / "clean.csv").read_text("utf-8")
HEAD = "item,annotator,rating\n"


@pytest.fixture(scope="module")
def read_table(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tables")

    def read_table(text, name="table.csv", file_encoding="utf-8", **options):
        (directory / name).write_bytes(text.encode(file_encoding))
        return em.read_annotations(directory / name, **{"scale": (1, 5)} | options)

    return read_table


def get_answers(annotations):
    return {(row.item, row.annotator, row.question): row.answer for row in annotations.table.itertuples()}


def test_the_docstring_example():
    assert doctest.testmod(read) == (0, 2)


SAVED_DIFFERENTLY = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(";4\n", ";4,0\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "separator hint": "sep=|\n" + CLEAN.replace(",", "|"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "bare CR": CLEAN.replace("\n", "\r"),
    "title rows": "Listening test; round 1, spring,,\n\nitem\n" + CLEAN,
    "blank rows and a footer": CLEAN.replace("\nNA", "\n\n,,\nNA") + "Exported on Monday\n",
    "padding": CLEAN.replace(",", " , "),
    "header case": CLEAN.replace(HEAD, " Item,ANNOTATOR,Rating\n"),
    "trailing commas on rows only": HEAD + CLEAN.removeprefix(HEAD).replace("\n", ",\n"),
    "decimal points and wide digits": CLEAN.replace(",3\n", ",3.0\n").replace(",2\n", ",\uff12\n"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "two copies joined": CLEAN + CLEAN,
}


@pytest.mark.parametrize("text", SAVED_DIFFERENTLY.values(), ids=SAVED_DIFFERENTLY)
def test_the_way_a_file_was_saved_changes_nothing(read_table, text):
    pd.testing.assert_frame_equal(read_table(text).table, read_table(CLEAN).table)


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("utf-16", "田中"), ("cp932", "田中"), ("cp1252", "François"), ("utf-8", "Nië Tälä-Tiçnöfé")],
)
def test_encodings(read_table, encoding, name):
    result = read_table(HEAD + f"a,{name},1\nb,{name},2\n", file_encoding=encoding)
    assert set(result.table["annotator"]) == {name}
    assert any(f"Read as {encoding}" in note for note in result.notes) == encoding.startswith("cp")


def test_valid_utf8_is_not_rejected_for_its_symbols():
    text = 'annotator|=00éé<é="$$|0\né0$$<é|=\n0"$é$\n|$$é'
    assert formats.decode_text(text.encode(), "t.csv", None) == (text, "utf_8")


def test_a_stated_encoding_is_used_or_refused(read_table):
    assert read_table(HEAD + "a,Иван,1\n", file_encoding="cp1251", encoding="cp1251").table["annotator"][0] == "Иван"
    with pytest.raises(em.InputError, match="cannot be read as utf-8"):
        read_table(HEAD + "a,Иван,1\n", file_encoding="cp1251", encoding="utf-8")


IDS = st.text("07eNA.雨é $=,;'\"<|\t\n", min_size=1, max_size=5).filter(lambda text: clean_text(text) == text)
TABLES = st.dictionaries(st.tuples(IDS, IDS), st.integers(1, 5), min_size=1, max_size=12)


def format_delimited(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


@given(TABLES, st.sampled_from(",;\t|"), st.randoms())
def test_any_ids_in_any_order_and_layout_come_back_as_typed(read_table, ratings, delimiter, random):
    expected = {(item, annotator, "rating"): answer for (item, annotator), answer in ratings.items()}
    rows = random.sample([[*pair, answer] for pair, answer in ratings.items()], len(ratings))
    header = ["item", "annotator", "rating"]
    items, annotators = (sorted({row[i] for row in rows}) for i in (0, 1))
    by_item = [["item", *annotators], *([i, *(ratings.get((i, a)) for a in annotators)] for i in items)]
    by_annotator = [["annotator", *items], *([a, *(ratings.get((i, a)) for i in items)] for a in annotators)]
    assert get_answers(read_table(format_delimited([header, *rows], delimiter))) == expected
    assert get_answers(read_table(format_delimited(by_item, delimiter), layout="wide")) == expected
    assert get_answers(read_table(format_delimited(by_annotator, delimiter), layout="wide")) == expected
    assert (
        get_answers(read_table(json.dumps([dict(zip(header, row, strict=True)) for row in rows]), "t.json")) == expected
    )
    assert get_answers(em.read_annotations(pd.DataFrame(rows, columns=header), scale=(1, 5))) == expected


@given(st.text('ab1,;"\n\r\t \0{[', max_size=40), st.sampled_from(["t.csv", "t.json", "t.xlsx"]))
def test_noise_is_read_on_the_scale_or_refused(read_table, noise, name):
    try:
        result = read_table(HEAD + noise if name == "t.csv" else noise, name)
    except em.InputError as error:
        assert name in str(error)
    else:
        assert result.table["answer"].between(1, 5).all()


def test_blanks_and_codes_are_not_rated_and_are_counted(read_table):
    result = read_table(HEAD + "a,x,1\nb,x,\nc,x,99.0\nd,x,n/a\n", missing=[99, "N/A"])
    assert list(get_answers(result).values()) == [1]
    assert [note.rsplit(" ")[-1] for note in result.notes] == ["1.", "2."]


@pytest.mark.parametrize(("rule", "expected"), [("first", [1, 3]), ("last", [3, 2]), ("drop", [3])])
def test_repeats(read_table, rule, expected):
    result = read_table(HEAD + "a,x,1\nb,x,3\nb,x,3.0\na,x,2\n", repeats=rule)
    assert result.table["answer"].tolist() == expected
    assert "Exact repeats, counted once: 1." in result.notes


@pytest.mark.parametrize(
    ("scale", "typed", "levels", "expected"),
    [
        (None, ["Yes", "FALSE", "1.0", "いいえ"], (0, 1), [1, 0, 1, 0]),
        ((-2, 2), ["\u22122", "+1"], (-2, -1, 0, 1, 2), [-2, 1]),
        ((1, 3), ["1 - Bad", "2", "Good (3)"], (1, 2, 3), [1, 2, 3]),
        ([0, 0.5, 1], [".5", "1"], (0, 0.5, 1), [0.5, 1]),
        (["poor", "fair", "good"], ["Good", "poor"], ("poor", "fair", "good"), ["good", "poor"]),
        ("classes", ["pop", "Pop", "pop", "NA"], ("NA", "pop"), ["pop", "pop", "pop", "NA"]),
        ("classes", ["Cm7", "CM7", "iv", "IV"], ("CM7", "Cm7", "IV", "iv"), ["Cm7", "CM7", "iv", "IV"]),
    ],
)
def test_scales(read_table, scale, typed, levels, expected):
    result = read_table(HEAD + "".join(f"{i},x,{answer}\n" for i, answer in enumerate(typed)), scale=scale)
    assert (result.levels, result.table["answer"].tolist()) == (levels, expected)


def test_questions_from_columns_and_from_headings(read_table):
    expected = {("a", "x", "joy"): 1, ("a", "x", "calm"): 2}
    assert get_answers(read_table("item,annotator,Joy,calm\na,x,1,2\n", value=["joy", "calm"])) == expected
    assert (
        get_answers(read_table("when,annotator,joy [a],calm [a]\n3,x,1,2\n", pattern="{question} [{item}]")) == expected
    )
    assert (
        get_answers(read_table("annotator,joy - a,calm \u2013 a\nx,1,2\n", pattern="{question} - {item}")) == expected
    )
    assert get_answers(read_table(",q,x\na,joy,1\na,calm,2\n", item="", question="q", layout="wide")) == expected


def test_question_spellings_merge_unless_both_were_answered(read_table):
    head = "item,annotator,q,rating\n"
    assert read_table(head + "a,x,calm,1\nb,x,calm,1\nc,x,Calm,2\n", question="q").questions == ["calm"]
    assert read_table(head + "a,x,calm,1\na,x,Calm,2\n", question="q").questions == ["calm", "Calm"]


def test_lookalike_ids_stay_apart_and_are_reported(read_table):
    with pytest.warns(UserWarning, match="'Ann', 'ann'"):
        assert read_table(HEAD + "a,Ann,1\nb,ann,2\n").table["annotator"].tolist() == ["Ann", "ann"]
    assert "by a final period and were kept apart: 'a', 'a.'" in read_table(HEAD + "a,x,1\na.,x,2\n").notes[0]


def test_ids_that_differ_in_their_digits_are_not_lookalikes(read_table):
    assert read_table(HEAD + "x_1_21,a_bc,1\nx_12_1,ab_c,2\nx 1 21,d,1\nx 12 1,d,1\n").notes == ()


def test_merging_padded_ids_is_reported(read_table):
    result = read_table(HEAD + "a,x,1\nb,x ,2\nc, y,3\nd,y,3\nd,z ,3\n")
    assert result.table["annotator"].tolist() == ["x", "x", "y", "y", "z"]
    assert "so 5 became 3: 'x', 'y'." in result.notes[0]


@pytest.mark.parametrize(
    ("cells", "allowed", "expected"),
    [
        (["F", "M", "N"], "F", ["0"]),
        (["F", "N", "f"], "F", ["0", "2"]),
        (["no", "ja", "fr"], "no", ["0"]),
        (["True", "False", "1"], 1, ["0", "2"]),
        (["007", "7", "7.0"], 7, ["1", "2"]),
        (["0.50", "1", "0.5"], 0.5, ["0", "2"]),
    ],
)
def test_where_keeps_only_the_given_value(cells, allowed, expected):
    frame = pd.DataFrame({"item": range(3), "annotator": "x", "rating": 1, "group": cells})
    assert em.read_annotations(frame, scale=(1, 5), where={"group": allowed}).table["item"].tolist() == expected


def test_only_refuses_an_unknown_question(read_table):
    assert len(read_table(CLEAN).only("rating").table) == 30
    with pytest.raises(em.InputError, match=r"Unknown question 'ratnig'. Did you mean 'rating'"):
        read_table(CLEAN).only("ratnig")


def test_json_by_columns_and_by_lines(read_table):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False)
    assert read_table(frame.to_json(), "t.json").table.equals(read_table(CLEAN).table)
    assert read_table(json.dumps(frame.to_dict("list")), "t.json").table.equals(read_table(CLEAN).table)
    assert read_table(frame.to_json(orient="records", lines=True), "t.jsonl").table.equals(read_table(CLEAN).table)


def test_ticks_in_a_wide_form_skip_a_respondent_who_answered_nothing(read_table):
    result = read_table(
        "annotator,a,b\nx,calm;loud,\ny,,\n",
        layout="wide",
        scale="ticked",
        tags=["calm", "loud", "odd"],
        nothing_ticked="",
    )
    assert result.table["answer"].tolist() == [1, 1, 0, 0, 0, 0]
    assert set(result.table["annotator"]) == {"x"}


def test_nested_json_with_two_controls_and_a_cancelled_answer(read_table):
    def make_annotation(annotator, *values, **more):
        return {"completed_by": annotator, "result": [{"value": value} for value in values], **more}

    given = [
        make_annotation(1, {"rating": 4}, {"choices": ["warm, soft", "calm"]}),
        make_annotation(2, {"rating": 2}),
        make_annotation(3, {"rating": 1}, was_cancelled=True),
    ]
    text = json.dumps({"tasks": [{"id": "a", "annotations": given}]})
    ids = {"name": "t.json", "item": "id", "annotator": "annotations.completed_by"}
    assert read_table(text, value="annotations.result.value.rating", **ids).table["answer"].tolist() == [4, 2]
    ticks = read_table(text, value="annotations.result.value.choices", scale="ticked", **ids)
    assert (ticks.questions, ticks.table["answer"].tolist()) == (["calm", "warm, soft"], [1, 1, 0, 0])
    with pytest.raises(em.InputError, match=r"annotations\.result\.value\.rating"):
        read_table(text, value="score", **ids)


def test_a_workbook_with_notes_in_front_and_merged_ids(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first"])
    data = book.create_sheet("round 1")
    for row in [["item", "annotator", "rating"], [7, "x", 1], [None, "y", 2.0]]:
        data.append(row)
    data.merge_cells("A2:A3")
    book.save(path := tmp_path / "t.xlsx")
    assert get_answers(em.read_annotations(path, scale=(1, 5))) == {("7", "x", "rating"): 1, ("7", "y", "rating"): 2}
    book.copy_worksheet(data)
    book.save(path)
    with pytest.raises(em.InputError, match="Set `sheet`"):
        em.read_annotations(path, scale=(1, 5))
    assert len(em.read_annotations(path, scale=(1, 5), sheet="round 1").table) == 2


def test_a_frame_with_an_index_of_items_and_gaps():
    frame = pd.DataFrame({"x": [1.0, np.nan], "y": pd.array([None, 2], "Int64")}, pd.Index([7, 8], name="item"))
    expected = {("7", "x", "rating"): 1, ("8", "y", "rating"): 2}
    assert get_answers(em.read_annotations(frame, layout="wide", scale=(1, 5))) == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        (HEAD + "a,x,3,0\n", {}, "line 2: '0' lies beyond"),
        (HEAD + 'a,x,1\n"b,x,2\nc,x,3\n', {}, "line 3: .* quotation mark"),
        (HEAD + '"two\nlines",x,1\n\nb,x,2.5\n', {}, "line 5: the answer '2.5'"),
        (HEAD + "a,,1\n", {}, "line 2: the answer '1' has no annotator"),
        (HEAD + "a,x,2\n", {"where": {"item": "b"}}, "no row has 'b' in 'item', whose values are 'a'"),
        (HEAD + "a,x,#N/A\n", {"scale": "classes"}, "line 2: '#N/A' is a spreadsheet error"),
        (HEAD + "#NAME?,x,1\n", {}, "line 2: '#NAME.' is a spreadsheet error"),
        (HEAD + "a,x,calm\nTotal,9,\n", {"scale": "ticked"}, "line 3: 'Total' looks like a summary"),
        (HEAD + "a,x,NA\n", {}, "`missing`"),
        (HEAD + "a,x,2\n", {"scale": None}, "declare the `scale`"),
        (HEAD + "a,x,2\n", {"scale": (5, 1)}, "least to most"),
        (HEAD + "a,x,2\n", {"scale": "class"}, "Did you mean 'classes'"),
        (HEAD + "a,x,2\n", {"scale": (0, 10**12)}, "limit of 101"),
        (HEAD + "a,x,2\n", {"repeats": "frist"}, "Did you mean 'first'"),
        ("item,annotator,rating,Rating\na,x,1,2\n", {}, "2 columns are headed"),
        ("item,x,y,Mean\na,1,3,2\n", {"layout": "wide"}, "'Mean', looks like a summary"),
        ("item,x\na,1\nTotal,1\n", {"layout": "wide"}, "line 3: 'Total' looks like a summary"),
        (",item,x\n1,a,1\n", {"layout": "wide"}, "column 1, which has no heading"),
        ("annotator,a\nx,1\n", {"pattern": r"\[(.*)\]"}, "needs {item}"),
        ("annotator,a\nx,1\n", {"pattern": "[{item}]"}, "no heading fits"),
        (HEAD + 'a,x,"calm, warm"\n', {"scale": "ticked"}, "line 2: .* one tag or several"),
        (HEAD + 'a,x,dog;cat\nb,x,cat;bird\nc,x,"dog, rain"\n', {"scale": "ticked"}, "line 4: .* one tag or several"),
        (HEAD + "a,x,calm;wram\n", {"scale": "ticked", "tags": ["calm", "warm"]}, "line 2: 'wram' is not among"),
    ],
)
def test_refusals_name_the_cause(read_table, text, options, message):
    with pytest.raises(em.InputError, match=message):
        read_table(text, **options)


@pytest.mark.parametrize(("limit", "what"), [("FILE_BYTES", "bytes"), ("ANSWERS", "rows"), ("QUESTIONS", "classes")])
def test_limits(read_table, monkeypatch, limit, what):
    monkeypatch.setattr(limits, limit, 4)
    with pytest.raises(em.InputError, match=f"{what} are more than the limit of 4"):
        read_table(CLEAN, scale="classes")
