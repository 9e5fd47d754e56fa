"""Applying the output contract's JSON Schemas, with faults worded for the model."""

import reprlib
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError
from jsonschema.validators import validator_for
from referencing import Registry

FAULTS_FOR_EACH_OUTPUT = 3
MAX_FAULTS = 8


def find_faults(
    payload: dict[str, Any], schemas: dict[str, dict[str, Any]], files: list[str]
) -> list[str]:
    formats = FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])
    formats.checks("file")(lambda value: not isinstance(value, str) or value in files)
    faults = [f"{name} is missing." for name in schemas if name not in payload]
    faults += [f"{name[:80]} is not one of the outputs." for name in payload if name not in schemas]
    for name in (name for name in schemas if name in payload):
        dialect = validator_for(schemas[name], default=Draft202012Validator)
        # An empty registry, since the default one fetches URLs.
        validator = dialect(schemas[name], registry=Registry(), format_checker=formats)
        for error in islice(validator.iter_errors(payload[name]), FAULTS_FOR_EACH_OUTPUT):
            where = name + "".join(f"[{reprlib.repr(step)}]" for step in error.absolute_path)
            faults.append(f"{where}: {_explain(error, files)}.")
    return faults[:MAX_FAULTS]


def _explain(error: ValidationError, files: list[str]) -> str:
    shown = reprlib.repr(error.instance)
    if error.validator == "format" and error.validator_value == "file":
        return f"{shown} is not a file that you wrote or changed (those are {reprlib.repr(files)})"
    if error.validator == "not" and error.instance is None:
        return "needs a value, not None"
    return error.message.replace(repr(error.instance), shown, 1)[:300]
