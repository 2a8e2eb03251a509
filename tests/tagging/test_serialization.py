"""Saved taggers."""

import json
import wave
import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path

import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.tagging.schema import RECORD_TYPES
from hypothesis import given
from hypothesis import strategies as st

X = np.random.default_rng(0).normal(size=(12, 3))


def fit_tagger(recipe="default", names=("007", "歌, warm")):
    return em.Tagger(recipe, seed=5).fit(X, pd.DataFrame(X[:, :2] > 0, columns=pd.Index(names)))


@pytest.fixture(scope="module")
def saved_path(tmp_path_factory):
    fit_tagger().save(path := tmp_path_factory.mktemp("saved") / "tagger.npz")
    return path


@pytest.mark.parametrize("recipe", ["default", "sscde", "paper"])
@pytest.mark.parametrize("names", [("007", "歌, warm"), (7, 3), [("mood", "sad"), ("genre", "pop")]])
def test_round_trip(recipe, names, tmp_path):
    tagger = fit_tagger(recipe, names)
    tagger.save(tmp_path / "any name")
    loaded = em.Tagger.load(tmp_path / "any name")
    assert (loaded.recipe, loaded.seed) == (recipe, 5) and len(list(tmp_path.iterdir())) == 1
    pd.testing.assert_frame_equal(loaded.predict_proba(X + 0.2), tagger.predict_proba(X + 0.2))
    pd.testing.assert_frame_equal(loaded.predict(X + 0.2), tagger.predict(X + 0.2))
    pd.testing.assert_series_equal(loaded.held_out_metrics, tagger.held_out_metrics)


def test_the_file_keeps_the_form_of_the_labels_and_names_no_clip(tmp_path):
    features = pd.DataFrame(X, [f"private take {row}" for row in range(12)])
    tagger = em.Tagger(seed=np.int64(2)).fit(features, pd.Series(np.where(X[:, 0] > 0, "a", "b"), features.index))
    tagger.save(tmp_path / "tagger.npz")
    loaded = em.Tagger.load(tmp_path / "tagger.npz")
    pd.testing.assert_series_equal(loaded.predict(X), tagger.predict(X))
    assert loaded.get_params() == tagger.get_params() and b"private" not in (tmp_path / "tagger.npz").read_bytes()
    with pytest.raises(em.InputError, match="needs the training clips"):
        loaded.find_label_errors()


def test_the_schema_covers_every_field():
    for cls, attributes in RECORD_TYPES.values():
        assert not is_dataclass(cls) or set(attributes.values()) == {field.name for field in fields(cls)}


def write_sweep_files(directory, pitches, repeats=1):
    """Rising tones over a buzz, which pulse faster as the pitch goes up."""
    time = np.arange(33075) / 22050
    for frequency in pitches:
        tone = np.sin(2 * np.pi * frequency * time * (1 + time / 5)) * np.sin(frequency / 40 * time) ** 2
        with wave.open(str(directory / f"{frequency}.wav"), "wb") as file:
            file.setparams((1, 2, 22050, 0, "NONE", ""))
            file.writeframes((16000 * tone + 2000 * (110 * time % 1)).astype("<i2").tobytes() * repeats)
    return [directory / f"{frequency}.wav" for frequency in pitches]


def load_released_tagger(version, recipe, directory):
    """Never regenerate these archives: users have such files. Their numbers were rounded before saving, to be small."""
    with zipfile.ZipFile(Path(__file__).with_name(f"version_{version}.zip")) as archive:
        archive.extractall(directory)
    return em.Tagger.load(directory / f"{recipe}.npz"), pd.read_csv(directory / f"{recipe}.csv")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("recipe", ["default", "sscde", "paper"])
