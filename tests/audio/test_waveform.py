import numpy as np
import pytest
from earmark import InputError
from earmark.audio.excerpts import ExcerptReader
from earmark.audio.waveform import Waveform, make_waveform
from hypothesis import given
from hypothesis import strategies as st


def test_channel_order_and_pcm_types_give_the_same_samples():
    stereo = np.random.default_rng(0).integers(-100, 100, (50, 2)) / 128
    variants = [stereo, stereo.T, stereo.tolist(), (stereo * 2**15).astype("i2"), (stereo * 128 + 128).astype("u1")]
    for samples in variants:
        np.testing.assert_array_equal(make_waveform(samples, 8000.0).samples, stereo.mean(axis=1))


@pytest.mark.parametrize(
    ("samples", "sample_rate", "message"),
    [
        (np.zeros(10), 44.1, "sample_rate is 44.1"),
        (np.zeros(10), np.nan, "sample_rate is nan"),
        (np.zeros(0), 8000, "shape"),
        (np.zeros((100, 800)), 8000, "shape"),
        (np.zeros(10, np.int64), 8000, "dtype int64"),
        (np.array([0, np.nan]), 8000, "NaN"),
    ],
)
def test_a_bad_waveform_is_refused(samples, sample_rate, message):
    with pytest.raises(InputError, match=message):
        make_waveform(samples, sample_rate)


@given(st.integers(1, 300), st.integers(1, 50), st.integers(1, 60), st.integers(1, 60))
def test_windows_are_slices_whatever_the_blocks(sample_count, block_size, window_length, hop_length):
    samples = np.arange(sample_count, dtype=np.float32)
    blocks = [Waveform(block, 100) for block in np.split(samples, range(block_size, sample_count, block_size))]
    reader = ExcerptReader(blocks)
    windows = [window.samples.tolist() for _, window in reader.read_windows(window_length / 100, hop_length / 100)]
    starts = range(0, min(sample_count, max(sample_count - window_length, 0) + hop_length), hop_length)
    assert windows == [samples[start : start + window_length].tolist() for start in starts]
    assert reader.skip_to_end() == sample_count / 100
