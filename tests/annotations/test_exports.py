"""Every export gives its right values, through the very study that the manual prints for it."""

import re
import shutil
from pathlib import Path

import earmark as em
import pandas as pd
import pytest
from earmark.workbook.clips import load_clips
from earmark.workbook.study import load_study

EXPORTS = Path(__file__).parent / "exports"
MANUAL = (Path(__file__).parents[2] / "docs" / "your-data.md").read_text("utf-8")
STUDIES = {
    re.search(r"file: '?([\w.]+)", text)[1]: text for text in re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
}
# These files are read by the study of another.
SUBSTITUTES = {
    "title_above_header.xlsx": "clean.csv",
    "label_studio_min.json": "label_studio.csv",
    "qualtrics_preview.csv": "qualtrics_download.zip",
    "qualtrics_single_quotes.csv": "qualtrics_download.zip",
}
STUDIES |= {name: STUDIES[other].replace(other, name) for name, other in SUBSTITUTES.items()}


@pytest.fixture(scope="module")
def open_study(tmp_path_factory):
    directory = shutil.copytree(EXPORTS, tmp_path_factory.mktemp("study") / "exports [1]")

    def open_study(name):
        (directory / "study.yml").write_text(STUDIES[name], "utf-8")
        return load_study(directory / "study.yml")

    return open_study


def read_reference(name):
    return pd.read_csv(EXPORTS / name, dtype=str, keep_default_na=False)


def sort_rows(table):
    return sorted(table.astype(str).itertuples(index=False, name=None))


def group_answers(annotations):
    """Return each item's answers in order, without the item's upload prefix and extension."""
    items = annotations.table["item"].str.replace(r".*-|\.wav", "", regex=True)
    return annotations.table.groupby(items)["answer"].agg(list).to_dict()


def count_ticks(annotations):
    return annotations.table.groupby("question")["answer"].sum().to_dict()


@pytest.mark.parametrize(
    "name",
    [
        "clean.csv",
        "wide.csv",
        "google_forms.csv",
        "qualtrics.csv",
        "mturk_batch.csv",
        "label_studio.json",
        "title_above_header.xlsx",
    ],
)
def test_reference_ratings(open_study, name):
    (ratings,) = open_study(name).load_annotations()
    table = ratings.table
    if name == "label_studio.json":
        users = dict(read_reference("label_studio_users.csv").to_numpy())
        table = table.assign(annotator=table["annotator"].map(users))
    assert sort_rows(table.drop(columns="question")) == sort_rows(read_reference("clean.csv"))
    assert (len(table), table["answer"].sum(), ratings.levels) == (30, 86, (1, 2, 3, 4, 5))


@pytest.mark.parametrize("name", ["tags_clean.csv", "tags_ticked.csv", "tags_ticked_commas.csv"])
def test_reference_tags(open_study, name):
    (tags,) = open_study(name).load_annotations()
    assert sort_rows(tags.table) == sort_rows(read_reference("tags_clean.csv"))
    assert (len(tags.table), tags.table["answer"].sum(), tags.kind) == (120, 43, "tag")


@pytest.mark.parametrize(
    ("name", "annotator_count", "expected"),
    [
        ("slider.csv", 2, {"take1": [0.95, 0.8137], "take2": [0.35, 0.2063]}),
        ("no_annotator.csv", 5, {"take1": [1, 0, 1, 0, 0, 1], "take2": [0, 1, 0, 1]}),
        ("per_participant", 3, {"take1": [4, 5, 4], "take2": [2, 1, 1]}),
        ("repeated_trials.csv", 2, {"soft": [0, 3, 3, 3] * 2, "medium": [2, 1, 1, 1] * 2}),
        ("jspsych", 2, {"take1": [3, 4], "take2": [0, 1]}),
        ("google_forms_sections.csv", 2, {"take1": [1, 2], "take2": [3, 4], "take3": [5, 5]}),
        ("qualtrics_download.zip", 2, {"take1": [4, 5], "take2": [2, 3]}),
        ("qualtrics_preview.csv", 2, {"take1": [4, 5], "take2": [2, 3]}),
        ("qualtrics_single_quotes.csv", 2, {"take1": [4, 5], "take2": [2, 3]}),
        ("mturk_task_answers.csv", 2, {"take1": [4, 2]}),
        ("mturk_slots.csv", 3, {"clean": [5] * 3, "hiss": [3] * 3, "clipped": [1] * 3}),
        ("label_studio.csv", 2, {"take1": [2, 1], "take2": [4, 3], "take3": [1, 5]}),
        ("label_studio_min.json", 2, {"take1": [2, 1], "take2": [4, 3], "take3": [1, 5]}),
        ("label_studio_regions.json", 2, {"take1": [1, 1, 1, 1], "take2": [0, 1, 0, 1]}),
        ("zooniverse.csv", 5, {"501": ["OWL"] * 3 + ["FROG"] * 2, "502": ["FROG"] * 5}),
    ],
)
def test_answers(open_study, name, annotator_count, expected):
    annotations = open_study(name).load_annotations()[-1]
    assert group_answers(annotations) == expected
    assert annotations.table["annotator"].nunique() == annotator_count


