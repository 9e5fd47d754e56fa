"""Databases share the lakehouses' query processes, and so their service."""

import json
import sqlite3
import threading
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from urllib.parse import quote

import pandas as pd
import pytest

from harness.model import cell
from harness.postgres import PASSWORD
from harness.service import wait_for
from harness.sql_server import COMMIT
from rlmd.contract.databases import DatabaseAddress
from rlmd.errors import HostError, RunReleased, SetupError
from rlmd.settings import QuerySettings, Settings, load_settings
from rlmd_confined.cell.host import CallError
from rlmd_confined.names.frames import frame_of
from rlmd_worker.engine.ports import Stop
from rlmd_worker.processes.queries import DatabaseColumn, DatabaseTable, Queries
from rlmd_worker.sources.database.preview import preview

SHOP = {"shop": {"$database": "shop"}}
REVENUE = "shop.query('SELECT sum(amount) AS revenue FROM orders').revenue[0]"
RUNNING = (
    "SELECT pid FROM pg_stat_activity WHERE application_name = 'rlmd' AND wait_event = 'PgSleep'"
)


@pytest.fixture(scope="module", autouse=True)
def shop(postgres):
    postgres.execute(
        """
        CREATE TABLE customers (id int PRIMARY KEY, "Region" text);
        CREATE TABLE orders (id int PRIMARY KEY, customer_id int REFERENCES customers,
            amount numeric(10, 2), ends date DEFAULT 'infinity');
        COMMENT ON TABLE orders IS 'One row for each sale';
        COMMENT ON COLUMN orders.amount IS 'Net of tax';
        INSERT INTO customers VALUES (1, 'NA'), (2, 'EU');
        INSERT INTO orders VALUES (1, 1, 10.10), (2, 2, 0.20), (3, NULL, NULL);
        CREATE SCHEMA hr; CREATE TABLE hr."Staff" (pay int); CREATE DOMAIN cash AS money;
        CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM orders RETURNING 1' LANGUAGE sql
        """
    )


@pytest.fixture
def read(queries, postgres, tmp_path):
    def run(sql, url=postgres.url, stop=None, queries=queries):
        address = DatabaseAddress.of_url(url)
        catalog = queries.catalog(address, Stop())
        queries.run_in_database(address, sql, catalog, stop or Stop(), tmp_path / "rows")
        return frame_of({"file": "rows"}, tmp_path)

    return run


def test_a_run_is_previewed_checked_explained_and_made_a_recipe(solve, api, lake_service):
    staff = 'SELECT * FROM hr."Staff"'
    python = f"def validate(payload, inputs):\n assert inputs['shop'].query({staff!r}).empty"
    sql = "SELECT answer FROM payload WHERE answer <> (SELECT sum(amount) FROM shop.public.orders)"
    look = "print(shop.find_sources('tax'), shop.list_sources())\n"
    run, task = solve(
        f"{look}SUBMIT({REVENUE} + 1)",
        f"SUBMIT({REVENUE})",
        inputs=SHOP,
        outputs={"answer": "float"},
        validators=[{"code": python}, {"type": "sql", "query": sql}],
    )
    assert run["payload"] == {"answer": 10.3}, (run["error"], task.feedback)
    assert "a PostgreSQL database (tables: 3)" in task.requests[0].text
    assert (
        "orders (One row for each sale): id integer PRIMARY KEY, customer_id integer "
        "-> customers.id, amount numeric(10,2) (Net of tax), ends date"
    ) in task.requests[0].text
    for told in ('{"answer": 11.3}', "'primary_key': ['id']", "'name': 'hr.\"Staff\"'"):
        assert told in task.feedback[0]
    assert run["explanation"]["lineage"]["answer"]["columns"] == ["orders.amount"]
    assert {s["name"] for s in run["sources"] if "database" in s} == {"orders", 'hr."Staff"'}
    assert "table of the database shop" in api.get(f"/runs/{run['id']}/inspect").text
    location = api.post("/recipes", json={"run_id": run["id"]}).headers["location"]
    recipe = wait_for(lambda: (r := api.get(location).json())["status"] != "building" and r)
    again = api.run({"recipe": recipe["id"], "inputs": SHOP})
    assert (again["payload"], again["usage"]["model_calls"]) == (run["payload"], 0), recipe


def test_a_resume_and_a_replay_see_the_logged_rows(solve, api, postgres, lake_service):
    postgres.execute("CREATE TABLE draws AS SELECT random() AS n FROM generate_series(1, 5000)")
    killed = []

    def drop_it_and_kill_the_worker(request):
        if not killed:
            killed.append(postgres.execute("DROP TABLE draws"))
            lake_service.restart_worker()
        return cell("SUBMIT(len(rows))")

    run, _ = solve(
        "rows = shop.query('SELECT n FROM draws')", drop_it_and_kill_the_worker, inputs=SHOP
    )
    replay = api.result(api.post(f"/runs/{run['id']}/replay").json()["id"])
    assert (run["payload"], replay["payload"]) == ({"answer": 5000}, {"answer": 5000})


