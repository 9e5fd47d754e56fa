"""The spec: what a caller posts to start a run."""

import ast
import json
import warnings
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from rlmd.contract.documents import Document
from rlmd.contract.guidelines import MemorySpec
from rlmd.contract.handles import check_inputs
from rlmd.contract.outputs import Outputs, check_outputs

MAX_METADATA_CHARACTERS = 4096


class Limits(Document):
    max_turns: int = Field(20, ge=1, le=1000)
    turn_timeout_s: float = Field(300, gt=0, le=86_400, description="For one cell or validator.")
    run_timeout_s: float = Field(
        3600, gt=0, le=604_800, description="Working time; waiting in the queue does not count."
    )
    max_cost_usd: float | None = Field(None, gt=0, description="Needs a model with a known price.")
    max_tokens: int | None = Field(None, gt=0, description="Prompt and completion, over all calls.")
    memory_mb: int = Field(4096, ge=128, description="For one sandbox.")


def _defines_validate(code: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(code, "validator")
            compile(module, "validator", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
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


class Webhook(Document):
    url: str = Field(max_length=2000, description="Its host must be allowed for the tenant.")


def _check_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    if len(json.dumps(metadata, ensure_ascii=False)) > MAX_METADATA_CHARACTERS:
        raise ValueError(f"is longer than {MAX_METADATA_CHARACTERS} characters as JSON")
    return metadata


class RunSpec(Document):
    """A task, its inputs, and what an acceptable answer looks like."""

    task: str = Field(min_length=1, max_length=100_000, pattern=r"\S")
    inputs: Annotated[dict[str, Any], AfterValidator(check_inputs)] = Field(
        {}, description='JSON values by Python name, with handles such as `{"$file": id}`.'
    )
    outputs: Annotated[Outputs, BeforeValidator(check_outputs)] = Field(
        ["answer"], description="Names, or names mapped to a type or a JSON Schema."
    )
    validators: list[PythonValidator] = Field([], max_length=50)
    skills: list[str] | None = Field(
        None, max_length=50, description="If null, they are chosen from the task and inputs."
    )
    skip_skills: list[str] = Field([], max_length=50, description="Never used, even `core`.")
    tools: list[str] = Field([], max_length=100)
    model: str = Field("default", description="One of the service's model aliases.")
    engine: Literal["auto", "default"] = "auto"
    limits: Limits = Limits()
    memory: MemorySpec = MemorySpec()
    webhook: Webhook | None = Field(None, description="Told when the run ends.")
    metadata: Annotated[dict[str, Any], AfterValidator(_check_metadata)] = Field(
        {}, max_length=32, description="Returned with the run, and never shown to the model."
    )
