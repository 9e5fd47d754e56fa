"""The table of real values: Parquet files that are written once, and searched without loading."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rlmd_formats.words import UNSPACED, words_of

from . import DROPPED, Masker
from .columns import BATCH_ROWS, spelled, stand_in_for

_FIELDS = ("stand_in", "text", "kind", "column", "first", "last")
_SCHEMA = pa.schema(dict.fromkeys(_FIELDS, pa.string()))
_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
_LONGEST_GAP = 4
_LABELS = {"id", "no", "nr", "number", "code"}
# Names that are also everyday words. Like short values, they count only as the data writes them.
_EVERYDAY = {"will", "may", "mark", "bill", "price", "long", "day", "case", "low", "best", "max"}
_EVERYDAY |= {"the", "and", "all", "any", "new", "top", "total", "none", "other", "true", "false"}


class ValueWriter:
    """Adds columns' values to one file of the table."""

    def __init__(self, path: Path) -> None:
        self._writer = pq.ParquetWriter(path, _SCHEMA)

    def add(self, name: str, column: Any, action: str, masker: Masker) -> None:
        """A dropped value gets no stand-in. It is kept so that it can be hidden in a text."""
        if pa.types.is_nested(column.type):
            return
        distinct = pc.unique(column)
        for start in range(0, len(distinct), BATCH_ROWS):
            rows = []
            for text, kind in map(spelled, distinct[start : start + BATCH_ROWS].to_pylist()):
                if text:
                    stand_in = stand_in_for(text, masker) if action == "token" else DROPPED
                    rows.append((stand_in, text, kind, name))
            self.add_rows(rows)

    def add_rows(self, values: Iterable[tuple[str, str, str, str]]) -> None:
        """Each has the fields of a `Value`."""
        rows = []
        for value in values:
            words = _WORD.findall(value[1]) or [""]
            rows.append((*value, words[0].casefold(), words[-1].casefold()))
        if rows:
            self._writer.write_table(pa.table(list(zip(*rows, strict=True)), schema=_SCHEMA))

    def close(self) -> None:
        self._writer.close()


@dataclass(frozen=True)
class Value:
    """One real value of a masked column."""

    stand_in: str
    text: str
    kind: str
    column: str

    @property
    def json(self) -> Any:
        if self.kind != "number" or not self.text[-1].isdigit():
            return self.text
        if "." not in self.text:
            return int(self.text)
        return float(self.text) if repr(float(self.text)) == self.text else self.text


def look_up(table: Sequence[Path], stand_ins: Collection[str]) -> dict[str, Value]:
    """If a value is a number in one place and text in another, it counts as a number."""
    found: dict[str, Value] = {}
    for value in _rows(table, stand_ins, ["stand_in"]):
        if value.kind != "text" or value.stand_in not in found:
            found[value.stand_in] = value
    return found


def columns_holding(table: Sequence[Path], texts: Collection[str]) -> dict[str, str]:
    """For each of the texts that is a masked value, a column that holds it."""
    return {value.text: value.column for value in _rows(table, texts, ["text"])}


def spelled_in_two_ways(table: Sequence[Path]) -> list[tuple[str, str, int, bool]]:
    """Pairs of columns, and how many of their values have two stand-ins but may be one value.

    The last field says whether any of those is a number, and so differs by leading zeros.
    """
    query = r"""
        WITH evened AS NOT MATERIALIZED (
            SELECT "column" AS name, stand_in, regexp_replace(
                regexp_replace(lower(text), '\s', '', 'g'), '^0+(\d+)$', '\1'
            ) AS value
            FROM read_parquet($table) WHERE stand_in != $dropped
        ), doubled AS (
            SELECT DISTINCT * FROM evened WHERE value IN (
                SELECT value FROM evened GROUP BY value HAVING min(stand_in) != max(stand_in)
            )
        )
        SELECT one.name, other.name, count(DISTINCT value), bool_or(value ~ '\d+')
        FROM doubled one JOIN doubled other USING (value)
        WHERE one.stand_in != other.stand_in AND one.name <= other.name
        GROUP BY ALL ORDER BY 3 DESC, 1, 2
    """
    with duckdb.connect() as connection:
        arguments = {"table": list(map(str, table)), "dropped": DROPPED}
        return connection.execute(query, arguments).fetchall()


def hide(
    table: Sequence[Path], texts: Sequence[str], labels: Sequence[str] = (), exactly: bool = False
) -> list[str]:
    """Each text with stand-ins for the values that it names. `labels` say what each text is.

    Letter case counts only if `exactly` is set, and punctuation between words never does.
    """
    composed = [unicodedata.normalize("NFC", text) for text in texts]
    finder = _Finder(_by_words(table, composed), exactly)
    hidden = map(finder.replace, composed, labels or [""] * len(texts))
    return [
        text if after == before else after
        for text, before, after in zip(texts, composed, hidden, strict=True)
    ]


