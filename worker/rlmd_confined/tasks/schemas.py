"""Applying the output contract's JSON Schemas, with faults worded for the model."""

import reprlib
from collections.abc import Callable, Iterator
from datetime import datetime, time
from fractions import Fraction
from functools import cache
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from jsonschema import Draft202012Validator, FormatChecker, ValidationError
from jsonschema.validators import extend, validator_for
from referencing import Registry

from rlmd_formats.wording import shorten

FAULTS_FOR_EACH_OUTPUT = 3
MAX_FAULTS = 8


def find_faults(
    payload: dict[str, Any],
    schemas: dict[str, dict[str, Any]],
    files: list[str],
    may_quote: bool = True,
) -> list[str]:
    """Without `may_quote`, no fault repeats any of the payload, which holds masked values."""
    formats = FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])
    formats.checks("file")(_on_text(files.__contains__))
    formats.checks("date-time", ValueError)(_on_text(_is_date_and_time))
    formats.checks("time", ValueError)(_on_text(time.fromisoformat))
    formats.checks("uri", ValueError)(_on_text(lambda text: urlsplit(text).scheme))
    faults = [f"{name} is missing." for name in schemas if name not in payload]
    others = [name[:80] if may_quote else "A field" for name in payload if name not in schemas]
    faults += [f"{name} is not one of the outputs." for name in others]
    for name in (name for name in schemas if name in payload):
        validator = _validator(schemas[name], formats)
        for error in islice(validator.iter_errors(payload[name]), FAULTS_FOR_EACH_OUTPUT):
            if not may_quote:
                faults.append(_unquoted(name, error))
                continue
            where = name + "".join(f"[{reprlib.repr(step)}]" for step in error.absolute_path)
            faults.append(f"{where}: {_explain(error, files)}.")
    return faults[:MAX_FAULTS]


def _unquoted(name: str, error: ValidationError) -> str:
    for step in error.absolute_path:
        is_known = isinstance(step, int) or step in error.absolute_schema_path
        name += f"[{step!r}]" if is_known else "[a key]"
    if error.validator == "required":
        return f"{name}: {error.message}."
    rule = shorten(f"{error.validator}: {error.validator_value!r}", 300)
    return f"{name}: its real value, a {type(error.instance).__name__}, does not meet {rule}."


def _is_date_and_time(text: str) -> bool:
    datetime.fromisoformat(text)  # It also takes a date alone.
    return len(text) > len("2000-01-01T")


def _on_text(check: Callable[[str], object]) -> Callable[[object], bool]:
    return lambda value: not isinstance(value, str) or bool(check(value))


def _validator(schema: dict[str, Any], formats: FormatChecker | None = None) -> Any:
    dialect = _exact(validator_for(schema, default=Draft202012Validator))
    # An empty registry, since the default one fetches URLs.
    return dialect(schema, registry=Registry(), format_checker=formats)


@cache
def _exact(dialect: Any) -> Any:
    """The library's own `multipleOf` divides floats, so 19.99 is no multiple of 0.01."""

    def multiple_of(validator: Any, step: float, value: Any, _: Any) -> Iterator[ValidationError]:
        if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
            yield ValidationError(f"{value!r} is not a multiple of {step}")

    return extend(dialect, {"multipleOf": multiple_of})  # type: ignore[no-untyped-call]


def _explain(error: ValidationError, files: list[str]) -> str:
    shown = reprlib.repr(error.instance)
    if error.validator == "format" and error.validator_value == "file":
        return f"{shown} is not a file that you wrote or changed (those are {reprlib.repr(files)})"
    if error.validator == "not" and error.instance is None:
        return "needs a value, not None"
    return error.message.replace(repr(error.instance), shown, 1)[:300]


def find_tool_faults(value: Any, schema: dict[str, Any]) -> list[str]:
    """Unlike in an output contract, `format` is only a remark, as JSON Schema has it."""
    errors = _validator(schema).iter_errors(value)
    return [
        f"{error.json_path[1:200].removeprefix('.')}: {_explain(error, [])}".removeprefix(": ")
        for error in islice(errors, MAX_FAULTS)
    ]
