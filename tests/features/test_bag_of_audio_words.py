import librosa
import numpy as np
import pytest
import soundfile
from earmark import InputError
from earmark.audio.decode import read_audio
from earmark.features import learning
from earmark.features.estimator import BagOfAudioWords
from earmark.features.kmeans import find_nearest_centroids, fit_kmeans
from earmark.features.mfcc import compute_delta
from earmark.features.spectrogram import get_mel_filters
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline


def write_clip(path, samples, rate=44100):
    soundfile.write(path, samples, rate, "FLOAT")
    return path


def make_noise(count, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, count).astype(np.float32)


@pytest.fixture
def clips(tmp_path):
    tones = [0.3 * np.sin(2 * np.pi * frequency * np.arange(22050) / 44100) for frequency in (220, 220, 3000, 3000)]
    return [
        write_clip(tmp_path / f"{seed}.wav", tone + make_noise(22050, seed) / 100) for seed, tone in enumerate(tones)
    ]


def test_frames_equal_librosas_across_the_decoders_blocks(tmp_path):
    samples = make_noise(300_000) * np.linspace(0.1, 1, 300_000, dtype=np.float32)
    power = np.abs(librosa.stft(samples, n_fft=1024, hop_length=512, pad_mode="constant")) ** 2
    bands = librosa.filters.mel(sr=44100, n_fft=1024, n_mels=40, htk=True, norm=1) @ power / (3 / 8 * 1024)
    mfcc = librosa.feature.mfcc(S=librosa.power_to_db(bands, top_db=None), n_mfcc=13)
    first = librosa.feature.delta(mfcc, width=5, mode="nearest")
    expected = np.vstack([mfcc, first, librosa.feature.delta(first, width=5, mode="nearest")]).T
    np.testing.assert_allclose(
        BagOfAudioWords.compute_frames(write_clip(tmp_path / "a.wav", samples)), expected, atol=0.01
    )


@pytest.mark.parametrize("rate", [8000, 16000, 20000, 22050, 96000])
def test_any_rate_gives_the_frames_of_its_copy_at_44100(tmp_path, rate):
    path = write_clip(tmp_path / "a.wav", make_noise(3 * rate) * np.hanning(3 * rate), rate)
    copy = write_clip(tmp_path / "copy.wav", read_audio(path, 44100))
    np.testing.assert_allclose(
        BagOfAudioWords.compute_frames(path), BagOfAudioWords.compute_frames(copy), atol=0.25
    )  # 0.04 dB per band


def test_a_ramp_has_a_constant_slope():
    np.testing.assert_allclose(compute_delta(3 * np.arange(9.0))[2:-2], 3)


def test_no_band_is_empty_when_bins_are_few():
    np.testing.assert_allclose(get_mel_filters(8000, 64, 40).sum(axis=0), 1, rtol=1e-5)


@pytest.mark.parametrize("count", [1, 511, 512, 617, 1024])
@pytest.mark.parametrize("level", [0, 1])
def test_the_shortest_clips_and_silence_have_finite_frames(tmp_path, count, level):
    frames = BagOfAudioWords.compute_frames(write_clip(tmp_path / "a.wav", level * make_noise(count)))
    assert frames.shape == (1 + count // 512, 39) and np.isfinite(frames).all()


def test_histograms_sum_to_one_and_tell_sounds_apart(clips):
    bag = BagOfAudioWords(8, 100)
    x = bag.fit_transform(clips)
    np.testing.assert_allclose(x.sum(axis=1), 1, rtol=1e-6)
    np.testing.assert_array_equal(bag.transform(clips), x)
    distances = cdist(x, x) + 9 * np.eye(4)
    assert distances.argmin(axis=1).tolist() == [1, 0, 3, 2]


def test_the_seed_fixes_the_codebook(clips):
    first, again, other = (BagOfAudioWords(8, seed=seed, cache=False).fit(clips).codewords_ for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_clips_that_do_not_fit_in_memory_are_read_again(clips, monkeypatch):
    expected = BagOfAudioWords(8, 20, cache=False).fit_transform(clips)
    monkeypatch.setattr(learning, "MAX_FRAMES_IN_MEMORY", 100)
    np.testing.assert_array_equal(BagOfAudioWords(8, 20, cache=False).fit_transform(clips), expected)


def test_silence_alone_makes_one_codeword(tmp_path):
    bag = BagOfAudioWords()
    x = bag.fit_transform([write_clip(tmp_path / "a.wav", np.zeros(5000))] * 2)
    assert x.tolist() == [[1], [1]]
    assert bag.transform((make_noise(5000), 44100)).tolist() == [[1]]


@given(st.integers(1, 600), st.integers(1, 20), st.integers(0, 99))
def test_nearest_is_the_smallest_distance(count, cluster_count, seed):
    points, centroids = np.split(np.random.default_rng(seed).normal(size=(count + cluster_count, 5)), [count])
    np.testing.assert_array_equal(find_nearest_centroids(points, centroids), cdist(points, centroids).argmin(axis=1))


def test_kmeans_is_nearly_as_good_as_scikit_learns():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(20_000, 8)) * np.linspace(0.5, 2, 8)
    error = cdist(points, fit_kmeans(points, 32, rng), "sqeuclidean").min(axis=1).sum()
    assert error < 1.03 * KMeans(32, n_init=1, random_state=0).fit(points).inertia_


def test_it_is_a_step_of_a_pipeline(clips):
    pipeline = clone(make_pipeline(BagOfAudioWords(8), LogisticRegression())).fit(clips, ["low", "low", "high", "high"])
    assert pipeline.predict(clips[0].parent).tolist() == ["low", "low", "high", "high"]


def test_bad_arguments_are_refused(clips):
    with pytest.raises(InputError, match="codewords"):
        BagOfAudioWords(0).fit(clips)
    with pytest.raises(InputError, match=r"\(samples, sample_rate\)"):
        BagOfAudioWords().fit(np.zeros((2, 8000)))
