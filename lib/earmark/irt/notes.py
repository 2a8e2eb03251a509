"""The reasons to read a fit's scores with care."""

from collections.abc import Callable

from earmark.irt.question_fit import QuestionFit

NOT_CONVERGED = "not converged in the draws allowed; see `convergence`, and do not rely on these scores"

# Each problem's description, to follow "has" or "have", and its test.
_PROBLEMS: dict[str, Callable[[QuestionFit], bool]] = {
    NOT_CONVERGED: lambda fit: not fit.convergence.converged,
    "groups of annotators who share no items, so only the prior links their scales": lambda fit: bool(
        fit.data.find_annotator_components().any()
    ),
    "no item with two answers, so only the prior says how reliable the annotators are": lambda fit: bool(
        fit.data.annotators_per_item.max() < 2
    ),
    "camps of annotators with different tastes; `expected` averages over them, and `annotators` has each one's "
    "`camp`": lambda fit: fit.data.camp_idx is not None,
    "ignored annotators who always gave the same answer; `annotators` flags them as constant": lambda fit: bool(
        fit.data.is_ignored.any()
    ),
}


def describe_problems(fits: list[QuestionFit]) -> tuple[str, ...]:
    """Return a sentence per kind of problem, naming the first question that has it."""
    return format_notes(
        {problem: [fit.data.question for fit in fits if test(fit)] for problem, test in _PROBLEMS.items()}
    )


def format_notes(questions_by_problem: dict[str, list[str]]) -> tuple[str, ...]:
    """Return a sentence for each problem that some question has."""
    notes = []
    for problem, questions in questions_by_problem.items():
        if len(questions) == 1:
            notes.append(f"The fit of {questions[0]!r} has {problem}.")
        elif questions:
            others = repr(questions[1]) if len(questions) == 2 else f"{len(questions) - 1} other questions"
            notes.append(f"The fits of {questions[0]!r} and {others} have {problem}.")
    return tuple(notes)
