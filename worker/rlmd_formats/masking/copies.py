"""The masked copy of a file. It is written anew from the tables alone, so nothing else is in it."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rlmd_formats import registry
from rlmd_formats.tables import opening
from rlmd_formats.tables.reading import AUTOMATIC, Notes, Reading, TableError
from rlmd_formats.tables.source import load
from rlmd_formats.tables.zips import open_zip, starts_as_zip

from . import Masker, MaskError
from .columns import BATCH_ROWS, actions_for, masked_batch, masked_schema, with_stand_ins
from .values import ValueWriter
from .writing import Sheet, writers_for

_FIRST_LINES = 50
_JSON = (registry.JSON, registry.JSON_LINES)
_HAVE_A_SYNTAX = (registry.HTML, registry.CODE)
_STARTS_AS_JSON = re.compile(r'[\s\[]*\{\s*"')
_MARKDOWN_HEADER = re.compile(r"(?m)^(.*)\n(?=.*\|)[ |:]*-[ |:-]*\r?$")
_KEYED_FILE = re.compile(r"(?i).*\.(ya?ml|toml)(\.gz)?")
_KEY = re.compile(r"""(?m)(?:^|[{,])[ \t"'-]*+(\w[\w .-]{0,99}+)["']? *+(?::(?:\s|$)|=)""")
_UNSURE_OF_HEADER = {"no_header", "doubtful_header"}


@dataclass
class Findings:
    """What a mask found in one file. With no `columns`, no copy was made or is needed."""

    columns: dict[str, str] = field(default_factory=dict)
    patterns: list[str] = field(default_factory=list)
    """Those that matched."""
    names: list[str] = field(default_factory=list)
    """Of its sheets and tables."""
    notes: list[str] = field(default_factory=list)
    warnings: list[tuple[str, str]] = field(default_factory=list)


def mask_file(path: Path, target: Path, masker: Masker, values: ValueWriter) -> Findings:
    """Raises MaskError, whose message holds no value."""
    entry = registry.format_of_file(path)
    content = entry.inside or entry
    if entry is registry.PARQUET:
        return _mask_parquet(path, target, masker, values)
    if entry is registry.ARCHIVE:
        raise MaskError("It is an archive, whose files cannot be masked. Give it as a $folder.")
    if content is registry.UNREAD_DATA or entry.inside is registry.HTML:
        raise MaskError("It may hold columns that rlmd cannot find. Save its tables as CSV.")
    if path.stat().st_size == 0:
        return Findings()
    if not entry.inside and _holds_no_tables(entry):
        _refuse_columns_in_text(path, entry, masker)
        return Findings()
    copy = _Copy(masker, values)
    try:
        sheets = list(copy.sheets_of(path))
    except TableError:
        is_plain_json = content in _JSON and not _has_masked_keys(path, masker)
        if not (is_plain_json or (content.is_text and content.is_prose)) or entry is registry.HTML:
            raise MaskError("Its tables cannot be read, so its columns are not known.") from None
        _refuse_columns_in_text(path, content, masker)
        return Findings()
    if not copy.findings.columns:
        if content in _JSON and _has_masked_keys(path, masker):
            raise MaskError("It has a masked field outside its list of records.")
        if starts_as_zip(path) and any(map(masker.matching, _pivot_fields(path))):
            raise MaskError("A pivot table in it keeps a masked column. Save its sheets as CSV.")
        _refuse_columns_in_text(path, content, masker)
        return Findings()
    _write_and_compare(sheets, target, entry)
    return copy.findings


def _holds_no_tables(entry: registry.Format) -> bool:
    return bool(entry.suffixes) and not entry.may_hold_tables


def _mask_parquet(path: Path, target: Path, masker: Masker, values: ValueWriter) -> Findings:
    with pq.ParquetFile(path, pre_buffer=False, coerce_int96_timestamp_unit="us") as file:
        schema = file.schema_arrow
        if not (actions := actions_for(schema, masker)):
            return Findings()
        if not len(kept := masked_schema(schema, actions)):
            raise MaskError("The mask drops all of its columns.")
        with pq.ParquetWriter(target, kept) as writer:
            for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
                for name, column in zip(batch.schema.names, batch.columns, strict=True):
                    if name in actions:
                        values.add(name, column, actions[name], masker)
                writer.write_batch(masked_batch(batch, actions, masker))
        paths = [file.schema.column(index).path for index in range(len(file.schema))]
    return Findings(actions, [pattern for name in paths for pattern in masker.matching(name)])


class _Copy:
    def __init__(self, masker: Masker, values: ValueWriter) -> None:
        self._masker, self._values = masker, values
        self.findings = Findings()

    def sheets_of(self, path: Path) -> Iterator[Sheet]:
        parts = opening.parts_of(path)
        for name, part in parts.items():
            if part.is_empty():
                continue
            is_cover = len(parts) > 1 and part.is_cover()
            readings = part.read_all(AUTOMATIC)
            if is_cover and not any(self._actions(each) for each in readings.values()):
                self._warn("other_sheets", f"The sheet {name!r} holds no table, and was left out")
                continue
            self.findings.names += filter(None, [name, *readings])
            frames = {title: self._masked(readings.pop(title)) for title in list(readings)}
            yield Sheet(name, part.is_hidden, frames)

    def _actions(self, reading: Reading) -> dict[str, str]:
        frame, masker, actions = reading.frame, self._masker, {}
        is_grouped = any("group names" in fact for fact in reading.notes.facts)
        for name in frame.columns:
            inner = {*_keys_in(list(frame[name]))} if frame[name].dtype == object else set()
            matched = masker.matching(name, is_grouped)
            matched += [pattern for key in inner for pattern in masker.matching(key)]
            if matched:
                self.findings.patterns += matched
                is_nested = frame[name].dtype == object
                actions[name] = "drop" if is_nested else str(masker.action(name, is_grouped))
        if _UNSURE_OF_HEADER & {code for code, _ in reading.notes.coded()} and not actions:
            cells = frame.head(_FIRST_LINES).to_numpy().ravel()
            if any(masker.matching(cell) for cell in cells if isinstance(cell, str)):
                raise MaskError("Its header is unclear, and a masked name is in its first rows.")
        return actions

    def _masked(self, reading: Reading) -> pd.DataFrame:
        frame, actions = reading.frame, self._actions(reading)
        self.findings.columns |= actions
        for name, action in actions.items():
            if frame[name].dtype != object:
                column = pa.chunked_array([pa.array(frame[name])]).combine_chunks()
                self._values.add(name, column, action, self._masker)
            if action == "token":
                frame[name] = with_stand_ins(column, self._masker).to_pandas().array
            else:
                del frame[name]
        if frame.columns.empty:
            raise MaskError("The mask drops all the columns of one of its tables.")
        self._pass_on(reading.notes, [repr(name) for name in actions])
        return frame

    def _pass_on(self, notes: Notes, masked: list[str]) -> None:
        """Without rows that were set aside, whose values the table of real values may lack."""
        for code, message in notes.coded():
            if code == "titles_skipped" or "row of units" in message:
                self._warn(code, message)
            elif not message.startswith("Column "):
                self._warn(code, message.partition(": ")[0])
            elif not any(name in message for name in masked):
                self._warn(code, message)
        facts = notes.lines()[len(notes.warnings) :]
        about_columns = [line for line in facts if line not in notes.facts]
        self.findings.notes += [
            line for line in about_columns if not any(name in line for name in masked)
        ]

    def _warn(self, code: str, message: str) -> None:
        self.findings.warnings.append((code, message))


def _write_and_compare(sheets: list[Sheet], target: Path, entry: registry.Format) -> None:
    """The copy is read back, and counts only if every column comes out as it went in."""
    writers = writers_for(target, entry)
    expected = [_digests(frame) for sheet in sheets for frame in sheet.frames.values()]
    for write in writers:
        write(sheets, target)
        try:
            readings, failures = opening.read_all(target, AUTOMATIC)
        except TableError:
            continue
        if not failures and expected == [_digests(each.frame) for each in readings.values()]:
            return
        del readings
    raise MaskError(
        "A masked copy of it would not read as the original does. "
        "Save it as Parquet, or as one plain table with a header."
    )


def _digests(frame: pd.DataFrame) -> list[tuple[str, bytes]]:
    digests = []
    for name, column in frame.items():
        if column.dtype.kind not in "ifb":
            column = column.astype(str).fillna("")
        elif column.dtype.kind == "i" and not (column.abs() > 2**53).any():
            column = column.astype(float)
        filled = column[column.notna() & (column != "")]
        hashes = pd.util.hash_pandas_object(filled, categorize=False).to_numpy()
        digests.append((f"{name} {len(column)}", hashlib.sha256(hashes.tobytes()).digest()))
    return digests


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _keys_in(item)


def _pivot_fields(path: Path) -> Iterator[str]:
    """A pivot table keeps its source's rows, even when their sheet is gone."""
    with open_zip(path) as archive:
        for name in (each for each in archive.namelist() if "pivotCacheDefinition" in each):
            text = archive.read(name).decode(errors="replace")
            yield from re.findall(r'cacheField\b[^>]*?\bname="([^"]*)"', text)


def _has_masked_keys(path: Path, masker: Masker) -> bool:
    text = load(path, Notes(), sample=False).data.decode()
    keys = set(re.findall(r'("(?:[^"\\]|\\.)*")(\s*:)?', text))
    return any(masker.matching(json.loads(key)) for key, colon in keys if colon)


def _refuse_columns_in_text(path: Path, content: registry.Format, masker: Masker) -> None:
    """Text that is passed on must have nothing that looks like a masked column."""
    is_plain = content.is_text and content.is_prose and content not in _HAVE_A_SYNTAX
    if not (is_plain or content.is_unknown):
        return
    if _KEYED_FILE.fullmatch(path.name):
        keys = set(_KEY.findall(load(path, Notes(), sample=False).data.decode()))
        if any(map(masker.matching, keys)):
            raise MaskError("It is YAML or TOML with a masked field. Save its records as JSON.")
    text = load(path, Notes(), sample=True).data.decode()
    if _STARTS_AS_JSON.match(text) and _has_masked_keys(path, masker):
        raise MaskError("It is JSON with a masked field. Name it .json or .jsonl.")
    lines = text.splitlines()[:_FIRST_LINES]
    if content is registry.MARKDOWN:
        lines = _MARKDOWN_HEADER.findall(text)
    rows = (re.split(r"[,;|\t]| {2,}", line) for line in lines)
    headings = (row for row in rows if len(row) > 1 and all(len(c.split()) < 4 for c in row))
    if is_plain and any(masker.matching(cell) for row in headings for cell in row):
        raise MaskError("It has a masked column in text that cannot be read as a table.")
