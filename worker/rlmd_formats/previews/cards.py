"""A file's card in a folder's index: its title, its tables' columns, and the words in it."""

import itertools
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from rlmd_formats import registry
from rlmd_formats.documents import pdf, text
from rlmd_formats.documents.content import open_document
from rlmd_formats.personal import HIDDEN, hide_in_text, judge, scrub, shown_headings
from rlmd_formats.tables import opening
from rlmd_formats.tables.fixed_width import is_lined_up
from rlmd_formats.tables.reading import AUTOMATIC, Notes, TableError
from rlmd_formats.wording import shorten
from rlmd_formats.words import terms_of

TABLES = 12
COLUMNS = 200
ROWS = 5000
VALUES_IN_A_COLUMN = 500
PAGES = 30
CHARACTERS = 60_000
LARGEST_TEXT_BYTES = 20 * 2**20


def card_of(file: Path) -> dict[str, Any]:
    """`title` and `tables` may be shown. `terms` are only matched, as they may be personal."""
    card: dict[str, Any] = {"title": "", "tables": [], "terms": "", "warnings": []}
    try:
        entry = registry.format_of_file(file)
        if entry.may_hold_tables and (not entry.is_document or _is_text_table(file, entry)):
            content = _add_tables(file, card)
        else:
            content = _prose(file, entry)
            start = hide_in_text(content[:1000]).strip().partition("\n")[0]
            card["title"] = shorten(" ".join(start.lstrip("# ").split()), 80)
    except MemoryError:
        raise
    except Exception:  # The file's own preview, or its reader, says what is wrong with it.
        return card | {"tables": [], "unread": True}
    return card | {"terms": " ".join(terms_of(content[:CHARACTERS]))}


def _is_text_table(file: Path, entry: registry.Format) -> bool:
    with suppress(TableError):
        return entry is registry.PLAIN_TEXT and is_lined_up(file)
    return False


def _add_tables(file: Path, card: dict[str, Any]) -> str:
    parts, content = opening.parts_of(file), []
    for name, part in itertools.islice(parts.items(), TABLES):
        with suppress(TableError):
            if part.is_empty():
                continue
            reading = part.read(True, AUTOMATIC)
            frame = reading.frame
            names = list(frame.columns)[:COLUMNS]
            # A first row that was taken for a header may be someone's details.
            headings = [HIDDEN if judge("", [h]) else h for h in shown_headings(names)]
            columns = {}
            for heading, (_, series) in zip(headings, frame.items(), strict=False):
                columns[heading[:200]] = str(series.dtype)
                content.append(_values(series))
            rows = None if reading.sampled else len(frame)
            card["tables"].append({"name": scrub(name)[:200], "columns": columns, "rows": rows})
            # The notes quote any title above the table.
            content.insert(0, " ".join([*reading.notes.lines(), *names]))
            if len(parts) == 1:
                card["warnings"] = [list(warning) for warning in reading.notes.coded()]
    if not card["tables"]:
        raise TableError("It holds no table.")
    share = max(CHARACTERS // len(content), 300)
    return "\n".join(each[:share] for each in content)


def _values(series: pd.Series) -> str:
    if series.dtype.kind in "fbm":
        return ""
    values = series.array[:ROWS]
    if isinstance(values, pd.arrays.DatetimeArray):
        return " ".join(map(str, set(values.year.tolist()))).replace(".0", "")
    return " ".join(itertools.islice(dict.fromkeys(map(str, values.tolist())), VALUES_IN_A_COLUMN))


def _prose(file: Path, entry: registry.Format) -> str:
    if entry is registry.PDF:
        return pdf.typed_text(file, PAGES)
    if entry.is_text and file.stat().st_size > LARGEST_TEXT_BYTES:
        return str(text.preview(file, CHARACTERS)["text"])
    if not (entry.document or entry.is_text):
        return ""
    document = open_document(file, Notes())
    return "\n".join(page() for page in document.pages[:PAGES])
