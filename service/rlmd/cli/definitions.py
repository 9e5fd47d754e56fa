"""`rlmd definitions`: what a running service takes the business's terms to mean."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rlmd.cli.connecting import service_at
from rlmd.cli.options import LOCAL_URL, AnyScope, Config, Url, given
from rlmd.cli.printing import inert

app = typer.Typer(help="Say what your terms mean.", no_args_is_help=True, rich_markup_mode=None)

Synonyms = Annotated[list[str] | None, Option(help="Another word for it. Repeatable.")]


@app.command("list")
def list_definitions(scope: AnyScope = None, url: Url = LOCAL_URL, config: Config = None) -> None:
    """List definitions, newest first."""
    with service_at(url, config) as client:
        for definition in client.definitions(scope=scope):
            _show(definition)


@app.command()
def add(
    term: str,
    text: str,
    synonym: Synonyms = None,
    scope: str = "default",
    url: Url = LOCAL_URL,
    config: Config = None,
) -> None:
    """Define a term."""
    with service_at(url, config) as client:
        _show(client.define(term, text, synonyms=synonym or [], scope=scope))


@app.command()
def edit(
    definition_id: str,
    text: Annotated[str | None, Argument(help="Its new meaning.")] = None,
    term: str | None = None,
    synonym: Synonyms = None,
    version: Annotated[int | None, Option(help="Refuse unless it is at this version.")] = None,
    url: Url = LOCAL_URL,
    config: Config = None,
) -> None:
    """Make a new version of a definition."""
    changes = given(text=text, term=term, synonyms=synonym, version=version)
    with service_at(url, config) as client:
        _show(client.edit_definition(definition_id, **changes))


@app.command()
def delete(definition_id: str, url: Url = LOCAL_URL, config: Config = None) -> None:
    """Remove a definition."""
    with service_at(url, config) as client:
        client.delete_definition(definition_id)


@app.command("import")
def import_definitions(
    file: Path,
    scope: Annotated[str, Option(help="For those that name none.")] = "default",
    url: Url = LOCAL_URL,
    config: Config = None,
) -> None:
    """Add the definitions in a CSV or YAML file. A known term gets a new version."""
    with service_at(url, config) as client:
        print(f"Imported {client.import_definitions(file, scope=scope)}.")


@app.command()
def export(scope: AnyScope = None, url: Url = LOCAL_URL, config: Config = None) -> None:
    """Print the definitions as YAML, which `import` and `--definitions` read."""
    import yaml

    fields = ("term", "synonyms", "text", "scope")
    with service_at(url, config) as client:
        found = [{name: each[name] for name in fields} for each in client.definitions(scope=scope)]
    yaml.safe_dump(found[::-1], sys.stdout, allow_unicode=True, sort_keys=False)


def _show(definition: dict[str, Any]) -> None:
    names = ", ".join([definition["term"], *definition["synonyms"]])
    print(f"{definition['id']}  {definition['scope']}  version {definition['version']}")
    print(inert(f"  {names}: {definition['text']}"))
