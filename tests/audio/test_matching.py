import unicodedata

import numpy as np
import pytest
import soundfile
from earmark import InputError
from earmark.audio.batch import check_audio, map_clips, report_all_faults
from earmark.audio.discovery import find_audio
from earmark.audio.matching import match_audio


def write_clips(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(directory / name, np.full(800, 0.1), 8000, format="WAV")


def match_names(items, directory):
    return [path.relative_to(directory).as_posix() for path in match_audio(items, directory)]


def test_nested_files_are_found_and_hidden_ones_are_not(tmp_path):
    write_clips(tmp_path, "b.WAV", "deep/er/a.opus", "c.aiff", "._b.wav", ".trash/d.wav", "notes.txt")
    assert [path.name for path in find_audio(tmp_path)] == ["b.WAV", "c.aiff", "a.opus"]


def test_linked_directories_are_followed_but_not_in_cycles(tmp_path):
    write_clips(tmp_path, "audio/a.wav", "elsewhere/b.wav")
    (tmp_path / "audio/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "audio/again").symlink_to(tmp_path / "audio")
    assert [path.name for path in find_audio(tmp_path / "audio")] == ["a.wav", "b.wav"]


def test_a_missing_or_empty_directory_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such directory"):
        find_audio(tmp_path / "gone")
    with pytest.raises(InputError, match="has no audio files"):
        find_audio(tmp_path)


@pytest.mark.parametrize(
    ("item", "file"),
    [
        ("007", "007.wav"),
        ("007.wav", "007.wav"),
        ("7", "7.wav"),
        ("Take1.wav", "live/take1.flac"),
        ("live\\take1", "live/take1.flac"),
        ("./live/take1.flac", "live/take1.flac"),
        ("op. 10 no. 3", "op. 10 no. 3.mp3"),
        ("a/same", "a/same.wav"),
        ("ピアノ", unicodedata.normalize("NFD", "ピアノ.wav")),
        ("C:\\Users\\me\\corpus\\a\\same.wav", "a/same.wav"),
        ("/data/upload/3/take1.flac", "live/take1.flac"),
        ("/data/upload/3/0a1b2c30-take1.wav", "live/take1.flac"),
        ("0a1b2c30-take1.wav", "live/take1.flac"),
        ("/data/upload/3/0a1b2c30-take1.wav", "0a1b2c30-take1.wav"),
        ("/data/upload/3/0a1b2c30-Song_1_live.mp3", "Song 1 (live).mp3"),
        ("/data/upload/3/0a1b2c30-%E9%9F%B3.wav", "音.wav"),
        ("/data/local-files/?d=audio%5Ca%5Csame.wav", "a/same.wav"),
        ("http://localhost:8080/data/local-files/?d=corpus/a+b.wav", "a+b.wav"),
        ("https://example.org/007.wav?d=7#t=1", "007.wav"),
        ("interview", "interview.webm"),
        ("https://example.org/clips/op.%2010%20no.%203.mp3?download=1", "op. 10 no. 3.mp3"),
    ],
)
def test_an_item_finds_its_file(tmp_path, item, file):
    write_clips(tmp_path, "007.wav", "7.wav", "live/take1.flac", "op. 10 no. 3.mp3", "a/same.wav", "b/same.wav", file)
    assert match_names([item], tmp_path) == [file]


def test_names_may_start_with_the_audio_directory_itself(tmp_path):
    write_clips(tmp_path, "audio/a.wav", "audio/live/b.wav")
    assert match_names(["audio/a.wav", "./audio/live/b"], tmp_path / "audio") == ["a.wav", "live/b.wav"]


def test_a_file_at_the_top_can_be_named_beside_its_namesake_below(tmp_path):
    write_clips(tmp_path, "a.wav", "old/a.wav")
    assert match_names(["./a.wav", "old/a"], tmp_path) == ["a.wav", "old/a.wav"]
    with pytest.raises(InputError, match="could be any of"):
        match_audio(["a"], tmp_path)


def test_a_name_from_another_directory_does_not_match_a_file(tmp_path):
    write_clips(tmp_path, "system1/01.wav")
    with pytest.raises(InputError, match=r"'system2/01\.wav' has no audio file"):
        match_audio(["system2/01.wav"], tmp_path)
    with pytest.raises(InputError, match="would share"):
        match_audio(["/corpus/system1/01.wav", "/corpus/system2/01.wav"], tmp_path)


def test_missing_ambiguous_and_unreadable_are_listed_together(tmp_path):
    write_clips(tmp_path, "good.wav", "a/twice.wav", "b/twice.wav")
    (tmp_path / "broken.mp3").write_text("not audio")
    with pytest.raises(InputError) as error:
        match_audio(["good", "twice", "gone", "broken"], tmp_path)
    heading, *faults = str(error.value).splitlines()
    assert heading.startswith("3 of the clips")
    assert "a/twice.wav, b/twice.wav" in faults[0] and "'gone'" in faults[1] and "broken.mp3" in faults[2]


def test_one_bad_header_stops_the_work_and_lists_the_deeper_faults_too(tmp_path):
    write_clips(tmp_path, "good.wav")
    soundfile.write(tmp_path / "nan.wav", [0.0, np.nan], 8000, "FLOAT")
    (tmp_path / "text.wav").write_text("not audio")
    with (
        pytest.raises(InputError, match=r"(?s)2 of the clips.*nan\.wav.*text\.wav"),
        report_all_faults(find_audio(tmp_path)),
    ):
        pytest.fail("the work started")
    assert check_audio([tmp_path / "good.wav"]) == [0.1]


def test_results_keep_their_order_across_batches():
    assert list(map_clips(pow, range(1100), 2)) == [number**2 for number in range(1100)]


def test_two_uploads_do_not_share_a_file(tmp_path):
    write_clips(tmp_path, "take.wav")
    with pytest.raises(InputError, match="would share"):
        match_audio(["0a1b2c30-take.wav", "99999999-take.wav"], tmp_path)


def test_extracted_audio_is_preferred_to_its_video(tmp_path):
    write_clips(tmp_path, "take.wav", "take.mp4")
    assert match_names(["take", "take.mp4"], tmp_path) == ["take.wav", "take.mp4"]


def test_skipped_files_are_named(tmp_path, caplog):
    write_clips(tmp_path, "old/b.wma", "tags.csv")
    with pytest.raises(InputError, match=r"only old/b\.wma"):
        find_audio(tmp_path)
    write_clips(tmp_path, "a.wav")
    assert find_audio(tmp_path) == [tmp_path / "a.wav"]
    assert "old/b.wma" in caplog.text and "tags.csv" not in caplog.text
