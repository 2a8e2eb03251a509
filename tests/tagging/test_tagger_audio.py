"""Taggers that are given audio files or waveforms."""

import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.features import extractor
from scipy import signal
from scipy.io import wavfile
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

RATE = 16000


def write_wav(path, samples):
    wavfile.write(path, RATE, (32767 * samples).astype(np.int16))
    return path


def synthesize_tone(frequency, pulsed, seconds=1.0, rate=RATE):
    time = np.arange(round(seconds * rate)) / rate
    return 0.4 * np.sin(2 * np.pi * frequency * time) * (np.sin(8 * np.pi * time) ** 2 if pulsed else 1)


@pytest.fixture(scope="module")
def tags():
    return pd.DataFrame({"pulsed": np.arange(24) % 2, "hiss": np.arange(24) // 2 % 2}, [f"s{n}" for n in range(24)])


@pytest.fixture(scope="module")
def paths(tags, tmp_path_factory):
    directory = tmp_path_factory.mktemp("audio")
    rng = np.random.default_rng(0)
    return [
        write_wav(
            directory / f"{name}.wav", synthesize_tone(rng.uniform(300, 900), pulsed) + hiss * rng.normal(0, 0.1, RATE)
        )
        for name, pulsed, hiss in tags.itertuples()
    ]


@pytest.fixture(scope="module")
def tagger(paths, tags):
    return em.Tagger().fit(paths, tags)


@pytest.mark.parametrize("recipe", ["default", "sscde"])
def test_new_clips_are_tagged(paths, tags, recipe):
    assigned = em.Tagger(recipe).fit(paths[:16], tags[:16]).predict(paths[16:])
    assert (assigned.to_numpy() == tags[16:].to_numpy()).all()
    assert list(assigned.index) == list(map(str, paths[16:]))


@pytest.mark.parametrize("recipe", ["default", "sscde"])
@pytest.mark.parametrize("seconds", [1.9, 5])
def test_short_training_clips_serve_for_longer_ones(paths, tags, recipe, seconds):
    noise = np.random.default_rng(1).normal(0, 0.1, round(seconds * RATE))
    longer = [(synthesize_tone(500, pulsed, seconds) + hiss * noise, RATE) for _, pulsed, hiss in tags[:4].itertuples()]
    probabilities = em.Tagger(recipe).fit(paths, tags).predict_proba(longer)
    assert np.abs(probabilities.to_numpy() - tags[:4].to_numpy()).max() < 0.25


def test_level_and_sample_rate_do_not_affect_other_tags(tagger):
    versions = [(1, RATE), (0.1, RATE), (1, 44100)]
    probabilities = tagger.predict_proba(
        [(gain * synthesize_tone(500, True, rate=rate), rate) for gain, rate in versions]
    )
    assert np.ptp(probabilities, axis=0).max() < 0.02 and probabilities["pulsed"].min() > 0.5


def test_level_and_bandwidth_are_learned_where_they_are_the_tags(tmp_path):
    rng = np.random.default_rng(0)
    tags = pd.DataFrame({"quiet": np.arange(60) % 2, "low-passed": np.arange(60) // 2 % 2})
    low_pass = signal.cheby2(12, 80, 11_000, fs=44_100, output="sos")
    clips = []
    for quiet, low_passed in tags.to_numpy():
        samples = synthesize_tone(rng.uniform(300, 900), False, 0.3, 44_100) + rng.normal(0, 0.02, 13_230)
        samples *= rng.uniform(0.3, 1) * 10 ** (-30 * quiet / 20)
        clips.append((signal.sosfilt(low_pass, samples) if low_passed else samples, 44_100))
    em.Tagger().fit(clips[:40], tags[:40]).save(tmp_path / "tagger.npz")
    tagger = em.Tagger.load(tmp_path / "tagger.npz")
    assert roc_auc_score(tags[40:], tagger.predict_proba(clips[40:]), average=None).min() > 0.98
    assert (tagger.predict(clips[40:]).to_numpy() == tags[40:].to_numpy()).mean() > 0.9


def test_silence_gets_the_frequencies_and_no_tag_unless_it_was_tagged(paths, tags, tagger):
    silence = (np.zeros(RATE), RATE)
    np.testing.assert_allclose(tagger.predict_proba(silence), 0.5)
    assert not tagger.predict(silence).any(axis=None) and tagger.score_novelty(silence).item() == 1
    labels = ["tone"] * 8 + ["silence"] * 4
    assert em.Tagger().fit([*paths[:8], *[silence] * 4], labels).predict(silence).item() == "silence"


@pytest.mark.parametrize("recipe", ["default", "sscde"])
def test_silent_and_very_short_clips_can_be_learned_from(recipe):
    samples = [np.zeros(RATE), np.zeros(3), synthesize_tone(900, False, 0.014), np.ones(1), np.full(RATE, 0.5)]
    clips = [(each, RATE) for each in samples]
    for count in (5, 2):
        tagger = em.Tagger(recipe).fit(clips[:count], pd.DataFrame({"odd": np.arange(count) % 2}))
        assert tagger.predict_proba(clips)["odd"].between(0.01, 0.99).all()


def test_a_directory_or_paths_in_another_order_are_matched_to_the_tags_by_name(paths, tags, tagger):
    expected = tagger.predict_proba(paths)
    pd.testing.assert_frame_equal(em.Tagger().fit(paths[0].parent, tags).predict_proba(paths), expected)
    assert (em.Tagger().fit(sorted(paths), tags).predict(paths).to_numpy() == tags.to_numpy()).all()  # s10 before s2
    assert len(tagger.predict(paths[0].parent)) == 24 and len(tagger.predict(paths[0])) == 1


def test_a_waveform_gives_the_result_of_its_file(paths, tagger):
    rate, samples = wavfile.read(paths[3])
    np.testing.assert_allclose(tagger.predict_proba((samples, rate)), tagger.predict_proba(paths[3]), atol=1e-4)
    assert em.Tagger().find_similar((samples, rate), paths).index[0] == str(paths[3])


def test_paths_are_cross_validated(paths, tags):
    assert cross_val_score(em.Tagger(), paths, tags["hiss"].to_numpy(), cv=2, scoring="accuracy").min() == 1


def test_new_labels_need_no_new_features(paths, tags, tagger, monkeypatch):
    monkeypatch.delattr(extractor, "encode_clip")
    monkeypatch.delattr(extractor, "learn_patch_dictionary")
    assert em.Tagger().fit(paths, tags.assign(steady=1 - tags["pulsed"])).predict(paths[0])["steady"].item()


def test_the_cache_follows_the_seed_and_can_be_turned_off(paths, tags, tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path))
    uncached = em.Tagger(cache=False).fit(paths[:4], tags[:4]).predict_proba(paths[:4])
    assert not list(tmp_path.iterdir())
    first, second = (em.Tagger(seed=seed).fit(paths[:4], tags[:4]) for seed in (0, 1))
    assert first.predict_proba(paths[:4]).equals(uncached) and list(tmp_path.iterdir())
    assert not np.allclose(first.feature_extractor_.atoms[0], second.feature_extractor_.atoms[0])


def test_all_unreadable_files_are_listed(paths, tmp_path):
    (tmp_path / "text.wav").write_text("not audio")
    with pytest.raises(em.InputError, match=r"(?s)2 of the clips.*text\.wav.*absent\.wav"):
        em.Tagger().fit([*paths[:2], tmp_path / "text.wav", tmp_path / "absent.wav"], [0, 1, 0, 1])
