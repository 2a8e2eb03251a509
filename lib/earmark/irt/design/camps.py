"""Find camps: groups of annotators who agree among themselves and much less with each other.

With one trait behind all answers, the covariance between two groups is the geometric mean of the covariances within
them, however careful each is. Camps fall short of that. A model of one trait would follow one camp and drop the other.
"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from earmark.irt.response_data import Cells, ResponseData
from earmark.utils.arrays import Floats, Ints, Mask

MIN_CAMP_SIZE = 2
MIN_CAMP_SHARE = 0.15  # of the annotators; a smaller group cannot take the trait over
MIN_COMPONENT_SHARE = 0.1  # of the annotators; testing many small components would find camps by chance
MIN_ITEMS = 20  # with two answers; standard errors from fewer are unreliable
MAX_TASTE_CORRELATION = 0.75
MAX_CLASS_TASTE_CORRELATION = (
    0.4  # Being good at different classes also lowers it, and the class model allows for that.
)
MIN_Z = 2.5  # for the agreement within each camp, and for its excess over that between them
MIN_SPLIT_AGREEMENT = 0.65  # between the halves of the items; three camps can be bisected in different ways
COMPONENT_COUNT = 3
ITERATIONS = 12  # of the power method, and of 2-means


def find_camps(data: ResponseData) -> Ints | None:
    """Return (annotators,) camp numbers from 0, or None. Groups are bisected while the split is significant."""
    cells = _standardize_answers(data)
    # Tastes cannot be compared between components, so each is searched on its own.
    camp_idx = data.find_annotator_components()
    component_size = np.bincount(camp_idx, ~data.is_ignored)
    is_large = component_size >= MIN_COMPONENT_SHARE * component_size.sum()
    camp_idx = np.where(is_large[camp_idx], camp_idx, -1)
    pending = [
        (int(camp), max(MIN_CAMP_SIZE, MIN_CAMP_SHARE * component_size[camp])) for camp in np.flatnonzero(is_large)
    ]
    has_camps = False
    while pending:
        camp, min_size = pending.pop()
        is_member = (camp_idx == camp) & ~data.is_ignored
        members = cells.select(is_member[cells.annotator_idx])
        if is_member.sum() < 2 * min_size or not _has_two_camps(members, len(camp_idx)):
            continue
        is_leaving = _bisect(members, len(camp_idx)) & is_member
        if min_size <= is_leaving.sum() <= is_member.sum() - min_size:
            camp_idx[is_leaving] = camp_idx.max() + 1
            pending += [(camp, min_size), (int(camp_idx.max()), min_size)]
            has_camps = True
    return pd.factorize(camp_idx)[0] if has_camps else None


def _standardize_answers(data: ResponseData) -> Cells:
    """Return each annotator's z-scores, with the items renumbered in an order that ignores their ids."""
    item_idx, annotator_idx, code = data.cells
    count = np.bincount(annotator_idx)[annotator_idx, None]
    centered = code - np.column_stack([np.bincount(annotator_idx, column) for column in code.T])[annotator_idx] / count
    variance = np.bincount(annotator_idx, (centered**2).sum(axis=1))[annotator_idx, None] / count
    # A random hash of each item's answers orders the items.
    rng = np.random.default_rng(0)
    hashes = np.sin(rng.normal(size=len(data.annotators))[annotator_idx] * 1e3 * (1 + code @ rng.random(code.shape[1])))
    rank = np.bincount(item_idx, hashes).argsort().argsort()
    return Cells(rank[item_idx], annotator_idx, centered / np.sqrt(np.maximum(variance, 1e-12)))


