import shutil

import pytest
from earmark import InputError
from earmark.workbook import open_run


@pytest.fixture
def new_audio(small_study, tmp_path):
    (tmp_path / "new").mkdir()
    shutil.copy(small_study.parent / "audio/tune001.wav", tmp_path / "new")
    return tmp_path / "new"


def test_an_unreadable_file_is_reported_before_training(small_study, new_audio, tmp_path):
    (new_audio / "broken.mp3").write_text("not audio")
    with pytest.raises(InputError, match=r"broken\.mp3"):
        open_run(small_study, tmp_path, new_audio=new_audio).load_new_clips()


def test_files_of_other_types_are_mentioned(small_study, new_audio, tmp_path):
    (new_audio / "old.WMA").touch()
    assert "left out: `.wma`." in open_run(small_study, tmp_path, new_audio=new_audio).load_new_clips().description


def test_simulated_new_clips_differ_from_the_training_clips(small_study, tmp_path):
    run = open_run(small_study, tmp_path)
    training_contents = {path.read_bytes() for path in run.load_clips().paths}
    assert training_contents.isdisjoint(path.read_bytes() for path in run.load_new_clips().paths)


def test_tagged_clips_are_used_only_when_held_out_of_training(small_study, tmp_path):
    directory = small_study.parent.as_posix()
    (tmp_path / "own.yml").write_text(f"audio: {directory}/audio\ntags: {directory}/tags.csv\n")
    new_clips = open_run(tmp_path / "own.yml", tmp_path).load_new_clips()
    assert len(new_clips.paths) == 12
    assert set(new_clips.paths).isdisjoint(new_clips.training_data[0])
    assert [path.name for path in new_clips.paths] == new_clips.truth.index.tolist()
