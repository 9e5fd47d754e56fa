"""Liveness: renewing this worker's leases, and requeueing the runs of workers that fell silent."""

import logging
import time
from contextlib import suppress

from rlmd.errors import NotFound, RunReleased
from rlmd.logs import facts
from rlmd.store.store import Store
from rlmd_worker.daemon.leases import TRUSTED_SHARE
from rlmd_worker.daemon.slots import Slots

logger = logging.getLogger(__name__)


class Keeper:
    """Renews this worker's leases, and requeues the runs whose leases have expired."""

    def __init__(self, store: Store, slots: Slots) -> None:
        self._store = store
        self._slots = slots
        self._heard_since = self._last_heard = time.monotonic()

    def renew_leases(self) -> None:
        """This is also how a run learns that it was cancelled."""
        # The same run can be here twice: on its way out, and taken anew with a later token.
        held = sorted(self._slots.held, key=lambda run: run.token)
        tokens = {run.record.id: run.token for run in held}
        trusted_until = time.monotonic() + self._store.settings.lease_s * TRUSTED_SHARE
        lost = self._store.leases.renew(tokens)
        for run in held:
            if run.record.id in lost or run.token != tokens[run.record.id]:
                run.stop.set(RunReleased("The run was cancelled or taken over."))
            else:
                run.stop.trust_until(trusted_until)
        now = time.monotonic()
        if now - self._last_heard > self._store.settings.lease_s / 2:
            self._heard_since = now
        self._last_heard = now

    def recover_runs(self) -> None:
        # After Redis was away every lease looks expired, until the living have renewed theirs.
        now, store = time.monotonic(), self._store
        if now - self._heard_since > 1 and now - self._last_heard < 1:
            for run_id in store.leases.expired():
                with suppress(NotFound, RunReleased):
                    record = store.runs.get(run_id)
                    if record.summary.status == "running":
                        store.requeue(record, "worker_lost")
                        logger.warning("The run's worker was lost.", extra=facts(run_id=run_id))
        for tenant in store.settings.tenants:
            store.queue.reconcile(tenant)
