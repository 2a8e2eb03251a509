"""The inverse mass matrix: the posterior's scales and correlations, adapted in warm-up so that steps can be long.

For a normal posterior the draws have its covariance and their gradients the inverse. The geometric mean of the two
estimates, as in nutpie, needs far fewer draws than either alone.
"""

from typing import NamedTuple, Self

import numpy as np

from earmark.utils.arrays import Floats, Ints
from earmark.utils.jit import njit_no_alloc

MAX_RANK = 24  # of the low-rank correction, which every integrator stage applies
MAX_BLOCK_SIZE = 16  # a larger dense block costs more than it saves
MIN_VARIANCE_RATIO = 1.3  # a direction whose variance is within this factor of 1 is not worth correcting
MIN_SD = 1e-9  # below this, the chains have not moved and give no estimate


class InverseMassMatrix(NamedTuple):
    """The product S B L B S of a diagonal, a block-diagonal and a low-rank factor.

    Attributes:
        scale: (parameters,) the diagonal of S.
        block_idx: (block size, blocks) the parameters of each block of B.
        block_root: (block size, block size, blocks) the symmetric blocks of B.
        direction: (rank, parameters) orthonormal eigenvectors of L, which is the identity elsewhere.
        variance: (rank,) their eigenvalues.
    """

    scale: Floats
    block_idx: Ints
    block_root: Floats
    direction: Floats
    variance: Floats

    @classmethod
    def from_scale(cls, scale: Floats) -> Self:
        """Return the diagonal matrix for the posterior SDs `scale`."""
        return cls(
            scale,
            block_idx=np.empty((0, 0), np.uint32),
            block_root=np.empty((0, 0, 0)),
            direction=np.empty((0, len(scale)), np.float32),
            variance=np.empty(0),
        )


def estimate_scale(positions: Floats, gradients: Floats, previous_scale: Floats) -> Floats:
    """Return each parameter's posterior SD, sqrt(sd(position) / sd(gradient)), from (draws, parameters) arrays."""
    position_sd = positions.std(axis=0)
    gradient_sd = gradients.std(axis=0)
    has_moved = (position_sd > MIN_SD) & (gradient_sd > MIN_SD)
    return np.where(has_moved, np.sqrt(position_sd / np.maximum(gradient_sd, MIN_SD)), previous_scale)


def estimate_inverse_mass_matrix(
    positions: Floats, gradients: Floats, scale: Floats, block_idx: Ints
) -> InverseMassMatrix:
    """Fit the block-diagonal and low-rank factors to warm-up draws.

    Args:
        positions: (draws, parameters).
        gradients: (draws, parameters), of the log density at `positions`.
        scale: (parameters,) from `estimate_scale`.
        block_idx: (block size, blocks) the parameters that are expected to correlate.
    """
    parameter_count = positions.shape[1]
    matrix = InverseMassMatrix.from_scale(scale)
    whitened = (positions - positions.mean(axis=0)) / scale
    whitened_gradients = (gradients - gradients.mean(axis=0)) * scale
    if parameter_count <= MAX_RANK:
        basis = np.eye(parameter_count)
    else:
        if 1 < len(block_idx) <= MAX_BLOCK_SIZE:
            block_root = _whiten_blocks(whitened, whitened_gradients, block_idx)
            matrix = matrix._replace(block_idx=block_idx.astype(np.uint32, "C"), block_root=block_root)
        # A whitened draw and its gradient cancel wherever the covariance is right, so search where they do not.
        misfit = whitened + whitened_gradients
        _, draw_weights = np.linalg.eigh(misfit @ misfit.T)
        basis = np.linalg.qr(misfit.T @ draw_weights[:, -MAX_RANK:]).Q
    variance, direction = _decompose_covariance(basis.T @ whitened.T, basis.T @ whitened_gradients.T)
    is_kept = np.abs(np.log(variance)) > np.log(MIN_VARIANCE_RATIO)
    # Every stage reads all the directions, and in single precision more of them stay in the processor's cache.
    kept_directions = (basis @ direction[:, is_kept]).T.astype(np.float32, "C")
    return matrix._replace(direction=kept_directions, variance=variance[is_kept])


def _whiten_blocks(positions: Floats, gradients: Floats, block_idx: Ints) -> Floats:
    """Remove each block's covariance from `positions` and `gradients` in place, and return its square root."""
    block_positions = positions.T[block_idx.T]
    block_gradients = gradients.T[block_idx.T]
    variance, direction = _decompose_covariance(block_positions, block_gradients)
    root = (direction * variance[:, None] ** 0.5) @ direction.mT
    inverse_root = (direction * variance[:, None] ** -0.5) @ direction.mT
    positions.T[block_idx.T] = inverse_root @ block_positions
    gradients.T[block_idx.T] = root @ block_gradients
    return np.ascontiguousarray(root.T)


def _decompose_covariance(positions: Floats, gradients: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues and eigenvectors of the geometric mean of cov(positions) and cov(gradients)**-1.

    Both arguments are centred, with shape (..., parameters, draws). A ridge shrinks the result toward the identity.
    """
    size, draw_count = positions.shape[-2:]
    ridge = size / draw_count * np.eye(size)
    precision, axes = np.linalg.eigh(gradients @ gradients.mT / draw_count + ridge)
    precision_root = axes * np.sqrt(precision)[..., None, :]
    covariance = positions @ positions.mT / draw_count + ridge
    ratio, rotation = np.linalg.eigh(precision_root.mT @ covariance @ precision_root)
    mean_root = (precision_root / precision[..., None, :]) @ rotation * ratio[..., None, :] ** 0.25
    return np.linalg.eigh(mean_root @ mean_root.mT)


@njit_no_alloc
def apply_low_rank(vector: Floats, direction: Floats, factor: Floats) -> None:
    """Multiply the component of `vector` along each `direction[r]` by `factor[r]`, in place."""
    for r in range(len(factor)):
        component = 0.0
        for d in range(len(vector)):
            component += direction[r, d] * vector[d]
        component *= factor[r] - 1
        for d in range(len(vector)):
            vector[d] += component * direction[r, d]


@njit_no_alloc
def apply_blocks(vector: Floats, block_idx: Ints, block_root: Floats, scratch: Floats) -> None:
    """Multiply `vector` by the block-diagonal factor, in place. `scratch` is (block size + 1, blocks)."""
    block_size, block_count = block_idx.shape
    for row in range(block_size):
        for block in range(block_count):
            scratch[row, block] = vector[block_idx[row, block]]
    for row in range(block_size):
        scratch[block_size] = 0.0
        for column in range(block_size):
            for block in range(block_count):
                scratch[block_size, block] += block_root[row, column, block] * scratch[column, block]
        for block in range(block_count):
            vector[block_idx[row, block]] = scratch[block_size, block]
