"""The result of feature extraction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from earmark.utils.arrays import Floats


@dataclass(frozen=True)
class AudioFeatures:
    """Arrays with a row per clip or window.

    Attributes:
        x: The features of a PatchDictionary, or the histograms of a Codebook.
        cues: The blocks "level" and "spectrum" of CueMeter; empty for a Codebook.
        embeddings: From a pretrained encoder; without one, there are no columns.
        durations: In seconds, shape (clips,).
    """

    x: Floats
    cues: dict[str, Floats]
    embeddings: Floats
    durations: Floats

    def __getitem__(self, rows: Any) -> Self:
        cues = {name: block[rows] for name, block in self.cues.items()}
        return type(self)(self.x[rows], cues, self.embeddings[rows], self.durations[rows])

    @classmethod
    def from_clip(cls, x: Floats, cues: dict[str, Floats], duration: float) -> Self:
        """Make a single row, without embeddings."""
        cues = {name: block[None] for name, block in cues.items()}
        return cls(x[None], cues, np.zeros((1, 0), np.float32), np.array([duration]))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the rows of one or more `parts`."""
        return cls(
            np.concatenate([part.x for part in parts]),
            {name: np.concatenate([part.cues[name] for part in parts]) for name in parts[0].cues},
            np.concatenate([part.embeddings for part in parts]),
            np.concatenate([part.durations for part in parts]),
        )
