"""Calling a running service from the command line."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

import rlmd_client
from rlmd.cli.options import make_out_folder, read_file
from rlmd.cli.printing import inert, print_json
from rlmd.cli.task_files import local_file, located_inputs, read_spec
from rlmd.cli.terminal import ask
from rlmd.cli.turns import TurnPrinter
from rlmd.contract.documents import parse_json, validate
from rlmd.contract.events import EVENT
from rlmd.contract.handles import CopiedHandle
from rlmd.contract.plain_words import CANNOT_ANSWER, is_abstention
from rlmd.contract.recipes import Recipe
from rlmd.contract.results import RunError
from rlmd.contract.run import RunSummary, parse_metadata_filter
from rlmd.contract.run_folder import ARTIFACTS, TRAJECTORY
from rlmd.contract.spec import RunSpec
from rlmd.errors import RequestError, SetupError
from rlmd.keys import read_default_key
from rlmd.settings import Settings
from rlmd_client import Client, Run


@contextmanager
def connect(url: str, settings: Settings) -> Iterator[Client]:
    if not (key := read_default_key(settings)):
        raise SetupError("Set RLMD_API_KEY, or RLMD_DATA_DIR to the service's data folder.")
    with refusals(), Client(url, key) as client:
        yield client


@contextmanager
def refusals() -> Iterator[None]:
    """Turns the client's errors into those that the command line shows in one line."""
    try:
        yield
    except rlmd_client.Unreachable as error:
        raise SetupError(f"Start the service or set --url: {error}.") from None
    except rlmd_client.Error as error:
        raise RequestError(inert(str(error))) from None


def submit(client: Client, task: Path, out: Path) -> Run:
    return submit_spec(client, read_spec(task), task.parent, out)


def submit_spec(client: Client, spec: RunSpec, folder: Path, out: Path) -> Run:
    make_out_folder(out)
    with with_its_recipe(client, spec, folder) as spec:
        return client.submit(**fields_to_send(spec, folder))


def fields_to_send(spec: RunSpec, folder: Path) -> dict[str, Any]:
    def refer(where: str, handle: CopiedHandle) -> str | Path:
        path = Path(handle.reference)
        may_be_remote = handle.artifact or path.is_absolute()
        if handle.is_upload or (may_be_remote and not (folder / path).exists()):
            return handle.reference  # It is the service's to find.
        return local_file(folder, where, handle)

    return spec.model_dump(exclude_unset=True) | {"inputs": located_inputs(spec, folder, refer)}


@contextmanager
def with_its_recipe(client: Client, spec: RunSpec, folder: Path) -> Iterator[RunSpec]:
    """A recipe that is a file is imported only while this lasts, as runs keep their own copy."""
    if not (spec.recipe and (exported := folder / spec.recipe).is_file()):
        yield spec
        return
    recipe = validate(Recipe, parse_json(read_file(exported)), field="recipe")
    unnamed = recipe.model_dump_json(exclude={"name"})  # The service may have one of that name.
    recipe_id = client.request("POST", "/recipes/import", content=unnamed).json()["id"]
    try:
        yield spec.model_copy(update={"recipe": recipe_id})
    finally:
        client.request("DELETE", f"/recipes/{recipe_id}")


def follow(
    client: Client, run: Run, out: Path, as_json: bool, *, cancel_on_interrupt: bool
) -> bool:
    """Shows and keeps what a local run would, and says whether the run succeeded."""
    try:
        printer = TurnPrinter(quiet=as_json)
        saved = watch(client, run, out, printer, cancel_on_interrupt=cancel_on_interrupt)
    except (rlmd_client.Error, OSError) as error:
        print(f"rlmd: {inert(str(error))} Try `rlmd runs {run.id}`.", file=sys.stderr)
        return False
    for artifact in run.artifacts:
        artifact["url"] = saved[artifact["name"]].as_uri()
    if as_json or run.payload is not None:
        print_json(run.data if as_json else run.payload)
    return run.status == "succeeded"


def watch(
    client: Client, run: Run, out: Path, printer: TurnPrinter, *, cancel_on_interrupt: bool
) -> dict[str, Path]:
    """Shows the run's turns, asks its questions, and saves its files. Gives its artifacts."""
    folder = out / run.id
    printer.note(run.id)
    _show_turns(run, printer, cancel_on_interrupt)
    saved = save_run(client, run, folder)
    printer.leave_files(folder, (run.data.get("explanation") or {}).get("script"))
    return saved


def save_run(client: Client, run: Run, folder: Path) -> dict[str, Path]:
    """Keeps an ended run as a local one is kept. Gives its artifacts."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / TRAJECTORY).write_bytes(trajectory_of(client, run))
    return run.download(folder / ARTIFACTS) if run.status == "succeeded" else {}


def trajectory_of(client: Client, run: Run) -> bytes:
    return client.request("GET", f"/runs/{run.id}/trajectory").content


def list_runs(
    client: Client, status: str | None, metadata: list[str], limit: int, as_json: bool
) -> None:
    wanted = parse_metadata_filter(metadata, field="--metadata")
    runs = islice(client.runs(status=status, metadata=wanted), limit)
    if as_json:
        print_json([run.data for run in runs])
        return
    for run in runs:
        created = run.created_at[:19]
        abstained = run.error and is_abstention(RunError(**run.error))
        title = inert(run.title) + (f"  [{CANNOT_ANSWER}]" if abstained else "")
        print(f"{run.id}  {created}Z  {run.status:9}  {run.turns:3} turns  {title}")


def _show_turns(run: Run, printer: TurnPrinter, cancel_on_interrupt: bool) -> None:
    seen = 0

    def show() -> None:
        nonlocal seen
        for event in run.events(seen):
            seen = event["number"]
            with suppress(ValidationError):  # A newer service has types that we lack.
                printer.show(EVENT.validate_python(event))
            if event["type"] == "run.waiting":
                _reply_in_the_terminal(run, printer)

    show_to_the_end(show, run.cancel if cancel_on_interrupt else None)


def show_to_the_end(show: Callable[[], None], cancel: Callable[[], object] | None) -> None:
    """An interrupt cancels what is shown, and shows its end. A second one leaves at once."""
    try:
        show()
    except KeyboardInterrupt:
        if cancel is None:
            raise
        with suppress(rlmd_client.Conflict):  # It ended first.
            cancel()
        show()


def _reply_in_the_terminal(run: Run, printer: TurnPrinter) -> None:
    summary = RunSummary.model_validate(run.data)
    if not (summary.question and summary.reply_by):
        return  # It has had its reply.
    if text := ask(summary.question, summary.reply_by):
        try:
            run.reply(text, wait=False)
        except rlmd_client.Conflict as error:
            printer.note(f"Your reply was not used. {error}", "yellow")
    elif datetime.now(UTC) < summary.reply_by:
        raise rlmd_client.StillRunning(f"{run.id} is still waiting for its reply.")
