"""Turning a task file or a trajectory into a run in this process."""

from pathlib import Path

from rlmd.admission.extensions import Extensions
from rlmd.admission.following import follow_up
from rlmd.admission.refusals import check_choices
from rlmd.cli.options import make_out_folder, read_file
from rlmd.cli.printing import print_json
from rlmd.cli.task_files import local_file, located_inputs, read_spec
from rlmd.cli.terminal import ask
from rlmd.cli.turns import TurnPrinter
from rlmd.contract.definitions import Definition
from rlmd.contract.documents import parse_json, validate
from rlmd.contract.events import RunFinished, RunPrepared, RunQueued, RunWaiting
from rlmd.contract.glossaries import parse_glossary
from rlmd.contract.handles import CopiedHandle
from rlmd.contract.history import History, parse_trajectory
from rlmd.contract.ids import new_id
from rlmd.contract.masks import HOLDS_REAL_VALUES
from rlmd.contract.recipes import Recipe
from rlmd.contract.run import Run
from rlmd.contract.run_folder import ARTIFACTS, TRAJECTORY
from rlmd.contract.sources import FileSource, FolderSource
from rlmd.contract.spec import RunSpec
from rlmd.contract.unknown_handles import refuse_unknown_handles
from rlmd.errors import Invalid, RequestError
from rlmd.logs import configure_logs
from rlmd.settings import ModelSettings, Settings
from rlmd_worker.engine.ports import Stop
from rlmd_worker.run.local import LocalRun, local_runtime
from rlmd_worker.runtime import Runtime


def plan_run(
    task: Path, settings: Settings, out: Path, definitions: Path | None = None
) -> LocalRun:
    spec = read_spec(task, lambda name: _alias_of(name, settings))
    return plan_spec(spec, task.parent, settings, out, definitions)


def plan_spec(
    spec: RunSpec, folder: Path, settings: Settings, out: Path, definitions: Path | None = None
) -> LocalRun:
    """Paths in the spec are taken from `folder`, and earlier runs from `out`."""

    def refer(where: str, handle: CopiedHandle) -> str:
        if handle.artifact and not (folder / handle.reference).exists():
            run_id, name = handle.artifact
            is_logged = (out / run_id / TRAJECTORY).exists()
            if is_logged and not handle.mask and name in read_run(out, run_id).restored_files:
                raise Invalid(HOLDS_REAL_VALUES, field=f"inputs.{where}")
            handle.reference = str((out / run_id / ARTIFACTS / name).absolute())
        return str(local_file(folder, where, handle))

    plan, earlier, extensions = None, list[str](), Extensions.installed(settings)
    if spec.follows is not None:
        spec.inputs = located_inputs(spec, folder, refer)
        spec, earlier = follow_up(spec, read_run(out, spec.follows), extensions)
    elif spec.recipe is not None:
        exported = parse_json(read_file(folder / spec.recipe))
        spec, plan = validate(Recipe, exported, field="recipe").spec_for(spec)
    settings.require_model()
    spec = admit_locally(spec, settings, extensions)
    if spec.webhook:
        raise Invalid("is only sent by the service", field="webhook")
    spec.inputs = located_inputs(spec, folder, refer)
    queued = RunQueued(run_id=new_id("run"), spec=spec, plan=plan, earlier=earlier)
    defined = read_definitions(definitions, spec.memory.scope)
    return LocalRun(
        queued, out / queued.run_id, earlier=_read_runs(earlier, out), definitions=defined
    )


def read_definitions(path: Path | None, scope: str) -> list[Definition]:
    """Those of `scope`, and those that name none."""
    if path is None:
        return []
    content = read_file(path)
    try:
        glossary = parse_glossary(content, scope)
    except RequestError as error:
        raise Invalid(str(error), field=str(path)) from None
    if not (in_scope := [Definition.of(new, by=None) for new in glossary if new.scope == scope]):
        raise Invalid(f"has nothing in the task's `memory.scope`, {scope!r}", field=str(path))
    return in_scope


