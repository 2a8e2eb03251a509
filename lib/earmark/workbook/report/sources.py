"""What the sections of a report are built from."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import nbformat
import pandas as pd

from earmark.annotations.table import Annotations
from earmark.workbook.metadata import TEACHING_TAG
from earmark.workbook.report.blocks import Block, Figure, Panel
from earmark.workbook.results import Record
from earmark.workbook.study import Study
from earmark.workbook.tables import read_table

# The defaults of `aggregate` and of `compare_conditions`.
SCORE_INTERVAL_PROBABILITY = 0.9
CONDITION_INTERVAL_PROBABILITY = 0.95


@dataclass(frozen=True)
class Sources:
    """A run's directory of results, its study, and the content of its run.json."""

    directory: Path
    study: Study
    record: Record

    @cached_property
    def annotations(self) -> list[Annotations]:
        """The study's tables of answers."""
        return self.study.load_annotations()

    def has_table(self, name: str) -> bool:
        """Return whether the run wrote <name>.csv."""
        return (self.directory / f"{name}.csv").is_file()

    def read_table(self, name: str) -> pd.DataFrame:
        """Read <name>.csv, or return an empty table if the run did not write it."""
        return read_table(self.directory / f"{name}.csv") if self.has_table(name) else pd.DataFrame()

    def format_interval_probability(self, default: float = SCORE_INTERVAL_PROBABILITY) -> str:
        """Return the run's `interval_probability`, or else `default`, as a percentage."""
        return f"{100 * (self.record['parameters']['interval_probability'] or default):g}%"

    def was_set(self, number: str, parameter: str) -> bool:
        """Return whether the notebook `number` ran with a value for `parameter`. It may have run in an earlier run."""
        entries = [entry for name, entry in self.record["notebooks"].items() if name.startswith(number)]
        overrides = entries[0]["parameters"] if entries else {}
        return bool(overrides.get(parameter, getattr(self.study.settings, parameter)))

    def map_to_questions(self, names: pd.Series) -> pd.Series:
        """Replace the name of each class, which the result tables list as a question, by the question asked."""
        questions: dict[str, str] = {}
        for table in self.annotations:
            if table.kind == "class":
                from earmark.irt.result_tables import get_class_names  # loads numba

                for question in table.questions:
                    questions |= dict.fromkeys(get_class_names(question, table, len(table.questions) > 1), question)
        return names.map(questions).fillna(names).astype("str")

    def collect_figures(self, number: str, *, is_open: bool = False) -> list[Block]:
        """Return a panel with the figures of the executed notebook `number`, without those of its teaching cells."""
        figures: list[Block] = [
            Figure(output.metadata.get("image/png", {}).get("alt", "").removeprefix(number).strip(), png)
            for path in self.directory.glob(f"{number}_*.ipynb")
            for cell in nbformat.read(path, as_version=4).cells
            if TEACHING_TAG not in cell.metadata.get("tags", [])
            for output in cell.get("outputs", [])
            if (png := output.get("data", {}).get("image/png"))
        ]
        return [Panel("Figures", figures, is_open)] if figures else []
