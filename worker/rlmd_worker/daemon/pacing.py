"""Dividing the worker's own time among tenants.

The interpreter shares its time among threads, so a tenant with hundreds of quick runs would get
nearly all of it.
"""

import threading
import time

from rlmd.shares import LEFT_FREE
from rlmd_worker.engine.ports import Stop
from rlmd_worker.processes.cores import ACTIVE_FOR_S

CORES_KEPT_BUSY = 4
"""By a worker that uses all of one: its turns also cost litellm, Redis and sandboxes their time."""
PART_ALONE = 1 / (1 + LEFT_FREE)
PART_BESIDE_OTHERS = 1 / 3
SAVED_UP_S = 1
"""A tenant that has been quiet may spend its part of this long at once."""
LARGEST_STEP_S = 0.1
"""One long step, such as hashing a large input, does not hold up all of its tenant's runs."""


class Pace:
    """Holds each tenant's runs to a part of the time that the worker can spend."""

    def __init__(self, tenants: int, cores: int) -> None:
        """`tenants` is how many the service has. The only one is never held."""
        self._is_contested = tenants > 1
        self._capacity = min(1, cores / CORES_KEPT_BUSY)
        self._lock = threading.Lock()
        self._thread = threading.local()
        self._last_step: dict[str, float] = {}
        self._paid_off_at: dict[str, float] = {}
        self._next_start_at: dict[str, float] = {}

    def note_step(self, tenant: str) -> float:
        """Charges what this thread has computed since its last step."""
        used = time.thread_time() - getattr(self._thread, "used", 0)
        self._thread.used = time.thread_time()
        return self.charge(tenant, used, time.monotonic())

    def wait_after_step(self, stop: Stop) -> None:
        until = self.note_step(stop.tenant)
        while (left := until - time.monotonic()) > 0 and not stop.is_set:
            time.sleep(min(left, Stop.POLL_S))

    def note_start(self, tenant: str) -> None:
        """The next start waits in line, as a step does. A busy run may never leave a gap for it."""
        self._next_start_at[tenant] = self._paid_off_at.get(tenant, 0)

    def may_start(self, tenant: str) -> bool:
        return self._next_start_at.get(tenant, 0) <= time.monotonic()

    def charge(self, tenant: str, used_s: float, now: float) -> float:
        """The time at which the tenant's thread may go on."""
        if not self._is_contested:
            return now
        with self._lock:
            self._last_step[tenant] = now
            at_work = sum(at > now - ACTIVE_FOR_S for at in self._last_step.values())
            part = self._capacity * (PART_ALONE if at_work == 1 else PART_BESIDE_OTHERS)
            start = max(self._paid_off_at.get(tenant, 0), now - SAVED_UP_S)
            self._paid_off_at[tenant] = start + min(used_s, LARGEST_STEP_S) / part
            return self._paid_off_at[tenant]
