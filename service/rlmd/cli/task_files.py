"""Reading a task file: a spec, or the form that fabric-rlm takes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlmd.cli.options import read_file
from rlmd.contract.documents import parse_json, validate
from rlmd.contract.handles import (
    CopiedHandle,
    FolderHandle,
    Handle,
    kind_of,
    map_handles,
    source_of,
)
from rlmd.contract.spec import RunSpec
from rlmd.errors import Invalid

FABRIC_MODELS = {"lm": "model", "sub_lm": "sub_model"}
FABRIC_LIMITS = {"max_turns": "max_turns", "timeout": "turn_timeout_s"}


def read_spec(task: Path, alias_of: Callable[[str], str] = str) -> RunSpec:
    """`alias_of` gives the alias for a model that fabric-rlm's `lm` or `sub_lm` names."""
    document = parse_json(read_file(task))
    if isinstance(document, dict) and document.keys() & {*FABRIC_MODELS, *FABRIC_LIMITS}:
        _translate(document, alias_of)
    return validate(RunSpec, document)


def located_inputs(
    spec: RunSpec, folder: Path, refer: Callable[[str, CopiedHandle], Any]
) -> dict[str, Any]:
    """With paths taken from `folder`. `refer` gives each file's reference, or refuses it."""

    def located(where: str, handle: Handle) -> dict[str, Any]:
        if "://" in handle.reference or not source_of(handle).is_location:
            return handle.model_dump(by_alias=True, exclude_unset=True)
        if isinstance(handle, CopiedHandle):
            reference = refer(where, handle)
            return handle.model_dump(by_alias=True, exclude_unset=True) | {
                kind_of(handle): reference
            }
        handle.reference = str((folder / handle.reference).absolute())
        return handle.model_dump(by_alias=True, exclude_unset=True)

    return map_handles(spec.inputs, located)


def local_handle(path: Path) -> dict[str, str]:
    return {"$folder" if path.is_dir() else "$file": str(path)}


def local_file(folder: Path, where: str, handle: CopiedHandle) -> Path:
    path = (folder / handle.reference).absolute()
    is_folder = isinstance(handle, FolderHandle)
    if not (path.is_file() or (is_folder and path.is_dir())):
        raise Invalid(
            f"{path} is not a {'folder' if is_folder else 'file'}", field=f"inputs.{where}"
        )
    return path


def _translate(document: dict[str, Any], alias_of: Callable[[str], str]) -> None:
    for theirs, ours in FABRIC_MODELS.items():
        if (name := document.pop(theirs, None)) is None:
            continue
        if not isinstance(name, str):
            raise Invalid("must be a name; a model's options belong in rlmd.toml", field=theirs)
        if ours in document:
            raise Invalid(f"means the same as {ours}; give one of them", field=theirs)
        document[ours] = alias_of(name)
    for theirs, ours in FABRIC_LIMITS.items():
        if (value := document.pop(theirs, None)) is None:
            continue
        limits = document.setdefault("limits", {})
        if not isinstance(limits, dict) or ours in limits:
            raise Invalid(f"means the same as limits.{ours}; give one of them", field=theirs)
        limits[ours] = value
    if document.get("outputs") == []:
        del document["outputs"]
