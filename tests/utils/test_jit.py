import os
import subprocess
import sys

CALLEE = "from earmark.utils.jit import njit_cached\n@njit_cached\ndef get_base():\n    return {}\n"
CALLER = """from earmark.utils.jit import njit_cached
from toy.constants import OFFSET
from toy.inner.callee import get_base
@njit_cached
def get_total():
    return get_base() + OFFSET
"""
SCRIPT = "from toy.caller import get_total\nprint(get_total(), len(get_total.stats.cache_hits))"


def test_a_kernel_is_recompiled_only_if_what_it_embeds_changes(tmp_path):
    package = tmp_path / "toy"
    (package / "inner").mkdir(parents=True)
    environment = os.environ | {"EARMARK_CACHE": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    environment.pop("NUMBA_CACHE_DIR", None)

    def run_after_edit(name, source):
        """Return the kernel's result, and whether it came from the cache."""
        (package / name).write_text(source)
        output = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, text=True)
        return tuple(map(int, output.split()))

    (package / "inner" / "callee.py").write_text(CALLEE.format(10))
    (package / "constants.py").write_text("OFFSET = 1")
    assert run_after_edit("caller.py", CALLER) == (11, False)
    assert list((tmp_path / "cache" / "compiled").rglob("*.nbc"))
    assert run_after_edit("constants.py", "OFFSET = 1  # njit") == (11, True)
    assert run_after_edit("constants.py", "OFFSET = 2") == (12, False)
    assert run_after_edit("inner/callee.py", CALLEE.format(20)) == (22, False)
