"""The one rule by which tenants share whatever is scarce."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LEFT_FREE = 1 / 4
"""What a tenant must leave free, as a part of what it holds. Alone, it can take four fifths."""
CHECK_EVERY_S = 0.2


def is_within_share(held: float, free: float) -> bool:
    """Whether a tenant may come to hold `held`, leaving `free`.

    Nothing can be taken back from a tenant, so room for a newcomer has to be left beforehand.
    """
    return free >= held * LEFT_FREE


class FairShare:
    """A number of places, such as slots or query processes, that tenants take and give back."""

    def __init__(self, size: int, tenants: int) -> None:
        """`tenants` is how many the service has. The only one need leave no room."""
        self._size, self._is_contested = size, tenants > 1
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, deque[threading.Event]] = {}
        self._changed = threading.Condition()

    @property
    def holders(self) -> list[str]:
        with self._changed:
            return list(+self._held)

    def wait_for_change(self) -> None:
        """Until a place is given back, or for a moment."""
        with self._changed:
            self._changed.wait(CHECK_EVERY_S)

    def has_room_for(self, tenant: str, most: int | None = None) -> bool:
        """`most` is a limit of the tenant's own."""
        with self._changed:
            # A freed place goes to whoever holds the fewest, so that shares even out.
            is_first = all(self._held[other] >= self._held[tenant] for other in self._waiting)
            free, held = self._size - self._held.total(), self._held[tenant]
            is_modest = not self._is_contested or is_within_share(held, free - 1)
            return free > 0 and is_first and is_modest and (most is None or held < most)

    def take_if_free(self, tenant: str, most: int | None = None) -> bool:
        with self._changed:
            if is_free := self.has_room_for(tenant, most):
                self._held[tenant] += 1
            return is_free

    def take(self, tenant: str) -> None:
        """For one who has asked `has_room_for`, and can no longer turn back."""
        with self._changed:
            self._held[tenant] += 1

    def give_back(self, tenant: str) -> None:
        with self._changed:
            self._held[tenant] -= 1
            self._hand_out()
            self._changed.notify_all()

    @contextmanager
    def place(self, tenant: str, check: Callable[[], None]) -> Iterator[None]:
        """Waits for a place, or until `check` raises."""
        given = threading.Event()
        with self._changed:
            self._waiting.setdefault(tenant, deque()).append(given)
            self._hand_out()
        try:
            while not given.wait(CHECK_EVERY_S):
                check()
            check()
            yield
        finally:
            with self._changed:
                if given.is_set():
                    self.give_back(tenant)
                else:
                    self._leave_line(tenant, given)
                    self._hand_out()

    def _hand_out(self) -> None:
        """Only those who get a place are woken, since hundreds of threads may be waiting."""
        while self._waiting:
            tenant = min(self._waiting, key=self._held.__getitem__)
            if not self.take_if_free(tenant):
                return
            # To the end, so that tenants who hold as many take turns.
            self._waiting[tenant] = self._waiting.pop(tenant)
            first = self._waiting[tenant][0]
            self._leave_line(tenant, first)
            first.set()

    def _leave_line(self, tenant: str, waiter: threading.Event) -> None:
        self._waiting[tenant].remove(waiter)
        if not self._waiting[tenant]:
            del self._waiting[tenant]
