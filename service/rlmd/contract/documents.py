"""Reading a caller's JSON into a model, with errors that name the field."""

import math
from collections.abc import Collection, Iterable
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    ValidationError,
    model_validator,
)
from pydantic_core import CoreSchema, ErrorDetails, from_json

from rlmd.contract.patterns import rule_in_words
from rlmd.errors import Invalid, RequestError

MAX_NESTING = 64
_STEP_BYTES = 2**16

Model = TypeVar("Model", bound=BaseModel)
Reference = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]


def _stop_at_first_error(schema: Any) -> None:
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict"):
            schema["fail_fast"] = True
        for name, part in schema.items():
            if name not in ("default", "metadata"):
                _stop_at_first_error(part)
    elif isinstance(schema, list | tuple):
        for part in schema:
            _stop_at_first_error(part)


class FailsFast(BaseModel):
    """A model whose lists and dicts stop at their first bad item, as only one is ever reported."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        schema = handler(source)
        _stop_at_first_error(schema)
        return schema


class Document(FailsFast):
    """Something a caller writes. A misspelt field or a quoted number is an error, not a guess."""

    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _without_most_unknown_fields(cls, value: Any) -> Any:
        """Pydantic would make an error of each, at about a kilobyte apiece."""
        if not isinstance(value, dict) or len(value) <= len(cls.model_fields):
            return value
        known = {field.alias or name for name, field in cls.model_fields.items()}
        first_unknown = next(key for key in value if key not in known)
        return {key: value[key] for key in (*known, first_unknown) if key in value}


def count_values(text: bytes) -> int:
    """About how many values the JSON has, in short steps and without building any of them."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    count, in_string = 1, False
    for start in range(0, len(unescaped), _STEP_BYTES):
        pieces = unescaped[start : start + _STEP_BYTES].split(b'"')
        structure = b"".join(pieces[1::2] if in_string else pieces[::2])
        count += sum(map(structure.count, b",[{"))
        quotes = len(pieces) - 1
        if quotes % 2:
            in_string = not in_string
    return count


def parse_json(text: bytes) -> Any:
    try:
        value = from_json(text.decode("utf-8-sig"))
    except ValueError as error:
        if "recursion limit" in str(error):
            raise Invalid(f"The JSON is nested more than {MAX_NESTING} deep.") from None
        raise RequestError(f"This is not valid JSON: {error}.") from None
    _check_values(value, ())
    return value


def validate(model: type[Model], value: Any, *, field: str = "") -> Model:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise invalid_from(error.errors()[0], field) from None


def require_known(field: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            choices = ", ".join(sorted(known)) or "none"
            raise Invalid(f"{name[:80]!r} is unknown (available: {choices})", field=field)


def invalid_from(fault: ErrorDetails, parent: str = "") -> Invalid:
    location = (parent, *fault["loc"]) if parent else fault["loc"]
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, RequestError):
        return Invalid(cause.reason, field=field_name((*location, cause.field or "")))
    message = "unknown field" if fault["type"] == "extra_forbidden" else str(cause or fault["msg"])
    if fault["type"] == "string_pattern_mismatch":
        message = rule_in_words(fault["ctx"]["pattern"])
    return Invalid(message, field=field_name(location) or "body")


def field_name(location: tuple[str | int, ...]) -> str:
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{step}" for step in location if step != ""
    )
    return "".join(steps).removeprefix(".")[:300]


def _check_values(value: Any, location: tuple[str | int, ...]) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise Invalid("must be a finite number", field=field_name(location))
    if not isinstance(value, dict | list):
        return
    if len(location) >= MAX_NESTING:
        raise Invalid(f"is nested more than {MAX_NESTING} deep", field=field_name(location[:2]))
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for step, item in children:
        if isinstance(item, dict | list | float):
            _check_values(item, (*location, step))
