"""Driving one run from wherever its log stops to its last event."""

import errno
import logging
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from rlmd.contract.events import RunPrepared
from rlmd.contract.history import History
from rlmd.contract.results import RunError
from rlmd.errors import RequestError, RunFailure, RunReleased
from rlmd_worker.checks.suite import CheckSuite
from rlmd_worker.engine.asking import ModelReplies
from rlmd_worker.engine.loop import Loop
from rlmd_worker.engine.replay import Replay
from rlmd_worker.ports import Log, Stop
from rlmd_worker.preparing import prepare
from rlmd_worker.runtime import Runtime
from rlmd_worker.sandbox.scratch import remove_tree
from rlmd_worker.sources.files import InputFiles
from rlmd_worker.tenancy import Tenancy
from rlmd_worker.workspace import RunWorkspace, Sandboxes

logger = logging.getLogger(__name__)


@dataclass
class Job:
    runtime: Runtime
    log: Log
    stop: Stop
    tenancy: Tenancy
    recorded: History | None = None
    """The run to replay."""

    def run(self) -> None:
        """Ends the run, unless it raises RunReleased."""
        history = self.log.history
        self.stop.expire_in(history.spec.limits.run_timeout_s - history.worked_seconds)
        with ExitStack() as cleanup:
            error = None
            try:
                if not history.accepted:
                    self._work(cleanup)
            except RunReleased:
                raise
            except Exception as cause:
                error = as_run_error(cause)
            self.log.append(history.finish(error))

    def _work(self, cleanup: ExitStack) -> None:
        runtime, spec = self.runtime, self.log.history.spec
        scratch = Path(tempfile.mkdtemp(dir=runtime.scratch))
        cleanup.callback(remove_tree, scratch)
        inputs = InputFiles(spec.inputs, self.tenancy.origin, scratch / "inputs", self.stop)
        disk_mb = runtime.settings.sandbox_disk_mb
        sandboxes = Sandboxes(runtime.pool, spec, inputs, scratch, disk_mb, self.stop)
        prepared = self._prepare(sandboxes)
        checks = CheckSuite(sandboxes, prepared.verifiers)
        workspace = RunWorkspace(sandboxes, prepared.seed, self.tenancy.store_artifact)
        cleanup.callback(workspace.close)
        if self.recorded:
            replay = Replay(self.log, self.recorded)
            Loop(replay, replay, workspace, checks).run()
        else:
            replies = ModelReplies(self.log, runtime.models.get(spec.model), self.stop)
            Loop(self.log, replies, workspace, checks, self.tenancy.advice).run()

    def _prepare(self, sandboxes: Sandboxes) -> RunPrepared:
        """Once for each run. A replay takes over what the recorded run was given."""
        prepared = self.log.history.last(RunPrepared)
        pinned = prepared or (self.recorded.last(RunPrepared) if self.recorded else None)
        if pinned:
            sandboxes.inputs.require_unchanged(pinned.sources)
        if not prepared:
            if pinned:
                prepared = RunPrepared(**pinned.model_dump(exclude={"at"}))
            else:
                prepared = prepare(sandboxes, self.runtime, self.tenancy)
            self.log.append(prepared)
        return prepared


def as_run_error(cause: Exception) -> RunError:
    if isinstance(cause, RunFailure):
        return RunError(code=cause.code, message=str(cause))
    if isinstance(cause, RequestError):  # What was admitted has since been removed.
        return RunError(code=cause.code, message=str(cause))
    if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
        return RunError(code="storage_full", message="The worker's disk is full.")
    logger.error("The run met an unexpected error.", exc_info=cause)
    message = f"The worker failed with {type(cause).__name__}; its log has the cause."
    return RunError(code="internal_error", message=message)
