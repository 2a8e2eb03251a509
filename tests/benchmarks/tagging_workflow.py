"""A tagging project on real data: choosing labels, finding wrong ones, events, search by example and encoders.

Usage: python tests/benchmarks/tagging_workflow.py [ROW[:ARGUMENT] ...]
Rows: suggestions:STUDY label_errors vocals events similarity encoder:NAME event_time cache_time. The default is all.
Whatever is learned or chosen sees training clips only. `label_errors` needs cleanlab and `encoder` the extra
"pretrained". The two timings need an idle machine.
"""

import os
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import earmark as em
import numpy as np
import pandas as pd
from earmark.audio.decode import read_audio
from earmark.evaluation.tagging import compute_event_metrics, evaluate_tagger, make_splits
from earmark.evaluation.tagging.metrics import compute_ranking_metrics, compute_top_tag_accuracy
from earmark.evaluation.tagging.predictions import Predictions
from earmark.tagging.similarity import diffuse_embeddings
from earmark.workbook.clips import load_clips
from earmark.workbook.study import load_study
from scipy import ndimage, signal
from scipy.io import wavfile
from scipy.stats import bootstrap
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import GroupKFold

RATE = 16_000
LABEL_SCHEDULES = {  # the number of labels after each batch, and the numbers at which to test
    "esc50": ([*range(50, 201, 25), 250, 300, 350, 400], [200, 400]),
    "freesound": ([*range(50, 201, 25)], [100, 200]),
    "nhs": ([*range(10, 51, 10)], [30, 50]),
}
CORRUPTED_SHARE = 0.05
RECORDING_SECONDS = 120
EVENTS_PER_RECORDING = 8
SIGNAL_TO_NOISE_DB = (40, 20)
WINDOW_SECONDS = 2


def load_splits(name):
    clips = load_clips(load_study(name))
    return make_splits(clips.source, clips.tags, groups=clips.groups, folds=clips.folds, split_count=5)


def format_difference(differences):
    """The mean of paired differences, with a 95% bootstrap interval."""
    interval = bootstrap([np.asarray(differences, float)], np.mean, n_resamples=2000, method="percentile", rng=0)
    low, high = interval.confidence_interval
    return f"{np.mean(differences):+.3f} ({low:+.3f} to {high:+.3f})"


def replay_labeling(split, strategy, label_counts, tested_counts):
    """Reveal the training labels batch by batch, and return the test predictions by number of labels."""
    pool = pd.DataFrame(split.train, split.tags.index)
    test = pd.DataFrame(split.test)
    random_order = pool.sample(frac=1, random_state=0).index
    is_revealed = pd.Series(False, pool.index)
    tagger = em.Tagger()
    predictions = {}
    for count in label_counts if strategy == "suggested" else tested_counts:
        if strategy == "suggested":
            is_revealed[tagger.suggest_clips(pool[~is_revealed], count - int(is_revealed.sum())).index] = True
        else:
            is_revealed[random_order[:count]] = True
        tagger.fit(pool, split.keep_labels(is_revealed).tags, split.groups)
        if count in tested_counts:
            predictions[count] = split.make_predictions(tagger.predict_proba(test), tagger.predict(test))
    return predictions


def measure_suggestions(name):
    splits = [split.extract_features() for split in load_splits(name)]
    schedule = LABEL_SCHEDULES[name]
    results = {
        strategy: [replay_labeling(split, strategy, *schedule) for split in splits]
        for strategy in ("suggested", "random")
    }
    measure = "accuracy" if name == "esc50" else "mean average precision"
    for count in schedule[1]:
        suggested, random = (
            np.array([fold[count].compute_metrics()[measure] for fold in folds]) for folds in results.values()
        )
        yield (
            f"{name}, {count} chosen labels, {measure}",
            f"{suggested.mean():.3f} (fold 5: {suggested[-1]:.3f})",
            f"random {random.mean():.3f}; gain over folds {format_difference(suggested - random)}",
        )


