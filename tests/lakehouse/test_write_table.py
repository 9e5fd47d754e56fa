from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from hypothesis import given
from hypothesis import strategies as st

from harness.azurite import ACCOUNT
from harness.model import cell
from harness.service import wait_for
from rlmd.errors import HostError
from rlmd_confined.sql import Refused
from rlmd_confined.sql.fitting import fitted, new_schema
from rlmd_worker.engine.ports import Stop
from rlmd_worker.processes.queries import DeltaSource

PAY = """import pandas as pd
out.write_table('hr.salaries', pd.DataFrame({{{}}}), {!r}, redo=True)
SUBMIT(1)"""


def places(lake):
    return {"lake": {"$lakehouse": str(lake)}, "out": {"$destination": str(lake)}}


def rows_of(table, **options):
    return pa.table(DeltaTable(table, **options).scan()).to_pylist()


def test_checked_rows_become_a_plain_table_that_names_its_run(solve, api, lake):
    write = """
import decimal, pandas as pd
totals = lake.query('SELECT * FROM orders').groupby('year')[['amount']].sum().loc[[2025]]
totals = totals.assign(at=pd.Timestamp('2025-01-02 03:04'), rate=decimal.Decimal('0.10'))
done = out.write_table('dbo.totals', totals)
"""
    wrong = "out.write_table('dbo.totals', totals.assign(amount=0)); SUBMIT(done)"
    again = "out.write_table('dbo.totals', totals)"
    validator = {"type": "sql", "query": "FROM out.totals WHERE amount = 0"}
    crash = "import os; os._exit(1)"
    run, task = solve(
        write + wrong, again, crash, "SUBMIT(done)", inputs=places(lake), validators=[validator]
    )
    assert '"amount": 0' in task.feedback[0]
    path, at = lake / "Tables/dbo/totals", datetime(2025, 1, 2, 3, 4, tzinfo=UTC)
    assert run["payload"] == {"answer": {"path": str(path), "name": "dbo.totals", "rows": 1}}, run
    assert rows_of(path) == [{"year": 2025, "amount": 22, "at": at, "rate": Decimal("0.10")}]
    [published], [commit] = run["published"], DeltaTable(path).history()
    assert (published["version"], commit["userMetadata"]) == (0, f"rlmd {run['id']}")
    assert tuple(DeltaTable(path).protocol()) == (1, 2, None, None)
    assert "version 0: create, 1 row" in api.get(f"/runs/{run['id']}/inspect").text
    replay = api.result(api.post(f"/runs/{run['id']}/replay").json()["id"])
    assert (replay["divergences"], replay["published"], DeltaTable(path).version()) == ([], [], 0)


def test_each_slip_goes_back_to_the_model_and_changes_nothing(solve, lake):
    DeltaTable(table := lake / "Tables/hr/salaries").alter.add_constraint({"paid": "pay > 0"})
    frame = "pd.DataFrame({'pay': [1]})"
    slips = {
        PAY.format("'pay': [1]", "create"): "already exists",
        PAY.format("'wage': [1]", "append"): "lack ['pay'] and have ['wage']",
        PAY.format("'pay': [-1]", "append"): "failed validation",
        f"out.write_table('hr.salaries', {frame}, 'append')": "would drop the rows already given",
        f"out.write_table('../up', {frame})": "Name a table",
        f"out.write_table('hr', {frame})": "clashes",
        f"out.write_table('hr.Salaries', {frame})": "spells Salaries as salaries",
        f"out.write_table('hr.salaries.inner', {frame})": "inside salaries",
        f"import deltalake; deltalake.write_deltalake('t', {frame})": "call its write_table(",
    }
    run, task = solve(*slips, PAY.format("'PAY': [7.0]", "append"), inputs=places(lake))
    for expected, told in zip(slips.values(), task.feedback, strict=True):
        assert (expected in told, "\x1b" in told) == (True, False), told
    assert run["published"][0]["version"] == DeltaTable(table).version() == 2
    assert sorted(row["pay"] for row in rows_of(table)) == [7, 99]


