"""Whether tags for level and bandwidth are learned, and whether a tag that cannot be learned is withheld.

Usage: python tests/benchmarks/tagging_cues.py
Freesound clips, up to 5 s at 44.1 kHz, of which a random half is altered. 120 train, and 120 of other uploaders test.
"""

from itertools import islice

import earmark as em
import numpy as np
import pandas as pd
from earmark.audio.decode import read_audio
from earmark.evaluation.tagging import make_splits
from earmark.workbook.clips import load_clips
from earmark.workbook.study import load_study
from scipy import signal
from sklearn.metrics import roc_auc_score

RATE = 44_100
CLIP_COUNT = 120
LOW_PASS = signal.cheby2(16, 90, 11_000, fs=RATE, output="sos")


def read_waveforms(paths):
    waveforms = (read_audio(path, RATE, seconds=5) for path in np.random.default_rng(0).permutation(paths))
    return list(islice(filter(np.any, waveforms), CLIP_COUNT))


def measure_tag(name, waveforms, alter):
    rng = np.random.default_rng(0)
    is_altered = np.r_[rng.permutation(CLIP_COUNT), rng.permutation(CLIP_COUNT)] < CLIP_COUNT / 2
    clips = [(alter(each) if altered else each, RATE) for each, altered in zip(waveforms, is_altered, strict=True)]
    tagger = em.Tagger().fit(clips[:CLIP_COUNT], pd.DataFrame({name: is_altered[:CLIP_COUNT]}))
    auc = roc_auc_score(is_altered[CLIP_COUNT:], tagger.predict_proba(clips[CLIP_COUNT:])[name])
    print(f"{name}: AUC {auc:.3f}, assigned to {tagger.predict(clips[CLIP_COUNT:])[name].mean():.0%}", flush=True)


def attenuate(samples):
    return samples * 10 ** (-30 / 20)


def apply_low_pass(samples):
    return signal.sosfilt(LOW_PASS, samples)


if __name__ == "__main__":
    clips = load_clips(load_study("freesound"))
    split = make_splits(clips.source, clips.tags, groups=clips.groups, split_count=5)[-1]
    waveforms = read_waveforms(split.train) + read_waveforms(split.test)
    measure_tag("30 dB quieter", waveforms, attenuate)
    measure_tag("low-passed at 11 kHz", waveforms, apply_low_pass)
    measure_tag("not altered", waveforms, np.copy)
