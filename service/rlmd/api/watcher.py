"""Waiting for runs to change, on one Redis subscription for the whole process."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress

from fastapi.concurrency import run_in_threadpool
from fastapi.sse import format_sse_event
from redis import RedisError

from rlmd.api.feeds import Chunk, Feed
from rlmd.store.logs import Place
from rlmd.store.records import Record
from rlmd.store.store import Store

# A subscription can die without a word, so waiters also look for themselves now and then.
RECHECK_S = 10
PING = format_sse_event(comment="ping")


class Watcher:
    """Wakes the requests and streams that wait on a run, whenever its log grows."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._feeds: dict[str, Feed] = {}
        self._waits: dict[str, set[asyncio.Event]] = {}
        self._closing = threading.Event()

    @property
    def waiting(self) -> int:
        streams = sum(feed.streams for feed in list(self._feeds.values()))
        return streams + sum(map(len, list(self._waits.values())))

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._listen, name="watcher", daemon=True).start()

    def close(self) -> None:
        """End every wait, so that open streams do not hold up a shutdown."""
        self._closing.set()
        self._wake_soon(None)

    async def ending(self, record: Record, seconds: float) -> Record:
        """The run's record once it has ended or asks something, or as it stands after `seconds`."""
        deadline = self._loop.time() + seconds
        with self._wait_on(record.id) as changed:
            while _is_under_way(record.summary.status):
                changed.clear()
                with suppress(RedisError):  # While Redis is away there is nothing new to miss.
                    record = await run_in_threadpool(self._store.runs.get, record.id)
                if (left_s := deadline - self._loop.time()) <= 0 or self._closing.is_set():
                    break
                if _is_under_way(record.summary.status):
                    with suppress(TimeoutError):
                        await asyncio.wait_for(changed.wait(), min(left_s, RECHECK_S))
        return record

    async def events(self, run_id: str, seen: int) -> AsyncGenerator[bytes]:
        """The events after number `seen` as SSE, until the run or this process ends."""
        chunk, sent_at = Chunk(b"", Place(seen)), self._loop.time()
        with self._feed_of(run_id) as feed:
            while not (chunk.is_last or self._closing.is_set()):
                chunk = await feed.after(chunk)
                if chunk.text or self._loop.time() - sent_at > RECHECK_S / 2:
                    yield chunk.text or PING
                    sent_at = self._loop.time()
        # Ending costs more than writing, so the run's other streams write their last events first.
        await asyncio.sleep(0)

    async def ticks(self, every_s: float) -> AsyncGenerator[float]:
        """The time, now and then again and again until this process ends."""
        while not self._closing.is_set():
            yield self._loop.time()
            await asyncio.sleep(every_s)

    @contextmanager
    def _wait_on(self, run_id: str) -> Iterator[asyncio.Event]:
        waits, changed = self._waits.setdefault(run_id, set()), asyncio.Event()
        waits.add(changed)
        try:
            yield changed
        finally:
            waits.discard(changed)
            if not waits:
                del self._waits[run_id]

    @contextmanager
    def _feed_of(self, run_id: str) -> Iterator[Feed]:
        if run_id not in self._feeds:
            self._feeds[run_id] = Feed(self._store, run_id)
            self._recheck(self._feeds[run_id])
        feed = self._feeds[run_id]
        feed.streams += 1
        try:
            yield feed
        finally:
            feed.streams -= 1
            if not feed.streams:
                self._feeds.pop(run_id).close()

    def _recheck(self, feed: Feed) -> None:
        def again() -> None:
            if feed.streams:
                feed.note_change()
                self._recheck(feed)

        self._loop.call_later(RECHECK_S, again)

    def _listen(self) -> None:
        while not self._closing.is_set():
            with suppress(RedisError), self._store.redis.pubsub() as subscription:
                subscription.subscribe("rlmd:appended")
                while not self._closing.is_set():
                    message = subscription.get_message(timeout=1)
                    if message and message["type"] == "subscribe":
                        self._wake_soon(None)
                    elif message:
                        self._hear(*message["data"].decode().split())
            self._closing.wait(0.2)

    def _hear(self, run_id: str, status: str) -> None:
        if run_id in self._feeds or (run_id in self._waits and not _is_under_way(status)):
            self._wake_soon(run_id)

    def _wake_soon(self, run_id: str | None) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._wake, run_id)

    def _wake(self, only: str | None) -> None:
        for run_id in [only] if only else {*self._feeds, *self._waits}:
            if feed := self._feeds.get(run_id):
                feed.note_change()
            for changed in self._waits.get(run_id, ()):
                changed.set()


def _is_under_way(status: str) -> bool:
    return status in ("queued", "running")
