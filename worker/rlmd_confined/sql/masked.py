"""A table whose masked columns are replaced before DuckDB gets them, so no statement sees one."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from rlmd_formats.masking import Masker
from rlmd_formats.masking.columns import actions_for, masked_batch, masked_schema

from . import Refused
from .pushdown import Needs
from .tables import Delta, open_source

# A reader's own message may name a partition's folder, or quote a value.
_UNREADABLE = "Its rows cannot be read, and the reason is withheld as it has masked columns."


class Masked:
    """Scans as its table does. Filters on masked columns are left to DuckDB."""

    def __init__(self, source: dict[str, Any]) -> None:
        self._masker = Masker(**source["mask"])
        try:
            self._table = open_source(source)
        except BaseException:
            raise Refused(_UNREADABLE) from None
        self._actions = actions_for(self._table.schema, self._masker)
        self.schema = masked_schema(self._table.schema, self._actions)
        known = self._table.types if isinstance(self._table, Delta) else {}
        self.types = {name: kind for name, kind in known.items() if name not in self._actions}

    def scan(self, needs: Needs) -> Any:
        try:
            reader = pa.RecordBatchReader.from_stream(self._table.scan(needs))
        except BaseException:
            raise Refused(_UNREADABLE) from None
        schema = masked_schema(reader.schema, self._actions)
        return pa.RecordBatchReader.from_batches(schema, self._batches(reader))

    def _batches(self, reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        try:
            for batch in reader:
                yield masked_batch(batch, self._actions, self._masker)
        except Exception:
            raise Refused(_UNREADABLE) from None