@pytest.mark.parametrize(
    ("name", "row_count", "expected"),
    [
        ("label_studio.csv", 18, {"bright": 3, "calm": 3, "noisy": 2}),
        ("label_studio_min.json", 18, {"bright": 3, "calm": 3, "noisy": 2}),
        (
            "label_studio_controls.json",
            30,
            {"mood: bright": 3, "mood: calm": 3, "mood: noisy": 2, "genre: folk": 3, "genre: jazz": 2},
        ),
        ("label_studio_regions.json", 8, {"owl": 2, "wind": 4}),
        ("qualtrics_loop_subset.csv", 15, {"bright": 1, "calm": 2, "noisy": 2}),
        ("google_forms_other_text.csv", 6, {"bright": 1, "calm": 1, "other": 1}),
    ],
)
def test_ticks(open_study, name, row_count, expected):
    tags = open_study(name).load_annotations()[0]
    assert (len(tags.table), count_ticks(tags)) == (row_count, expected)


def test_mushra(open_study):
    study = open_study("mushra.csv")
    table = study.load_annotations()[0].table
    means = table.groupby(table["item"].map(study.load_table("conditions")))["answer"].mean()
    assert (len(table), table["item"].nunique(), study.reference) == (18, 9, "reference")
    assert means.to_dict() == {"codecA": 42, "codecB": 72, "reference": 100}


def test_pairs(open_study):
    (pairs,) = open_study("pairs.csv").load_comparisons()
    assert (pairs.level_idx.tolist(), pairs.levels, pairs.ordered) == ([0, 1, 2, 0], ("left", "same", "right"), True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("row_per_tag.csv", [{"owl", "wind"}, {"owl"}, {"rain"}]),
        ("ragged_tags.tsv", [{"calm"}, {"calm", "warm"}, {"tense", "dark", "warm"}]),
        ("label_studio_regions.json", [{"owl", "wind"}, {"wind"}, set()]),
    ],
)
def test_tags_of_audio_files(open_study, name, expected):
    clips = load_clips(open_study(name))
    assert [path.name for path in clips.paths] == ["take1.wav", "take2.wav", "take3.wav"]
    assert [set(row.index[row == 1]) for _, row in clips.tags.iterrows()] == expected


def test_qualtrics_notes_its_test_responses_and_keeps_them_on_request():
    options = {"annotator": "ResponseId", "pattern": "* - {item}", "scale": (1, 5)}
    path = EXPORTS / "qualtrics_preview.csv"
    for source in (path, pd.read_csv(path), pd.read_csv(path).drop(index=1)):
        assert "Preview, test and spam responses left out: 3." in em.read_annotations(source, **options).notes
    previews = em.read_annotations(path, where={"Status": "Survey Preview"}, **options)
    assert set(previews.table["annotator"]) == {"R_p"}
    by_label = em.read_annotations(path, **options | {"annotator": "Response ID"}, where={"Finished": 1})
    assert set(by_label.table["annotator"]) == {"R_a", "R_b"}


