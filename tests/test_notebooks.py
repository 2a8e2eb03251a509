"""Every notebook runs on a small study with its exercises' solutions, and is stored fit for reading."""

import ast
import importlib
import re
from pathlib import Path

import nbformat
import pytest
from earmark.workbook.execution import execute_notebook
from earmark.workbook.metadata import find_notebooks, read_notebook_metadata
from earmark.workbook.settings import PARAMETER_NAMES

ROOT = Path(__file__).parents[1]
NOTEBOOKS = find_notebooks(ROOT / "notebooks")
RESULT_NOTEBOOKS = {number: path for number, path in NOTEBOOKS.items() if not read_notebook_metadata(path).is_teaching}
SOLUTION = re.compile(r"<details>\s*<summary>Solution</summary>.*?```python\n(.*?)```", re.DOTALL)
MACHINE_PATH = re.compile(
    r"(?<![\w.:/<])/(?:home|root|tmp|work|Users|var|opt|usr|mnt)/|[A-Z]:\\|site-packages|\.cache/"
)
NOISE = re.compile(r"\w+Warning|\d+%\||it/s\]")

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS.values(), ids=NOTEBOOKS)


def get_solutions(notebook):
    return [code for cell in notebook.cells if cell.cell_type == "markdown" for code in SOLUTION.findall(cell.source)]


def get_outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def read_public_names():
    """The table at the top of docs/library.md, as a set of names per module."""
    names = {}
    for module, cell in re.findall(
        r"^\| `(earmark[\w.]*)` \| (.*?) \|", (ROOT / "docs/library.md").read_text("utf-8"), re.M
    ):
        names.setdefault(module, set()).update(re.findall(r"`(\w+)`", cell))
    return names


def test_numbers_are_consecutive():
    assert list(NOTEBOOKS) == [f"{number:02d}" for number in range(1, 18)]


@each_notebook
def test_structure(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert notebook.metadata.kernelspec.name == "python3"
    assert notebook.cells[0].source.splitlines()[0].endswith("?")
    (parameters,) = [cell.source for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    values = {line.targets[0].id: ast.literal_eval(line.value) for line in ast.parse(parameters).body}
    assert values["study"] == "demo" and set(values) <= {"study", "out", *PARAMETER_NAMES}
    assert len(get_solutions(notebook)) in {2, 3}


@each_notebook
def test_runs_with_its_solutions(path, small_study, tmp_path, monkeypatch):
    """Each starts from an empty directory, so it also works when opened first."""
    monkeypatch.chdir(tmp_path)
    notebook = nbformat.read(path, 4)
    notebook.cells += [nbformat.v4.new_code_cell(code) for code in get_solutions(notebook)]
    nbformat.write(notebook, "solved.ipynb")
    execute_notebook(Path("solved.ipynb"), Path("done.ipynb"), {"study": str(small_study), "out": "out"})
    assert list(Path("out/figures").glob("*.png"))
    assert [
        output.text for output in get_outputs(nbformat.read("done.ipynb", 4)) if output.get("name") == "stderr"
    ] == []


@pytest.mark.parametrize("path", RESULT_NOTEBOOKS.values(), ids=RESULT_NOTEBOOKS)
def test_writes_results_without_its_teaching_cells(path, small_study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    execute_notebook(path, Path("done.ipynb"), {"study": str(small_study), "out": "out"}, results_only=True)
    assert list(Path("out").glob("*.csv"))


def test_public_names_are_those_in_the_manual():
    for module_name, names in read_public_names().items():
        module = importlib.import_module(module_name)
        assert all(hasattr(module, name) for name in names)
        if hasattr(module, "__path__"):
            assert names == set(module.__all__)


@each_notebook
def test_imports_only_public_names(path):
    notebook = nbformat.read(path, 4)
    sources = [cell.source for cell in notebook.cells if cell.cell_type == "code"] + get_solutions(notebook)
    used = set()
    for node in ast.walk(ast.parse("\n".join(sources))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("earmark"):
            used |= {(node.module, alias.name) for alias in node.names}
        elif isinstance(node, ast.Import):
            assert not any(alias.name.startswith("earmark.") for alias in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "em":
            used.add(("earmark", node.attr))
    assert used
    assert used <= {(module, name) for module, names in read_public_names().items() for name in names}


@each_notebook
def test_stored_outputs(path):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1)), "run `make notebooks`"
    assert path.stat().st_size < 1_000_000
    for output in get_outputs(notebook):
        assert output.output_type != "error" and output.get("name") != "stderr"
        texts = [output.get("text", ""), *(v for k, v in output.get("data", {}).items() if k.startswith("text/"))]
        text = re.sub(r"base64,[^\"']*", "", "\n".join(texts))
        assert not MACHINE_PATH.search(text) and not NOISE.search(text)
