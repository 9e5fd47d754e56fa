"""Turns the handles in a run's inputs into the objects that code works with."""

from pathlib import PosixPath
from typing import Any

import pandas as pd

from .tables import read_table


class FileHandle(PosixPath):
    """An input file."""

    @property
    def path(self) -> str:
        return str(self)

    def table(self, sheet: str | int | None = None) -> pd.DataFrame:
        """The DataFrame that the file's preview describes. A sheet is a name, or a place from 0."""
        return read_table(self, sheet)


def materialise(value: Any) -> Any:
    """A copy of a JSON value, with each `{"$file": path}` replaced by its handle."""
    if isinstance(value, list):
        return [materialise(item) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("$file"), str):
        return FileHandle(value["$file"])
    return {key: materialise(item) for key, item in value.items()}
