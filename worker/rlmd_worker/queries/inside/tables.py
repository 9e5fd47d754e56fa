"""Delta tables and Parquet files, as Arrow streams that DuckDB can read any number of times."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset
from deltalake import DeltaTable

from . import Refused
from .pushdown import Needs

_CODED_UUID_CHARACTERS = 20
# URL parsers drop some control codes, and may read a backslash as a slash.
_LEADS_OUT = re.compile(r"^(/|[a-z][a-z0-9+.-]*:)|(^|/)\.\.(/|$)|[\\\x00-\x1f]", re.IGNORECASE)


class Delta:
    def __init__(self, source: dict[str, Any], *, with_files: bool = True) -> None:
        self._table = DeltaTable(
            source["uri"], source["version"], source["options"], without_files=not with_files
        )
        self.version = self._table.version()
        if source["version"] not in (None, self.version):
            raise Refused(f"Its version {source['version']} no longer exists.")
        self.schema = pa.schema(self._table.schema().to_arrow())
        types = {field.name: str(field.type.type) for field in self._table.schema().fields}
        self.partitions = {name: types[name] for name in self._table.metadata().partition_columns}
        if with_files:
            self._require_own_files()

    def scan(self, needs: Needs) -> Any:
        return self._table.scan(needs.columns, needs.predicate)

    def _require_own_files(self) -> None:
        """A log can name any path or URL, which the tenant's credential might well open."""
        files = pa.table(self._table.get_add_actions())
        paths = files["path"].to_pylist()
        vectors = (
            files["deletion_vector"].to_pylist() if "deletion_vector" in files.schema.names else []
        )
        for vector in filter(None, vectors):
            if vector["storageType"] == "u":
                paths.append(vector["pathOrInlineDv"][:-_CODED_UUID_CHARACTERS])
            elif vector["storageType"] == "p":
                paths.append(vector["pathOrInlineDv"])
        if any(_leads_out(path) for path in paths):
            raise Refused("Its log names files outside its folder, as a shallow clone's does.")


def _leads_out(path: str) -> bool:
    """Each part is decoded by itself, as a partition's value may hold an encoded slash."""
    climbs = any(unquote(part) == ".." for part in path.split("/"))
    return climbs or bool(_LEADS_OUT.search(path.strip()))


class Parquet:
    def __init__(self, source: dict[str, Any]) -> None:
        self._file = pyarrow.dataset.dataset(source["uri"], format="parquet")
        self.schema = self._file.schema
        self.partitions: dict[str, str] = {}

    def scan(self, needs: Needs) -> Any:
        return self._file.scanner(columns=needs.columns, batch_readahead=1).to_reader()


class Rescannable:
    """A scan can be read once, and a table that is used twice would come out empty."""

    def __init__(self, table: Delta | Parquet, needs: Needs) -> None:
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
