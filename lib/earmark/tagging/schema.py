"""The schema of a saved tagger: which record types it holds, under which keys, and what each becomes in memory.

The type names and keys are the file format; class and attribute names are not, and can change here alone. To change a
key or its meaning, or the way audio becomes features, raise VERSION and add a step to `migrations`.
"""

from dataclasses import is_dataclass
from typing import Any, NamedTuple

from earmark.features.bag_of_audio_words import Codebook
from earmark.features.patch_dictionary import PatchDictionary
from earmark.features.pretrained import PretrainedEncoder
from earmark.tagging.calibration import Calibration
from earmark.tagging.context import ContextFilter
from earmark.tagging.cues import CueModel
from earmark.tagging.fitted_state import ClipDurations, FittedState, HeldOutMetrics
from earmark.tagging.kernel import Landmarks
from earmark.tagging.kernel_ridge import KernelRidge
from earmark.tagging.novelty import NoveltyDetector
from earmark.tagging.paper import PaperModel
from earmark.tagging.semicca import SemiCCA
from earmark.tagging.sscde import TunedSSCDE
from earmark.tagging.sskde import SSKDE

FORMAT = "earmark tagger"
VERSION = 3


class RecordType(NamedTuple):
    """A class, and the attribute that each key of the file maps to."""

    cls: type
    attributes: dict[str, str]


def _define(cls: type, *keys: str, **renamed: str) -> RecordType:
    """Each of `keys` maps to the attribute of the same name; `renamed` maps a key to another attribute."""
    return RecordType(cls, {key: key for key in keys} | renamed)


RECORD_TYPES = {
    "tagger": _define(
        FittedState,
        "tags",
        "feature_count",
        "feature_names",
        "encoder",
        "model",
        "thresholds",
        "pretrained",
        "clip_durations",
        "context_filter",
        "rejects_silence",
        "calibration",
        "cue_model",
        "novelty_detector",
        "held_out_metrics",
        "single_label",
        "predicts_labels",
        "returns_arrays",
    ),
    "codebook": _define(Codebook, "mean", "scale", "codewords"),
    "patch_dictionary": _define(PatchDictionary, "means", "whiteners", "atoms"),
    "landmarks": _define(Landmarks, "mean", "inverse_sd", "points", "mean_squared_distance", "feature_weights"),
    "kernel_ridge": _define(
        KernelRidge, "landmarks", "gamma", "alpha", "self_trained", "coefficients", "leave_one_out_variances"
    ),
    "tuned_sscde": _define(TunedSSCDE, "landmarks", "components", "semicca", "sskde", "frequencies"),
    "paper_model": _define(PaperModel, "semicca", "sskde"),
    "semicca": _define(
        SemiCCA,
        x_mean="x_mean_",
        y_mean="y_mean_",
        x_weights="x_weights_",
        y_weights="y_weights_",
        eigenvalues="eigenvalues_",
    ),
    "sskde": _define(
        SSKDE, "gamma", points="points_", label_distributions="label_distributions_", sample_weight="sample_weight_"
    ),
    "calibration": _define(Calibration, "slopes", "max_other_score_coef", "offsets", "exclusive"),
    "pretrained_encoder": _define(PretrainedEncoder, "name", "revision"),
    "clip_durations": _define(ClipDurations, "median", "long"),
    "context_filter": _define(ContextFilter, "weights", "radii", "mean_bounds", "full_seconds"),
    "cue_model": _define(CueModel, "names", "models", "weights"),
    "novelty_detector": _define(
        NoveltyDetector,
        "tagged_landmarks",
        "frequencies",
        "reference_distance",
        "distance_coef",
        "score_coef",
        "intercept",
        "reference_posterior",
        "threshold",
    ),
    "held_out_metrics": _define(
        HeldOutMetrics, "tagged_clips", "labels", "precision", "recall", "f_measure", "accuracy"
    ),
}
_TYPE_NAMES = {record_type.cls: name for name, record_type in RECORD_TYPES.items()}


def convert_to_records(value: Any) -> Any:
    """Replace each object of RECORD_TYPES in `value` by a dict of its keys and its "type"."""
    if isinstance(value, list):
        return [convert_to_records(item) for item in value]
    if isinstance(value, tuple):  # a tag from a table with several header rows
        return {"type": "tuple", "items": convert_to_records(list(value))}
    if (name := _TYPE_NAMES.get(type(value))) is None:
        return value
    attributes = RECORD_TYPES[name].attributes
    return {"type": name} | {
        key: convert_to_records(getattr(value, attribute)) for key, attribute in attributes.items()
    }


def build_from_records(value: Any) -> Any:
    """Invert `convert_to_records`. An unknown type or a missing key raises KeyError."""
    if isinstance(value, list):
        return [build_from_records(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value["type"] == "tuple":
        return tuple(build_from_records(value["items"]))
    cls, attributes = RECORD_TYPES[value["type"]]
    fields = {attribute: build_from_records(value[key]) for key, attribute in attributes.items()}
    if is_dataclass(cls):
        return cls(**fields)
    estimator = cls()
    vars(estimator).update(fields)
    return estimator
