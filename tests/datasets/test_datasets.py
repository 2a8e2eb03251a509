import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import earmark as em
import numpy as np
import pytest
from earmark.datasets.catalog import DATASETS
from earmark.datasets.printed import load_printed_table, load_singing_ratings, load_toy_test
from earmark.workbook.clips import load_clips
from earmark.workbook.study import find_built_in_studies, load_study
from earmark.workbook.study_file import read_study_file


def test_printed_tables_are_consistent_with_their_own_summaries():
    table = load_printed_table("irt_table7").set_index("item")
    summaries = load_singing_ratings().table.groupby("item")["answer"].agg(["mean", "std"]).loc[table.index]
    np.testing.assert_allclose(summaries, table[["mean", "sd"]], atol=5e-4)
    assert load_toy_test().table.groupby("item")["answer"].sum().tolist() == [2, 4, 2, 0, 2, 2]
    scores = load_printed_table("sscde_table1")
    np.testing.assert_allclose(2 / (1 / scores["precision"] + 1 / scores["recall"]), scores["f"], atol=1e-3)


def test_every_built_in_study_has_its_data_set_and_credit():
    entries = {name: read_study_file(file) for name, file in find_built_in_studies().items()}
    assert set(entries) == {"demo", *DATASETS}
    assert all(entry["dataset"] == name and entry["credit"] for name, entry in entries.items())


def test_the_demo_has_the_papers_shapes():
    study = load_study("demo")
    shapes = [table.table[["item", "annotator", "question"]].nunique().tolist() for table in study.load_annotations()]
    assert shapes == [[120, 6, 81], [140, 10, 6], [14, 10, 1], [40, 12, 3]]
    tags, clips = study.load_annotations()[0], load_clips(study)
    assert set(tags.table.groupby(["item", "question"]).size()) == {3}
    assert len(clips.paths) == 240 and set(clips.tags) < set(tags.questions)
    votes = tags.table.groupby(["item", "question"])["answer"].mean().rename("share")
    assert study.load_table("truth").join(votes, on=["item", "question"])[["theta", "share"]].corr().iloc[0, 1] > 0.5


@pytest.mark.parametrize(
    ("name", "items", "annotators", "questions"),
    [
        ("nhs", 118, 30, 13),
        ("percepiano", 1202, 65, 19),
        ("deam", 1744, 187, 2),
        ("sonyc", 2794, 549, 8),
        ("genre", 700, 44, 1),
        ("vcc2018", 13580, 267, 1),
        ("esc50", 2000, 134, 1),
        ("odaq", 240, 26, 1),
        ("vocal_separation", 128, 24, 2),
    ],
)
def test_sizes_of_the_real_answers(real_data, name, items, annotators, questions):
    real_data(name)
    table = load_study(name).load_annotations()[0].table
    assert table[["item", "annotator", "question"]].nunique().tolist() == [items, annotators, questions]


@pytest.mark.parametrize(("name", "shape"), [("deam", (1802, 74)), ("genre", (1000, 124)), ("cal500", (502, 68))])
def test_no_label_is_among_the_features(real_data, name, shape):
    real_data(name)
    study = load_study(name)
    features, labels = study.load_table("features"), study.load_table("tags")
    if labels is None:
        labels = study.load_annotations()[0].table.pivot_table("answer", "item", "question")
    assert features.shape == shape
    assert not features.columns.str.contains("valence|arousal|class|genre|emotion", case=False).any()
    correlations = np.corrcoef(features.loc[labels.index].T, labels.T)[: shape[1], shape[1] :]
    assert np.abs(correlations).max() < 0.9


def test_preprocessing_of_the_real_sets(real_data):
    for name in ("sonyc", "esc50", "genre", "freesound", "vcc2018"):
        real_data(name)
    positives = load_study("sonyc").load_table("truth").groupby("question")["answer"].sum()
    assert positives[["machinery-impact", "music", "dog"]].tolist() == [16, 25, 6]
    esc50 = load_study("esc50")
    answers = esc50.load_annotations()[0].table.merge(esc50.load_table("truth"), on="item")
    assert (answers["answer_x"] == answers["answer_y"]).mean() == pytest.approx(0.813, abs=0.001)
    assert load_clips(esc50).folds.value_counts().tolist() == [400] * 5
    assert load_clips(load_study("genre")).folds.value_counts().to_dict() == {"test": 300}
    freesound = load_clips(load_study("freesound"))
    assert (freesound.tags.shape, freesound.groups.nunique()) == ((1011, 100), 498)
    assert load_study("vcc2018").load_table("pool_by").nunique() == 26


@pytest.mark.parametrize(("name", "condition_count"), [("odaq", 33), ("vocal_separation", 24), ("vcc2018", 26)])
def test_every_item_of_a_real_listening_test_has_a_condition(real_data, name, condition_count):
    real_data(name)
    study = load_study(name)
    conditions = study.load_table("conditions")
    assert set(conditions.index) == set(study.load_annotations()[0].table["item"])
    assert conditions.nunique() == condition_count
    assert study.reference in {None, *conditions}


@pytest.mark.parametrize(("name", "counts"), [("soundquality", (21_924, 40, 4)), ("melody_similarity", (2805, 79, 11))])
def test_sizes_of_the_real_comparisons(real_data, name, counts):
    real_data(name)
    (comparisons,) = load_study(name).load_comparisons()
    assert (len(comparisons.table), comparisons.table["annotator"].nunique(), len(comparisons.questions)) == counts


def test_the_demos_listening_test_follows_the_systems_true_quality():
    study = load_study("demo")
    ratings = study.load_annotations()[-1].only("sound quality").table
    means = ratings["answer"].groupby(ratings["item"].map(study.load_table("conditions"))).mean()
    assert (means.idxmax(), means.idxmin()) == (study.reference, "low-pass")
    pairs = study.load_comparisons()[0].table.query("first == 'original' and second == 'low-pass'")
    assert (pairs["answer"] == "a").mean() > 0.8


@pytest.fixture
def published_file(tmp_path, monkeypatch):
    """A data set on a mock server on the loopback interface, and an empty cache."""
    (tmp_path / "site").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site"))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    text = b"WAV_PATH,MOS,JUDGE\nA01_x.wav,3,j\n"
    files = {"vcc2018_training_data.csv": hashlib.sha256(text).hexdigest()}
    base_url = f"http://127.0.0.1:{server.server_port}/"
    monkeypatch.setitem(DATASETS, "vcc2018", replace(DATASETS["vcc2018"], files=files, base_url=base_url))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("EARMARK_DATA")
    (file := tmp_path / "site" / "vcc2018_training_data.csv").write_bytes(text)
    yield file
    server.shutdown()
    server.server_close()


def test_a_set_is_downloaded_once(published_file):
    assert load_study("vcc2018").load_annotations()[0].table["answer"].tolist() == [3]
    published_file.unlink()
    assert load_study("vcc2018").load_table("pool_by").tolist() == ["A01"]


def test_a_download_with_the_wrong_checksum_is_not_kept(published_file, tmp_path):
    published_file.write_text("something else")
    with pytest.raises(em.InputError, match=r"Could not download.*SHA256"):
        load_study("vcc2018")
    assert not list((tmp_path / "cache").rglob("*.csv"))


def test_the_error_for_a_missing_set_names_its_source_and_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("EARMARK_DATA", str(tmp_path))
    with pytest.raises(em.InputError, match=f"cal500.arff in {tmp_path / 'cal500'}.*mulan"):
        load_study("cal500")
