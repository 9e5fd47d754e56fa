"""The request that would start a run again."""

from typing import Any

from rlmd.contract.spec import INHERITED_CHOICES, RunSpec


def request_for(spec: RunSpec) -> dict[str, Any]:
    """A logged spec already holds its agent's fields. Its webhook was the first caller's."""
    left_out = {"agent", "webhook"} | ({"task", "outputs"} if spec.recipe else set())
    request = spec.model_dump(exclude_defaults=True, exclude=left_out)
    request |= spec.model_dump(include=INHERITED_CHOICES) if spec.follows else {}
    # Written in full, so that they are seen to be the same as the recipe's own.
    return request | (spec.model_dump(include={"validators"}) if spec.validators else {})
