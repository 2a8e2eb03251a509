"""Everything that a fitted Tagger needs to tag new clips. It is what a saved file holds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from earmark.features.extractor import Encoder
from earmark.features.pretrained import PretrainedEncoder
from earmark.tagging.calibration import Calibration
from earmark.tagging.clip_features import ClipFeatures
from earmark.tagging.context import ContextFilter
from earmark.tagging.cues import CueModel
from earmark.tagging.kernel import BATCH_SIZE
from earmark.tagging.kernel_ridge import KernelRidge
from earmark.tagging.novelty import UNFAMILIAR_DISTANCE, NoveltyDetector
from earmark.tagging.paper import PaperModel
from earmark.tagging.sscde import TunedSSCDE
from earmark.utils.arrays import Floats, Mask


class Predictions(NamedTuple):
    """`probabilities` has shape (clips, tags), and `novelty` has shape (clips,)."""

    probabilities: Floats
    novelty: Floats


@dataclass(frozen=True)
class HeldOutMetrics:
    """Cross-validated performance on the training clips. `labels` counts clips for classes, otherwise known cells."""

    tagged_clips: int
    labels: int
    precision: float
    recall: float
    f_measure: float
    accuracy: float | None  # for classes


@dataclass(frozen=True)
class ClipDurations:
    """The median and the 95th percentile of the tagged training clips' durations, in seconds."""

    median: float
    long: float


@dataclass(frozen=True)
class FittedState:
    """The stages from features to tags. Those that default to None are absent from the paper's recipe or older files.

    Attributes:
        tags: The names of the tags.
        feature_names: The columns of the training features, if they were a DataFrame.
        encoder: Computes features from audio; None if the Tagger was given features.
        thresholds: Shape (tags,).
        context_filter: Present if the Tagger was trained on timed labels.
        rejects_silence: No tagged clip was digital silence, so silence is unfamiliar whatever its features.
        single_label: At most one tag is assigned to a clip.
        predicts_labels: `fit` was given one label per clip, so `predict` returns the same.
        returns_arrays: `fit` was given features and an array of tags, so results are arrays, as in scikit-learn.
    """

    tags: list[Any]
    feature_count: int
    feature_names: list[str] | None
    encoder: Encoder
    model: KernelRidge | TunedSSCDE | PaperModel
    thresholds: Floats
    pretrained: PretrainedEncoder | None = None
    clip_durations: ClipDurations | None = None
    context_filter: ContextFilter | None = None
    calibration: Calibration | None = None
    cue_model: CueModel | None = None
    novelty_detector: NoveltyDetector | None = None
    held_out_metrics: HeldOutMetrics | None = None
    rejects_silence: bool = False
    single_label: bool = False
    predicts_labels: bool = False
    returns_arrays: bool = False

    def predict(self, features: ClipFeatures) -> Predictions:
        """Return the probabilities and the novelty of the clips. Without a detector the novelty is 0."""
        batches = [
            self.convert_evidence(*self.compute_evidence(features[rows]))
            for rows in gen_batches(len(features.x), BATCH_SIZE)
        ]
        return Predictions(*map(np.concatenate, zip(*batches, strict=True)))

    def compute_evidence(self, features: ClipFeatures) -> tuple[Floats, Floats]:
        """Return the scores, shape (clips, tags), and the distances to the nearest tagged clip, shape (clips,)."""
        nearest: Floats = np.zeros(len(features.x))
        if isinstance(self.model, PaperModel):
            return self.model.compute_scores(features.x), nearest
        distances = self.model.landmarks.compute_distances(features.x)
        scores = self.model.score_distances(distances)
        if self.cue_model is not None:
            scores = self.cue_model.combine_scores(scores, features.cues)
        if self.novelty_detector is not None:
            nearest = self.novelty_detector.get_nearest_distances(distances)
        if self.rejects_silence:
            nearest[features.is_silent] = UNFAMILIAR_DISTANCE
        return scores, nearest

    def convert_evidence(self, scores: Floats, nearest: Floats) -> Predictions:
        """Calibrate the results of `compute_evidence`, and apply the novelty detector."""
        probabilities = (
            scores.clip(0, 1) if self.calibration is None else self.calibration.compute_probabilities(scores)
        )
        if (detector := self.novelty_detector) is None:
            return Predictions(probabilities, np.zeros(len(scores)))
        return Predictions(
            detector.shrink_probabilities(probabilities, scores, nearest), detector.compute_novelty(scores, nearest)
        )

    def find_rejected(self, novelty: Floats) -> Mask:
        """Return the mask of the clips that are too unfamiliar to get a tag."""
        return novelty > (1 if self.novelty_detector is None else self.novelty_detector.threshold)

    def assign_tags(self, predictions: Predictions) -> Mask:
        """Return whether each clip gets each tag, shape (clips, tags)."""
        probabilities, novelty = predictions
        assigned = (probabilities >= self.thresholds) & ~self.find_rejected(novelty)[:, None]
        if self.single_label:
            assigned &= np.arange(len(self.tags)) == probabilities.argmax(axis=1)[:, None]
        return np.asarray(assigned)