def measure_label_errors():
    from cleanlab.rank import get_label_quality_scores

    clips = load_clips(load_study("esc50"))
    features = em.Tagger().extract_features(clips.source).to_numpy()
    true_labels = clips.tags.to_numpy().argmax(axis=1)
    class_count = clips.tags.shape[1]
    is_fold_5 = (clips.folds.astype(int) == 5).to_numpy()
    rows = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        is_corrupted = rng.permutation(len(true_labels)) < CORRUPTED_SHARE * len(true_labels)
        shifts = rng.integers(1, class_count, len(true_labels))
        labels = np.where(is_corrupted, (true_labels + shifts) % class_count, true_labels)
        tagger = em.Tagger().fit(features, labels, clips.groups.to_numpy())
        ranking = tagger.find_label_errors()["clip"].to_numpy()
        scores = {"own": -np.argsort(ranking)}
        for method in ("self_confidence", "normalized_margin", "confidence_weighted_entropy"):
            scores[method] = -get_label_quality_scores(labels, tagger.held_out_probabilities.to_numpy(), method=method)
        row = {name: average_precision_score(is_corrupted, values) for name, values in scores.items()}
        rows.append(row | {"fold 5": average_precision_score(is_corrupted[is_fold_5], scores["own"][is_fold_5])})
    means = pd.DataFrame(rows).mean()
    cleanlab = means.drop(["own", "fold 5"])
    yield (
        "esc50, 5% of labels changed, average precision",
        f"{means['own']:.3f} (fold 5: {means['fold 5']:.3f})",
        f"cleanlab's best ({cleanlab.idxmax()}) {cleanlab.max():.3f}",
    )


def measure_vocals():
    """A window's truth is whether a lyric line covers its centre."""
    directory = Path(os.environ["EARMARK_DATA"]) / "jamendo_vocals"
    events = pd.read_csv(directory / "vocal_intervals.csv").assign(tag="vocals")
    songs = events["file"].unique()
    tables = []
    for train, test in GroupKFold(5).split(songs, groups=songs):
        tagger = em.Tagger().fit(directory / "audio", events[events["file"].isin(songs[train])])
        for song in songs[test]:
            windows = tagger.predict_segments(directory / "audio" / song).reset_index()
            lines = events[events["file"] == song]
            centers = windows[["start_time", "end_time"]].mean(axis=1).to_numpy()[:, None]
            is_sung = ((lines["start_time"].to_numpy() <= centers) & (centers < lines["end_time"].to_numpy())).any(
                axis=1
            )
            tables.append(windows.assign(truth=is_sung))
    pooled = pd.concat(tables)
    by_song = [roc_auc_score(table["truth"], table["vocals"]) for table in tables]
    yield (
        "jamendo_vocals, five folds by song, AUC",
        f"{roc_auc_score(pooled['truth'], pooled['vocals']):.3f}",
        f"within songs {np.mean(by_song):.3f} ({min(by_song):.3f} to {max(by_song):.3f})",
    )


def write_wav(path, samples):
    wavfile.write(path, RATE, (32_767 * samples.clip(-1, 1)).astype(np.int16))
    return path


def mix_recording(paths, tags, signal_to_noise_db, rng):
    """Put one clip, at a random time, into each equal part of low-passed noise. Return the samples and the events.

    ESC-50 pads its clips with digital silence, so an event lasts from the first to the last sample over 2% of the peak.
    """
    noise = signal.lfilter([1], [1, -0.9], rng.normal(size=RECORDING_SECONDS * RATE))
    clip_rms = 0.05
    samples = noise * clip_rms * 10 ** (-signal_to_noise_db / 20) / noise.std()
    slot_length = len(samples) // len(paths)
    events = []
    for slot, (path, tag) in enumerate(zip(paths, tags, strict=True)):
        clip = read_audio(path, RATE)
        first, last = np.flatnonzero(np.abs(clip) > 0.02 * np.abs(clip).max())[[0, -1]]
        clip = clip[first : last + 1]
        start = slot * slot_length + rng.integers(RATE, slot_length - len(clip) - RATE)
        samples[start : start + len(clip)] += clip * clip_rms / clip.std()
        events.append({"tag": tag, "start_time": start / RATE, "end_time": (start + len(clip)) / RATE})
    return samples, pd.DataFrame(events)


