"""The report's section on the items' scores."""

import pandas as pd

from earmark.annotations.table import Annotations
from earmark.workbook.report.blocks import (
    Block,
    Panel,
    Section,
    describe_extremes,
    format_count,
    make_ranking,
    make_table,
    quote,
)
from earmark.workbook.report.sources import Sources

MAX_SCORE_ROWS = 6000  # shared among the questions, so that the page opens quickly
MAX_QUESTION_ROWS = 1500
MIN_QUESTION_ROWS = 6
FEATURED_ROWS = 20
MAX_FEATURED_QUESTIONS = 3  # these are open, and get a sentence among the findings
CONFIDENT_PROBABILITY = 0.9
_EXPLANATIONS = {
    "rating": "For a rating, an item's score is the mean answer expected from the whole panel, after allowing for who "
    "happened to rate it. Lower and upper bound its {probability} interval.",
    "tag": "For a yes-or-no question, the score is the probability that the tag applies.",
    "class": "For a choice among classes, each item has its likeliest class and that class's probability.",
}
# For each kind of answer, the column that holds the score, and the label of its axis.
_AXES = {
    "rating": ("score", "score, with {probability} interval"),
    "tag": ("probability", "probability that it applies"),
    "class": ("probability", "probability of the likeliest class"),
}


def build_scores_section(sources: Sources) -> Section | None:
    """Show one score per item and question: the expected rating, or the probability of a tag or class."""
    scores = sources.read_table("scores")
    if scores.empty:
        return None
    probability = sources.format_interval_probability()
    kinds = {question: table.kind for table in sources.annotations for question in table.questions}
    rankings = {
        str(question): _rank_items(rows, kinds[str(question)])
        for question, rows in scores.groupby(sources.map_to_questions(scores["question"]), sort=False)
    }
    featured = _select_featured_questions(sources.annotations)
    max_rows = min(MAX_QUESTION_ROWS, max(MIN_QUESTION_ROWS, MAX_SCORE_ROWS // len(rankings)))
    explanation = " ".join(text for kind, text in _EXPLANATIONS.items() if kind in kinds.values())
    section = Section("Item scores", [explanation.format(probability=probability)])
    other_panels: list[Block] = []
    for question, rows in rankings.items():
        score, label = _AXES[kinds[question]]
        chart = (score, label.format(probability=probability), "scores.csv")
        blocks: list[Block] = [make_ranking(rows, *chart, max_rows)]
        if question not in featured:
            other_panels.append(Panel(question, blocks))
            continue
        if min(len(rows), max_rows) > FEATURED_ROWS:
            title = f"All {len(rows):,} items" if len(rows) <= max_rows else "More items"
            blocks = [make_ranking(rows, *chart, FEATURED_ROWS), Panel(title, blocks)]
        section.blocks.append(Panel(question, blocks, is_open=True))
        section.findings.append(f"On {quote(question)}, {_describe_ranking(rows, kinds[question])}")
    if other_panels:
        overview = pd.DataFrame(
            [
                (question, *rows["item"].iloc[[0, -1]])
                for question, rows in rankings.items()
                if kinds[question] != "class"
            ],
            columns=["question", "highest item", "lowest item"],
        )
        title = "The highest and the lowest item of each question"
        section.blocks.append(Panel(title, [make_table(overview, "scores.csv")], 0 < len(overview) <= FEATURED_ROWS))
        section.blocks.append(Panel(f"The other {format_count(len(other_panels), 'question')}", other_panels))
    section.blocks.extend(sources.collect_figures("04"))
    return section


def _select_featured_questions(tables: list[Annotations]) -> list[str]:
    """Return every question of a small study, or else the first question of each kind of answer."""
    questions = [question for table in tables for question in table.questions]
    if len(questions) <= MAX_FEATURED_QUESTIONS:
        return questions
    return list({table.kind: table.questions[0] for table in reversed(tables)}.values())


def _rank_items(rows: pd.DataFrame, kind: str) -> pd.DataFrame:
    """Return the columns to show for one question's rows of scores.csv, from the highest score to the lowest."""
    rows = rows.rename(columns={"n": "answers"})
    if kind == "rating":
        names = {"expected": "score", "expected_lower": "lower", "expected_upper": "upper"}
        return rows[["item", "answers", *names]].rename(columns=names).sort_values("score", ascending=False)
    rows = rows.sort_values(["probability", "theta"], ascending=False)
    if kind == "tag":
        return rows[["item", "answers", "probability"]]
    rows = rows.drop_duplicates("item").rename(columns={"question": "class"})
    return rows[["item", "class", "answers", "probability"]]


def _describe_ranking(rows: pd.DataFrame, kind: str) -> str:
    items = format_count(len(rows), "item")
    if kind == "tag":
        return f"the tag probably applies to {(rows['probability'] > 0.5).sum():,} of {items}."
    if kind == "class":
        confident_count = (rows["probability"] >= CONFIDENT_PROBABILITY).sum()
        return f"{confident_count:,} of {items} have a class with a probability of {CONFIDENT_PROBABILITY} or more."
    return f"among {items}, {describe_extremes(rows, 'item')}"
