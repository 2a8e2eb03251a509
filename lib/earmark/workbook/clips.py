"""A study's sounds, aligned with their tags, groups and folds."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from earmark.annotations.clip_tags import merge_tag_rows
from earmark.annotations.table import Annotations
from earmark.annotations.text import format_values
from earmark.annotations.votes import compute_majority_vote
from earmark.utils.arrays import Floats
from earmark.utils.validation import InputError
from earmark.workbook.study import Study


@dataclass(frozen=True)
class Clips:
    """Everything is in the order of `items`.

    Attributes:
        items: The ids of the labelled clips, then of those that nobody labelled.
        source: What `Tagger.fit` takes: the features, shape (clips, features), if the study has them, else the paths.
        paths: The audio files, if the study has audio.
        tags: Clips by tags: 0, 1, or NaN for unknown.
        groups: Labels shared by clips that must stay on one side of a split.
        folds: Each clip's test fold. A clip whose fold is NaN is never tested on.
    """

    items: pd.Index
    source: list[Path] | Floats
    paths: list[Path] | None
    tags: pd.DataFrame
    groups: pd.Series | None
    folds: pd.Series | None


def load_clips(study: Study) -> Clips:
    """Read the study's audio or features, and align its tables about items with them."""
    features = study.load_table("features")
    if features is None and study.audio is None:
        raise InputError(f"The study {study.name!r} has no audio or features. Add `audio` or `features` to it.")
    annotations = study.load_annotations(with_sound=True)
    answered_items = pd.Index([item for table in annotations for item in table.table["item"].unique()], dtype="str")
    tags = _load_tags(study, annotations, answered_items.unique())
    items = tags.index.astype("str").append(answered_items).unique()
    if features is not None:
        _require_rows(study, "features", items, features.index)
        items = items.append(features.index.difference(items, sort=False))
    paths = None
    if study.audio is not None:
        items, paths = _find_paths(study.audio, items, adds_other_files=features is None)
    items = items.rename("item")
    tags = tags.reindex(items)
    labelled_items = tags.dropna(how="all").index
    groups = _load_labels(study, "groups", items, paths)
    if groups is not None:
        _require_rows(study, "groups", labelled_items, groups.dropna().index)
        groups = groups.reindex(items).fillna("clip " + items.to_series())  # an untagged clip may stand alone
    folds = _load_labels(study, "folds", items, paths)
    if folds is not None:
        _require_rows(study, "folds", labelled_items, folds.index)
        folds = folds.reindex(items)
    source = features.loc[items].to_numpy() if features is not None else paths or []
    return Clips(items, source, paths, tags, groups, folds)


def _load_tags(study: Study, annotations: list[Annotations], answered_items: pd.Index) -> pd.DataFrame:
    """Merge the tables of tags. The majority vote, if the study uses it, supplies what they leave unknown."""
    sources = study.load_tag_rows()
    if study.audio is not None and "features" not in study.tables and sources:
        from earmark.audio.matching import match_audio  # loads the decoder, which studies without audio do not need

        # "tune1" and "tune1.wav" are one clip, under the id that names it first.
        ids: dict[Path, str] = {}
        renamed: dict[str, str] = {}
        for items in [answered_items, *(source.tags.index.unique() for source in sources)]:
            paths = match_audio(items, study.audio) if len(items) else []
            renamed |= {item: ids.setdefault(path, item) for item, path in zip(items, paths, strict=True)}
        sources = [replace(source, tags=source.tags.rename(index=renamed)) for source in sources]
    tags = merge_tag_rows(sources)
    voted_tables = [table for table in annotations if table.kind != "rating" and study.uses_majority_vote]
    if not voted_tables:
        return tags
    votes = _join_votes([compute_majority_vote(table) for table in voted_tables])
    if not sources:
        return votes
    columns = votes.columns.union(tags.columns, sort=False)
    return tags.combine_first(votes).loc[votes.index.union(tags.index, sort=False), columns]


def _join_votes(votes: list[pd.DataFrame]) -> pd.DataFrame:
    """Two tables of classes may use one class name for different things, so the later gets a number."""
    joined = pd.concat(votes, axis=1)
    repeat_counts = joined.columns.to_series().groupby(level=0).cumcount()
    return joined.set_axis(
        [f"{name} ({count + 1})" if count else name for name, count in repeat_counts.items()], axis=1
    )


def _find_paths(directory: Path, items: pd.Index, *, adds_other_files: bool) -> tuple[pd.Index, list[Path]]:
    """Return `items` and their files. `adds_other_files` appends the directory's other files, named by their paths."""
    from earmark.audio.discovery import find_audio
    from earmark.audio.matching import match_audio

    paths = match_audio(list(items), directory) if len(items) else []
    matched_paths = set(paths)
    other_paths = [path for path in find_audio(directory) if path not in matched_paths] if adds_other_files else []
    relative_paths = [path.relative_to(directory) for path in other_paths]
    names = pd.Index([path.with_suffix("").as_posix() for path in relative_paths], dtype="str")
    is_ambiguous = names.duplicated(keep=False) | names.isin(items)
    names = names.where(~is_ambiguous, [path.as_posix() for path in relative_paths])
    return items.append(names), paths + other_paths


def _load_labels(study: Study, key: str, items: pd.Index, paths: list[Path] | None) -> pd.Series | None:
    """Read the table `key`. It may name a clip by its path in the audio directory, with or without the extension."""
    labels = study.load_table(key)
    if labels is None or paths is None or study.audio is None:
        return labels
    renamed = {}
    for item, path in zip(items, paths, strict=True):
        relative_path = path.relative_to(study.audio)
        for name in (relative_path.as_posix(), relative_path.with_suffix("").as_posix()):
            if item not in labels.index and name in labels.index and name not in items:
                renamed[name] = item
                break
    return labels.rename(index=renamed)


def _require_rows(study: Study, key: str, items: pd.Index, table_items: pd.Index) -> None:
    absent_items = items.difference(table_items, sort=False)
    if len(absent_items):
        hint = ", or mark their table `sound: no`" if key == "features" else ""
        raise InputError(
            f"{study.tables[key][0]['file'].name} has no {key} for the labelled items {format_values(absent_items)}. "
            f"Its own items are named like {format_values(table_items[:2])}. Add rows for them{hint}."
        )
