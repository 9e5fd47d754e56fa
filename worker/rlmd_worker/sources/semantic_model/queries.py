"""Running DAX. Both of Power BI's routes can report a failure inside HTTP 200."""

from typing import Any

import pyarrow as pa

from rlmd.contract.sources import SemanticModelSource
from rlmd_worker.sources.semantic_model.client import SHRINK, Client, Refusal, error_text, read_json

ROW_CAP = 100_000
VALUE_CAP = 1_000_000

Rows = list[dict[str, Any]]


def execute(client: Client, model: SemanticModelSource, query: str) -> Rows:
    """The whole result, or an error."""
    body = {"queries": [{"query": query}], "serializerSettings": {"includeNulls": True}}
    reply = read_json(client.send("POST", f"{_path(model)}/executeQueries", json=body))
    results = reply.get("results") or []
    tables = [table for result in results for table in result.get("tables") or []]
    rows: Rows = (tables[0].get("rows") or []) if tables else []
    for part in (reply, *results, *tables):
        if part.get("error"):
            advice = f" Its partial result was dropped. {SHRINK}" if rows else ""
            raise Refusal(f"Power BI reported an error: {error_text(part['error'])}{advice}")
    if len(tables) != 1:
        raise Refusal(f"The query gave {len(tables)} tables. Write exactly one EVALUATE.")
    if len(rows) >= ROW_CAP or (len(rows) + 1) * max(map(len, rows), default=0) > VALUE_CAP:
        raise Refusal(
            f"The result reached Power BI's limit of {ROW_CAP:,} rows or {VALUE_CAP:,} values, "
            f"so it may have been cut. {SHRINK}"
        )
    return rows


def execute_arrow(client: Client, model: SemanticModelSource, query: str) -> Rows:
    """For the schema only: this route needs a capacity, and does not say when it cuts a result."""
    body = client.send("POST", f"{_path(model)}/executeDaxQueries", json={"query": query})
    streams, rows = pa.BufferReader(body), []
    try:
        while streams.tell() < len(body):
            table = pa.ipc.open_stream(streams).read_all()
            notes = table.schema.metadata or {}
            if notes.get(b"IsError", b"").lower() == b"true":
                fault = notes.get(b"FaultString", b"").decode(errors="replace")
                raise Refusal(f"Power BI reported an error: {fault[:1000]}")
            rows += table.to_pylist()
    except (pa.ArrowException, OSError):
        raise Refusal("Power BI's reply is incomplete, or is not Arrow.") from None
    return rows


def _path(model: SemanticModelSource) -> str:
    group = f"/groups/{model.workspace_id}" if model.workspace_id else ""
    return f"{group}/datasets/{model.id}"