def detect_with_fixed_windows(tagger, path, directory, window_seconds):
    """The control: cut a recording into files, tag each, and join neighbours that share a tag."""
    samples = read_audio(path, RATE)
    length = window_seconds * RATE
    paths = [
        write_wav(directory / f"{path.stem}_{window_seconds}_{start}.wav", samples[start : start + length])
        for start in range(0, len(samples), length)
    ]
    return [
        (str(path), tag, rows.start * window_seconds, rows.stop * window_seconds)
        for tag, is_assigned in tagger.predict(paths).items()
        for (rows,) in ndimage.find_objects(ndimage.label(is_assigned)[0])
    ]


def measure_events(fold="5"):
    """Every second test clip of one fold, in recordings of two minutes. The tagger learns from clip tags only."""
    split = load_splits("esc50")[int(fold) - 1]
    tagger = em.Tagger().fit(split.train, split.tags, split.groups)
    for signal_to_noise_db in SIGNAL_TO_NOISE_DB:
        rng = np.random.default_rng(0)
        order = rng.permutation(len(split.test))[::2].reshape(-1, EVENTS_PER_RECORDING)
        with TemporaryDirectory() as name:
            directory = Path(name)
            paths, tables = [], []
            for number, rows in enumerate(order):
                tags = split.truth.iloc[rows].idxmax(axis=1)
                samples, events = mix_recording([split.test[row] for row in rows], tags, signal_to_noise_db, rng)
                paths.append(write_wav(directory / f"recording{number}.wav", samples))
                tables.append(events.assign(file=str(paths[-1])))
            truth = pd.concat(tables)
            metrics = compute_event_metrics(truth, tagger.detect_events(paths))
            controls = []
            for seconds in (WINDOW_SECONDS, 5):
                rows = [row for path in paths for row in detect_with_fixed_windows(tagger, path, directory, seconds)]
                detected = pd.DataFrame(rows, columns=["file", "tag", "start_time", "end_time"])
                controls.append(f"{seconds} s {compute_event_metrics(truth, detected)['F']:.3f}")
        yield (
            f"esc50 fold {fold} in noise {signal_to_noise_db} dB down, event F at IoU 0.3",
            f"{metrics['F']:.3f} (precision {metrics['precision']:.3f}, recall {metrics['recall']:.3f})",
            f"fixed windows of {', '.join(controls)}",
        )


def measure_similarity():
    """Each clip queries all clips of other source recordings. Those of its class are relevant."""
    clips = load_clips(load_study("esc50"))
    labels = clips.tags.to_numpy().argmax(axis=1)
    groups = clips.groups.to_numpy()
    is_relevant = np.where(groups[:, None] == groups, np.nan, labels[:, None] == labels)
    features = em.Tagger().extract_features(clips.source).to_numpy(float)
    standardized = (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 1e-12)
    # For a query in the collection, find_similar's scores are the dot products of these.
    embeddings = diffuse_embeddings(em.Tagger().transform(clips.source).to_numpy())
    # Scores in columns, one per query: minus the squared distance, up to a constant.
    plain_scores = 2 * standardized @ standardized.T - (standardized**2).sum(axis=1, keepdims=True)
    plain = compute_ranking_metrics(is_relevant, plain_scores)["average precision"]
    embedded = compute_ranking_metrics(is_relevant, embeddings @ embeddings.T)["average precision"]
    is_fold_5 = (clips.folds.astype(int) == 5).to_numpy()
    yield (
        "esc50, search by example, mean average precision",
        f"{embedded.mean():.3f} (fold 5's queries: {embedded[is_fold_5].mean():.3f})",
        f"plain distances {plain.mean():.3f}",
    )


