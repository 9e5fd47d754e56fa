"""A query's result as a DataFrame, with every value exact."""

import base64
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rlmd_confined.cell.host import CallError

_MICROSECONDS_IN_A_DAY = 86_400 * 10**6
_INFINITY = 2**63 - 1  # As DuckDB stores an infinite timestamp.


def frame_of(answer: str | dict[str, str], folder: Path) -> pd.DataFrame:
    """The answer holds a small result, or names the file of a larger one in `folder`."""
    source = base64.b64decode(answer) if isinstance(answer, str) else str(folder / answer["file"])
    with pa.ipc.open_stream(source) as reader:
        names, columns = reader.schema.names, reader.read_all().columns
    # Each column is let go once it is converted, so that the rows are never held twice.
    series = {number: _exact(columns.pop(0), name) for number, name in enumerate(names)}
    return pd.DataFrame(series, copy=False).set_axis(names, axis="columns")


def _exact(column: pa.ChunkedArray, name: str) -> pd.Series:
    try:
        for chunk in column.chunks:
            _require_ordinary_times(chunk)
        return _series(column)
    except (ValueError, OverflowError) as error:
        advice = "Cast it to text, or leave the value out with NULLIF."
        raise CallError(f"{name} holds a value that Python lacks ({error}). {advice}") from None


def _require_ordinary_times(values: pa.Array) -> None:
    """Arrow would turn 24:00 into 00:00 within a list, and infinity into a far year."""
    kind = values.type
    if pa.types.is_struct(kind):
        for field in values.flatten():
            _require_ordinary_times(field)
    elif pa.types.is_map(kind) or pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        _require_ordinary_times(values.values)
    elif kind == pa.time64("us") and _holds(values, _MICROSECONDS_IN_A_DAY):
        raise ValueError("the time 24:00")
    elif pa.types.is_timestamp(kind) and _holds(values, _INFINITY, -_INFINITY):
        raise ValueError("an infinite timestamp")


def _holds(times: pa.Array, *ends: int) -> bool:
    return any(end in ends for end in pc.min_max(times.view(pa.int64())).as_py().values())


def _series(column: pa.ChunkedArray) -> pd.Series:
    """By default, one null turns whole numbers into floats, also inside lists and structs."""
    if pa.types.is_nested(column.type):
        try:
            return pd.Series(column.to_pylist(maps_as_pydicts="strict"), dtype=object)
        except TypeError:  # A map whose keys are lists or structs stays a list of pairs.
            return pd.Series(column.to_pylist(), dtype=object)
    if pa.types.is_integer(column.type) and column.type.bit_width < 64:
        column = column.cast(pa.int64())  # In pandas, `price * quantity` would silently overflow.
    if column.null_count and pa.types.is_integer(column.type):
        nullable = pd.UInt64Dtype() if pa.types.is_uint64(column.type) else pd.Int64Dtype()
        return column.to_pandas(types_mapper=lambda _: nullable)
    if column.null_count and pa.types.is_boolean(column.type):
        return column.to_pandas(types_mapper=lambda _: pd.BooleanDtype())
    return column.to_pandas().copy()  # Arrow's own memory cannot be written to.
