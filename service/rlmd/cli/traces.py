"""Commands that show a run's log."""

import typer


def add_commands(app: typer.Typer) -> None:
    pass
