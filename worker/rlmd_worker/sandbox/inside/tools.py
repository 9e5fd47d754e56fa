"""Tools as Python functions, and the check of a value against a tool's schema."""

import json
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import toon_format
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from referencing import Registry

from . import host
from .convert import to_json
from .schemas import MAX_FAULTS, exact, explain


def render(value: Any, result_format: str) -> str:
    # `default`, since a cell may have put anything into a result before it prints it.
    if result_format == "toon" and value:
        return toon_format.dumps(value, default=repr)
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=repr)


class _Printable:
    result_format = "json"

    def __repr__(self) -> str:
        return render(self, self.result_format)


class Record(_Printable, dict[str, Any]):
    """A dict that prints compactly."""


class Rows(_Printable, list[Any]):
    """A list that prints compactly."""


def make_tool(
    name: str, *, parameters: list[str], optional: list[str], description: str, result_format: str
) -> Callable[..., dict[str, Any]]:
    """None for one of the `optional` parameters means that it is not given."""
    folder = Path.cwd()

    def printable(value: Any) -> Any:
        if not isinstance(value, dict | list):
            return value
        shown = Record(value) if isinstance(value, dict) else Rows(value)
        shown.result_format = result_format
        return shown

    def tool(*values: Any, **named: Any) -> dict[str, Any]:
        if len(values) > len(parameters):
            raise TypeError(f"{name}() takes {len(parameters)} arguments by position; name them")
        placed = dict(zip(parameters, values, strict=False))
        if twice := placed.keys() & named.keys():
            raise TypeError(f"{name}() got two values for {min(twice)!r}")
        given = {k: v for k, v in (placed | named).items() if v is not None or k not in optional}
        envelope: Record = printable(host.call(name, **to_json(given, folder)))
        if "result" in envelope:
            envelope["result"] = printable(envelope["result"])
        return envelope

    tool.__name__ = tool.__qualname__ = name
    tool.__doc__ = description
    return tool


def find_faults(value: Any, schema: dict[str, Any]) -> list[str]:
    """Unlike in an output contract, `format` is only a remark, as JSON Schema has it."""
    dialect = exact(validator_for(schema, default=Draft202012Validator))
    # An empty registry, since the default one fetches URLs.
    errors = dialect(schema, registry=Registry()).iter_errors(value)
    return [
        f"{error.json_path[1:200].removeprefix('.')}: {explain(error, [])}".removeprefix(": ")
        for error in islice(errors, MAX_FAULTS)
    ]
