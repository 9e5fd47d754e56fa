"""The worker process."""

import gc
import logging
import os
import secrets
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from redis import RedisError

from rlmd.admission.submitting import Admission
from rlmd.batches.requests import purge_runs
from rlmd.batches.steps import STEP_S, drive_batch
from rlmd.logs import facts
from rlmd.settings import Settings
from rlmd.store.deletion import purge
from rlmd.store.disks import free_bytes
from rlmd.store.erasure import erase_deleted
from rlmd.store.recipe_builds import settle_build
from rlmd.store.store import Store
from rlmd.store.suitability import wait_until_suitable
from rlmd.store.workers import WorkerReport
from rlmd_worker.daemon.chores import ChoreDoer, ChoreHandler, SharedChoreDoer
from rlmd_worker.daemon.keeper import Keeper
from rlmd_worker.daemon.pacing import Pace
from rlmd_worker.daemon.retention import clear_unfinished_uploads, expire
from rlmd_worker.daemon.slots import Slots
from rlmd_worker.daemon.stored_run import WorkerContext
from rlmd_worker.daemon.traces import send_trace
from rlmd_worker.daemon.waiting import end_if_unanswered
from rlmd_worker.daemon.webhooks import deliver_batch_webhook, deliver_webhook
from rlmd_worker.memory.cueing import CueWriter
from rlmd_worker.memory.finding import Memory
from rlmd_worker.memory.mining import Miner
from rlmd_worker.models.pooled import CallServer
from rlmd_worker.outbound.graph import groups_of
from rlmd_worker.processes.cores import CORES
from rlmd_worker.runtime import Runtime, open_runtime
from rlmd_worker.sources.browsing import list_folder

logger = logging.getLogger(__name__)

GRACE_S = 5
WATCH_EVERY_S = 0.05
CHORE_HOLD_S = 30
MINING_HOLD_S = 600
WEBHOOK_SENDERS = 32
MINERS = 3
CUE_EVERY_S = 5
REQUEST_SERVERS = 2

Condition = Callable[[], bool]


def run_worker(settings: Settings) -> None:
    settings.require_model()
    with closing(CallServer(settings)) as call_server:
        store = Store(settings)
        admission = Admission(store)
        if settings.redis_url:
            # A container's first process gets only the signals that it handles.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())
            wait_until_suitable(store.redis)
        with open_runtime(settings, settings.data_dir / "scratch", call_server) as runtime:
            gc.freeze()  # Or each full collection walks every module while every run waits.
            Worker(store, admission, runtime).run(can_work=lambda: call_server.alive)
        if not call_server.alive:
            logger.error("The process that holds the models died, so the worker has stopped.")
            sys.exit(1)


