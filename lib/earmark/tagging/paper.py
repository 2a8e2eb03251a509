"""SSCDE as Takagi et al. (2010) describe it: SemiCCA, then SSKDE in its latent space."""

from dataclasses import dataclass

import numpy as np

from earmark.tagging.semicca import SemiCCA
from earmark.tagging.settings import PAPER_DEFAULTS
from earmark.tagging.sskde import SSKDE
from earmark.tagging.training_set import TrainingSet
from earmark.utils.arrays import Floats
from earmark.utils.validation import InputError

# The method holds dense matrices of clips by clips and of features by features.
MAX_CLIPS = 10_000
MAX_FEATURES = 10_000


@dataclass(frozen=True)
class PaperModel:
    """The two fitted stages."""

    semicca: SemiCCA
    sskde: SSKDE

    def compute_scores(self, x: Floats) -> Floats:
        """Map features of shape (clips, features) to uncalibrated scores from 0 to 1, of shape (clips, tags)."""
        return self.sskde.predict_proba(self.semicca.transform(x))


def fit_semicca(
    training_set: TrainingSet, *, beta: float = PAPER_DEFAULTS["beta"], dimensions: int = PAPER_DEFAULTS["dimensions"]
) -> SemiCCA:
    """Fit the first stage, which several calls of `fit_paper_model` can share."""
    validate_size(*training_set.x.shape)
    return SemiCCA(beta, dimensions).fit(training_set.x, training_set.semi_supervised_tags)


def fit_paper_model(
    training_set: TrainingSet,
    semicca: SemiCCA,
    *,
    gamma: float = PAPER_DEFAULTS["gamma"],
    mu: float = PAPER_DEFAULTS["mu"],
    propagate: bool = True,
    embed_with_tags: bool = True,
) -> PaperModel:
    """Fit SSKDE in the latent space of a fitted `semicca`.

    Args:
        gamma, mu: See SSKDE.
        propagate: False uses the tagged clips only.
        embed_with_tags: False embeds the tagged clips by f_x, like all others, instead of f_xy.
    """
    y = training_set.semi_supervised_tags
    z = semicca.transform(training_set.x, y if embed_with_tags else None)
    sample_weight = np.where(training_set.tagged, training_set.weights.max(axis=1), 1)
    rows = training_set.tagged | propagate
    return PaperModel(semicca, SSKDE(gamma, mu).fit(z[rows], y[rows], sample_weight[rows]))


def validate_size(clip_count: int, feature_count: int = 0) -> None:
    """Raise InputError for more than MAX_CLIPS clips or MAX_FEATURES features."""
    if clip_count > MAX_CLIPS or feature_count > MAX_FEATURES:
        raise InputError(
            f'recipe="paper" holds a clips-by-clips matrix, and takes at most {MAX_CLIPS:,} clips and '
            f'{MAX_FEATURES:,} features. Use recipe="sscde" or recipe="default".'
        )
