"""Finding a masked column's values in a column or a header that has no mask."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from rlmd_formats import registry
from rlmd_formats.tables import opening
from rlmd_formats.tables.reading import AUTOMATIC, SeveralTables, TableError

from .values import columns_holding

SAMPLED = 100
# Two columns may share a few single words by chance, as in London, yes or high.
MANY_WORDS = 6
_DATE_OR_AMOUNT = re.compile(r"\d{4}-\d\d-\d\d.*|-?\d{1,8}|\d+000|[-\d,]*\.\d+")
_HEADER = ""

Sample = tuple[str, list[str]]
"""A column's name, and some of its distinct values."""


def repeats_in(
    table: Sequence[Path], sources: Iterable[Iterable[pd.DataFrame]]
) -> list[str | None]:
    """For each source, which of its columns would give a masked one away, and not join with it."""
    samples = [[each for frame in frames for each in _samples(frame)] for frames in sources]
    texts = {text for of_source in samples for _, sample in of_source for text in sample}
    masked = columns_holding(table, texts)
    return [next(_repeats(of_source, masked), None) for of_source in samples]


def first_rows_of(path: Path) -> Iterator[pd.DataFrame]:
    """Of each table in the file that can be read."""
    entry = registry.format_of_file(path)
    if not (entry.may_hold_tables or entry.inside or entry.is_unknown):
        return
    with suppress(TableError):
        for part in opening.parts_of(path).values():
            with suppress(TableError):
                try:
                    yield part.read(True, AUTOMATIC).frame
                except SeveralTables:
                    yield from (each.frame for each in part.read_all(AUTOMATIC).values())


def _samples(frame: pd.DataFrame) -> Iterator[Sample]:
    yield _HEADER, list(map(str, frame.columns))
    for name, column in frame.items():
        if column.dtype.kind in "iO" and column.dtype != object:
            distinct = column.dropna().unique()
            texts = (str(each).strip() for each in distinct[:: len(distinct) // SAMPLED + 1])
            yield str(name), list(filter(None, texts))


def _repeats(samples: list[Sample], masked: Mapping[str, str]) -> Iterator[str]:
    for column, sample in samples:
        shared = [text for text in sample if text in masked]
        if not shared or 2 * len(shared) < len(sample):
            continue
        other = masked[shared[0]]
        words = [text for text in shared if not _DATE_OR_AMOUNT.fullmatch(text)]
        is_namesake = column.casefold() == other.casefold() != "id"
        if is_namesake or len(words) >= MANY_WORDS or any(map(_is_distinctive, words)):
            values = f"values of the masked column {other!r}"
            if column == _HEADER:
                yield f"Its header holds {values}. Give them a column of their own."
            else:
                yield f"Its column {column!r} holds {values}. Add it to the input's mask."


def _is_distinctive(text: str) -> bool:
    return len(text) > 4 and not text.isalpha()
