"""Dividing the worker's own time among tenants.

The interpreter shares its time among threads, so a tenant with hundreds of quick runs would get
nearly all of it.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from rlmd.shares import LEFT_FREE
from rlmd_worker.engine.ports import Stop
from rlmd_worker.processes.cores import ACTIVE_FOR_S

CORES_KEPT_BUSY = 4
"""By a worker that uses all of one: its turns also cost litellm, Redis and sandboxes their time."""
PART_ALONE = 1 / (1 + LEFT_FREE)
PART_BESIDE_OTHERS = 1 / 3
SAVED_UP_S = 1
"""A tenant that has been quiet may spend its part of this long at once."""
MAKE_WAY_S = 0.5
"""A tenant that was alone loses its part of this long, since what it has begun must drain first."""
START_S = 0.01
"""For a run's sandbox and archiving, which cost time outside its own thread."""
LARGEST_STEP_S = 0.1
"""One long step, such as hashing a large input, does not hold up all of its tenant's runs."""


@dataclass
class _Account:
    """A tenant's seconds of the worker's time. A step goes on once what it spent is earned."""

    spent: float = 0
    earned: float = 0
    earned_until: float = 0
    spent_at_last_start: float = 0


class Pace:
    """Holds each tenant's runs to a part of the time that the worker can spend."""

    def __init__(
        self, tenants: int, cores: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """`tenants` is how many the service has. The only one is never held."""
        self._is_contested = tenants > 1
        self._capacity = min(1, cores / CORES_KEPT_BUSY)
        self._clock = clock
        self._lock = threading.Lock()
        self._thread = threading.local()
        self._accounts: defaultdict[str, _Account] = defaultdict(_Account)
        self._latest_steps: dict[str, float] = {}
        """When the two tenants who worked last did so."""

    def note_step(self, tenant: str) -> float:
        """Charges what this thread has computed since its last step."""
        before, self._thread.used = getattr(self._thread, "used", 0), time.thread_time()
        return self.charge(tenant, self._thread.used - before)

    def wait_after_step(self, stop: Stop) -> None:
        spent = self.note_step(stop.tenant)
        while (left := self.time_to_earn(stop.tenant, spent)) > 0 and not stop.is_set:
            time.sleep(min(left, Stop.POLL_S))

    def note_start(self, tenant: str) -> None:
        """The next start waits in line, as a step does. A busy run may never leave a gap for it."""
        spent = self.charge(tenant, START_S)
        self._accounts[tenant].spent_at_last_start = spent

    def may_start(self, tenant: str) -> bool:
        with self._lock:
            spent = self._accounts[tenant].spent_at_last_start
        return self.time_to_earn(tenant, spent) == 0

    def charge(self, tenant: str, used_s: float) -> float:
        """Returns all that the tenant has spent."""
        with self._lock:
            account = self._credited(tenant)
            self._note_at_work(tenant)
            account.spent += min(used_s, LARGEST_STEP_S) if self._is_contested else 0
            return account.spent

    def time_to_earn(self, tenant: str, spent: float) -> float:
        """At its present part, so that steps which already wait make room for a newcomer too."""
        with self._lock:
            return max(spent - self._credited(tenant).earned, 0) / self._part_of(tenant)

    def _note_at_work(self, tenant: str) -> None:
        at_work = self._at_work()
        others = [step for step in self._latest_steps.items() if step[0] != tenant]
        self._latest_steps = dict([*others[-1:], (tenant, self._clock())])
        if len(at_work) == 1 and tenant not in at_work:
            [was_alone] = at_work
            self._credited(was_alone).earned -= self._part_of(was_alone) * MAKE_WAY_S

    def _credited(self, tenant: str) -> _Account:
        account, now, part = self._accounts[tenant], self._clock(), self._part_of(tenant)
        earned = account.earned + part * (now - account.earned_until)
        account.earned, account.earned_until = min(earned, account.spent + part * SAVED_UP_S), now
        return account

    def _part_of(self, tenant: str) -> float:
        return self._capacity * (PART_BESIDE_OTHERS if self._at_work() - {tenant} else PART_ALONE)

    def _at_work(self) -> set[str]:
        since = self._clock() - ACTIVE_FOR_S
        return {tenant for tenant, at in self._latest_steps.items() if at > since}
