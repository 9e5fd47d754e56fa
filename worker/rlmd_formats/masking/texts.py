"""The text of a file that has no columns to go by, in which masked values are then looked for."""

from collections.abc import Iterator
from pathlib import Path

from rlmd_formats import documents, registry
from rlmd_formats.tables import archives
from rlmd_formats.tables.reading import Notes, TableError
from rlmd_formats.tables.source import load


def texts_in(path: Path, has_tables: bool) -> Iterator[str]:
    """A table of a known format gives none. A zip gives those of its files."""
    entry = registry.format_of_file(path)
    if entry is not registry.ARCHIVE:
        yield from _texts(path, has_tables)
        return
    for member in archives.members(path).values():
        named = registry.format_of(member.filename)
        if member.file_size and (named.is_prose or named.is_unknown):
            with archives.unpacked(path, member) as file:
                yield from _texts(file, has_tables=False)


def _texts(path: Path, has_tables: bool) -> Iterator[str]:
    entry = registry.format_of_file(path)
    is_unread = (entry.inside or entry).is_text and not has_tables
    if entry.is_document:
        yield from documents.pages(path)
    elif entry.is_prose or ((entry.is_unknown or is_unread) and _is_text(path)):
        yield load(path, Notes(), sample=False).data.decode()


def _is_text(path: Path) -> bool:
    try:
        return b"\0" not in load(path, Notes(), sample=True).data[:1000]
    except TableError:
        return False
