"""How far annotators agree. Only pairs of answers by different annotators count."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from earmark.annotations.table import Annotations
from earmark.utils.arrays import Floats, Ints

# The coincidence matrix grows as the square of the levels, so a slider is rounded to this many steps.
_MAX_SLIDER_STEPS = 1_000
# Totals of the coincidence matrix below this are rounding error.
_TOLERANCE = 1e-9


def compute_agreement(annotations: Annotations) -> pd.DataFrame:
    """Return each question's raw agreement and Krippendorff's alpha.

    Returns:
        A row per question, with its counts of `items`, `annotators` and `answers`; `agreement`, the share of pairs
        of answers that match; `alpha`, which is ordinal for ratings and nominal otherwise; for ratings, alpha at each
        level of measurement (`nominal`, `ordinal`, `interval` and, without negative levels, `ratio`); and a `note`
        that says why alpha is undefined.
    """
    if len(annotations.levels) > _MAX_SLIDER_STEPS + 1 and annotations.continuous:
        annotations = _round_slider(annotations)
    values = annotations.level_values
    is_rating = annotations.kind == "rating"
    measurements = ["nominal", "ordinal", "interval"] if is_rating else ["nominal"]
    if is_rating and values.min() >= 0:
        measurements.append("ratio")
    rows = []
    for question, table in annotations.table.groupby("question", sort=False):
        coincidences = compute_coincidences(replace(annotations, table=table))
        pair_count = coincidences.sum()
        has_pairs = pair_count > _TOLERANCE
        alphas = {name: _compute_alpha(coincidences, values, name) for name in measurements}
        alpha = alphas["ordinal" if is_rating else "nominal"]
        reason = "all paired answers are the same" if has_pairs else "no item has two answers"
        rows.append(
            {
                "question": question,
                "items": table["item"].nunique(),
                "annotators": table["annotator"].nunique(),
                "answers": len(table),
                "agreement": np.trace(coincidences) / pair_count if has_pairs else np.nan,
                "alpha": alpha,
                **(alphas if is_rating else {}),
                "note": reason if np.isnan(alpha) else "",
            }
        )
    return pd.DataFrame(rows)


def compute_coincidences(annotations: Annotations) -> Floats:
    """Return the coincidence matrix of one question, shape (levels, levels).

    With p_a the shares of the levels among annotator a's trials of an item, and m its annotators, the item adds
    the sum over a != b of p_a p_b' / (m - 1). Without repeats, that is Krippendorff's matrix.
    """
    table = annotations.table
    item_idx = pd.factorize(table["item"])[0]
    judgement_idx = table.groupby(["item", "annotator"], sort=False).ngroup().to_numpy()
    shares = 1 / np.bincount(judgement_idx)[judgement_idx]
    annotator_counts = np.rint(np.bincount(item_idx, shares))[item_idx]
    weights = np.divide(1, annotator_counts - 1, out=np.zeros(len(table)), where=annotator_counts > 1)
    level_idx = annotations.level_idx

    def sum_outer_products(group_idx: Ints) -> Floats:
        shape = (group_idx.max() + 1, len(annotations.levels))
        totals = sparse.csr_array((shares, (group_idx, level_idx)), shape=shape)
        weighted_totals = sparse.csr_array((shares * weights, (group_idx, level_idx)), shape=shape)
        return np.asarray((totals.T @ weighted_totals).toarray())

    return sum_outer_products(item_idx) - sum_outer_products(judgement_idx)


def _compute_alpha(coincidences: Floats, values: Floats, measurement: str) -> float:
    """Return 1 - observed / expected disagreement. NaN without pairs, or if all paired answers are the same."""
    totals = coincidences.sum(axis=0)
    if np.count_nonzero(totals > _TOLERANCE) < 2:
        return float("nan")
    positions = totals.cumsum() - totals / 2 if measurement == "ordinal" else values
    distances = np.subtract.outer(positions, positions) ** 2
    if measurement == "nominal":
        distances = 1 - np.eye(len(values))
    elif measurement == "ratio":
        distances = np.divide(distances, np.add.outer(values, values) ** 2, out=distances, where=distances > 0)
    observed = (coincidences * distances).sum()
    expected = totals @ distances @ totals / (totals.sum() - 1)
    return float(1 - observed / expected)


def _round_slider(annotations: Annotations) -> Annotations:
    values = annotations.level_values
    grid = np.linspace(values[0], values[-1], _MAX_SLIDER_STEPS + 1)
    step_idx = np.rint((values[annotations.level_idx] - grid[0]) / (grid[1] - grid[0])).astype(int)
    return replace(annotations, table=annotations.table.assign(answer=grid[step_idx]), levels=tuple(grid.tolist()))
