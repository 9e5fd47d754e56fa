"""Waiting for runs to change, on one Redis subscription for the whole process."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress

from fastapi.concurrency import run_in_threadpool
from redis import RedisError

from rlmd.store.records import Record
from rlmd.store.store import Store

# A subscription can die without a word, so waiters also look for themselves now and then.
RECHECK_S = 5


class Watcher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiters: dict[str, set[asyncio.Event]] = {}
        self._closing = threading.Event()

    @property
    def waiting(self) -> int:
        return sum(map(len, list(self._waiters.values())))

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._listen, name="watcher", daemon=True).start()

    def close(self) -> None:
        """End every wait, so that open streams do not hold up a shutdown."""
        self._closing.set()
        self._wake_soon(None)

    async def changes(self, record: Record) -> AsyncGenerator[Record]:
        """The run's record as it is and after each change, until it ends or the process does."""
        with self._waiter(record.id) as changed:
            while not record.finished and not self._closing.is_set():
                changed.clear()
                # While Redis is away there is nothing new to miss.
                with suppress(RedisError):
                    record = await run_in_threadpool(self._store.runs.get, record.id)
                if not record.finished:
                    yield record
                    with suppress(TimeoutError):
                        async with asyncio.timeout(RECHECK_S):
                            await changed.wait()
        yield record

    @contextmanager
    def _waiter(self, run_id: str) -> Iterator[asyncio.Event]:
        changed = asyncio.Event()
        self._waiters.setdefault(run_id, set()).add(changed)
        try:
            yield changed
        finally:
            self._waiters[run_id].discard(changed)
            if not self._waiters[run_id]:
                del self._waiters[run_id]

    def _listen(self) -> None:
        while not self._closing.is_set():
            with suppress(RedisError), self._store.redis.pubsub() as subscription:
                subscription.subscribe("rlmd:appended")
                while not self._closing.is_set():
                    message = subscription.get_message(timeout=1)
                    if message and message["type"] == "subscribe":
                        self._wake_soon(None)
                    elif message and (run_id := message["data"].decode()) in self._waiters:
                        self._wake_soon(run_id)
            self._closing.wait(0.2)

    def _wake_soon(self, run_id: str | None) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._wake, run_id)

    def _wake(self, run_id: str | None) -> None:
        for key in [run_id] if run_id else self._waiters:
            for changed in self._waiters.get(key, ()):
                changed.set()
