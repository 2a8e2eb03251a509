"""The report's sections on the saved tagger, its predictions, suspect labels and detected events."""

from pathlib import Path

import pandas as pd

from earmark.workbook.report.blocks import Block, Panel, Section, Table, format_count, make_table, quote
from earmark.workbook.report.sources import Sources
from earmark.workbook.study import Study

SAVED_TAGGER = "saved tagger"
BASELINE = "tag frequency"
MAX_EXAMPLE_ROWS = 20
MAX_TAGS_PER_CLIP = 6
MEASURES = {
    "precision": "the share of assigned tags that are right",
    "recall": "the share of true tags that are assigned",
    "F": "the harmonic mean of the two",
    "mean average precision": "how near the top a search puts the right clips, averaged over tags",
    "AUC": "the chance that a clip with a tag outranks one without, where 0.5 is guessing",
}


def build_tagger_section(sources: Sources) -> Section | None:
    """Show the saved tagger's held-out performance beside a baseline's."""
    metrics = sources.read_table("saved_tagger_metrics")
    if metrics.empty:
        return None
    values = metrics.pivot_table("value", "method", "measure", dropna=False).loc[[SAVED_TAGGER, BASELINE]]
    tagger = values.loc[SAVED_TAGGER]
    baseline = values.loc[BASELINE]
    training_clips = format_count(int(metrics["tagged_clips"].iloc[0]), "tagged clip")
    section = Section("The saved tagger")
    section.findings.append(
        f"The saved tagger learned from {training_clips}. On held-out clips its F is {tagger['F']:.2f} and its mean "
        f"average precision {tagger['mean average precision']:.2f}, against {baseline['F']:.2f} and "
        f"{baseline['mean average precision']:.2f} for guessing from the tags' frequencies."
    )
    if not tagger["mean average precision"] > baseline["mean average precision"]:
        section.cautions.append("The saved tagger ranks held-out clips no better than guessing. Do not rely on it.")
    max_clips = sources.record["parameters"]["most_clips"]
    is_sampled = len(sources.read_table("clips")) > max_clips
    rows = values[list(MEASURES)].rename({BASELINE: f"baseline: {BASELINE}"}).reset_index()
    section.blocks.extend(
        [
            f"tagger.npz learned from all {training_clips}, so none is left to test it. These figures come from "
            "training it again with each test split held out, and all other labels kept"
            f"{f', up to {max_clips:,} clips' if is_sampled else ''}. The baseline ignores the sound, and gives every "
            "clip each tag's frequency in training.",
            Table(rows),
            "Higher is better. " + " ".join(f"{name[0].upper()}{name[1:]}: {text}." for name, text in MEASURES.items()),
            *sources.collect_figures("10"),
        ]
    )
    return section


def build_predictions_section(sources: Sources) -> Section | None:
    """Show the tags assigned to new clips."""
    predictions = sources.read_table("predicted_tags")
    if predictions.empty:
        return None
    assigned = predictions[predictions["assigned"]].sort_values("probability", ascending=False, kind="stable")
    likeliest = assigned.groupby("item").head(MAX_TAGS_PER_CLIP)
    labels = likeliest["tag"] + likeliest["probability"].map(" ({:.2f})".format).astype("str")
    items = pd.Index(predictions["item"].unique(), name="clip")
    tags = labels.groupby(likeliest["item"]).agg(", ".join).reindex(items).fillna("none")
    is_new_audio = sources.was_set("12", "new_audio")
    origin = "the clips in new_audio" if is_new_audio else "example clips that notebook 12 chose, for lack of new_audio"
    summary = f"{assigned['item'].nunique():,} of {format_count(len(items), 'clip')}"
    blocks: list[Block] = [
        f"These are {origin}. A tag was assigned to {summary}; each clip's likeliest are shown, with probabilities.",
        make_table(tags.rename("tags").reset_index(), "predicted_tags.csv", MAX_EXAMPLE_ROWS),
        *sources.collect_figures("12"),
    ]
    findings = [f"The tagger assigned a tag to {summary} of new audio."] if is_new_audio else []
    return Section("Predicted tags", blocks, findings)


def build_labeling_section(sources: Sources) -> Section | None:
    """Show the labels most likely to be wrong, and the clips most worth labelling."""
    errors = sources.read_table("label_errors")
    suggestions = sources.read_table("suggested_clips")
    section = Section("Labels to check and to add")
    if len(errors):
        section.blocks.append(
            "A tagger that had not seen these clips found their given labels the least likely. Probability is its "
            "chance that the tag applies. Listen before changing a label: an unusual clip also ranks high."
        )
        section.blocks.append(make_table(errors.dropna(axis=1, how="all"), "label_errors.csv", MAX_EXAMPLE_ROWS))
    if len(suggestions):
        table = make_table(suggestions, "suggested_clips.csv", MAX_EXAMPLE_ROWS)
        section.blocks.append(Panel(f"Worth labelling next: {format_count(len(suggestions), 'clip')}", [table]))
        if instruction := describe_batch(sources.study, sources.directory):
            section.blocks.append(instruction)
    return section if section.blocks else None


def describe_batch(study: Study, output_directory: Path) -> str:
    """Return how to label the suggested clips, or "" if the run suggested none or the study cannot be edited."""
    if study.built_in or not (output_directory / "suggested_clips.csv").is_file():
        return ""
    from earmark.workbook.batches import load_batches  # loads scikit-learn

    batches = load_batches(study, output_directory)
    return (
        f"To label the suggested clips, fill in the batch in {batches.directory.name}/ beside the study file. "
        f"The study reads it with this line: tags: {batches.study_entry}"
    )


def build_events_section(sources: Sources) -> Section | None:
    """Summarize the events in the user's recordings. Without such recordings, notebook 17 runs only an example."""
    has_recordings = sources.was_set("17", "new_audio") or sources.was_set("17", "event_labels")
    if not (has_recordings and sources.has_table("events")):
        return None
    events = sources.read_table("events")
    if events.empty:
        return Section("Events", ["No event was detected."])
    events["seconds"] = events["end_time"] - events["start_time"]
    totals = events.groupby("tag").agg(events=("file", "size"), files=("file", "nunique"), seconds=("seconds", "sum"))
    totals = totals.sort_values("seconds", ascending=False).reset_index()
    finding = (
        f"Detected {format_count(len(events), 'event')} in {format_count(events['file'].nunique(), 'recording')}; "
        f"{quote(totals['tag'].iloc[0])} lasts longest in total."
    )
    rows = events.drop(columns="seconds").rename(columns={"start_time": "start (s)", "end_time": "end (s)"})
    blocks: list[Block] = [
        "An event is an interval in which the tagger finds a tag. events/ has label tracks for an audio editor.",
        make_table(totals, "events.csv"),
        Panel("The events", [make_table(rows, "events.csv")]),
        *sources.collect_figures("17"),
    ]
    return Section("Events", blocks, [finding])
