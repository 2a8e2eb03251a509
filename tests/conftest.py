import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from platformdirs import user_cache_path

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """One empty cache per test run, shared by its workers and kernels. Set EARMARK_CACHE to keep a warm one."""
    os.environ["MPLBACKEND"] = "Agg"
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    # Compiled code outlives the run's empty result cache.
    os.environ.setdefault("NUMBA_CACHE_DIR", str(user_cache_path("earmark") / "compiled"))
    if "EARMARK_CACHE" not in os.environ:
        os.environ["EARMARK_CACHE"] = directory = tempfile.mkdtemp(prefix="earmark-cache-")
        config.add_cleanup(lambda: shutil.rmtree(directory, ignore_errors=True))
    # With this set, no built-in study ever tries a download.
    os.environ["EARMARK_DATA"] = str(Path(os.environ.get("EARMARK_DATA") or config.rootpath / "no-data").resolve())


@pytest.fixture(scope="session")
def real_data():
    """A function from a data set's name to its directory, which skips the test if the set is absent."""

    def get_directory(name):
        path = Path(os.environ["EARMARK_DATA"]) / name
        if not path.is_dir():
            pytest.skip(f"{name} is not in $EARMARK_DATA")
        return path

    return get_directory


@pytest.fixture(scope="session")
def small_study():
    """The path of a study like the demo, with less of everything."""
    from earmark.datasets.demo import generate_demo
    from earmark.utils.cache import hash_source
    from earmark.utils.paths import get_cache_directory, get_shipped_directory
    from earmark.utils.tables import write_table
    from filelock import FileLock

    directory = get_cache_directory() / f"small-{hash_source('datasets')[:12]}"
    with FileLock(directory / "lock"):
        if not (directory / "small.yml").exists():
            for name, table in generate_demo(
                directory, clip_count=60, song_count=40, tag_count=13, performance_count=20, aspect_count=1
            ).items():
                write_table(directory / f"{name}.csv", table)
            text = (get_shipped_directory("data") / "studies" / "demo.yml").read_text().replace("$TIDY/", "")
            small = "draws: 150\nmax_questions: 1\ncodewords: 32\nframes_per_clip: 50\nsplits: 2"
            (directory / "small.yml").write_text(text.replace("dataset: demo", small))
    return directory / "small.yml"
