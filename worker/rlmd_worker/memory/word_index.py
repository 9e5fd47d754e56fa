"""Finding entries by their words, with SQLite's full-text search. It needs no embedder."""

import math
import sqlite3
import threading
from collections import defaultdict
from typing import Any

from rlmd.contract.entries import Entry
from rlmd.store.entries import Entries
from rlmd_formats.words import FILLERS, terms_of
from rlmd_worker.memory.index import Aspect, texts_of

BATCH = 500
MOST_WORDS = 100
_TABLES = """
    CREATE TABLE entries (number INTEGER PRIMARY KEY, id TEXT UNIQUE);
    CREATE VIRTUAL TABLE words USING fts5(text, situation, cues, tokenize=porter);
"""


class WordIndex:
    """One scope's words, held in memory and built from Redis."""

    def __init__(self, entries: Entries[Any], scope: str) -> None:
        self._entries, self._scope = entries, scope
        self._version = 0
        self._lock = threading.Lock()
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.executescript(_TABLES)

    def catch_up(self) -> None:
        with self._lock:
            while changes := self._entries.changed_since(self._scope, self._version, BATCH):
                present = [e for e in self._entries.many(changes) if e.scope == self._scope]
                with self._database:
                    for entry_id in changes:
                        self._remove(entry_id)
                    for entry in present:
                        self._add(entry)
                self._version = max(changes.values())

    def shares(self, aspect: Aspect, text: str) -> dict[str, float]:
        """By id, the share of the text's words that an entry holds. Rare words weigh more.

        Unlike BM25, this means the same in a scope of one entry as in a scope of thousands.
        """
        found, whole = defaultdict[str, float](float), 0.0
        query = "SELECT id FROM words JOIN entries ON number = words.rowid WHERE words MATCH ?"
        with self._lock:
            [[size]] = self._database.execute("SELECT count(*) FROM entries")
            for word in _words(text)[:MOST_WORDS]:
                holders = self._database.execute(query, [f'{aspect}: "{word}"']).fetchall()
                weight = math.log(1 + (size + 1) / max(len(holders), 1))
                whole += weight
                for (entry_id,) in holders:
                    found[entry_id] += weight
        return {entry_id: weight / whole for entry_id, weight in found.items()}

    def _add(self, entry: Entry) -> None:
        added = self._database.execute("INSERT INTO entries (id) VALUES (?)", [entry.id])
        words = {name: " ".join(_words(" ".join(texts))) for name, texts in texts_of(entry).items()}
        self._database.execute(
            "INSERT INTO words (rowid, text, situation, cues) VALUES (?, ?, ?, ?)",
            [added.lastrowid, words["text"], words["situation"], words["cues"]],
        )

    def _remove(self, entry_id: str) -> None:
        self._database.execute(
            "DELETE FROM words WHERE rowid = (SELECT number FROM entries WHERE id = ?)", [entry_id]
        )
        self._database.execute("DELETE FROM entries WHERE id = ?", [entry_id])


def _words(text: str) -> list[str]:
    """They are letters and digits alone, so none can be read as the search's own syntax."""
    return sorted(terms_of(text.replace(" Columns: ", " ")) - FILLERS)
