"""Windows, events, long clips and timed labels, on synthetic chirps and buzzes."""

import earmark as em
import numpy as np
import pandas as pd
import pytest
from earmark.tagging.context import fit_context_filter
from earmark.tagging.training_set import TrainingSet
from scipy.io import wavfile
from sklearn.metrics import roc_auc_score

RATE = 16_000
KINDS = ["buzz", "chirp", "hiss"]


def synthesize(kind, seconds, rng):
    time = np.arange(round(seconds * RATE)) / RATE
    frequency = rng.uniform(0.9, 1.1)
    if kind == "chirp":
        return 0.3 * np.sin(2 * np.pi * np.cumsum(frequency * (1500 + 1000 * (6 * time % 1))) / RATE)
    return 0.5 * (110 * frequency * time % 1 - 0.5) if kind == "buzz" else rng.normal(0, 0.1, len(time))


def mix_recording(seconds, events, rng, noise_sd=0.001):
    samples = rng.normal(0, noise_sd, seconds * RATE)
    for kind, start_time, end_time in events:
        sound = synthesize(kind, end_time - start_time, rng)
        samples[round(start_time * RATE) :][: len(sound)] += sound
    return samples, RATE


@pytest.fixture(scope="module")
def clips():
    rng = np.random.default_rng(0)
    labels = pd.Series(KINDS * 8)
    events = [[(kind, 0, 2) if row % 2 else (kind, 0.5, 1.5)] for row, kind in enumerate(labels)]
    return [mix_recording(2, each, rng) for each in events], labels


@pytest.fixture(scope="module", params=["classes", "tags"])
def tagger(clips, request):
    waveforms, labels = clips
    table = pd.get_dummies(labels)
    return em.Tagger().fit(waveforms, labels if request.param == "classes" else table[["buzz", "chirp"]])


def test_a_long_clip_is_tagged_by_its_one_short_event(tagger):
    probabilities = tagger.predict_proba(mix_recording(40, [("chirp", 30.5, 31.5)], np.random.default_rng(1)))
    assert probabilities["chirp"].item() > 0.7 and probabilities["buzz"].item() < 0.4


def test_events_have_the_times_of_the_sounds_and_background_has_none(tagger):
    expected = [("chirp", 2.3, 3.1), ("buzz", 8.0, 12.5), ("chirp", 16.2, 17.4)]
    events = tagger.detect_events(mix_recording(20, expected, np.random.default_rng(1)))
    assert list(events) == ["file", "tag", "start_time", "end_time", "probability"]
    assert events["tag"].tolist() == ["chirp", "buzz", "chirp"]
    np.testing.assert_allclose(events[["start_time", "end_time"]], [times for _, *times in expected], atol=0.15)


def test_adjacent_sounds_are_separate_events(tagger):
    events = tagger.detect_events(
        mix_recording(12, [("buzz", 0, 4), ("chirp", 4, 8), ("buzz", 8, 12)], np.random.default_rng(1))
    )
    assert events["tag"].tolist() == ["buzz", "chirp", "buzz"]
    np.testing.assert_allclose(events[["start_time", "end_time"]], [[0, 4], [4, 8], [8, 12]], atol=1.1)


def test_a_steady_sound_is_one_event_and_silence_is_none(tagger):
    events = tagger.detect_events(
        [mix_recording(6, [("buzz", 0, 6)], np.random.default_rng(1)), (np.zeros(RATE), RATE)]
    )
    assert events[["file", "tag", "start_time", "end_time"]].to_numpy().tolist() == [[0, "buzz", 0, 6]]
    assert tagger.detect_events((np.zeros(3 * RATE), RATE)).empty


def test_a_segment_is_that_excerpt_as_a_clip(tagger):
    samples, _ = recording = mix_recording(5, [("chirp", 0, 2), ("buzz", 2, 5)], np.random.default_rng(1))
    segments = tagger.predict_segments(recording, window_seconds=2.0, hop_seconds=1.5)
    assert segments.index.tolist() == [(0, 0, 2), (0, 1.5, 3.5), (0, 3, 5)]
    assert segments.index.names == ["file", "start_time", "end_time"]
    np.testing.assert_allclose(segments[2:], tagger.predict_proba((samples[3 * RATE :], RATE)), atol=0.01)


@pytest.mark.parametrize("recording_count", [1, 5])
def test_timed_labels_train_a_detector(recording_count, tmp_path):
    rng = np.random.default_rng(0)
    seconds = 50 // recording_count
    rows = []
    for number in range(recording_count):
        events = [("chirp", start, start + 3) for start in range(2 + number % 2, seconds, 10)]
        samples, _ = mix_recording(seconds, events, rng, noise_sd=0.05)
        wavfile.write(tmp_path / f"take {number}.wav", RATE, samples.astype(np.float32))
        rows += [(f"take {number}", *event) for event in events]
    tagger = em.Tagger().fit(tmp_path, pd.DataFrame(rows, columns=["file", "tag", "start_time", "end_time"]))
    events = tagger.detect_events(mix_recording(16, [("chirp", 7, 12)], rng, noise_sd=0.05))
    np.testing.assert_allclose(events[["start_time", "end_time"]], [[7, 12]], atol=1.2)
    assert tagger.held_out_metrics["F"] > 0.9


def test_intervals_in_any_order_get_their_own_labels(tmp_path):
    rng = np.random.default_rng(0)
    events = [(KINDS[second % 3], second, second + 1) for second in range(12)]
    for name in ("a", "b"):
        wavfile.write(tmp_path / f"{name}.wav", RATE, mix_recording(12, events, rng)[0].astype(np.float32))
    labels = pd.Series({(name, start, end): kind for name in ("a", "b") for kind, start, end in events})
    tagger = em.Tagger().fit(tmp_path, labels.sample(frac=1, random_state=0), groups=pd.Series({"b": 1, "a": 2}))
    assert tagger.predict([(synthesize(kind, 1, rng), RATE) for kind in KINDS]).tolist() == KINDS
    with pytest.raises(em.InputError, match="0 <= start_time < end_time"):
        em.Tagger().fit(tmp_path, labels.swaplevel(1, 2))


def test_the_context_filter_removes_recording_offsets_and_smooths_long_tags():
    rng = np.random.default_rng(0)
    recordings, times = np.divmod(np.arange(1000), 100)
    y = (times // 25 % 2)[:, None].astype(float)
    scores = 0.3 * (y - 0.5 + rng.normal(size=(1000, 1)) + rng.normal(size=(10, 1))[recordings])
    intervals = pd.DataFrame({"recording": recordings, "start_time": times, "end_time": times + 2})
    context_filter, filtered = fit_context_filter(TrainingSet.from_tags(y, y, groups=recordings), scores, intervals)
    assert roc_auc_score(y, scores) < 0.75 and roc_auc_score(y, filtered) > 0.95
    np.testing.assert_allclose(context_filter.apply(scores[:100], times[:100] + 1.0), filtered[:100])


def test_bad_windows_and_features_are_refused(tagger):
    with pytest.raises(em.InputError, match="hop_seconds is 0"):
        tagger.predict_segments((np.ones(RATE), RATE), hop_seconds=0)
    with pytest.raises(em.InputError, match="need audio"):
        tagger.detect_events(np.ones((2, 3)))
