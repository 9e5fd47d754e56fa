"""Delta tables and Parquet files, as Arrow streams that DuckDB can read any number of times."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from . import Refused
from .paths import open_table, require_own_files
from .pushdown import Needs

_STORED_NAME = "delta.columnMapping.physicalName"
_FACTS = ("partition", "deletion_vector")


class Delta:
    """One version of a Delta table, opened for scanning."""

    def __init__(self, source: dict[str, Any], *, with_files: bool = True) -> None:
        uri, version, options = source["uri"], source["version"], source["options"]
        try:
            self._table = open_table(uri, version, options)
        except DeltaError:
            if source["table_id"]:  # A table that was made again may not have reached the version.
                _require_id(open_table(uri, None, options), source["table_id"])
            raise
        _require_id(self._table, source["table_id"])
        self.version, self.id = self._table.version(), self._table.metadata().id
        if version not in (None, self.version):
            raise Refused(f"Its version {version} no longer exists.")
        self.schema = pa.schema(self._table.schema().to_arrow())
        fields, metadata = self._table.schema().fields, self._table.metadata()
        self.uri, self.partitions = uri, metadata.partition_columns
        self.types = {field.name: str(field.type.type) for field in fields}
        self.column_mapping = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
        self.stored_names = {
            field.name: field.name
            if self.column_mapping == "none"
            else field.metadata.get(_STORED_NAME, field.name)
            for field in fields
        }
        if with_files:
            self._files = pa.table(self._table.get_add_actions())
            require_own_files(self._files)

    def files(self, predicate: str | None) -> dict[str, dict[str, Any]]:
        """A local table's, by path, unless their partition or statistics rule the predicate out."""
        facts = [name for name in ("path", *_FACTS) if name in self._files.schema.names]
        by_path = {
            f"{self.uri}/{unquote(file['path'])}": dict.fromkeys(_FACTS) | file
            for file in self._files.select(facts).to_pylist()
        }
        kept = self._table.file_uris(file_pruning_predicate=predicate) if predicate else by_path
        # If deltalake spells a path otherwise, no file is skipped.
        return {path: by_path[path] for path in kept} if by_path.keys() >= set(kept) else by_path

    def scan(self, needs: Needs) -> Any:
        return self._table.scan(needs.columns, needs.predicate)


def _require_id(table: DeltaTable, table_id: str | None) -> None:
    if table_id not in (None, str(table.metadata().id)):
        raise Refused("It was dropped and made again after this run first read it.")


class LocalFile:
    """A Parquet file or an earlier query's result, opened for scanning."""

    def __init__(self, source: dict[str, Any]) -> None:
        self._path, self._is_parquet = source["uri"], source["format"] == "parquet"
        self.schema = self._open().schema

    def scan(self, needs: Needs) -> Any:
        if not self._is_parquet:
            return self._open()
        return self._open().scanner(columns=needs.columns, batch_readahead=1).to_reader()

    def _open(self) -> Any:
        if self._is_parquet:
            return pyarrow.dataset.dataset(self._path, format="parquet")
        return pa.ipc.open_stream(self._path)


def open_source(source: dict[str, Any]) -> Delta | LocalFile:
    return Delta(source) if source["format"] == "delta" else LocalFile(source)


class Scannable(Protocol):
    """A table that gives its rows as an Arrow stream."""

    def scan(self, needs: Needs) -> Any: ...


class Rescannable:
    """A scan can be read once, and a table that is used twice would come out empty."""

    def __init__(self, table: Scannable, needs: Needs) -> None:
        self._table, self._needs = table, needs
        self._unread = [table.scan(needs)]
        self._schema = pa.schema(self._unread[0].schema)

    def __arrow_c_schema__(self) -> Any:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        scan = self._unread.pop() if self._unread else self._table.scan(self._needs)
        return scan.__arrow_c_stream__()


def reason(error: BaseException) -> str:
    """deltalake's messages come in colour, over many lines."""
    return " ".join(re.sub(r"\x1b\[[0-9;]*m|↳", "", str(error)).split())[:600]


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:  # A panic in Rust is no Exception.
        raise Refused(f"The table {name} cannot be read: {reason(error)}") from None
