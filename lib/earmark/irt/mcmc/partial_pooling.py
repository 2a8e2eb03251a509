"""Partial pooling: effects that are Normal(0, sd) with the sd learned, in a partially non-centred parameterisation.

A model's log density takes effects. The sampler moves `raw` values instead:

    effect = precision_weighted_mean / precision + raw / sqrt(precision),   precision = 1 / sd**2 + information

`information` and `precision_weighted_mean` are the natural parameters of a normal approximation to each effect's
likelihood. Whether an effect rests on one observation or thousands, raw is then close to Normal(0, 1) at every sd, so
there is no funnel. The approximation, which warm-up improves, changes the sampler's speed and never the posterior.

Effects come in blocks. A block with a `centering_weight` is passed on less its weighted mean, so adding a constant to
it changes nothing. That constant would mix slowly under its own prior, so it gets one that is Normal(0, 1) in raw.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from earmark.utils.arrays import Floats, Ints
from earmark.utils.jit import njit_cached, njit_no_alloc

START, END, LOG_SD = range(3)  # the columns of `ParameterLayout.blocks`
JACOBIAN_CHUNK = 32  # factors multiplied between two checks for underflow; one logarithm then serves many effects
MIN_JACOBIAN = 1e-50
MIN_CENTERING_WEIGHT = 1e-12  # a centred block is recognised by its positive weights


class ParameterLayout(NamedTuple):
    """The sampler's vector. All attributes but `blocks` have shape (parameters,).

    Attributes:
        initial: the centre of the chains' starting points, in raw units.
        scale: a rough posterior SD, in raw units.
        information: the precision of each pooled effect's approximate likelihood.
        precision_weighted_mean: that likelihood's mean times its precision.
        centering_weight: sums to 1 over a centred block, and is 0 elsewhere.
        blocks: (blocks, 3) each block's first index, its end, and the index of its log sd.
    """

    initial: Floats
    scale: Floats
    information: Floats
    precision_weighted_mean: Floats
    centering_weight: Floats
    blocks: Ints

    @classmethod
    def from_unpooled(cls, initial: ArrayLike, scale: ArrayLike) -> Self:
        """Return a layout of parameters whose prior is part of the model's own log density."""
        values = np.array(initial, float)
        size = len(values)
        return cls(
            values, np.full(size, scale, float), np.zeros(size), np.zeros(size), np.zeros(size), np.empty((0, 3), int)
        )

    @classmethod
    def from_pooled(
        cls, information: Floats, log_sd_idx: int, centering_weight: Floats | float, estimate: Floats | float = 0.0
    ) -> Self:
        """Return a layout with a block of effects for each row of `information`.

        Args:
            information: (blocks, effects) or (effects,), a rough likelihood precision of each effect.
            log_sd_idx: the index of the blocks' log sd in the concatenated layout.
            centering_weight: sums to 1 along a row, or is 0 to leave the mean in.
            estimate: a rough maximum-likelihood value of each effect.
        """
        information = np.atleast_2d(information)
        block_count, block_size = information.shape
        blocks = [(row * block_size, (row + 1) * block_size, log_sd_idx) for row in range(block_count) if block_size]
        return cls(
            initial=np.zeros(information.size),
            scale=np.ones(information.size),
            information=information.ravel(),
            precision_weighted_mean=(information * estimate).ravel(),
            centering_weight=np.full(information.shape, centering_weight, float).ravel(),
            blocks=np.array(blocks, int).reshape(-1, 3),
        )

    @classmethod
    def concatenate(cls, *parts: Self) -> Self:
        """Join layouts whose `log_sd_idx` count from the start of the result."""
        shifted = [cls.from_unpooled([], [])]
        offset = 0
        for part in parts:
            shifted.append(part._replace(blocks=part.blocks + np.array([offset, offset, 0])))
            offset += len(part.initial)
        return cls(*map(np.concatenate, zip(*shifted, strict=True)))

    def append(self, other: Self) -> Self:
        """Return this layout followed by `other`, whose `log_sd_idx` count from its own start."""
        return self.concatenate(self, other._replace(blocks=other.blocks + np.array([0, 0, len(self.initial)])))

    def scale_standard_effects(self, standard: Floats) -> Floats:
        """Return the model's vectors from (draws, parameters) rows whose effects are in units of their sd."""
        zeros = np.zeros_like(self.information)
        return transform_draws(standard, self._replace(information=zeros, precision_weighted_mean=zeros))

    def adapt(
        self, positions: Floats, gradients: Floats, scale: Floats, chain_positions: Floats
    ) -> tuple[Self, Floats, Floats]:
        """Refit the approximate likelihoods to warm-up draws. A block without any information is left as it is.

        Args:
            positions: (draws, parameters) in raw units.
            gradients: (draws, parameters), of the log density at `positions`.
            scale: (parameters,) the posterior SD of each raw value.
            chain_positions: (chains, parameters) the chains' current positions.

        Returns:
            The new layout, and `scale` and `chain_positions` in its raw units.
        """
        blocks = self.blocks[[self.information[start:end].any() for start, end, _ in self.blocks]]
        sizes = blocks[:, END] - blocks[:, START]
        pooled_idx = np.arange(sizes.sum()) + np.repeat(blocks[:, END] - sizes.cumsum(), sizes)
        old_information = self.information[pooled_idx]

        def get_prior_precision(rows: Floats) -> Floats:
            return np.exp(-2 * rows[..., blocks[:, LOG_SD]]).repeat(sizes, axis=-1)

        def get_effects(rows: Floats, precision: Floats) -> Floats:
            return np.asarray(
                rows[:, pooled_idx] / np.sqrt(precision) + self.precision_weighted_mean[pooled_idx] / precision
            )

        typical_prior = get_prior_precision(positions.mean(axis=0))
        new_information = np.maximum((typical_prior + old_information) / scale[pooled_idx] ** 2 - typical_prior, 0)
        # For a normal posterior, precision * draw + gradient is the precision-weighted mean at every draw.
        prior = get_prior_precision(positions)
        effects = get_effects(positions, prior + old_information)
        effect_gradients = gradients[:, pooled_idx] * np.sqrt(prior + old_information)
        new_weighted_mean = (effects * (prior + new_information) + effect_gradients).mean(axis=0)

        prior = get_prior_precision(chain_positions)
        root = np.sqrt(prior + new_information)
        moved = chain_positions.copy()
        moved[:, pooled_idx] = get_effects(chain_positions, prior + old_information) * root - new_weighted_mean / root
        new_scale = scale.copy()
        new_scale[pooled_idx] *= np.sqrt((typical_prior + new_information) / (typical_prior + old_information))
        layout = self._replace(
            information=self.information.copy(), precision_weighted_mean=self.precision_weighted_mean.copy()
        )
        layout.information[pooled_idx] = new_information
        layout.precision_weighted_mean[pooled_idx] = new_weighted_mean
        return layout, new_scale, moved


