"""The report's section on the input tables, agreement and convergence."""

import pandas as pd

from earmark.irt.mcmc.diagnostics import LIMITS
from earmark.workbook.report.blocks import (
    Panel,
    Section,
    format_count,
    make_table,
)
from earmark.workbook.report.sources import Sources

MAX_OPEN_QUESTIONS = 25
KIND_NAMES = {"tag": "yes or no", "rating": "ratings", "class": "classes"}


def build_data_section(sources: Sources) -> Section:
    """Describe the input tables, the annotators' agreement and the samplers' convergence."""
    study = sources.study
    section = Section("Data and checks")
    for options, annotations in zip(study.answers, sources.annotations, strict=True):
        kind = KIND_NAMES[annotations.kind]
        section.blocks.append(
            _describe_table(options["file"].name, annotations.table, kind, annotations.table["item"], annotations.notes)
        )
    for options, pairs in zip(study.comparison_tables, study.load_comparisons(), strict=True):
        items = pd.concat([pairs.table["first"], pairs.table["second"]])
        section.blocks.append(_describe_table(options["file"].name, pairs.table, "pairs", items, pairs.notes))
    if clip_count := len(sources.read_table("clips")):
        section.blocks.append(f"{clip_count:,} clips have {'features' if 'features' in study.tables else 'audio'}.")

    questions = sources.read_table("questions")
    if len(questions) and len(alpha := questions["alpha"].dropna()):
        value = f"{alpha.iloc[0]:z.2f}"
        if len(alpha) > 1:
            value = f"{alpha.median():z.2f} at the median question, and from {alpha.min():z.2f} to {alpha.max():z.2f}"
        section.findings.append(
            f"Agreement between annotators (Krippendorff's alpha; 0 is chance, 1 perfect): {value}."
        )
        explanation = (
            "Agreement is the share of pairs of answers that match. Alpha allows for chance, so a rare tag can have "
            "high agreement and an alpha near 0."
        )
        table = make_table(questions[["question", "items", "answers", "agreement", "alpha"]], "questions.csv")
        section.blocks.append(
            Panel("Agreement by question", [explanation, table], len(questions) <= MAX_OPEN_QUESTIONS)
        )

    convergence = sources.read_table("convergence")
    if len(convergence):
        strict = LIMITS["strict"]
        section.blocks.append(
            f"Fits that converged: {convergence['converged'].sum():,} of {len(convergence):,}. The largest R-hat is "
            f"{convergence['r_hat'].max():.4f} (the aim is under {strict.max_r_hat}), and the smallest effective "
            f"sample size is {convergence['ess'].min():,.0f} (the aim is over {strict.min_ess:.0f})."
        )
        if "limits" in convergence and (relaxed_count := (convergence["limits"] == "relaxed").sum()):
            max_r_hat, min_ess = LIMITS["relaxed"]
            section.blocks.append(
                f"{format_count(relaxed_count, 'large fit')} had the relaxed limits of R-hat {max_r_hat} and an "
                f"effective sample size of {min_ess:.0f}."
            )
        if len(failures := convergence.loc[~convergence["converged"], ["question", "r_hat", "ess"]]):
            section.cautions.append(f"{format_count(len(failures), 'fit')} did not converge; see Data and checks.")
            section.blocks.append(make_table(failures, "convergence.csv"))
    section.blocks.extend(sources.collect_figures("01"))
    return section


def _describe_table(file_name: str, table: pd.DataFrame, kind: str, items: pd.Series, notes: tuple[str, ...]) -> str:
    return (
        f"{file_name}: {format_count(len(table), 'answer')} ({kind}) by "
        f"{format_count(table['annotator'].nunique(), 'annotator')}, on {format_count(items.nunique(), 'item')} and "
        f"{format_count(table['question'].nunique(), 'question')}. {' '.join(notes)}"
    ).rstrip()
