"""What a Tagger remembers about its training clips. It names them, so it is not saved."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import pandas as pd

from earmark.tagging.training_set import TrainingSet
from earmark.utils.arrays import Floats


@dataclass(frozen=True)
class TrainingRecord:
    """The cross-validation of one fit.

    Attributes:
        index: The ids of all clips that `fit` was given.
        validation_set: The tagged clips that were cross-validated, without features. `row_indices` refer to `index`.
        held_out_scores, held_out_probabilities: Of those clips, shape (clips, tags).
        tagged_digests: `compute_row_digests` of all tagged clips, which recognizes them under any name.
    """

    index: pd.Index
    validation_set: TrainingSet
    held_out_scores: Floats
    held_out_probabilities: Floats
    tagged_digests: set[bytes]


def compute_row_digests(rows: Iterable[Floats]) -> list[bytes]:
    """Return a hash of each row of features."""
    return [blake2b(row.astype(np.float32).tobytes(), digest_size=16).digest() for row in rows]
