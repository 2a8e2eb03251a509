import sys

import pytest
from earmark.utils import progress


@pytest.mark.parametrize(
    ("is_terminal", "delay_seconds", "is_shown"), [(True, 0, True), (True, 60, False), (False, 0, False)]
)
def test_a_bar_appears_only_for_long_work_in_a_terminal(monkeypatch, capsys, is_terminal, delay_seconds, is_shown):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(progress, "PROGRESS_DELAY_SECONDS", delay_seconds)
    assert list(progress.track_progress(range(3), "Counting")) == [0, 1, 2]
    assert ("Counting" in capsys.readouterr().err) == is_shown
