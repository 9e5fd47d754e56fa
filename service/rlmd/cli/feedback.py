"""`rlmd feedback`: telling a running service which answers were right."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rlmd.cli.connecting import service_at
from rlmd.cli.options import LOCAL_URL, AnyScope, Config, Url
from rlmd.cli.printing import inert

app = typer.Typer(help="Mark answers right or wrong.", no_args_is_help=True, rich_markup_mode=None)

Comment = Annotated[str | None, Argument(help="Later runs read it, so state the rule.")]


@app.command()
def right(
    run_id: str, comment: Comment = None, url: Url = LOCAL_URL, config: Config = None
) -> None:
    """Make a run's script a verified example for similar tasks."""
    with service_at(url, config) as client:
        _show(client.get(run_id).feedback("right", comment))


@app.command()
def wrong(
    run_id: str,
    comment: Comment = None,
    expected: Annotated[str | None, Option(help="The right outputs, as a JSON object.")] = None,
    url: Url = LOCAL_URL,
    config: Config = None,
) -> None:
    """Correct a run, so that later runs do better."""
    from rlmd.contract.documents import parse_json
    from rlmd.errors import Invalid

    payload = None if expected is None else parse_json(expected.encode(errors="replace"))
    if not isinstance(payload, dict | None):
        raise Invalid("""name the outputs, as in '{"answer": 12}'""", field="--expected")
    with service_at(url, config) as client:
        _show(client.get(run_id).feedback("wrong", comment, expected=payload))


@app.command("list")
def list_feedback(scope: AnyScope = None, url: Url = LOCAL_URL, config: Config = None) -> None:
    """List verdicts, newest first."""
    with service_at(url, config) as client:
        for feedback in client.verdicts(scope=scope):
            _show(feedback)


@app.command()
def approve(feedback_id: str, url: Url = LOCAL_URL, config: Config = None) -> None:
    """Let an analyst's verdict reach other people's runs."""
    with service_at(url, config) as client:
        _show(client.approve_feedback(feedback_id))


@app.command()
def withdraw(feedback_id: str, url: Url = LOCAL_URL, config: Config = None) -> None:
    """Remove a verdict, so that no later run gets it."""
    with service_at(url, config) as client:
        client.withdraw_feedback(feedback_id)


@app.command()
def export(
    folder: Annotated[Path, Argument(help="Gets tasks.jsonl and the tasks' uploaded files.")],
    scope: AnyScope = None,
    url: Url = LOCAL_URL,
    config: Config = None,
) -> None:
    """Save the runs whose right answer is known, as tasks for `rlmd eval`."""
    from rlmd.cli.task_export import export_tasks

    with service_at(url, config) as client:
        export_tasks(client, scope, folder)


def _show(feedback: dict[str, Any]) -> None:
    state = "approved" if feedback["approved"] else "awaiting approval"
    print(inert("{id}  {scope}  {verdict}, by {created_by}; ".format(**feedback) + state))
    if feedback["run_id"]:
        print(inert("  {run_id}: {task}".format(**feedback)))
    if feedback["comment"]:
        print(inert(f"  {feedback['comment']}"))
