"""Validate a user's `features=` and `pool_by=`, and align them with the items."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from earmark.irt.gp_prior import NystroemKernel
from earmark.utils.arrays import Floats, Ints
from earmark.utils.validation import InputError


@dataclass(frozen=True)
class ItemCovariates:
    """What is known about the items besides their answers.

    Attributes:
        items: sorted ids, labelled or not.
        kernel: None unless some feature varies.
        group_idx: (items,), or empty without groups.
        description: the text of the column `informed_by`.
    """

    items: pd.Index
    kernel: NystroemKernel | None
    group_idx: Ints
    description: str


def build_item_covariates(
    labelled_items: pd.Series, features: pd.DataFrame | None, pool_by: pd.Series | None
) -> ItemCovariates | None:
    """Return the covariates of the labelled items and of any others that all the given inputs describe."""
    inputs = {}
    if features is not None:
        inputs["features"] = _index_by_item("features", features, pd.DataFrame, labelled_items)
    if pool_by is not None:
        inputs["groups"] = _index_by_item("pool_by", pool_by, pd.Series, labelled_items)
    if not inputs:
        return None
    items = pd.concat([table.index.to_series() for table in inputs.values()], axis=1, join="inner").index.sort_values()
    kernel = None
    if features is not None:
        values = _parse_features(inputs["features"].loc[items])
        varies = np.ptp(values, axis=0) > 0
        if varies.any():
            with threadpool_limits(1):  # as for the fit, so that the number of cores cannot change the draws
                kernel = NystroemKernel.from_features(values[:, varies], np.flatnonzero(items.isin(labelled_items)))
        elif pool_by is None:
            raise InputError("features: no column differs between items, so they say nothing. Leave features= out.")
    group_idx = np.zeros(0, int)
    if pool_by is not None:
        groups = inputs["groups"].loc[items]
        if groups.isna().any():
            raise InputError(f"pool_by has no group for item {groups.index[groups.isna()][0]!r}. Give it a group.")
        group_idx = pd.factorize(groups.astype(str), sort=True)[0]
    return ItemCovariates(items, kernel, group_idx, " and ".join(inputs))


def _index_by_item(name: str, table: Any, required_type: type, labelled_items: pd.Series) -> Any:
    """Return `table` with a text index, which must hold every labelled item once."""
    if not isinstance(table, required_type):
        raise InputError(
            f"{name} must be a pandas {required_type.__name__} indexed by item, not {type(table).__name__}."
        )
    indexed: Any = table
    indexed = indexed.set_axis(indexed.index.astype(str))
    index = indexed.index
    if index.has_duplicates:
        raise InputError(f"{name} lists item {index[index.duplicated()][0]!r} twice. Keep one row for it.")
    missing = pd.Index(labelled_items.unique()).difference(index)
    if len(missing):
        raise InputError(
            f"{name} lacks {len(missing)} labelled items, such as {missing[0]!r}; its index starts "
            f"{list(index[:3])}. Index it by the item ids, as text."
        )
    return indexed


def _parse_features(features: pd.DataFrame) -> Floats:
    is_numeric = all(map(pd.api.types.is_numeric_dtype, set(features.dtypes)))  # Converting by column is slow.
    numbers = features if is_numeric else features.apply(pd.to_numeric, errors="coerce")
    values = numbers.to_numpy(dtype=float, na_value=np.nan)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(
            f"features: item {features.index[row]!r} has {features.iat[row, column]!r} in column "
            f"{features.columns[column]!r}. Every feature must be a finite number; fill it in or drop the column."
        )
    return np.asarray(values)
