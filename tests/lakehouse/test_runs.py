import os
import re
import shutil
from functools import partial
from types import SimpleNamespace

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from harness.model import cell
from rlmd.admission.roots import Roots
from rlmd.admission.skills import installed_skills
from rlmd.contract.locations import Location
from rlmd.contract.sources import TableSource
from rlmd.errors import HostError
from rlmd.settings import Settings
from rlmd_worker.engine.ports import Stop
from rlmd_worker.sources.connections import SourceContext
from rlmd_worker.sources.lakehouse.catalog import Entry
from rlmd_worker.sources.lakehouse.versions import Versions
from rlmd_worker.sources.pins import Pins
from rlmd_worker.sources.storage import Storage

NAMES = "[source['name'] for source in lake.list_sources()]"
COUNT = "int(lake.query('SELECT count(*) FROM {}').iloc[0, 0])"
FILES = ["Files/Q1 plans/é 100%.txt", "Files/targets.csv"]


def test_the_skills_examples_run_and_the_sources_are_listed(ask, lake):
    examples = re.findall(
        r"```python\n(.*?)```", installed_skills(Settings())["delta_lakehouse"].text, re.S
    )
    run, task = ask(lake, "".join(examples) + "SUBMIT(answer=totals.merge(targets))")
    assert run["payload"]["answer"] == [
        {"region": "NA", "revenue": 17, "orders": 2, "target": 15},
        {"region": "EU", "revenue": 5, "orders": 1, "target": 9},
    ]
    prompt = task.requests[0].text
    assert "dbo.orders (partitioned by year): customer_id BIGINT, amount BIGINT" in prompt
    assert "only `.query(sql)` reads them" in prompt
    kinds = [source["type"] for source in run["sources"]]
    assert sorted(kinds) == ["delta_table"] * 3 + ["file", "query", "query"]


def test_values_keep_their_types(answer, lake):
    sql = "SELECT 1.10 d, n, [n] l, {'a': n} s, MAP {1: 2} m, 1 d"
    sql += f" FROM (VALUES ({2**53 + 1}), (NULL)) v(n)"
    shown = answer(lake, f"repr(lake.query({sql!r}).values.tolist()[0])")
    assert shown == "[Decimal('1.10'), {0}, [{0}], {{'a': {0}}}, {{1: 2}}, 1]".format(2**53 + 1)


@pytest.mark.parametrize(
    ("path", "handle", "names"),
    [
        ("", {}, ["dbo.customers", "dbo.orders", "hr.salaries", *FILES]),
        ("", {"tables": ["Orders", "hr"]}, ["dbo.orders", "hr.salaries"]),
        ("", {"tables": "dbo.c*", "files": "*.csv"}, ["dbo.customers", FILES[1]]),
        ("", {"tables": "Tables/hr", "files": "Files/Q1 plans"}, ["hr.salaries", FILES[0]]),
        ("Tables/dbo", {}, ["dbo.customers", "dbo.orders"]),
        ("Tables/dbo/orders", {}, ["dbo.orders"]),
        ("Files", {}, ["Q1 plans/é 100%.txt", "targets.csv"]),
        ("Files/targets.csv", {}, ["targets.csv"]),
    ],
)
def test_a_lakehouse_can_be_narrowed(answer, lake, path, handle, names):
    assert answer(lake / path, NAMES, **handle) == names


def test_a_wrong_name_fails_before_any_model_call(ask, lake):
    run, task = ask(lake, "SUBMIT(1)", tables=["dbo.ordrs"])
    assert (run["error"]["code"], task.requests) == ("input_unavailable", [])
    assert "Did you mean orders?" in run["error"]["message"]


def test_what_is_not_listed_cannot_be_read(answer, lake):
    calls = """[
        refusal(lake.query, 'FROM hr.salaries'),
        refusal(lake.query, 'FROM s', {'s': '../hr/salaries'}),
        refusal(lake.query, 'FROM dbo.customers', {'o': 'orders'}),
        refusal(lake.fetch, 'Files/targets.csv'),
        refusal(lake.query, 'FROM ordrs')]"""
    told = answer(lake, calls, tables="dbo")
    expected = ["no table", "no table", "not one of", "no file", "Did you mean dbo.orders?"]
    assert all(part in message for part, message in zip(expected, told, strict=True)), told


def test_links_and_catalogs_stay_inside_the_roots(
    ask, answer, lake, lake_root, build_lake, tmp_path
):
    outside = build_lake(tmp_path)
    (lake / "Tables/dbo/theirs").symlink_to(outside / "Tables/hr/salaries")
    (lake / "Files/theirs.csv").symlink_to(outside / "Files/targets.csv")
    (lake / "Files/settings.toml").symlink_to(lake_root / "rlmd.toml")
    (lake / "Files/loop").symlink_to(lake)
    assert answer(lake, NAMES) == ["dbo.customers", "dbo.orders", "hr.salaries", *FILES]
    remote = "abfss://lakes@harness.dfs.core.windows.net/theirs"
    for path in (outside / "Tables/hr/salaries", "Tables/dbo/theirs", "../data", remote):
        run, task = ask(lake, "SUBMIT(1)", catalog=[{"name": "t", "path": str(path)}])
        assert (run["error"]["code"], task.requests) == ("input_unavailable", [])


def test_a_supplied_catalog_names_and_describes(answer, lake):
    catalog = [
        {"name": "t1", "path": "Tables/hr/salaries", "description": "Monthly wages"},
        {"name": "goals", "path": str(lake / "Files/targets.csv"), "kind": "file"},
    ]
    calls = (
        f"[lake.find_sources('wage')[0]['columns'], {COUNT.format('t1')}, lake.fetch('goals').name]"
    )
    assert answer(lake, calls, catalog=catalog) == [{"pay": "BIGINT"}, 1, "targets.csv"]


