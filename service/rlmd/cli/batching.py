"""Commands that run a task over many files, and list a service's batches."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from rlmd.cli.connecting import service_at
from rlmd.cli.options import EXIT_FAILED, LOCAL_URL, Config, Url
from rlmd.errors import RequestError


class TableFormat(StrEnum):
    """How a batch's results are saved."""

    csv = "csv"
    parquet = "parquet"


Out = Annotated[Path, Option(help="The batch gets a folder here, for its results and artifacts.")]
Format = Annotated[TableFormat, Option("--format", help="Of the table that is saved.")]


def batch(
    task: Annotated[Path, Argument(help="A JSON spec. Paths in it are relative to this file.")],
    files: Annotated[list[Path], Argument(help="One file or folder for each item.")],
    name: Annotated[
        str | None,
        Option("--input", help="The input that each is given as.  [default: the task's only file]"),
    ] = None,
    url: Url = LOCAL_URL,
    config: Config = None,
    out: Out = Path("rlmd-runs"),
    table: Format = TableFormat.csv,
) -> None:
    """Run a task on a service for each file. Prints the results; exits 1 unless all succeed."""
    from rlmd.cli.remote_batches import follow_batch, submit_batch

    with service_at(url, config) as client:
        started = submit_batch(client, task, files, name, out)
        if not follow_batch(client, started, out, table, cancel_on_interrupt=True):
            raise Exit(EXIT_FAILED)


def batches(
    batch_id: Annotated[str | None, Argument(help="Follow this one, and save its results.")] = None,
    retry: Annotated[bool, Option("--retry", help="First queue its failed items again.")] = False,
    cancel: Annotated[bool, Option("--cancel", help="First cancel it.")] = False,
    limit: Annotated[int, Option(min=1)] = 20,
    url: Url = LOCAL_URL,
    config: Config = None,
    out: Out = Path("rlmd-runs"),
    table: Format = TableFormat.csv,
) -> None:
    """List a service's batches, newest first, or follow one."""
    from rlmd.cli.remote_batches import follow_batch, list_batches

    if (retry and cancel) or ((retry or cancel) and not batch_id):
        raise RequestError("Give a batch's id, and either --retry or --cancel.")
    with service_at(url, config) as client:
        if batch_id is None:
            return list_batches(client, limit)
        found = client.get_batch(batch_id)
        if retry:
            found.retry(cancelled=found.status == "cancelled")
        if cancel:
            return print(found.cancel().status)
        if not follow_batch(client, found, out, table, cancel_on_interrupt=False):
            raise Exit(EXIT_FAILED)
    return None
