"""The forms that `tags` may take, their validation, and assignments in the same form."""

from typing import Any

import numpy as np
import pandas as pd

from earmark.utils.arrays import Floats, Mask
from earmark.utils.validation import InputError

MAX_TAGS = 5000
MAX_CELLS = 100_000_000  # clips times tags
RANGE_TOLERANCE = 1e-6  # for rounding in computed tags


def convert_to_pandas(tags: Any) -> pd.DataFrame | pd.Series:
    """Return a DataFrame with a column per tag, or a Series with one class label per clip."""
    if not isinstance(tags, pd.DataFrame | pd.Series):
        if tags is None:
            raise InputError("Tagger requires y to be passed, but the target y is None. Give the clips' tags.")
        if isinstance(tags, str | dict) or hasattr(tags, "toarray"):
            raise InputError(f"tags is a {type(tags).__name__}. Give a Series, a DataFrame or a dense array.")
        try:
            is_vector = np.asarray(tags).ndim == 1
        except ValueError as error:
            raise InputError("tags has rows of different lengths. Give a table with a column per tag.") from error
        # A list goes to pandas as it is, because numpy would turn its NaN into the text "nan".
        tags = tags if isinstance(tags, list) else np.asarray(tags)
        tags = (pd.Series(tags) if is_vector else pd.DataFrame(tags)).infer_objects()
    if isinstance(tags, pd.DataFrame):
        return tags
    if pd.api.types.is_float_dtype(tags) and (tags.dropna() % 1 != 0).any():
        if not tags.dropna().between(0, 1).all():
            raise InputError("tags is continuous. Give class labels, or probabilities of one tag from 0 to 1.")
        return tags.to_frame()
    return tags


def encode_labels(labels: pd.Series) -> pd.DataFrame:
    """One-hot encode `labels`, with the classes in sorted order. A missing or blank label gives a row of NaN."""
    if pd.api.types.is_object_dtype(labels) and labels.map(pd.api.types.is_list_like).any():
        raise InputError("tags holds lists. For several tags per clip, give a table with a column per tag.")
    known = ~_find_missing_labels(labels)
    codes, classes = pd.factorize(labels[known], sort=True)
    if len(classes) < 2:
        raise InputError(f"tags has {len(classes)} class, but needs at least two. Label clips of another class.")
    _validate_size(len(labels), len(classes))
    one_hot = np.full((len(labels), len(classes)), np.nan)
    one_hot[known] = codes[:, None] == np.arange(len(classes))
    return pd.DataFrame(one_hot, labels.index, classes.tolist())


def read_tag_values(tags: pd.DataFrame) -> Floats:
    """Return the validated values of `tags`, from 0 to 1 with NaN for unknown, shape (clips, tags)."""
    _validate_size(*tags.shape)
    if tags.columns.has_duplicates:
        duplicate = tags.columns[tags.columns.duplicated()][0]
        raise InputError(f"The tag {duplicate!r} has two columns. Merge or rename them.")
    requirement = "A table of tags must hold numbers from 0 to 1, with NaN for unknown"
    try:
        y: Floats = tags.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{requirement} ({error}). For class labels, pass their column alone.") from error
    if y.size == 0:
        raise InputError(f"{requirement}, but its shape is {y.shape}.")
    if (outside := np.argwhere((y < -RANGE_TOLERANCE) | (y > 1 + RANGE_TOLERANCE))).size:
        row, column = outside[0]
        raise InputError(
            f"Tag {tags.columns[column]!r} of clip {str(tags.index[row])!r} is {y[row, column]:g}. Use values from "
            "0 to 1, and NaN for unknown. For class labels, pass their column alone."
        )
    if (positive_only := _find_positive_only_columns(y)).any():
        raise InputError(
            f"These tags hold only 1 and NaN: {', '.join(map(repr, tags.columns[positive_only][:10]))}. NaN means "
            "unknown, so they would apply to every clip. Put 0 where a tag does not apply."
        )
    return y.clip(0, 1)


def read_weight_values(weights: Any, tags: pd.DataFrame) -> Floats:
    """Return a weight per cell of `tags` from aligned `weights`, one per clip or per cell. Unknown cells get 0."""
    requirement = "weights must be finite and not negative, with one per clip or one per clip and tag"
    if isinstance(weights, pd.DataFrame) and weights.shape[1] > 1 and not isinstance(weights.columns, pd.RangeIndex):
        columns = weights.columns.map(str).get_indexer_for(tags.columns.map(str))
        if (columns < 0).any():
            raise InputError(f"weights has no column for the tag {tags.columns[columns.argmin()]!r}. Add it.")
        weights = weights.iloc[:, columns]
    try:
        values = pd.DataFrame(weights).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{requirement} ({error}).") from error
    if values.shape[1] not in (1, tags.shape[1]):
        raise InputError(f"{requirement}, but its shape is {values.shape}.")
    values = np.where(tags.isna(), 0.0, values)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(f"{requirement}.")
    return values


def decode_labels(class_indices: Any, rejected: Mask, classes: list[Any]) -> Any:
    """Return the label of each clip, with `get_unassigned_label` where `rejected` is set."""
    labels = pd.Index([*classes, get_unassigned_label(classes)], tupleize_cols=False)
    return labels[np.where(rejected, len(classes), class_indices)].to_numpy()


def compute_label_accuracy(labels: pd.Series, class_indices: Any, classes: list[Any]) -> float:
    """Return the share of the labeled clips whose entry of `class_indices` points to their label in `classes`."""
    known = ~_find_missing_labels(labels)
    return float(np.mean(pd.Index(classes).get_indexer(labels[known]) == class_indices[known]))


def get_unassigned_label(classes: list[Any]) -> Any:
    """Return the label for "no class": "" among text, the negative class among 0 and 1, otherwise -1 or lower.

    It has the type of the classes, because scikit-learn's metrics refuse NaN and mixed types.
    """
    if classes == [0, 1]:
        return classes[0]
    if all(isinstance(label, int | float) for label in classes):
        return min(*classes, 0) - 1
    return ""


def _find_missing_labels(labels: pd.Series) -> Mask:
    return np.asarray(labels.isna() | (labels.astype(str).str.strip() == ""))


def _find_positive_only_columns(y: Floats) -> Mask:
    """Return the mask of the tags that are 1 wherever they are known, and where NaN seems to stand for 0.

    A tag that every tagged clip has is accepted if the other tags show that the rows of NaN are untagged clips.
    """
    unknown = np.isnan(y)
    without_negatives = ((y == 1) | unknown).all(axis=0)
    suspect_rows = ~unknown.all(axis=1) | without_negatives.all()
    return np.asarray(without_negatives & ~unknown.all(axis=0) & unknown[suspect_rows].any(axis=0))


def _validate_size(clip_count: int, tag_count: int) -> None:
    if tag_count > MAX_TAGS or clip_count * tag_count > MAX_CELLS:
        raise InputError(f"tags is past the limit of {MAX_TAGS:,} tags or {MAX_CELLS:,} cells. Drop the rarest tags.")