def test_released_files_give_the_answers_they_gave_when_saved(version, recipe, tmp_path):
    tagger, expected = load_released_tagger(version, recipe, tmp_path)
    clips = np.sin(np.arange(9.0)).reshape(3, 3) if recipe == "sscde" else write_sweep_files(tmp_path, [330, 560, 850])
    # These answers of version 1 hold one processor's rounding noise, which loading now leaves out.
    tolerance = 0.02 if (version, recipe) == (1, "default") else 5e-4
    pd.testing.assert_frame_equal(tagger.predict_proba(clips).reset_index(drop=True), expected, atol=tolerance)
    tagger.save(tmp_path / "saved again.npz")
    pd.testing.assert_frame_equal(
        em.Tagger.load(tmp_path / "saved again.npz").predict_proba(clips), tagger.predict_proba(clips)
    )


@pytest.mark.parametrize("name", ["default", "timed", "self_trained", "sscde", "paper"])
def test_files_of_version_3_give_the_answers_they_gave_when_saved(name, tmp_path):
    tagger, expected = load_released_tagger(3, name, tmp_path)
    if tagger.feature_extractor_ is None:
        actual = tagger.predict_proba(np.r_[X, 3 * X])
    else:
        paths = write_sweep_files(tmp_path, [330, 560, 850], repeats=4)
        actual = tagger.predict_segments(paths) if name == "timed" else tagger.predict_proba(paths)
    pd.testing.assert_frame_equal(actual.reset_index(drop=True), expected, atol=5e-4)


def test_a_tagger_of_version_1_ignores_delays_longer_than_its_training_clips(tmp_path):
    tagger, _ = load_released_tagger(1, "default", tmp_path)
    short = tagger.extract_features(write_sweep_files(tmp_path, [330, 560, 850])).to_numpy()
    assert (past_the_end := (short == 0).all(axis=0)).sum() >= 55
    assert np.array_equal(tagger.model_.compute_scores(short + 0.1 * past_the_end), tagger.model_.compute_scores(short))


def test_the_file_holds_only_numbers(saved_path):
    with np.load(saved_path, allow_pickle=False) as archive:
        assert {archive[name].dtype.kind for name in archive} == {"u", "i", "f"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, arrays: header.update(version=4), "version 4. Upgrade Earmark"),
        (lambda header, arrays: header.update(format="other"), "not a saved tagger"),
        (lambda header, arrays: header["tagger"].update(type="Path"), "not a saved tagger"),
        (lambda header, arrays: header["tagger"]["tags"].pop(), "damaged"),
        (lambda header, arrays: arrays.update({"0": arrays["0"].astype(object)}), "damaged"),
        (lambda header, arrays: arrays.update({"0": arrays["0"] * np.nan}), "damaged"),
    ],
)
def test_altered_files_are_refused(saved_path, change, message, tmp_path):
    with np.load(saved_path) as archive:
        arrays = dict(archive)
    change(header := json.loads(arrays.pop("header").tobytes()), arrays)
    np.savez(tmp_path / "bad.npz", header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    with pytest.raises(em.InputError, match=message):
        em.Tagger.load(tmp_path / "bad.npz")


@given(st.floats(0, 0.999), st.booleans())
def test_a_truncated_or_corrupted_file_is_refused_or_loads_unchanged(saved_path, position, truncate):
    content = bytearray(saved_path.read_bytes())
    content[offset := int(position * len(content))] ^= 0xFF
    saved_path.with_name("damaged").write_bytes(content[:offset] if truncate else content)
    try:
        loaded = em.Tagger.load(saved_path.with_name("damaged"))
    except em.InputError as error:
        assert "damaged" in str(error)
    else:
        assert not truncate and loaded.predict_proba(X).equals(em.Tagger.load(saved_path).predict_proba(X))


def test_other_files_and_paths_are_refused(saved_path, tmp_path):
    np.save(tmp_path / "array.npy", X)
    with zipfile.ZipFile(tmp_path / "zipped.zip", "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.write(saved_path)
    for name, message in [("array.npy", "not a saved"), ("zipped.zip", "not a saved"), ("absent", "no such file")]:
        with pytest.raises(em.InputError, match=message):
            em.Tagger.load(tmp_path / name)
    with pytest.raises(em.InputError, match="cannot be written"):
        fit_tagger().save(tmp_path / "array.npy" / "tagger.npz")