def _bisect(cells: Cells, annotator_count: int) -> Mask:
    """Return (annotators,) each one's side, by spherical 2-means on their leading principal component loadings."""
    cell_idx, output_idx = np.nonzero(cells.code)
    output_count = cells.code.shape[1]
    rows = cells.annotator_idx[cell_idx]
    values = cells.code[cell_idx, output_idx] / np.sqrt(np.bincount(cells.annotator_idx)[rows])
    columns = cells.item_idx[cell_idx] * output_count + output_idx
    matrix = csr_array((values, (rows, columns)), (annotator_count, (cells.item_idx.max() + 1) * output_count))
    transposed = matrix.T
    loadings = np.random.default_rng(0).normal(size=(annotator_count, COMPONENT_COUNT))
    for _ in range(ITERATIONS):
        basis = np.linalg.qr(loadings).Q
        loadings = matrix @ (transposed @ basis)
    # Start from the widest direction across the mean loading: differences along it are differences of care.
    mean_direction = _normalize(loadings.sum(axis=0))
    across = loadings - np.outer(loadings @ mean_direction, mean_direction)
    side = across @ np.linalg.svd(across, full_matrices=False).Vh[0] > 0
    for _ in range(ITERATIONS):
        side = loadings @ (_normalize(side @ loadings) - _normalize(~side @ loadings)) > 0
    return np.asarray(side)


def _normalize(vector: Floats) -> Floats:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


def _has_two_camps(cells: Cells, annotator_count: int) -> bool:
    """Test a split that half of the items suggest on the other half, both ways round, so that none tests itself."""
    if np.count_nonzero(np.bincount(cells.item_idx) > 1) < MIN_ITEMS:
        return False
    is_odd = cells.item_idx % 2 == 1
    if is_odd.all() or not is_odd.any():
        return False
    side_for_even, side_for_odd = (_bisect(cells.select(half), annotator_count) for half in (is_odd, ~is_odd))
    agreement = np.mean((side_for_even == side_for_odd)[cells.annotator_idx])
    if max(agreement, 1 - agreement) < MIN_SPLIT_AGREEMENT:
        return False
    if agreement < 0.5:
        side_for_odd = ~side_for_odd
    side = np.where(is_odd, side_for_odd[cells.annotator_idx], side_for_even[cells.annotator_idx])
    products, pair_counts = _sum_pair_products(cells, side)
    if not pair_counts.any(axis=1).all():
        return False
    covariance = products.sum(axis=1) / pair_counts.sum(axis=1)
    # Each item's influence on the three covariances gives their standard errors.
    influence = (products - covariance[:, None] * pair_counts) / pair_counts.sum(axis=1, keepdims=True)
    first, second, between = covariance
    if (covariance[:2] <= MIN_Z * np.linalg.norm(influence[:2], axis=1)).any():
        return False
    within = np.sqrt(first * second)
    gradient = np.array([within / (2 * first), within / (2 * second), -np.sign(between)])
    is_significant = within - abs(between) > MIN_Z * np.linalg.norm(gradient @ influence)
    max_correlation = MAX_TASTE_CORRELATION if cells.code.shape[1] == 1 else MAX_CLASS_TASTE_CORRELATION
    return bool(is_significant and abs(between) < max_correlation * within)


def _sum_pair_products(cells: Cells, side: Mask) -> tuple[Floats, Floats]:
    """Return (3, items) sums of products of two answers, and their counts: within each side, and between the sides."""
    unit_idx = 2 * cells.item_idx + side
    unit_count = 2 * (cells.item_idx.max() + 1)
    sums = np.array([np.bincount(unit_idx, column, unit_count) for column in cells.code.T]).reshape(
        -1, unit_count // 2, 2
    )
    squares = np.bincount(unit_idx, (cells.code**2).sum(axis=1), unit_count).reshape(-1, 2)
    counts = np.bincount(unit_idx, minlength=unit_count).reshape(-1, 2)
    products = np.vstack([((sums**2).sum(axis=0) - squares).T, sums.prod(axis=2).sum(axis=0)])
    return products, np.vstack([(counts * (counts - 1)).T, counts.prod(axis=1)]).astype(float)
