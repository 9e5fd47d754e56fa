"""Files that hold prose, with one module for each format."""

from collections.abc import Collection
from pathlib import Path

from rlmd_formats.tables.reading import Notes

from .content import Document, DocumentError, open_document

__all__ = ["DocumentError", "pages", "read_text"]


def pages(path: Path) -> list[str]:
    """The text of each page or slide. A format that has no pages gives one entry."""
    document = _open(Path(path), Notes())
    return [page() for page in document.pages]


def read_text(path: Path, notes: Notes, numbers: Collection[int] | None = None) -> str:
    """All the text, or that of some pages, which count from 1. Each is headed by its number."""
    document = _open(path, notes)
    count = len(document.pages)
    chosen = range(1, count + 1) if numbers is None else numbers
    if absent := [number for number in chosen if not 1 <= number <= count]:
        raise DocumentError(f"{path.name}: It has pages 1 to {count}, and no page {absent[0]}.")
    heading = f"[{document.unit} {{}}]\n" if document.unit else ""
    text = "\n\n".join(heading.format(number) + document.pages[number - 1]() for number in chosen)
    document.finish()
    return text


def _open(path: Path, notes: Notes) -> Document:
    try:
        return open_document(path, notes)
    except ValueError as error:
        raise DocumentError(f"{path.name}: {error}") from None
