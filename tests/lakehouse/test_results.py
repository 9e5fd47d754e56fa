import base64
from contextlib import ExitStack, closing
from decimal import Decimal

import psutil
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from harness.cluster import living
from harness.model import cell
from harness.service import wait_for
from rlmd.errors import HostError, RunFailure
from rlmd.settings import QuerySettings, Settings
from rlmd_confined.cell.host import CallError
from rlmd_confined.names.frames import frame_of
from rlmd_worker.engine.ports import Stop
from rlmd_worker.processes.queries import DeltaSource, Queries
from rlmd_worker.processes.queries.process import Room

PAY = "int(lake.query('SELECT sum(pay) FROM salaries').iloc[0, 0])"


def test_a_large_result_outlives_its_worker_and_goes_with_its_run(
    ask, api, lake, lake_service, lake_root
):
    killed = []

    def kill_the_worker(request):
        if not killed:
            killed.append(True)
            lake_service.restart_worker()
        return cell("SUBMIT(answer=[len(rows), rows.drawn.sum()])")

    first = "rows = lake.query('SELECT random() AS drawn FROM range(200000)')\n"
    run, task = ask(lake, first + "print(rows.drawn.sum())", kill_the_worker)
    count, total = run["payload"]["answer"]
    assert (count, str(total) in task.feedback[0]) == (200_000, True)
    assert len(api.trajectory(run["id"], "run.started")) == 2
    [call] = api.trajectory(run["id"], "host.called")
    assert len(str(call)) < 1000
    replay = api.result(api.post(f"/runs/{run['id']}/replay").json()["id"])
    assert (replay["payload"], replay["divergences"]) == (run["payload"], [])
    [stored] = lake_root.glob(f"store/runs/{run['id']}/*/{call['files'][0]['sha256']}")
    api.delete(f"/runs/{run['id']}").raise_for_status()
    assert not stored.exists()


@pytest.mark.parametrize(
    "value",
    [
        "{'at': [time '24:00']}",
        "date 'infinity'",
        "date '0044-03-15 (BC)'",
        "timestamp '-infinity'",
        "MAP {1: timestamptz 'infinity'}",
    ],
)
def test_a_time_that_python_lacks_is_refused_by_its_column(queries, tmp_path, value):
    queries.run(f"SELECT time '23:59' AS fine, {value} AS odd", {}, Stop(), tmp_path / "rows")
    with pytest.raises(CallError, match=r"^odd holds .* Cast it to text"):
        frame_of({"file": "rows"}, tmp_path)


@pytest.mark.parametrize(
    "shape", ["%s", "-%s", "[NULL, %s]", "{'a': MAP {1: %s}}", "array_value(%s)"]
)
def test_an_interval_that_would_wrap_around_is_refused_by_its_column(queries, tmp_path, shape):
    def rows(hours):
        value = shape % f"to_hours({hours} - i)"
        sql = f"SELECT i AS odd, {value} AS odd FROM range(2) AS r(i) ORDER BY i DESC"
        queries.run(sql, {}, Stop(), tmp_path / str(hours))
        return frame_of({"file": str(hours)}, tmp_path)

    with pytest.raises(HostError, match="odd holds an interval of 2,562,047 hours or more"):
        rows(3_000_000)
    frame = rows(2_500_000)
    assert (list(frame.columns), frame.iloc[:, 0].tolist()) == (["odd", "odd"], [1, 0])
    assert str(2_500_000 * 3600 * 10**9) in str(frame.iloc[1, 1])


def test_five_million_rows_arrive_whole(queries, tmp_path):
    sql = "SELECT i, nullif(i % 3, 0) AS third FROM range(5000000) AS r(i)"
    queries.run(sql, {}, Stop(), tmp_path / "rows")
    frame = frame_of({"file": "rows"}, tmp_path)
    frame.loc[0, "i"] = 7
    assert (frame.i.sum(), frame.third.dtype) == (sum(range(5_000_000)) + 7, "Int64")


