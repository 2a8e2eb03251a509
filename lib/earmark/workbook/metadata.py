"""Finding notebooks, and reading what they declare in `metadata["earmark"]`."""

import json
from dataclasses import dataclass
from pathlib import Path

from earmark.utils.progress import METADATA_KEY
from earmark.utils.validation import InputError

TEACHING_TAG = "teaching"  # marks the cells that a results-only run leaves out


@dataclass(frozen=True)
class Notebook:
    """A notebook and its declarations.

    Attributes:
        path: The .ipynb file.
        needs: What a study must have for the notebook to run; keys of `requirements.REQUIREMENTS`.
        after: The numbers of the notebooks whose cached work it shares. They run first if they run at all.
        is_teaching: Whether a results-only run leaves out the whole notebook.
    """

    path: Path
    needs: tuple[str, ...]
    after: tuple[str, ...]
    is_teaching: bool


def find_notebooks(directory: Path) -> dict[str, Path]:
    """Return the notebooks in `directory` by number: "01", "02" and so on."""
    paths = sorted(directory.glob("[0-9][0-9]_*.ipynb"))
    paths_by_number = {path.name[:2]: path for path in paths}
    if not paths or len(paths_by_number) < len(paths):
        raise InputError(f"{directory} must hold notebooks named like 01_data_loading.ipynb, each number once.")
    return paths_by_number


def read_notebook_metadata(path: Path) -> Notebook:
    """Read a notebook's declarations. One that declares nothing runs on every study."""
    try:
        declarations = json.loads(path.read_bytes())["metadata"].get(METADATA_KEY, {})
        return Notebook(
            path,
            needs=tuple(declarations.get("needs", ())),
            after=tuple(declarations.get("after", ())),
            is_teaching=bool(declarations.get("teaching")),
        )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a notebook ({error}). Restore it; `earmark init` writes a copy.") from None
