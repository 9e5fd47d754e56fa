"""Turns the handles in a run's inputs into the objects that code works with."""

import importlib
from typing import Any

from .handles import FileHandle

_CONNECTIONS = {
    "$lakehouse": ("lakehouse", "Lakehouse"),
    "$semantic_model": ("semantic_model", "SemanticModel"),
    "$destination": ("destination", "Destination"),
}


def materialise(value: Any) -> Any:
    """A copy of a JSON value, with each handle replaced by its object."""
    if isinstance(value, list):
        return [materialise(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$file" in value:
        return FileHandle(value["$file"])
    for kind in value.keys() & _CONNECTIONS.keys():
        module, name = _CONNECTIONS[kind]
        make = getattr(importlib.import_module(f"{__package__}.{module}"), name)
        return make(value[kind], **{key: item for key, item in value.items() if key != kind})
    return {key: materialise(item) for key, item in value.items()}
