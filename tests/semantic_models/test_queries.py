"""`dax()` and `measure()`, through runs."""

import re
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.loopback import Answer
from harness.power_bi import bad_dax, throttled
from rlmd.contract.semantic_models import SemanticSchema
from rlmd_worker.sources.semantic_model import dax, names

COUNT = "len(sales.dax('EVALUATE Sales'))"
FAULT = {"error": {"code": "Failed", "message": "Out of memory."}}
TABLE = {"rows": [{"[A]": 1}]}


def test_values_keep_their_nulls_types_and_digits(value_of, sales):
    keys = ["Date[Day]", "[Never]", "[Big]", "[Ratio]", "Store[Name]"]
    rows = [
        [None, None, None, "Infinity", "NaN"],
        ["2025-01-31T00:00:00", None, 2**60 + 1, 1, "07"],
    ]
    sales.script("", [dict(zip(keys, row, strict=True)) for row in rows])
    assert value_of("{k: [*map(str, v)] for k, v in sales.dax('EVALUATE X').items()}") == {
        "Date[Day]": ["NaT", "2025-01-31 00:00:00"],
        "[Never]": ["None", "None"],
        "[Big]": ["<NA>", str(2**60 + 1)],
        "[Ratio]": ["inf", "1.0"],
        "Store[Name]": ["NaN", "07"],
    }


def test_normalized_columns_stay_distinct(value_of, sales):
    keys = ["Store[Name]", "Sales[Name]", "Store[StoreKey]", "[Margin %]", "[a b]", "[A_B]"]
    sales.script("", [dict.fromkeys(keys, 1)])
    found = value_of("list(sales.dax('EVALUATE X', normalize_columns=True))")
    assert found == ["store_name", "sales_name", "store_key", "margin_pct", "a_b", "a_b_"]


def test_a_measure_is_escaped_and_an_empty_result_has_its_columns(value_of, sales):
    sales.script("", [])
    columns = value_of("""list(sales.measure('Margin "net" [%]', ["Bob's Items[Size [cm]]"], {
        "region": ['a"}) --', None], "'Date'[Year]": np.array([2025]), "Amount": [1e-7, True],
        "Day": [datetime.date(2025, 1, 31), "2025-02-01"]}))""")
    assert columns == ["Size [cm]", 'Margin "net" [%]']
    assert sales.queries == [
        "EVALUATE SUMMARIZECOLUMNS('Bob''s Items'[Size [cm]]], "
        """FILTER(ALL('Store'[Region]), 'Store'[Region] IN {"a""}) --", BLANK()}), """
        "FILTER(ALL('Date'[Year]), 'Date'[Year] IN {2025}), "
        "FILTER(ALL('Sales'[Amount]), 'Sales'[Amount] IN {0.0000001, TRUE()}), "
        "FILTER(ALL('Date'[Day]), 'Date'[Day] IN "
        '{dt"2025-01-31T00:00:00", dt"2025-02-01T00:00:00"}), '
        """"Margin ""net"" [%]", [Margin "net" [%]]]) ORDER BY 'Bob''s Items'[Size [cm]]]"""
    ]


AWKWARD = st.text("ab '\"[](){},-/*\n", min_size=1)


@given(AWKWARD, AWKWARD, AWKWARD, AWKWARD)
def test_no_name_or_value_changes_the_shape_of_a_query(measure, table, name, value):
    column = dax.column(table, name)
    query = dax.summary([measure], [column], [(column, [value])])
    shape = re.sub(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|\[(?:[^\]]|\]\])*\]""", "_", query)
    assert shape == "EVALUATE SUMMARIZECOLUMNS(__, FILTER(ALL(__), __ IN {_}), _, _) ORDER BY __"
    parsed = names.find_column(SemanticSchema(), column)
    assert (parsed.table, parsed.name) == (table, name)


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("'Revenu'", 'Did you mean "Revenue"?'),
        ("'Revenue', ['Store[Regoin]']", "Did you mean \"'Store'[Region]\""),
        ("'Revenue', 'Name'", "'Sales'[Name], 'Store'[Name]"),
        ("'Revenue', filters={'Region': []}", "at least 1 item"),
        ("'Revenue', filters={'Day': '1/2/2025'}", "not a date"),
    ],
)
def test_a_wrong_argument_is_explained_without_a_query(value_of, sales, arguments, told):
    assert told in value_of(f"sales.measure({arguments})")
    assert not sales.queries


def test_bad_dax_comes_with_near_matches(value_of, sales):
    sales.script("", bad_dax("Cannot find '<oii>Regoin</oii>' or 'Revenu' for 'Revenue'."))
    told = value_of("""sales.dax('EVALUATE F(Store[Regoin], "x", [Revenu], [Revenue])')""")
    assert "Cannot find 'Regoin'" in told and told.count("There is no") == 2
    assert "'Store'[Region]" in told and 'Did you mean "Revenue"?' in told


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (Answer({"results": [{"tables": [TABLE]}], **FAULT}), "Out of memory"),
        (Answer({"results": [{"tables": [TABLE], **FAULT}]}), "Out of memory"),
        (Answer({"results": [{"tables": [TABLE | FAULT]}]}), "Out of memory"),
        (Answer({"results": [{"tables": [TABLE, TABLE]}]}), "exactly one EVALUATE"),
        (Answer(b'{"results": [{"tables": [{"rows": [{"[A]": 1}'), "incomplete"),
        ([{"[A]": 1}] * 100_001, "partial result was dropped"),
        (Answer({"results": [{"tables": [{"rows": [{"[A]": 1}] * 100_000}]}]}), "may have been"),
        ([dict.fromkeys("abcdefghijklmnopqrst", 1)] * 50_000, "1,000,000 values"),
        ([{"[A]": "x" * 10_000}] * 2000, "limit of 7 MB"),
        (throttled(3600), "wait of 3600 s"),
        (throttled(0), "HTTP 429"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_or_cut_result_is_never_returned(value_of, sales, reply, told):
    sales.script("", reply)
    assert told in value_of(COUNT)


def test_a_result_just_under_the_limits_is_whole(value_of, sales):
    sales.script("", [{"[A]": "x" * 58}] * 99_999)
    assert value_of(COUNT) == 99_999


def test_throttling_and_outages_are_waited_out(value_of, sales):
    sales.script(
        "", throttled(0.1), Answer(status=503, headers={"Retry-After": "0"}), TABLE["rows"]
    )
    assert (value_of(COUNT), len(sales.queries)) == (1, 3)


@pytest.mark.parametrize("hangs", [False, True])
def test_a_wait_ends_with_the_run(api, task, sales, hangs):
    ended = threading.Event()

    def answer(query):
        ended.wait(200 if hangs else 0)
        return throttled(290)

    sales.script("", answer)
    scripted = task(COUNT, inputs={"sales": sales.handle}, limits={"run_timeout_s": 2})
    assert api.run(scripted.spec)["error"]["code"] == "run_timeout"
    assert len(sales.queries) == 1
    ended.set()
