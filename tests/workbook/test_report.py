"""The report, built from small tables whose right summary is known."""

import html
import re
from dataclasses import replace

import nbformat
import numpy as np
import pandas as pd
import pytest
from earmark.workbook import open_run
from earmark.workbook.provenance import create_record
from earmark.workbook.report.blocks import make_ranking
from earmark.workbook.report.page import write_report

MARKUP = "<script>alert(1)</script>{{ 7 * 7 }}"


@pytest.fixture
def run(tmp_path):
    rows = pd.DataFrame({"item": ["007", MARKUP], "annotator": "x", "brightness": [1, 3], "genre": ["pop", "folk"]})
    rows.to_csv(tmp_path / "r.csv", index=False)
    (tmp_path / "s.yml").write_text(
        f"credit: '{MARKUP}'\nannotations:\n"
        "- {file: r.csv, value: brightness, scale: [1, 3]}\n- {file: r.csv, value: genre, scale: classes}"
    )
    return open_run(tmp_path / "s.yml", tmp_path / "out")


def render_page(run, notes=(), **tables):
    for name, columns in tables.items():
        run.write_table(name, pd.DataFrame(columns))
    path = run.get_output_path("report.html")
    write_report(path.parent, run.study, create_record(run.study, run.settings) | {"notebooks": {}, "notes": notes})
    return path.read_text("utf-8")


def extract_text(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.partition("<body>")[2])).split())


def test_an_item_has_one_score_and_names_stay_text(run):
    scores = {
        "item": ["007", MARKUP] * 3,
        "question": np.repeat(["brightness", "pop", "folk"], 2),
        "n": 1,
        "theta": [-0.77, 0.77, *[np.nan] * 4],
        "expected": [1.25, 2.75, *[np.nan] * 4],
        "expected_lower": [1.0, 2.5, *[np.nan] * 4],
        "expected_upper": [1.5, 3.0, *[np.nan] * 4],
        "probability": [np.nan, np.nan, 0.6, 0.05, 0.4, 0.95],
    }
    convergence = {"question": [MARKUP], "r_hat": 1.2, "ess": 30.0, "converged": False}
    page = render_page(run, [f"A note on {MARKUP}."], scores=scores, convergence=convergence)
    text = extract_text(page)
    assert page.count("<script") == 1
    assert f"“{MARKUP}” scores highest, at 2.75 (2.50 to 3.00), and “007” lowest, at 1.25" in text
    assert "0.77" not in text
    assert f"{MARKUP} folk 1 0.95 007 pop 1 0.60" in text
    assert text.index(f"A note on {MARKUP}.") < text.index("1 fit did not converge") < text.index("Item scores")
    assert "Samejima, F. (1969)" in text
    assert "Takagi" not in text


def test_conditions_name_those_that_cannot_be_told_from_the_best(run):
    estimates = np.array([3.0, 4.0, 3.9])
    scores = {"condition": list("ABC"), "question": "q", "n": 9, "mean": estimates, "expected": estimates}
    contrasts = {"question": "q", "first": list("AAB"), "second": list("BCC"), "difference": [-1, -0.9, 0.1]}
    page = render_page(
        run,
        condition_scores=scores | {"lower": estimates - 0.2, "upper": estimates + 0.2},
        condition_contrasts=contrasts | {"lower": -2.0, "upper": 2.0, "significant": [True, True, False]},
    )
    assert "“B” scores highest, at 4.00 (3.80 to 4.20)" in extract_text(page)
    assert "The highest is not significantly above “C”; 2 of 3 pairs differ." in extract_text(page)


def test_annotators_are_ordered_by_the_answers_that_their_flag_covers(run):
    annotators = {
        "annotator": ["few", "many", "low", "classes", "classes"],
        "question": ["brightness"] * 3 + ["pop", "folk"],
        "n": [10, 40, 120, 30, 30],
        "flag": ["reversed", "vague", "strict", "often misses it", "often misses it"],
        "evidence": "Because.",
    }
    text = extract_text(render_page(run, annotators=annotators))
    expected_rows = ["many vague 1 40", "classes misses a class 1 30", "few reversed 1 10", "low answers low 1 120"]
    assert sorted(expected_rows, key=text.index) == expected_rows
    assert "3 of 4. The flags cover 40.0% of the answers." in text
    assert "strict" not in text


@pytest.mark.parametrize(("value", "is_cautioned"), [(0.88, False), (0.2, True)])
def test_the_saved_tagger_is_reported_with_its_labels_and_a_baseline(run, value, is_cautioned):
    metrics = {
        "method": np.repeat(["saved tagger", "tag frequency"], 5),
        "measure": ["precision", "recall", "F", "mean average precision", "AUC"] * 2,
        "value": np.repeat([value, 0.25], 5),
        "tagged_clips": 1200,
    }
    text = extract_text(render_page(run, saved_tagger_metrics=metrics))
    assert f"learned from 1,200 tagged clips. On held-out clips its F is {value:.2f}" in text
    assert "baseline: tag frequency 0.25" in text
    assert ("no better than guessing" in text) == is_cautioned


def test_the_strongest_correlation_may_be_negative(run):
    estimates = np.array([0.5, -0.8])
    correlations = {"first": "a", "second": ["b", "c"], "item_correlation": estimates, "residual_correlation": 0.1}
    correlations |= {"item_lower": estimates - 0.1, "item_upper": estimates + 0.1}
    text = extract_text(render_page(run, question_correlations=correlations))
    assert "“a” and “c”, whose item scores correlate at -0.80 (-0.90 to -0.70)" in text


def test_events_are_reported_only_for_the_users_recordings(run, tmp_path):
    events = {"file": "a.wav", "tag": ["dog", "dog", "rain"], "start_time": 0.0, "end_time": [1.0, 2.0, 9.0]}
    assert "Events" not in extract_text(render_page(run, events=events))
    run.study = replace(run.study, settings=run.settings.apply_changes({"event_labels": tmp_path}))
    assert "Detected 3 events in 1 recording; “rain” lasts longest" in extract_text(render_page(run, events=events))


def test_suggested_clips_come_with_the_location_of_their_batch(tmp_path):
    (tmp_path / "f.csv").write_text("item,x\na,1\nb,2\n")
    (tmp_path / "s.yml").write_text("features: f.csv")
    page = render_page(open_run(tmp_path / "s.yml", tmp_path / "out"), suggested_clips={"item": ["b"], "rank": 1})
    assert "s_batches/batch_*.csv" in extract_text(page)


def test_figures_of_teaching_cells_are_left_out(run):
    cells = [
        nbformat.v4.new_code_cell(
            outputs=[nbformat.v4.new_output("display_data", {"image/png": png})], metadata={"tags": tags}
        )
        for png, tags in [("UkVTVUxU", []), ("TEVTU09O", ["teaching"])]
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), run.get_output_path("01_data.ipynb"))
    assert re.findall(r"base64,(\w+)", render_page(run)) == ["UkVTVUxU"]


def test_a_ranking_keeps_both_ends_and_places_them_on_its_axis():
    scores = np.linspace(90, 10, 9)
    rows = pd.DataFrame({"item": list("abcdefghi"), "score": scores, "lower": scores - 10, "upper": scores + 10})
    table = make_ranking(rows, "score", "label", "scores.csv", max_rows=4)
    assert table.rows["item"].tolist() == list("abhi")
    assert table.axis.ticks == [(str(tick), tick) for tick in range(0, 101, 20)]
    assert table.axis.positions[0] == [80, 90, 100]