def test_an_overwrite_fails_if_someone_wrote_since_the_run_read_the_table(solve, lake):
    table, overwrite = lake / "Tables/hr/salaries", PAY.format("'pay': [1]", "overwrite")

    def write_meanwhile(request):
        write_deltalake(table, pa.table({"pay": [5]}), mode="append")
        return cell(overwrite)

    run, _ = solve(write_meanwhile, inputs=places(lake))
    assert (run["error"]["code"], len(rows_of(table))) == ("publish_failed", 2)
    assert "Someone else has written" in run["error"]["message"]
    run, _ = solve(overwrite, inputs=places(lake))
    assert (run["published"][0]["version"], rows_of(table)) == (2, [{"pay": 1}])


def test_a_follow_up_builds_on_its_own_commit_but_not_on_anothers(solve, task, api, lake):
    table = lake / "Tables/hr/salaries"
    add_one = "out.write_table('hr.salaries', lake.query('FROM salaries') + 1, 'overwrite')"
    run, _ = solve(f"{add_one}; SUBMIT(1)", inputs=places(lake))
    run = api.run(task(f"{add_one}; SUBMIT(2)", follows=run["id"]).spec)
    assert (run["error"], rows_of(table)) == (None, [{"pay": 101}])
    write_deltalake(table, pa.table({"pay": [5]}), mode="append")
    run = api.run(task(f"{add_one}; SUBMIT(3)", follows=run["id"]).spec)
    assert (run["error"]["code"], len(rows_of(table))) == ("publish_failed", 2)


def test_a_recipe_writes_its_table_and_a_follow_up_does_not_write_it_again(solve, task, api, lake):
    write = "done = out.write_table('drawn', lake.query('FROM range(50000)'), 'append')"
    run, _ = solve(f"{write}\nSUBMIT(len(lake.query('FROM orders')))", inputs=places(lake))
    later = api.run(task("SUBMIT(done['rows'])", follows=run["id"]).spec)
    assert (later["payload"], later["published"]) == ({"answer": 50_000}, []), later
    location = api.post("/recipes", json={"run_id": run["id"]}).headers["location"]
    recipe = wait_for(lambda: (r := api.get(location).json())["status"] != "building" and r)
    again = api.run({"recipe": recipe["id"], "inputs": places(lake)})
    assert [each["version"] for each in again["published"]] == [1], (recipe, again)


def test_a_table_in_azure_is_made_and_appended_to(solve, container, azurite):
    place = f"abfss://lakes@{ACCOUNT}.dfs.core.windows.net/ours/Written.Lakehouse"
    for version in range(2):
        run, task = solve(
            PAY.format("'pay': [1]", "append"), inputs={"out": {"$destination": place}}
        )
        assert [each["version"] for each in run["published"]] == [version], task.feedback
    options = azurite.options | {"allow_http": "true"}
    assert rows_of(f"{place}/Tables/hr/salaries", storage_options=options) == [{"pay": 1}] * 2


@pytest.mark.parametrize("mode", ["create", "append", "overwrite"])
def test_a_commit_that_is_repeated_after_a_kill_writes_nothing(queries, tmp_path, mode):
    pq.write_table(pa.table({"n": [1]}), rows := tmp_path / "rows.parquet")
    (table := tmp_path / "table").mkdir()
    seen = DeltaSource(str(table))
    if mode != "create":
        write_deltalake(table, pa.table({"n": [0]}))
        seen = DeltaSource(str(table), 0, table_id=DeltaTable(table).metadata().id)
    version = queries.commit_write(rows, seen, mode, "run_1", Stop())
    write_deltalake(table, pa.table({"n": [2]}), mode="append")
    assert queries.commit_write(rows, seen, mode, "run_1", Stop()) == version == (mode != "create")
    assert [row["n"] for row in rows_of(table)].count(1) == 1
    if mode != "append":
        with pytest.raises(HostError, match="Someone else"):
            queries.commit_write(rows, seen, mode, "run_2", Stop())


