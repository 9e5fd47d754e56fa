"""Handles: the objects such as `{"$file": …}` that stand for data among a run's inputs."""

import itertools
import keyword
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import Field, create_model

from rlmd.contract.databases import DatabaseHandle
from rlmd.contract.documents import Reference, validate
from rlmd.contract.lakehouses import LakehouseHandle
from rlmd.contract.masks import Maskable
from rlmd.contract.semantic_models import SemanticModelHandle
from rlmd.contract.sources import Handle as Handle
from rlmd.errors import Invalid

MAX_HANDLES = 1000
BOUND_NAMES = frozenset(
    {
        *("SUBMIT", "llm_query", "llm_query_batched", "predict", "predict_sync", "CallError"),
        *("accept_losses", "write_rows", "spawn_subagent", "decompose"),
    }
)
# Inputs may be called `id` or `type`, but few cells survive without these.
NEEDED_BUILTINS = frozenset(
    {"print", "len", "str", "int", "float", "bool", "list", "dict", "set", "tuple", "open"}
)


class CopiedHandle(Maskable, Handle):
    """Data that the worker copies for the run, and which may be an upload."""

    @property
    def is_upload(self) -> bool:
        return re.fullmatch(r"file_[0-9a-f]+", self.reference) is not None

    @property
    def artifact(self) -> tuple[str, str] | None:
        """The run and the name, if it is an earlier run's artifact."""
        found = re.fullmatch(r"(run_[0-9a-f]{32})/(.+)", self.reference)
        return (found[1], found[2]) if found else None


class FileHandle(CopiedHandle):
    """An upload, a path or a URL, which the sandbox gets as a `Path`."""

    reference: Reference = Field(alias="$file")
    writable: bool = False


class FolderHandle(CopiedHandle):
    """A path, a URL or a zip's upload, which the sandbox gets as a read-only `Path`."""

    reference: Reference = Field(alias="$folder")
    under: str = Field("", max_length=1000, description="Only this subfolder.")


@dataclass(frozen=True)
class SourceKind:
    """What the API, the worker and the sandbox each need to know of one kind of handle."""

    connection: str | None
    """The worker's `Connection` class. Files and folders have none, as they are copied in."""
    handle: type[Handle] | None = None
    """Its model, if it has fields besides its reference."""
    cell_class: str = "rlmd_confined.names.bindings:PlainSource"
    is_location: bool = True
    """Its reference is a path or a URL, which must lie under one of the tenant's roots."""
    must_exist: bool = True
    needs_azure: bool = False
    publishes: bool = False
    """A run writes to it, so neither a child run nor an exported task gets it."""


SOURCES = {
    "$file": SourceKind(None, FileHandle),
    "$folder": SourceKind(None, FolderHandle, "rlmd_confined.names.folders:bind"),
    "$lakehouse": SourceKind(
        "rlmd_worker.sources.lakehouse:Lakehouse",
        LakehouseHandle,
        "rlmd_confined.names.lakehouse:Lakehouse",
    ),
    "$database": SourceKind(
        "rlmd_worker.sources.database:Database",
        DatabaseHandle,
        "rlmd_confined.names.database:Database",
        is_location=False,
    ),
    "$semantic_model": SourceKind(
        "rlmd_worker.sources.semantic_model:SemanticModel",
        SemanticModelHandle,
        "rlmd_confined.names.semantic_model:SemanticModel",
        is_location=False,
        needs_azure=True,
    ),
    "$destination": SourceKind(
        "rlmd_worker.sources.destination:Destination",
        cell_class="rlmd_confined.names.destination:Destination",
        must_exist=False,
        publishes=True,
    ),
}


def source_of(handle: Handle) -> SourceKind:
    return SOURCES[kind_of(handle)]


def kind_of(handle: Handle) -> str:
    return str(type(handle).model_fields["reference"].alias)


def map_handles(inputs: dict[str, Any], replace: Callable[[str, Handle], Any]) -> dict[str, Any]:
    """A copy with each handle replaced. `replace` gets the handle's Python expression too."""

    def visit(value: Any, where: str) -> Any:
        if isinstance(value, list):
            steps: Any = enumerate(value)
        elif not isinstance(value, dict):
            return value
        elif handle := _as_handle(value, where):
            return replace(where, handle)
        else:
            steps = value.items()
        copy = value.copy()
        for step, item in steps:
            if isinstance(item, dict | list):
                copy[step] = visit(item, f"{where}[{step!r}]")
        return copy

    return {name: visit(value, name) for name, value in inputs.items()}


def find_handles(inputs: dict[str, Any]) -> dict[str, Handle]:
    found: dict[str, Handle] = {}
    map_handles(inputs, found.__setitem__)
    return found


def variable_of(where: str) -> str:
    """The input that holds a handle: `files` for `files[0]`."""
    return where.partition("[")[0]


def check_inputs(inputs: dict[str, Any]) -> dict[str, Any]:
    for name in inputs:
        # Python normalises identifiers, so code could never name an input that it would change.
        if not name.isidentifier() or unicodedata.normalize("NFKC", name) != name:
            raise Invalid("is not a Python identifier", field=name)
        if keyword.iskeyword(name):
            raise Invalid("is a Python keyword, so code cannot use it", field=name)
        if name in BOUND_NAMES | NEEDED_BUILTINS or name.startswith("__"):
            raise Invalid("would hide a name that the code needs", field=name)
    numbers = itertools.count(1)

    def count(where: str, handle: Handle) -> None:
        if next(numbers) > MAX_HANDLES:
            raise Invalid(f"holds more than {MAX_HANDLES} handles")

    map_handles(inputs, count)
    return inputs


def _as_handle(value: dict[str, Any], where: str) -> Handle | None:
    for key in value:
        if key in SOURCES:
            return validate(SOURCES[key].handle or _plain_handle(key), value, field=where)
    return None


@cache
def _plain_handle(key: str) -> type[Handle]:
    return create_model("PlainHandle", __base__=Handle, reference=(Reference, Field(alias=key)))
