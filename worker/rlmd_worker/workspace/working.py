"""The working folder, and the sandbox in which the model's cells run."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rlmd.contract.handles import variable_of
from rlmd.contract.results import FileFacts
from rlmd.contract.spec import RunSpec
from rlmd.errors import Invalid, RunFailure, SandboxUnavailable
from rlmd_formats.registry import format_of
from rlmd_worker.engine.ports import CellResult, Submission
from rlmd_worker.processes.answers import answered, refuse
from rlmd_worker.processes.sandbox import CallResult, Sandbox
from rlmd_worker.processes.scratch import remove_tree
from rlmd_worker.sources.destination import Destination
from rlmd_worker.workspace.freezing import freeze_files
from rlmd_worker.workspace.sandboxes import TRIES, Sandboxes

WORK = "work"
SMALL_INPUTS_BYTES = 2**20


@dataclass(frozen=True)
class Stage:
    """What one run of a conversation gives the sandbox."""

    spec: RunSpec
    seed: int
    tools: dict[str, Any]


class RunWorkspace:
    """The loop's `Workspace` on this worker."""

    def __init__(
        self,
        sandboxes: Sandboxes,
        stages: Sequence[Stage],
        store: Callable[[FileFacts, Path], None],
    ) -> None:
        """`stages` ends with the run's own."""
        self._sandboxes = sandboxes
        self._stages, self._position = stages, 0
        self._seed, self._tools = stages[-1].seed, stages[-1].tools
        self._bound: dict[str, Any] = {}
        self._inherited: list[FileFacts] = []
        self._store = store
        self._stop = sandboxes.stop
        self._folder = sandboxes.scratch / WORK
        self._frozen = sandboxes.scratch / "frozen"
        self._held_back = sandboxes.scratch / "held-back"
        self._sandbox: Sandbox | None = None

    @property
    def alive(self) -> bool:
        return self._sandbox is not None and self._sandbox.alive

    @property
    def new_calls(self) -> int:
        return self._sandboxes.host.new_calls

    def reset(self) -> None:
        sandboxes, first = self._sandboxes, self._stages[0]
        self._position = 0
        for tries_left in reversed(range(TRIES)):
            self.close()
            sandboxes.host.rewind()
            remove_tree(self._folder)
            self._folder.mkdir()
            self._bound = sandboxes.inputs.place_in(self._folder, sandboxes.disk_mb, self._stop)
            self._hold_back_later_inputs()
            inputs = {name: self._bound[name] for name in first.spec.inputs}
            try:
                self._sandbox = sandboxes.open(self._folder, seed=first.seed)
                self._sandbox.serve_calls(partial(sandboxes.host.start, read_only=False))
                self._sandbox.bind(inputs, list(first.spec.outputs), self._stop, first.tools)
            except SandboxUnavailable:
                if not tries_left:
                    raise
            else:
                return

    def move_on(self) -> None:
        if self._sandbox is None:
            raise SandboxUnavailable("No sandbox is open.")
        before, stage = self._stages[self._position : self._position + 2]
        self._position += 1
        added = stage.spec.inputs.keys() - before.spec.inputs.keys()
        for entry in self._entries_of(added):
            try:  # A rename follows no link that a cell may have left under that name.
                (self._held_back / entry).rename(self._folder / entry)
            except OSError:
                message = f"An earlier run left something at {entry}, where a new input belongs."
                raise RunFailure("input_unavailable", message) from None
        self._sandboxes.host.move_on()
        inputs = {name: self._bound[name] for name in added}
        self._sandbox.move_on(inputs, list(stage.spec.outputs), stage.tools, stage.seed, self._stop)
        if stage is self._stages[-1]:
            self._inherited = []
            with suppress(Invalid):  # The model hears of it when it submits.
                self._inherited = self._freeze_files()

    def _hold_back_later_inputs(self) -> None:
        """An earlier run's cells must find the folder as it was then."""
        remove_tree(self._held_back)
        self._held_back.mkdir()
        for entry in self._entries_of(self._bound.keys() - self._stages[0].spec.inputs.keys()):
            (self._folder / entry).rename(self._held_back / entry)

    def _entries_of(self, names: set[str]) -> list[str]:
        """What these inputs have at the top of the working folder."""
        inputs = self._sandboxes.inputs
        places = {at: file.place for at, file in inputs.by_input.items()}
        places |= {at: folder.place for at, folder in inputs.folders.items()}
        return [p.partition("/")[0] for at, p in places.items() if variable_of(at) in names]

    def run_cell(self, code: str, turn: int) -> CellResult:
        if self._sandbox is None:
            raise SandboxUnavailable("No sandbox is open.")
        stage, request = self._stages[self._position], self._position + 1
        name = (
            f"<turn {turn}>" if stage is self._stages[-1] else f"<request {request}, turn {turn}>"
        )
        self._sandboxes.host.begin_cell(turn)
        result = self._sandbox.run_cell(code, name, stage.spec.limits.turn_timeout_s, self._stop)
        error = result.error and self._portable(result.error)
        return replace(result, output=self._portable(result.output), error=error)

    def look_at_inputs(self, function: str, arguments: dict[str, Any]) -> CallResult:
        """Calls a task that only reads the inputs. No cell may have run yet.

        Small files share the cells' sandbox, as a new one would cost more than reading them.
        """
        sandboxes, inputs = self._sandboxes, self._sandboxes.inputs
        size = sum(file.source.size for file in inputs.by_input.values())
        if size > SMALL_INPUTS_BYTES or inputs.folders or inputs.connections or not self._sandbox:
            return sandboxes.call(function, arguments, with_inputs=True)
        arguments = arguments | {"inputs": inputs.originals()}
        timeout_s = sandboxes.spec.limits.turn_timeout_s
        result = self._sandbox.call(function, arguments, timeout_s, self._stop)
        if result.ending == "killed":
            return sandboxes.call(function, arguments, with_inputs=True)
        return result

    def try_script(self, script: str, files: dict[str, Path] | None) -> dict[str, Any] | None:
        """What a script submits with other input files, or with no data at all. Nothing is kept."""
        sandboxes, folder = self._sandboxes, self._sandboxes.new_folder()
        if files is None:
            inputs = sandboxes.inputs.emptied(folder)
        else:
            inputs = sandboxes.inputs.bound(files.__getitem__)
        readable = [path for path in (files or {}).values() if path.exists()]
        with sandboxes.open(folder, readable, self._seed) as sandbox:
            sandbox.serve_calls(partial(self._answer_in_a_trial, has_data=files is not None))
            sandbox.bind(inputs, list(sandboxes.spec.outputs), self._stop, self._tools)
            timeout_s = sandboxes.spec.limits.turn_timeout_s
            return sandbox.run_cell(script, "<recipe>", timeout_s, self._stop).payload

    def _answer_in_a_trial(
        self, name: str, arguments: dict[str, Any], has_data: bool
    ) -> Future[Mapping[str, Any]]:
        """A quote that fails on altered data must not hide that the answer stays the same."""
        if name == "CITE":
            return answered({"value": None})
        if not has_data:
            return refuse(name, arguments)
        return self._sandboxes.host.start(name, arguments, read_only=True)

    def freeze(self, payload: dict[str, Any]) -> Submission:
        try:
            files = self._without_inherited(self._freeze_files(), payload)
        except Invalid as error:
            return Submission(payload, self._frozen, [], fault=str(error))
        submission = Submission(payload, self._frozen, files, made_in=self._folder)
        if names := self._unfinished(files):
            fault = f"{names[0]} is still open for writing, so it is incomplete; close it first."
            return replace(submission, fault=fault)
        return submission

    def _freeze_files(self) -> list[FileFacts]:
        remove_tree(self._frozen)
        self._frozen.mkdir()
        inputs = self._sandboxes.inputs.by_input.values()
        originals = {file.place: file.source.sha256 for file in inputs}
        max_bytes = self._sandboxes.disk_mb * 2**20
        max_bytes += sum(file.source.size for file in inputs if file.writable)
        return freeze_files(self._folder, self._frozen, originals, max_bytes, self._stop)

    def _without_inherited(self, files: list[FileFacts], payload: Any) -> list[FileFacts]:
        """What an earlier run left is this run's only if this one names or publishes it."""
        if not self._inherited:
            return files
        named = json.dumps(payload, ensure_ascii=False)
        connections = self._sandboxes.inputs.connections.values()
        destinations = [each for each in connections if isinstance(each, Destination)]
        promised = {f"{each.staging}/{name}" for each in destinations for name in each.promised}
        hashes = {file.name: file.sha256 for file in self._inherited}
        return [
            file
            for file in files
            if hashes.get(file.name) != file.sha256
            or file.name in promised
            or re.search(rf"(?<![\w.-]){re.escape(file.name)}(?![\w-])", named)
        ]

    def _unfinished(self, files: list[FileFacts]) -> list[str]:
        """Flushing completes a text file, but a workbook, archive or database needs closing."""
        names = [file.name for file in files if not format_of(file.name).is_text]
        still_open = self._sandbox.open_for_writing() if names and self._sandbox else []
        return [name for name in names if str(self._folder / name) in still_open]

    def keep(self, submission: Submission) -> None:
        for file in submission.files:
            self._stop.check()
            self._store(file, submission.folder / file.name)

    def close(self) -> None:
        if self._sandbox:
            self._sandbox.close()

    def _portable(self, text: str) -> str:
        # A path that the model copies into a later cell must still work on another worker.
        text = text.replace(f"{self._folder}/", "").replace(str(self._folder), ".")
        return text.replace(f"{self._sandboxes.scratch}/", "../")
