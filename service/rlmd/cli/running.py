"""Commands that run a task, and list a service's runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from rlmd.cli.connecting import service_at
from rlmd.cli.options import (
    EXIT_FAILED,
    LOCAL_URL,
    AsJson,
    Config,
    Definitions,
    Url,
    refuse_definitions_with_url,
    settings_from,
)

Out = Annotated[Path, Option(help="Each run gets a folder here, for its trajectory and artifacts.")]


def run(
    task: Annotated[Path, Argument(help="A JSON spec. Paths in it are relative to this file.")],
    url: Annotated[str | None, Option(help="Run it on this service, uploading its files.")] = None,
    definitions: Definitions = None,
    config: Config = None,
    out: Out = Path("rlmd-runs"),
    as_json: AsJson = False,
) -> None:
    """Run one task, here or on a service. Prints the payload; exits 1 unless it succeeds."""
    refuse_definitions_with_url(definitions, url)
    settings = settings_from(config=config)
    if url is None:
        from rlmd.cli.local import execute, plan_run

        planned = plan_run(task, settings, out, definitions)
        succeeded = execute(settings, planned, as_json).status == "succeeded"
    else:
        from rlmd.cli.remote import connect, follow, submit

        with connect(url, settings) as client:
            submitted = submit(client, task, out)
            succeeded = follow(client, submitted, out, as_json, cancel_on_interrupt=True)
    if not succeeded:
        raise Exit(EXIT_FAILED)


def chat(
    files: Annotated[
        list[Path] | None, Argument(help="The files and folders to talk about.")
    ] = None,
    follows: Annotated[str | None, Option(help="Go on from this run.")] = None,
    model: Annotated[str | None, Option(help="One of the model aliases.")] = None,
    turns: Annotated[bool, Option("--turns", help="Show each turn's code and output.")] = False,
    url: Annotated[str | None, Option(help="Run on this service, uploading the files.")] = None,
    definitions: Definitions = None,
    config: Config = None,
    out: Out = Path("rlmd-runs"),
) -> None:
    """Talk about files: each line is a task that follows the one before, and may ask back."""
    from rlmd.cli.conversation import Conversation, in_this_process, on_a_service
    from rlmd.cli.turns import TurnPrinter

    refuse_definitions_with_url(definitions, url)
    settings, printer = settings_from(config=config), TurnPrinter(quiet=not turns)
    with (
        on_a_service(url, settings, out, printer)
        if url
        else in_this_process(settings, out, printer, definitions)
    ) as runner:
        conversation = Conversation(runner, out, {"model": model} if model else {}, follows)
        for path in files or []:
            conversation.add(path)
        is_answered = conversation.hold()
    if not is_answered:
        raise Exit(EXIT_FAILED)


def runs(
    run_id: Annotated[
        str | None, Argument(help="Watch it, reply to it, and fetch its files.")
    ] = None,
    status: Annotated[str | None, Option(help="Only runs with this status.")] = None,
    metadata: Annotated[list[str] | None, Option(help="name=value. Repeatable.")] = None,
    limit: Annotated[int, Option(min=1)] = 20,
    url: Url = LOCAL_URL,
    config: Config = None,
    out: Out = Path("rlmd-runs"),
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """List a service's runs, newest first, or follow one."""
    from rlmd.cli.remote import follow, list_runs

    with service_at(url, config) as client:
        if run_id is None:
            list_runs(client, status, metadata or [], limit, as_json)
        elif not follow(client, client.get(run_id), out, as_json, cancel_on_interrupt=False):
            raise Exit(EXIT_FAILED)


def replay(
    trajectory: Annotated[Path, Argument(help="A run's JSONL log.")],
    inputs: Annotated[
        Path | None, Option(help="A folder with the run's input files, under their own names.")
    ] = None,
    config: Config = None,
    out: Out = Path("rlmd-runs"),
    as_json: AsJson = False,
) -> None:
    """Run a trajectory again with no model. Exits 1 if it diverges or ends otherwise."""
    from rlmd.cli.local import execute, plan_replay

    planned = plan_replay(trajectory, inputs, out)
    replayed = execute(settings_from(config=config), planned, as_json)
    succeeded_before = bool(planned.recorded and planned.recorded.accepted)
    if replayed.divergences or (replayed.status == "succeeded") != succeeded_before:
        raise Exit(EXIT_FAILED)
