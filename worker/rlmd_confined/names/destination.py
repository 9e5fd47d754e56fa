"""A `$destination` input, as code sees it."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rlmd_confined.cell import host, open_files
from rlmd_confined.cell.convert import with_labels_as_columns


class Destination:
    """A place for files and tables that are published once the submission is accepted."""

    def __init__(self, name: str, staging: str) -> None:
        self._name = name
        self._staging = Path(staging).resolve()

    def __repr__(self) -> str:
        methods = "stage(name), publish(staged, overwrite=False), write_table(name, frame, mode)"
        return f"<destination {self._name}: {methods}>"

    def stage(self, name: str) -> Path:
        """A path to write the file to. `name` may include folders."""
        path = self._staging / name
        if path.resolve() != path or self._staging not in path.parents:
            raise ValueError(f"{name!r} must be a relative name without '..'.")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def publish(self, staged: str | os.PathLike[str], overwrite: bool = False) -> dict[str, Any]:
        """Have the file copied to the destination once the submission is accepted."""
        path = Path(staged).resolve()
        if self._staging not in path.parents:
            raise ValueError(f"Only a path from {self._name}.stage(name) can be published.")
        open_files.flush()
        if not path.is_file():
            raise FileNotFoundError(f"Write {path.name} before publishing it.")
        name, size = str(path.relative_to(self._staging)), path.stat().st_size
        answer = host.call(f"{self._name}.publish", name=name, size=size, overwrite=bool(overwrite))
        return {field: answer[field] for field in ("path", "name", "size")}

    def write_table(
        self, name: str, frame: Any, mode: str = "create", *, redo: bool = False
    ) -> dict[str, Any]:
        """Have the rows committed to a Delta table once the submission is accepted.

        A later call for the same table takes this one's place. An `append` must say so with `redo`.
        """
        rows = _as_arrow(frame)
        with tempfile.TemporaryDirectory() as folder:
            pq.write_table(rows, draft := Path(folder, "rows"), compression="zstd")
            size = draft.stat().st_size
            answer = host.call(
                f"{self._name}.write_table", name=name, size=size, mode=mode, redo=bool(redo)
            )
            shutil.copyfile(draft, self.stage(answer["staged"]))
        return {"path": answer["table"]["path"], "name": name, "rows": rows.num_rows}


def _as_arrow(frame: Any) -> pa.Table:
    if isinstance(frame, pd.Series):
        frame = frame.to_frame()
    if not isinstance(frame, pd.DataFrame):
        if not hasattr(frame, "__arrow_c_stream__"):
            raise TypeError("frame must be a pandas, Polars or Arrow table, or a DuckDB relation.")
        return pa.table(frame)
    unnamed = [level for level, name in enumerate(frame.index.names) if name is None]
    kinds = {frame.index.get_level_values(level).inferred_type for level in unnamed}
    if len(frame) and kinds - {"integer"}:
        raise ValueError("The frame's index holds labels. Name it with rename_axis, or drop it.")
    if len(unnamed) < frame.index.nlevels:
        frame = with_labels_as_columns(frame.droplevel(unnamed))
    if not all(isinstance(column, str) for column in frame.columns):
        raise ValueError("Every column needs a name that is text.")
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
