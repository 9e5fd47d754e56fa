"""Saving a service's judged runs as a task file, with the files that they need."""

import sys
from pathlib import Path
from typing import Any

import rlmd_client
from rlmd.cli.options import make_out_folder
from rlmd.cli.printing import inert
from rlmd.contract.evaluation import EvalTask
from rlmd.contract.handles import CopiedHandle, Handle, map_handles
from rlmd.errors import RequestError

TASKS = "tasks.jsonl"


def export_tasks(client: rlmd_client.Client, scope: str | None, folder: Path) -> None:
    if (folder / TASKS).exists():
        raise RequestError(f"{folder / TASKS} exists; choose another folder.")
    exported = client.request("GET", "/feedback/export", params={"scope": scope} if scope else {})

    def saved(_where: str, handle: Handle) -> dict[str, Any]:
        if isinstance(handle, CopiedHandle) and (path := _download(client, handle, folder)):
            handle.reference = str(path.relative_to(folder.resolve()))
        return handle.model_dump(by_alias=True, exclude_unset=True)

    lines = []
    for task in map(EvalTask.model_validate_json, exported.content.splitlines()):
        try:
            task.spec["inputs"] = map_handles(task.spec.get("inputs", {}), saved)
            lines.append(task.model_dump_json(exclude_defaults=True) + "\n")
        except rlmd_client.NotFound as error:
            print(inert(f"{task.id} is left out: {error}"), file=sys.stderr)
    if not lines:
        raise RequestError("There is no run to export. Mark one right, or give its `expected`.")
    make_out_folder(folder)
    (folder / TASKS).write_text("".join(lines), encoding="utf-8")
    print(f"Exported {len(lines)}. Try them with `rlmd eval {folder / TASKS}`.")


def _download(client: rlmd_client.Client, handle: CopiedHandle, folder: Path) -> Path | None:
    """Paths and URLs stay as they are."""
    if handle.is_upload:
        return client.download(handle.reference, folder / handle.reference)
    if handle.artifact:
        run_id, name = handle.artifact
        return client.get(run_id).download(folder / run_id, name)[name]
    return None
