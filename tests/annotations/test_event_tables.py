import tempfile

import numpy as np
import pandas as pd
import pytest
from earmark import InputError
from earmark.annotations.event_tables import EVENT_COLUMNS, read_events, write_events
from earmark.annotations.event_windows import make_window_labels
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import wavfile

RAVEN_HEADER = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
EXPECTED = [["song", "dog", 1.5, 2.25], ["song", "Vögel, laut", 4.0, 4.0]]


def make_events(*rows):
    return pd.DataFrame(rows, columns=EVENT_COLUMNS)


def format_raven(extra_columns, *rows):
    lines = [f"{number}\tSpectrogram 1\t1\t{start}\t{end}\t0\t8000\t{rest}" for number, start, end, rest in rows]
    return "\n".join([f"{RAVEN_HEADER}\t{extra_columns}", *lines]) + "\n"


def write_silence(path, seconds):
    wavfile.write(path, 8000, np.zeros(round(8000 * seconds), np.int16))


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("song.txt", "1.500000\t2.250000\tdog\n4.000000\t4.000000\tVögel, laut\n", "utf-8"),
        ("song.txt", "4,000000\t4,000000\tVögel, laut\r\n1,500000\t2,250000\tdog \r\n\r\n", "utf-8-sig"),
        ("song.txt", "1.5\t2.25\tdog\n\\\t-1.000000\t6334.5\n4\t4\tVögel, laut\t\t\n", "utf-16"),
        (
            "song.Table.1.selections.txt",
            format_raven("Annotation", (1, 1.5, 2.25, "dog"), (1, 1.5, 2.25, "dog"), (2, 4, 4, "Vögel, laut")),
            "utf-8",
        ),
        ("song.txt", '1.5\t2.25\tdog\r\n4\t4\t"Vögel, laut"\r\n', "utf-8"),
        ("song.csv", "Species;End Time (s);Begin Time (s)\ndog;2,25;1,5\nVögel, laut;4;4\n", "utf-8"),
    ],
)
def test_tables_as_the_programs_save_them_give_the_same_events(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert read_events(tmp_path / name).to_numpy().tolist() == EXPECTED


def test_a_raven_sequence_gives_times_within_each_file(tmp_path):
    columns = "Begin File\tFile Offset (s)\tAnnotation"
    text = format_raven(columns, (1, 1, 2, "a.wav\t1\tdog"), (2, 63, 64.5, "b.wav\t3\tcat"))
    (tmp_path / "all.txt").write_text(text)
    assert read_events(tmp_path).to_numpy().tolist() == [["a.wav", "dog", 1, 2], ["b.wav", "cat", 3, 4.5]]


def test_a_directory_keeps_subdirectories_and_empty_tables_and_skips_hidden_files(tmp_path):
    for name, text in {"live/a.TXT": "0\t1\tdog\n", "b.txt": "", ".ipynb_checkpoints/b.txt": "0\t1\tcat\n"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    events = read_events(tmp_path)
    assert events["file"].tolist() == ["b", "live/a"]
    assert events["tag"].fillna("").tolist() == ["", "dog"]


def test_spellings_of_one_tag_are_merged(tmp_path):
    (tmp_path / "a.txt").write_text("0\t1\tDog  bark\n2\t3\tdog bark\n")
    (tmp_path / "b.txt").write_text("0\t1\tdog bark\n")
    assert read_events(tmp_path)["tag"].tolist() == ["dog bark"] * 3


def test_options_name_the_tags(tmp_path):
    (tmp_path / "a.txt").write_text("0\t1\t\n")
    (tmp_path / "b.txt").write_text(format_raven("Species\tCall", (1, 0, 1, "wren\talarm")))
    assert read_events(tmp_path, default_tag="call", tag_column="call")["tag"].tolist() == ["call", "alarm"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\t1\tdog\n2\t1\tdog\n", "line 2: the label ends at 1 s, before"),
        ("0\t1\n", "line 1: the label has no text"),
        ("0\t1:30\tdog\n", "'1:30' is not a time"),
        ("-1\t1\tdog\n", "'-1' is not a time"),
        ("Recorded in the garden.\n", "is not an Audacity label"),
        ("Begin Time (s)\tAnnotation\n1\tdog\n", "needs the columns"),
        (format_raven("Species\tAnnotation", (1, 0, 1, "wren\tfaint")), "Set `tag_column`"),
        (format_raven("Begin File\tTag", (1, 0, 1, "a.wav\tdog"), (2, 70, 71, "b.wav\tdog")), "File Offset"),
        (format_raven("File Offset (s)\tTag", (1, 70, 71, "10\tdog")), "Begin File"),
    ],
)
def test_faulty_tables_are_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "song.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_events(tmp_path)


@given(st.sampled_from(["dog", '"Ave" Maria', '5" gong', "=1+1", "犬", "007", "NA"]), st.integers(0, 10**7))
def test_both_written_formats_read_back(tag, milliseconds):
    events = make_events(("live/a.wav", tag, milliseconds / 1000, (milliseconds + 1500) / 1000))
    with tempfile.TemporaryDirectory() as directory:
        audacity_path, raven_path = write_events(events.assign(probability=0.9), directory)
        pd.testing.assert_frame_equal(read_events(directory), events)
        pd.testing.assert_frame_equal(read_events(audacity_path), read_events(raven_path))


def test_written_tables_have_the_layout_of_each_program(tmp_path):
    events = make_events(("a.wav", "two\tlines\nhere", 1, 2.5), ("b.wav", None, np.nan, np.nan))
    paths = write_events(events.assign(probability=0.9), tmp_path)
    header = f"{RAVEN_HEADER}\tAnnotation\tProbability\n"
    assert {path.name: path.read_text() for path in paths} == {
        "a.wav.txt": "1.000000\t2.500000\ttwo lines here\n",
        "a.wav.Table.1.selections.txt": header
        + "1\tSpectrogram 1\t1\t1.000000\t2.500000\t0\t8000\ttwo lines here\t0.9000\n",
        "b.wav.txt": "",
        "b.wav.Table.1.selections.txt": header,
    }


@pytest.mark.parametrize("prefix", ["/recordings/", "../../"])
def test_tables_stay_inside_the_output_directory(tmp_path, prefix):
    events = make_events((f"{prefix}x/a.wav", "dog", 0, 1), (f"{prefix}y/a.wav", "dog", 0, 1))
    assert write_events(events, tmp_path)[::2] == [tmp_path / "x/a.wav.txt", tmp_path / "y/a.wav.txt"]


def test_existing_tables_are_not_replaced_by_default(tmp_path):
    (tmp_path / "b.wav.txt").write_text("corrected")
    with pytest.raises(InputError, match="would be replaced"):
        write_events(make_events(("a.wav", "dog", 0, 1), ("b.wav", "dog", 0, 1)), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["corrected"]


def test_windows_are_positive_negative_or_unknown_by_overlap(tmp_path):
    write_silence(tmp_path / "a.wav", 7.5)
    write_silence(tmp_path / "b.wav", 1)
    events = make_events(("a", "song", 0, 3.2), ("a.wav", "click", 5.5, 5.5), ("b", None, np.nan, np.nan))
    labels = make_window_labels(events, tmp_path)
    assert labels.index[-2:].tolist() == [("a.wav", 6, 7.5), ("b.wav", 0, 1)]
    np.testing.assert_array_equal(labels["song"], [1, 1, 1, np.nan, 0, 0, 0, 0])
    np.testing.assert_array_equal(labels["click"], [0, 0, 0, 0, 1, 1, 0, 0])


def test_a_label_past_the_end_of_its_recording_is_refused(tmp_path):
    write_silence(tmp_path / "a.wav", 1)
    with pytest.raises(InputError, match=r"starts at 1500 s, but the recording lasts 1\.0 s"):
        make_window_labels(make_events(("a", "dog", 1500, 2000)), tmp_path)
