"""Turns the handles in a run's inputs into the objects that code works with."""

from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from rlmd_confined.cell import host
from rlmd_confined.cell.convert import to_json

from . import BINDING, nested, workbooks
from .files import FileHandle
from .predicting import predict_each
from .tools import make_tool

_alive: list[Any] = []  # So that no other object gets a connection's id.
_connections: dict[int, Any] = {}  # A follow-up adds to them.


class PlainSource:
    """A source with no class of its own. Each method is a host call of keyword arguments."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_"):
            raise AttributeError(method)
        return partial(_call_host, f"{self._name}.{method}")


def names_for_cells(inputs: dict[str, Any], tools: dict[str, Any], folder: Path) -> dict[str, Any]:
    names: dict[str, Any] = {
        **workbooks.HELPERS,
        "CallError": host.CallError,
        "llm_query": nested.llm_query,
        "llm_query_batched": nested.llm_query_batched,
        "predict": nested.predict,
        "predict_sync": nested.predict_sync,
        "predict_each": predict_each,
        "spawn_subagent": nested.delegation("spawn_subagent", folder, _connections),
    }
    for name, binding in tools.items():
        match binding["kind"]:
            case "tool":
                names[name] = make_tool(name, **binding["options"])
            case "agent":
                names[name] = nested.delegation(name, folder, _connections)
            case "decompose":
                names[name] = nested.decompose
            case "plain":
                names[name] = partial(_call_plain, name, binding.get("positional", []))
    return names | {name: materialise(value, _connections) for name, value in inputs.items()}


def materialise(value: Any, connections: dict[int, Any] | None = None) -> Any:
    """A copy of a JSON value, with each handle replaced by its object.

    `connections` gets the handle of each one, by the object's `id`.
    """
    if isinstance(value, list):
        return [materialise(item, connections) for item in value]
    if not isinstance(value, dict):
        return value
    if BINDING not in value:
        return {key: materialise(item, connections) for key, item in value.items()}
    binding = value[BINDING]
    if isinstance(binding, str):
        return FileHandle(binding)
    source = resolve_name(binding["class"])(binding["input"], **binding["arguments"])
    _alive.append(source)
    if connections is not None:
        connections[id(source)] = {binding["kind"]: binding["input"]}
    return source


def _call_plain(name: str, positional: list[str], /, *values: Any, **arguments: Any) -> Any:
    if len(values) > len(positional):
        raise TypeError(f"{name} takes {len(positional)} arguments by position.")
    return _call_host(name, **dict(zip(positional, values, strict=False)), **arguments)


def _call_host(name: str, /, **arguments: Any) -> Any:
    return host.call(name, **to_json(arguments, Path.cwd()))
