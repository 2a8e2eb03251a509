"""Baselines for taggers: tag frequencies, a random forest and hierarchical Gaussian mixtures."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from earmark.audio.batch import map_clips
from earmark.audio.decode import Clip, decode_clip
from earmark.evaluation.tagging.methods import evaluate_learner
from earmark.evaluation.tagging.predictions import Predictions
from earmark.evaluation.tagging.splits import Split
from earmark.features.mfcc import compute_mfcc_frames
from earmark.tagging import hgmm
from earmark.tagging.thresholds import choose_thresholds
from earmark.tagging.training_set import TrainingSet
from earmark.utils.arrays import Floats
from earmark.utils.cache import cached
from earmark.utils.threads import limit_blas_threads
from earmark.utils.validation import InputError, require_choice

TREE_COUNT = 100
MAX_FRAMES = 1000  # per clip; bounds the time and memory of H-GMM
MIN_FRAME_SD = 1e-3  # keeps a constant coefficient finite when frames are standardised


class FrameSummary(NamedTuple):
    """A clip's MFCC frames: each coefficient's mean and SD, and up to `MAX_FRAMES` evenly spaced frames."""

    means: Floats
    sds: Floats
    frames: Floats


def evaluate_baseline(splits: Sequence[Split], name: str) -> Predictions:
    """Evaluate a baseline, which learns from the tagged training clips only.

    Args:
        name: "tag frequency" ignores the sound and gives every clip each tag's frequency. "random forest" uses each
            clip's mean and SD of the MFCC frames, or the features given. "H-GMM" (Turnbull et al. 2008) needs audio
            files.
    """
    baselines = {"tag frequency": _evaluate_tag_frequency, "random forest": _evaluate_forest, "H-GMM": _evaluate_hgmm}
    require_choice("baseline", name, baselines)
    return Predictions.concatenate([baselines[name](split.drop_untagged()) for split in splits])


def _evaluate_tag_frequency(split: Split) -> Predictions:
    frequencies = ((split.tags.sum() + 0.5) / (split.tags.count() + 1)).to_numpy()  # under Jeffreys' prior
    thresholds = choose_thresholds(split.tags.to_numpy(), np.tile(frequencies, (len(split.tags), 1)))
    scores = np.tile(frequencies, (len(split.truth), 1))
    return split.make_predictions(scores, scores >= thresholds)


def _evaluate_forest(split: Split) -> Predictions:
    def fit_predict(training_set: TrainingSet, features: Floats) -> Floats:
        forest = RandomForestRegressor(TREE_COUNT, max_features="sqrt", random_state=split.seed, n_jobs=-1)
        forest.fit(training_set.x, training_set.imputed_tags.squeeze())
        return np.asarray(forest.predict(features)).reshape(len(features), -1)

    if isinstance(split.train, list) and isinstance(split.test, list):
        summaries = _load_summaries(split.train + split.test)
        features = np.array([np.concatenate([summary.means, summary.sds]) for summary in summaries])
        split = split.replace_features(features[: len(split.train)], features[len(split.train) :])
    return evaluate_learner(split, fit_predict)


def _evaluate_hgmm(split: Split) -> Predictions:
    if not isinstance(split.train, list) or not isinstance(split.test, list):
        raise InputError("The baseline 'H-GMM' needs audio files, but the splits hold features.")
    rng = np.random.default_rng(split.seed)
    train_count = len(split.train)
    summaries = _load_summaries(split.train + split.test)
    means = np.array([summary.means for summary in summaries[:train_count]])
    sds = np.array([summary.sds for summary in summaries[:train_count]])
    total_sd = np.sqrt((sds**2).mean(axis=0) + means.var(axis=0)) + MIN_FRAME_SD
    clip_frames = [(summary.frames - means.mean(axis=0)) / total_sd for summary in summaries]

    def fit_predict(training_set: TrainingSet, clip_indices: Floats) -> Floats:
        mixtures = [clip_mixtures[int(index)] for index in training_set.x[:, 0]]
        tag_mixtures = [hgmm.fit_tag_mixture(mixtures, labels, rng) for labels in training_set.y.T]
        return hgmm.compute_semantic_multinomials(
            [clip_frames[int(index)] for index in clip_indices[:, 0]], tag_mixtures
        )

    # Clips differ in their number of frames, so each clip's one feature is its index.
    indices = np.arange(len(summaries), dtype=float)[:, None]
    with limit_blas_threads():  # the products are small, and on a busy machine their threads wait for each other
        clip_mixtures = [hgmm.fit_clip_mixture(frames, rng) for frames in clip_frames[:train_count]]
        return evaluate_learner(split.replace_features(indices[:train_count], indices[train_count:]), fit_predict)


def _load_summaries(clips: list[Clip]) -> list[FrameSummary]:
    paths = [clip for clip in clips if isinstance(clip, Path)]
    if len(paths) < len(clips):
        raise InputError("The baselines read audio files, but some clips are waveforms. Save those as files.")
    distinct_paths = sorted(set(paths))  # so that all splits of a study share one cached result
    summaries = dict(zip(distinct_paths, cached(_summarize_clips)(distinct_paths), strict=True))
    return [summaries[path] for path in paths]


def _summarize_clips(paths: list[Path]) -> list[FrameSummary]:
    return list(map_clips(_summarize_clip, paths))


def _summarize_clip(path: Path) -> FrameSummary:
    frames = compute_mfcc_frames(decode_clip(path))
    step = 1 + len(frames) // MAX_FRAMES
    return FrameSummary(frames.mean(axis=0), frames.std(axis=0), frames[::step].copy())
