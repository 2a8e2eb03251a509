import shutil
import subprocess
import tracemalloc
import wave

import av
import numpy as np
import pytest
import soundfile
from earmark import InputError
from earmark.audio import decode
from earmark.audio.decode import read_audio, stream_audio

CODECS = {
    "wav": "pcm_s24le",
    "flac": "flac",
    "opus": "libopus",
    "mp3": "libmp3lame",
    "m4a": "aac",
    "aac": "aac",
    "aiff": "pcm_s16be",
    "au": "pcm_s16be",
    "webm": "libopus",
    "mp4": "aac",
}


def make_tone(seconds=2.0, rate=48000):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(int(seconds * rate)) / rate)).astype(np.float32)


def write_encoded(path, samples, rate=48000, options=None, quality=None):
    if path.suffix == ".ogg":
        soundfile.write(path, np.c_[samples, samples], rate)
        return path
    with av.open(str(path), "w", options=options or {}) as container:
        stream = container.add_stream(CODECS[path.suffix[1:]], rate=rate, layout="stereo", options=quality or {})
        frame = av.AudioFrame.from_ndarray(np.stack([samples, samples]), format="fltp", layout="stereo")
        frame.sample_rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


@pytest.mark.parametrize("suffix", [*CODECS, "ogg"])
def test_every_format_gives_the_same_tone(tmp_path, suffix):
    samples = read_audio(write_encoded(tmp_path / f"a.{suffix}", make_tone()), 16000)
    assert samples.dtype == np.float32
    assert len(samples) == pytest.approx(32000, abs=800)
    assert samples[4000:28000].std() == pytest.approx(0.5 / np.sqrt(2), rel=0.05)
    assert np.abs(np.fft.rfft(samples[8000:24000])).argmax() == 440


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "opus", "mp3", "m4a", "aiff", "au", "webm"])
@pytest.mark.parametrize("kept_fraction", [0.6, 0.9])
def test_a_truncated_file_is_refused(tmp_path, suffix, kept_fraction):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 192000).astype(np.float32)
    path = write_encoded(tmp_path / f"a.{suffix}", noise)
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=rf"a\.{suffix}: cannot be decoded"):
        read_audio(path, 16000)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "m4a", "aiff"])
@pytest.mark.parametrize("tail", [bytes(4096), b"\r\n", b"TAG" + bytes(125)], ids=["zeros", "line end", "ID3v1"])
def test_trailing_bytes_are_ignored(tmp_path, suffix, tail):
    path = write_encoded(tmp_path / f"a.{suffix}", make_tone(0.5))
    clean = read_audio(path, 48000)
    path.write_bytes(path.read_bytes() + tail)
    np.testing.assert_array_equal(read_audio(path, 48000)[: len(clean)], clean)


@pytest.mark.parametrize("suffix", ["flac", "opus", "mp3", "m4a"])
def test_an_unfinished_download_that_ends_in_zeros_is_refused(tmp_path, suffix):
    path = write_encoded(
        tmp_path / f"a.{suffix}", np.random.default_rng(0).uniform(-0.5, 0.5, 144000).astype(np.float32)
    )
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(InputError, match=r"cannot be decoded"):
        read_audio(path, 48000)


def test_a_variable_rate_mp3_without_a_header_is_read_whole(tmp_path):
    samples = np.r_[np.zeros(48000), np.random.default_rng(0).uniform(-0.5, 0.5, 96000)].astype(np.float32)
    variable = {"flags": "+qscale", "global_quality": "236"}
    path = write_encoded(tmp_path / "a.mp3", samples, options={"write_xing": "0"}, quality=variable)
    assert len(read_audio(path, 16000)) == pytest.approx(48000, abs=1000)


def test_concatenated_mp3_files_are_read_whole(tmp_path):
    parts = [write_encoded(tmp_path / f"{rate}.mp3", make_tone(1, rate), rate).read_bytes() for rate in (48000, 32000)]
    (tmp_path / "both.mp3").write_bytes(b"".join(parts))
    assert len(read_audio(tmp_path / "both.mp3", 16000)) == pytest.approx(32000, abs=2500)


@pytest.mark.parametrize("suffix", ["ogg", "opus"])
def test_chained_ogg_streams_are_read_whole(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(b"".join(write_encoded(path, make_tone(seconds)).read_bytes() for seconds in (1, 2)))
    assert len(read_audio(path, 16000)) == pytest.approx(48000, abs=800)


def test_a_wav_written_to_a_pipe_is_not_taken_for_truncated(tmp_path):
    path = tmp_path / "a.wav"
    soundfile.write(path, make_tone(), 48000)
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 4 + content[8:40] + b"\xff" * 4 + content[44:])
    assert len(read_audio(path, 48000)) == 96000


@pytest.mark.parametrize("channels", [1, 2, 6, 16])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "DOUBLE"])
def test_channels_are_averaged(tmp_path, channels, subtype):
    samples = np.random.default_rng(0).uniform(-0.9, 0.9, (500, channels))
    soundfile.write(tmp_path / "a.wav", samples, 8000, subtype)
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav", 8000), samples.mean(axis=1), atol=0.01)


def test_opposite_phases_do_not_cancel(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.c_[make_tone(), -make_tone()], 48000, "FLOAT")
    np.testing.assert_array_equal(read_audio(tmp_path / "a.wav", 48000), make_tone())


