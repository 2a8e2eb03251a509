"""The runner, on minimal notebooks that start in a second and fail on request."""

import errno
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from earmark.workbook import execution, kernel, results
from earmark.workbook.cli import main
from earmark.workbook.tables import read_table
from jupyter_client.channels import AsyncZMQSocketChannel

WRITE_METRICS = """open(f"{out}/metrics.csv", "w").write(f'"method","measure","value"\\n"toy","F",{beta}\\n')"""
WAIT_FOR_RELEASE = (
    "import os, time\nopen('started', 'w').close()\nwhile not os.path.exists('release'): time.sleep(0.05)"
)
COUNT_EXECUTION = "open('executions', 'a').write('x')"
SEND_NOTE = "from earmark.utils.progress import send_to_runner\nsend_to_runner(note='Two <panels> share no item.')"
RUN_ARGUMENTS = ["run", "s.yml", "--notebooks", "toys"]
TIMEOUT_SECONDS = 120


def write_notebook(name, *sources, **declarations):
    """A source is a string, or a cell."""
    cells = [nbformat.v4.new_code_cell("study = out = None\nbeta = 0.99", metadata={"tags": ["parameters"]})]
    cells += [nbformat.v4.new_code_cell(source) if isinstance(source, str) else source for source in sources]
    kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    path = Path("toys") / f"{name}.ipynb"
    metadata = {"kernelspec": kernelspec, "earmark": declarations}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), path)
    return path


@pytest.fixture(autouse=True)
def output_directory(tmp_path, monkeypatch):
    """A project with one notebook, in a directory whose name papermill would take for a template."""
    project_directory = tmp_path / "my {project}"
    (project_directory / "toys").mkdir(parents=True)
    monkeypatch.chdir(project_directory)
    Path("r.csv").write_text("item,annotator,rating\na,x,1\n")
    Path("s.yml").write_text("annotations: r.csv\n")
    write_notebook("01_toy", WRITE_METRICS)
    return project_directory / "outputs" / "s"


def run_command(*arguments):
    return main([*RUN_ARGUMENTS, *arguments])


