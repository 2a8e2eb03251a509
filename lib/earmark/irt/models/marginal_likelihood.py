"""The likelihood of an item's answers with its latent state summed out, for every model.

The state is theta on a grid, or the true class. A `table` of log probabilities has a column per state and a row per
factor: one annotator giving one answer, or one prior. An item is the list of its factors, and items with the same list
share a response pattern.
"""

from typing import NamedTuple

import numpy as np

from earmark.irt.mcmc.simd import VECTOR_WIDTH, broadcast, exp, load, maximum, reduce_max, reduce_sum, store
from earmark.utils.arrays import Floats, Ints
from earmark.utils.jit import njit_inline, njit_no_alloc

LOG_ZERO = -1e30  # the log probability of an excluded state; -inf would give NaN in differences
BATCH_SIZE = 32  # patterns that pass through each stage together, so that the processor can pipeline them
_ENTRY = np.dtype([("row", ">u4"), ("weight", ">f4")])  # big-endian, so that bytes sort like numbers


class Patterns(NamedTuple):
    """A sparse (patterns, table rows) matrix in CSR form, and the number of items with each pattern."""

    start: Ints
    row_idx: Ints
    weight: Floats
    item_count: Floats


def find_patterns(item_idx: Ints, row_idx: Ints, weight: Floats | None = None) -> tuple[Patterns, Ints]:
    """Return the distinct patterns, in an order that ignores the items' ids, and the pattern of each item.

    The arguments have an entry per factor of an item, and every item has at least one. `weight` is 1 by default.
    """
    cells, cell_idx = np.unique(item_idx.astype(np.int64) << 32 | row_idx, return_inverse=True)
    entries = np.empty(len(cells), _ENTRY)
    entries["row"] = cells & 0xFFFFFFFF
    entries["weight"] = np.bincount(cell_idx, weight)
    packed = entries.tobytes()
    ends = (_ENTRY.itemsize * np.cumsum(np.bincount(cells >> 32))).tolist()
    keys = [packed[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    # The last entry is the item's prior. Where each item has its own, this order reads the priors sequentially.
    distinct_keys = sorted(set(keys), key=lambda key: (len(key), key[-_ENTRY.itemsize :], key))
    index_of = {key: index for index, key in enumerate(distinct_keys)}
    pattern_idx = np.array([index_of[key] for key in keys])
    distinct_entries = np.frombuffer(b"".join(distinct_keys), _ENTRY)
    patterns = Patterns(
        start=np.cumsum([0, *(len(key) // _ENTRY.itemsize for key in distinct_keys)]),
        row_idx=distinct_entries["row"].astype(np.uint32),
        weight=distinct_entries["weight"].astype(np.float32),
        item_count=np.bincount(pattern_idx).astype(float),
    )
    return patterns, pattern_idx


@njit_no_alloc
def marginalize_states(patterns: Patterns, table: Floats, expected_counts: Floats, posterior: Floats) -> float:
    """Return the log likelihood: the sum over items of logsumexp over states of the item's table rows.

    Args:
        table: (factors, states) log probabilities, from `allocate_table` like the next two.
        expected_counts: (factors, states) output: how often each factor is expected to meet each state. This is the
            gradient of the log likelihood for `table`.
        posterior: (patterns, states) output: each pattern's state probabilities. With only `BATCH_SIZE` rows it
            serves as scratch space.
    """
    # Given the usual widths as constants, the compiler unrolls the loops over states.
    state_count = table.shape[1]
    if state_count == VECTOR_WIDTH:
        return _marginalize(patterns, table, expected_counts, posterior, VECTOR_WIDTH)
    if state_count == 2 * VECTOR_WIDTH:
        return _marginalize(patterns, table, expected_counts, posterior, 2 * VECTOR_WIDTH)
    if state_count == 3 * VECTOR_WIDTH:
        return _marginalize(patterns, table, expected_counts, posterior, 3 * VECTOR_WIDTH)
    return _marginalize(patterns, table, expected_counts, posterior, state_count)


@njit_inline
def _get_row_maximum(table: Floats, row: int, state_count: int) -> float:
    largest = load(table, (row, 0))
    for q in range(VECTOR_WIDTH, state_count, VECTOR_WIDTH):
        largest = maximum(largest, load(table, (row, q)))
    row_maximum: float = reduce_max(largest)
    return row_maximum


@njit_inline
def _marginalize(
    patterns: Patterns, table: Floats, expected_counts: Floats, posterior: Floats, state_count: int
) -> float:
    expected_counts[:] = 0.0
    row_idx = patterns.row_idx
    weight = patterns.weight
    log_likelihood = 0.0
    for first in range(0, len(patterns.item_count), BATCH_SIZE):
        start = patterns.start[first : first + BATCH_SIZE + 1]
        item_count = patterns.item_count[first : first + BATCH_SIZE]
        joint = posterior[first:] if len(posterior) >= len(patterns.item_count) else posterior
        for p in range(len(item_count)):
            for q in range(0, state_count, VECTOR_WIDTH):
                log_joint = broadcast(0)
                for n in range(np.uint64(start[p]), np.uint64(start[p + 1])):
                    log_joint += load(table, (row_idx[n], q)) * weight[n]
                store(joint, (p, q), log_joint)
        for p in range(len(item_count)):
            row_maximum = _get_row_maximum(joint, p, state_count)
            log_likelihood += item_count[p] * row_maximum
            for q in range(0, state_count, VECTOR_WIDTH):
                store(joint, (p, q), load(joint, (p, q)) - row_maximum)
        for p in range(len(item_count)):
            for q in range(0, state_count, VECTOR_WIDTH):
                store(joint, (p, q), exp(load(joint, (p, q))))
        mass_product = 1.0  # One logarithm serves all the patterns that occur once.
        for p in range(len(item_count)):
            masses = load(joint, (p, 0))
            for q in range(VECTOR_WIDTH, state_count, VECTOR_WIDTH):
                masses += load(joint, (p, q))
            mass = reduce_sum(masses)
            if item_count[p] == 1:
                mass_product *= mass
            else:
                log_likelihood += item_count[p] * np.log(np.float64(mass))
            for q in range(0, state_count, VECTOR_WIDTH):
                store(joint, (p, q), load(joint, (p, q)) * (np.float32(1) / mass))
        log_likelihood += np.log(mass_product)
        for p in range(len(item_count)):
            for q in range(0, state_count, VECTOR_WIDTH):
                counts = load(joint, (p, q)) * item_count[p]
                for n in range(np.uint64(start[p]), np.uint64(start[p + 1])):
                    previous = load(expected_counts, (row_idx[n], q))
                    store(expected_counts, (row_idx[n], q), previous + counts * weight[n])
    return log_likelihood


@njit_no_alloc
def apply_log_softmax(table: Floats) -> None:
    """Turn each row of logits into log probabilities, in place."""
    state_count = table.shape[1]
    for row in range(len(table)):
        row_maximum = _get_row_maximum(table, row, state_count)
        masses = broadcast(0)
        for q in range(0, state_count, VECTOR_WIDTH):
            masses += exp(load(table, (row, q)) - row_maximum)
        log_normalizer = row_maximum + np.log(reduce_sum(masses))
        for q in range(0, state_count, VECTOR_WIDTH):
            store(table, (row, q), load(table, (row, q)) - log_normalizer)


@njit_no_alloc
def apply_log_softmax_vjp(table: Floats, gradient: Floats) -> None:
    """Replace each row g of `gradient` by g - sum(g) * exp(table), where `table` holds the log probabilities."""
    for row in range(len(table)):
        sums = broadcast(0)
        for q in range(0, table.shape[1], VECTOR_WIDTH):
            sums += load(gradient, (row, q))
        row_sum = reduce_sum(sums)
        for q in range(0, table.shape[1], VECTOR_WIDTH):
            store(gradient, (row, q), load(gradient, (row, q)) - row_sum * exp(load(table, (row, q))))
