"""The features of a set of clips, in the blocks that the models treat differently."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from earmark.features.audio_features import AudioFeatures
from earmark.utils.arrays import Floats, Mask

SILENCE_PEAK_DB = -89  # relative to full scale; includes the one-bit dither of 16-bit audio


@dataclass(frozen=True)
class ClipFeatures:
    """Arrays with a row per clip. Features that the user computed have only `x`.

    Attributes:
        x: The main features, shape (clips, features).
        cues: Small blocks that only some tags use, by name.
        pretrained_count: The number of columns at the end of `x` that come from a pretrained encoder.
        durations: In seconds, shape (clips,).
    """

    x: Floats
    cues: dict[str, Floats] = field(default_factory=dict)
    pretrained_count: int = 0
    durations: Floats | None = None

    @classmethod
    def from_audio_features(cls, features: AudioFeatures) -> Self:
        pretrained_count = features.embeddings.shape[1]
        x = np.hstack([features.x, features.embeddings]) if pretrained_count else features.x
        return cls(x, dict(features.cues), pretrained_count, features.durations)

    def __getitem__(self, rows: Any) -> Self:
        cues = {name: block[rows] for name, block in self.cues.items()}
        return replace(
            self, x=self.x[rows], cues=cues, durations=None if self.durations is None else self.durations[rows]
        )

    @property
    def is_silent(self) -> Mask:
        """Whether each clip is digital silence, shape (clips,)."""
        return self.cues["level"][:, 0] < SILENCE_PEAK_DB if "level" in self.cues else np.zeros(len(self.x), bool)
