"""Starting and following a service's batches from the command line."""

import sys
from itertools import islice
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

import rlmd_client
from rlmd.cli.options import make_out_folder
from rlmd.cli.printing import inert, print_json
from rlmd.cli.remote import fields_to_send, show_to_the_end, with_its_recipe
from rlmd.cli.task_files import read_spec
from rlmd.cli.turns import TurnPrinter
from rlmd.contract.handles import CopiedHandle, find_handles
from rlmd.contract.spec import RunSpec
from rlmd.errors import RequestError
from rlmd.ui.wording import dollars
from rlmd_client import Batch, Client
from rlmd_client.specs import handle_key

FAILURES_SHOWN = 5
DEFAULT_INPUT = "file"


def submit_batch(
    client: Client, task: Path, files: list[Path], name: str | None, out: Path
) -> Batch:
    spec = read_spec(task)
    make_out_folder(out)
    with with_its_recipe(client, spec, task.parent) as spec:
        name = name or _varying_input(client, spec)
        # The task's own file stands only for its options, such as `writable`.
        example = spec.inputs.pop(name, None)
        options = example if isinstance(example, dict) else {}
        kind = next((key for key in ("$file", "$folder") if key in options), None)
        each = [{name: (options if kind else {}) | {kind or handle_key(f): f}} for f in files]
        with Console(stderr=True).status(f"Uploading {len(files):,} files"):
            return client.submit_batch(each=each, **fields_to_send(spec, task.parent))


def _varying_input(client: Client, spec: RunSpec) -> str:
    handles = find_handles(spec.inputs).items()
    names = [at for at, each in handles if at.isidentifier() and isinstance(each, CopiedHandle)]
    if spec.recipe:
        recipe_name = spec.recipe.partition("@")[0]
        needed = next(client.recipe_versions(recipe_name))["inputs"]
        names = [at for at in needed if at.isidentifier() and at not in spec.inputs] or names
    if len(names) > 1:
        raise RequestError(f"Say with --input which one the files are: {', '.join(names)}.")
    return names[0] if names else DEFAULT_INPUT


def follow_batch(
    client: Client, batch: Batch, out: Path, table: str, *, cancel_on_interrupt: bool
) -> bool:
    """Saves and prints its results, and says whether every item succeeded."""
    printer, folder = TurnPrinter(), out / batch.id
    printer.note(batch.id)
    try:
        _show_progress(batch, cancel_on_interrupt)
        folder.mkdir(parents=True, exist_ok=True)
        batch.save(folder / f"results.{table}", overwrite=True)
        results = list(batch.results())
        for item in (each for each in results if each["artifacts"]):
            client.get(item["run_id"]).download(folder / str(item["index"]), overwrite=True)
    except (rlmd_client.Error, OSError) as error:
        print(f"rlmd: {inert(str(error))} Try `rlmd batches {batch.id}`.", file=sys.stderr)
        return False
    for item in islice((each for each in results if each["status"] == "failed"), FAILURES_SHOWN):
        printer.note(f"{', '.join(item['inputs'].values())}: {item['error']['message']}", "red")
    if warned := sum(bool(item["warnings"]) for item in results):
        printer.note(f"{warned:,} of the answers come with warnings.", "yellow")
    if batch.error:
        printer.note(batch.error["message"], "bold red")
    printer.note(f"{batch.status}; {_account(batch)}", "bold red" if batch.error else "bold green")
    printer.note(f"The results and any artifacts are in {folder}")
    print_json(results)
    return batch.status == "succeeded"


def list_batches(client: Client, limit: int) -> None:
    for batch in islice(client.batches(), limit):
        done = f"{batch.counts['succeeded']:,}/{batch.total:,}"
        created = batch.created_at[:19]
        print(f"{batch.id}  {created}Z  {batch.status:9}  {done:>13}  {inert(batch.title)}")


def _show_progress(batch: Batch, cancel_on_interrupt: bool) -> None:
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, TextColumn("{task.description}"), console=Console(stderr=True)) as bar:
        line = bar.add_task("", total=batch.total)

        def show() -> None:
            told = None
            for _ in batch.progress():
                if (paused := batch.data.get("paused")) and paused != told:
                    bar.console.print(Text(f"The batch is paused. {inert(paused)}", "yellow"))
                told = paused
                ended = batch.total - batch.counts["queued"] - batch.counts["running"]
                bar.update(line, completed=ended, description=_account(batch))

        show_to_the_end(show, batch.cancel if cancel_on_interrupt else None)


def _account(batch: Batch) -> str:
    usage: dict[str, Any] = batch.usage
    cost = dollars(usage["total_cost_usd"])
    return (
        f"failed: {batch.counts['failed']:,}, model calls: {usage['model_calls']:,}, cost: {cost}"
    )
