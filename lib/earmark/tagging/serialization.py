"""The file of a saved tagger: an uncompressed .npz of numeric arrays, one of which is a JSON header.

The header holds the records of `schema`, with {"array": name} in place of each array. Loading unpickles nothing.
"""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from earmark.tagging.clip_features import ClipFeatures
from earmark.tagging.fitted_state import FittedState
from earmark.tagging.migrations import migrate_header
from earmark.tagging.schema import FORMAT, VERSION, build_from_records, convert_to_records
from earmark.utils.paths import write_atomically
from earmark.utils.validation import InputError

# What numpy, zipfile and json raise for a damaged file, and the models for inconsistent records.
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    MemoryError,
    RuntimeError,
)


def save_tagger(path: Path, settings: dict[str, Any], state: FittedState) -> None:
    """Write the Tagger's constructor `settings` and its fitted `state` to `path`, atomically."""
    arrays: dict[str, Any] = {}

    def encode_value(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = str(len(arrays))
            arrays[name] = value
            return {"array": name}
        return value.item() if isinstance(value, np.number | np.bool_) else str(value)

    header = {"format": FORMAT, "version": VERSION, "settings": settings, "tagger": convert_to_records(state)}
    header_bytes = np.frombuffer(json.dumps(header, default=encode_value).encode(), np.uint8)
    try:
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, header=header_bytes, **arrays)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}). Choose another path.") from error


def load_tagger(path: Path) -> tuple[dict[str, Any], FittedState]:
    """Return the settings and the fitted state from a file of any format version up to VERSION."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give the path that Tagger.save wrote.")
    try:
        header = migrate_header(_read_header(path))
        state = build_from_records(header["tagger"])
        _validate_state(state, max_feature_count=path.stat().st_size)
        return dict(header["settings"]), state
    except InputError:
        raise
    except _DAMAGE_ERRORS as error:
        raise InputError(f"{path}: is not a saved tagger, or is damaged. Copy or save it again.") from error


def _read_header(path: Path) -> dict[str, Any]:
    """Return the header with its arrays in place."""
    with np.load(path, allow_pickle=False) as archive:
        if any(member.file_size > member.compress_size for member in archive.zip.infolist()):
            raise ValueError("The archive is compressed, so its size in memory is unbounded.")
        header_bytes = archive["header"].tobytes()
        header = json.loads(header_bytes)
        if header["format"] != FORMAT:
            raise ValueError(f"The format is {header['format']!r}.")
        if header["version"] > VERSION:
            raise InputError(f"{path}: has format version {header['version']}. Upgrade Earmark to open it.")
        return dict(
            json.loads(header_bytes, object_hook=lambda item: archive[item["array"]] if "array" in item else item)
        )


def _validate_state(state: FittedState, max_feature_count: int) -> None:
    """Raise ValueError unless a trial prediction gives one finite probability per tag."""
    x = np.zeros((1, min(state.feature_count, max_feature_count)))
    cues = {}
    if state.cue_model is not None:
        cues = {
            name: model.landmarks.mean[None]
            for name, model in zip(state.cue_model.names, state.cue_model.models, strict=True)
        }
    probabilities = state.predict(ClipFeatures(x, cues)).probabilities
    if not (
        np.isfinite(probabilities).all() and probabilities[0].shape == state.thresholds.shape == (len(state.tags),)
    ):
        raise ValueError("The records are inconsistent.")
