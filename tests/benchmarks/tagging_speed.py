"""The tuned recipes' time and memory. Every side uses every core.

Usage: python tests/benchmarks/tagging_speed.py [fold] [scale] [hour]
fold: one ESC-50 fold from files with nothing cached, beside librosa and a random forest. Each job runs twice.
scale: simulated features, 200 tags, a tenth of the clips tagged; train, then tag all the clips.
hour: tag one hour of simulated stereo sound, which is summarized whole and then scanned in windows of 2 s.
"""

import resource
import sys
import tempfile
import time
import wave
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import earmark as em
import numpy as np
import pandas as pd
from earmark.evaluation.tagging.metrics import compute_best_f
from joblib import Parallel, delayed


def compute_mfcc_statistics(path):
    """The 39 values per frame that the paper uses, but at the file's own rate, which spares librosa the resampling."""
    import librosa

    samples, rate = librosa.load(path, sr=None)
    mfcc = librosa.feature.mfcc(y=samples, sr=rate, n_mfcc=13, n_fft=512, hop_length=256, n_mels=40)
    first = librosa.feature.delta(mfcc, width=5, mode="nearest")
    frames = np.vstack([mfcc, first, librosa.feature.delta(first, width=5, mode="nearest")])
    return np.r_[frames.mean(axis=1), frames.std(axis=1)]


def predict_with_forest(split):
    from sklearn.ensemble import RandomForestClassifier

    x = Parallel(n_jobs=-1, batch_size=32)(delayed(compute_mfcc_statistics)(path) for path in split.train + split.test)
    model = RandomForestClassifier(500, n_jobs=-1, random_state=0).fit(
        x[: len(split.train)], split.tags.to_numpy().argmax(axis=1)
    )
    return model.predict(x[len(split.train) :])


def predict_with_default(split):
    tagger = em.Tagger(cache=False).fit(split.train, split.tags.to_numpy(), split.groups)
    return tagger.predict_proba(split.test).to_numpy().argmax(axis=1)


def time_fold():
    from earmark.evaluation.tagging.splits import make_splits
    from earmark.workbook.clips import load_clips
    from earmark.workbook.study import load_study

    clips = load_clips(load_study("esc50"))
    split = make_splits(clips.source, clips.tags, groups=clips.groups, folds=clips.folds, split_count=1)[0]
    seconds = {}
    for job in (predict_with_default, predict_with_forest):
        times = []
        for _ in range(2):
            start = time.perf_counter()
            accuracy = np.mean(job(split) == split.truth.to_numpy().argmax(axis=1))
            times.append(time.perf_counter() - start)
        seconds[job] = times[1]
        print(f"{job.__name__:<22}{times[1]:5.1f} s (cold {times[0]:.1f} s), accuracy {accuracy:.3f}", flush=True)
    print(f"The default recipe takes {seconds[predict_with_default] / seconds[predict_with_forest]:.2f} times as long")


def train_and_tag(recipe, count):
    rng = np.random.default_rng(0)
    latent = rng.standard_normal((count, 20), np.float32)
    x = np.tanh(latent @ rng.standard_normal((20, 512), np.float32) / 3) + rng.standard_normal((count, 512), np.float32)
    truth = latent @ rng.standard_normal((20, 200), np.float32) > 7
    tags = pd.DataFrame(truth[: count // 10], dtype=float).reindex(range(count))
    tagger = em.Tagger(recipe)
    start = time.perf_counter()
    probabilities = tagger.fit(x, tags).predict_proba(x)
    seconds = time.perf_counter() - start
    best = compute_best_f(truth[-2000:], probabilities[-2000:])
    return f"{recipe:<8}{count:>8,} clips {seconds:6.1f} s, best F on untagged clips {best:.3f}"


def tag_an_hour():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory) / f"{seconds}.wav" for seconds in (5, 6, 3600)]
        for path in paths:
            with wave.open(str(path), "wb") as file:
                file.setparams((2, 2, 44100, 0, "NONE", ""))
                for _ in range(int(path.stem)):
                    file.writeframesraw(rng.integers(-9000, 9000, 88200, "<i2").tobytes())
        tagger = em.Tagger(cache=False).fit(paths[:2], pd.DataFrame({"tag": [0, 1]}))
        start = time.perf_counter()
        tagger.predict_proba(paths[2])
        return f"One hour of stereo at 44.1 kHz: {time.perf_counter() - start:.1f} s"


def run_with_peak_memory(job, *arguments):
    line = job(*arguments)
    unit = 1 if sys.platform == "darwin" else 1024
    return f"{line}, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9:.2f} GB"


def run_in_new_process(*job):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        print(pool.submit(run_with_peak_memory, *job).result(), flush=True)


if __name__ == "__main__":
    selected = sys.argv[1:] or ["fold", "scale", "hour"]
    if "hour" in selected:
        run_in_new_process(tag_an_hour)
    if "scale" in selected:
        for recipe in ("default", "sscde"):
            for count in (10_000, 100_000):
                run_in_new_process(train_and_tag, recipe, count)
    if "fold" in selected:
        time_fold()
