"""Gather the fits of single questions into the tables of a `Fit`."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from earmark.annotations.table import Annotations
from earmark.irt.fit import Fit
from earmark.irt.flags import flag_annotators
from earmark.irt.notes import describe_problems
from earmark.irt.question_fit import QuestionFit

type Columns = dict[str, Any]


def build_fit(fits: list[QuestionFit], annotations: Annotations, model: str, sampler: str) -> Fit:
    """Return the tables and notes of all `fits`. Each class is listed as a question of its own."""
    score_parts = []
    annotator_parts = []
    fits_by_name: dict[str, QuestionFit] = {}
    for fit in fits:
        data = fit.data
        names = get_class_names(data.question, annotations, len(fits) > 1) if fit.is_nominal else [data.question]
        fits_by_name |= dict.fromkeys([*names, data.question], fit)
        item_columns = {"n": data.answers_per_item} | fit.summary.item_columns
        score_parts.append(_stack_questions("item", data.items, names, item_columns))
        annotator_columns = _get_annotator_columns(fit)
        annotator_parts.append(_stack_questions("annotator", data.annotators, names, annotator_columns))
    scores = _concatenate(score_parts)
    if annotations.kind == "class" and model != "auto":
        question_idx = np.arange(len(fits)) // len(annotations.levels)
        row_question_idx = np.repeat(question_idx, [len(part["item"]) for part in score_parts])
        scores["probability"] /= scores.groupby(["item", row_question_idx])["probability"].transform("sum")
    if covariates := fits[0].data.covariates:
        scores["informed_by"] = covariates.description
    convergence = pd.DataFrame(
        {"question": fit.data.question, "model": model, "sampler": sampler}
        | asdict(fit.convergence)
        | {"converged": fit.convergence.converged}
        for fit in fits
    )
    return Fit(scores, _concatenate(annotator_parts), convergence, describe_problems(fits), fits_by_name)


def _get_annotator_columns(fit: QuestionFit) -> Columns:
    data = fit.data
    columns: Columns = {"n": np.bincount(data.annotator_idx)}
    for name, estimate in fit.summary.annotator_columns.items():
        columns[name] = np.where(data.is_ignored, np.nan, estimate.T).T
    columns |= flag_annotators(fit)
    columns["component"] = data.find_annotator_components() + 1
    columns["camp"] = np.ones(len(data.annotators), int) if data.camp_idx is None else data.camp_idx + 1
    return columns


def get_class_names(question: str, annotations: Annotations, prefixed: bool) -> list[str]:
    """Return the name under which each class is scored. It is `prefixed` where a table has several questions."""
    return [f"{question}: {level}" if prefixed else str(level) for level in annotations.levels]


def _stack_questions(id_column: str, ids: Any, questions: list[str], columns: Columns) -> Columns:
    """Return columns with a row per question and id, from ones that are (ids,) or (ids, questions)."""
    stacked = {id_column: np.tile(ids, len(questions)), "question": np.repeat(np.array(questions, object), len(ids))}
    for name, column in columns.items():
        stacked[name] = np.broadcast_to(column.reshape(len(ids), -1), (len(ids), len(questions))).T.ravel()
    return stacked


def _concatenate(parts: list[Columns]) -> pd.DataFrame:
    return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