@njit_no_alloc
def evaluate_normal(value: float, mean: float, sd: float) -> tuple[float, float]:
    """Return the normal log density at `value`, up to a constant, and its derivative."""
    z = (value - mean) / sd
    return -0.5 * z * z, -z / sd


@njit_cached
def transform_draws(positions: Floats, layout: ParameterLayout) -> Floats:
    """Return the model's vector for each row of the raw (draws, parameters) `positions`."""
    parameters = np.empty_like(positions)
    conditional_sd = np.empty(positions.shape[1])
    for draw in range(len(positions)):
        transform_raw(positions[draw], layout, parameters[draw], conditional_sd)
    return parameters


@njit_no_alloc
def transform_raw(raw: Floats, layout: ParameterLayout, parameters: Floats, conditional_sd: Floats) -> None:
    """Fill `parameters` with the model's vector, and `conditional_sd` with 1 / sqrt(precision) of each effect."""
    for d in range(len(raw)):
        parameters[d] = raw[d]
    for block in range(len(layout.blocks)):
        # Unsigned indices spare numba's check for negative ones, which would stop vectorisation.
        indices = range(np.uint64(layout.blocks[block, START]), np.uint64(layout.blocks[block, END]))
        prior_precision = np.exp(-2 * raw[layout.blocks[block, LOG_SD]])
        for d in indices:
            conditional_sd[d] = 1 / np.sqrt(prior_precision + layout.information[d])
        weighted_mean = 0.0
        for d in indices:
            parameters[d] = (raw[d] + layout.precision_weighted_mean[d] * conditional_sd[d]) * conditional_sd[d]
            weighted_mean += layout.centering_weight[d] * parameters[d]
        for d in indices:
            parameters[d] -= weighted_mean


