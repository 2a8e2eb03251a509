"""Fit the paired comparison model to each question."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from earmark.annotations.comparisons import Comparisons
from earmark.irt.mcmc.chains import CHAIN_COUNT
from earmark.irt.mcmc.sampler import sample_posterior, thin_draws
from earmark.irt.notes import NOT_CONVERGED, format_notes
from earmark.irt.pairs.posterior import PairPosterior
from earmark.irt.pairs.target import PairTarget
from earmark.utils.validation import InputError, require_choice

MAX_COMPARISONS = 250_000  # per question; each can add two taste effects to the sampler's vector
MAX_KEPT_VALUES = 8_000_000  # per question; a larger posterior is thinned, within the next range of draws
KEPT_DRAWS_RANGE = (400, 2000)


@dataclass(frozen=True, repr=False)
class ComparisonFit:
    """The result of `aggregate` on paired comparisons. docs/listening-tests.md lists the columns.

    Attributes:
        scores: a row per item and question.
        annotators: a row per annotator and question.
        parameters: a row per question and parameter of the whole panel.
        convergence: a row per question.
        notes: the warnings that fitting gave.
        questions: the posterior of each question.
    """

    scores: pd.DataFrame
    annotators: pd.DataFrame
    parameters: pd.DataFrame
    convergence: pd.DataFrame
    notes: tuple[str, ...]
    questions: dict[str, PairPosterior]

    def __repr__(self) -> str:
        item_count = self.scores["item"].nunique()
        return f"ComparisonFit({item_count} items, {len(self.questions)} questions; see .scores, .annotators)"

    def get_theta_draws(self, question: str) -> pd.DataFrame:
        """Return joint posterior draws of theta, with a row per draw and a column per item."""
        require_choice("question", question, self.questions)
        posterior = self.questions[question]
        return pd.DataFrame(posterior.theta.astype(float), columns=posterior.target.items)

    def predict(self, comparisons: Comparisons) -> pd.DataFrame:
        """Return the probability of each answer, with a row per comparison and a column per level.

        The given answers are not used. Items and annotators that the fit has not seen are drawn from its priors.
        """
        level_count = next(iter(self.questions.values())).target.model.level_count
        if not isinstance(comparisons, Comparisons) or len(comparisons.levels) != level_count:
            raise InputError(f"predict takes the result of read_comparisons, on a scale of {level_count} answers.")
        table = comparisons.table
        probabilities = np.empty((len(table), level_count))
        for question in comparisons.questions:
            require_choice("question", question, self.questions)
            is_selected = (table["question"] == question).to_numpy()
            probabilities[is_selected] = self.questions[question].predict(table[is_selected])
        return pd.DataFrame(probabilities, table.index, list(comparisons.levels))


def fit_comparisons(
    comparisons: Comparisons, *, seed: int, interval_probability: float, max_draws: int
) -> ComparisonFit:
    """Fit each question on its own. `aggregate` validates the options; `max_draws` is per chain."""
    _require_valid_table(comparisons.table)
    questions = comparisons.questions
    thread_count = min(CHAIN_COUNT, cpu_count())
    with threadpool_limits(1):  # Matrix routines round differently on more threads, which would change the draws.
        fits = Parallel(-1, prefer="threads")(
            delayed(_fit_question)(comparisons.only(question), seed, max_draws, thread_count) for question in questions
        )
    posteriors: dict[str, PairPosterior] = dict(zip(questions, fits, strict=True))
    convergence = pd.DataFrame(
        {"question": question, "model": "auto", "sampler": "fast"}
        | asdict(posterior.convergence)
        | {"converged": posterior.convergence.converged}
        for question, posterior in posteriors.items()
    )
    return ComparisonFit(
        scores=_stack_questions(questions, [fit.build_scores(interval_probability) for fit in fits], 1),
        annotators=_stack_questions(questions, [fit.build_annotators(interval_probability) for fit in fits], 1),
        parameters=_stack_questions(questions, [fit.build_parameters(interval_probability) for fit in fits], 0),
        convergence=convergence,
        notes=_describe_problems(posteriors),
        questions=posteriors,
    )


def _require_valid_table(table: pd.DataFrame) -> None:
    if table.empty:
        raise InputError("There are no comparisons to fit.")
    if (is_same := table["first"] == table["second"]).any():
        raise InputError(f"The item {table['first'][is_same].iloc[0]!r} is compared with itself.")
    counts = table["question"].value_counts()
    if counts.iloc[0] > MAX_COMPARISONS:
        raise InputError(f"{counts.index[0]!r} has {counts.iloc[0]:,} comparisons; the limit is {MAX_COMPARISONS:,}.")


def _fit_question(comparisons: Comparisons, seed: int, max_draws: int, thread_count: int) -> PairPosterior:
    target = PairTarget(comparisons)
    draws, convergence = sample_posterior(target, seed, max_draws, thread_count)
    kept_count = int(np.clip(MAX_KEPT_VALUES // draws.shape[-1], *KEPT_DRAWS_RANGE))
    return PairPosterior(target, thin_draws(draws, kept_count).astype(np.float32), convergence)


def _stack_questions(questions: list[str], tables: list[pd.DataFrame], column_idx: int) -> pd.DataFrame:
    """Concatenate one table per question, with a `question` column at `column_idx`."""
    for question, table in zip(questions, tables, strict=True):
        table.insert(column_idx, "question", question)
    return pd.concat(tables, ignore_index=True)


def _describe_problems(posteriors: dict[str, PairPosterior]) -> tuple[str, ...]:
    """Return a sentence per kind of problem, naming the first question that has it."""
    problems = {
        NOT_CONVERGED: [question for question, fit in posteriors.items() if not fit.convergence.converged],
        "sets of items that no chain of comparisons links. Compare theta only within one `component`": [
            question for question, fit in posteriors.items() if fit.target.component_idx.any()
        ],
    }
    return format_notes(problems)
