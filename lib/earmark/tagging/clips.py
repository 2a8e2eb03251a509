"""The forms that `clips` may take, and their validation."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from earmark.audio.decode import Clip
from earmark.audio.discovery import find_audio
from earmark.audio.waveform import Waveform, is_waveform_pair, make_waveform
from earmark.features.extractor import Source
from earmark.tagging.kernel import MAX_MAGNITUDE
from earmark.utils.arrays import Floats
from earmark.utils.validation import InputError

REQUIREMENT = "clips must be paths, (samples, sample_rate) pairs, or features with a row per clip"


@dataclass(frozen=True)
class Clips:
    """Validated clips.

    Attributes:
        source: A list of audio clips, or features of shape (clips, features).
        index: The index of every result.
        ids: The indexes that rows of other tables can be matched with; empty for an array.
        feature_names: The columns of a DataFrame of features.
    """

    source: Source
    index: pd.Index
    ids: list[pd.Index]
    feature_names: list[str] | None = None

    @property
    def is_audio(self) -> bool:
        return isinstance(self.source, list)


def is_directory(clips: Any) -> bool:
    return isinstance(clips, str | os.PathLike) and Path(clips).expanduser().is_dir()


def read_clips(clips: Any, feature_names: list[str] | None = None) -> Clips:
    """Validate a directory, audio clips, or a feature matrix. `feature_names` selects a DataFrame's columns."""
    if isinstance(clips, str | os.PathLike):
        clips = find_audio(Path(clips)) if is_directory(clips) else [clips]
    elif _is_audio_clip(clips):
        clips = [clips]
    if hasattr(clips, "toarray") or not (hasattr(clips, "__iter__") or hasattr(clips, "__array__")):
        raise InputError(
            f"clips is a {type(clips).__name__}. Give audio, or a dense (not sparse) 2-D array of features."
        )
    if not isinstance(clips, pd.DataFrame | pd.Series):
        clips = np.atleast_1d(np.asarray(clips)) if hasattr(clips, "__array__") else list(clips)
    if len(clips) == 0:
        raise InputError("There are no clips. Give audio, or a 2-D array of features.")
    ids = [clips.index] if isinstance(clips, pd.DataFrame | pd.Series) else []
    is_audio = getattr(clips, "ndim", 1) == 1 and all(map(_is_audio_clip, clips))
    if is_audio and all(isinstance(clip, str | os.PathLike) for clip in clips):
        ids.append(pd.Index([os.fspath(clip) for clip in clips], name="clip"))
    index = ids[0] if ids else pd.RangeIndex(len(clips), name="clip")
    if is_audio:
        return Clips([_read_audio_clip(clip) for clip in clips], index, ids)
    if not isinstance(clips, pd.DataFrame):
        return Clips(_read_feature_matrix(clips, index), index, ids)
    columns = clips.columns.map(str).tolist()
    if feature_names and columns != feature_names:
        if missing := [name for name in feature_names if name not in columns]:
            raise InputError(f"The features lack the column {missing[0]!r}, which the tagger was trained with.")
        clips = clips.set_axis(columns, axis=1)[feature_names]
    return Clips(_read_feature_matrix(clips, index), index, ids, feature_names or columns)


def _is_audio_clip(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | Waveform) or is_waveform_pair(value)


def _read_audio_clip(value: Any) -> Clip:
    if isinstance(value, str | os.PathLike):
        return Path(value).expanduser()
    return value if isinstance(value, Waveform) else make_waveform(*value)


def _read_feature_matrix(features: Any, index: pd.Index) -> Floats:
    if isinstance(features, pd.DataFrame) and set(features.dtypes) == {np.dtype(np.float32)}:
        features = features.to_numpy()  # check_array would widen the frame to double precision
    try:
        x = np.asarray(check_array(features, dtype=[np.float64, np.float32], order="C", ensure_all_finite=False))
    except (TypeError, ValueError) as error:
        # scikit-learn's message may print the whole array between its first and last line.
        lines = str(error).splitlines()
        raise InputError(" ".join(dict.fromkeys([f"{REQUIREMENT}.", lines[0], lines[-1]]))) from error
    if not (x.min() > -MAX_MAGNITUDE and x.max() < MAX_MAGNITUDE):
        row, column = np.argwhere(~(np.abs(x) < MAX_MAGNITUDE))[0]
        raise InputError(
            f"Feature {column} of clip {str(index[row])!r} is {x[row, column]}. Replace NaN and infinite values."
        )
    return x
