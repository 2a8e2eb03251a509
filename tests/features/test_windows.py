import tracemalloc

import numpy as np
import pytest
import soundfile
from earmark import InputError
from earmark.audio.waveform import Waveform, make_waveform
from earmark.features import windows
from earmark.features.audio_features import AudioFeatures
from earmark.features.extractor import Extractor
from earmark.features.windows import extract_windows

SAMPLE_RATE = 22050


@pytest.fixture(scope="module")
def recording():
    """7.5 s of noise whose power grows from 0 to 1."""
    sample_count = int(7.5 * SAMPLE_RATE)
    signs = np.random.default_rng(0).choice([-1, 1], sample_count)
    return make_waveform(signs * np.sqrt(np.linspace(0, 1, sample_count)), SAMPLE_RATE)


def encode_slices(dictionary, recording, intervals):
    slices = [recording.samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)] for start, end in intervals]
    return Extractor(cache=False).extract_features(dictionary, [Waveform(each, SAMPLE_RATE) for each in slices])


def test_a_window_has_the_features_of_its_excerpt(dictionary, recording, monkeypatch):
    monkeypatch.setattr(windows, "MAX_BATCH_SIZE", 3)
    batches = list(extract_windows(dictionary, recording, 2, 1))
    intervals = np.concatenate([np.c_[batch.start_times, batch.end_times] for batch in batches])
    assert intervals.tolist() == [[0, 2], [1, 3], [2, 4], [3, 5], [4, 6], [5, 7], [6, 7.5]]
    features = AudioFeatures.concatenate([batch.features for batch in batches])
    expected = encode_slices(dictionary, recording, intervals)
    np.testing.assert_array_equal(features.x, expected.x)
    np.testing.assert_array_equal(features.cues["spectrum"], expected.cues["spectrum"])


@pytest.mark.parametrize("hop_seconds", [1, 5])
def test_the_power_envelope_covers_the_recording(dictionary, recording, hop_seconds):
    power = np.concatenate([batch.power for batch in extract_windows(dictionary, recording, 0.5, hop_seconds)])
    np.testing.assert_allclose(power, (np.arange(150) + 0.5) / 150, atol=1e-4)


def test_intervals_keep_their_order(dictionary, recording):
    intervals = np.array([[5, 9], [0, 6.5], [1, 1.25]])
    features = Extractor().extract_intervals(dictionary, recording, *intervals.T)
    np.testing.assert_array_equal(features.x, encode_slices(dictionary, recording, intervals).x)


def test_bad_times_are_refused(dictionary, recording):
    with pytest.raises(InputError, match=r"start_time 80, but the recording lasts 7\.5 s"):
        Extractor().extract_intervals(dictionary, recording, [80, 0], [81, 1])
    with pytest.raises(InputError, match="start_time < end_time"):
        Extractor().extract_intervals(dictionary, recording, [2], [1])
    with pytest.raises(InputError, match="hop_seconds"):
        next(extract_windows(dictionary, recording, 2, 0))


def test_a_long_file_is_read_in_little_memory(dictionary, tmp_path):
    sample_count = 1800 * 8000
    soundfile.write(tmp_path / "a.wav", np.zeros(sample_count, np.int16), 8000)
    tracemalloc.start()
    (batch,) = extract_windows(dictionary, tmp_path / "a.wav", 1, 600)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert batch.start_times.tolist() == [0, 600, 1200]
    assert peak < 4 * sample_count * 0.6  # most of it is the allocation that tunes malloc
