"""Running a task file, here or at a service, and adding up the results."""

import json
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import Any

from rlmd.admission.extensions import Extensions
from rlmd.cli.grading import Result, grade, totals_as_text, totals_of
from rlmd.cli.local import admit_locally, read_definitions, read_run
from rlmd.cli.options import read_file
from rlmd.cli.printing import inert
from rlmd.cli.task_files import local_file, local_handle, located_inputs
from rlmd.contract.documents import parse_json, validate
from rlmd.contract.evaluation import EvalTask
from rlmd.contract.events import RunFinished, RunQueued
from rlmd.contract.handles import CopiedHandle
from rlmd.contract.history import History
from rlmd.contract.ids import new_id
from rlmd.contract.spec import RunSpec
from rlmd.errors import Invalid, RequestError
from rlmd.logs import configure_logs
from rlmd.settings import Settings
from rlmd_worker.run.local import LocalRun, local_runtime


def read_tasks(path: Path, only: list[str] | None) -> list[EvalTask]:
    tasks = []
    for number, line in enumerate(read_file(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            task = validate(EvalTask, parse_json(line))
            for name in task.input_files:
                if not (path.parent / name).exists():
                    raise Invalid(f"{name} is not a file or folder", field="input_files")
        except RequestError as error:
            raise Invalid(str(error), field=f"{path}, line {number}") from None
        task.id = task.id or f"line-{number}"
        if not only or any(fnmatchcase(task.id, pattern) for pattern in only):
            tasks.append(task)
    if not tasks:
        raise RequestError(f"{path} has no such tasks.")
    return tasks


@dataclass
class Evaluation:
    """A set of tasks with known answers, to be run and graded here or at a service."""

    base: Path
    tasks: list[EvalTask]
    shared_spec: Path | None
    model: str
    out: Path
    as_json: bool

    def run_here(
        self, settings: Settings, parallel: int, definitions: Path | None = None
    ) -> list[Result]:
        settings.require_model()
        configure_logs(settings, "warning")
        extensions, specs = Extensions.installed(settings), {}

        def refer(where: str, handle: CopiedHandle) -> str:
            return str(local_file(self.base, where, handle))

        def located(spec: RunSpec) -> Any:
            return located_inputs(spec, self.base, refer)

        for task in self.tasks:  # All of them first, so that a bad one costs nothing.
            spec = validate(RunSpec, self._spec(task, local_handle, located))
            specs[id(task)] = admit_locally(spec, settings, extensions)
        scopes = {spec.memory.scope for spec in specs.values()}
        defined = {scope: read_definitions(definitions, scope) for scope in scopes}
        with local_runtime(settings) as (runtime, new_stop):

            def attempt(task: EvalTask) -> tuple[History, Path]:
                queued = RunQueued(run_id=new_id("run"), spec=specs[id(task)])
                in_scope = defined[queued.spec.memory.scope]
                run = LocalRun(queued, self.out / queued.run_id, definitions=in_scope)
                return run.execute(runtime, new_stop(), lambda _: None), run.folder

            return self._report(attempt, parallel)

    def run_at(self, url: str, settings: Settings, parallel: int) -> list[Result]:
        from rlmd.cli.remote import connect, fields_to_send, save_run

        def located(spec: RunSpec) -> Any:
            return fields_to_send(spec, self.base)["inputs"]

        with connect(url, settings) as client:

            def attempt(task: EvalTask) -> tuple[History, Path]:
                run = client.submit(**self._spec(task, lambda path: path, located))
                list(run.events())  # Waits for the end, and raises nothing if the run failed.
                folder = self.out / run.id
                save_run(client, run, folder)
                return read_run(self.out, run.id), folder

            return self._report(attempt, parallel)

    def _spec(
        self, task: EvalTask, handle: Callable[[Path], Any], located: Callable[[RunSpec], Any]
    ) -> dict[str, Any]:
        def handled(value: PurePath | list[PurePath]) -> Any:
            if isinstance(value, list):
                return list(map(handled, value))
            return handle((self.base / value).absolute())

        shared = parse_json(read_file(self.shared_spec)) if self.shared_spec else {}
        if not isinstance(shared, dict):
            raise Invalid("must hold a JSON object", field="--spec")
        own = validate(RunSpec, task.spec | {"task": task.task}, field=f"{task.id}: spec")
        inputs = {name: handled(value) for name, value in task.inputs.items()}
        inputs |= located(own)
        # Unless asked, one task must not teach the next, nor the service's real runs. And a
        # verified script of the same task would give its answer away.
        memory = {"write": False, "examples": False}
        memory |= task.spec.get("memory", {}) | shared.get("memory", {})
        fixed = {"task": task.task, "outputs": task.outputs, "inputs": inputs, "memory": memory}
        return {"model": self.model} | task.spec | shared | fixed

    def _report(
        self, attempt: Callable[[EvalTask], tuple[History, Path]], parallel: int
    ) -> list[Result]:
        results = []
        with ThreadPoolExecutor(parallel) as pool:
            attempts = pool.map(attempt, self.tasks)
            for task, (history, folder) in zip(self.tasks, attempts, strict=True):
                [end] = history.all(RunFinished)
                results.append(result := grade(task, end, folder))
                line = f"{'pass' if result.passed else 'FAIL'}  {result.id}  "
                line += f"calls: {result.usage.model_calls}  {result.reason or ''}"
                print(inert(line.rstrip()), file=sys.stderr if self.as_json else None, flush=True)
        totals = totals_of(results)
        if self.as_json:
            print(json.dumps(totals | {"results": [r.model_dump(mode="json") for r in results]}))
        else:
            print(inert(f"\n{totals_as_text(totals)}"))
            print(f"The trajectories are in {self.out}.")
        return results
