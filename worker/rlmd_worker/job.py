"""Driving one run from wherever its log stops to its last event."""

import errno
import logging
import secrets
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from rlmd.contract.events import RunPrepared
from rlmd.contract.history import History
from rlmd.contract.results import FileFacts, RunError
from rlmd.errors import RunFailure, RunReleased
from rlmd_worker.checks.suite import CheckSuite
from rlmd_worker.engine.asking import ModelReplies
from rlmd_worker.engine.loop import Loop
from rlmd_worker.engine.prompts import system_prompt, task_prompt
from rlmd_worker.engine.replay import Replay
from rlmd_worker.ports import Log, Stop
from rlmd_worker.runtime import Runtime
from rlmd_worker.sandbox.scratch import remove_tree
from rlmd_worker.sources.files import InputFiles, Origin
from rlmd_worker.workspace import RunWorkspace, Sandboxes

logger = logging.getLogger(__name__)


@dataclass
class Job:
    runtime: Runtime
    log: Log
    stop: Stop
    origin: Origin
    store_artifact: Callable[[FileFacts, Path], None]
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
        inputs = InputFiles(spec.inputs, self.origin, scratch / "inputs", self.stop)
        disk_mb = runtime.settings.sandbox_disk_mb
        sandboxes = Sandboxes(runtime.pool, spec, inputs, scratch, disk_mb, self.stop)
        checks = CheckSuite(sandboxes)
        prepared = self._prepare(inputs, checks)
        workspace = RunWorkspace(sandboxes, prepared.seed, self.store_artifact)
        cleanup.callback(workspace.close)
        if self.recorded:
            replay = Replay(self.log, self.recorded)
            Loop(replay, replay, workspace, checks).run()
        else:
            replies = ModelReplies(self.log, runtime.models.get(spec.model), self.stop)
            Loop(self.log, replies, workspace, checks).run()

    def _prepare(self, inputs: InputFiles, checks: CheckSuite) -> RunPrepared:
        history = self.log.history
        prepared = history.last(RunPrepared)
        pinned = prepared or (self.recorded.last(RunPrepared) if self.recorded else None)
        if pinned:
            inputs.require_unchanged(pinned.sources)
        if not prepared:
            prepared = RunPrepared(
                seed=pinned.seed if pinned else secrets.randbits(32),
                sources=inputs.sources,
                system=system_prompt(self.runtime.pool.libraries),
                prompt=task_prompt(history.spec, inputs.describe(), checks.names),
            )
            self.log.append(prepared)
        return prepared


def as_run_error(cause: Exception) -> RunError:
    if isinstance(cause, RunFailure):
        return RunError(code=cause.code, message=str(cause))
    if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
        return RunError(code="storage_full", message="The worker's disk is full.")
    logger.error("The run met an unexpected error.", exc_info=cause)
    message = f"The worker failed with {type(cause).__name__}; its log has the cause."
    return RunError(code="internal_error", message=message)
