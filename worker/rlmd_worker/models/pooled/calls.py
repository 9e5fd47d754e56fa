"""A call process: it makes the calls that the worker orders, on one event loop."""

import asyncio
import logging
import os
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import NoReturn

import uvloop

from rlmd.errors import RunFailure
from rlmd_confined.kernel.privileges import die_with_parent
from rlmd_worker.engine.ports import Completion, Stop
from rlmd_worker.models.adapter import LiteLLMModel, warm_up
from rlmd_worker.models.catalog import ModelKey
from rlmd_worker.models.pooled.messages import Ask, Cancel, Doubt, Outcome, Report, Traits, Trust

logger = logging.getLogger(__name__)

Models = Mapping[ModelKey, LiteLLMModel]


def make_calls(worker: Connection, models: Models) -> NoReturn:
    try:
        die_with_parent()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        uvloop.run(_Calls(worker, models).serve())
    except Exception:
        logger.exception("A process for model calls failed.")
    finally:
        os._exit(1)


class _DistantLease(Stop):
    """Trusts a run's lease for as long as the worker last said, and then asks again."""

    def __init__(self, trusted_until: float, report: Callable[[Report], None]) -> None:
        super().__init__()
        self.trust_until(trusted_until)
        self._report = report
        self._has_asked = False

    def trust_until(self, moment: float) -> None:
        super().trust_until(moment)
        self._has_asked = False

    def may_act(self) -> bool:
        if not (is_trusted := super().may_act()) and not self._has_asked:
            self._has_asked = True
            self._report(Doubt())
        return is_trusted


class _Calls:
    """The calls that one process is making, by the worker's numbers."""

    def __init__(self, worker: Connection, models: Models) -> None:
        self._worker = worker
        self._models = models
        self._open: dict[int, tuple[asyncio.Task[None], Stop]] = {}

    async def serve(self) -> None:
        await warm_up()
        asyncio.get_running_loop().add_reader(self._worker.fileno(), self._take_order)
        os.set_blocking(self._worker.fileno(), True)  # uvloop has just changed that.
        await asyncio.Future()

    def _take_order(self) -> None:
        try:
            number, order = self._worker.recv()
        except (EOFError, OSError):
            os._exit(0)  # At once, so that nothing more is sent for a worker that is gone.
        match order:
            case Ask():
                lease = _DistantLease(order.trusted_until, partial(self._report, number))
                task = asyncio.create_task(self._make(number, order, lease))
                task.add_done_callback(lambda _: self._open.pop(number))
                self._open[number] = task, lease
            case Trust() if number in self._open:
                self._open[number][1].trust_until(order.until)
            case Cancel() if number in self._open:
                self._open[number][0].cancel()

    async def _make(self, number: int, call: Ask, lease: Stop) -> None:
        model, report = self._models[call.model], partial(self._report, number)
        result: Completion | RunFailure
        try:
            result = await model.ask(call.messages, call.max_tokens, lease, report)
        except Exception:
            logger.exception("A model call failed unexpectedly.")
            result = RunFailure("internal_error", "A model call failed; the worker's log says why.")
        report(Outcome(result, Traits.of(model)))

    def _report(self, number: int, report: Report) -> None:
        with suppress(OSError):  # The worker is gone, as `_take_order` is about to find.
            self._worker.send((number, report))