def test_a_request_can_only_name_a_database(api, postgres):
    listed = api.get("/sources").json()["items"]
    assert "shop" in [each["reference"] for each in listed if each["kind"] == "database"]
    for handle in ({"$database": postgres.url}, {"$database": "shop", "url": postgres.url}):
        response = api.post("/runs", json={"task": "x", "inputs": {"db": handle}})
        assert (response.status_code, "harness" in response.text) == (422, False)


def test_a_refused_password_fails_the_run_and_is_shown_nowhere(solve, api, lake_service):
    run, task = solve("SUBMIT(1)", inputs={"db": {"$database": "locked"}})
    assert (run["error"]["code"], task.requests) == ("input_unavailable", [])
    assert "password authentication failed" in run["error"]["message"]
    written = json.dumps(api.trajectory(run["id"])) + lake_service.workers[0].log.read_text()
    assert not [each for each in ("swordfish", PASSWORD, quote(PASSWORD, "")) if each in written]


@pytest.mark.parametrize(
    "url",
    [
        "mysql://u:swordfish@127.0.0.1/d",
        "postgresql://u:swordfish/x@127.0.0.1/d",
        "postgresql://u:12#swordfish@127.0.0.1/d",
        "mssql://127.0.0.1/swordfish?Authentication=ActiveDirectoryDefault",
    ],
)
def test_a_bad_address_is_refused_at_start_without_being_repeated(url):
    with pytest.raises(SetupError, match=r"databases\.shop\.url") as refusal:
        load_settings(tenants={"default": {"databases": {"shop": {"url": url}}}})
    assert "swordfish" not in str(refusal.value)


def test_postgresql_values_arrive_exactly(read):
    expected = {
        "12345678901234567890.123456789012345678901": Decimal(
            "12345678901234567890.123456789012345678901"
        ),
        "-0.10::numeric(5, 2)": Decimal("-0.10"),
        "12.34::cash": Decimal("12.34"),
        "9007199254740993": 2**53 + 1,
        "'2025-03-30 02:30+02'::timestamptz": datetime(2025, 3, 30, 0, 30, tzinfo=UTC),
        "'2025-03-30 23:30+00'::timestamptz::date": date(2025, 3, 30),
        "'9999-12-31 02:30'::timestamp": datetime(9999, 12, 31, 2, 30),
        "''": "",
        "true": True,
        "'127.0.0.1'::inet": "127.0.0.1/32",
        "ARRAY[1.5, NULL]": [Decimal("1.5"), None],
    }
    nulls = ", ".join(["NULL"] * len(expected))
    frame = read(f"SELECT {', '.join(expected)} UNION ALL SELECT {nulls}; -- both")
    assert frame.astype(object).values.tolist()[0] == list(expected.values())
    assert frame.iloc[1].isna().all()


def test_a_late_decimal_keeps_its_digits_and_the_rows_their_order(read):
    frame = read(
        "SELECT CASE i WHEN 1 THEN 0.125 ELSE i END AS n, repeat('x', 300) AS wide "
        "FROM generate_series(1, 30000) AS i ORDER BY i DESC"
    )
    assert frame.n.tolist() == [*range(30_000, 1, -1), Decimal("0.125")]
    assert read("SELECT id, amount FROM orders WHERE false").columns.tolist() == ["id", "amount"]


@pytest.mark.parametrize(
    ("sql", "told"),
    [
        ("SELECT wipe()", "read-only transaction"),
        ("SELECT ends FROM orders", "ends holds infinity"),
        ("SELECT timestamptz '-infinity' AS t", "t holds infinity"),
        ("SELECT date '0044-03-15 BC' AS d", "d holds .* a year outside"),
        ("SELECT time '24:00' AS closes", "closes holds .*24:00.* Cast it to text"),
        ("SELECT ARRAY[time '24:00'] AS closes", "closes holds .*24:00"),
        ("SELECT interval '3000000 hours' AS i", "(?i)interval"),
        ("SELECT 'NaN'::numeric AS n", "n holds NaN"),
        ("SELECT ARRAY[1], ARRAY[[1, 2], [3, 4]]", "several dimensions"),
        ("SELECT region FROM customers", 'column "region" does not exist'),
    ],
)
def test_what_the_server_refuses_or_cannot_give_is_explained(read, postgres, sql, told):
    with pytest.raises((HostError, CallError), match=told):
        read(sql)
    assert postgres.rows("SELECT count(*) FROM orders") == [(3,)]


