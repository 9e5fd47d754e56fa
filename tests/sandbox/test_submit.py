import pytest

IMPORTS = """
import collections, dataclasses, datetime as dt, enum, pathlib, uuid
from decimal import Decimal
from fractions import Fraction
import numpy as np, pandas as pd, polars as pl, pyarrow as pa
df = pd.DataFrame({'k': ['a', 'b'], 'v': [1.5, None]})
"""
RECORDS = [{"k": "a", "v": 1.5}, {"k": "b", "v": None}]


@pytest.mark.parametrize(
    ("outputs", "arguments", "payload"),
    [
        (["a", "b"], "a=1, b=2", {"a": 1, "b": 2}),
        (["a", "b"], "1, 2", {"a": 1, "b": 2}),
        (["a", "b"], "1, b=2", {"a": 1, "b": 2}),
        (["a", "b"], "{'a': 1, 'b': 2}", {"a": 1, "b": 2}),
        (["a", "b"], "{'a': 1, 'c': 2}", {"a": 1, "c": 2}),
        (["a", "b"], "", {}),
        (["a"], "{'a': 1}", {"a": 1}),
        (["a"], "{'a': 1, 'b': 2}", {"a": {"a": 1, "b": 2}}),
        (["self"], "self=1", {"self": 1}),
    ],
)
def test_ways_to_call(open_box, outputs, arguments, payload):
    result = open_box(outputs=outputs).run(f"SUBMIT({arguments})\nprint('after')")
    assert (result.ending, result.output, result.payload) == ("ok", "", payload)


def test_ambiguous_calls_are_errors(box):
    assert "the outputs are: answer" in box.error("SUBMIT(1, 2)")
    assert "both by position and by keyword" in box.error("SUBMIT(1, answer=2)")


def test_it_can_be_imported(box):
    assert box.run("from sandbox import SUBMIT as S\nS(1)").payload == {"answer": 1}


def test_a_bare_except_neither_loses_nor_changes_it(box):
    result = box.run("x = [1]\ntry: SUBMIT(x)\nexcept: x.append(2)\nSUBMIT(x)")
    assert (result.ending, result.payload) == ("ok", {"answer": [1]})
    assert box.run("x").payload is None


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("[np.int64(1), np.float32(0.5), np.True_, np.str_('a'), True]", [1, 0.5, True, "a", True]),
        ("np.arange(4).reshape(2, 2), np.array(3)", [[[0, 1], [2, 3]], 3]),
        ("dt.date(2025, 1, 2), np.datetime64('2025-01-02')", ["2025-01-02"] * 2),
        ("pd.Timestamp('2025-01-02 03:04', tz='UTC')", "2025-01-02T03:04:00+00:00"),
        ("-dt.timedelta(hours=1), np.timedelta64(2, 'D')", ["-P0DT1H0M0S", "P2DT0H0M0S"]),
        ("pd.NA, pd.NaT, np.datetime64('NaT')", [None] * 3),
        ("Decimal('1.10'), Decimal(10**30 + 1), Fraction(1, 4)", [1.1, 10**30 + 1, 0.25]),
        ("{10, 9, 'b', 'a'}", [9, 10, "a", "b"]),
        (
            "{1: 'a', None: 'b', dt.date(2025, 1, 2): 'c'}",
            {"1": "a", "null": "b", "2025-01-02": "c"},
        ),
        ("df", RECORDS),
        ("df.iloc[[1]]", RECORDS[1:]),
        ("df.set_index('k')", RECORDS),
        ("df.set_index('k', drop=False)", RECORDS),
        ("pd.DataFrame({'v': [1]}, index=['r'])", [{"index": "r", "v": 1}]),
        ("pl.from_pandas(df), pa.Table.from_pandas(df)", [RECORDS] * 2),
        ("df.v, pl.Series([1, None]), df.columns", [[1.5, None], [1, None], ["k", "v"]]),
        ("df.set_index('k').v", {"a": 1.5, "b": None}),
        ("sales, pathlib.Path('out/../a.png')", ["sales.csv", "a.png"]),
        ("dataclasses.make_dataclass('P', 'x')(enum.Enum('E', 'a').a)", {"x": 1}),
        ("pd.Period('2025Q1'), range(2), {'a': 1}.values()", ["2025Q1", [0, 1], [1]]),
    ],
)
def test_conversions(box, code, expected):
    result = box.run(f"{IMPORTS}\nSUBMIT(({code}))")
    assert repr(result.payload) == repr({"answer": expected}), result.error


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("{'rows': [1, float('nan')]}", "answer.rows[1]: NaN"),
        ("np.array([np.nan])", "answer[0]: NaN"),
        ("Decimal('NaN')", "answer: NaN"),
        ("pd.DataFrame({'v': [np.inf]})", "answer[0].v: infinity"),
        ("b'x'", "answer: bytes"),
        ("Decimal(1) / 3", "answer: a JSON number cannot hold this Decimal exactly"),
        ("10**5000", "answer: the integer has over"),
        ("object()", "answer: object has no JSON form"),
        ("1j", "answer: complex has no JSON form"),
        ("{1: 'a', '1': 'b'}", "answer: two keys or columns are both '1'"),
        ("df[['k', 'k']]", "answer[0]: two keys or columns are both 'k'"),
        ("{(1, 2): 3}", "answer: a tuple cannot be a key"),
        ("'\\ud800'", "answer: the text holds a lone surrogate"),
        ("pathlib.Path('../x')", "answer: ../x is outside the working folder"),
        ("(x := [], x.append(x))", "nested more than 64 deep"),
        ("'é' * 9 * 2**20", "write the data to a file"),
        ("np.zeros(10**8)", "answer: over 16 MiB"),
    ],
)
def test_faults_name_the_field_and_the_reason(box, code, fault):
    assert fault in box.error(f"{IMPORTS}\nSUBMIT({code})")


def test_large_and_deep_values_arrive_whole(box):
    payload = box.run("SUBMIT(['x' * 5_000_000, *range(500)])").payload
    assert payload == {"answer": ["x" * 5_000_000, *range(500)]}
    assert box.run("x = 1\nfor _ in range(63): x = [x]\nSUBMIT(x)").payload
    assert "nested more than 64" in box.error("SUBMIT([x])")
