"""Copy the outputs of a finished run into notebooks/, without timestamps, widgets or other state of that run.

Usage: python tests/store_outputs.py outputs/demo
"""

import sys
from pathlib import Path

import nbformat

WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"
CELL_METADATA_KEYS = ("tags", "jupyter")


def store_outputs(executed_path, path):
    notebook = nbformat.read(path, 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    executed_cells = [
        cell
        for cell in nbformat.read(executed_path, 4).cells
        if cell.cell_type == "code" and "injected-parameters" not in cell.metadata.tags
    ]
    if [cell.source for cell in cells] != [cell.source for cell in executed_cells]:
        sys.exit(f"{path.name} has changed since the run. Run the demo again, without --results-only.")
    for count, (cell, executed_cell) in enumerate(zip(cells, executed_cells, strict=True), 1):
        # A widget needs a kernel; a code host would show its repr.
        cell.outputs = [output for output in executed_cell.outputs if WIDGET_MIME_TYPE not in output.get("data", {})]
        cell.execution_count = count
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
    for cell in notebook.cells:
        cell.metadata = {key: cell.metadata[key] for key in CELL_METADATA_KEYS if cell.metadata.get(key)}
    notebook.metadata = {
        "earmark": notebook.metadata.get("earmark", {}),
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "language_info": {"name": "python"},
    }
    nbformat.write(nbformat.from_dict(notebook), path)


if __name__ == "__main__":
    for stored_path in sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb")):
        store_outputs(Path(sys.argv[1]) / stored_path.name, stored_path)
