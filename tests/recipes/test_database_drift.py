"""What a script relies on in a database."""

import sqlite3
from contextlib import closing

import pandas as pd

from rlmd_confined.names import BINDING
from rlmd_confined.sql.databases.statement import spelled
from rlmd_confined.tasks.reliance import compare, record


class Shop:
    """Lists its table as a `$database` does, and needs no worker."""

    def __init__(self, _, statuses):
        self._statuses = statuses

    def list_sources(self):
        return [{"name": spelled("Order", "sqlite"), "kind": "table"}]

    def query(self, sql):
        with closing(sqlite3.connect(":memory:")) as database:
            pd.DataFrame({"status": self._statuses * 3}).to_sql("Order", database)
            return pd.read_sql(sql, database)


def test_drift_is_found_in_a_table_whose_name_needs_quotes(monkeypatch):
    def shop(*statuses):
        binding = {"class": "Shop", "input": "shop", "arguments": {"statuses": statuses}}
        return {"shop": {BINDING: binding}}

    monkeypatch.setattr("rlmd_confined.names.bindings.resolve_name", lambda _: Shop)
    script = "SUBMIT(len(shop.query(\"SELECT * FROM [Order] WHERE status = 'paid'\")))"
    relied = record(script, shop("paid", "open"), {}, [])
    assert compare(script, shop("paid", "open"), {}, relied) == []
    assert "'PAID'" in " ".join(compare(script, shop("PAID", "open"), {}, relied))
