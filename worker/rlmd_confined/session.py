"""A sandbox's life: answers the worker's requests, one at a time."""

import importlib
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from rlmd_confined.cell.convert import to_json
from rlmd_confined.cell.notebook import Notebook
from rlmd_confined.cell.pristine import Pristine
from rlmd_confined.cell.seeding import seed_everything
from rlmd_confined.kernel.confinement import Confinement
from rlmd_confined.kernel.grant import MIB, Grant
from rlmd_confined.kernel.wire import Channel
from rlmd_confined.names import paid_for
from rlmd_confined.names.bindings import names_for_cells
from rlmd_confined.names.submit import Submit

from .cell import host, libraries, open_files, tracebacks
from .names import explaining, workbooks


class Session:
    """Takes its grant, and then binds inputs, runs cells and runs tasks for the worker."""

    def __init__(self, channel: Channel, confinement: Confinement) -> None:
        self._channel = channel
        self._confinement = confinement
        self._notebook = Notebook()
        self._pristine = Pristine()
        self._folder = Path()
        self._outputs: list[str] = []
        self._tools: set[str] = set()
        self._submit = Submit([], self._folder)

    def serve(self) -> None:
        # The grant comes first, and a failure to apply it ends the process.
        if (first := self._channel.receive()) is None:
            return
        self._confine(Grant.from_json(first["arguments"]))
        self._channel.send({"type": "result", "id": first["id"], "value": None, "error": None})
        actions: dict[str, Callable[..., Any]] = {
            "bind": self._bind,
            "move_on": self._move_on,
            "cell": self._run_cell,
            "call": self._call,
        }
        host.dispatcher.open(self._channel)
        while request := host.dispatcher.requests.get():
            result = self._attempt(actions[request["type"]], request["arguments"])
            remarks = explaining.take_remarks()
            self._channel.send({"type": "result", "id": request["id"], "remarks": remarks} | result)

    def _attempt(self, action: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
        self._submit.take()  # A thread may have submitted between cells.
        _catch_interrupts()
        value, failure = None, None
        try:
            value = _interruptible(action, arguments)
        except BaseException as error:
            failure = error
        self._pristine.restore()
        open_files.flush()
        payload, abstention = self._submit.take()
        if payload is not None or abstention:
            return {"value": payload, "abstention": abstention}
        if failure is None:
            return {"value": value}
        traceback.clear_frames(failure.__traceback__)  # Frees what a MemoryError's frames hold.
        if isinstance(failure, _Interrupt):
            return {"error": tracebacks.locate(failure)}
        return {"error": tracebacks.describe(failure)}

    def _confine(self, grant: Grant) -> None:
        self._folder = grant.folder
        self._confinement.finish(grant)
        libraries.fit_to_grant(grant.memory_mb * MIB, grant.seed)
        _catch_interrupts()

    def _bind(self, inputs: dict[str, Any], outputs: list[str], tools: dict[str, Any]) -> None:
        self._outputs, self._tools = outputs, set(tools)
        self._submit = Submit(outputs, self._folder)
        workbooks.track_workbooks()
        names = {
            "SUBMIT": self._submit,
            "ABSTAIN": self._submit.abstain,
            "ASSUME": explaining.make_assume(outputs, self._folder),
            "CITE": explaining.make_cite(self._folder),
            **names_for_cells(inputs, tools, self._folder),
        }
        self._notebook.variables.update(names)
        # Models trained on other runtimes write `from sandbox import SUBMIT`.
        module = sys.modules["sandbox"] = ModuleType("sandbox")
        vars(module).update(names)

    def _move_on(
        self, inputs: dict[str, Any], outputs: list[str], tools: dict[str, Any], seed: int
    ) -> None:
        """A follow-up begins. Only what it adds is bound, as cells may have reused other names."""
        self._outputs[:] = outputs  # SUBMIT and ASSUME hold this list.
        names = names_for_cells(inputs, tools, self._folder)
        added = {name: names[name] for name in (*inputs, *(tools.keys() - self._tools))}
        for variables in (self._notebook.variables, vars(sys.modules["sandbox"])):
            for name in self._tools - tools.keys():
                variables.pop(name, None)
            variables.update(added)
        self._tools = set(tools)
        seed_everything(seed)

    def _run_cell(self, source: str, name: str) -> None:
        paid_for.share_among_threads()
        self._notebook.run(source, name)

    def _call(self, function: str, arguments: dict[str, Any]) -> Any:
        module, name = function.split(":")
        helper = getattr(importlib.import_module(f"rlmd_confined.tasks.{module}"), name)
        value = helper(**arguments)
        self._pristine.restore()
        return to_json(value, self._folder)


class _Interrupt(KeyboardInterrupt):
    """The worker's signal that time is up."""


def _interruptible(action: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    return action(**arguments)


def _catch_interrupts() -> None:
    if signal.getsignal(signal.SIGINT) is not _on_interrupt:
        signal.signal(signal.SIGINT, _on_interrupt)


def _on_interrupt(number: int, frame: FrameType | None) -> None:
    """Goes by the stack, not by a flag, so that a late signal can never tear a reply."""
    while frame:
        if frame.f_code is _interruptible.__code__:
            raise _Interrupt
        frame = frame.f_back