class Worker:
    """Runs a worker's background threads until a signal stops it, or it can no longer work."""

    def __init__(self, store: Store, admission: Admission, runtime: Runtime) -> None:
        self._name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self._store = store
        self._admission = admission
        self._runtime = runtime
        self._closing = threading.Event()
        self._memory = Memory(store)
        pace = Pace(len(store.settings.tenants), len(CORES.all))
        context = WorkerContext(self._name, store, admission, self._memory, self._closing, pace)
        self._slots = Slots(context, runtime)

    def run(self, can_work: Callable[[], bool]) -> None:
        store, keeper = self._store, Keeper(self._store, self._slots)
        signals: list[int] = []
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, _: signals.append(received))
        self._repeat(0.2, keeper.renew_leases, only_if=_always)
        self._repeat(1, keeper.recover_runs)
        self._repeat(1, self._report)
        self._repeat(1, self._slots.rq.beat)
        self._repeat(0, self._slots.fill_one, only_if=self._has_disk)
        self._do_chores("archive", lambda chore: store.logs.archive(chore.subject))
        self._do_chores("purge", partial(purge, store), only_if=_always)
        self._repeat(1, partial(erase_deleted, store.redis, store.room.redis_file))
        if store.room.redis_file:
            self._repeat(1, store.room.redis_file.set_room_aside, only_if=_always)
        self._do_chores("recipe", lambda chore: settle_build(store, chore.subject))
        drive = partial(drive_batch, store, self._admission)
        self._do_chores("batch", drive, store.settings.lease_s, every_s=STEP_S / 2)
        self._share_chores("batch-webhook", partial(deliver_batch_webhook, store), WEBHOOK_SENDERS)
        self._do_chores(
            "batch-purge", lambda chore: purge_runs(store, chore.subject), only_if=_always
        )
        self._do_chores("trace", partial(send_trace, store))
        self._do_chores("unanswered", partial(end_if_unanswered, store))
        self._share_chores("webhook", partial(deliver_webhook, store), WEBHOOK_SENDERS)
        for _ in range(REQUEST_SERVERS):
            self._repeat(0, partial(store.worker_requests.serve_one, self._request_handlers()))
        if store.settings.memory.enabled:
            miner, has_room = Miner(self._memory, self._runtime), self._can_keep_lessons
            self._repeat(1, self._memory.keep_up)
            if store.settings.memory.cue_calls_a_day:
                self._repeat(CUE_EVERY_S, CueWriter(store, self._runtime).keep_up, only_if=has_room)
            self._share_chores("ingest", miner.mine_upload, MINERS, MINING_HOLD_S, has_room)
            self._share_chores("mine", miner.mine_run, MINERS, MINING_HOLD_S, has_room)
        self._repeat(3600, partial(clear_unfinished_uploads, store))
        self._repeat(min(store.settings.audit_retention_days * 86_400 / 4, 600), self._trim_audit)
        if days := store.settings.retention_days:
            self._repeat(min(days * 86_400 / 4, 600), partial(expire, store, days), _always)
        logger.info("The worker is taking runs.", extra=facts(worker=self._name))
        while can_work() and not signals:
            time.sleep(WATCH_EVERY_S)
        self._closing.set()
        with suppress(RedisError):
            store.workers.withdraw(self._name)
        self._slots.hand_back(GRACE_S)

    def _request_handlers(self) -> dict[str, Callable[..., object]]:
        handlers: dict[str, Callable[..., object]] = {
            "search": self._memory.search,
            "list": partial(list_folder, self._store.settings),
        }
        if (oidc := self._store.settings.oidc) and oidc.graph:
            handlers["groups"] = partial(groups_of, oidc.graph)
        return handlers

    def _trim_audit(self) -> None:
        for tenant in self._store.settings.tenants:
            self._store.audit(tenant).trim(self._store.settings.audit_retention_days)

    def _has_disk(self) -> bool:
        """Without it a run would fail, where another worker or a later moment may do."""
        return free_bytes(self._runtime.scratch) >= 0

    def _can_keep_lessons(self) -> bool:
        """Or a model would be paid for what cannot be stored."""
        return not self._store.room.shortage()

    def _report(self) -> None:
        settings, models = self._store.settings, self._runtime.models
        unpriced = [name for name in settings.models if models.get(name).ceiling_price is None]
        report = WorkerReport(
            running=len(self._slots.held),
            slots=settings.slots,
            unpriced_models=unpriced,
            disk_is_full=not self._has_disk(),
        )
        self._store.workers.report(self._name, report)

    def _do_chores(
        self,
        kind: str,
        handle: ChoreHandler,
        hold_s: float = CHORE_HOLD_S,
        every_s: float = 0.5,
        only_if: Condition | None = None,
    ) -> None:
        doer = ChoreDoer(self._store, kind, handle, hold_s)
        self._repeat(every_s, partial(doer.do_those_due, self._closing), only_if)

    def _share_chores(
        self,
        kind: str,
        handle: ChoreHandler,
        at_once: int,
        hold_s: float = CHORE_HOLD_S,
        only_if: Condition | None = None,
    ) -> None:
        doer = SharedChoreDoer(self._store, kind, handle, hold_s, at_once)
        self._repeat(0.5, partial(doer.do_those_due, self._closing), only_if)

    def _repeat(
        self, interval_s: float, action: Callable[[], None], only_if: Condition | None = None
    ) -> None:
        """By default it rests while the private Redis needs the last of its disk for deletions."""
        may_act = only_if or self._store.room.can_write

        def repeat() -> None:
            redis_is_away = False
            while not self._closing.is_set():
                pause_s = interval_s
                try:
                    if may_act():
                        action()
                    else:
                        pause_s = max(interval_s, 0.25)
                    redis_is_away = False
                except RedisError as error:
                    if not redis_is_away and action == self._report:
                        logger.warning("Waiting for Redis: %s", error)
                    pause_s, redis_is_away = 0.25, True
                except Exception:
                    logger.exception("A background step failed, and will be tried again.")
                    pause_s = max(interval_s, 1)
                self._closing.wait(pause_s)

        threading.Thread(target=repeat, daemon=True).start()


def _always() -> bool:
    return True