def test_the_server_drops_a_query_that_is_cancelled_or_too_slow(read, postgres, tmp_path):
    def cancel():
        wait_for(lambda: postgres.rows(RUNNING))
        stop.set(RunReleased("Cancelled."))

    stop = Stop()
    threading.Thread(target=cancel).start()
    with pytest.raises(RunReleased):
        read("SELECT pg_sleep(600)", stop=stop)
    wait_for(lambda: not postgres.rows(RUNNING), 40)
    impatient = Queries(Settings(queries=QuerySettings(timeout_s=0.3)), tmp_path)
    with closing(impatient), pytest.raises(HostError, match=r"more than 0\.3 s"):
        read("SELECT pg_sleep(600)", queries=impatient)


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_sqlite_is_read_while_open_or_closed_and_never_changed(read, tmp_path, journal):
    (path := tmp_path / "my data/é?.db").parent.mkdir()
    url, sql = f"sqlite:///{quote(str(path))}", 'SELECT * FROM "Order"'
    with closing(sqlite3.connect(path)) as writer:
        writer.executescript(
            f"""PRAGMA journal_mode = {journal}; CREATE VIEW broken AS SELECT * FROM gone;
            CREATE TABLE "order" (big, late, mixed);
            WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9000)
            INSERT INTO "order" SELECT {2**53 + 1}, i, i FROM n;
            INSERT INTO "order" VALUES (NULL, 0.5, 'n/a')"""
        )
        while_open = read(sql, url)
    before = path.read_bytes()
    pd.testing.assert_frame_equal(frame := read(sql, url), while_open)
    assert (frame.big[0], frame.late[9000], frame.mixed[0]) == (2**53 + 1, 0.5, "1")
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)
    with pytest.raises(HostError, match="cannot be reached: No such file"):
        read(sql, f"{url}.missing")


def test_a_number_among_sqlites_text_is_spelled_alike_in_every_row(read, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "mixed.db")) as writer, writer:
        writer.execute("CREATE TABLE t (code)")
        codes = [12345678901, 2.0, 0.5] * 3000 + ["n/a"]
        writer.executemany("INSERT INTO t VALUES (?)", zip(codes))
    found = read("SELECT code FROM t", f"sqlite:///{path}").code
    assert set(found) == {"12345678901", "2", "0.5", "n/a"}


def test_sql_servers_driver_signs_in_with_a_token_and_never_commits(solve, sql_server, identity):
    paid = datetime(2025, 1, 1, 2, 30, tzinfo=timezone(timedelta(hours=9)))
    catalog = ["dbo", "Sales", 1, "", "Amount", "decimal(38,2)", "Net", 0, ""]
    sql_server.results["sys.objects"] = [dict(zip("abcdefghi", catalog, strict=True))]
    row = {"amount": Decimal("-0.10"), "paid": paid, "n": 2**53 + 1}
    sql_server.results["FROM sales"] = [row, dict.fromkeys(row)]
    query = "db.query('SELECT TOP 2 * /* all */ FROM sales;')"
    run, task = solve(
        f"SUBMIT({query}.astype(str).values[0].tolist())", inputs={"db": {"$database": "warehouse"}}
    )
    assert run["payload"] == {"answer": ["-0.10", "2024-12-31 17:30:00+00:00", str(2**53 + 1)]}, run
    assert "Sales: Amount decimal(38,2) (Net)" in task.requests[0].text
    assert identity.issued[sql_server.logins[-1]["token"]][0] == "https://database.windows.net"
    assert "SELECT TOP 2 * FROM sales" in sql_server.batches
    assert COMMIT not in sql_server.transactions


def test_sql_servers_certificate_is_checked_and_a_password_stays_text(
    queries, sql_server, monkeypatch
):
    password = "a};Server={b"
    url = f"mssql://me:{quote(password)}@127.0.0.1:{sql_server.port}/Books"
    with pytest.raises(HostError, match="certificate verify failed"):
        queries.catalog(address := DatabaseAddress.of_url(url), Stop())
    monkeypatch.setenv("SSL_CERT_FILE", str(sql_server.certificate))
    trusting = replace(address, options={"HostnameInCertificate": "harness"})
    sql_server.results.setdefault("sys.objects", [dict.fromkeys("abcdefghi", "x")])
    queries.catalog(trusting, Stop())
    assert sql_server.logins[-1] == {
        "user": "me",
        "password": password,
        "database": "Books",
        "token": "",
    }


def test_the_preview_of_a_thousand_tables_is_short_and_to_the_point():
    def table(name, *columns):
        described = [DatabaseColumn(each, each, "int", "", False, None) for each in columns]
        return DatabaseTable(name, ["public", name], True, "", described)

    tables = [table(f"stage_{number}", "id", "loaded_at") for number in range(999)]
    tables.append(table("t_4711", *(f"measure_{number}" for number in range(300)), "refund_amount"))
    text, _ = preview("sqlite", tables, "What is the total refund?")
    assert (len(text) < 4100, text.splitlines()[1][:26]) == (True, "t_4711: refund_amount int,")
