"""The correlations between questions, and the main factors of the items."""

import numpy as np
import pandas as pd

from earmark.irt.joint.covariances import Covariances
from earmark.irt.summary import compute_interval
from earmark.utils.arrays import Floats

MIN_VARIANCE = 1e-3  # of the answers' variance; a moment estimate can be negative
MIN_FACTOR_EIGENVALUE = 1.0  # Kaiser's rule: a factor must explain as much as one question does


def compute_correlation(covariance: Floats) -> Floats:
    """Return the correlations of (..., questions, questions) moment estimates, clipped to [-1, 1]."""
    sd = np.sqrt(np.maximum(np.diagonal(covariance, axis1=-2, axis2=-1), MIN_VARIANCE))
    return np.asarray((covariance / (sd[..., :, None] * sd[..., None, :])).clip(-1, 1))


def build_correlations(
    questions: pd.Index, estimate: Covariances, replicates: Covariances, interval_probability: float
) -> pd.DataFrame:
    """Return a row per pair of questions. The estimates are not shrunk, since that would mix halo into the items'."""
    first_idx, second_idx = np.triu_indices(len(questions), 1)
    table = pd.DataFrame({"first": questions[first_idx], "second": questions[second_idx]})
    for name, covariance, covariance_replicates in zip(Covariances._fields, estimate, replicates, strict=True):
        draws = compute_correlation(covariance_replicates)[:, first_idx, second_idx]
        lower, _, upper = compute_interval(draws, interval_probability)
        correlation = compute_correlation(covariance)[first_idx, second_idx]
        table[f"{name}_correlation"] = correlation
        table[f"{name}_lower"] = np.minimum(lower, correlation)
        table[f"{name}_upper"] = np.maximum(upper, correlation)
    return table


def build_factors(questions: pd.Index, item_covariance: Floats) -> pd.DataFrame:
    """Return the loadings of the leading principal components of the items' correlations. The largest is positive."""
    eigenvalues, axes = np.linalg.eigh(compute_correlation(item_covariance))
    factor_count = max(int((eigenvalues > MIN_FACTOR_EIGENVALUE).sum()), 1)
    eigenvalues = eigenvalues[::-1][:factor_count]
    loadings = (axes[:, ::-1][:, :factor_count] * np.sqrt(eigenvalues)).T
    loadings *= np.sign(np.take_along_axis(loadings, np.abs(loadings).argmax(axis=1, keepdims=True), axis=1))
    return pd.DataFrame(
        {
            "factor": np.repeat(np.arange(1, factor_count + 1), len(questions)),
            "question": np.tile(questions, factor_count),
            "loading": loadings.ravel(),
            "variance_share": np.repeat(eigenvalues / len(questions), len(questions)),
        }
    )
