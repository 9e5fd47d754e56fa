"""Parquet, whose types are its own, and whose metadata describes a large file."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .columns import as_booleans
from .header import distinct_names
from .numbers import EXACT_IN_A_FLOAT
from .reading import (
    AUTOMATIC,
    SAMPLE_BYTES,
    WHOLE_BYTES,
    Notes,
    Options,
    Reading,
    TableError,
    refuse_other_formats,
)

_WHOLE_CELLS = 1_000_000
_SAMPLED_ROWS = 2000


def read(path: Path, sample: bool, options: Options = AUTOMATIC) -> Reading:
    refuse_other_formats(path)
    if options != AUTOMATIC:
        raise TableError("Parquet stores its names and types, so it takes no reading options.")
    try:
        with pq.ParquetFile(
            path,
            buffer_size=SAMPLE_BYTES // 16,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # In nanoseconds, the year 9999 overflows.
        ) as file:
            about = file.metadata
            groups = [about.row_group(index) for index in range(about.num_row_groups)]
            sampled = (sample and about.num_rows > _SAMPLED_ROWS) and (
                about.num_rows * about.num_columns > _WHOLE_CELLS
                or sum(group.total_byte_size for group in groups) > WHOLE_BYTES
            )
            if sampled:
                table = pa.table(next(file.iter_batches(_SAMPLED_ROWS, use_threads=False)))
            else:
                table = file.read(use_threads=about.num_rows > _WHOLE_CELLS // 10)
    except MemoryError:  # Arrow's is an ArrowException too, but is no fault of the file.
        raise
    except (pa.ArrowException, OSError) as error:
        raise TableError(f"It is not a whole Parquet file: {error}") from None
    notes = Notes()
    statistics = _statistics(groups) if sampled else {}
    columns = {
        name: _convert(name, column, statistics.get(name), notes)
        for name, column in zip(
            distinct_names(table.column_names, notes), table.columns, strict=True
        )
    }
    frame = pd.DataFrame(columns)
    return Reading(frame, notes, sampled, about.num_rows, estimated=False, statistics=statistics)


def _statistics(groups: list[Any]) -> dict[str, tuple[int, Any, Any]]:
    found = {}
    for position in range(groups[0].num_columns):
        parts = [group.column(position).statistics for group in groups if group.num_rows]
        if all(part is not None and part.has_null_count for part in parts):
            ranged = [part for part in parts if part.num_values]
            known = ranged and all(part.has_min_max for part in ranged)
            found[groups[0].column(position).path_in_schema] = (
                sum(part.null_count for part in parts),
                min(part.min for part in ranged) if known else None,
                max(part.max for part in ranged) if known else None,
            )
    return found


def _convert(name: str, column: Any, whole: tuple[int, Any, Any] | None, notes: Notes) -> Any:
    kind = column.type
    nulls = whole[0] if whole else column.null_count
    if pa.types.is_boolean(kind):
        return pd.array(as_booleans(column), "boolean" if nulls else bool)
    if pa.types.is_decimal(kind) or (pa.types.is_integer(kind) and nulls):
        ends = whole[1:] if whole else pc.min_max(column).as_py().values()
        largest = max(abs(end or 0) for end in ends)
        if pa.types.is_integer(kind) and largest >= EXACT_IN_A_FLOAT:
            notes.about(name, "text, to keep every digit of its long numbers")
            return column.cast(pa.string()).to_pandas()
        if pa.types.is_integer(kind):
            column = column.cast(pa.float64())
        elif largest * 10**kind.scale < 10**15:
            # Through text, as the direct cast can miss the nearest float.
            column = column.cast(pa.string()).cast(pa.float64())
        else:
            notes.about(name, "Decimal objects, to keep every digit")
    elif pa.types.is_integer(kind) and kind.bit_width < 64:
        column = column.cast(pa.int64())  # In pandas, `price * quantity` would silently overflow.
    return column.to_pandas(date_as_object=False)
