import subprocess
import sys

import nbformat
from earmark.utils.paths import get_shipped_directory
from earmark.workbook.metadata import TEACHING_TAG, find_notebooks, read_notebook_metadata


def test_no_result_cell_uses_a_name_that_only_a_teaching_cell_defines(tmp_path):
    for path in find_notebooks(get_shipped_directory("notebooks")).values():
        if not read_notebook_metadata(path).is_teaching:
            notebook = nbformat.read(path, 4)
            notebook.cells = [cell for cell in notebook.cells if TEACHING_TAG not in cell.metadata.get("tags", [])]
            nbformat.write(notebook, tmp_path / path.name)
    assert list(tmp_path.glob("04_*.ipynb"))
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "F821", tmp_path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
