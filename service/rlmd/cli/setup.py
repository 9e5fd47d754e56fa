"""Commands that set a project up and check a machine."""

import typer


def add_commands(app: typer.Typer) -> None:
    pass
