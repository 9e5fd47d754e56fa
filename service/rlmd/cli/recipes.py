"""Commands for a service's recipes."""

import json
from typing import Annotated

from typer import Argument, Option, Typer

from rlmd.cli.connecting import service_at
from rlmd.cli.options import LOCAL_URL, Config, Url
from rlmd.cli.printing import inert

app = Typer(help="Make, list, compare and withdraw a service's recipes.", no_args_is_help=True)

Name = Annotated[str, Argument(help="The recipe's name or id.")]


@app.command("make")
def make(
    run_id: Annotated[str, Argument(help="A run that succeeded.")],
    name: Annotated[str | None, Option(help="If it is taken, this is its next version.")] = None,
    url: Url = LOCAL_URL,
    config: Config = None,
) -> None:
    """Turn a run into a recipe, and print what a spec's `recipe` takes to run it."""
    with service_at(url, config) as client:
        recipe = client.make_recipe(run_id, name=name)
        print(f"{recipe['name'] or recipe['id']}@{recipe['version']}")


@app.command("list")
def list_recipes(
    name: Annotated[str | None, Argument(help="List this recipe's versions instead.")] = None,
    url: Url = LOCAL_URL,
    config: Config = None,
) -> None:
    """List the recipes, each at its latest version, newest first."""

    with service_at(url, config) as client:
        for each in client.recipe_versions(name) if name else client.recipes():
            label = f"{name or each['name'] or each['id']}@{each['version']}"
            title = inert(" ".join(str(each["spec"].get("task")).split())[:60])
            cost = "  [costs model calls]" if each["calls_models"] else ""
            print(f"{label:30}  {each['created_at'][:19]}Z  {each['status']:9}  {title}{cost}")


@app.command("compare")
def compare(name: Name, old: int, new: int, url: Url = LOCAL_URL, config: Config = None) -> None:
    """Show how two versions differ."""

    with service_at(url, config) as client:
        comparison = client.compare_recipe(name, old, new)
    print(inert(comparison["script"]), end="")
    for change in comparison["changes"]:
        print(
            f"{inert(change['field'])}: {json.dumps(change['old'])} -> {json.dumps(change['new'])}"
        )


@app.command("withdraw")
def withdraw(name: Name, version: int, url: Url = LOCAL_URL, config: Config = None) -> None:
    """Stop new runs from using a version."""
    with service_at(url, config) as client:
        client.withdraw_recipe(name, version)
