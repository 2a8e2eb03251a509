import earmark as em
import numpy as np
import pytest
from earmark.datasets.simulated_music import write_music
from earmark.workbook import open_run
from earmark.workbook.clips import load_clips
from earmark.workbook.settings import Settings
from earmark.workbook.starter import write_starter
from earmark.workbook.study import load_study

RATINGS = "annotations: {file: r.csv, scale: [1, 5]}\n"


@pytest.fixture
def write_study(tmp_path):
    def write(text, **files):
        for name, content in ({"r": "item,annotator,rating\n007,no,1\n008,no,5\n"} | files).items():
            (tmp_path / f"{name}.csv").write_text(content)
        (tmp_path / "s.yml").write_text(text)
        return load_study(tmp_path / "s.yml")

    return write


def test_values_stay_as_typed(write_study):
    loaded = write_study(
        "annotations: {file: r.csv, scale: [1, 5], where: {item: 007, annotator: no}}\nquery: [007, no]"
    )
    assert loaded.load_annotations()[0].table["item"].tolist() == ["007"]
    assert loaded.settings.query == ["007", "no"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "earmark init"),
        ("seed: 1", "names no data"),
        (RATINGS + "sede: 1", "Did you mean 'seed'"),
        (RATINGS + "seed: 1\nseed: 2", "Line 3 repeats"),
        (RATINGS + "beta: 2", "from 0.* to 1"),
        (RATINGS + "format: 2", "Update Earmark"),
        (RATINGS + "name: ../elsewhere", "cannot name a directory"),
        (RATINGS + "sweep: {beta: 1}", "must list values"),
        (RATINGS + "reference: A", "the study has none"),
        ("annotations: {file: 'p*.csv'}", "no file matches"),
        (RATINGS + "groups: r.csv", "needs `column`"),
        ("annotations: {file: r.csv, anotator: who}", "Did you mean 'annotator'"),
        ("annotations: {file: r.csv, pattern: {item}}", "`pattern` must be one value"),
        ("annotations:\n\tfile: r.csv", "not valid YAML.*line 2"),
        ("name: !!python/object/apply:builtins.print [ran]", "YAML tag"),
        ("query: &a [x]\nsweep: {query: [*a, *a]}", "alias"),
    ],
)
def test_faulty_studies(write_study, text, message, capsys):
    with pytest.raises(em.InputError, match=message):
        write_study(text)
    assert capsys.readouterr().out == ""


def test_settings_from_text():
    settings = Settings().apply_changes({"seed": "007", "beta": "1e-1", "query": '[dog, "warm, soft"]', "mu": None})
    assert (settings.seed, settings.beta, settings.query, settings.mu) == (7, 0.1, ["dog", "warm, soft"], 0.99)


@pytest.mark.parametrize(
    "change", [{"seed": 1.5}, {"seed": True}, {"beta": "nan"}, {"model": "papre"}, {"tagger": "absent.npz"}]
)
def test_faulty_settings(change):
    with pytest.raises(em.InputError, match=next(iter(change))):
        Settings().apply_changes(change)


def test_one_question_cannot_come_from_two_tables(write_study):
    with pytest.raises(em.InputError, match="'rating' is in two tables"):
        write_study("annotations: [{file: r.csv, scale: [1, 5]}, {file: r.csv, scale: [1, 7]}]").load_annotations()


def test_features_are_lined_up_by_name_and_unlabelled_rows_are_kept(write_study):
    votes = "item,annotator,dog\nb,x,1\na,x,0\n"
    text = "annotations: {file: v.csv, value: dog}\nfeatures: f.csv"
    clips = load_clips(write_study(text, v=votes, f="item,f\nc,3\na,1\nb,2\n"))
    assert (list(clips.items), clips.source.ravel().tolist()) == (["b", "a", "c"], [2, 1, 3])
    np.testing.assert_array_equal(clips.tags["dog"], [1, 0, np.nan])
    with pytest.raises(em.InputError, match="no features for the labelled items 'b'"):
        load_clips(write_study(text, v=votes, f="item,f\na,1\n"))


