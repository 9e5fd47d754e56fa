"""The worker's end of a call process."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue

from rlmd_worker.models.pooled.messages import Order, Report

IDLE_S = 30

Inbox = SimpleQueue[Report | None]
"""A call's reports, and None if its process has died."""


class CallProcess:
    """Carries orders to one process, and its reports to the threads that wait for them."""

    def __init__(self, connection: Connection, retire: Callable[["CallProcess"], bool]) -> None:
        """`retire` is asked whenever the process has been silent for a while."""
        self.alive = True
        self._connection = connection
        self._retire = retire
        self._inboxes: dict[int, Inbox] = {}
        self._starts = deque[float]()
        self._sending = threading.Lock()
        threading.Thread(target=self._listen, name="model-reports", daemon=True).start()

    @property
    def is_idle(self) -> bool:
        return not self._inboxes

    def calls_in_last_second(self) -> int:
        while self._starts and self._starts[0] < time.monotonic() - 1:
            self._starts.popleft()
        return len(self._starts)

    def open(self, number: int) -> Inbox:
        self._starts.append(time.monotonic())
        inbox = self._inboxes[number] = Inbox()
        if not self.alive:
            inbox.put(None)
        return inbox

    def forget(self, number: int) -> None:
        del self._inboxes[number]

    def send(self, number: int, order: Order) -> None:
        with self._sending, suppress(OSError):  # It has died, as the call's inbox will say.
            self._connection.send((number, order))

    def _listen(self) -> None:
        """It never sends, or both ends could wait for the other to read."""
        with suppress(EOFError, OSError):
            while (has_report := self._connection.poll(IDLE_S)) or not self._retire(self):
                if has_report:
                    number, report = self._connection.recv()
                    if inbox := self._inboxes.get(number):
                        inbox.put(report)
        self.alive = False
        for inbox in self._inboxes.copy().values():
            inbox.put(None)
        with self._sending:
            self._connection.close()
