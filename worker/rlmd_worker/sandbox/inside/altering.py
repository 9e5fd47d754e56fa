"""Altered copies of an input file, on which a recipe must not repeat its answer."""

import random
from pathlib import Path

import pyarrow.parquet as pq

HEAD_LINES = 1
_LINE_BY_LINE = (".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson", ".log")


def write_altered(path: str, share: float) -> None:
    """Keeps about `share` of a table's rows. Any other file is left empty."""
    source, pick = Path(path), random.Random(share)
    with Path(source.name).open("wb") as target:
        if share and source.suffix.lower() in _LINE_BY_LINE:
            with source.open("rb") as lines:
                kept = (
                    each for n, each in enumerate(lines) if n < HEAD_LINES or pick.random() < share
                )
                target.writelines(kept)
        elif share and source.suffix.lower() == ".parquet":
            table = pq.read_table(source)
            pq.write_table(table.filter([pick.random() < share for _ in range(len(table))]), target)
