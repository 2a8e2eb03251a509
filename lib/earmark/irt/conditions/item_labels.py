"""Each item's condition, and the source excerpt that it shares with items of other conditions."""

import pandas as pd

from earmark.utils.validation import InputError

ID_SEPARATOR = "|"  # joins the columns of a compound item id


def align_labels(labels: pd.Series, items: pd.Index, noun: str) -> pd.Series:
    """Return the text label of each of `items`. `noun` is "condition" or "source", for error messages."""
    if not isinstance(labels, pd.Series):
        raise InputError(f"{noun}s is a {type(labels).__name__}, but must be a pandas Series indexed by item.")
    labels = labels.dropna()
    ids = [ID_SEPARATOR.join(map(str, key)) if isinstance(key, tuple) else str(key) for key in labels.index]
    pairs = pd.DataFrame({"item": ids, "label": labels.astype(str).to_numpy()}, dtype=str).drop_duplicates()
    pairs = pairs[pairs["item"].isin(items) & (pairs["label"].str.strip() != "")]
    if (is_repeated := pairs["item"].duplicated()).any():
        item = pairs["item"][is_repeated].iloc[0]
        raise InputError(
            f"The item {item!r} has more than one {noun}: {list(pairs['label'][pairs['item'] == item])}. "
            "If an item is identified by several columns, list them all in `item`."
        )
    aligned = pairs.set_index("item")["label"].reindex(items)
    if len(missing := items[aligned.isna()]):
        raise InputError(
            f"The item {missing[0]!r} has no {noun} ({len(missing):,} of {len(items):,} items have none). "
            f"{noun}s must be indexed by the item ids of the ratings."
        )
    return aligned


def infer_sources(conditions: pd.Series) -> pd.Series:
    """Return what remains of each item id without its condition: "song" of "song|codec" or of "codec/song".

    An id that does not name its condition is its own source. Where the remainders match by chance, the model finds no
    variance among them.
    """
    ids = conditions.index.to_series()
    parts = ids.str.split(ID_SEPARATOR, expand=True, regex=False).fillna("")
    is_varying = parts.groupby(conditions).nunique().max() > 1
    if is_varying.any() and not is_varying.all():
        return pd.Series([ID_SEPARATOR.join(row) for row in parts.loc[:, is_varying].to_numpy()], ids.index)
    return pd.Series([item.replace(condition, "") for item, condition in conditions.items()], ids.index)