def read_run(out: Path, run_id: str) -> History:
    [history] = _read_runs([run_id], out).values()
    return history


def _read_runs(run_ids: list[str], *folders: Path) -> dict[Path, History]:
    """By their trajectories, which are where `rlmd run` or the inspector's download put them."""
    runs = {}
    for run_id in run_ids:
        names = f"{run_id}/{TRAJECTORY}", f"{run_id}.jsonl"
        paths = [folder / name for folder in folders for name in names]
        if not (path := next(filter(Path.is_file, paths), None)):
            raise Invalid(f"needs the earlier run's log at {paths[0]}", field="follows")
        runs[path] = parse_trajectory(read_file(path))
    return runs


def admit_locally(spec: RunSpec, settings: Settings, extensions: Extensions) -> RunSpec:
    spec = spec if spec.follows else extensions.complete(spec)  # `follow_up` has done that.
    check_choices(spec, settings, extensions)
    refuse_unknown_handles(spec)
    return spec


def _alias_of(name: str, settings: Settings) -> str:
    """A litellm name that no alias stands for is set up as `RLMD_MODEL` would be."""
    aliases = (alias for alias, model in settings.models.items() if model.model == name)
    alias = name if name in settings.models else next(aliases, name)
    settings.models.setdefault(alias, ModelSettings(model=name, api_base=settings.model_api_base))
    return alias


def plan_replay(trajectory: Path, inputs: Path | None, out: Path) -> LocalRun:
    recorded = parse_trajectory(read_file(trajectory))
    if not (prepared := recorded.last(RunPrepared)):
        raise RequestError(f"{trajectory} has no turns to replay.")
    paths = {}
    for source in prepared.sources:
        if not isinstance(source, FileSource | FolderSource) or (
            "://" in source.reference and not inputs
        ):
            continue
        path = inputs / source.name if inputs else Path(source.reference)
        if isinstance(source, FolderSource) and inputs and not path.exists():
            path = inputs / f"{source.name}.zip"
        if not (path.is_file() or (isinstance(source, FolderSource) and path.is_dir())):
            raise RequestError(f"Put {source.name} in a folder, and name that with --inputs.")
        paths[source.reference] = str(path.absolute())
    ids, beside = recorded.queued.earlier, trajectory.absolute().parent
    earlier = _read_runs(ids, beside.parent, beside)
    queued = RunQueued(
        run_id=new_id("run"), spec=recorded.spec, replay_of=recorded.summary.id, earlier=ids
    )
    return LocalRun(
        queued, out / queued.run_id, recorded, trajectory.parent, paths, earlier=earlier
    )


def execute(settings: Settings, planned: LocalRun, as_json: bool) -> Run:
    """Turns go to standard error and the result to standard output."""
    configure_logs(settings, "warning")
    make_out_folder(planned.folder)
    if planned.recorded:
        settings = settings.model_copy(update={"models": {}})
    with local_runtime(settings) as (runtime, new_stop):
        history = execute_in(runtime, new_stop(), planned, TurnPrinter(quiet=as_json))
    run = Run.detailed(history.summary, history.last(RunFinished))
    for artifact in run.artifacts:
        artifact.url = (planned.folder / ARTIFACTS / artifact.name).absolute().as_uri()
    if as_json:
        print(run.model_dump_json(indent=2))
    elif run.payload is not None:
        print_json(run.payload)
    return run


def execute_in(runtime: Runtime, stop: Stop, planned: LocalRun, printer: TurnPrinter) -> History:
    make_out_folder(planned.folder)
    history = planned.execute(runtime, stop, printer.show, _ask_in_the_terminal)
    explanation = history.all(RunFinished)[0].explanation
    printer.leave_files(planned.folder, explanation.script if explanation else None)
    return history


def _ask_in_the_terminal(waiting: RunWaiting, stop: Stop) -> str | None:
    return ask(waiting.question, waiting.reply_by, lambda: stop.is_set)
