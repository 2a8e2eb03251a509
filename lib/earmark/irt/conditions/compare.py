"""Score and compare conditions, with intervals that hold for new listeners and new items."""

from dataclasses import dataclass, replace

import pandas as pd

from earmark.annotations.table import Annotations
from earmark.irt.conditions import tables
from earmark.irt.conditions.item_labels import align_labels, infer_sources
from earmark.irt.conditions.mixed_model import build_design, fit_condition_model
from earmark.irt.conditions.screening import screen_listeners
from earmark.utils.validation import InputError, require_choice, require_in_range

MAX_CONDITIONS = 500  # about 125,000 pairs
MAX_WEIGHTS = 60_000_000  # answers times conditions, per question: 480 MB, of which two copies are held


@dataclass(frozen=True, repr=False)
class ConditionComparison:
    """The result of `compare_conditions`. docs/listening-tests.md lists the columns.

    Attributes:
        scores: a row per condition and question.
        contrasts: a row per question and pair of conditions.
        variance_components: a row per question and random factor.
        reliability: a row per question.
        precision: a row per question and number of listeners.
        screening: a row per listener.
        notes: limits that the design puts on the results.
        interval_probability: the coverage of all intervals.
        without_screened: the same tables without the screened listeners. None if there are none, or too few others.
    """

    scores: pd.DataFrame
    contrasts: pd.DataFrame
    variance_components: pd.DataFrame
    reliability: pd.DataFrame
    precision: pd.DataFrame
    screening: pd.DataFrame
    notes: tuple[str, ...]
    interval_probability: float
    without_screened: "ConditionComparison | None" = None

    def __repr__(self) -> str:
        return f"ConditionComparison({self.scores['condition'].nunique()} conditions; see .scores, .contrasts)"


def compare_conditions(
    ratings: Annotations,
    conditions: pd.Series,
    *,
    interval_probability: float = 0.95,
    reference: str | None = None,
    sources: pd.Series | None = None,
    new_items: bool = True,
) -> ConditionComparison:
    """Estimate each condition's mean answer and all pairwise differences, with a linear mixed model.

    Args:
        ratings: ratings, sliders or tags from `read_annotations`. A listener's repeated trials are averaged.
        conditions: the system, singer or codec of each item, indexed by item.
        interval_probability: the coverage of each score's interval, and of a question's contrasts together.
        reference: the condition that is the hidden reference, for the screening rule of ITU-R BS.1534.
        sources: the excerpt from which each item was made, indexed by item. By default, its id less its condition.
        new_items: whether intervals also allow for the choice of items. If False, they hold for the tested items only.
    """
    require_in_range("interval_probability", interval_probability, 0.01, 0.999)
    if not isinstance(ratings, Annotations) or ratings.table.empty:
        raise InputError("compare_conditions takes the result of read_annotations, with at least one answer.")
    if ratings.kind == "class":
        raise InputError("compare_conditions needs ratings or tags, but these answers are unordered classes.")
    items = pd.Index(ratings.table["item"].unique())
    conditions = align_labels(conditions, items, "condition")
    sources = infer_sources(conditions) if sources is None else align_labels(sources, items, "source")
    if reference is not None:
        reference = str(reference)
        require_choice("reference", reference, conditions.unique())
    answers = ratings.table.assign(
        condition=ratings.table["item"].map(conditions),
        source=ratings.table["item"].map(sources),
        value=ratings.level_values[ratings.level_idx],
    )
    screening = screen_listeners(answers, ratings, reference)
    comparison = _compare_questions(answers, ratings, screening, interval_probability, new_items)
    is_screened = answers["annotator"].isin(screening["annotator"][screening["screened"]])
    if not is_screened.any():
        return comparison
    try:
        retained = _compare_questions(answers[~is_screened], ratings, screening, interval_probability, new_items)
    except InputError:
        note = "Screening leaves too few listeners to compare the conditions without the screened ones."
        return replace(comparison, notes=(*comparison.notes, note))
    return replace(comparison, without_screened=retained)


def _compare_questions(
    answers: pd.DataFrame, ratings: Annotations, screening: pd.DataFrame, interval_probability: float, new_items: bool
) -> ConditionComparison:
    """Fit each question that can be compared. Raise InputError if none can."""
    limits = ratings.level_values[[0, -1]]
    is_binary = ratings.kind == "tag"
    results = []
    notes = []
    for question, rows in answers.groupby("question", sort=False):
        cells = rows.groupby(["condition", "source", "item", "annotator"])["value"].mean().reset_index()
        if problem := _find_design_problem(cells):
            notes.append(f"The conditions of {question!r} cannot be compared: {problem}.")
            continue
        if new_items and cells["item"].nunique() == cells["condition"].nunique():
            notes.append(f"Each condition of {question!r} has one item, so its intervals hold for those items only.")
        values = cells["value"].to_numpy()
        model = fit_condition_model(build_design(cells), values, is_binary=is_binary, new_items=new_items)
        scores = tables.build_scores(model, rows, limits, is_binary, interval_probability)
        contrasts = tables.build_contrasts(model, scores, interval_probability)
        result = {
            "scores": scores,
            "contrasts": contrasts,
            "variance_components": tables.build_variance_components(model),
            "reliability": tables.build_reliability(model, cells),
            "precision": tables.build_precision(model, scores, contrasts, cells["annotator"].nunique()),
        }
        for name, table in result.items():
            table.insert(1 if name == "scores" else 0, "question", str(question))
        results.append(result)
    if not results:
        raise InputError(notes[0] if notes else "There are no answers to compare.")
    merged = {name: pd.concat([result[name] for result in results], ignore_index=True) for name in results[0]}
    return ConditionComparison(
        **merged,
        screening=screening,
        notes=tuple(notes),
        interval_probability=interval_probability,
    )


def _find_design_problem(cells: pd.DataFrame) -> str | None:
    """Return why one question's answers cannot be compared, or None."""
    listener_counts = cells.groupby("condition")["annotator"].nunique()
    condition_count = len(listener_counts)
    if condition_count < 2:
        return f"its items have a single condition, {listener_counts.index[0]!r}, and at least two are needed"
    if listener_counts.max() < 2:
        return "each condition has one listener, so the variation between listeners is unknown"
    if condition_count > MAX_CONDITIONS or condition_count * len(cells) > MAX_WEIGHTS:
        return (
            f"it has {condition_count:,} conditions and {len(cells):,} answers, and the limits are "
            f"{MAX_CONDITIONS} conditions and a product of {MAX_WEIGHTS:,}"
        )
    return None
