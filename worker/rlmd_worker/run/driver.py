"""Driving one run from wherever its log stops to its last event."""

import errno
import logging
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from rlmd.contract.events import RunPrepared
from rlmd.contract.handles import find_handles
from rlmd.contract.history import History
from rlmd.contract.results import RunError
from rlmd.errors import RequestError, RunFailure, RunReleased
from rlmd_worker.calls.host import Host
from rlmd_worker.calls.registry import CallContext, host_functions
from rlmd_worker.checks.check import CheckContext
from rlmd_worker.checks.suite import CheckSuite
from rlmd_worker.engine.budget import Budget
from rlmd_worker.engine.host_functions import HostFunction, NotYet
from rlmd_worker.engine.ports import Log, Stop
from rlmd_worker.explaining.explanation import explain
from rlmd_worker.explaining.warnings import warnings_of
from rlmd_worker.masking.answering import for_the_caller, restore_explanation
from rlmd_worker.masking.inputs import Masks
from rlmd_worker.masking.prompting import MaskedAdvice
from rlmd_worker.processes.scratch import remove_tree
from rlmd_worker.run.engines import engine_for
from rlmd_worker.run.following import prepared_before, stages_of
from rlmd_worker.run.masking import (
    require_named_hidden,
    require_recipe_fits,
    require_same_masks,
    require_tools_shut_out,
)
from rlmd_worker.run.modes import LoopParts, mode_of
from rlmd_worker.run.opening import InputOpener
from rlmd_worker.run.preparing import prepare
from rlmd_worker.run.publishing import publish_accepted
from rlmd_worker.runtime import Runtime
from rlmd_worker.sources.pins import Pins
from rlmd_worker.tenant import TenantContext
from rlmd_worker.workspace.live_folder import LiveFolder
from rlmd_worker.workspace.sandboxes import Sandboxes
from rlmd_worker.workspace.working import WORK, RunWorkspace

logger = logging.getLogger(__name__)


