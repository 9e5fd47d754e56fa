"""Ranking a scope's entries by a text, with its words and its meaning together."""

import heapq
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from rlmd.errors import Unavailable
from rlmd.store.entries import Entries
from rlmd.store.store import Store
from rlmd_worker.memory.embedder import Embedder, Vectors
from rlmd_worker.memory.index import Aspect, Index
from rlmd_worker.memory.word_index import WordIndex

logger = logging.getLogger(__name__)

RUN_WAITS_S = 45
CHORE_WAITS_S = 600
PAUSE_AFTER_FAULT_S = 30
CANDIDATES = 50
# What holding all of a text's words adds to a similarity, and what it is worth without one.
WORDS_BONUS = 0.2
WORDS_ALONE = 0.7
# Two tasks are more alike than a task and advice on it.
EXCESS: Mapping[Aspect, float] = {"text": 0, "situation": 0.3, "cues": 0.15}
SEARCHED: tuple[Aspect, ...] = ("text", "cues")

Result = TypeVar("Result")


class Memory:
    """A worker's embedder and indexes."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.settings = store.settings.memory
        self.embedder = Embedder(self.settings.embedder)
        self.index = Index(store.settings, self.embedder)
        self._word_indexes: dict[str, WordIndex] = {}
        self._paused_until = 0.0

    def keep_up(self) -> None:
        """Index what has changed, so that no run has to."""
        for tenant in self.store.settings.tenants:
            kinds: list[Entries[Any]] = [self.store.guidelines(tenant), self.store.feedback(tenant)]
            for entries in kinds:
                for scope in entries.versions():
                    self._words(entries, scope)
                    self._unless_faulty(partial(self.catch_up, entries, scope))

    def catch_up(self, entries: Entries[Any], scope: str, even_if_empty: bool = False) -> None:
        """An empty scope needs no embedder: its vectors, if it ever had any, are only removed."""
        if even_if_empty or entries.count(scope):
            self.embedder.require(CHORE_WAITS_S)
        elif not self.index.exists(entries, scope):
            return
        while not self.index.follow(entries, scope):
            pass

    def search(self, tenant: str, scopes: list[str], query: str, limit: int) -> dict[str, float]:
        """A person is waiting, so words alone answer until the embedder has loaded."""
        guidelines, scores = self.store.guidelines(tenant), dict[str, float]()
        scopes = [scope for scope in scopes if guidelines.count(scope)]
        # The embedder puts gibberish somewhere too, and often near code.
        has_meaning = scopes and self.settings.enabled and self.embedder.can_read(query)
        vector = self.embedder.embed([query])[0] if has_meaning else None
        for scope in scopes:
            scores |= self._best_of(
                SEARCHED, guidelines, scope, query, vector, max(limit, CANDIDATES)
            )
        return _best(scores, self.settings.relevance, limit)

    def relevant(
        self, entries: Entries[Any], scope: str, text: str, floor: float
    ) -> dict[str, float]:
        """The scores of those that pass the floor by any aspect, the best first."""
        vector = self._unless_faulty(partial(self._vector, text))
        return _best(
            self._best_of(EXCESS, entries, scope, text, vector, CANDIDATES), floor, CANDIDATES
        )

    def _best_of(
        self,
        aspects: Iterable[Aspect],
        entries: Entries[Any],
        scope: str,
        text: str,
        vector: Vectors | None,
        limit: int,
    ) -> dict[str, float]:
        scores: dict[str, float] = {}
        for aspect in aspects:
            for name, score in self._scores(entries, scope, aspect, text, vector, limit).items():
                scores[name] = max(scores.get(name, 0), score)
        return scores

    def _vector(self, text: str) -> Vectors:
        self.embedder.require(RUN_WAITS_S)
        vector: Vectors = self.embedder.embed([text])[0]
        return vector

    def _scores(
        self,
        entries: Entries[Any],
        scope: str,
        aspect: Aspect,
        text: str,
        vector: Vectors | None,
        limit: int,
    ) -> dict[str, float]:
        def nearest() -> dict[str, float]:
            if vector is None:
                return {}
            self.index.follow(entries, scope)
            return self.index.nearest(entries, scope, aspect, vector, limit)

        shares = self._words(entries, scope).shares(aspect, text)
        scores = {name: WORDS_ALONE * share for name, share in shares.items()}
        for name, similarity in (self._unless_faulty(nearest) or {}).items():
            scores[name] = max(scores.get(name, 0), similarity + WORDS_BONUS * shares.get(name, 0))
        return {name: score - EXCESS[aspect] for name, score in scores.items()}

    def _words(self, entries: Entries[Any], scope: str) -> WordIndex:
        if (key := entries.key(scope)) not in self._word_indexes:
            self._word_indexes.setdefault(key, WordIndex(entries, scope))
        self._word_indexes[key].catch_up()
        return self._word_indexes[key]

    def _unless_faulty(self, action: Callable[[], Result]) -> Result | None:
        """After a fault, vectors are left alone for a while, so that runs do not each wait."""
        if not self.settings.enabled or time.monotonic() < self._paused_until:
            return None
        try:
            return action()
        except Unavailable as error:
            logger.warning("Memory is unavailable: %s", error)
            self._paused_until = time.monotonic() + PAUSE_AFTER_FAULT_S
            return None


def _best(scores: dict[str, float], floor: float, limit: int) -> dict[str, float]:
    """Among equals, the newest comes first."""
    passing = ((score, name) for name, score in scores.items() if score >= floor)
    return {name: score for score, name in heapq.nlargest(limit, passing)}
