import numpy as np
import pytest
from earmark.audio.waveform import Waveform
from earmark.features.cues import CueMeter

BANDWIDTH_COLUMN = 19  # at -60 dB


def measure_cues(samples, sample_rate=44100, block_count=1):
    meter = CueMeter()
    blocks = [Waveform(block, sample_rate) for block in np.array_split(samples.astype(np.float32), block_count)]
    assert list(meter.observe_blocks(blocks)) == blocks
    return meter.compute_cues()


def make_noise(cutoff, sample_rate=44100):
    """One second, so that a bin is 1 Hz."""
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(0, 0.1, sample_rate))
    return np.fft.irfft(spectrum[:cutoff], sample_rate)


def test_a_full_scale_sine_has_a_peak_of_0_and_an_rms_of_minus_3_db():
    samples = np.r_[np.sin(np.arange(44100.0)), np.zeros(44100)]
    assert measure_cues(samples)["level"] == pytest.approx([0] + [-3.01] * 7, abs=0.05)


def test_a_gain_shifts_the_levels_and_leaves_the_spectrum():
    loud, quiet = measure_cues(make_noise(20000)), measure_cues(make_noise(20000) * 10**-1.5)
    np.testing.assert_allclose(loud["level"] - quiet["level"], 30, atol=0.01)
    np.testing.assert_allclose(loud["spectrum"], quiet["spectrum"], atol=0.01)


@pytest.mark.parametrize(("cutoff", "sample_rate"), [(11000, 44100), (11000, 96000), (16000, 48000), (3900, 8000)])
def test_the_bandwidth_is_the_cutoff_in_kilohertz(cutoff, sample_rate):
    spectrum = measure_cues(make_noise(cutoff, sample_rate), sample_rate)["spectrum"]
    assert spectrum[BANDWIDTH_COLUMN] == pytest.approx(cutoff / 1000, abs=0.6)


def test_the_blocks_do_not_matter():
    whole, split = (measure_cues(make_noise(15000), block_count=count) for count in (1, 37))
    for name in whole:
        np.testing.assert_allclose(whole[name], split[name], atol=1e-3)


@pytest.mark.parametrize("samples", [np.zeros(1), np.zeros(9000), np.ones(3)])
def test_silence_and_the_shortest_clips_have_finite_cues(samples):
    assert all(np.isfinite(block).all() for block in measure_cues(samples).values())
