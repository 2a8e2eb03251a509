from pathlib import Path

import numpy as np
import pandas as pd
from earmark.workbook.execution import execute_notebook

NOTEBOOK = Path(__file__).parents[3] / "notebooks" / "09_choosing_a_model.ipynb"


def test_notebook_09_reports_that_the_mean_is_better(tmp_path):
    """Annotators who agree exactly have a far steeper slope than the 1 that "no-slope" assumes."""
    ratings = pd.DataFrame({"item": np.arange(40).repeat(3), "annotator": list("ABC") * 40})
    ratings.assign(quality=1 + ratings["item"] % 5).to_csv(tmp_path / "ratings.csv", index=False)
    study = tmp_path / "study.yml"
    study.write_text("annotations: {file: ratings.csv, value: quality, scale: [1, 5]}\nmodel: no-slope\n")
    execution = execute_notebook(NOTEBOOK, tmp_path / "done.ipynb", {"study": str(study), "out": str(tmp_path / "out")})
    assert any("On 'quality', the plain mean predicts held-out answers better" in note for note in execution.notes)
