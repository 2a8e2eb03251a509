"""Audio files to the paper's histograms, beside librosa with faiss or scikit-learn. Every side uses every core.

Usage: python tests/benchmarks/histogram_speed.py time|error [STUDY]      (faiss comes with the extra `peers`)
The study is esc50 unless named. Nothing is cached. The jobs take turns for two rounds; the first gives the cold time.
A peer that takes 2.5 times as long as the best one sits out the second.
"""

import sys
import time
import warnings
from functools import partial

import faiss
import librosa
import numpy as np
from earmark.features.estimator import BagOfAudioWords
from earmark.features.kmeans import find_nearest_centroids
from earmark.features.learning import learn_codebook
from earmark.workbook.clips import load_clips
from earmark.workbook.study import load_study
from joblib import Parallel, delayed
from joblib.externals.loky import get_reusable_executor
from sklearn.cluster import MiniBatchKMeans

CODEWORD_COUNT = 1024


def compute_librosa_frames(path):
    warnings.filterwarnings("ignore", "n_fft=")  # clips shorter than a frame
    samples, rate = librosa.load(path, sr=44100)
    mfcc = librosa.feature.mfcc(y=samples, sr=rate, n_mfcc=13, n_fft=1024, hop_length=512, n_mels=40)
    first = librosa.feature.delta(mfcc, width=5, mode="nearest")
    return np.vstack([mfcc, first, librosa.feature.delta(first, width=5, mode="nearest")]).T


def sample_frames(clips):
    rng = np.random.default_rng(0)
    return np.concatenate([rng.choice(frames, 500, replace=len(frames) < 500) for frames in clips])


def fit_faiss(pool, iteration_count):
    model = faiss.Kmeans(pool.shape[1], CODEWORD_COUNT, niter=iteration_count, seed=0, min_points_per_centroid=1)
    model.train(pool)
    return model.centroids, lambda frames: model.index.search(frames, 1)[1][:, 0]


def fit_minibatch(pool):
    model = MiniBatchKMeans(CODEWORD_COUNT, batch_size=4096, random_state=0).fit(pool)
    return model.cluster_centers_, model.predict


PEERS = {
    "faiss, its default 25 rounds": partial(fit_faiss, iteration_count=25),
    "faiss, 10 rounds": partial(fit_faiss, iteration_count=10),
    "MiniBatchKMeans": fit_minibatch,
}


def compute_peer_histograms(paths, fit_clusters):
    clips = Parallel(n_jobs=-1, batch_size=32)(delayed(compute_librosa_frames)(path) for path in paths)
    pool = sample_frames(clips)
    mean, sd = pool.mean(axis=0, dtype=float).astype("f4"), pool.std(axis=0, dtype=float).astype("f4")
    labels = fit_clusters((pool - mean) / sd)[1]((np.concatenate(clips) - mean) / sd)
    parts = np.split(labels, np.cumsum([len(frames) for frames in clips])[:-1])
    return np.array([np.bincount(part, minlength=CODEWORD_COUNT) / len(part) for part in parts])


def time_job(job, cold):
    if cold:
        get_reusable_executor().shutdown()  # so that no job inherits running workers
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def compare_times(paths):
    jobs = {"earmark": partial(learn_codebook, paths)}
    jobs |= {
        f"librosa + {name}": partial(compute_peer_histograms, paths, fit_clusters)
        for name, fit_clusters in PEERS.items()
    }
    for round_name in ("cold", "warm"):
        times = {}
        for name, job in jobs.items():
            times[name] = time_job(job, round_name == "cold")
            print(f"{round_name} {name:<40}{times[name]:6.1f} s{times[name] / times['earmark']:7.2f} x", flush=True)
        best_peer = min(list(times.values())[1:])
        jobs = {name: job for name, job in jobs.items() if name == "earmark" or times[name] < 2.5 * best_peer}


def compare_quantization_errors(paths):
    """The mean squared distance to the nearest codeword. All cluster the same frames, so the units are the same."""
    codebook = learn_codebook(paths)[0]
    clips = [(BagOfAudioWords.compute_frames(path) - codebook.mean) / codebook.scale for path in paths]
    frames, pool = np.concatenate(clips), sample_frames(clips)

    def compute_error(codewords):
        return np.square(frames - codewords[find_nearest_centroids(frames, codewords)]).sum(axis=1).mean(dtype=float)

    own_error = compute_error(codebook.codewords)
    for name, fit_clusters in PEERS.items():
        peer_error = compute_error(fit_clusters(pool)[0])
        print(
            f"error {own_error:.3f}, against {peer_error:.3f} for {name}: {own_error / peer_error - 1:+.1%}", flush=True
        )


def main(part, study="esc50"):
    paths = load_clips(load_study(study)).paths
    print(f"{study}: {len(paths):,} files to histograms of {CODEWORD_COUNT:,} codewords")
    {"time": compare_times, "error": compare_quantization_errors}[part](paths)


if __name__ == "__main__":
    main(*sys.argv[1:])
