"""`earmark init`: a project directory with the notebooks, a commented study and a table for it to read."""

import re
import shlex
import sys
from pathlib import Path

import nbformat

from earmark.utils.paths import get_shipped_directory
from earmark.utils.validation import InputError

STUDY_FILE = "study.yml"


def write_starter(directory: Path) -> list[Path]:
    """Write the project's files, and return the paths of those that already existed and were left unchanged."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is a file. Give `earmark init` a directory.")
    contents = {
        directory / "notebooks" / path.name: _adapt_notebook(path)
        for path in get_shipped_directory("notebooks").glob("*.ipynb")
    }
    contents[directory / STUDY_FILE] = (get_shipped_directory("data") / "starter.yml").read_bytes()
    contents[directory / "ratings.csv"] = (get_shipped_directory("data") / "printed" / "irt_table7.csv").read_bytes()
    existing_paths = [path for path in contents if path.exists()]
    (directory / "notebooks").mkdir(parents=True, exist_ok=True)
    for path in contents.keys() - existing_paths:
        path.write_bytes(contents[path])
    return sorted(existing_paths)


def format_next_steps(directory: Path, *, is_windows: bool) -> str:
    """Return the commands to run next. They name this interpreter, so they need no activated environment."""
    quote = _quote_for_powershell if is_windows else shlex.quote
    python = quote(sys.executable)
    if is_windows and python != sys.executable:
        python = f"& {python}"  # PowerShell's call operator
    return (
        f"Ready. Describe your data in {directory / STUDY_FILE}; as it is, it reads the example ratings.csv.\n"
        f"For the results and the report{', in PowerShell' if is_windows else ''}:\n"
        f"  cd {quote(str(directory.resolve()))}\n"
        f"  {python} -m earmark run {STUDY_FILE} --results-only\n"
        "To work through the notebooks and browse the outputs, from the same directory:\n"
        f"  {python} -m jupyterlab"
    )


def _quote_for_powershell(text: str) -> str:
    return text if re.fullmatch(r"[\w:\\/.-]+", text) else "'" + text.replace("'", "''") + "'"


def _adapt_notebook(path: Path) -> bytes:
    """Return a shipped notebook that defaults to the project's study, without the demo's stored outputs."""
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = []
            cell.execution_count = None
        if "parameters" in cell.metadata.get("tags", []):
            cell.source = cell.source.replace('study = "demo"', f'study = "{STUDY_FILE}"')
    return f"{nbformat.writes(notebook)}\n".encode()