@njit_no_alloc
def transform_raw_vjp(raw: Floats, layout: ParameterLayout, conditional_sd: Floats, gradient: Floats) -> float:
    """Turn the gradient for the model's vector into that for `raw`, in place, with the effects' prior added.

    With t = 1 / sd**2, p = t + information, w = p**-0.5, m = precision_weighted_mean and e = (raw + m * w) * w, a block
    has the log prior (with its Jacobian) sum(log(sqrt(t) * w)) - t * sum((e - mean(e))**2) / 2. A centred block adds
    (log(P / t) - P * shift**2) / 2 for its constant, where P = sum(p) and shift = sum(raw * w * p) / P; any other takes
    mean(e) as 0. The derivatives follow from de/draw = w, de/dt = -(raw / 2 + m * w) * w**3 and dt/dlog(sd) = -2 * t.

    Returns:
        The log prior of all blocks.
    """
    log_prior = 0.0
    jacobian = 1.0
    for block in range(len(layout.blocks)):
        start = layout.blocks[block, START]
        end = layout.blocks[block, END]
        log_sd_idx = layout.blocks[block, LOG_SD]
        indices = range(np.uint64(start), np.uint64(end))
        size = end - start
        prior_precision = np.exp(-2 * raw[log_sd_idx])
        is_centered = layout.centering_weight[start] > 0

        gradient_sum = 0.0
        effect_sum = 0.0
        precision_sum = 0.0
        weighted_raw_sum = 0.0
        for d in indices:
            precision = prior_precision + layout.information[d]
            gradient_sum += gradient[d]
            effect_sum += (raw[d] + layout.precision_weighted_mean[d] * conditional_sd[d]) * conditional_sd[d]
            precision_sum += precision
            weighted_raw_sum += raw[d] * conditional_sd[d] * precision
        effect_mean = effect_sum / size if is_centered else 0.0
        shift = weighted_raw_sum / precision_sum if is_centered else 0.0

        square_sum = 0.0
        precision_gradient = 0.0
        for d in indices:
            raw_mean = layout.precision_weighted_mean[d] * conditional_sd[d]
            deviation = (raw[d] + raw_mean) * conditional_sd[d] - effect_mean
            likelihood_term = gradient[d] - layout.centering_weight[d] * gradient_sum
            prior_term = prior_precision * deviation + shift * (prior_precision + layout.information[d])
            gradient[d] = (likelihood_term - prior_term) * conditional_sd[d]
            square_sum += deviation * deviation
            precision_gradient -= (gradient[d] * (0.5 * raw[d] + raw_mean) + 0.5) * conditional_sd[d] ** 2
        log_prior -= 0.5 * prior_precision * square_sum
        precision_gradient += 0.5 * (size / prior_precision - square_sum)
        if is_centered:
            log_prior += 0.5 * (np.log(precision_sum / prior_precision) - precision_sum * shift**2)
            precision_gradient += 0.5 * (size / precision_sum + size * shift**2 - 1 / prior_precision)
            precision_gradient -= shift * effect_sum
        gradient[log_sd_idx] -= 2 * prior_precision * precision_gradient

        inverse_sd = np.sqrt(prior_precision)
        for chunk_start in range(start, end, JACOBIAN_CHUNK):
            for d in range(np.uint64(chunk_start), np.uint64(min(chunk_start + JACOBIAN_CHUNK, end))):
                jacobian *= inverse_sd * conditional_sd[d]
            if jacobian < MIN_JACOBIAN:
                log_prior += np.log(jacobian)
                jacobian = 1.0
    return float(log_prior + np.log(jacobian))
