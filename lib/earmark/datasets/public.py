"""Preprocessing of the public data sets. Each function reads a data set's directory and returns tables by name."""

from collections import Counter
from pathlib import Path

import pandas as pd
from scipy.io import arff

type Tables = dict[str, pd.DataFrame]

FREESOUND_TAG_COUNT = 100


def tidy_nhs(directory: Path) -> Tables:
    """Return each song's type and culture. The metadata calls song 1 NHSDiscography-001."""
    songs = pd.read_csv(directory / "NHSDiscography_Metadata.csv", encoding_errors="replace")
    return {"songs": songs[["type", "culture"]].assign(item=songs["song"].str[-3:].astype(int))}


def tidy_sonyc(directory: Path) -> Tables:
    """Return the volunteers' answers and the truth. Annotator 0 is the consensus, and negative ids its team."""
    rows = pd.read_csv(directory / "annotations.csv", low_memory=False)
    # This release also ticks machinery impact for other impacts, so rebuild it from its fine tags.
    rows["2_machinery-impact_presence"] = rows.filter(regex=r"^2-.*_presence$").max(axis=1)
    tags = rows.filter(regex=r"^\d_.*_presence$").rename(columns=lambda name: name.split("_")[1])
    tags = tags.assign(item=rows["audio_filename"], annotator=rows["annotator_id"])
    answers = tags.melt(["item", "annotator"], var_name="question", value_name="answer").query("answer >= 0")
    truth = answers.query("annotator == 0").drop(columns="annotator")
    return {"answers": answers.query("annotator > 0"), "truth": truth}


def tidy_genre(directory: Path) -> Tables:
    """Return the features, and each song's true genre and fold, which are in the feature files."""
    annotated, test = (pd.read_csv(directory / f"music_genre_{part}.csv").copy() for part in ("gold", "test"))
    songs = pd.concat([annotated, test.assign(fold="test")]).rename(columns={"id": "item", "class": "genre"})
    return {"features": songs.filter(regex=r"^(item|feature\d+)$"), "songs": songs[["item", "genre", "fold"]]}


def tidy_vcc2018(directory: Path) -> Tables:
    """Return each clip's system, which is the start of its file name."""
    clips = pd.read_csv(directory / "vcc2018_training_data.csv")["WAV_PATH"].drop_duplicates()
    return {"systems": pd.DataFrame({"item": clips, "system": clips.str[:3]})}


def tidy_esc50(directory: Path) -> Tables:
    """Return the clips and the listeners' answers, whose class names are mapped through their `truth` column."""
    clips = pd.read_csv(directory / "meta" / "esc50.csv")
    clips["item"] = clips["filename"].str.removesuffix(".wav")
    tables = {"clips": clips[["item", "category", "fold", "src_file"]]}
    if (directory / "human_answers.csv").exists():
        answers = pd.read_csv(directory / "human_answers.csv").merge(clips, on="filename")
        category = answers.groupby("truth")["category"].first()
        tables["answers"] = answers[["item"]].assign(
            annotator=answers["worker"], answer=answers["answer"].map(category)
        )
    return tables


def tidy_freesound(directory: Path) -> Tables:
    """Return a column of 0 and 1 for each of the most frequent tags, in lower case."""
    clips = pd.read_csv(directory / "clips.csv", dtype=str, keep_default_na=False)
    tag_sets = [set(tags.lower().split()) for tags in clips["tags"]]
    counts = Counter(tag for tags in tag_sets for tag in tags)
    frequent_tags = sorted(counts, key=lambda tag: (-counts[tag], tag))[:FREESOUND_TAG_COUNT]
    columns = {tag: [int(tag in tags) for tags in tag_sets] for tag in frequent_tags}
    return {"tags": pd.DataFrame({"item": clips["file"]} | columns)}


def tidy_cal500(directory: Path) -> Tables:
    """Return the features and the tags, which the file holds in one table without song ids."""
    rows, columns = arff.loadarff(directory / "cal500.arff")
    songs = pd.DataFrame(rows, index=pd.Index([f"song{n:03d}" for n in range(1, len(rows) + 1)], name="item"))
    tags = [name for name, kind in zip(columns.names(), columns.types(), strict=True) if kind == "nominal"]
    return {"features": songs.drop(columns=tags).reset_index(), "tags": songs[tags].eq(b"1").astype(int).reset_index()}
