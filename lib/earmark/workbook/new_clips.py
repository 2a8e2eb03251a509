"""The clips that notebooks 12 and 17 tag: the `new_audio` directory, or else the study's best substitute."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

from earmark.audio.batch import check_audio
from earmark.audio.discovery import AUDIO_SUFFIXES, find_audio
from earmark.datasets.simulated_music import PREVALENCE, write_music
from earmark.evaluation.tagging.splits import attach_index, make_splits
from earmark.features.extractor import Source
from earmark.utils.arrays import Ints
from earmark.utils.validation import InputError
from earmark.workbook.clips import Clips, load_clips
from earmark.workbook.display import format_code
from earmark.workbook.settings import Settings
from earmark.workbook.study import Study

SIMULATED_CLIP_COUNT = 24
_PREFIX = "No `new_audio` was given, so we"

type TrainingData = tuple[Source | list[Path], pd.DataFrame, pd.Series | Ints | None]


@dataclass(frozen=True)
class NewClips:
    """Clips that the tagger is not trained on. Audio files are indexed by their path within their directory.

    Attributes:
        source: What a tagger takes: a Series of paths, or a DataFrame of features.
        paths: The audio files, if there are any.
        description: Markdown that says where the clips come from.
        truth: Their tags, if known.
        training_data: The clips, tags and groups to train on, unless a saved tagger is given.
    """

    source: pd.Series | pd.DataFrame
    paths: pd.Series | None
    description: str
    truth: pd.DataFrame | None = None
    training_data: TrainingData | None = None


def load_new_clips(study: Study, settings: Settings, output_directory: Path) -> NewClips:
    """Return `new_audio`; or else new simulated tunes, the study's untagged clips, or one held-out split."""
    if settings.new_audio and settings.tagger:
        return _load_directory(Path(settings.new_audio))
    if settings.new_audio and "features" in study.tables:
        raise InputError(
            f"The study {study.name!r} trains on its `features`, so its tagger cannot read the files in new_audio. "
            "Use a study with `audio` and no `features`, or give a saved `tagger`."
        )
    clips = load_clips(study)
    training_data: TrainingData = (clips.source, clips.tags, clips.groups)
    if settings.new_audio:
        return replace(_load_directory(Path(settings.new_audio)), training_data=training_data)
    if study.simulated and isinstance(clips.source, list) and set(clips.tags) == set(PREVALENCE):
        return replace(_simulate_clips(output_directory / "new_tunes", settings.seed + 1), training_data=training_data)

    rows = np.flatnonzero(clips.tags.isna().all(axis=1))
    description = f"{_PREFIX} tag the study's clips that have no tags: {len(rows):,}."
    if not len(rows) and settings.tagger:
        rows = np.arange(len(clips.items))
        description = (
            f"{_PREFIX} tag the study's own {len(rows):,} clips. **If the saved tagger was trained on them**, "
            "it looks better here than it will on new audio."
        )
    elif not len(rows):
        splits = make_splits(
            attach_index(clips.source, clips.items),
            clips.tags,
            groups=clips.groups,
            folds=clips.folds,
            split_count=settings.splits,
            seed=settings.seed,
            max_clips=settings.most_clips,
        )
        split = max(splits, key=lambda split: split.test_group_count)  # one prolific uploader makes a poor example
        training_data = (split.train, split.tags, split.groups)
        rows = clips.items.get_indexer(split.truth.index)
        description = f"{_PREFIX} take {len(rows):,} of the study's own clips. The tagger learns from the others only."

    names = name_clips(study, clips)[rows]
    paths = None if clips.paths is None else pd.Series([clips.paths[row] for row in rows], names)
    source = paths if isinstance(clips.source, list) else pd.DataFrame(clips.source[rows], names)
    truth = clips.tags.iloc[rows].set_axis(names)
    return NewClips(source, paths, description, truth if truth.notna().any(axis=None) else None, training_data)


def name_clips(study: Study, clips: Clips) -> pd.Index:
    """Return each audio file's path within the study's directory, or the item ids if the study has features."""
    if study.audio is None or not isinstance(clips.source, list):
        return clips.items
    return pd.Index([path.relative_to(study.audio).as_posix() for path in clips.source], name="item")


def _load_directory(directory: Path) -> NewClips:
    paths = pd.Series({path.relative_to(directory).as_posix(): path for path in find_audio(directory)})
    minutes = sum(check_audio(paths)) / 60
    description = f"Audio files in the directory: {len(paths):,}, lasting {minutes:,.1f} minutes."
    suffixes = {path.suffix.lower() for path in directory.rglob("[!.]*.*") if path.is_file()}
    if other_suffixes := sorted(suffixes - AUDIO_SUFFIXES):
        description += f" Files of these types are left out: {', '.join(map(format_code, other_suffixes))}."
    return NewClips(paths, paths, description)


def _simulate_clips(directory: Path, seed: int) -> NewClips:
    strengths = write_music(directory, SIMULATED_CLIP_COUNT, seed, prefix="new")
    truth = strengths.gt(-ndtri(pd.Series(PREVALENCE))).rename(lambda name: f"{name}.wav")
    paths = pd.Series({name: directory / name for name in truth.index})
    description = f"{_PREFIX} synthesise {SIMULATED_CLIP_COUNT} tunes that the tagger has never heard."
    return NewClips(paths, paths, description, truth)