def named_in(table: Sequence[Path], texts: Sequence[str], labels: Sequence[str]) -> list[Value]:
    """The values that `hide` would replace."""
    composed = [unicodedata.normalize("NFC", text) for text in texts]
    finder = _Finder(_by_words(table, composed), exactly=False)
    for text, label in zip(composed, labels, strict=True):
        finder.replace(text, label)
    return list(finder.found)


def lacking_from(table: Sequence[Path], values: Sequence[Value]) -> list[Value]:
    """Those that the table has in no spelling that `hide` would find."""
    held = _by_words(table, [value.text for value in values])
    return [value for value in values if _words(value.text) not in held]


def _by_words(table: Sequence[Path], texts: Sequence[str]) -> dict[tuple[str, ...], list[Value]]:
    """The values that start and end with words of the texts."""
    words = {word for text in texts for word in _words(text)}
    by_words = defaultdict(list)
    for value in dict.fromkeys(_rows(table, words, ["first", "last"])):
        by_words[_words(value.text)].append(value)
    return by_words


def _words(text: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in _WORD.findall(text))


def _rows(table: Sequence[Path], wanted: Collection[str], fields: list[str]) -> Iterator[Value]:
    among = pa.array(list(wanted), pa.string())
    for path in table if wanted else ():
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(10 * BATCH_ROWS, use_threads=False):
                for field in fields:
                    batch = batch.filter(pc.is_in(batch[field], among))
                yield from (Value(**row) for row in batch.select(_FIELDS[:4]).to_pylist())


class _Finder:
    def __init__(self, by_words: dict[tuple[str, ...], list[Value]], exactly: bool) -> None:
        self._by_words, self._exactly = by_words, exactly
        self._lengths = sorted({len(words) for words in by_words}, reverse=True)
        self.found: dict[Value, None] = {}

    def replace(self, text: str, label: str) -> str:
        words = list(_WORD.finditer(text))
        parts, done = [], 0
        for position, word in enumerate(words):
            if word.start() >= done and (found := self._at(text, words, position, label)):
                start, end, stand_in = found
                parts += [text[done:start], stand_in]
                done = end
        return "".join([*parts, text[done:]])

    def _at(
        self, text: str, words: list[re.Match[str]], position: int, label: str
    ) -> tuple[int, int, str] | None:
        """The longest value that starts at this word."""
        for length in self._lengths:
            run = words[position : position + length]
            values = self._by_words.get(tuple(word[0].casefold() for word in run), [])
            start, end = run[0].start(), run[-1].end()
            for value in values:
                # With the signs at its ends, as in `+44 20` or `Acme Inc.`
                begin = start - next(_WORD.finditer(value.text)).start()
                is_there = begin >= 0 and text.startswith(value.text, begin)
                if is_there and self._is_meant(value, text, start, end, label):
                    same = [each for each in values if each.text == value.text]
                    self.found |= dict.fromkeys(same)
                    stand_in = max(each.stand_in for each in same)  # Not DROPPED, if it has one.
                    return begin, begin + len(value.text), stand_in
            loose = [
                value
                for value in values
                if not self._exactly
                and end - start <= len(value.text) + _LONGEST_GAP * (len(run) - 1)
                and text[start:end].casefold() not in _EVERYDAY
                and self._is_meant(value, text, start, end, label)
            ]
            if loose:
                self.found |= dict.fromkeys(loose)
                stand_ins = {value.stand_in for value in loose} - {DROPPED}
                return start, end, " or ".join(sorted(stand_ins)) or DROPPED
        return None

    def _is_meant(self, value: Value, text: str, start: int, end: int, label: str) -> bool:
        """In `top 5 of 2024`, neither figure is an id. In `customer 5`, it is."""
        if re.fullmatch(r"\d[.,]\d", text[max(start - 2, 0) : start + 1]):
            return False
        if re.fullmatch(r"\d\.\d", text[end - 1 : end + 2]):
            return False
        if re.fullmatch(r"[\d.-]+", value.text):
            is_telling = len(re.sub(r"\D", "", value.text)) > 4 and not value.text.endswith("000")
        else:
            is_telling = len(value.text) > 2 or not value.text.isascii()
        if is_telling or self._exactly:
            return is_telling
        before = f"{label} {text[max(start - 60, 0) : start]}"
        # The word before a list such as `3, 5 and 8` introduces all of it.
        before = re.sub(r"(\d+\s*(,|and|or|, and)\s*)+$", "", before)
        last = words_of(" ".join(_WORD.findall(before)[-1:]))
        names_it = last & (words_of(value.column) | words_of(" ".join(_LABELS)))
        return before.endswith("#") or bool(names_it)
