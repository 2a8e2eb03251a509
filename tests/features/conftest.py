import numpy as np
import pytest
from earmark.audio.waveform import make_waveform
from earmark.features.extractor import Extractor


@pytest.fixture(scope="session")
def dictionary():
    rng = np.random.default_rng(0)
    time = np.arange(16000) / 16000
    clips = [np.sin(frequency * time**2) * rng.uniform(size=16000) for frequency in (2000, 9000)]
    return Extractor(cache=False).fit_encoder([make_waveform(samples, 16000) for samples in clips])
