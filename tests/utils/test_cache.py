import os
import runpy

import pandas as pd
import pytest
from earmark.utils import cache


@pytest.mark.parametrize("container", [list, pd.Series])
def test_a_result_is_reused_until_its_file_or_the_code_changes(tmp_path, monkeypatch, capsys, container):
    @cache.cached
    def read_first(paths):
        print("computed")
        return paths[0].read_text()

    file = tmp_path / "a"
    file.write_text("one")
    paths = container([file])
    assert (read_first(paths), read_first(paths), capsys.readouterr().out) == ("one", "one", "computed\n")
    status = file.stat()
    file.write_text("two")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (read_first(paths), capsys.readouterr().out) == ("two", "computed\n")
    monkeypatch.setattr(cache, "hash_source", lambda: "edited")
    assert (read_first(paths), capsys.readouterr().out) == ("two", "computed\n")


def test_a_notebooks_function_is_keyed_on_its_source_and_on_the_variables_that_it_reads(tmp_path):
    def evaluate(expression, beta):
        cell_path = tmp_path / f"cell{len(list(tmp_path.iterdir()))}.py"
        cell_path.write_text(f"def get_beta(): return beta\ndef compute(): return {expression}\n")
        return cache.cached(runpy.run_path(cell_path, {"beta": beta}, "__main__")["compute"])()

    assert [evaluate("get_beta()", 1), evaluate("get_beta()", 2), evaluate("get_beta() + 1", 2)] == [1, 2, 3]
    assert [evaluate("sum(beta for _ in 'ab')", beta) for beta in (1, 2)] == [2, 4]


def test_lambdas_on_one_line_have_different_keys():
    assert [cache.cached(function)() for function in (lambda: 1, lambda: 2)] == [1, 2]


def test_tables_are_keyed_on_content():
    table = pd.DataFrame({"item": ["a", "b"], "x": [1, 2]})
    rebuilt = pd.concat([table[:1], table[1:]])
    variants = [table[::-1], table.rename(columns={"x": "y"}), table.set_axis([5, 6]), table.assign(x=[1, 3])]
    assert cache.compute_fingerprint(table) == cache.compute_fingerprint(rebuilt)
    assert len({cache.compute_fingerprint(variant) for variant in [table, *variants]}) == 5
