"""Fitting the stages of a recipe in order: model, cues, calibration, novelty, thresholds."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from earmark.tagging.calibration import estimate_frequencies, fit_calibration
from earmark.tagging.clip_features import ClipFeatures
from earmark.tagging.context import fit_context_filter
from earmark.tagging.cues import fit_cue_model
from earmark.tagging.extraction import FeaturePipeline
from earmark.tagging.fitted_state import ClipDurations, FittedState, HeldOutMetrics, Predictions
from earmark.tagging.inputs import TrainingInputs
from earmark.tagging.kernel_ridge import KernelRidge, fit_kernel_ridge
from earmark.tagging.novelty import NoveltyDetector, add_open_set_test, fit_outlier_test
from earmark.tagging.paper import PaperModel, fit_paper_model, fit_semicca
from earmark.tagging.sscde import fit_sscde
from earmark.tagging.thresholds import choose_calibrated_thresholds, choose_thresholds, compute_pooled_prf
from earmark.tagging.training_record import TrainingRecord, compute_row_digests
from earmark.tagging.training_set import ModelFit, TrainingSet
from earmark.utils.arrays import Floats
from earmark.utils.threads import limit_blas_threads

FOLD_COUNT = 5
PAPER_FOLD_COUNT = 3  # each of its fits solves a clips-by-clips system


def train_tagger(
    settings: Mapping[str, Any], inputs: TrainingInputs, pipeline: FeaturePipeline, features: ClipFeatures
) -> tuple[FittedState, TrainingRecord]:
    """Fit the recipe that `settings`, the Tagger's parameters, name, to the `features` of the clips of `inputs`."""
    is_paper = settings["recipe"] == "paper"
    training_set = TrainingSet.from_tags(
        features.x,
        inputs.y,
        groups=inputs.groups,
        weights=inputs.weights,
        fold_count=PAPER_FOLD_COUNT if is_paper else FOLD_COUNT,
        seed=settings["seed"],
    )
    fit: ModelFit[Any]
    if is_paper:
        fit = _fit_paper_recipe(training_set, settings)
    else:
        fit_model = fit_kernel_ridge if settings["recipe"] == "default" else fit_sscde
        with limit_blas_threads():
            fit = fit_model(training_set, settings["seed"], features.pretrained_count)
    # The later stages need no features, and the record must not keep them in memory.
    training_set = _drop_features(training_set)
    validation_set = _drop_features(fit.validation_set)[fit.validation_set.tagged]
    scores = probabilities = fit.held_out_scores
    calibration = cue_model = context_filter = detector = clip_durations = None
    if is_paper:
        thresholds = choose_thresholds(validation_set.known_tags, scores, per_tag=True)
    else:
        with limit_blas_threads():
            if settings["recipe"] == "default":
                cue_model, scores = fit_cue_model(validation_set, scores, features.cues)
            if inputs.intervals is not None:
                context_filter, scores = fit_context_filter(validation_set, scores, inputs.intervals)
            calibration, _ = fit_calibration(validation_set, scores)
            detector = _fit_novelty_detector(fit, training_set, validation_set, scores)
        if features.durations is not None:
            clip_durations = ClipDurations(*np.quantile(features.durations[training_set.tagged], [0.5, 0.95]).tolist())
        probabilities = calibration.compute_probabilities(scores)
        thresholds = choose_calibrated_thresholds(
            validation_set.known_tags, probabilities, exclusive=calibration.exclusive
        )
    state = FittedState(
        tags=inputs.tag_names,
        feature_count=features.x.shape[1],
        feature_names=inputs.clips.feature_names,
        encoder=pipeline.encoder,
        pretrained=pipeline.pretrained,
        clip_durations=clip_durations,
        context_filter=context_filter,
        rejects_silence=not features.is_silent[training_set.tagged].any(),
        model=fit.model,
        thresholds=thresholds,
        calibration=calibration,
        cue_model=cue_model,
        novelty_detector=detector,
        single_label=training_set.exclusive,
        predicts_labels=inputs.has_labels,
        returns_arrays=inputs.is_arrays,
    )
    metrics = _compute_held_out_metrics(state, training_set, validation_set.known_tags, probabilities)
    digests = set(compute_row_digests(compress(features.x, training_set.tagged)))
    record = TrainingRecord(inputs.index, validation_set, scores, probabilities, digests)
    return replace(state, held_out_metrics=metrics), record


def _drop_features(training_set: TrainingSet) -> TrainingSet:
    return replace(training_set, x=np.empty((len(training_set.x), 0)))


def _fit_paper_recipe(training_set: TrainingSet, settings: Mapping[str, Any]) -> ModelFit[PaperModel]:
    def fit_model(subset: TrainingSet) -> PaperModel:
        semicca = fit_semicca(subset, beta=settings["beta"], dimensions=settings["dimensions"])
        return fit_paper_model(subset, semicca, gamma=settings["gamma"], mu=settings["mu"])

    model = fit_model(training_set)
    scores = training_set.cross_validate(
        lambda rows: fit_model(training_set[~rows]).compute_scores(training_set.x[rows])
    )
    return ModelFit(model, training_set, scores, landmark_rows=np.zeros(0, int))


def _fit_novelty_detector(
    fit: ModelFit[Any], training_set: TrainingSet, validation_set: TrainingSet, held_out_scores: Floats
) -> NoveltyDetector:
    """Fit the outlier test, and for classes the open-set test. `held_out_scores` belong to `validation_set`."""
    landmark_set = training_set[fit.landmark_rows]
    # Among very many untagged clips, the sscde recipe may draw no tagged landmark.
    indices = np.flatnonzero(landmark_set.tagged | ~landmark_set.tagged.any())
    distances = fit.model.landmarks.compute_pairwise_distances(indices)
    frequencies = estimate_frequencies(training_set.weights, training_set.y)
    if training_set.exclusive:
        frequencies /= frequencies.sum()
    detector = fit_outlier_test(distances, landmark_set.folds[indices], indices, frequencies)
    if not (training_set.exclusive and isinstance(fit.model, KernelRidge)):
        return detector
    # Kernel ridge takes the first clips of its validation set as landmarks.
    return add_open_set_test(detector, fit.model, validation_set[indices], distances, held_out_scores[indices])


def _compute_held_out_metrics(
    state: FittedState, training_set: TrainingSet, truth: Floats, probabilities: Floats
) -> HeldOutMetrics:
    """Score the held-out `probabilities` against `truth`; both have shape (clips, tags)."""
    assigned = state.assign_tags(Predictions(probabilities, novelty=np.zeros(len(truth))))
    tagged_count = int(training_set.tagged.sum())
    if not state.single_label:
        return HeldOutMetrics(
            tagged_count, int((training_set.weights > 0).sum()), *compute_pooled_prf(truth, assigned), None
        )
    accuracy = float(np.mean(probabilities.argmax(axis=1) == truth.argmax(axis=1)))
    return HeldOutMetrics(tagged_count, tagged_count, *compute_pooled_prf(truth, assigned), accuracy)
