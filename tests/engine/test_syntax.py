import ast
import gc
import re
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from rlmd.contract.outputs import output_schemas
from rlmd.contract.syntax import parse_python
from rlmd_worker.engine.code import parse
from rlmd_worker.engine.replies import _does_something

CODE = "total = [f(g(n), [1, [2, [3]]]) for n in rows]\n" * 100
NESTED_TYPE = "list[" * 50 + "int" + "]" * 50


@pytest.mark.parametrize(
    "use",
    [
        lambda: len(parse(CODE).body) == 100,
        lambda: _does_something(CODE),
        lambda: output_schemas({"a": NESTED_TYPE})["a"]["type"] == "array",
    ],
    ids=["checks", "replies", "outputs"],
)
def test_parsing_survives_a_library_that_parses_in_another_thread(use):
    def as_a_library():
        while not done:
            with suppress(SystemError):
                ast.parse("a")
            time.sleep(0)

    def as_a_slow_finalizer(*_):
        time.sleep(0.0002)

    done, thresholds = False, gc.get_threshold()
    gc.callbacks.append(as_a_slow_finalizer)
    gc.set_threshold(100, 10_000, 10_000)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(as_a_library)
        try:
            assert all(use() for _ in range(10))
        finally:
            done = True
            gc.set_threshold(*thresholds)
            gc.callbacks.remove(as_a_slow_finalizer)
    assert gc.isenabled()


def test_parsing_gives_no_warnings():
    with warnings.catch_warnings(action="error"):
        assert parse_python(r"pattern = '\d'").body


def test_threaded_code_parses_only_through_the_helper():
    project = Path(__file__).parents[2]
    parsing = re.compile(r"\bast\.(parse|literal_eval)\(|PyCF_ONLY_AST")
    confined = {"rlmd_confined", "rlmd_formats"}  # These parse only inside a sandbox.
    found = [
        path.name
        for folder in ("service", "worker")
        for path in (project / folder).rglob("*.py")
        if not confined.intersection(path.parts) and parsing.search(path.read_text())
    ]
    assert found == ["syntax.py"]
