"""What notebooks 10, 12, 16 and 17 write. Their cells run in this process, which saves starting a kernel for each."""

import shutil

import nbformat
import numpy as np
import pandas as pd
import pytest
from earmark import Tagger, read_events
from earmark.audio.decode import read_audio
from earmark.evaluation.tagging import evaluate_tagger
from earmark.utils.paths import get_shipped_directory
from earmark.workbook.batches import read_batch, save_answer
from earmark.workbook.tables import read_table
from scipy.io import wavfile

RATE = 16_000


def run_cells(number, **parameters):
    """Run a notebook's code cells with `parameters`, and return its variables."""
    (path,) = get_shipped_directory("notebooks").glob(f"{number}_*.ipynb")
    variables = {"__name__": "__main__"}
    for cell in nbformat.read(path, 4).cells:
        if cell.cell_type == "code":
            exec(cell.source, variables)
        if "parameters" in cell.metadata.get("tags", []):
            variables |= {name: str(value) for name, value in parameters.items()}
    return variables


def write_wav(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    wavfile.write(path, RATE, (32_767 * samples).astype(np.int16))


def make_sound(kind, rng, seconds=1):
    if kind == "hiss":
        return rng.uniform(-0.3, 0.3, seconds * RATE)
    tone = 0.3 * np.sin(2 * np.pi * rng.uniform(400, 500) * np.arange(seconds * RATE) / RATE)
    return tone + rng.normal(0, 0.003, len(tone))


@pytest.fixture
def study(tmp_path):
    """A study of 12 tones and 12 hisses that has no tags."""
    rng = np.random.default_rng(0)
    for number in range(24):
        kind = ("tone", "hiss")[number % 2]
        write_wav(tmp_path / f"audio/{kind}{number:02d}.wav", make_sound(kind, rng))
    (tmp_path / "own.yml").write_text("audio: audio\n")
    return tmp_path / "own.yml"


def read_predictions(directory):
    return read_table(directory / "predicted_tags.csv").set_index(["item", "tag"])


def test_notebook_10_reports_the_saved_tagger_and_12_follows_changed_tags(tmp_path):
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["x", "y", "z"]).rename_axis("item")
    features.to_csv(tmp_path / "features.csv")
    tags = (features[:50][["x", "y"]] > 0).astype(int)
    tags.to_csv(tmp_path / "tags.csv")
    (tmp_path / "own.yml").write_text("features: features.csv\ntags: tags.csv\nsplits: 1\ntagged_share: 0.1\n")
    parameters = {"study": tmp_path / "own.yml", "out": tmp_path / "out"}

    run = run_cells("10", **parameters)["run"]
    table = read_table(tmp_path / "out/saved_tagger_metrics.csv")
    assert table.columns.tolist() == ["method", "measure", "value", "tagged_clips"]
    assert set(table["tagged_clips"]) == {50}
    values = table.set_index(["method", "measure"])["value"]
    expected = evaluate_tagger(run.make_splits(), Tagger()).compute_pooled_prf()
    assert values["saved tagger"][["precision", "recall", "F"]].tolist() == pytest.approx(expected)
    assert values["tag frequency", "AUC"] == 0.5

    tags.assign(x=1 - tags["x"]).to_csv(tmp_path / "tags.csv")
    run_cells("12", **parameters)
    probabilities = read_predictions(tmp_path / "out")["probability"].unstack()
    assert np.corrcoef(probabilities["x"], features["x"][50:])[0, 1] < -0.7
    assert np.corrcoef(probabilities["y"], features["y"][50:])[0, 1] > 0.7


def test_notebook_12_applies_a_saved_tagger_to_a_study_without_tags(study, tmp_path):
    paths = sorted((tmp_path / "audio").iterdir())
    tagger = Tagger().fit(paths, [path.name[:4] for path in paths])
    tagger.save(tmp_path / "saved.npz")
    write_wav(tmp_path / "audio/=silence.wav", np.zeros(RATE))
    (tmp_path / "audio/live").mkdir()
    shutil.move(paths[0], tmp_path / "audio/live/歌 $1$.wav")

    run_cells("12", study=study, out=tmp_path / "out", tagger=tmp_path / "saved.npz")
    table = read_predictions(tmp_path / "out")
    assert len(table) == 2 * 25
    assert table.loc["live/歌 $1$.wav", "assigned"].to_dict() == {"hiss": True, "tone": False}
    # Silence reaches a threshold, since two probabilities sum to 1, but Tagger.predict rejects it as unfamiliar.
    assert (table.loc["=silence.wav", "probability"] >= tagger.thresholds.min()).any()
    assert not table.loc["=silence.wav", "assigned"].any()


def test_notebook_16_goes_from_no_labels_to_label_errors_and_never_changes_a_batch(study, tmp_path):
    parameters = {"study": study, "out": tmp_path / "out", "batch_size": 12}
    first = run_cells("16", **parameters)["batch"]
    items = read_batch(first)["item"].tolist()
    assert {item[:4] for item in items} == {"tone", "hiss"}

    for item in items[:-1]:
        save_answer(first, item, [item[:4]])
    content = first.read_bytes()
    variables = run_cells("16", **parameters)
    assert (variables["batch"], variables["unread_count"]) == (first, 11)
    assert read_table(tmp_path / "out/suggested_clips.csv")["item"].tolist() == items[-1:]
    assert first.read_bytes() == content

    save_answer(first, items[-1], ["hiss" if items[-1].startswith("tone") else "tone"])
    content = first.read_bytes()
    study.write_text(f"audio: audio\ntags: {variables['batches'].study_entry}\n")
    second = run_cells("16", **parameters)["batch"]
    assert first.read_bytes() == content
    assert sorted([*items, *read_batch(second)["item"]]) == sorted(path.name for path in (tmp_path / "audio").iterdir())
    assert read_table(tmp_path / "out/label_errors.csv")["item"][0] == items[-1]


def test_notebook_17_learns_from_timed_labels_and_writes_events(tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "labels").mkdir()
    for number, start in enumerate([2, 5, 3, 6, 4]):
        samples = rng.normal(0, 0.003, 14 * RATE)
        samples[start * RATE : (start + 4) * RATE] = make_sound("tone", rng, 4)
        write_wav(tmp_path / ("new" if number == 4 else "audio") / f"take{number}.wav", samples)
        if number < 4:
            (tmp_path / f"labels/take{number}.txt").write_text(f"{start}\t{start + 4}\ttone\n")
    write_wav(tmp_path / "new/quiet.wav", read_audio(tmp_path / "audio/take3.wav", RATE, seconds=5))
    (tmp_path / "own.yml").write_text("audio: audio\nevent_labels: labels\nnew_audio: new\n")

    run_cells("17", study=tmp_path / "own.yml", out=tmp_path / "out")
    for events in (read_table(tmp_path / "out/events.csv"), read_events(tmp_path / "out/events").dropna()):
        assert events[["file", "tag"]].to_numpy().tolist() == [["take4.wav", "tone"]]
        assert events[["start_time", "end_time"]].iloc[0].tolist() == pytest.approx([4, 8], abs=1)
    assert not (tmp_path / "out/events/quiet.wav.txt").read_text()
