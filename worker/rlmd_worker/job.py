"""Driving one run from wherever its log stops to its last event."""

import errno
import logging
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from rlmd.contract.events import FilePublished, RunPrepared
from rlmd.contract.history import History
from rlmd.contract.results import FileFacts, RunError
from rlmd.errors import RequestError, RunFailure, RunReleased, SourceError
from rlmd_worker.checks.suite import CheckSuite
from rlmd_worker.engine.asking import ModelReplies
from rlmd_worker.engine.loop import Loop
from rlmd_worker.engine.replay import Replay
from rlmd_worker.host import Host
from rlmd_worker.ports import Log, Stop
from rlmd_worker.preparing import prepare
from rlmd_worker.runtime import Runtime
from rlmd_worker.sandbox.scratch import remove_tree
from rlmd_worker.sources.connections import Surroundings
from rlmd_worker.sources.files import InputFiles
from rlmd_worker.sources.inputs import Inputs
from rlmd_worker.sources.publishing import publish
from rlmd_worker.tenancy import Tenancy
from rlmd_worker.workspace import INPUTS, RunWorkspace, Sandboxes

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
                scratch = Path(tempfile.mkdtemp(dir=self.runtime.scratch))
                cleanup.callback(remove_tree, scratch)
                if not (resumed := bool(history.accepted)):
                    self._work(scratch, cleanup)
                self._publish(scratch, resumed)
            except RunReleased:
                raise
            except Exception as cause:
                error = as_run_error(cause)
                error.message = self.runtime.redact(error.message)
            self.log.append(history.finish(error))

    def _work(self, scratch: Path, cleanup: ExitStack) -> None:
        runtime, spec = self.runtime, self.log.history.spec
        with closing(Host(self.log, self.stop, runtime.redact, self.recorded)) as host:
            inputs = self._open_inputs(scratch / INPUTS, host)
            disk_mb, replaying = runtime.settings.sandbox_disk_mb, self.recorded is not None
            sandboxes = Sandboxes(
                runtime.pool, spec, inputs, host, scratch, disk_mb, self.stop, replaying
            )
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

    def _open_inputs(self, folder: Path, host: Host) -> Inputs:
        history, origin = self.log.history, self.tenancy.origin

        def surroundings(where: str, number: int) -> Surroundings:
            (folder / str(number)).mkdir()
            return Surroundings(
                input=where,
                settings=self.runtime.settings,
                storage=origin.storage,
                history=history,
                recorded=self.recorded,
                folder=folder / str(number),
                stop=self.stop,
                on_rewind=host.on_rewind.append,
                shared=self.runtime.shared,
            )

        folder.mkdir()
        files = InputFiles(history.spec.inputs, origin, folder, self.stop)
        inputs = Inputs(history.spec.inputs, files, surroundings)
        host.functions |= inputs.functions
        return inputs

    def _publish(self, scratch: Path, resumed: bool) -> None:
        history = self.log.history
        done = {event.path for event in history.all(FilePublished)}
        accepted = None if self.recorded else history.accepted
        self.stop.expire_in(float("inf"))  # The answer is accepted, so it is delivered.
        for number, publication in enumerate(accepted.publications if accepted else ()):
            if publication.path not in done:
                content, facts = scratch / f"publish-{number}", FileFacts(**dict(publication))
                facts.name = publication.artifact
                self.tenancy.load_artifact(facts, content)
                self.stop.wait_until_sure()
                try:
                    publish(self.tenancy.origin.storage, publication, content, resumed)
                except (SourceError, RequestError) as error:
                    raise RunFailure("publish_failed", str(error)) from None
                self.log.append(FilePublished(**dict(publication)))

    def _prepare(self, sandboxes: Sandboxes) -> RunPrepared:
        """Once for each run. A replay takes over what the recorded run was given."""
        prepared = self.log.history.last(RunPrepared)
        pinned = prepared or (self.recorded.last(RunPrepared) if self.recorded else None)
        if pinned:
            sandboxes.inputs.files.require_unchanged(pinned.sources)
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
