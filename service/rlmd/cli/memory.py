"""`rlmd memory`: the guidelines of a running service."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rlmd.cli.connecting import service_at
from rlmd.cli.options import LOCAL_URL, AnyScope, Config, Url, given, read_file
from rlmd.cli.printing import inert

app = typer.Typer(help="Review and change guidelines.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_guidelines(
    query: Annotated[str | None, Argument(help="What to look for.")] = None,
    scope: AnyScope = None,
    limit: int = 50,
    url: Url = LOCAL_URL,
    config: Config = None,
) -> None:
    """List or search guidelines."""
    params = given(query=query, scope=scope, limit=limit)
    for guideline in _call(url, config, "GET", "/guidelines", params=params).json()["items"]:
        _show(guideline)


@app.command()
def add(
    text: str,
    scope: str = "default",
    tool: Annotated[list[str] | None, Option(help="Runs with this tool always get it.")] = None,
    url: Url = LOCAL_URL,
    config: Config = None,
) -> None:
    """Write a guideline."""
    _show(
        _call(
            url, config, "POST", "/guidelines", json=given(text=text, scope=scope, tools=tool)
        ).json()
    )


@app.command()
def edit(guideline_id: str, text: str, url: Url = LOCAL_URL, config: Config = None) -> None:
    """Reword a guideline."""
    _change(url, config, guideline_id, text=text)


@app.command()
def pin(guideline_id: str, undo: bool = False, url: Url = LOCAL_URL, config: Config = None) -> None:
    """Show a guideline to every run in its scope."""
    _change(url, config, guideline_id, pinned=not undo)


@app.command()
def retire(
    guideline_id: str, undo: bool = False, url: Url = LOCAL_URL, config: Config = None
) -> None:
    """Stop showing a guideline, and keep it from being learned again."""
    _change(url, config, guideline_id, retired=not undo)


@app.command()
def delete(guideline_id: str, url: Url = LOCAL_URL, config: Config = None) -> None:
    """Remove a guideline."""
    _call(url, config, "DELETE", f"/guidelines/{guideline_id}")


@app.command()
def export(scope: AnyScope = None, url: Url = LOCAL_URL, config: Config = None) -> None:
    """Print every guideline as JSONL."""
    sys.stdout.buffer.write(
        _call(url, config, "GET", "/guidelines/export", params=given(scope=scope)).content
    )


@app.command("import")
def import_guidelines(file: Path, url: Url = LOCAL_URL, config: Config = None) -> None:
    """Add the guidelines in a JSONL file."""
    count = _call(url, config, "POST", "/guidelines/import", content=read_file(file)).json()[
        "imported"
    ]
    print(f"Imported {count}.")


@app.command()
def ingest(
    source: Annotated[str, Argument(help="A trajectory file, or the id of a run.")],
    url: Url = LOCAL_URL,
    config: Config = None,
) -> None:
    """Mine a past run."""
    if source.startswith("run_") and not Path(source).exists():
        response = _call(url, config, "POST", f"/runs/{source}/mine")
    else:
        response = _call(url, config, "POST", "/guidelines/ingest", content=read_file(Path(source)))
    print(f"Mining {response.json()['run_id']}; its guidelines appear shortly.")


def _call(url: str, config: Path | None, method: str, path: str, **request: Any) -> Any:
    with service_at(url, config) as client:
        return client.request(method, path, **request)


def _change(url: str, config: Path | None, guideline_id: str, **changes: Any) -> None:
    _show(_call(url, config, "PATCH", f"/guidelines/{guideline_id}", json=changes).json())


def _show(guideline: dict[str, Any]) -> None:
    states = [guideline["tier"], *(state for state in ("pinned", "retired") if guideline[state])]
    counts = "taught by {recurrence}, seen by {shown}, failed again in {recurred}".format(
        **guideline
    )
    print(f"{guideline['id']}  {guideline['scope']}  {', '.join(states)}; {counts}")
    print(f"  {inert(guideline['text'])}")
