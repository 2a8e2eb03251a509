"""Upgrades of a saved tagger's header, from each older format version to the next. Arrays are already in place."""

from typing import Any

import numpy as np

from earmark.tagging.settings import PAPER_DEFAULTS

type Header = dict[str, Any]

MAX_VERSION_1_INVERSE_SD = 1e6  # above this, the feature held only rounding noise

# Version 2 used class and field names. For each class: its record type, and the fields whose key differs.
_VERSION_2_PARTS: dict[str, tuple[str, dict[str, str]]] = {
    "Learned": ("tagger", {"width": "feature_count", "columns": "feature_names"}),
    "Codebook": ("codebook", {"words": "codewords"}),
    "Dictionary": ("patch_dictionary", {}),
    "Calibration": ("calibration", {"rivalry": "max_other_score_coef"}),
    "Landmarks": ("landmarks", {"spread": "mean_squared_distance"}),
    "KernelRidge": ("kernel_ridge", {"sharpness": "gamma", "penalty": "alpha"}),
    "TunedSSCDE": ("tuned_sscde", {"space": "semicca", "density": "sskde", "rates": "frequencies"}),
    "Choice": ("unused", {}),
    "PaperModel": ("paper_model", {"space": "semicca", "density": "sskde"}),
    "SemiCCA": ("semicca", {"wx": "x_weights", "wy": "y_weights"}),
    "Density": ("sskde", {"z": "points", "f": "label_distributions", "mass": "sample_weight"}),
}
# The keys that version 3 added, with the values under which an older tagger gives the answers that it gave.
_VERSION_3_ADDITIONS: dict[str, dict[str, Any]] = {
    "tagger": {
        "pretrained": None,
        "clip_durations": None,
        "context_filter": None,
        "rejects_silence": False,
        "cue_model": None,
        "novelty_detector": None,
        "held_out_metrics": None,
        "single_label": False,
        "predicts_labels": False,
        "returns_arrays": False,
    },
    "kernel_ridge": {"leave_one_out_variances": None},
    "landmarks": {"feature_weights": None},
}


def migrate_header(header: Header) -> Header:
    """Return `header` in the current format version."""
    if header["version"] == 1:
        header = _migrate_version_1(header)
    if header["version"] == 2:
        header = _migrate_version_2(header)
    return header


def _migrate_version_1(header: Header) -> Header:
    """Ignore the rounding noise that taggers trained on clips under 4 s standardized in the rhythm features."""
    fields = header["learned"]["fields"]
    if fields["encoder"] and fields["encoder"]["part"] == "Dictionary":
        landmarks = fields["model"]["fields"]["landmarks"]["fields"]
        inverse_sd = landmarks["inverse_sd"]
        landmarks["inverse_sd"] = np.where(inverse_sd > MAX_VERSION_1_INVERSE_SD, 0, inverse_sd)
    return header | {"version": 2}


def _migrate_version_2(header: Header) -> Header:
    """Rename to the schema's types and keys, and drop the settings that the recipe ignored."""
    settings = header["settings"]
    if settings["recipe"] != "paper":
        settings = {name: value for name, value in settings.items() if name not in PAPER_DEFAULTS}
    return {"version": 3, "settings": settings, "tagger": _rename_version_2_parts(header["learned"])}


def _rename_version_2_parts(value: Any) -> Any:
    if isinstance(value, list):
        return [_rename_version_2_parts(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "tuple" in value:
        return {"type": "tuple", "items": value["tuple"]}
    record_type, renamed = _VERSION_2_PARTS[value["part"]]
    fields = {renamed.get(name, name): _rename_version_2_parts(item) for name, item in value["fields"].items()}
    return {"type": record_type} | _VERSION_3_ADDITIONS.get(record_type, {}) | fields
