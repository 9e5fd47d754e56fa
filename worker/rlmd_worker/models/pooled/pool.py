"""Gives each model call to a process, and adds processes as the calls come faster."""

import itertools
import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from queue import Empty

from rlmd.contract.events import ModelRetrying
from rlmd.contract.usage import Price
from rlmd.errors import CallLost, RunFailure, RunReleased
from rlmd_worker.engine.ports import Completion, Message, OnRetry, Stop
from rlmd_worker.models.catalog import ModelCatalog, ModelKey
from rlmd_worker.models.pooled.messages import Ask, Cancel, Doubt, Outcome, Traits, Trust
from rlmd_worker.models.pooled.process import CallProcess, Inbox
from rlmd_worker.models.pooled.server import CallServer

logger = logging.getLogger(__name__)

CALLS_A_SECOND = 64
"""What one process is given before the next is used. That keeps it under half a core."""


def pooled_models(server: CallServer, most: int | None = None) -> ModelCatalog:
    """`most` processes make the calls, or by default one for each core."""
    traits, closed = server.wait_for_models(), Stop()
    pool = CallPool(server, most or len(os.sched_getaffinity(0)))
    return ModelCatalog(
        {key: PooledModel(pool, key, traits[key], closed) for key in traits}, closed
    )


class CallPool:
    """One call process, and up to `most` under load. Those that fall idle end."""

    def __init__(self, server: CallServer, most: int) -> None:
        self._server = server
        self._most = most
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._processes: list[CallProcess] = []
        self._add()

    @contextmanager
    def place(self) -> Iterator[tuple[CallProcess, int, Inbox]]:
        """The process for a new call, the call's number, and where its reports arrive."""
        with self._lock:
            process, number = self._choose(), next(self._numbers)
            inbox = process.open(number)
        try:
            yield process, number, inbox
        finally:
            process.forget(number)

    def _choose(self) -> CallProcess:
        """The first with room, so that the later ones fall idle when the load passes."""
        self._processes = [process for process in self._processes if process.alive]
        for process in self._processes:
            if process.calls_in_last_second() < CALLS_A_SECOND:
                return process
        if len(self._processes) < self._most:
            return self._add()
        return min(self._processes, key=CallProcess.calls_in_last_second)

    def _add(self) -> CallProcess:
        if not self._server.alive:
            raise RunReleased("The worker can no longer call models.")
        self._processes.append(CallProcess(self._server.fork(), self._retire))
        return self._processes[-1]

    def _retire(self, process: CallProcess) -> bool:
        with self._lock:
            if is_spare := process.is_idle and process in self._processes[1:]:
                self._processes.remove(process)
            return is_spare


class PooledModel:
    """The `Model` port over a pool of call processes."""

    def __init__(self, pool: CallPool, key: ModelKey, traits: Traits, closed: Stop) -> None:
        self._pool = pool
        self._key = key
        self._traits = traits
        self._closed = closed

    @property
    def max_output_tokens(self) -> int:
        return self._traits.max_output_tokens

    @property
    def thinking_tokens(self) -> int:
        return self._traits.thinking_tokens

    @property
    def ceiling_price(self) -> Price | None:
        return self._traits.ceiling_price

    def complete(
        self,
        messages: Sequence[Message],
        max_tokens: int,
        stop: Stop,
        on_retry: OnRetry | None = None,
    ) -> Completion:
        self._check(stop)
        ask = Ask(self._key, messages, max_tokens, stop.trusted_until)
        if not (outcome := self._call(ask, stop, on_retry)):
            logger.warning("The process that made a model call died.")
            time.sleep(Stop.POLL_S)  # Its server may be dying too, which the next call must see.
            raise CallLost
        self._traits = outcome.traits
        if isinstance(outcome.result, RunFailure):
            raise outcome.result
        return outcome.result

    def _call(self, ask: Ask, stop: Stop, on_retry: OnRetry | None) -> Outcome | None:
        """None if the process died."""
        with self._pool.place() as (process, number, inbox):
            send = partial(process.send, number)
            send(ask)
            try:
                while True:
                    try:
                        report = inbox.get(timeout=Stop.POLL_S)
                    except Empty:
                        self._check(stop)
                        continue
                    if report is None or isinstance(report, Outcome):
                        return report
                    self._check(stop)
                    if isinstance(report, Doubt):
                        send(Trust(stop.trusted_until))
                    elif isinstance(report, ModelRetrying) and on_retry:
                        on_retry(report)
            except BaseException:
                send(Cancel())
                raise

    def _check(self, stop: Stop) -> None:
        stop.check()
        self._closed.check()
