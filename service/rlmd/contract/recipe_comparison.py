"""How two versions of a recipe differ."""

import difflib
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from rlmd.contract.recipes import Version

_COMPARED = {"spec", "inputs", "calls_models"}


class FieldChange(BaseModel):
    """One field that differs. It is null in a version that lacks it."""

    field: str = Field(examples=["inputs.orders.columns.amount"])
    old: Any
    new: Any


class Comparison(BaseModel):
    """The differences between two versions."""

    old: int
    new: int
    script: str = Field(description="A unified diff, which is empty if the scripts are equal.")
    changes: list[FieldChange] = Field(
        description="In the spec, and in what the inputs must be like."
    )


def compare(old: Version, new: Version) -> Comparison:
    lines = difflib.unified_diff(
        (old.script or "").splitlines(),
        (new.script or "").splitlines(),
        f"version {old.version}",
        f"version {new.version}",
        lineterm="",
    )
    return Comparison(
        old=old.version,
        new=new.version,
        script="".join(f"{line}\n" for line in lines),
        changes=list(_changes(_fields(old), _fields(new), "")),
    )


def _fields(version: Version) -> dict[str, Any]:
    # An input's digest differs whenever its data does.
    fields = version.model_dump(include=_COMPARED, exclude={"inputs": {"__all__": {"digest"}}})
    return fields | {"relies_on": {each.text: True for each in version.relies_on or ()}}


def _changes(old: Any, new: Any, field: str) -> Iterator[FieldChange]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _changes(old.get(name), new.get(name), f"{field}.{name}".lstrip("."))
    elif old != new:
        yield FieldChange(field=field, old=old, new=new)
