import shutil

import numpy as np
import pytest
import soundfile
from earmark import InputError
from earmark.audio.waveform import make_waveform
from earmark.features import encoding, learning
from earmark.features.extractor import Extractor
from earmark.utils import cache


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    for seed in range(4):
        soundfile.write(tmp_path / f"{seed}.wav", np.random.default_rng(seed).normal(0, 0.1, (4000, 2)), 22050)
    return sorted(tmp_path.glob("*.wav"))


@pytest.fixture
def decoded_clips(monkeypatch):
    clips = []
    decode_clip = encoding.decode_clip
    for module in (encoding, learning):
        monkeypatch.setattr(module, "decode_clip", lambda clip: clips.append(clip) or decode_clip(clip))
    return clips


def test_waveforms_in_any_order_give_the_features_of_their_files(paths):
    from_files = Extractor().learn_features(paths)[1]
    from_arrays = Extractor().learn_features([make_waveform(*soundfile.read(path)) for path in paths[::-1]])[1][::-1]
    np.testing.assert_array_equal(from_files.x, from_arrays.x)
    np.testing.assert_array_equal(from_files.cues["level"], from_arrays.cues["level"])
    np.testing.assert_allclose(from_arrays.durations, 4000 / 22050)


def test_only_an_added_file_is_decoded(paths, decoded_clips, monkeypatch):
    monkeypatch.setattr(learning, "MAX_DICTIONARY_CLIPS", 2)
    *old_paths, new_path = sorted(paths, key=cache.compute_checksum)
    Extractor().learn(old_paths)
    decoded_clips.clear()
    x = Extractor().learn([new_path, *old_paths])[1]
    assert decoded_clips == [new_path]
    np.testing.assert_array_equal(x, Extractor(cache=False).learn([new_path, *old_paths])[1])


def test_the_cache_follows_the_content_and_not_the_name(paths, decoded_clips, dictionary):
    x = Extractor().encode(dictionary, paths[:2])
    shutil.copy2(paths[1], paths[0])
    np.testing.assert_array_equal(Extractor().encode(dictionary, paths[:1]), x[1:])
    assert len(decoded_clips) == 2


def test_the_cache_follows_the_sample_rate_and_the_seed(paths, dictionary):
    samples = soundfile.read(paths[0])[0]
    slow, fast = (Extractor().encode(dictionary, [make_waveform(samples, rate)]) for rate in (8000, 16000))
    assert not np.allclose(slow, fast)
    assert not np.allclose(Extractor(seed=0).learn(paths[:1])[1], Extractor(seed=1).learn(paths[:1])[1])


def test_the_cache_can_be_turned_off_and_trimmed(paths, decoded_clips, dictionary, monkeypatch, tmp_path):
    Extractor(cache=False).encode(dictionary, paths)
    assert not (tmp_path / "cache").exists()
    Extractor().encode(dictionary, paths)
    monkeypatch.setattr(cache, "MAX_CACHE_SIZE", 1)
    cache.trim_cache()
    Extractor().encode(dictionary, paths)
    assert len(decoded_clips) == 3 * len(paths)


@pytest.mark.parametrize("extractor", [Extractor(), Extractor(cache=False), Extractor(histograms=True)])
def test_all_unusable_files_are_listed(paths, extractor, tmp_path):
    (tmp_path / "text.wav").write_text("not audio")
    with pytest.raises(InputError, match=r"(?s)2 of the clips.*text\.wav.*absent\.wav"):
        extractor.learn([*paths, tmp_path / "text.wav", tmp_path / "absent.wav"])
