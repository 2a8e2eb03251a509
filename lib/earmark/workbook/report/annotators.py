"""The report's section on the annotators."""

import pandas as pd

from earmark.workbook.report.blocks import (
    Panel,
    Section,
    format_count,
    make_table,
    quote,
)
from earmark.workbook.report.sources import Sources

MAX_ANNOTATOR_ROWS = 20
# For each flag in annotators.csv, its name in the report and its meaning, from the most harmful to the least.
# "strict" and "generous" would presume that the high end of a scale is the good one.
FLAGS = {
    "reversed": ("reversed", "answers run against the others', as if the scale were read backwards"),
    "constant": ("constant", "always gave the same answer, and is left out of the scores"),
    "vague": ("vague", "answers follow the items much less than a typical annotator's, and count for less"),
    "often misses it": ("misses a class", "recognises a class much less often than a typical annotator"),
    "strict": ("answers low", "uses the low end of the scale, or says no, more than the others"),
    "generous": ("answers high", "uses the high end of the scale, or says yes, more than the others"),
}
OFFSET_FLAGS = ("strict", "generous")  # the model removes these differences entirely


def build_annotators_section(sources: Sources) -> Section | None:
    """List the flagged annotators: unreliable ones before those with an offset, then by their number of answers."""
    annotators = sources.read_table("annotators")
    if annotators.empty:
        return None
    annotators["asked"] = sources.map_to_questions(annotators["question"])
    answer_count = annotators.drop_duplicates(["annotator", "asked"])["n"].sum()
    flagged = annotators[annotators["flag"].isin(FLAGS)].sort_values("n", ascending=False, kind="stable")
    if flagged.empty:
        return Section(
            "Annotators", ["No annotator is flagged. A flag needs evidence, so few answers rarely earn one."]
        )
    flagged = flagged.drop_duplicates(["annotator", "flag", "asked"])
    flagged["evidence"] = "On " + flagged["question"].map(quote) + ": " + flagged["evidence"]
    rows = flagged.groupby(["annotator", "flag"], as_index=False).agg(
        questions=("asked", "size"), answers=("n", "sum"), evidence=("evidence", "first")
    )
    rows["is_offset"] = rows["flag"].isin(OFFSET_FLAGS)
    rows = rows.sort_values(["is_offset", "answers"], ascending=[True, False], kind="stable")
    meanings = describe_flags(rows["flag"])
    rows["flag"] = rows["flag"].map(lambda flag: FLAGS[flag][0])
    section = Section("Annotators")
    section.blocks.append(
        "A flag is a reason to look at someone's answers, not to remove them: the scores already allow for it. The "
        "annotators whose flag covers the most answers come first. A slope says how closely their answers follow the "
        f"items. {meanings}"
    )
    for is_offset, group in rows.groupby("is_offset"):
        title = "Consistently low or high" if is_offset else "Less reliable"
        table = make_table(group.drop(columns="is_offset"), "annotators.csv", MAX_ANNOTATOR_ROWS)
        count = format_count(group["annotator"].nunique(), "annotator")
        section.blocks.append(Panel(f"{title}: {count}", [table], is_open=not is_offset))
    unreliable = flagged[~flagged["flag"].isin(OFFSET_FLAGS)].drop_duplicates(["annotator", "asked"])
    if len(unreliable):
        section.findings.append(
            f"Annotators flagged as less reliable on some question: {unreliable['annotator'].nunique():,} of "
            f"{annotators['annotator'].nunique():,}. The flags cover {unreliable['n'].sum() / answer_count:.1%} of "
            "the answers."
        )
    return section


def describe_flags(flags: pd.Series) -> str:
    """Return a sentence on the meaning of each flag that occurs in `flags`."""
    return " ".join(f"{name.capitalize()}: {meaning}." for flag, (name, meaning) in FLAGS.items() if flag in set(flags))
