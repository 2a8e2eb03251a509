import shutil

import pytest
from earmark import InputError
from earmark.workbook import labeling, open_run
from earmark.workbook.batches import read_batch, save_answer
from earmark.workbook.labeling import LabelingForm

NAMES = ["007.wav", "=sum.wav", "live/歌.wav", "z.wav"]


@pytest.fixture
def study(small_study, tmp_path):
    (tmp_path / "audio/live").mkdir(parents=True)
    for number, name in enumerate(NAMES, 1):
        shutil.copy(small_study.parent / f"audio/tune00{number}.wav", tmp_path / "audio" / name)
    (tmp_path / "own.yml").write_text("audio: audio\n")
    return tmp_path / "own.yml"


@pytest.fixture
def batches(study, tmp_path):
    return open_run(study, tmp_path / "out").load_batches()


@pytest.fixture
def batch(batches):
    return batches.write_batch(batches.names.index[:3])


def start_form(batch, tags=("dog", "rain")):
    form = LabelingForm(batch, batch.parents[1] / "audio", tags)
    form.buttons["Start"].click()
    return form


def test_the_study_reads_answers_back(study, batches, batch, tmp_path):
    save_answer(batch, "007.wav", ["warm, soft"])
    save_answer(batch, "=sum.wav", [])
    save_answer(batches.write_batch(batches.names.index[3:]), "z.wav", ["dog", "rain"])
    study.write_text(f"audio: audio\ntags: {batches.study_entry}\n")
    run = open_run(study, tmp_path / "out")
    tags = run.load_clips().tags.rename(run.load_batches().names).dropna()[["warm, soft", "dog", "rain"]]
    assert tags.T.to_dict("list") == {"007.wav": [1, 0, 0], "=sum.wav": [0, 0, 0], "z.wav": [0, 1, 1]}


def test_a_new_batch_never_takes_the_name_of_another(batches, batch):
    second = batches.write_batch(batches.names.index[3:])
    save_answer(second, "z.wav", ["dog"])
    batch.unlink()
    assert batches.write_batch(batches.names.index[:1]).name == "batch_003.csv"
    assert batches.read_rows()["tags"].tolist() == ["dog", ""]


def test_saving_keeps_what_a_spreadsheet_added(batch):
    batch.write_text('Item;Tags;note\r\n007.wav;"dog; rain";check 1,5\r\nz.wav;;\r\n')
    save_answer(batch, "z.wav", ["cat"])
    assert read_batch(batch).to_numpy().tolist() == [["007.wav", "dog; rain", "check 1,5"], ["z.wav", "cat", ""]]


@pytest.mark.parametrize(("item", "tags"), [("007.wav", ["a;b"]), ("007.wav", ["None"]), ("deleted.wav", ["dog"])])
def test_an_answer_that_cannot_be_stored_is_refused(batch, item, tags):
    content = batch.read_bytes()
    with pytest.raises(InputError):
        save_answer(batch, item, tags)
    assert batch.read_bytes() == content


def test_the_form_saves_each_answer_and_resumes(batch):
    form = start_form(batch)
    first_audio = bytes(form.player.value)
    form.tag_buttons["dog"].value = True
    form.new_tags.value = "cat, bell"
    form.buttons["Save and next"].click()
    assert read_batch(batch)["tags"].tolist() == ["dog; cat; bell", "", ""]
    assert bytes(form.player.value) != first_audio

    reopened = start_form(batch)
    assert reopened.status.value == "Clip 2 of 3: =sum.wav"
    reopened.buttons["Back"].click()
    assert [tag for tag, button in reopened.tag_buttons.items() if button.value] == ["dog", "cat", "bell"]
    for name in ("Skip", "Skip", "No tag applies", "No tag applies"):
        reopened.buttons[name].click()
    assert read_batch(batch)["tags"].tolist() == ["dog; cat; bell", "", "none"]
    assert "without an answer: 1" in reopened.status.value


def test_a_double_click_does_not_label_the_next_clip(batch):
    form = start_form(batch)
    form.tag_buttons["dog"].value = True
    form.buttons["Save and next"].click()
    form.buttons["Save and next"].click()
    assert read_batch(batch)["tags"].tolist() == ["dog", "", ""]


def test_the_form_stays_on_a_clip_whose_answer_was_not_saved(batch, monkeypatch):
    def raise_permission_error(*arguments):
        raise PermissionError("locked")

    form = start_form(batch)
    monkeypatch.setattr(labeling, "save_answer", raise_permission_error)
    form.tag_buttons["dog"].value = True
    form.buttons["Save and next"].click()
    assert form.error.value.startswith("Not saved")
    assert (form.position, form.tag_buttons["dog"].value) == (0, True)
