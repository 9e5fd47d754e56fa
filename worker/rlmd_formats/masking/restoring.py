"""Putting real values into the files that a run made, or saying why that cannot be done."""

import csv
import html
import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rlmd_formats import documents, registry
from rlmd_formats.tables.delimited import find_separator
from rlmd_formats.tables.zips import open_zip, starts_as_zip

from . import NOT_IN_PICTURES, PREFIX, STAND_IN, MaskError, damage_in, shows_stand_ins
from .columns import BATCH_ROWS
from .values import Value, look_up

_MARKUP = (".html", ".htm", ".xhtml", ".xml", ".rels", ".vml")
_PROSE = (".txt", ".md", ".markdown", ".log")
_JSON = (*registry.JSON.suffixes, *registry.JSON_LINES.suffixes)
_DEEPEST_ARCHIVE = 3
_FORMULA = re.compile(r"(<(?:\w+:)?f(?: [^>]*[^/])?>[^<]*)")
_DRAWN = re.compile(rf"<!-- [^>]{{0,200}}{STAND_IN.pattern}", re.IGNORECASE)
_TYPES = {"date": pa.date32(), "time": pa.timestamp("us")}


def restore_file(path: Path, target: Path, table: Sequence[Path]) -> bool:
    """Whether it held stand-ins, in which case `target` is the file with their values."""
    restorer = _Restorer()
    restorer.file(path, target)  # With no values yet, this only finds the stand-ins.
    if not restorer.wanted:
        target.unlink(missing_ok=True)
        return False
    restorer.values = look_up(table, restorer.wanted)
    if unknown := restorer.wanted - restorer.values.keys():
        raise MaskError(f"{min(unknown)} is no stand-in of this data. Take each from the data.")
    restorer.file(path, target)
    return True


