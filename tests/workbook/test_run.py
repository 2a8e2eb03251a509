"""`open_run`, `Run` and `earmark init`, as someone uses them in JupyterLab."""

import os
import subprocess
import sys
from pathlib import Path

import earmark as em
import nbformat
import pandas as pd
import pytest
from earmark.workbook import open_run, session
from earmark.workbook import run as run_module
from earmark.workbook.cli import main
from earmark.workbook.starter import format_next_steps

RATINGS = "item,annotator,rating\n" + "".join(f"{item},{name},{item % 2}\n" for item in range(8) for name in "xyz")


@pytest.fixture(autouse=True)
def project_directory(tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "r.csv").write_text(RATINGS)
    (tmp_path / "s.yml").write_text("annotations: r.csv")
    monkeypatch.chdir(tmp_path / "notebooks")
    monkeypatch.setattr(session, "_opened_runs", [])
    return tmp_path


def test_a_notebook_shows_its_study_and_its_output_directory(monkeypatch):
    texts = []
    monkeypatch.setattr(session, "get_ipython", lambda: object())
    monkeypatch.setattr(session, "show_markdown", texts.append)
    open_run("s.yml")
    assert texts == ["This is the study `s` (from `s.yml`). Files go to `outputs/s/interactive`."]


def test_a_refused_study_invalidates_the_previous_run():
    run = open_run("s.yml")
    (annotations,) = run.load_annotations()
    with pytest.raises(em.InputError, match="no study file"):
        open_run("typo.yml")
    for use_run in [run.load_annotations, lambda: run.aggregate(annotations), lambda: run.write_table("x", None)]:
        with pytest.raises(em.InputError, match=r"earlier cell's input was refused.*typo\.yml"):
            use_run()
    assert open_run("s.yml").load_annotations()


def test_a_refused_table_invalidates_the_run(project_directory):
    run = open_run("s.yml")
    (annotations,) = run.load_annotations()
    (project_directory / "r.csv").write_text("item,annotator\n1,x\n")
    with pytest.raises(em.InputError):
        run.load_annotations()
    with pytest.raises(em.InputError, match="earlier cell's input was refused"):
        run.fit_study(annotations)


def test_a_notebook_is_refused_on_a_study_without_what_it_needs(monkeypatch):
    nbformat.write(nbformat.v4.new_notebook(metadata={"earmark": {"needs": ["audio"]}}), "05.ipynb")
    monkeypatch.setenv("JPY_SESSION_NAME", str(Path("05.ipynb").resolve()))
    with pytest.raises(em.InputError, match="has no audio files, which this notebook needs"):
        open_run("s.yml")


def test_only_the_notes_of_the_studys_own_fit_reach_the_runner(project_directory, monkeypatch):
    rows = [(f"{name}{item}", name, item % 2) for item in range(8) for name in "xy"]
    pd.DataFrame(rows, columns=["item", "annotator", "rating"]).to_csv(project_directory / "r.csv", index=False)
    notes = []
    monkeypatch.setattr(run_module, "send_to_runner", lambda note: notes.append(note))
    run = open_run("s.yml")
    (annotations,) = run.load_annotations()
    assert run.fit_study(annotations.where(annotations.table.index > 0)).notes
    assert notes == []
    fit = run.fit_study(annotations)
    assert notes == list(fit.notes) != []


def test_the_tagger_gets_only_the_settings_that_its_recipe_reads():
    assert open_run("s.yml", beta=0.5, seed=3).make_tagger().get_params() == em.Tagger(seed=3).get_params()
    assert open_run("s.yml", beta=0.5, recipe="paper").make_tagger().beta == 0.5


def test_copied_notebooks_default_to_the_study_beside_them(project_directory, monkeypatch):
    assert main(["init", str(project_directory / "mine")]) == 0
    monkeypatch.chdir(project_directory / "mine" / "notebooks")
    for path in Path().glob("*.ipynb"):
        cells = nbformat.read(path, 4).cells
        (source,) = [cell.source for cell in cells if "parameters" in cell.metadata.get("tags", [])]
        parameters = {}
        exec(source, parameters)
        assert parameters["study"] == "study.yml"
        assert not any(cell.get("outputs") for cell in cells)
    assert open_run(parameters["study"]).study.file == project_directory / "mine" / "study.yml"


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
def test_the_printed_commands_work_without_an_activated_environment(project_directory, capsys):
    assert main(["init", str(project_directory / "it's $mine")]) == 0
    change_directory, run_study, _ = [line for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    script = f"{change_directory} && {run_study} --only 01"
    subprocess.run(["/bin/sh", "-c", script], env=os.environ | {"PATH": os.defpath}, check=True, capture_output=True)
    assert (project_directory / "it's $mine" / "outputs" / "my-study" / "report.html").is_file()


def test_commands_for_windows_are_quoted_for_powershell(monkeypatch):
    monkeypatch.setattr(sys, "executable", r"C:\Users\Ann O'Neil\.venv\Scripts\python.exe")
    expected = r"  & 'C:\Users\Ann O''Neil\.venv\Scripts\python.exe' -m jupyterlab"
    assert format_next_steps(Path("mine"), is_windows=True).splitlines()[-1] == expected
