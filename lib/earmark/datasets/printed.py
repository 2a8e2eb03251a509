"""The tables printed in the two papers."""

import pandas as pd

from earmark.annotations.read import read_annotations
from earmark.annotations.table import Annotations
from earmark.utils.paths import get_shipped_directory
from earmark.utils.validation import require_choice


def load_printed_table(name: str) -> pd.DataFrame:
    """Return the table `name`: irt_table1, irt_table1_parameters, irt_table5, irt_table7 or sscde_table1."""
    files = {file.stem: file for file in sorted((get_shipped_directory("data") / "printed").glob("*.csv"))}
    require_choice("printed table", name, files)
    return pd.read_csv(files[name], dtype={"item": "str"})


def load_toy_test() -> Annotations:
    """Return Nakano & Goto's Table 1: six examinees as items, and four test questions as annotators."""
    return read_annotations(load_printed_table("irt_table1").drop(columns="theta"), layout="wide", value="correct")


def load_singing_ratings() -> Annotations:
    """Return Nakano & Goto's Table 7: ten judges' overall ratings of 14 performances."""
    table = load_printed_table("irt_table7").drop(columns=["mean", "sd"])
    return read_annotations(table, layout="wide", value="overall (printed)", scale=(1, 7))
