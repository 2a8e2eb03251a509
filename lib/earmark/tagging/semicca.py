"""Semi-supervised canonical correlation analysis (Takagi et al. 2010, equations 8 to 15 and 20, corrected)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from earmark.tagging.settings import PAPER_DEFAULTS, validate_ranges
from earmark.tagging.training_set import read_tag_matrix, split_tagged_rows
from earmark.utils.arrays import Floats
from earmark.utils.threads import limit_blas_threads

MIN_EIGENVALUE = 1e-10  # smaller components are rounding noise
MIN_RELATIVE_SD = 1e-8  # below this share of a component's SD, one view does not take part in it
JITTER = 1e-12  # relative to the diagonal; keeps C positive definite


class SemiCCA(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A latent space shared by features and tags: CCA on the tagged clips, blended with PCA on all clips.

    Solves the generalized eigenvalue problem B w = lambda C w, with

        B = beta [0 Txy; Txy' 0] + (1 - beta) [Sxx 0; 0 Syy]        C = beta [Txx 0; 0 Syy] + (1 - beta) I

    where Txx, Txy and Syy are covariances over the N tagged clips, and Sxx is over all clips.

    Args:
        beta: 1 is CCA, and 0 is PCA.
        dimensions: The maximum number of components. There are never more than features, tags or N - 1.
        ridge: A share of each view's mean variance, added to C only at beta = 1, where C is singular for histograms.

    Attributes:
        x_mean_, y_mean_: Shapes (features,) and (tags,).
        x_weights_, y_weights_: Shapes (features, components) and (tags, components). The projections
            u = (x - x_mean_) @ x_weights_ and v = (y - y_mean_) @ y_weights_ have variance 1, or are zero.
        eigenvalues_: Shape (components,), descending.

    >>> x = np.array([[0.0, 5], [1, 3], [2, 4], [3, 4]])
    >>> SemiCCA().fit(x, [0, 0, 1, np.nan]).transform(x).shape
    (4, 1)
    """

    x_mean_: Floats
    y_mean_: Floats
    x_weights_: Floats
    y_weights_: Floats
    eigenvalues_: Floats

    def __init__(
        self, beta: float = PAPER_DEFAULTS["beta"], dimensions: int = PAPER_DEFAULTS["dimensions"], ridge: float = 1e-3
    ) -> None:
        self.beta = beta
        self.dimensions = dimensions
        self.ridge = ridge

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Fit to features `x` of shape (clips, features) and tags `y` of shape (clips, tags).

        A row of NaN in `y` is an untagged clip. Any other NaN is replaced by the tag's frequency.
        """
        validate_ranges(self.get_params())
        features = validate_data(self, x, dtype=[np.float64, np.float32])
        tagged, tags = split_tagged_rows(read_tag_matrix(y, len(features)))
        self.x_mean_ = features.mean(axis=0, dtype=float)
        self.y_mean_ = tags.mean(axis=0)
        features = features - self.x_mean_
        tags = tags - self.y_mean_
        count = max(1, min(self.dimensions, self.n_features_in_, tags.shape[1], len(tags) - 1))
        with limit_blas_threads():
            # Every solution lies in the span of the clips, which is a far smaller problem when clips are few.
            basis = linalg.qr(features.T, mode="economic")[0] if 2 * len(features) < self.n_features_in_ else None
        features = features if basis is None else features @ basis
        b, c = self._build_matrices(features, features[tagged], tags)
        with limit_blas_threads():
            eigenvalues, vectors = linalg.eigh(b, c, subset_by_index=(len(b) - count, len(b) - 1), check_finite=False)
        kept = np.flatnonzero(eigenvalues > MIN_EIGENVALUE)[::-1]
        x_weights, y_weights = np.split(vectors[:, kept], [features.shape[1]])
        u_sd = (features @ x_weights).std(axis=0)
        v_sd = (tags @ y_weights).std(axis=0)
        x_weights = x_weights if basis is None else basis @ x_weights
        # Each component's largest weight is made positive, so that results do not depend on the solver.
        stacked = np.vstack([x_weights, y_weights])
        signs = np.sign(stacked[np.abs(stacked).argmax(axis=0), np.arange(len(kept))])
        min_sd = MIN_RELATIVE_SD * (u_sd + v_sd)
        self.x_weights_ = signs * x_weights / np.where(u_sd > min_sd, u_sd, np.inf)
        self.y_weights_ = signs * y_weights / np.where(v_sd > min_sd, v_sd, np.inf)
        self.eigenvalues_ = eigenvalues[kept]
        return self

    @property
    def correlations_(self) -> Floats:
        """The eigenvalues, capped at 1. They exceed 1 when beta < 1 and some direction has a variance above 1."""
        return np.minimum(self.eigenvalues_, 1)

    def transform(self, x: ArrayLike, y: ArrayLike | None = None) -> Floats:
        """Return latent coordinates of shape (clips, components).

        A clip without tags is at f_x = sqrt(lambda) u. One whose row of `y` is not all NaN is at
        f_xy = sqrt(lambda) (u + v) / (1 + lambda).
        """
        check_is_fitted(self)
        features = validate_data(self, x, dtype=[np.float64, np.float32], reset=False)
        coordinates = (features - self.x_mean_) @ self.x_weights_
        if y is not None:
            centered_tags = read_tag_matrix(y, len(features)) - self.y_mean_
            tagged = ~np.isnan(centered_tags).all(axis=1)
            v = np.nan_to_num(centered_tags[tagged]) @ self.y_weights_
            coordinates[tagged] = (coordinates[tagged] + v) / (1 + self.correlations_)
        return np.asarray(np.sqrt(self.correlations_) * coordinates)

    def _build_matrices(self, x: Floats, tagged_x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Return B and C from the centered features of all clips and of the tagged clips, and the centered tags."""
        beta = self.beta
        txx = tagged_x.T @ tagged_x / len(y)
        txy = tagged_x.T @ y / len(y)
        sxx = x.T @ x / len(x)
        syy = y.T @ y / len(y)
        b = np.block([[(1 - beta) * sxx, beta * txy], [beta * txy.T, (1 - beta) * syy]])
        c = beta * linalg.block_diag(txx, syy)
        diagonal = 1 - beta + JITTER * c.diagonal()
        if beta == 1:
            mean_variances = [np.trace(txx) / self.n_features_in_, np.trace(syy) / len(syy)]
            diagonal += self.ridge * np.repeat(mean_variances, [len(txx), len(syy)])
        c[np.diag_indices_from(c)] += np.where(diagonal > 0, diagonal, 1)
        return b, c

    def __sklearn_tags__(self) -> Any:
        estimator_tags = super().__sklearn_tags__()
        estimator_tags.target_tags.required = True
        return estimator_tags