def start_command(*arguments):
    """A child inherits an ignored SIGINT, as when the tests are a shell's background job, so install a handler."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        command = [sys.executable, "-m", "earmark", *RUN_ARGUMENTS, *arguments]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def wait_until_started():
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not Path("started").exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    Path("started").unlink()


def read_files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file() and ".earmark" not in path.parts]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def read_metric(directory):
    return read_table(directory / "metrics.csv")["value"].item()


def publish_files(directory, archive=False, **files):
    with results.open_staging_directory(directory) as staging_directory:
        for name, text in files.items():
            (staging_directory / name).write_text(text)
        return results.publish_results(staging_directory, directory, {}, archive=archive)


def test_a_run_records_itself_and_logs_what_it_skipped(output_directory, capsys):
    write_notebook("05_sound", "1 / 0", needs=["answers", "sound"])
    assert run_command("-p", "beta", "0.5") == 0
    record = json.loads((output_directory / "run.json").read_text())
    assert (record["format"], record["status"], record["parameters"]["beta"]) == (1, "complete", 0.5)
    assert read_metric(output_directory) == 0.5
    assert set(record["files"]) == {"01_toy.ipynb", "metrics.csv", "report.html"}
    assert str(Path("r.csv").resolve()) in record["inputs"]["files"]
    assert "skipped 05_sound: the study has no audio or features" in capsys.readouterr().out
    assert "unfinished" not in (output_directory / "01_toy.ipynb").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "betta", "1"], "Did you mean 'beta'"),
        (["-p", "sampler", "nut"], "Did you mean 'nuts'"),
        (["-p", "codewords", "16000"], "codewords is 16000, but must be an integer from 2 to"),
        (["-p", "joint", "maybe"], "must be yes or no"),
        (["--only", "13"], "Unknown notebook '13'"),
        (["--out", "."], "holds the input r.csv"),
        (["--out", "r.csv"], "is a file"),
    ],
)
def test_invalid_input_is_refused_first_and_without_a_traceback(output_directory, capsys, arguments, message):
    assert run_command(*arguments) == 2
    assert message in capsys.readouterr().err
    assert not output_directory.exists()


def test_notebooks_that_wait_for_each_other_are_refused(capsys):
    write_notebook("01_toy", "pass", after=["02"])
    write_notebook("02_other", "pass", after=["01"])
    assert run_command() == 2
    assert "wait for each other" in capsys.readouterr().err


def test_failures_leave_the_previous_results(output_directory, capsys, monkeypatch):
    assert run_command() == 0
    expected = read_files(output_directory)
    for source, message in [
        ("1 / 0", "ZeroDivisionError"),
        ("import sys; sys.exit(0)", "stopped before its last cell"),
        ("import os; os.kill(os.getpid(), 9)", "lost its kernel"),
    ]:
        write_notebook("01_toy", WRITE_METRICS, source)
        assert run_command("-p", "beta", "0.1") == 1
        assert message in capsys.readouterr().err
        assert read_files(output_directory) == expected

    write_text = Path.write_text

    def write_to_full_disk(path, *arguments, **options):
        if path.name == "run.json":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_text(path, *arguments, **options)

    write_notebook("01_toy", WRITE_METRICS)
    monkeypatch.setattr(Path, "write_text", write_to_full_disk)
    assert run_command("-p", "beta", "0.1") == 1
    assert "No space left" in capsys.readouterr().err
    assert read_files(output_directory) == expected


@pytest.mark.parametrize("archive", [False, True])
@pytest.mark.parametrize("locked_name", ["a", "m", "z", "edited", "dropped", "run.json"])
def test_a_locked_file_leaves_every_previous_result(output_directory, monkeypatch, locked_name, archive):
    publish_files(output_directory, a="1", m="1", z="1", edited="1", dropped="1")
    (output_directory / "edited").write_text("mine")
    expected = read_files(output_directory)
    replace = Path.replace

    def replace_unless_locked(source, target):
        """Windows can neither rename nor replace a file that Excel has open."""
        if output_directory / locked_name in (source, target):
            raise PermissionError(errno.EACCES, "The file is in use")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    with pytest.raises(PermissionError, match=f"{locked_name} .*close it"):
        publish_files(output_directory, archive, a="2", m="2", z="2", edited="2", new="2")
    assert read_files(output_directory) == expected
    assert not (output_directory / "earlier").exists()


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_run_can_be_rerun(output_directory, signal_number, status):
    assert run_command() == 0
    expected = read_files(output_directory)
    write_notebook("01_toy", WRITE_METRICS, WAIT_FOR_RELEASE)
    process = start_command("-p", "beta", "0.1")
    wait_until_started()
    process.send_signal(signal_number)
    # This returns only when the kernel, which shares the pipe, has exited too.
    output = process.communicate(timeout=TIMEOUT_SECONDS)[0]
    assert (process.returncode, read_files(output_directory)) == (status, expected)
    assert "Traceback" not in output
    Path("release").touch()
    assert (run_command("-p", "beta", "0.1"), read_metric(output_directory)) == (0, 0.1)
    assert not list(output_directory.glob(".earmark/unfinished*"))


def test_a_second_run_waits_for_the_first(output_directory):
    write_notebook("01_toy", WRITE_METRICS, WAIT_FOR_RELEASE)
    first = start_command("-p", "beta", "0.1")
    wait_until_started()
    second = start_command("-p", "beta", "0.2")
    assert any("Waiting for another run" in line for line in second.stdout)
    Path("release").touch()
    for process in (first, second):
        process.communicate(timeout=TIMEOUT_SECONDS)
    assert (first.returncode, second.returncode, read_metric(output_directory)) == (0, 0, 0.2)
    assert results.list_unmodified_files(output_directory) == sorted(results.read_record(output_directory)["files"])


def test_only_keeps_current_results_and_notes_but_no_stale_ones(output_directory, capsys):
    write_notebook("01_toy", WRITE_METRICS, SEND_NOTE)
    write_notebook("02_other", "pass")
    for arguments in [(), ("--only", "2")]:
        assert (run_command(*arguments), read_metric(output_directory)) == (0, 0.99)
        record = results.read_record(output_directory)
        assert set(record["notebooks"]) == {"01_toy", "02_other"}
        assert record["notes"] == ["Two <panels> share no item."]
        assert "Note: Two <panels> share no item." in capsys.readouterr().out
        assert "Two &lt;panels&gt; share no item." in (output_directory / "report.html").read_text("utf-8")
    assert nbformat.read(output_directory / "01_toy.ipynb", 4).cells[-1].outputs == []
    Path("r.csv").write_text("item,annotator,rating\na,x,0\n")
    assert run_command("--only", "02") == 0
    assert results.read_record(output_directory)["notes"] == []
    assert not (output_directory / "metrics.csv").exists()
    assert read_metric(next(output_directory.glob("earlier/*"))) == 0.99


def test_a_record_without_notes_or_signature_still_opens(output_directory):
    """As release 0.4.0 wrote it."""
    write_notebook("02_other", "pass")
    assert run_command("--only", "01") == 0
    record = results.read_record(output_directory)
    del record["notes"], record["signature"], record["notebooks"]["01_toy"]["notes"]
    (output_directory / "run.json").write_text(json.dumps(record))
    assert (run_command("--only", "02"), read_metric(output_directory)) == (0, 0.99)


def test_a_rerun_executes_nothing_until_something_changes(output_directory):
    def count_executions(*arguments):
        Path("executions").write_text("")
        assert run_command(*arguments) == 0
        return len(Path("executions").read_text())

    write_notebook("01_toy", WRITE_METRICS, COUNT_EXECUTION)
    assert [count_executions(), count_executions(), count_executions("--force")] == [1, 0, 1]
    (output_directory / "metrics.csv").unlink()
    assert count_executions() == 1
    Path("s.yml").write_text("annotations: r.csv\ncredit: Someone else")
    assert count_executions() == 1
    write_notebook("01_toy", COUNT_EXECUTION)
    assert [count_executions(), count_executions("-p", "query", "dog")] == [1, 1]


def test_results_only_leaves_out_teaching_notebooks_and_cells(output_directory):
    write_notebook("01_toy", nbformat.v4.new_code_cell("1 / 0", metadata={"tags": ["teaching"]}), WRITE_METRICS)
    write_notebook("02_lesson", "1 / 0", teaching=True)
    assert (run_command("--results-only"), read_metric(output_directory)) == (0, 0.99)
    assert run_command() == 1


def test_files_that_the_run_did_not_write_survive(output_directory):
    publish_files(output_directory, kept="1", edited="1", dropped="1", edited_and_dropped="1")
    for name in ("edited", "edited_and_dropped", "notes", "conflict"):
        (output_directory / name).write_text("mine")
    archive_directory = publish_files(output_directory, kept="2", edited="2", conflict="2")
    files = {
        name: text for name, text in read_files(output_directory).items() if name != "run.json" and "/" not in name
    }
    assert files == {"kept": b"2", "edited": b"2", "conflict": b"2", "notes": b"mine", "edited_and_dropped": b"mine"}
    assert read_files(archive_directory) == {"edited": b"mine", "conflict": b"mine"}


def test_output_that_cannot_encode_a_name_does_not_stop_the_run(monkeypatch):
    Path("s.yml").write_text("name: 歌唱\nannotations: r.csv\n", "utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert run_command() == 0
    assert rb"Study \u6b4c\u5531" in sys.stdout.buffer.getvalue()


def test_cells_with_output_widgets_do_not_hang():
    """With nbclient's own channel, some of these cells' replies stay unread for ever."""
    source = write_notebook("01_toy", "from ipywidgets import interact", *["interact(lambda x: x, x=[1, 2])"] * 30)
    execution.execute_notebook(source, Path("done.ipynb"), {})
    assert nbformat.read("done.ipynb", 4).cells[-1].execution_count == 32


@pytest.mark.parametrize(("lost_count", "status", "execution_count"), [(0, 0, 1), (1, 0, 2), (2, 1, 2)])
def test_a_lost_reply_is_retried_once_and_a_busy_cell_has_no_limit(monkeypatch, lost_count, status, execution_count):
    write_notebook("01_toy", f"import time\ntime.sleep(0.5)\n{COUNT_EXECUTION}")  # busy for several probes
    monkeypatch.setattr(kernel, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(kernel, "PROBE_SECONDS", 0.1)
    receive = AsyncZMQSocketChannel.get_msg
    lost_messages = []

    async def drop_last_reply(channel, timeout=None):
        message = await receive(channel, timeout)
        is_last_reply = message["msg_type"] == "execute_reply" and message["content"]["execution_count"] == 3
        if is_last_reply and len(lost_messages) < lost_count:
            lost_messages.append(message)
            return await receive(channel, timeout)
        return message

    monkeypatch.setattr(AsyncZMQSocketChannel, "get_msg", drop_last_reply)
    assert run_command() == status
    assert len(Path("executions").read_text()) == execution_count


def test_plain_papermill_applies_an_undeclared_parameter_and_refuses_a_misspelt_one():
    code = "from earmark.workbook import open_run\nassert open_run(study, out, beta=beta).settings.seed == 7"
    command = [sys.executable, "-m", "papermill", write_notebook("01_toy", code), "done.ipynb", "-p", "study", "s.yml"]
    subprocess.run([*command, "-p", "seed", "7"], capture_output=True, check=True)
    process = subprocess.run([*command, "-p", "betta", "1"], capture_output=True, text=True)
    assert process.returncode != 0
    assert "Did you mean 'beta'" in process.stderr


@pytest.mark.xdist_group("cluster")
def test_a_sweep_gives_the_same_table_locally_and_on_a_cluster(output_directory):
    from distributed import Client, LocalCluster, get_task_stream

    Path("s.yml").write_text("annotations: r.csv\nsweep: {beta: [0.25, 0.5]}")
    assert run_command() == 0
    table = read_table(output_directory / "sweep.csv")
    assert table[["beta", "value"]].to_numpy().tolist() == [[0.25, 0.25], [0.5, 0.5]]
    assert read_metric(output_directory / "beta=0.5") == 0.5
    assert (output_directory / "sweep.png").exists()
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
        get_task_stream(client) as tasks,
    ):
        assert run_command("-p", "scheduler", cluster.scheduler_address, "--out", "remote") == 0
    assert any("run_study" in str(task["key"]) for task in tasks.data)
    assert Path("remote/sweep.csv").read_bytes() == (output_directory / "sweep.csv").read_bytes()
