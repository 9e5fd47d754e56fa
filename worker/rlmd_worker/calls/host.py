"""Host calls: the one way in which code in a sandbox gets anything from outside it.

Each call is logged with its result. A sandbox that is rebuilt, here or on another worker, is served
from the log. A logged call belongs to the turn that made it, so a later turn that asks the same
gets a new answer. Only the model calls of a cell that never finished pass to later turns.
"""

import contextvars
import hashlib
import json
import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from functools import partial
from typing import Any

from rlmd.contract.events import CallKind, HostCalled, ReplayDiverged
from rlmd.contract.history import History
from rlmd.errors import HostError, RequestError, RlmdError, RunFailure, RunReleased, SourceError
from rlmd_confined.cell.clip import clip
from rlmd_worker.calls.change_order import ChangeOrder
from rlmd_worker.calls.earlier import EarlierCalls, unused_replies
from rlmd_worker.calls.known_calls import KnownCall, KnownCalls
from rlmd_worker.engine.host_functions import HostCall, HostFunction, HostResult, NotYet
from rlmd_worker.engine.ports import MAX_CALLS, Log, Stop
from rlmd_worker.processes.answers import answered, refuse

logger = logging.getLogger(__name__)

THREADS = 64
MAX_LOGGED_CHARACTERS = 256 * 2**20
SHOWN_ARGUMENTS = 500
GRACE_S = 5
TOO_LATE = "After a restart, this call came later than before, so its changes are lost. Call again."
NOT_MADE_THEN = "This cell is from an earlier request, and did not make this call then."