class _Restorer:
    def __init__(self) -> None:
        self.wanted: set[str] = set()
        self.values: dict[str, Value] = {}

    def file(self, path: Path, target: Path, depth: int = 0) -> None:
        entry = registry.format_of(path.name)
        if entry is registry.PDF:
            _require_no_stand_ins(path)
            shutil.copyfile(path, target)
        elif entry is registry.PARQUET:
            self._parquet(path, target)
        elif starts_as_zip(path) and depth < _DEEPEST_ARCHIVE:
            self._archive(path, target, depth)
        elif entry is registry.IMAGE:
            shutil.copyfile(path, target)  # No cell can draw a stand-in into it.
        else:
            try:
                self._text_file(path, target, is_table=entry is registry.DELIMITED)
            except UnicodeError:
                raise MaskError(
                    "Real values cannot be put into it. Delete it, or save it as UTF-8 text, "
                    "Parquet or an Office file."
                ) from None

    def text(self, text: str, escape: Callable[[str], str] = str) -> str:
        if PREFIX not in text.lower():
            return text
        if damage := damage_in(text):
            raise MaskError(damage)

        def real(found: re.Match[str]) -> str:
            self.wanted.add(stand_in := found[0].lower())
            return escape(self.values[stand_in].text) if self.values else found[0]

        return STAND_IN.sub(real, text)

    def _text_file(self, path: Path, target: Path, is_table: bool) -> None:
        suffix = path.suffix.lower()
        with (
            path.open(encoding="utf-8", newline="") as source,
            target.open("w", encoding="utf-8", newline="") as into,
        ):
            if is_table and self.values:
                start = source.read(2**16)
                separator, ending = find_separator(start.encode()), "\r\n"
                source.seek(0)
                into.write(source.read(1) if start.startswith("\ufeff") else "")
                csv.field_size_limit(2**30)
                writer = csv.writer(
                    into, delimiter=separator, lineterminator=ending if ending in start else "\n"
                )
                writer.writerows(map(self.text, r) for r in csv.reader(source, delimiter=separator))
                return
            for line in source:
                if "\0" in line:
                    raise UnicodeError
                if _DRAWN.search(line) or (suffix == ".svg" and shows_stand_ins(line)):
                    raise MaskError(NOT_IN_PICTURES)
                into.write(self._line(line, suffix))

    def _line(self, line: str, suffix: str) -> str:
        if suffix in _MARKUP:
            parts = _FORMULA.split(line)
            parts[::2] = [self.text(part, html.escape) for part in parts[::2]]
            parts[1::2] = [self.text(part, _in_a_formula) for part in parts[1::2]]
            return "".join(parts)
        if suffix in _JSON:
            return self.text(line, lambda text: json.dumps(text, ensure_ascii=False)[1:-1])
        return self.text(line, str if suffix in _PROSE else _if_harmless)

    def _archive(self, path: Path, target: Path, depth: int) -> None:
        with (
            open_zip(path) as source,
            zipfile.ZipFile(target, "w") as into,
            tempfile.TemporaryDirectory() as folder,
        ):
            is_office = "[Content_Types].xml" in source.namelist()
            for member in source.infolist():
                name = member.filename
                # `_rels/.rels` is markup, though its name has no suffix.
                before = Path(folder, f"part{Path(name).suffix or ('.rels' if is_office else '')}")
                after = before.with_stem("restored")
                with source.open(member) as content, before.open("wb") as unpacked:
                    shutil.copyfileobj(content, unpacked)
                if is_office and re.search(r"/media/.*(?<!\.svg)$|thumbnail\.|\.bin$", name):
                    after = before
                else:
                    if PREFIX in name.lower() or _names_a_sheet_so(name, before):
                        raise MaskError("A sheet or file in it is named by a stand-in. Rename it.")
                    self.file(before, after, depth + 1)
                with after.open("rb") as content, into.open(member, "w") as packed:
                    shutil.copyfileobj(content, packed)

    def _parquet(self, path: Path, target: Path) -> None:
        with pq.ParquetFile(path) as file:
            schema = file.schema_arrow
            types = [self._type_of(file, field) if self.values else None for field in schema]
            fields = [
                pa.field(self.text(field.name), kind or field.type)
                for field, kind in zip(schema, types, strict=True)
            ]
            restored = pa.schema(fields)
            with pq.ParquetWriter(target, schema if restored == schema else restored) as writer:
                for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
                    columns = list(map(self._column, batch.columns, restored.types))
                    writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=restored))

    def _column(self, column: pa.Array, kind: pa.DataType) -> pa.Array:
        if pa.types.is_nested(column.type):
            if PREFIX in str(column.to_pylist()).lower():
                raise MaskError("It has stand-ins in a nested column. Give them their own column.")
        elif _is_text(column.type):
            encoded = column.cast(pa.large_string()).dictionary_encode()
            texts = pa.array(map(self.text, encoded.dictionary.to_pylist()), pa.large_string())
            return texts.take(encoded.indices).cast(kind)
        return column

    def _type_of(self, file: pq.ParquetFile, field: pa.Field) -> pa.DataType | None:
        """A column of nothing but stand-ins for numbers, or for dates, gets that type back."""
        if not _is_text(field.type):
            return None
        kinds = set()
        for batch in file.iter_batches(BATCH_ROWS, columns=[field.name], use_threads=False):
            for cell in pc.unique(batch.column(0)).drop_null().to_pylist():
                if (value := self.values.get(cell.lower())) is None or isinstance(value.json, str):
                    kinds.add(value.kind if value and value.kind in _TYPES else "text")
                else:
                    fits = isinstance(value.json, int) and abs(value.json) < 2**63
                    kinds.add("whole" if fits else "number" if "." in value.text else "text")
        if kinds == {"whole"}:
            return pa.int64()
        if kinds and kinds <= {"whole", "number"}:
            return pa.float64()
        return _TYPES[max(kinds)] if kinds and kinds <= _TYPES.keys() else None


def _is_text(kind: pa.DataType) -> bool:
    return "string" in str(kind) and not pa.types.is_nested(kind)


def _in_a_formula(text: str) -> str:
    return html.escape(text.replace('"', '""'))


def _if_harmless(text: str) -> str:
    if not re.fullmatch(r"[\w .@+-]*", text):
        raise MaskError("A real value would break its format. Use CSV, JSON, .txt or .md instead.")
    return text


def _names_a_sheet_so(name: str, part: Path) -> bool:
    return name == "xl/workbook.xml" and PREFIX.encode() in part.read_bytes().lower()


def _require_no_stand_ins(pdf: Path) -> None:
    if PREFIX in re.sub(r"\s", "", "".join(documents.pages(pdf))).lower():
        raise MaskError(
            "It shows stand-ins, and real values cannot be put into a PDF. "
            "Delete it, and write Word, HTML or Markdown instead."
        )
