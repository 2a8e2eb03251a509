"""Answers to all questions side by side, with each annotator's severity removed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from earmark.annotations.table import Annotations
from earmark.utils.arrays import Floats, Ints

MIN_SD = 1e-9


@dataclass(frozen=True)
class AnswerMatrix:
    """A row per item and annotator, and a column per question.

    Attributes:
        items, questions: the ids, sorted.
        item_idx, annotator_idx: (rows,).
        values: (rows, questions) with mean 0 and SD 1 in each column, and 0 where there is no answer.
        is_observed: (rows, questions) 1.0 where there is an answer.
        sd: (questions,) the unit of `values` on the user's scale.
    """

    items: pd.Index
    questions: pd.Index
    item_idx: Ints
    annotator_idx: Ints
    values: Floats
    is_observed: Floats
    sd: Floats

    @classmethod
    def from_annotations(cls, annotations: Annotations, annotators: pd.DataFrame) -> Self:
        """Average repeated trials and subtract `usual_answer` of the separate fits' `annotators`.

        Those fits tell severity from the quality of the assigned items, and give ignored annotators NaN.
        """
        table = annotations.table.merge(annotators[["annotator", "question", "usual_answer"]], how="left")
        table["value"] = annotations.level_values[annotations.level_idx] - table["usual_answer"]
        wide = table.groupby(["item", "annotator", "question"])["value"].mean().unstack()
        item_idx, items = pd.factorize(wide.index.get_level_values("item"), sort=True)
        annotator_idx, _ = pd.factorize(wide.index.get_level_values("annotator"), sort=True)
        sd = wide.std(ddof=0).fillna(0).clip(lower=MIN_SD)
        values = ((wide - wide.mean()) / sd).fillna(0).to_numpy()
        return cls(items, wide.columns, item_idx, annotator_idx, values, wide.notna().to_numpy(float), sd.to_numpy())

    @cached_property
    def item_rows(self) -> csr_array:
        """(items, rows) indicators, which sum rows by item."""
        row_count = len(self.item_idx)
        return csr_array((np.ones(row_count), (self.item_idx, np.arange(row_count))))