class Host:
    """Answers the calls of one run's sandboxes, from the log where it can."""

    def __init__(
        self, log: Log, stop: Stop, redact: Callable[[str], str], recorded: History | None
    ) -> None:
        self.functions: dict[str, HostFunction] = {}
        self.on_rewind: list[Callable[[], None]] = []
        self.new_calls = 0
        """Calls since the last `rewind` that their turn had not made before."""
        self._log = log
        self._run_stop = stop
        self._stop = stop.child()
        self._redact = redact
        self._is_replay = recorded is not None
        self._original = recorded or log.history
        own = log.history.all(HostCalled)
        self._known = KnownCalls([*own, *(recorded.all(HostCalled) if recorded else ())])
        self._in_own_log = {event.key for event in own}
        self._order = ChangeOrder()
        self._changes: list[Future[Mapping[str, Any]]] = []
        self._turn = 0
        self._turn_began = 0
        self._unfinished: list[int] = []
        self._is_repeat = False
        self._logged_characters = 0
        self._paid_earlier = unused_replies(log.history.earlier)
        self._to_come: list[History] = []
        self._earlier: EarlierCalls | None = None
        self._not_yet: NotYet | None = None
        self._under_way = 0
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(THREADS, "host-call")

    def rewind(self) -> None:
        """A new sandbox starts, and will repeat the calls of the cells that it runs again."""
        self._order.expect((), 0)
        wait(self._changes)  # Those of the last sandbox must not reach the new one's folder.
        self._changes.clear()
        with self._lock:
            self._known.rewind()
            self.new_calls = 0
        self._to_come = list(self._log.history.earlier)
        self.move_on()

    def move_on(self) -> None:
        """Cells from here on are those of the conversation's next run, and lastly this run's."""
        run = self._to_come.pop(0) if self._to_come else None
        self._earlier = EarlierCalls(run, self.functions) if run else None
        for forget in self.on_rewind:
            forget()

    def begin_cell(self, number: int) -> None:
        """Calls from here on belong to this turn."""
        if self._earlier:
            self._earlier.turn = number
            return
        *earlier, turn = self._log.history.turns[:number]
        with self._lock:
            self._turn_began = self._original.turns[number - 1].reply.number
            self._unfinished = [each.number for each in earlier if each.cell is None]
            self._turn, self._is_repeat = number, turn.cell is not None or self._is_replay
        changes = [call for call in turn.calls if self._changes_files(call.name)]
        if changes and not self._is_repeat:
            took_s = (changes[-1].at - turn.reply.at).total_seconds()
            patience_s = min(2 * took_s, self._log.history.spec.limits.turn_timeout_s) + GRACE_S
            self._order.expect((call.key for call in changes), patience_s)
        else:
            self._order.expect((), 0)

    def start(
        self, name: str, arguments: dict[str, Any], read_only: bool
    ) -> Future[Mapping[str, Any]]:
        """The answer for the sandbox: a `value`, or an `error`."""
        if self._earlier and not read_only:
            answer = self._earlier.answer(name, _digest(name, arguments, read_only))
            self.new_calls += answer is None
            return answered(answer or {"error": NOT_MADE_THEN})
        function = self.functions.get(name)
        if function is None or function.for_checks or (read_only and not function.read_only):
            return refuse(name, arguments)
        return self._start(name, arguments, read_only)

    def call_for_check(self, name: str, arguments: dict[str, Any]) -> Mapping[str, Any]:
        return self._start(name, arguments, read_only=False).result()

    def _start(
        self, name: str, arguments: dict[str, Any], read_only: bool
    ) -> Future[Mapping[str, Any]]:
        digest = _digest(name, arguments, read_only)
        with self._lock:
            turn, known = self._turn, self._claim(digest)
            work = self._serve if known else self._make
            if known is None:
                if len(self._known) >= MAX_CALLS:
                    raise RunFailure("too_many_calls", f"The run made {MAX_CALLS:,} host calls.")
                known = self._known.add(digest, turn)
            elif self._is_replay and known.key not in self._in_own_log:
                work = self._copy_recorded
            self._in_own_log.add(known.key)
        call = HostCall(arguments, known.key, self._stop, turn)
        context = contextvars.copy_context()
        answer = self._threads.submit(context.run, self._answer, work, name, call, known)
        if self._changes_files(name):
            self._changes.append(answer)
        return answer

    def close(self) -> None:
        """Calls that nobody waits for any more are ended before the run's last event."""
        self._stop.set(RunReleased("The run is ending."))
        self._threads.shutdown(cancel_futures=True)

    def _claim(self, digest: str) -> KnownCall | None:
        if known := self._known.claim_paid_reply(digest, self._unfinished, self._turn_began):
            return known
        if known := self._known.claim(digest, self._turn, self._is_repeat):
            return known
        self.new_calls += 1
        # A thread that outlives its cell may have made this call during another turn.
        return self._known.claim_from_any_turn(digest) if self._is_repeat else None

    def _changes_files(self, name: str) -> bool:
        return name in self.functions and self.functions[name].changes_files

    def _answer(
        self,
        work: Callable[[str, HostCall, KnownCall], HostCalled],
        name: str,
        call: HostCall,
        known: KnownCall,
    ) -> Mapping[str, Any]:
        try:
            event = self._unless_waiting(partial(work, name, call, known))
        except Exception as error:
            if not known.logged.done():
                known.logged.set_exception(error)
            if isinstance(error, NotYet):
                self._let_calls_finish()
            elif not isinstance(error, RlmdError):
                logger.error("A host call met an unexpected error.", exc_info=error)
                error = RunFailure(
                    "internal_error", f"{name} failed; the worker's log has the cause."
                )
            # A call that was only let go has nothing to tell the run.
            if not (isinstance(error, RunReleased) and self._stop.is_set):
                self._run_stop.set(error)
            return {"error": "The run is ending."}
        return {"value": event.value} if event.error is None else {"error": event.error}

    def _unless_waiting(self, work: Callable[[], HostCalled]) -> HostCalled:
        """Once one call must wait, no other starts, and the first question is the one asked."""
        with self._lock:
            if self._not_yet:
                raise self._not_yet
            self._under_way += 1
        try:
            return work()
        except NotYet as error:
            with self._lock:
                self._not_yet = self._not_yet or error
            raise self._not_yet from None
        finally:
            with self._lock:
                self._under_way -= 1

    def _let_calls_finish(self) -> None:
        """Other threads' calls are being paid for, so they are logged before the run lets go."""
        while self._under_way and not self._stop.is_set:
            time.sleep(0.02)

    def _serve(self, name: str, call: HostCall, known: KnownCall) -> HostCalled:
        event = known.logged.result()
        if restore := self.functions[name].restore:
            with self._order.restoring(event.key):
                if event.key in self._order.outdated:
                    return event.model_copy(update={"error": TOO_LATE})
                if event.error is None:
                    restore(event)
        return event

    def _copy_recorded(self, name: str, call: HostCall, known: KnownCall) -> HostCalled:
        started, earlier = time.monotonic(), self._serve(name, call, known)
        result = HostResult(
            earlier.value,
            earlier.error,
            earlier.sources,
            earlier.files,
            earlier.removed,
            earlier.remarks,
        )
        return self._record(name, earlier.kind, call, result, started)

    def _make(self, name: str, call: HostCall, known: KnownCall) -> HostCalled:
        started = time.monotonic()
        with self._order.changing(call.stop) if self._changes_files(name) else nullcontext():
            result = self._diverge(name, call) if self._is_replay else self._perform(name, call)
            event = self._record(name, self.functions[name].kind, call, result, started)
        known.logged.set_result(event)
        return event

    def _record(
        self, name: str, kind: CallKind | None, call: HostCall, result: HostResult, started: float
    ) -> HostCalled:
        event = HostCalled(
            turn=call.turn,
            name=name,
            kind=kind,
            key=call.key,
            arguments=_shown(call),
            seconds=time.monotonic() - started,
            **vars(result),
        )
        self._log.append(event)
        return event

    def _perform(self, name: str, call: HostCall) -> HostResult:
        call.stop.check()
        if call.key in self._paid_earlier:
            return HostResult(self._paid_earlier[call.key])
        if self._logged_characters > MAX_LOGGED_CHARACTERS:
            return HostResult(error="This run has received too much data through calls.")
        try:
            result = self.functions[name].call(call)
        except (HostError, SourceError, RequestError) as error:
            result = HostResult(error=str(error))
        self._logged_characters += len(json.dumps(result.value))
        result.error = result.error and self._redact(result.error)
        return result

    def _diverge(self, name: str, call: HostCall) -> HostResult:
        shown = _shown(call)
        self._log.append(ReplayDiverged(turn=call.turn, part=name, recorded="", replayed=shown))
        return HostResult(error="The recorded run did not make this call.")


def _digest(name: str, arguments: dict[str, Any], read_only: bool) -> str:
    content = json.dumps([name, arguments, read_only], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:32]


def _shown(call: HostCall) -> str:
    return clip(json.dumps(call.arguments, ensure_ascii=False), SHOWN_ARGUMENTS)
