"""Checks that need no known answer: SQL validators and invented numbers."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from hypothesis import given
from hypothesis import strategies as st

from rlmd_worker.checks.figures import Figures, figures_in

PROJECT = Path(__file__).parents[2]
ADDS_UP = json.loads(
    re.search(r"```json\n(.*?)```", (PROJECT / "docs/checks.md").read_text(), re.S)[1]
)
TOTALS = "SUBMIT({}.groupby('region').revenue.sum())"


@pytest.fixture(scope="module")
def sales(api):
    return api.upload("sales.csv", (PROJECT / "examples/sales/sales.csv").read_bytes())


def sql(query):
    return [{"type": "sql", "name": "mine", "query": query}]


def test_the_manuals_check_catches_a_region_dropped_by_a_misread(solve, sales):
    run, task = solve(
        "import pandas as pd\n" + TOTALS.format("pd.read_csv(sales)"),
        "SUBMIT(totals={})",
        TOTALS.format("sales.table()"),
        inputs={"sales": sales},
        outputs={"totals": "dict[str, float]"},
        validators=[ADDS_UP],
    )
    for feedback in task.feedback:
        assert 'must add up to the source\'s total (1 in all): {"source": ' in feedback
    assert "SELECT" not in task.requests[-1].text
    assert (run["turns"], "NA" in run["payload"]["totals"]) == (3, True)
    assert run["checks"][-1] == {"name": "totals_add_up", "verdict": "passed", "message": None}


def test_every_kind_of_table_can_be_named(solve):
    run, _ = solve(
        "open('a.csv', 'w').write('n,m\\n1,x\\n2,y\\n'); SUBMIT(3, [{'n': 4}], [5], 'a.csv')",
        inputs={"k": 6, "rows": [{"n": 7}]},
        outputs=["one", "records", "values", "made"],
        validators=sql("""
            SELECT n FROM payload.made UNION ALL SELECT one FROM PAYLOAD
            UNION ALL SELECT n FROM payload.records UNION ALL SELECT value FROM payload.values
            UNION ALL SELECT k FROM inputs UNION ALL SELECT n FROM "rows" ORDER BY 1; """),
        limits={"max_turns": 1},
    )
    assert re.findall(r'"n": (\d)', run["checks"][-1]["message"]) == list("1234567"), run["checks"]


@pytest.mark.parametrize("query", ["SELECT * FROM absent", "FROM read_text('{}')", "SELECT (("])
def test_a_query_that_cannot_run_never_accepts(solve, tmp_path, query):
    (tmp_path / "canary").write_text("sing")
    run, _ = solve("SUBMIT(1)", validators=sql(query.format(tmp_path / "canary")))
    assert run["error"]["code"] == "validator_crashed"
    assert "sing" not in run["error"]["message"].split()


def test_a_check_sees_the_runs_version_of_a_delta_table(solve, root):
    table = root / "proofs-lake/Tables/orders"
    write_deltalake(table, pa.table({"n": [1, 2]}))

    def after_an_append(_):
        write_deltalake(table, pa.table({"n": [40]}), mode="append")
        return "```python\nSUBMIT(int(total))\n```"

    run, _ = solve(
        "total = lake.query('SELECT sum(n) AS s FROM orders').s[0]",
        after_an_append,
        inputs={"lake": {"$lakehouse": "proofs-lake"}},
        validators=sql("FROM payload WHERE answer <> (SELECT sum(n) FROM lake.orders)"),
    )
    assert (run["outcome"], run["payload"]) == ("success", {"answer": 3})


@pytest.mark.parametrize(
    "code",
    [
        "SUBMIT(4812.5)",
        "total = -4812.5\nresult = {'a': [round(total, 1)]}\nSUBMIT(answer=result)",
        "total = 4812.5; print(total); SUBMIT(total)",
        "SUBMIT(f'About {n} shops sold $4,812.50.')",
    ],
)
def test_a_figure_from_nowhere_is_sent_back(solve, code):
    run, task = solve(code, code, "SUBMIT(n / 7)", inputs={"n": 3})
    assert all("You typed 4812.5 into" in feedback for feedback in task.feedback)
    assert (run["turns"], run["checks"][1]["name"]) == (3, "invented_numbers")
    assert solve(code, inputs={"n": 3}, checks={"invented_numbers": False})[0]["turns"] == 1


def test_figures_that_were_shown_computed_or_commonplace_pass(solve):
    run, task = solve(
        "print(n * 411522.33333, n / 7, f'{n + 7651.25:_}'.replace('.', ',').replace('_', '.'))",
        """
        import numpy
        share = 0.9
        cut = numpy.quantile([n], share)
        limit = 650
        capped = min(limit, 10**6)
        grade = 250.5 if n > 1 else 0
        SUBMIT([1234567.0, '1.2 million', '42.9%', 0.43, 781.25, 12, 2025, 1e6, capped, grade,
                share, "ISO 8601", 7654.25])
        """,
        task="The budget is 781.25.",
        inputs={"n": 3},
    )
    assert run["outcome"] == "success", task.feedback


@given(st.floats(0.001, 1e12), st.integers(0, 4))
def test_any_rounding_of_a_printed_figure_is_recognised(figure, decimals):
    [rounded] = figures_in(f"{figure:,.{decimals}f}")
    assert rounded < 10 ** (1 - decimals) or Figures([f"x {figure!r}"]).hold(rounded)
    assert not Figures([figure]).hold(figure * 1.23456789, exactly=True)


def test_an_empty_answer_has_the_columns_of_its_schema(solve, sales):
    record = {"type": "object", "properties": {"region": {"type": "string"}}}
    query = """SELECT region FROM payload.big WHERE region NOT IN (SELECT region FROM sales)
        UNION FROM payload.names WHERE value NOT IN (SELECT region FROM sales); -- known ones"""
    outputs = {"big": {"type": "array", "items": record}, "names": "list[str]"}
    run, _ = solve(
        "SUBMIT([], [])", inputs={"sales": sales}, outputs=outputs, validators=sql(query)
    )
    assert run["outcome"] == "success", run["error"]
