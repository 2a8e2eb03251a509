"""The default features: responses to a dictionary of spectrogram patches, then rhythm and chroma descriptors.

Patches are whitened and compared with atoms that spherical k-means learned without tags. The strongest response
within a zone of frequencies is kept, which tolerates shifts in pitch, and its mean and SD over time describe the
clip. Standardized values weigh alike, so every view gives the same number of them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from earmark.audio.waveform import Waveform
from earmark.features.kmeans import fit_spherical_kmeans
from earmark.features.patches import VIEWS, Spectrograms, View, compute_segment_spectrograms, extract_patches
from earmark.features.rhythm_chroma import compute_rhythm_chroma_features
from earmark.utils.arrays import Floats
from earmark.utils.threads import map_in_threads

FEATURES_PER_VIEW = 768  # a mean and an SD for each atom in each zone
COMPONENT_COUNT = 40  # principal components kept by whitening
RELATIVE_REGULARIZATION = 0.01  # of the mean variance: limits the gain of the weakest components
MIN_VARIANCE = 1e-6
# The rounding error of a square in float32. A smaller relative variance is noise, which standardizing would magnify.
SQUARE_ROUNDING_ERROR = 3e-7


@dataclass(frozen=True)
class PatchDictionary:
    """Lists with one array for each of VIEWS.

    Attributes:
        means: The mean patch, shape (patch size,).
        whiteners: Shape (patch size, COMPONENT_COUNT).
        atoms: Unit columns, shape (COMPONENT_COUNT, atoms).
    """

    means: list[Floats]
    whiteners: list[Floats]
    atoms: list[Floats]

    def compute_features(self, blocks: Iterable[Waveform]) -> Floats:
        """Return the 6,741 features of one clip: the views in order, then rhythm and chroma.

        The segments of a long clip are weighted by the time for which they are not silent.
        """
        total_weight = 0
        weighted_sum = np.zeros(1)
        for spectrograms in compute_segment_spectrograms(blocks):
            responses = self._compute_responses(spectrograms)
            means = [rows.sum(axis=0) / len(rows) for rows in responses]
            mean_squares = [np.einsum("ij,ij->j", rows, rows) / len(rows) for rows in responses]
            statistics = np.concatenate([*means, *mean_squares, compute_rhythm_chroma_features(spectrograms)])
            weight = len(responses[0])
            total_weight += weight
            weighted_sum = weighted_sum + weight * statistics
        response_count = len(VIEWS) * FEATURES_PER_VIEW // 2
        mean, mean_square, rhythm_chroma = np.split(weighted_sum / total_weight, [response_count, 2 * response_count])
        variance = np.where(mean_square > (1 + SQUARE_ROUNDING_ERROR) * mean**2, mean_square - mean**2, 0)
        view_features = np.hstack([mean.reshape(len(VIEWS), -1), np.sqrt(variance).reshape(len(VIEWS), -1)])
        return np.concatenate([np.sqrt(view_features), rhythm_chroma], axis=None, dtype=np.float32)

    def get_atom_patches(self) -> dict[str, Floats]:
        """Return the unwhitened atoms of each view, shape (atoms, bands, frames), by the view's name and duration."""
        patches: dict[str, Floats] = {}
        for (name, view), whitener, atoms in zip(VIEWS.items(), self.whiteners, self.atoms, strict=True):
            flat_patches = atoms.T @ np.linalg.pinv(whitener)
            patches[f"{name}, {view.duration:.2f} s"] = flat_patches.reshape(-1, view.band_count, view.frame_count)
        return patches

    def _compute_responses(self, spectrograms: Spectrograms) -> list[Floats]:
        """Return for each view the strongest response to each atom in each zone, shape (times, zones * atoms)."""
        responses = []
        for view, mean, whitener, atoms in zip(VIEWS.values(), self.means, self.whiteners, self.atoms, strict=True):
            whitened = extract_patches(spectrograms, view) @ whitener
            whitened -= mean @ whitener
            pooled = []
            for zone in np.array_split(_compress_norms(whitened), view.zone_count):
                products = zone @ atoms
                pooled.append(np.abs(products, out=products).max(axis=0))
            responses.append(np.hstack(pooled))
        return responses


def fit_patch_dictionary(clip_patches: Sequence[Sequence[Floats]], seed: int) -> PatchDictionary:
    """Learn the dictionary from one result of `sample_patches` per clip. The order of the clips does not matter."""
    ordered_patches = sorted(clip_patches, key=lambda views: views[0].tobytes())
    patches_by_view = zip(*ordered_patches, strict=True)
    rngs = np.random.default_rng(seed).spawn(len(VIEWS))
    fits = map_in_threads(_fit_view, zip(VIEWS.values(), patches_by_view, rngs, strict=True))
    means, whiteners, atoms = map(list, zip(*fits, strict=True))
    return PatchDictionary(means, whiteners, atoms)


def _fit_view(view: View, clip_patches: Sequence[Floats], rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Return one view's mean patch, PCA whitener and atoms."""
    patches = np.concatenate(clip_patches)
    mean = patches.mean(axis=0)
    patches -= mean
    variances, components = np.linalg.eigh((patches.T @ patches / len(patches)).astype(float))
    variances = variances[-COMPONENT_COUNT:]
    regularized_variances = variances + RELATIVE_REGULARIZATION * variances.mean() + MIN_VARIANCE
    whitener = (components[:, -COMPONENT_COUNT:] / np.sqrt(regularized_variances)).astype(np.float32)
    whitened = patches @ whitener
    rms_norm = max(float(np.sqrt(np.square(whitened).sum(axis=1).mean())), 1)
    atom_count = FEATURES_PER_VIEW // 2 // view.zone_count
    atoms = fit_spherical_kmeans(_compress_norms(whitened / rms_norm), atom_count, rng)
    return mean, whitener / rms_norm, atoms.T.copy()


def _compress_norms(whitened: Floats) -> Floats:
    """Divide each patch p by sqrt(1 + |p|^2) in place, so that a few sharp onsets do not outweigh the rest."""
    whitened *= (1 / np.sqrt(1 + np.einsum("...i,...i", whitened, whitened)))[..., None]
    return whitened