class RunDriver:
    """Assembles a run's parts on this worker, and runs its loop."""

    def __init__(
        self,
        runtime: Runtime,
        log: Log,
        stop: Stop,
        tenant: TenantContext,
        recorded: History | None = None,
        parent_budget: Budget | None = None,
        parent_pins: Pins | None = None,
    ) -> None:
        """`recorded` is the run to replay, or to make a recipe of."""
        self.runtime, self.log, self.stop, self.tenant = runtime, log, stop, tenant
        self._recorded, self._masks = recorded, tenant.masks
        self._mode = mode_of(log.history.queued, recorded)
        self._source = recorded if log.history.queued.recipe_of else None
        self._budget = Budget(log, parent_budget)
        self._pins = Pins(log.history, parent_pins)

    def run(self) -> None:
        """Ends the run or leaves it waiting, unless it raises RunReleased."""
        history = self.log.history
        self.stop.expire_in(history.spec.limits.run_timeout_s - history.worked_seconds)
        with ExitStack() as cleanup:
            error = None
            try:
                scratch = Path(tempfile.mkdtemp(dir=self.runtime.scratch))
                cleanup.callback(remove_tree, scratch)
                is_resumed = history.accepted is not None
                if not is_resumed:
                    self._work(scratch, cleanup)
                if self._mode.publishes:
                    publish_accepted(
                        self.log, self.tenant, self.runtime.queries, scratch, self.stop, is_resumed
                    )
            except RunReleased:
                raise
            except NotYet as not_yet:
                cleanup.close()  # First, so that a run which is seen to wait holds nothing.
                self.log.append(not_yet.event)
                return
            except Exception as cause:
                error = as_run_error(cause)
                error.message = self.runtime.redact(error.message)
                cleanup.close()  # First, as the log may be on the disk that the run has filled.
            finished = history.finish(error)
            finished.explanation = None if error else explain(history)
            if finished.explanation and history.accepted and history.accepted.masked:
                restore_explanation(finished.explanation, history.accepted.masked.values)
            finished.warnings = warnings_of(history, finished.explanation)
            self.log.append(finished)

    def _work(self, scratch: Path, cleanup: ExitStack) -> None:
        runtime, history = self.runtime, self.log.history
        with closing(Host(self.log, self.stop, runtime.redact, self._mode.replayed)) as host:
            publishes = self._mode.publishes
            opener = InputOpener(
                runtime, self.tenant, history, host, self._pins, self.stop, scratch, publishes
            )
            own = opener.mask(self._recorded)
            if masks := own or self.tenant.masks:
                self._work_under(masks)
            sandboxes, tenant = opener.open(own), self.tenant
            host.functions = sandboxes.inputs.functions | self._host_functions(host, sandboxes)
            host.functions |= own.functions if own else {}
            usages = {name: each.usage for name, each in host.functions.items() if each.usage}
            context = CheckContext(
                history, sandboxes, runtime.queries, self._mode.replayed, self._masks, own
            )
            prepared = self._prepare(context, usages.values())
            stages = stages_of(history, host.functions, tenant.extensions, runtime.settings)
            workspace = RunWorkspace(sandboxes, stages, tenant.store_file)
            cleanup.callback(workspace.close)
            checks = CheckSuite(context, prepared.verifiers)
            engine = partial(engine_for, self.log, runtime, self._budget, self.stop)
            with for_the_caller(own.vault if own else None):
                self._mode.loop(LoopParts(self.log, workspace, checks, tenant, engine)).run()

    def _work_under(self, masks: Masks) -> None:
        self._masks, history = masks, self.log.history
        require_tools_shut_out(history, self.tenant, masks)
        if advice := self.tenant.advice:
            tasks = [run.queued.spec.task for run in history.chain]
            self.tenant = replace(self.tenant, advice=MaskedAdvice(advice, masks.vault, tasks))

    def _host_functions(self, host: Host, sandboxes: Sandboxes) -> dict[str, HostFunction]:
        tenant, scratch = self.tenant, sandboxes.scratch
        context = CallContext(
            runtime=self.runtime,
            tenant=tenant,
            log=self.log,
            budget=self._budget,
            sandboxes=sandboxes,
            folder=LiveFolder(scratch / WORK, tenant.store_file, tenant.load_file, self.stop),
            on_rewind=host.on_rewind.append,
            drive_child=self._drive_child,
            source=self._source,
            masks=self._masks,
        )
        return host_functions(context)

    def _drive_child(self, log: Log, tenant: TenantContext, stop: Stop) -> None:
        RunDriver(
            self.runtime,
            log,
            stop.child(),
            tenant,
            parent_budget=self._budget,
            parent_pins=self._pins,
        ).run()

    def _prepare(self, context: CheckContext, usages: Iterable[str]) -> RunPrepared:
        """Once for each run. After that, its input files must be as they were."""
        history = self.log.history
        logged = history.last(RunPrepared)
        prepared = logged or self._mode.inherited()
        pinned = prepared or prepared_before(history)
        files = context.sandboxes.inputs.files
        outdated = [] if self._masks else files.go_back_to(pinned.sources, self.tenant.load_file)
        files.require_unchanged(pinned.sources)
        if not self.tenant.masks:
            read_before = history.chain[-1:] if prepared else history.earlier[-1:]
            for run in read_before:
                require_same_masks(pinned, list(find_handles(run.spec.inputs)), self._masks)
            require_recipe_fits(history, self._masks)
            require_named_hidden(self._masks)
        if not prepared:
            prepared = prepare(context, self.runtime, self.tenant, usages)
            prepared.outdated_inputs = outdated
            # Only a conversation pays for copies, and none is made of what a mask must hide.
            if history.spec.may_ask and not self._masks:
                asking = [run for run in history.earlier if run.spec.may_ask]
                files.keep(self.tenant.store_file, asking[-1].sources if asking else [])
        if not logged:
            self.log.append(prepared)
        return prepared


def as_run_error(cause: Exception) -> RunError:
    # A RequestError means that something which was admitted has since been removed.
    if isinstance(cause, RunFailure | RequestError):
        return RunError(code=cause.code, message=str(cause))
    if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
        return RunError(code="storage_full", message="The worker's disk is full.")
    logger.error("The run met an unexpected error.", exc_info=cause)
    message = f"The worker failed with {type(cause).__name__}; its log has the cause."
    return RunError(code="internal_error", message=message)
