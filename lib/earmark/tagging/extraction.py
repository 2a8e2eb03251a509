"""From a Tagger's clips to their features, through the encoders that it has fitted."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from earmark.audio.decode import Clip
from earmark.features.audio_features import AudioFeatures
from earmark.features.extractor import Encoder, Extractor
from earmark.features.pretrained import PretrainedEncoder, resolve_encoder
from earmark.features.windows import WindowBatch, extract_windows
from earmark.tagging.clip_features import ClipFeatures
from earmark.tagging.clips import Clips
from earmark.utils.progress import track_progress
from earmark.utils.validation import InputError


@dataclass(frozen=True)
class FeaturePipeline:
    """Extracts features from audio, or passes through a matrix of `feature_count` columns if `encoder` is None."""

    extractor: Extractor
    encoder: Encoder
    pretrained: PretrainedEncoder | None
    feature_count: int = 0

    def extract(self, clips: Clips) -> ClipFeatures:
        """Return a row per clip."""
        self._validate_clips(clips)
        if not isinstance(clips.source, list):
            return ClipFeatures(clips.source)
        return ClipFeatures.from_audio_features(
            self.extractor.extract_features(self.encoder, clips.source, self.pretrained)
        )

    def extract_intervals(self, recordings: list[Clip], intervals: pd.DataFrame) -> ClipFeatures:
        """Return a row per row of `intervals`, whose columns are recording (an index), start_time and end_time."""
        parts = []
        positions = []
        by_recording = intervals.groupby("recording").indices
        for recording, rows in track_progress(by_recording.items(), "Reading recordings", len(by_recording)):
            start_times, end_times = intervals[["start_time", "end_time"]].to_numpy()[rows].T
            parts.append(
                self.extractor.extract_intervals(
                    self.encoder, recordings[recording], start_times, end_times, self.pretrained
                )
            )
            positions.append(rows)
        return ClipFeatures.from_audio_features(AudioFeatures.concatenate(parts)[np.concatenate(positions).argsort()])

    def iterate_windows(self, clip: Clip, window_seconds: float, hop_seconds: float) -> Iterator[WindowBatch]:
        """Decode `clip` once, and yield its windows in batches."""
        assert self.encoder is not None
        return extract_windows(self.encoder, clip, window_seconds, hop_seconds, self.pretrained)

    def _validate_clips(self, clips: Clips) -> None:
        """Raise InputError unless `clips` is of the kind that this pipeline was fitted to."""
        expected = f"{self.feature_count} features" if self.encoder is None else "audio"
        if isinstance(clips.source, list):
            if self.encoder is None:
                raise InputError(f"clips is audio, but Tagger is expecting {expected} as input.")
        elif self.encoder is not None or clips.source.shape[1] != self.feature_count:
            raise InputError(f"X has {clips.source.shape[1]} features, but Tagger is expecting {expected} as input.")


def learn_features(
    extractor: Extractor, clips: Clips, pretrained_name: str | Path | None, intervals: pd.DataFrame | None = None
) -> tuple[FeaturePipeline, ClipFeatures]:
    """Fit a pipeline to `clips`, without tags. Return it with the features of the clips, or of their `intervals`."""
    if not isinstance(clips.source, list):
        if pretrained_name is not None:
            raise InputError(f"encoder={pretrained_name!r} has no effect, because clips holds features. Give audio.")
        return FeaturePipeline(extractor, None, None, clips.source.shape[1]), ClipFeatures(clips.source)
    pretrained = None if pretrained_name is None else resolve_encoder(str(pretrained_name))
    if intervals is not None:
        pipeline = FeaturePipeline(extractor, extractor.fit_encoder(clips.source), pretrained)
        return pipeline, pipeline.extract_intervals(clips.source, intervals)
    encoder, features = extractor.learn_features(clips.source, pretrained)
    return FeaturePipeline(extractor, encoder, pretrained), ClipFeatures.from_audio_features(features)
