"""A conversation in the terminal, in which each request follows the run before it."""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlmd.cli.printing import inert
from rlmd.cli.task_files import local_handle
from rlmd.cli.terminal import read_line
from rlmd.cli.turns import TurnPrinter
from rlmd.contract.documents import validate
from rlmd.contract.events import RunFinished, RunPrepared
from rlmd.contract.handles import check_inputs
from rlmd.contract.history import History, parse_trajectory
from rlmd.contract.plain_words import in_words
from rlmd.contract.run_folder import ARTIFACTS, TRAJECTORY
from rlmd.contract.spec import RunSpec
from rlmd.errors import Invalid, RequestError
from rlmd.settings import Settings

ADD = "/add "
ANSWER_CHARACTERS = 20_000


@dataclass(frozen=True)
class Runner:
    """Runs a conversation's requests, in this process or on a service."""

    run: Callable[[RunSpec], History]
    spec_of: Callable[[str], RunSpec]
    """That of an earlier run, by its id."""
    is_interrupted: Callable[[], bool] = lambda: False


@dataclass
class Conversation:
    """Reads requests until the input ends, and prints each answer."""

    runner: Runner
    out: Path
    fields: dict[str, Any]
    """For every request's spec."""
    last_id: str | None = None
    _added: dict[str, Any] = field(default_factory=dict)

    def add(self, path: Path) -> None:
        """The next request gets it as an input."""
        if not (path.is_file() or path.is_dir()):
            raise RequestError(f"{path} is not a file or folder.")
        inherited = self.runner.spec_of(self.last_id).inputs if self.last_id else {}
        name = input_name(path, [*inherited, *self._added])
        self._added[name] = local_handle(path.absolute())

    def hold(self) -> bool:
        """Whether the last request, if there was any, got its answer."""
        _say(f"Type a request, or `{ADD}FILE` to add a file. Ctrl-D leaves.")
        is_answered = True
        while line := self._next_line():
            try:
                if line.startswith(ADD):
                    self.add(Path(line.removeprefix(ADD).strip().strip("'\"")).expanduser())
                else:
                    is_answered = self._answer(line)
            except RequestError as error:
                _say(f"rlmd: {error}")
                is_answered = False
        if self.last_id:
            _say(f"To go on later, add --follows {self.last_id}")
        return is_answered

    def _next_line(self) -> str | None:
        try:
            return read_line("> ", self.runner.is_interrupted)
        except KeyboardInterrupt:
            _say("")
            return None

    def _answer(self, task: str) -> bool:
        request = {"task": task, "inputs": self._added, "follows": self.last_id, "may_ask": True}
        try:
            history = self.runner.run(validate(RunSpec, self.fields | request))
        except RequestError:
            self._drop_added()
            raise
        [end] = history.all(RunFinished)
        print(inert(in_words(end, ANSWER_CHARACTERS)), end="\n\n", flush=True)
        for file in end.artifacts:
            print(f"Saved {inert(str(self.out / history.summary.id / ARTIFACTS / file.name))}")
        if history.last(RunPrepared):  # Otherwise it has nothing for the next to follow.
            self.last_id, self._added = history.summary.id, {}
        self._drop_added()
        return end.error is None

    def _drop_added(self) -> None:
        """One of them may be why the request failed, and would then fail every later one."""
        if self._added and self.last_id:
            _say(f"These were not added: {', '.join(self._added)}")
            self._added = {}


def input_name(path: Path, taken: Iterable[str]) -> str:
    """A variable's name, as close to the file's own as Python allows."""
    stem = unicodedata.normalize("NFKC", path.absolute().stem).lower()
    name = "_".join(re.findall(r"[^\W_]+", stem))[:60]
    try:
        check_inputs({name: None})
    except Invalid:
        name = f"file_{name}" if f"file_{name}".isidentifier() else "file"
    names, unique, number = set(taken), name, 1
    while unique in names:
        number += 1
        unique = f"{name}_{number}"
    return unique


@contextmanager
def in_this_process(
    settings: Settings, out: Path, printer: TurnPrinter, definitions: Path | None = None
) -> Iterator[Runner]:
    from rlmd.cli import local  # It imports the worker, which a service's caller does not need.
    from rlmd.logs import configure_logs
    from rlmd_worker.run.local import local_runtime

    settings.require_model()
    configure_logs(settings, "warning")
    with local_runtime(settings) as (runtime, new_stop):

        def run(spec: RunSpec) -> History:
            planned = local.plan_spec(spec, Path(), settings, out, definitions)
            return local.execute_in(runtime, new_stop(), planned, printer)

        at_the_prompt = new_stop()
        yield Runner(
            run, lambda run_id: local.read_run(out, run_id).spec, lambda: at_the_prompt.is_set
        )


@contextmanager
def on_a_service(url: str, settings: Settings, out: Path, printer: TurnPrinter) -> Iterator[Runner]:
    from rlmd.cli import remote

    with remote.connect(url, settings) as client:

        def run(spec: RunSpec) -> History:
            with remote.refusals():
                submitted = remote.submit_spec(client, spec, Path(), out)
                remote.watch(client, submitted, out, printer, cancel_on_interrupt=True)
            return parse_trajectory((out / submitted.id / TRAJECTORY).read_bytes())

        def spec_of(run_id: str) -> RunSpec:
            return parse_trajectory(remote.trajectory_of(client, client.get(run_id))).spec

        yield Runner(run, spec_of)


def _say(text: str) -> None:
    print(inert(text), file=sys.stderr)