def measure_encoder(name):
    splits = load_splits("esc50")
    parts = [evaluate_tagger([split], em.Tagger(encoder=name)) for split in splits]
    pooled, last = (compute_top_tag_accuracy(p.truth, p.scores) for p in (Predictions.concatenate(parts), parts[-1]))
    yield f"esc50 with {name}, accuracy", f"{pooled:.3f} (fold 5: {last:.3f})", ""


def time_call(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def measure_event_time():
    split = load_splits("esc50")[-1]
    tagger = em.Tagger().fit(split.train, split.tags, split.groups).set_params(cache=False)
    samples, _ = mix_recording(
        split.test[:EVENTS_PER_RECORDING], range(EVENTS_PER_RECORDING), 40, np.random.default_rng(0)
    )
    with TemporaryDirectory() as name:
        tagger.detect_events(write_wav(Path(name) / "warm_up.wav", samples))
        hour = write_wav(Path(name) / "hour.wav", np.tile(samples, 3600 // RECORDING_SECONDS))
        clip_seconds = time_call(tagger.predict_proba, hour)
        event_seconds = time_call(tagger.detect_events, hour)
    yield (
        "detect_events on one hour",
        f"{event_seconds:.1f} s, {event_seconds / clip_seconds:.1f}x",
        f"predict_proba {clip_seconds:.1f} s",
    )


def measure_cache_time():
    """Tag a directory with a fitted tagger, and train on it, before and after one file is added."""
    clips = load_clips(load_study("esc50"))
    tagger = em.Tagger(cache=False).fit(clips.source[::10], clips.tags.iloc[::10].to_numpy()).set_params(cache=True)
    calls = {
        "predict_proba": tagger.predict_proba,
        "fit": lambda paths: em.Tagger().fit(
            paths, clips.tags.reset_index(drop=True).reindex(range(len(paths))).to_numpy()
        ),
    }
    original_cache = os.environ.get("EARMARK_CACHE", "")
    for call_name, call in calls.items():
        with TemporaryDirectory() as name:
            os.environ["EARMARK_CACHE"] = f"{name}/cache"
            paths = [Path(shutil.copy(path, name)) for path in clips.source]
            uncached_seconds = time_call(call, paths)
            added = write_wav(Path(name) / "added.wav", read_audio(paths[0], RATE)[::-1])
            cached_seconds = time_call(call, [*paths, added])
        os.environ["EARMARK_CACHE"] = original_cache
        yield (
            f"{call_name}, one file added to 2,000",
            f"{cached_seconds:.1f} s, {cached_seconds / uncached_seconds:.2f} of uncached",
            f"uncached {uncached_seconds:.1f} s",
        )


ROWS = {
    "suggestions": measure_suggestions,
    "label_errors": measure_label_errors,
    "vocals": measure_vocals,
    "events": measure_events,
    "similarity": measure_similarity,
    "encoder": measure_encoder,
    "event_time": measure_event_time,
    "cache_time": measure_cache_time,
}
DEFAULT_JOBS = [
    *(f"suggestions:{name}" for name in LABEL_SCHEDULES),
    *("label_errors", "vocals", "events", "similarity"),
    *("encoder:openai/whisper-tiny", "encoder:openai/whisper-small", "event_time", "cache_time"),
]

if __name__ == "__main__":
    print("| Work | Earmark | Beside |\n|---|---|---|")
    for job in sys.argv[1:] or DEFAULT_JOBS:
        row_name, *arguments = job.split(":", 1)
        for cells in ROWS[row_name](*arguments):
            print(f"| {' | '.join(cells)} |", flush=True)
