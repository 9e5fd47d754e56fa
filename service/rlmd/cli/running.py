"""Commands that run one task."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from rlmd.cli.options import EXIT_FAILED, AsJson, Config, settings_from

Out = Annotated[Path, Option(help="Each run gets a folder here, for its trajectory and artifacts.")]


def run(
    task: Annotated[Path, Argument(help="A JSON spec. Paths in it are relative to this file.")],
    config: Config = None,
    out: Out = Path("rlmd-runs"),
    as_json: AsJson = False,
) -> None:
    """Run one task here, with no server. Prints the payload; exits 1 unless it succeeds."""
    from rlmd.cli.local import execute, plan_run

    settings = settings_from(config=config)
    if execute(settings, plan_run(task, settings, out), as_json).status != "succeeded":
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


def add_commands(app: Typer) -> None:
    for command in (run, replay):
        app.command()(command)