def test_a_late_row_widens_its_whole_column(queries, tmp_path):
    sql = f"SELECT if(i = 20000, {10**30}, i)::HUGEINT AS n FROM range(30000) AS r(i)"
    queries.run(sql, {}, Stop(), tmp_path / "rows")
    expected = [Decimal(10**30 if i == 20_000 else i) for i in range(30_000)]
    assert frame_of({"file": "rows"}, tmp_path).n.tolist() == expected


def test_a_result_past_its_limit_leaves_nothing(tmp_path):
    settings = Settings(queries=QuerySettings(max_bytes=100_000))
    with closing(Queries(settings, tmp_path)) as small, pytest.raises(HostError, match="0 bytes"):
        small.run("FROM range(20000)", {}, Stop(), tmp_path / "rows")
    assert not (tmp_path / "rows").exists()


def test_a_result_that_version_one_logged_is_read(tmp_path):
    table, sink = pa.table({"n": range(10_000)}), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    logged = base64.b64encode(sink.getvalue()).decode()
    assert frame_of(logged, tmp_path).n.tolist() == list(range(10_000))


def test_spare_processes_that_die_are_passed_over(tmp_path):
    write_deltalake(table := tmp_path / "t", pa.table({"n": [1]}))
    [file], tables = table.glob("*.parquet"), {"t": DeltaSource(str(table))}
    before = set(psutil.Process().children())
    with closing(Queries(Settings(), tmp_path)) as own:
        own.run("SELECT 1", {}, Stop())
        [server] = set(psutil.Process().children()) - before
        spares = wait_for(lambda: len(found := living(server.children())) == 2 and found)
        with pytest.raises(HostError, match="not one of"):
            own.run(f"FROM '{file}'", tables, Stop())
        server.kill()
        wait_for(lambda: not living([server, *spares]))
        assert own.run("FROM t", tables, Stop()).first_rows == [[1]]


def test_one_run_and_its_children_leave_room_for_others():
    room, run = Room(4, tenants=1), Stop()
    with ExitStack() as held:
        for _ in range(2):
            held.enter_context(room.entered(run.child()))
        (third := run.child().child()).expire_in(0)
        with pytest.raises(RunFailure), room.entered(third):
            pass
        (other := Stop()).expire_in(30)
        held.enter_context(room.entered(other))  # It would raise if no place came.


def test_a_child_sees_its_parents_versions(ask, task, lake):
    child = task(f"SUBMIT(answer={PAY})")

    def append_and_spawn(request):
        write_deltalake(lake / "Tables/hr/salaries", pa.table({"pay": [1]}), mode="append")
        spawn = f"spawn_subagent({child.spec['task']!r}, inputs={{'lake': lake}})"
        return cell(f"SUBMIT(answer=[first, {spawn}['answer']])")

    run, _ = ask(lake, f"first = {PAY}", append_and_spawn)
    assert run["payload"] == {"answer": [99, 99]}, run


def test_a_sql_validator_takes_a_tables_whole_name(ask, lake):
    query = """SELECT again.pay FROM lake.hr.salaries, payload, lake.orders, hr.salaries AS again
        WHERE lake.hr.salaries.pay <> answer"""
    spec = {"validators": [{"type": "sql", "query": query}]}
    run, task = ask(lake, f"SUBMIT({PAY} + 1)", f"SUBMIT({PAY})", spec=spec)
    assert (run["payload"], '{"pay": 99}' in task.feedback[0]) == ({"answer": 99}, True)


def test_small_integers_arrive_with_room_for_arithmetic(queries, tmp_path):
    queries.run("SELECT 100000::INTEGER AS n, 100::TINYINT AS m", {}, Stop(), tmp_path / "rows")
    frame = frame_of({"file": "rows"}, tmp_path)
    assert (frame * frame).values.tolist() == [[10**10, 10**4]]
