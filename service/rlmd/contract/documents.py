"""Reading a caller's JSON into a model, with errors that name the field."""

import math
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails, from_json

from rlmd.errors import Invalid, RequestError

MAX_NESTING = 64

Model = TypeVar("Model", bound=BaseModel)


Reference = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]


class Document(BaseModel):
    """Something a caller writes. A misspelt field or a quoted number is an error, not a guess."""

    model_config = ConfigDict(extra="forbid", strict=True)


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


def invalid_from(fault: ErrorDetails, parent: str = "") -> Invalid:
    location = (parent, *fault["loc"]) if parent else fault["loc"]
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, RequestError):
        return Invalid(cause.reason, field=field_name((*location, cause.field or "")))
    message = "unknown field" if fault["type"] == "extra_forbidden" else str(cause or fault["msg"])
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
    for step, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list | float):
            _check_values(item, (*location, step))