@pytest.mark.parametrize(
    "source",
    [EXPORTS / "python_lists.csv", EXPORTS / "list_column.parquet", pd.read_parquet(EXPORTS / "list_column.parquet")],
    ids=["csv", "parquet", "frame"],
)
def test_lists(source):
    tags = em.read_annotations(source, item="clip", annotator="rater", value="tags", scale="ticked")
    votes = tags.table.pivot_table("answer", "item", "question", "sum")
    assert (list(votes), votes.to_numpy().tolist()) == (
        ["calm", "drums", "loud", "piano"],
        [[2, 0, 0, 3], [0, 2, 1, 1]],
    )
    assert len(tags.table) == 24


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        (
            "mturk_empty_text.csv",
            {"item": "Input.audio_url", "annotator": "WorkerId", "value": "Answer.tags", "scale": "ticked"},
            {"take1": [1, 1, 0, 0]},
        ),
        (
            "r_write_table.tsv",
            {"item": "clip", "annotator": "rater", "scale": (1, 5)},
            {"take1": [5, 5, 4], "take2": [1, 2, 1]},
        ),
        ("filter_by_letter.csv", {"where": {"gender": "F"}, "scale": (1, 5)}, {"take1": [4]}),
    ],
)
def test_other_exports(name, options, expected):
    assert group_answers(em.read_annotations(EXPORTS / name, **options)) == expected


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("label_studio_min.json", {"item": "audio", "value": "mood.choices"}),
        (
            "label_studio_controls.json",
            {
                "item": "data.audio",
                "annotator": "annotations.completed_by",
                "value": "annotations.result.value.choices",
                "where": {"annotations.result.from_name": "mood"},
            },
        ),
    ],
)
def test_one_label_studio_control_keeps_single_and_empty_choices(name, options):
    tags = em.read_annotations(EXPORTS / name, scale="ticked", **options)
    assert (len(tags.table), count_ticks(tags)) == (18, {"bright": 3, "calm": 3, "noisy": 2})


LOOP = {"annotator": "ResponseId", "pattern": "{item} - *", "scale": "ticked"}


@pytest.mark.parametrize(
    ("name", "options", "parts"),
    [
        ("refuse/out_of_scale.csv", {}, ["line 7", "'NA'", "'Zoë'", "'6'", "1 to 5", "discard 1 of 30"]),
        ("refuse/conflicting_duplicate.csv", {}, ["'007'", "'Zoë'", "5 on line 3", "2 on line 32", "repeats"]),
        ("refuse/missing_column.csv", {}, ["no column 'annotator'", "'item', 'rating'"]),
        ("refuse/header_only.csv", {}, ["holds no ratings"]),
        ("refuse/word_among_numbers.csv", {}, ["line 14", "'1e3'", "'Zoë'", "'good'"]),
        ("qualtrics_loop_subset.csv", LOOP, ["not shown", "'-99' looks like a code", "one tag or several"]),
        ("qualtrics_loop_subset.csv", LOOP | {"missing": [""], "separator": ","}, ["'-99' looks like a code"]),
        (
            "google_forms_other_text.csv",
            {"annotator": "Your name", "pattern": "Words [{item}]", "scale": "ticked"},
            ["'calm, bright' may be one tag or several"],
        ),
        (
            "mushra.csv",
            {"item": "rating_stimulus", "annotator": "listener", "value": "rating_score", "scale": (0, 100)},
            ["differ in 'trial_id'", "discard 12 of the 18"],
        ),
        (
            "zooniverse.csv",
            {"item": "subject_ids", "annotator": "user_name", "value": "annotations", "scale": "classes"},
            ["several fields", ".value.choice"],
        ),
        ("slider.csv", {"scale": (0, 1)}, ["`continuous`"]),
        (
            "google_forms_sections.csv",
            {"annotator": None, "item": "Timestamp", "value": "How pleasant is it?"},
            ["`items`"],
        ),
    ],
)
def test_refusals(name, options, parts):
    with pytest.raises(em.InputError) as error:
        em.read_annotations(EXPORTS / name, **{"scale": (1, 5)} | options)
    assert [part for part in [Path(name).name, *parts] if part not in str(error.value)] == []


def test_every_study_in_the_manual_is_tested():
    source = Path(__file__).read_text("utf-8")
    assert [name for name in STUDIES if f'"{name}"' not in source] == []