def test_a_glob_is_expanded_and_each_file_is_part_of_the_cache_key(write_study, tmp_path):
    text = "annotations: {file: ['p*.csv', r.csv], annotator: '{file}', scale: [1, 5]}"
    for rating in (1, 2):
        study = write_study(text, p1="item,rating\na,3\n", p2=f"rating,item\n{rating},a\n")
        table = study.load_annotations()[0].table
        assert table[["annotator", "answer"]].to_numpy().tolist() == [["p1", 3], ["p2", rating], ["r", 1], ["r", 5]]
    assert study.get_table_files() == [tmp_path / name for name in ("p1.csv", "p2.csv", "r.csv")]


def test_tables_that_differ_only_in_their_file_are_one(write_study):
    text = "annotations: [{file: r.csv, scale: [1, 5]}, {file: s.csv, scale: [1, 5]}]"
    (ratings,) = write_study(text, s="item,annotator,rating\n007,yes,2\n").load_annotations()
    assert ratings.table["answer"].tolist() == [1, 5, 2]


def test_the_reference_must_be_a_condition(write_study):
    text = RATINGS + "conditions: {file: r.csv, column: item}\nreference: "
    assert write_study(text + "007").load_table("conditions").to_dict() == {"007": "007", "008": "008"}
    with pytest.raises(em.InputError, match="Unknown `reference` '009'"):
        write_study(text + "009").load_table("conditions")


def test_batches_are_read_beside_the_first_table_of_tags(write_study, tmp_path):
    write_music(tmp_path / "clips", 4, 0)
    text = "audio: clips\ntags: [t.csv, {file: 'b*.csv', ticked: tags, nothing_ticked: none}]\n"
    text += "groups: {file: g.csv, column: artist}"
    files = {"t": "item,dog\ntune001,yes\ntune002,\n", "g": "item,artist\ntune001,x\ntune002,x\ntune003,y\n"}
    assert load_clips(write_study(text, **files)).tags["dog"].count() == 1
    files["b1"] = "item,tags\ntune001.wav,\ntune002.wav,Dog;rain\n"
    clips = load_clips(write_study(text, **files, b2="item,tags\ntune003.wav,none\ntune004.wav,\n"))
    assert list(clips.items) == ["tune001", "tune002", "tune003.wav", "tune004.wav"]
    np.testing.assert_array_equal(clips.tags[["dog", "rain"]], [[1, np.nan], [1, 1], [0, 0], [np.nan, np.nan]])
    assert clips.groups.tolist()[:3] == ["x", "x", "y"]
    with pytest.raises(
        em.InputError, match=r"t.csv, line 2 gives 'tune001' the tag 'dog', but b2.csv, line 2 does not"
    ):
        load_clips(write_study(text, **files, b2="item,tags\ntune001.wav,rain\n"))


def test_a_table_of_tags_can_add_to_the_majority_vote(write_study):
    text = "annotations: {file: v.csv, value: dog}\nfeatures: f.csv\ntags: [majority_vote, t.csv]"
    files = {"v": "item,annotator,dog\na,x,1\nb,x,0\n", "f": "item,f\na,1\nb,2\nc,3\n", "t": "item,dog\nc,0\nb,1\n"}
    assert load_clips(write_study(text, **files)).tags["dog"].to_dict() == {"a": 1, "b": 1, "c": 0}


def test_audio_that_no_table_mentions_is_untagged(write_study, tmp_path):
    write_music(tmp_path / "clips" / "deep", 2, 0)
    clips = load_clips(write_study("audio: clips\ntags: t.csv", t="item,dog\ntune002.wav,yes\n"))
    assert (list(clips.items), [path.stem for path in clips.paths]) == (
        ["tune002.wav", "deep/tune001"],
        ["tune002", "tune001"],
    )


def test_a_notebook_finds_the_project_from_either_directory(tmp_path, monkeypatch):
    write_starter(tmp_path)
    for directory in (tmp_path, tmp_path / "notebooks"):
        monkeypatch.chdir(directory)
        run = open_run("study.yml", seed=3, beta=None)
        assert (run.output_directory, run.settings.seed) == (tmp_path / "outputs" / "my-study" / "interactive", 3)
    assert len(run.load_annotations()[0].table) == 140
    with pytest.raises(em.InputError, match="First run the notebook"):
        run.read_table("scores")
    assert run.has("ratings") and not run.has("sound")


def test_init_keeps_what_is_there(tmp_path):
    (tmp_path / "study.yml").write_text("mine")
    assert write_starter(tmp_path) == [tmp_path / "study.yml"]
    assert (tmp_path / "study.yml").read_text() == "mine"
