"""The report's sections on conditions, paired comparisons and correlated questions."""

import pandas as pd

from earmark.workbook.report.annotators import FLAGS, describe_flags
from earmark.workbook.report.blocks import (
    Block,
    Panel,
    Section,
    describe_extremes,
    format_count,
    format_interval,
    make_ranking,
    make_table,
    quote,
)
from earmark.workbook.report.sources import CONDITION_INTERVAL_PROBABILITY, Sources

MAX_OPEN_QUESTIONS = 3  # later questions are collapsed, and get no sentence among the findings
MAX_NAMED_RIVALS = 3
MAX_CONTRAST_ROWS = 600  # all pairs of 35 conditions
MAX_CORRELATION_ROWS = 20


def build_conditions_section(sources: Sources) -> Section | None:
    """Rank the conditions on each question, and say which pairs differ."""
    scores = sources.read_table("condition_scores")
    if scores.empty:
        return None
    contrasts = sources.read_table("condition_contrasts")
    probability = sources.format_interval_probability(CONDITION_INTERVAL_PROBABILITY)
    section = Section("Conditions")
    section.blocks.append(
        f"A condition's score is its expected answer on the study's own scale. Its {probability} interval, from lower "
        "to upper, allows for other listeners and other items. The plain mean is given for comparison. Overlapping "
        "intervals do not rule out a difference: read the table of differences, which allows for testing all pairs."
    )
    for index, (question, rows) in enumerate(scores.groupby("question", sort=False)):
        rows = rows.sort_values("expected", ascending=False).rename(columns={"expected": "score", "n": "answers"})
        pairs = contrasts[contrasts["question"] == question]
        ranking = rows[["condition", "answers", "mean", "score", "lower", "upper"]]
        differences = pairs[["first", "second", "difference", "lower", "upper", "significant"]]
        differences = differences.sort_values("difference", key=abs)
        summary = f"{pairs['significant'].sum():,} of {format_count(len(pairs), 'pair')} differ"
        blocks: list[Block] = [
            make_ranking(ranking, "score", f"score, with {probability} interval", "condition_scores.csv"),
            Panel(
                f"Differences, smallest first: {summary}",
                [make_table(differences, "condition_contrasts.csv", MAX_CONTRAST_ROWS)],
            ),
        ]
        section.blocks.append(Panel(str(question), blocks, index < MAX_OPEN_QUESTIONS))
        if index < MAX_OPEN_QUESTIONS:
            extremes = describe_extremes(rows, "condition")
            section.findings.append(f"On {quote(question)}, {extremes} {_describe_lead(rows, pairs)}; {summary}.")
    _add_screening(section, sources, contrasts)
    section.blocks.extend(sources.collect_figures("13"))
    return section


def _add_screening(section: Section, sources: Sources, contrasts: pd.DataFrame) -> None:
    """Add the listeners who fail the post-screening, and how many conclusions depend on them."""
    screening = sources.read_table("listener_screening")
    if screening.empty or not screening["screened"].any():
        return
    screened = screening.loc[screening["screened"], ["annotator", "n", "reason"]].rename(columns={"n": "answers"})
    summary = f"Listeners who fail the screening: {len(screened):,} of {len(screening):,}. The scores include them."
    if len(screened_contrasts := sources.read_table("condition_contrasts_screened")):
        both = contrasts.merge(screened_contrasts, on=["question", "first", "second"], suffixes=("", "_screened"))
        change_count = (both["significant"] != both["significant_screened"]).sum()
        summary += (
            f" Leaving them out changes the significance of {change_count:,} of {format_count(len(both), 'pair')}."
        )
    section.findings.append(summary)
    section.blocks.append(Panel("Screened listeners", [summary, make_table(screened, "listener_screening.csv")], True))


def build_pairs_section(sources: Sources) -> Section | None:
    """Rank the items of each question that was answered with paired comparisons."""
    scores = sources.read_table("pair_scores")
    if scores.empty:
        return None
    probability = sources.format_interval_probability()
    section = Section("Paired comparisons")
    section.blocks.append(
        "The score is an item's log odds (theta): the further it lies above another's, the more often the item "
        f"is chosen over that one. Lower and upper bound its {probability} interval. "
        "Compare only within a question and component."
    )
    for index, (question, rows) in enumerate(scores.groupby("question", sort=False)):
        rows = rows.sort_values("theta", ascending=False).rename(columns={"theta": "score", "n": "answers"})
        # Scores are comparable only within a connected component of the comparison graph.
        is_connected = rows["component"].nunique() == 1
        rows = rows[["item", "answers", "score", "lower", "upper", *([] if is_connected else ["component"])]]
        ranking = make_ranking(rows, "score", f"score, with {probability} interval", "pair_scores.csv")
        section.blocks.append(Panel(str(question), [ranking], index < MAX_OPEN_QUESTIONS))
        if index < MAX_OPEN_QUESTIONS and is_connected:
            section.findings.append(f"In the pairs on {quote(question)}, {describe_extremes(rows, 'item')}")
    annotators = sources.read_table("pair_annotators")
    if len(annotators) and len(flagged := annotators[annotators["flag"].isin(FLAGS)]):
        rows = flagged.sort_values("n", ascending=False).rename(columns={"n": "answers"})
        table = make_table(rows[["annotator", "question", "flag", "answers", "slope"]], "pair_annotators.csv")
        explanation = f"A typical annotator's slope is 1. {describe_flags(flagged['flag'])}"
        title = f"Less reliable: {format_count(flagged['annotator'].nunique(), 'annotator')}"
        section.blocks.append(Panel(title, [explanation, table]))
    section.blocks.extend(sources.collect_figures("14"))
    return section


def build_correlations_section(sources: Sources) -> Section | None:
    """List the pairs of questions whose item scores correlate most."""
    correlations = sources.read_table("question_correlations")
    if correlations.empty:
        return None
    names = {
        "item_correlation": "items",
        "item_lower": "lower",
        "item_upper": "upper",
        "residual_correlation": "halo",
    }
    rows = correlations.sort_values("item_correlation", key=abs, ascending=False)
    rows = rows[["first", "second", *names]].rename(columns=names)
    strongest = rows.iloc[0]
    explanation = (
        "Items is the correlation between two questions' true item scores, with its "
        f"{sources.format_interval_probability()} interval; near 1 or -1, they measure the same thing. Halo is the "
        "correlation of one annotator's errors on one item, which inflates the correlation of plain means."
    )
    table = make_table(rows, "question_correlations.csv", MAX_CORRELATION_ROWS)
    finding = (
        f"The most closely related questions are {quote(strongest['first'])} and {quote(strongest['second'])}, whose "
        f"item scores correlate at {format_interval(strongest, 'items')}."
    )
    blocks = [explanation, *sources.collect_figures("15", is_open=True), table]
    return Section("Related questions", blocks, [finding])


def _describe_lead(rows: pd.DataFrame, pairs: pd.DataFrame) -> str:
    """Name the conditions that are not significantly below the first of `rows`."""
    leader = rows["condition"].iloc[0]
    ties = pairs.loc[~pairs["significant"].astype(bool), ["first", "second"]]
    rivals = [name for name in ties[ties.eq(leader).any(axis=1)].to_numpy().ravel() if name != leader]
    if not rivals:
        return "The highest is significantly above every other"
    names = ", ".join(map(quote, rivals)) if len(rivals) <= MAX_NAMED_RIVALS else f"{len(rivals)} others"
    return f"The highest is not significantly above {names}"