def test_a_run_sees_one_version_on_any_worker_and_so_do_its_validators(ask, lake, lake_service):
    # Too many tables for the preview, so `late` is first touched by two threads of a cell.
    for number in range(16):
        shutil.copytree(lake / "Tables/hr/salaries", lake / f"Tables/hr/copy_{number}")
    shutil.copytree(lake / "Tables/hr/salaries", lake / "Tables/zz/late")
    count, killed = COUNT.format("late"), []

    def append_and_kill_the_worker(request):
        write_deltalake(lake / "Tables/zz/late", pa.table({"pay": [1]}), mode="append")
        if not killed:
            killed.append(True)
            lake_service.restart_worker()
        return cell(f"SUBMIT(answer=[*first, {count}, file.read_text()])")

    first = (
        "from concurrent.futures import ThreadPoolExecutor\n"
        f"first = list(ThreadPoolExecutor().map(lambda _: {count}, 'ab'))\n"
        "file = lake.fetch('é 100%.txt')"
    )
    validator = f"def validate(payload, inputs):\n lake = inputs['lake']\n assert {count} == 1"
    spec = {"validators": [{"code": validator}]}
    run, task = ask(lake, first, append_and_kill_the_worker, spec=spec)
    assert "late:" not in task.requests[0].text
    assert run["payload"] == {"answer": [1, 1, 1, "plan"]}, run
    assert len(lake_service.callers[0].trajectory(run["id"], "run.started")) == 2
    assert [s["version"] for s in run["sources"] if s.get("name") == "zz.late"] == [0]


@pytest.mark.parametrize("is_resumed", [False, True])
def test_a_table_that_is_made_again_is_not_taken_for_the_first(ask, lake, lake_service, is_resumed):
    table, remade = lake / "Tables/hr/salaries", []
    first_id = DeltaTable(table).metadata().id

    def make_it_again(request):
        if not remade:
            remade.append(shutil.rmtree(table))
            write_deltalake(table, pa.table({"pay": [1]}))
            if is_resumed:
                lake_service.restart_worker()
        again = "refusal(lake.query, 'FROM salaries'), lake.find_sources('salaries')[0]['error']"
        return cell(f"SUBMIT(answer=[first, {again}])")

    run, _ = ask(lake, "first = int(lake.query('FROM salaries').pay[0])", make_it_again)
    first, *told = run["payload"]["answer"]
    assert (first, ["dropped and made again" in each for each in told]) == (99, [True, True])
    pins = [(s["version"], s["table_id"]) for s in run["sources"] if s.get("name") == "hr.salaries"]
    assert pins == [(0, first_id)]


def test_a_version_logged_without_an_id_holds_and_gains_one(queries, lake):
    table, settings = lake / "Tables/hr/salaries", Settings(roots=[str(lake)])
    write_deltalake(table, pa.table({"pay": [1]}), mode="append")
    logged = [TableSource(input="lake", name="t", reference=str(table), version=0)]
    context = SimpleNamespace(
        input="lake",
        settings=settings,
        storage=Storage(Roots(settings, "default"), settings.tenants["default"]),
        pins=Pins(SimpleNamespace(earlier=[], sources=logged)),
        queries=queries,
    )
    context.delta_source = partial(SourceContext.delta_source, context)
    entry = Entry("t", "table", Location.of_path(table))
    source, record = Versions(context).pin(entry, Stop())
    assert queries.run("FROM t", {"t": source}, Stop()).first_rows == [[99]]

    context.pins = Pins(SimpleNamespace(earlier=[], sources=[*logged, record]))
    shutil.rmtree(table)
    write_deltalake(table, pa.table({"pay": [2]}))
    source, _ = Versions(context).pin(entry, Stop())
    with pytest.raises(HostError, match="dropped and made again"):
        queries.run("FROM t", {"t": source}, Stop())


def test_a_fetched_file_is_pinned_and_read_only(ask, api, lake):
    def change_it(request):
        (lake / "Files/targets.csv").write_text("changed")
        return cell("SUBMIT(lake.fetch('targets.csv').read_text()[:6])")

    run, task = ask(lake, "lake.fetch('targets.csv').write_text('mine')", change_it)
    assert "PermissionError" in task.feedback[0]
    assert (run["payload"], run["artifacts"]) == ({"answer": "region"}, [])
    replay = api.result(api.post(f"/runs/{run['id']}/replay").json()["id"])
    assert replay["error"]["code"] == "input_changed"


def test_the_preview_of_a_thousand_tables_is_short_and_to_the_point(ask, api, lake):
    wide = {f"measure_{n}": [n] for n in range(200)} | {"RefundAmount": [1.5]}
    write_deltalake(lake / "Tables/zz/FactProductReturns", pa.table(wide))
    for number in range(996):
        target = lake / f"Tables/dbo/product_stage_{number}"
        shutil.copytree(lake / "Tables/hr/salaries", target, copy_function=os.link)
    spec = {"task": "What is the total refund for returned products, in the returns facts?"}
    run, _ = ask(lake, "SUBMIT(1)", spec=spec)
    prompt = api.trajectory(run["id"], "run.prepared")[0]["prompt"]
    assert len(prompt) < 4800
    assert re.search(r"tables: 1,000.*\n +zz.FactProductReturns: RefundAmount DOUBLE", prompt)
    assert "Files/targets.csv" in prompt
