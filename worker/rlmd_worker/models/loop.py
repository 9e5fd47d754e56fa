"""Runs coroutines for threads. Unlike a blocking call, a coroutine can be ended in mid-request."""

import asyncio
import threading
import types
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import wait
from functools import cache
from typing import Any, TypeVar

from rlmd_worker.ports import Stop

T = TypeVar("T")

_starting = threading.Lock()


def run_until_stopped(
    work: Coroutine[Any, Any, T],
    check: Callable[[], None],
    may_act: Callable[[], bool] = lambda: True,
) -> T:
    """Waits for `work`, and cancels it if `check` raises first."""

    async def gated() -> T:
        return await _step_by_step(work, may_act)

    with _starting:
        future = asyncio.run_coroutine_threadsafe(gated(), _shared_loop())
    try:
        while not wait([future], Stop.POLL_S).done:
            check()
    finally:
        future.cancel()
    return future.result()


@types.coroutine
def _step_by_step(
    work: Coroutine[Any, Any, T], may_act: Callable[[], bool]
) -> Generator[Any, Any, T]:
    """Holds back each step, so that a worker waking from a stall sends no half-prepared call."""
    error: BaseException | None = None
    while True:
        try:
            while error is None and not may_act():
                yield from asyncio.sleep(0.05).__await__()
        except asyncio.CancelledError as cancelled:
            error = cancelled
        try:
            awaited = work.send(None) if error is None else work.throw(error)
        except StopIteration as done:
            result: T = done.value
            return result
        try:
            error = None
            yield awaited
        except BaseException as thrown:
            error = thrown


@cache
def _shared_loop() -> asyncio.AbstractEventLoop:
    # It lasts as long as the process, as do litellm's connection pools, which are bound to it.
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="model-calls", daemon=True).start()
    return loop
