import csv
import warnings
from itertools import product
from xml.etree import ElementTree

import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.utils.tables import write_table
from earmark.workbook import open_run
from earmark.workbook.display import format_code
from earmark.workbook.tables import read_table
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from matplotlib import pyplot as plt

SPECIAL_NAMES = [
    "007",
    "NA",
    "雨の音",
    "=1+1",
    "-x",
    "@a",
    r"$\frac{$",
    "<script>alert(1)</script>",
    "{{ 7 * 7 }}",
    "a`*b*",
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("special")
    rows = [(*names, len("".join(names)) % 2) for names in product(SPECIAL_NAMES, repeat=3)]
    pd.DataFrame(rows, columns=["item", "annotator", "tag", "rating"]).to_csv(directory / "t.csv", index=False)
    (directory / "s.yml").write_text("annotations: {file: t.csv, question: tag}\ncredit: <script>alert(2)</script>")
    return open_run(directory / "s.yml", directory / "out")


@given(
    st.lists(st.text("=+-@'\"0.e1NA,\n\r\t 雨", max_size=4) | st.sampled_from(SPECIAL_NAMES), min_size=1, max_size=5)
)
def test_tables_read_back_unchanged_and_hold_no_formula(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    table = pd.DataFrame({"=name": texts, "x": -1 / 3, "n": 2, "ok": True, "gap": np.nan})
    write_table(path, table)
    pd.testing.assert_frame_equal(read_table(path), table, check_exact=True)
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert not any(row[0].lstrip().startswith(tuple("=+-@")) for row in csv.reader(file))


def test_read_annotations_reads_the_workbooks_own_table(run):
    (tags,) = run.load_annotations()
    run.write_table("answers", tags.table)
    reread = em.read_annotations(run.get_output_path("answers.csv"), question="question", value="answer")
    pd.testing.assert_frame_equal(reread.table, tags.table)


def test_quoted_text_is_not_markup():
    for text in SPECIAL_NAMES:
        (token,) = MarkdownIt().parseInline(format_code(text))[0].children
        assert (token.type, token.content) == ("code_inline", text)


def test_figures_draw_any_name_without_a_missing_glyph(run):
    _, axes = plt.subplots()
    axes.barh(SPECIAL_NAMES, 1)
    with warnings.catch_warnings(action="error"):
        run.save_figure("names", axes)
    assert [label.get_text() for label in axes.get_yticklabels()] == SPECIAL_NAMES
    assert ElementTree.parse(run.get_output_path("figures/names.svg")).getroot().tag.endswith("svg")


def test_log_axes_show_plain_numbers(run):
    _, axes = plt.subplots()
    axes.semilogx([1, 1000], [0, 1])
    run.save_figure("log", axes)
    assert {"10", "100"} <= {label.get_text() for label in axes.get_xticklabels()}
