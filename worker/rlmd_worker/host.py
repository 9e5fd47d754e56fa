"""Host calls: the one way in which code in a sandbox gets anything from outside it.

Each call is logged with its result. A sandbox that is rebuilt, here or on another worker, is served
from the log, matched by content and occurrence, since threads reorder calls.
"""

import contextvars
import hashlib
import json
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from rlmd.contract.events import HostCalled, ReplayDiverged
from rlmd.contract.history import History
from rlmd.contract.results import FileFacts
from rlmd.contract.sources import Source
from rlmd.contract.usage import CallUsage
from rlmd.errors import HostError, RequestError, RlmdError, RunFailure, RunReleased, SourceError
from rlmd_worker.engine.prompts import clip
from rlmd_worker.ports import MAX_CALLS, Log, Stop

logger = logging.getLogger(__name__)

THREADS = 64
MAX_LOGGED_CHARACTERS = 256 * 2**20
SHOWN_ARGUMENTS = 500


@dataclass
class HostResult:
    value: Any = None
    """JSON, for the cell."""
    error: str | None = None
    """Raised in the cell. Return it, instead of raising HostError, to log the other fields too."""
    sources: list[Source] = field(default_factory=list)
    files: list[FileFacts] = field(default_factory=list)
    """Written into the working folder, and kept so that `restore` can put them back."""
    removed: list[str] = field(default_factory=list)
    usage: CallUsage | None = None


@dataclass(frozen=True)
class HostCall:
    arguments: dict[str, Any]
    """From the sandbox, so not to be trusted."""
    key: str
    """The same for this call on every worker, and for no other call of the run."""
    stop: Stop


@dataclass(frozen=True)
class HostFunction:
    call: Callable[[HostCall], HostResult]
    """HostError, SourceError and RequestError go to the cell. RunFailure ends the run."""
    restore: Callable[[HostCalled], None] | None = None
    """Repeats a logged call's effects on this worker, when it is served from the log."""
    read_only: bool = False
    """Validators may call it too."""


class Host:
    def __init__(
        self, log: Log, stop: Stop, redact: Callable[[str], str], recorded: History | None
    ) -> None:
        self.functions: dict[str, HostFunction] = {}
        self.on_rewind: list[Callable[[], None]] = []
        self.missing = 0
        """Calls that had to be made anew since the last `rewind`."""
        self._log = log
        self._run_stop = stop
        self._stop = stop.child()
        self._redact = redact
        self._recorded = {call.key: call for call in recorded.all(HostCalled)} if recorded else None
        self._calls: dict[str, Future[HostCalled]] = {}
        for call in log.history.all(HostCalled):
            self._calls[call.key] = Future()
            self._calls[call.key].set_result(call)
        self._occurrences: Counter[str] = Counter()
        self._logged_characters = 0
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(THREADS, "host-call")

    def rewind(self) -> None:
        """A new sandbox starts, and will repeat the calls of the cells that it runs again."""
        with self._lock:
            self._occurrences.clear()
            self.missing = 0
        for forget in self.on_rewind:
            forget()

    def start(
        self, name: str, arguments: dict[str, Any], read_only: bool
    ) -> Future[Mapping[str, Any]]:
        """The answer for the sandbox: a `value`, or an `error`."""
        content = json.dumps([name, arguments, read_only], sort_keys=True)
        digest = hashlib.sha256(content.encode()).hexdigest()[:32]
        with self._lock:
            self._occurrences[digest] += 1
            key = f"{digest}-{self._occurrences[digest]}"
            is_new = key not in self._calls
            if is_new and len(self._calls) >= MAX_CALLS:
                raise RunFailure("too_many_calls", f"The run made {MAX_CALLS:,} host calls.")
            self.missing += is_new
            logged = self._calls.setdefault(key, Future())
        work = self._make if is_new else self._serve
        call = HostCall(arguments, key, self._stop)
        context = contextvars.copy_context()
        return self._threads.submit(context.run, self._answer, work, name, call, logged, read_only)

    def close(self) -> None:
        """Calls that nobody waits for any more are ended before the run's last event."""
        self._stop.set(RunReleased("The run is ending."))
        self._threads.shutdown(cancel_futures=True)

    def _answer(
        self,
        work: Callable[[str, HostCall, Future[HostCalled]], HostCalled],
        name: str,
        call: HostCall,
        logged: Future[HostCalled],
        read_only: bool,
    ) -> Mapping[str, Any]:
        function = self.functions.get(name)
        try:
            if function is None or (read_only and not function.read_only):
                with self._lock:
                    self._calls.pop(call.key, None)
                return {"error": f"{name[:80]} cannot be called here."}
            event = work(name, call, logged)
        except Exception as error:
            if not logged.done():
                logged.set_exception(error)
            if not isinstance(error, RlmdError):
                logger.error("A host call met an unexpected error.", exc_info=error)
                error = RunFailure(
                    "internal_error", f"{name} failed; the worker's log has the cause."
                )
            # A call that was only let go has nothing to tell the run.
            if not (isinstance(error, RunReleased) and self._stop.is_set):
                self._run_stop.set(error)
            return {"error": "The run is ending."}
        return {"value": event.value} if event.error is None else {"error": event.error}

    def _serve(self, name: str, call: HostCall, logged: Future[HostCalled]) -> HostCalled:
        event = logged.result()
        if (restore := self.functions[name].restore) and event.error is None:
            restore(event)
        return event

    def _make(self, name: str, call: HostCall, logged: Future[HostCalled]) -> HostCalled:
        started, turn = time.monotonic(), len(self._log.history.turns)
        shown = clip(json.dumps(call.arguments, ensure_ascii=False), SHOWN_ARGUMENTS)
        if self._recorded is None:
            result = self._perform(name, call)
        else:
            result = self._from_recording(name, call, turn, shown)
        event = HostCalled(
            turn=turn,
            name=name,
            key=call.key,
            arguments=shown,
            seconds=time.monotonic() - started,
            **vars(result),
        )
        self._log.append(event)
        logged.set_result(event)
        return event

    def _perform(self, name: str, call: HostCall) -> HostResult:
        call.stop.check()
        if self._logged_characters > MAX_LOGGED_CHARACTERS:
            return HostResult(error="This run has received too much data through calls.")
        try:
            result = self.functions[name].call(call)
        except (HostError, SourceError, RequestError) as error:
            result = HostResult(error=str(error))
        self._logged_characters += len(json.dumps(result.value))
        result.error = result.error and self._redact(result.error)
        return result

    def _from_recording(self, name: str, call: HostCall, turn: int, shown: str) -> HostResult:
        if not (earlier := (self._recorded or {}).get(call.key)):
            self._log.append(ReplayDiverged(turn=turn, part=name, recorded="", replayed=shown))
            return HostResult(error="The recorded run did not make this call.")
        if (restore := self.functions[name].restore) and earlier.error is None:
            restore(earlier)
        return HostResult(
            earlier.value, earlier.error, earlier.sources, earlier.files, earlier.removed
        )
