"""The result of `aggregate`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from earmark.irt.posterior_draws import sample_joint_posterior
from earmark.irt.question_fit import QuestionFit
from earmark.utils.validation import require_choice

if TYPE_CHECKING:
    from xarray import DataTree


@dataclass(frozen=True, repr=False)
class Fit:
    """The scores of items and annotators. docs/library.md lists the columns.

    Attributes:
        scores: a row per item and question.
        annotators: a row per annotator and question.
        convergence: a row per question.
        notes: the warnings that fitting gave.
        questions: the fit of each question, also under the name of each of its classes.
        question_correlations, factors: with `joint=True`, a row per pair of questions, and per factor and question.
    """

    scores: pd.DataFrame
    annotators: pd.DataFrame
    convergence: pd.DataFrame
    notes: tuple[str, ...]
    questions: dict[str, QuestionFit]
    question_correlations: pd.DataFrame | None = None
    factors: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return f"Fit({self.scores['item'].nunique()} items, {len(self.questions)} questions; see .scores, .annotators)"

    def posterior(self, question: str) -> "DataTree":
        """Return thinned joint draws of one question, labelled with the user's ids, for ArviZ."""
        require_choice("question", question, self.questions)
        return sample_joint_posterior(self.questions[question])