@pytest.mark.parametrize("later", [0, 2, 5])
def test_a_repeated_commit_finds_its_version_among_others(queries, tmp_path, later):
    pq.write_table(pa.table({"n": [1]}), rows := tmp_path / "rows.parquet")
    seen = DeltaSource(str(table := tmp_path / "table"))
    for _ in range(3):
        write_deltalake(table, pa.table({"n": [0]}), mode="append")
    DeltaTable(table).create_checkpoint()
    for cleaned_up in (0, 1):
        (table / f"_delta_log/{cleaned_up:020}.json").unlink()
    assert queries.commit_write(rows, seen, "append", "run_1", Stop()) == 3
    for _ in range(later):
        write_deltalake(table, pa.table({"n": [2]}), mode="append")
    assert queries.commit_write(rows, seen, "append", "run_1", Stop()) == 3


@pytest.mark.parametrize(
    ("values", "kind", "stored"),
    [
        ([0.1, 2.0], pa.decimal128(5, 2), [Decimal("0.10"), Decimal("2.00")]),
        ([3], pa.decimal128(5, 2), [Decimal(3)]),
        ([datetime(2025, 1, 2)], pa.date32(), [date(2025, 1, 2)]),
        ([None], pa.date32(), [None]),
        ([Decimal("1.10")], pa.float64(), [1.1]),
        ([0.1], pa.float32(), [pytest.approx(0.1)]),
        ([Decimal("12345678901234567.89")], pa.float64(), None),
        ([1234567.89], pa.float32(), None),
        ([0.125], pa.decimal128(5, 2), None),
        ([1.5], pa.int64(), None),
        ([2**31], pa.int32(), None),
        ([1e300], pa.float32(), None),
        (["007"], pa.int64(), None),
        ([7], pa.string(), None),
        ([datetime(2025, 1, 2, 3)], pa.date32(), None),
    ],
)
def test_a_value_is_converted_only_if_it_stays_the_same(values, kind, stored):
    batch, schema = pa.record_batch({"a": values}), pa.schema({"A": kind})
    if stored:
        assert fitted(batch, schema)["A"].to_pylist() == stored
    else:
        with pytest.raises(Refused, match="The table's A is"):
            fitted(batch, schema)


@given(st.integers(-(10**12), 10**12))
def test_any_amount_in_cents_fits_a_decimal(cents):
    batch = fitted(pa.record_batch({"a": [cents / 100]}), pa.schema({"a": pa.decimal128(18, 2)}))
    assert batch["a"].to_pylist() == [Decimal(cents) / 100]


@pytest.mark.parametrize("columns", [{"a b": [1]}, {"a": [[1]]}, {"a": [1], "A": [2]}, {}])
def test_a_new_table_has_nothing_that_a_sql_endpoint_cannot_read(columns):
    with pytest.raises(Refused):
        new_schema(pa.table(columns).schema)


def test_a_new_table_takes_no_infinity(queries, tmp_path):
    pq.write_table(pa.table({"growth": [None, float("inf")]}), rows := tmp_path / "rows.parquet")
    with pytest.raises(HostError, match="infinity or NaN in growth"):
        queries.rehearse_write(rows, None, "create", Stop())


def test_empty_text_is_not_written_to_a_partition_as_null(queries, tmp_path):
    write_deltalake(table := tmp_path / "t", pa.table({"n": [1], "p": ["x"]}), partition_by="p")
    pq.write_table(pa.table({"n": [2], "P": [""]}), rows := tmp_path / "rows.parquet")
    with pytest.raises(HostError, match="into null in the partition p"):
        queries.rehearse_write(rows, DeltaSource(str(table)), "append", Stop())
