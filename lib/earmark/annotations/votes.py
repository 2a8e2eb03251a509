"""The majority vote on tags and classes."""

import numpy as np
import pandas as pd

from earmark.annotations.table import Annotations


def compute_majority_vote(annotations: Annotations) -> pd.DataFrame:
    """Return items by tags, or by classes: 1 where the most votes are. NaN for a tie, or if nobody answered."""
    counts = annotations.count_votes()
    if annotations.kind == "tag":
        has_won = 2 * counts["votes"] > counts["n"]
        is_tied = 2 * counts["votes"] == counts["n"]
    else:
        choices = [counts["item"], counts["asked"]]
        has_won = counts["votes"] == counts["votes"].groupby(choices).transform("max")
        is_tied = has_won & (has_won.groupby(choices).transform("sum") > 1)
    counts = counts.assign(majority=np.where(is_tied, np.nan, has_won))
    table = counts.pivot(index="item", columns="question", values="majority")
    return table.loc[annotations.table["item"].unique(), counts["question"].unique()].rename_axis(columns=None)
