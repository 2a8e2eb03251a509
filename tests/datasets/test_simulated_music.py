import numpy as np
from earmark.audio.decode import read_audio
from earmark.datasets.simulated_music import CLIP_SECONDS, PREVALENCE, SAMPLE_RATE, write_music
from scipy.stats import spearmanr


def test_a_seed_gives_the_same_tunes(tmp_path):
    first, second = (write_music(tmp_path / name, 2, seed=3) for name in "ab")
    assert first.equals(second) and list(first) == list(PREVALENCE)
    assert (tmp_path / "a/tune002.wav").read_bytes() == (tmp_path / "b/tune002.wav").read_bytes()


def test_tunes_do_not_clip_and_their_tags_are_in_the_sound(tmp_path):
    strengths = write_music(tmp_path, 30, seed=0)
    tunes = np.array([read_audio(tmp_path / f"{item}.wav", SAMPLE_RATE) for item in strengths.index])
    assert tunes.shape[1] == CLIP_SECONDS * SAMPLE_RATE and np.abs(tunes).max() < 0.9
    power = np.abs(np.fft.rfft(tunes)) ** 2
    frequencies = np.fft.rfftfreq(tunes.shape[1], 1 / SAMPLE_RATE)
    shares = power / power.sum(axis=1, keepdims=True)
    assert spearmanr(shares[:, frequencies < 125].sum(axis=1), strengths["bass"])[0] > 0.5
    assert spearmanr(shares @ np.log(frequencies + 1), strengths["high"])[0] > 0.5
