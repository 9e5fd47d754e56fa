"""Every file format: how to recognise, read and preview it.

Functions are named as `module:function` and loaded on use, so asking about a name loads no parser.
"""

import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Format:
    """One kind of file, and the functions that handle it."""

    suffixes: tuple[str, ...]
    table: str | None = None
    """`(path, sample, options) -> Reading`. If `sample` is true, part of a large file is enough."""
    parts: str | None = None
    """`(path) -> {name: Part}`, in place of `table` for a file that can hold several tables."""
    preview: str | None = None
    """`(path, budget) -> {"text": …}`. By default a file is shown as a table, or else as text."""
    document: str | None = None
    """`(path, notes) -> Document`, for a file that holds prose."""
    is_text: bool = False
    is_compressed: bool = False
    line_per_row: bool = False
    inside: "Format | None" = None
    """For a gzip file, the format of what it holds."""

    @property
    def is_document(self) -> bool:
        return self.document is not None

    @property
    def may_hold_tables(self) -> bool:
        return bool(self.table or self.parts)

    @property
    def is_prose(self) -> bool:
        """A document, or any text that is no table, also within a gzip file."""
        content = self.inside or self
        return content.is_document or (content.is_text and not content.table)

    @property
    def is_unknown(self) -> bool:
        """As `app.log.1` is, also within a gzip file."""
        return not (self.inside or self).suffixes


def _with_parts(suffixes: tuple[str, ...], parts: str) -> Format:
    return Format(suffixes, parts=parts, preview="previews.parts:preview")


def _document(
    suffixes: tuple[str, ...], read: str, preview: str = "previews.parts:preview_document"
) -> Format:
    return Format(suffixes, parts="documents.tables:parts", preview=preview, document=read)


WORKBOOK = Format(
    (".xlsx", ".xlsm"), parts="tables.workbooks:xlsx_parts", preview="previews.workbook:preview"
)
OTHER_WORKBOOK = _with_parts((".xls", ".xlsb", ".ods"), "tables.workbooks:parts")
SQLITE = _with_parts((".sqlite", ".sqlite3", ".db"), "tables.databases:sqlite_parts")
DUCKDB = _with_parts((".duckdb", ".ddb"), "tables.databases:duckdb_parts")
ARCHIVE = Format((".zip",), parts="tables.archives:parts", preview="previews.parts:preview_archive")
HTML = replace(_document((".html", ".htm", ".xhtml"), "documents.html:read"), is_text=True)
PARQUET = Format((".parquet", ".pq"), table="tables.parquet:read", is_compressed=True)
READ_DELIMITED = "tables.delimited:read"
DELIMITED = Format(
    (".csv", ".tsv", ".tab", ".psv"), READ_DELIMITED, is_text=True, line_per_row=True
)
PLAIN_TEXT = Format(
    (".txt", ".prn", ".fwf"),
    table="tables.fixed_width:read",
    preview="previews.plain_text:preview",
    document="documents.text:read",
    is_text=True,
    line_per_row=True,
)
JSON = Format((".json",), table="tables.records:read", is_text=True)
JSON_LINES = Format(
    (".jsonl", ".ndjson"), "tables.records:read_lines", is_text=True, line_per_row=True
)
PDF = _document((".pdf",), "documents.pdf:read", "documents.pdf:preview")
IMAGE = Format(
    (".png", ".jpg", ".jpeg", ".gif", ".webp", ".tif", ".tiff", ".bmp"),
    preview="documents.image:preview",
)
MARKDOWN = Format((".md", ".markdown"), document="documents.text:read", is_text=True)
CODE = Format((".py",), is_text=True)
UNREAD_DATA = Format((".xml", ".sql"), is_text=True)
"""Text that may hold tables, for which there is no reader."""

FORMATS = (
    PARQUET,
    WORKBOOK,
    replace(WORKBOOK, suffixes=(".xltx", ".xltm")),
    OTHER_WORKBOOK,
    SQLITE,
    DUCKDB,
    ARCHIVE,
    DELIMITED,
    JSON,
    JSON_LINES,
    PDF,
    _document((".docx", ".docm", ".dotx"), "documents.word:read"),
    _document((".pptx", ".pptm"), "documents.slides:read"),
    HTML,
    IMAGE,
    PLAIN_TEXT,
    MARKDOWN,
    UNREAD_DATA,
    Format((".log",), is_text=True),
    CODE,
)
_SIGNATURES = (
    (rb"SQLite format 3\0", SQLITE),
    (rb"(?s).{8}DUCK.{4}\0", DUCKDB),
    (rb"\xd0\xcf\x11\xe0", OTHER_WORKBOOK),
    (rb"(?i)(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body|meta|style|table|div)[\s>]", HTML),
)


def format_of(name: str) -> Format:
    """The entry for a file's name. An unknown suffix gives an entry that has nothing set."""
    name = name.lower()
    if name.endswith(".gz"):
        inner = format_of(name.removesuffix(".gz"))
        table = inner.table if inner.is_text and not inner.is_document else None
        return Format((".gz",), table=table, is_compressed=True, inside=inner)
    return next((entry for entry in FORMATS if name.endswith(entry.suffixes)), Format(()))


def format_of_file(path: Path) -> Format:
    """Also goes by the first bytes, as an exported ".xls" is often a web page or plain text."""
    named = format_of(path.name)
    if named.suffixes and named not in (WORKBOOK, OTHER_WORKBOOK, SQLITE, DELIMITED):
        return named
    with path.open("rb") as file:
        start = file.read(512)
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        start = start.decode("utf-16", "ignore").encode()
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    for signature, entry in _SIGNATURES:
        if re.match(signature, text if entry is HTML else start):
            return entry
    return DELIMITED if named is OTHER_WORKBOOK and b"\0" not in start else named


def plain_suffixes(name: str) -> str:
    """What a file needs of its name to keep its format, as in `.csv.gz`. It is safe in a path."""
    found = re.search(r"(\.\w{1,9}){0,2}\Z", name, re.ASCII)
    return found[0] if found else ""


def can_drop_rows(name: str) -> bool:
    """Whether a copy with fewer rows can be made without knowing the table's layout."""
    entry = format_of(name)
    return entry.line_per_row or entry is PARQUET


def load(function: str) -> Callable[..., Any]:
    """A function that an entry names, relative to this package."""
    loaded: Callable[..., Any] = pkgutil.resolve_name(f"rlmd_formats.{function}")
    return loaded


def load_all() -> None:
    """All but the readers of documents, whose libraries few runs need."""
    for entry in FORMATS:
        for function in filter(None, (entry.table, entry.parts, entry.preview)):
            load(function)