def test_bad_files_are_refused_by_name(tmp_path):
    soundfile.write(tmp_path / "nan.wav", np.r_[make_tone(), np.nan], 48000, "FLOAT")
    soundfile.write(tmp_path / "none.wav", np.zeros(0), 48000)
    (tmp_path / "text.mp3").write_text("not audio")
    (tmp_path / "empty.flac").touch()
    faults = {"nan.wav": "NaN", "none.wav": "no samples", "text.mp3": "cannot be decoded", "gone.wav": "no such file"}
    for name, message in (faults | {"empty.flac": "cannot be decoded|no samples"}).items():
        with pytest.raises(InputError, match=f"{name}: .*({message})"):
            read_audio(tmp_path / name, 16000)


def test_a_playlist_named_as_audio_is_not_followed(tmp_path):
    soundfile.write(tmp_path / "other.wav", make_tone(), 48000)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(InputError, match="cannot be decoded"):
        read_audio(tmp_path / "list.wav", 16000)


def test_a_colon_in_a_relative_name_is_no_protocol(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "take:1.wav", make_tone(), 48000)
    monkeypatch.chdir(tmp_path)
    assert len(read_audio("take:1.wav", 16000, seconds=0.5)) == 8000


def test_a_file_past_the_limit_is_refused_before_any_block(tmp_path, monkeypatch):
    monkeypatch.setattr(decode, "MAX_SECONDS", 10)
    soundfile.write(tmp_path / "a.wav", make_tone(12), 48000)
    with pytest.raises(InputError, match="longer than the limit"):
        next(stream_audio(tmp_path / "a.wav", 16000))


def test_a_long_file_streams_in_little_memory(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(2 * 8000 * 600))
    tracemalloc.start()
    count = sum(len(block) for block in stream_audio(tmp_path / "a.wav", 16000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 16000 * 600
    assert peak < 4 * count / 5


def test_metadata_in_a_legacy_encoding_is_ignored(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", 48000, 1) as file:
        file.title = "XXXX"
        file.write(make_tone())
    (tmp_path / "a.wav").write_bytes((tmp_path / "a.wav").read_bytes().replace(b"XXXX", "音楽".encode("cp932"), 1))
    assert len(read_audio(tmp_path / "a.wav", 48000)) == 96000


@pytest.mark.parametrize("channels", [8, 9, 16])
def test_planar_channels_are_averaged(tmp_path, channels):
    soundfile.write(tmp_path / "a.ogg", np.outer(make_tone(0.5), np.linspace(0, 1, channels)), 48000)
    assert read_audio(tmp_path / "a.ogg", 48000).std() == pytest.approx(0.25 / np.sqrt(2), rel=0.05)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_a_big_endian_wav_gives_its_samples(tmp_path, subtype):
    soundfile.write(tmp_path / "a.wav", make_tone(), 48000, subtype, endian="BIG")
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav", 48000), make_tone(), atol=1e-4)


def test_a_wrong_riff_size_or_a_cover_image_is_ignored(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", make_tone(), 48000)
    content = path.read_bytes()
    wrong_size = content[:4] + (len(content) + 36).to_bytes(4, "little") + content[8:]
    with_cover = content + b"id3 " + (20000).to_bytes(4, "little") + bytes(20000)
    for variant in (wrong_size, with_cover):
        path.write_bytes(variant)
        assert len(read_audio(path, 48000)) == 96000


@pytest.mark.parametrize("suffix", ["wav", "aiff"])
def test_samples_beyond_a_stale_header_are_not_dropped(tmp_path, suffix):
    soundfile.write(path := tmp_path / f"a.{suffix}", make_tone(0.5), 48000)
    path.write_bytes(path.read_bytes() + (32767 * make_tone()).astype(np.int16).tobytes())
    with pytest.raises(InputError, match="header omits the last 192,000 bytes"):
        read_audio(path, 48000)


@pytest.mark.parametrize("suffix", ["webm", "mp3", "flac"])
def test_another_format_named_wav_is_decoded(tmp_path, suffix):
    path = write_encoded(tmp_path / f"a.{suffix}", make_tone())
    expected = read_audio(path, 48000)
    np.testing.assert_array_equal(read_audio(path.rename(tmp_path / "a.wav"), 48000), expected)


@pytest.mark.parametrize(
    ("program", "suffix"),
    [
        *(("ffmpeg", suffix) for suffix in ("wav", "aiff", "au", "flac", "ogg", "mp3", "webm")),
        *(("sox", suffix) for suffix in ("wav", "aiff", "aifc", "au", "flac")),
    ],
)
def test_piped_output_with_placeholder_sizes_is_read_whole(tmp_path, program, suffix):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    arguments = {
        "ffmpeg": f"-f f32le -ar 48000 -i - -f {suffix} -",
        "sox": f"-t f32 -r 48000 -c 1 - -b 16 -t {suffix} -",
    }
    command = [program, *arguments[program].split()]
    output = subprocess.run(command, input=make_tone(1).tobytes(), capture_output=True, check=True).stdout
    (tmp_path / f"a.{suffix}").write_bytes(output)
    samples = read_audio(tmp_path / f"a.{suffix}", 16000)
    assert len(samples) == pytest.approx(16000, abs=800)
    assert samples[2000:14000].std() == pytest.approx(0.5 / np.sqrt(2), rel=0.06)
