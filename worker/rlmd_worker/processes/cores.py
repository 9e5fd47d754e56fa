"""Dividing the cores among the tenants whose confined processes are computing.

The kernel shares time among threads, so whoever starts the most would get the most. Affinity needs
no privilege, can be widened again, and cannot be changed from inside a sandbox. It does not protect
the worker and its fork servers, which run on any core, so a crowd of busy processes is also niced.
"""

import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

ACTIVE_FOR_S = 5
"""Longer than most waits for a model, so that a run's next cell finds its cores free."""
DIVIDE_EVERY_S = 0.05
BUSY_AFTER_S = 1
"""A process is busy once every look for this long has found it running, or ready to."""
WEIGHT_PER_NICENESS = 1.25


@dataclass(frozen=True)
class _Spell:
    """A process's latest spell of computing."""

    start: float
    end: float

    def is_busy(self, now: float) -> bool:
        return self.end - self.start > BUSY_AFTER_S and now - self.end < BUSY_AFTER_S


class Cores:
    """Gives each active tenant an equal part of this process's cores."""

    def __init__(self, cores: Iterable[int], clock: Callable[[], float] = time.monotonic) -> None:
        self.all = frozenset(cores)
        self._clock = clock
        self._lock = threading.Lock()
        self._spells: dict[str, WeakKeyDictionary[object, _Spell]] = defaultdict(WeakKeyDictionary)
        self._seen: dict[str, float] = {}
        self._parts: dict[str, frozenset[int]] = {}
        self._busy: dict[str, int] = {}
        self._divided_at = 0.0

    def expect(self, tenant: str) -> None:
        """So that others have made room by the time it computes."""
        with self._lock:
            self._note(tenant, self._clock())

    def part_of(self, tenant: str, process: object, is_running: bool = True) -> frozenset[int]:
        """Also notes that `process` has computed, and whether it still does."""
        with self._lock:
            now, spell = self._clock(), self._spells[tenant].get(process)
            if spell and is_running and now - spell.end < BUSY_AFTER_S:
                self._spells[tenant][process] = _Spell(spell.start, now)
            else:
                self._spells[tenant][process] = _Spell(now, now)
            self._note(tenant, now)
            return self._parts[tenant]

    def niceness_of(self, tenant: str, process: object) -> int:
        """With it, a tenant's busy processes together weigh as much as one for each core."""
        with self._lock:
            is_alone = len(self._parts) == 1
            if is_alone or not self._spells[tenant][process].is_busy(self._clock()):
                return 0
            to_a_core = max(self._busy.get(tenant, 0) / len(self.all), 1)
        return int(math.log(to_a_core, WEIGHT_PER_NICENESS))

    def _note(self, tenant: str, now: float) -> None:
        self._seen[tenant] = now
        if tenant not in self._parts or now - self._divided_at > DIVIDE_EVERY_S:
            self._parts, self._divided_at = self._divide(now - ACTIVE_FOR_S), now
            self._busy = {
                name: sum(spell.is_busy(now) for spell in self._spells[name].values())
                for name in self._parts
            }

    def _divide(self, since: float) -> dict[str, frozenset[int]]:
        tenants = sorted(tenant for tenant, at in self._seen.items() if at > since)
        cores = sorted(self.all)
        if len(tenants) <= len(cores):
            return {name: frozenset(cores[i :: len(tenants)]) for i, name in enumerate(tenants)}

        def active_processes(tenant: str) -> int:
            return sum(spell.end > since for spell in self._spells[tenant].values())

        # The busiest get a core each, which keeps them off the last one, where the rest are.
        tenants.sort(key=active_processes, reverse=True)
        return {name: frozenset([cores[min(i, len(cores) - 1)]]) for i, name in enumerate(tenants)}


CORES = Cores(os.sched_getaffinity(0))


def any_is_running(pids: Iterable[int]) -> bool:
    for thread in _threads_of(pids):
        with suppress(OSError):
            status = Path(f"/proc/{thread}/task/{thread}/stat").read_bytes()
            if status.rpartition(b") ")[2].startswith(b"R"):
                return True
    return False


def keep_on(cores: frozenset[int], pids: Iterable[int]) -> None:
    for thread in _threads_of(pids):
        with suppress(OSError):  # It has just ended.
            os.sched_setaffinity(thread, cores)


def make_nicer_than_us(by: int, pids: Iterable[int]) -> None:
    """Without privilege, this cannot be undone."""
    niceness = os.getpriority(os.PRIO_PROCESS, 0) + by
    for thread in _threads_of(pids):
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, niceness)


def _threads_of(pids: Iterable[int]) -> Iterator[int]:
    for pid in pids:
        with suppress(OSError):
            yield from (int(thread.name) for thread in Path(f"/proc/{pid}/task").iterdir())
