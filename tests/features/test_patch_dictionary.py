import tracemalloc

import numpy as np
from earmark.audio.waveform import Waveform
from earmark.features.patch_dictionary import FEATURES_PER_VIEW
from earmark.features.patches import SAMPLE_RATE, VIEWS
from earmark.features.rhythm_chroma import compute_chroma_triple_correlation, compute_onset_autocorrelation


def make_pulsed_tone(seconds, gain=0.4):
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    samples = gain * np.sin(2 * np.pi * 500 * time) * np.sin(8 * np.pi * time) ** 2
    return Waveform(samples.astype(np.float32), SAMPLE_RATE)


def test_the_features_ignore_the_level(dictionary):
    loud, quiet = (dictionary.compute_features([make_pulsed_tone(1, gain)]) for gain in (1, 2**-10))
    assert loud.shape == (6741,)
    np.testing.assert_array_equal(loud, quiet)


def test_a_clip_of_one_patch_does_not_vary_over_time(dictionary):
    end = len(VIEWS) * FEATURES_PER_VIEW
    slowest_view_sds = slice(end - FEATURES_PER_VIEW // 2, end)
    short, long = (dictionary.compute_features([make_pulsed_tone(seconds)]) for seconds in (0.1, 1))
    assert not short[slowest_view_sds].any() and long[slowest_view_sds].any()


def test_memory_does_not_grow_with_the_duration(dictionary):
    block = make_pulsed_tone(10)
    peaks = []
    for block_count in (6, 24):
        tracemalloc.start()
        dictionary.compute_features([block] * block_count)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_atom_patches_have_the_shape_of_their_view(dictionary):
    assert dictionary.get_atom_patches()["notes, 0.32 s"].shape == (128, 16, 8)


def test_chroma_triples_tell_major_from_minor_in_any_key_and_tuning():
    semitones = np.arange(-27, 36, 1 / 3)

    def describe_chord(*notes):
        power = np.exp(-(((semitones[:, None] - notes) / 0.3) ** 2)).sum(axis=1) ** 4
        return compute_chroma_triple_correlation(np.tile(power, (60, 1)), 440 * 2 ** (semitones / 12))

    major = describe_chord(0, 4, 7)
    transposed = describe_chord(5.33, 9.33, 12.33)
    minor = describe_chord(0, 3, 7)
    assert np.linalg.norm(transposed - major) < 0.05 * np.linalg.norm(minor - major)


def test_a_slower_pulse_shifts_the_autocorrelation_but_hardly_its_spectrum():
    def describe_pulse(period):
        values = compute_onset_autocorrelation(np.tile(np.exp(-(np.arange(1500)[:, None] % period) / 2), (1, 64)))
        return values[160:200], values[-17:]  # of all registers together

    fast, fast_spectrum = describe_pulse(20)
    slow, slow_spectrum = describe_pulse(30)
    assert fast[5:].argmax() < slow[5:].argmax()
    assert np.corrcoef(fast_spectrum, slow_spectrum)[0, 1] > np.corrcoef(fast[8:], slow[8:])[0, 1] + 0.3
