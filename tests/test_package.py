"""The built wheel works away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_a_new_study_and_stays_untouched(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    installed = sorted(site.rglob("*"))

    def run_python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=environment, text=True)

    probe = "import sys, earmark; print(earmark.__file__, {'numpy', 'pandas', 'numba'} & set(sys.modules))"
    assert run_python("-c", probe).strip() == f"{site / 'earmark' / '__init__.py'} set()"
    run_python("-m", "earmark", "init", "mine")
    run_python("-m", "earmark", "run", "mine/study.yml", "--only", "01", "--notebooks", "mine/notebooks")
    assert "140 answers" in (tmp_path / "outputs" / "my-study" / "report.html").read_text("utf-8")
    for directory in ("notebooks", "data/studies", "data/printed"):
        assert {file.name for file in (ROOT / directory).glob("[!.]*")} == {
            file.name for file in (site / "earmark" / directory).iterdir()
        }
    assert sorted(site.rglob("*")) == installed
