"""The fork server of Delta writes. A child rehearses one write, or commits it."""

import json
import socket
from bisect import bisect_left
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import (
    CommitProperties,
    DeltaTable,
    PostCommitHookProperties,
    Transaction,
    write_deltalake,
)
from deltalake.exceptions import DeltaError, TableNotFoundError

from . import Refused
from .fitting import (
    fitted,
    new_schema,
    require_finite,
    require_partition_values,
    require_same_columns,
)
from .paths import open_table
from .requests import serve_requests
from .results import BATCH_ROWS
from .tables import reason


def serve(control: socket.socket) -> None:
    serve_requests(control, _answer, links=True)  # deltalake commits to a folder by a hard link.


def _answer(request: dict[str, Any]) -> int:
    try:
        rows, table = pq.ParquetFile(request["rows"]), _existing(request["table"])
        if request["do"] == "rehearse":
            return _rehearse(rows, table, request["mode"])
        return _commit(rows, table, request)
    except Refused:
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        raise Refused(reason(error)) from None


def _existing(source: dict[str, Any] | None) -> DeltaTable | None:
    try:
        return open_table(source["uri"], None, source["options"]) if source else None
    except TableNotFoundError:
        return None


def _rehearse(rows: pq.ParquetFile, table: DeltaTable | None, mode: str) -> int:
    """On an empty twin of the table, so that deltalake applies its constraints and features."""
    twin = Path("twin").absolute()
    if table:
        _make_twin(table, twin)
    write_deltalake(
        twin, _reader(rows, table), mode="overwrite" if mode == "overwrite" else "append"
    )
    return int(rows.metadata.num_rows)


def _make_twin(table: DeltaTable, folder: Path) -> None:
    needs, facts = table.protocol(), table.metadata()
    protocol = {
        "minReaderVersion": needs.min_reader_version,
        "minWriterVersion": needs.min_writer_version,
        "readerFeatures": needs.reader_features,
        "writerFeatures": needs.writer_features,
    }
    metadata = {
        "id": facts.id,
        "format": {"provider": "parquet", "options": {}},
        "schemaString": table.schema().to_json(),
        "partitionColumns": facts.partition_columns,
        "configuration": facts.configuration,
    }
    (log := folder / "_delta_log").mkdir(parents=True)
    actions = [{"protocol": protocol}, {"metaData": metadata}]
    (log / f"{0:020}.json").write_text("\n".join(map(json.dumps, actions)))


def _commit(rows: pq.ParquetFile, table: DeltaTable | None, request: dict[str, Any]) -> int:
    """The run's id is the application's, so the table itself knows whether it has the rows."""
    source, mode, run_id = request["table"], request["mode"], request["run_id"]
    if table and table.transaction_version(run_id) is not None:
        return _version_of(run_id, source, table.version())
    now = (table.version(), table.metadata().id) if table else (None, None)
    if mode != "append" and now != (source["version"], source["table_id"]):
        raise Refused("Someone else has written to it since this run looked, so it is unchanged.")
    commit = CommitProperties(
        {"userMetadata": f"rlmd {run_id}"},
        # Only an append may go on after another writer's commit.
        max_commit_retries=None if table and mode == "append" else 0,
        app_transactions=[Transaction(run_id, 1)],
    )
    write_deltalake(
        table or source["uri"],
        _reader(rows, table),
        mode=mode if table else "error",
        storage_options=source["options"],
        commit_properties=commit,
        post_commithook_properties=PostCommitHookProperties(cleanup_expired_logs=False),
    )
    return table.version() if table else 0


def _version_of(run_id: str, source: dict[str, Any], latest: int) -> int:
    """Not from `history`, which misnumbers its commits when another is made meanwhile."""

    @cache
    def has_the_rows(version: int) -> bool | None:
        """None if the version cannot be read, as when it has been cleaned out of the log."""
        with suppress(DeltaError):
            table = open_table(source["uri"], version, source["options"])
            return table.transaction_version(run_id) is not None
        return None

    first = bisect_left(range(latest), True, key=lambda version: bool(has_the_rows(version)))
    if first and has_the_rows(first - 1) is None:
        raise Refused("It has this run's rows, but its log no longer says since which version.")
    return first


def _reader(rows: pq.ParquetFile, table: DeltaTable | None) -> pa.RecordBatchReader:
    schema = pa.schema(table.schema().to_arrow()) if table else new_schema(rows.schema_arrow)
    require_same_columns(rows.schema_arrow, schema)
    # First, since deltalake would garble a refusal from inside a stream.
    for batch in rows.iter_batches(BATCH_ROWS):
        checked = fitted(batch, schema)
        if table:
            require_partition_values(checked, table.metadata().partition_columns)
        else:
            require_finite(checked)
    batches = (fitted(batch, schema) for batch in rows.iter_batches(BATCH_ROWS))
    return pa.RecordBatchReader.from_batches(schema, batches)
