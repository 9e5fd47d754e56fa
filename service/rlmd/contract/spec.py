"""The spec: what a caller posts to start a run."""

import ast
import json
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rlmd.contract.documents import Document, validate
from rlmd.contract.guidelines import MemorySpec
from rlmd.contract.handles import check_inputs
from rlmd.contract.outputs import Outputs, check_outputs
from rlmd.contract.syntax import SOURCE_NAME, UNPARSABLE, parse_python
from rlmd.errors import Invalid

MAX_METADATA_CHARACTERS = 4096
INHERITED_CHOICES = {"model", "sub_model", "engine", "skills", "skip_skills", "memory"}
"""A follow-up that leaves these out takes them from the run before it, not from the defaults."""


class Limits(Document):
    """How many turns, and how much time, money and memory, a run may use."""

    max_turns: int = Field(20, ge=1, le=1000)
    turn_timeout_s: float = Field(300, gt=0, le=86_400, description="For one cell or validator.")
    run_timeout_s: float = Field(
        3600, gt=0, le=604_800, description="Working time; waiting in the queue does not count."
    )
    reply_timeout_s: float = Field(
        86_400, gt=0, le=2_592_000, description="How long each question waits for its reply."
    )
    max_cost_usd: float | None = Field(None, gt=0, description="Needs a model with a known price.")
    max_tokens: int | None = Field(None, gt=0, description="Prompt and completion, over all calls.")
    memory_mb: int = Field(4096, ge=128, description="For one sandbox.")


def _defines_validate(code: str) -> str:
    try:
        module = parse_python(code)
        compile(module, SOURCE_NAME, "exec")
    except UNPARSABLE as error:
        raise ValueError(f"does not compile: {error}") from None
    functions = (s for s in module.body if isinstance(s, ast.FunctionDef | ast.AsyncFunctionDef))
    if not any(function.name == "validate" for function in functions):
        raise ValueError("must define validate(payload, inputs, files)")
    return code


ValidatorCode = Annotated[str, Field(max_length=100_000), AfterValidator(_defines_validate)]


class PythonValidator(Document):
    """Defines `validate(payload, inputs, files)`, which rejects by raising or with a message."""

    type: Literal["python"] = "python"
    name: str | None = Field(None, min_length=1, max_length=100, description="Shown to the model.")
    code: ValidatorCode = Field(description="Never shown to the model.")


class SqlValidator(Document):
    """A query over the inputs and the payload. Every row that it returns is a failure."""

    type: Literal["sql"]
    name: str | None = Field(None, min_length=1, max_length=100, description="Shown to the model.")
    query: str = Field(max_length=50_000, pattern=r"\S", description="Never shown to the model.")
    message: str | None = Field(None, max_length=500, description="Shown with the rows.")


def _pick_validator(value: Any) -> Any:
    """By hand, since a union's errors would name its members instead of the field."""
    if not isinstance(value, dict):
        return value
    return validate(SqlValidator if value.get("type") == "sql" else PythonValidator, value)


Validator = Annotated[PythonValidator | SqlValidator, BeforeValidator(_pick_validator)]


class BuiltInChecks(Document):
    """Switches for the checks that rlmd runs by itself."""

    invented_numbers: bool = Field(True, description="Reject typed figures that nothing showed.")
    second_opinion: bool | str = Field(
        False, description="A blind second solution must agree. An alias picks its model."
    )

    @property
    def second_model(self) -> str | None:
        """The alias, if it is not the run's own model."""
        return self.second_opinion if isinstance(self.second_opinion, str) else None


class Webhook(Document):
    """Where the end of a run is announced."""

    url: str = Field(max_length=2000, description="Its host must be allowed for the tenant.")


def _check_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    if len(json.dumps(metadata, ensure_ascii=False)) > MAX_METADATA_CHARACTERS:
        raise ValueError(f"is longer than {MAX_METADATA_CHARACTERS} characters as JSON")
    return metadata


class RunSpec(Document):
    """A task, its inputs, and what an acceptable answer looks like."""

    task: str = Field(
        "", max_length=100_000, description="Required, unless an agent or recipe has one."
    )
    agent: str | None = Field(None, description="A saved partial spec to start from.")
    recipe: str | None = Field(None, description="An id or name, with `@2` to pin a version.")
    follows: str | None = Field(
        None,
        max_length=100,
        description="An ended run, whose inputs, variables and conversation this one starts with.",
    )
    may_ask: bool = Field(False, description="Whether the run may wait for a reply to a question.")
    repair: bool = Field(True, description="Whether the model takes over if the recipe fails.")
    inputs: Annotated[dict[str, Any], AfterValidator(check_inputs)] = Field(
        {}, description='JSON values by Python name, with handles such as `{"$file": id}`.'
    )
    json_inputs: list[str] = Field(
        [], max_length=1000, description="Inputs in which an unknown `$` key is data, not a typo."
    )
    outputs: Annotated[Outputs, BeforeValidator(check_outputs)] = Field(
        ["answer"], description="Names, or names mapped to a type or a JSON Schema."
    )
    validators: list[Validator] = Field([], max_length=50)
    checks: BuiltInChecks = BuiltInChecks()
    skills: list[str] | None = Field(
        None, max_length=50, description="If null, they are chosen from the task and inputs."
    )
    skip_skills: list[str] = Field([], max_length=50, description="Never used, even `core`.")
    tools: list[str] = Field([], max_length=100)
    model: str = Field("default", description="One of the service's model aliases.")
    sub_model: str | None = Field(None, description="The alias for nested calls and child runs.")
    engine: Literal["auto", "default", "dspy", "adaptive"] = "auto"
    limits: Limits = Limits()
    memory: MemorySpec = MemorySpec()
    webhook: Webhook | None = Field(None, description="Told when the run asks or ends.")
    metadata: Annotated[dict[str, Any], AfterValidator(_check_metadata)] = Field(
        {}, max_length=32, description="Returned with the run, and never shown to the model."
    )

    @model_validator(mode="after")
    def _has_a_task(self) -> Self:
        if not self.task.strip() and self.agent is None and self.recipe is None:
            raise Invalid("is required", field="task")
        return self
