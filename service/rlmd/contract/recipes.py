"""Recipes: a solved task as a script, with the contract and the inputs' shape that it needs."""

import hashlib
import json
import re
from collections.abc import Container
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from rlmd.contract.agents import laid_over
from rlmd.contract.documents import Document, FailsFast, validate
from rlmd.contract.handles import find_handles, kind_of, map_handles
from rlmd.contract.ids import new_id
from rlmd.contract.masks import Mask, NamedValue, absent_unless_masked, mask_of
from rlmd.contract.patterns import NAME
from rlmd.contract.reliance import Reliance
from rlmd.contract.sources import FileSource, FolderSource, Source
from rlmd.contract.spec import RunSpec
from rlmd.errors import Conflict, Invalid, NotFound

KEPT_FIELDS = {
    *("task", "outputs", "validators", "checks", "skills", "skip_skills", "tools"),
    *("model", "sub_model", "limits", "memory", "json_inputs"),
}
_JSON_KINDS = {bool: "boolean", int: "number", float: "number", str: "string", list: "list"}


def _check_name(name: str) -> str:
    if name.startswith("recipe_"):
        raise ValueError("must not start with recipe_, as ids do")
    return name


RecipeName = Annotated[
    str,
    Field(pattern=NAME, examples=["monthly-revenue"]),
    AfterValidator(_check_name),
]


class InputShape(FailsFast):
    """What a recipe's script expects of one input."""

    kind: str = Field(examples=["file"])
    columns: dict[str, str] = {}
    digest: str | None = Field(None, description="Of its value, should the script ignore it.")
    mask: Mask | None = absent_unless_masked()


class RecipeUsed(BaseModel):
    """The version of a recipe that a run started from."""

    id: str | None = Field(None, description="The recipe's, or that of the batch that made it.")
    name: str | None = None
    version: int = Field(ge=1)


class Plan(RecipeUsed, FailsFast):
    """What a run takes from a recipe."""

    script: str = Field(max_length=200_000)
    inputs: dict[str, InputShape]
    relies_on: list[Reliance] | None = None
    calls_models: bool = False
    masks: list[str] = []
    masked_values: list[NamedValue] | None = absent_unless_masked()

    @property
    def used(self) -> RecipeUsed:
        return RecipeUsed(id=self.id, name=self.name, version=self.version)

    def require_inputs(self, given: Container[str]) -> None:
        for where in self.inputs:
            if where.isidentifier() and where not in given:
                raise Invalid("is needed by the recipe", field=f"inputs.{where}")


class Version(FailsFast):
    """One version of a recipe's script, with the spec and inputs that it was made for."""

    version: int = Field(1, ge=1)
    status: Literal["building", "ready", "rejected", "withdrawn"] = "building"
    script: str | None = Field(None, max_length=200_000)
    reason: str | None = Field(None, description="Why it was rejected.")
    spec: dict[str, Any] = Field(description="The task, its contract, validators and limits.")
    inputs: dict[str, InputShape] = Field(description="The shape that the script expects.")
    relies_on: list[Reliance] | None = Field(
        None, description="What must hold in the data. Null if that was never recorded."
    )
    calls_models: bool = Field(False, description="Whether running it costs model calls.")
    masks: list[str] = Field([], description="Digests of the masks that it was made under.")
    masked_values: list[NamedValue] | None = absent_unless_masked()
    run_id: str | None = Field(None, description="The run that it was made from.")
    build_run_id: str | None = Field(None, description="The run that made and tried the script.")
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC))

    def plan(self, recipe_id: str, name: str | None = None) -> Plan:
        return Plan(**dict(self) | {"id": recipe_id, "name": name})


class Recipe(Version):
    """A solved task as a script. Its own fields are those of its latest version."""

    format: Literal[1] = 1
    id: str = Field(default_factory=lambda: new_id("recipe"))
    name: RecipeName | None = Field(None, description="Stands for the id wherever one is taken.")
    earlier: list[Version] = Field([], description="The ready or withdrawn versions before it.")

    @property
    def versions(self) -> list[Version]:
        """Newest first."""
        return [Version(**dict(self)), *reversed(self.earlier)]

    def at(self, number: int) -> Version:
        for version in self.versions:
            if version.version == number:
                return version
        raise NotFound(f"{self.name or self.id} has no version {number}.")

    def usable(self, number: int | None = None) -> Version:
        """That version, or the latest that is ready."""
        candidates = self.versions if number is None else [self.at(number)]
        for version in candidates:
            if version.status == "ready" and version.script:
                return version
        label = f"Version {candidates[0].version} of {self.name or self.id}"
        raise Conflict(f"{label} is {candidates[0].status}, not ready.")

    def with_versions(self, versions: list[Version]) -> "Recipe":
        """`versions` are newest first."""
        return Recipe(**dict(versions[0]), id=self.id, name=self.name, earlier=versions[:0:-1])

    def spec_for(self, request: RunSpec) -> tuple[RunSpec, Plan]:
        try:
            version = self.usable(split_reference(request.recipe or "")[1])
        except (Conflict, NotFound) as error:
            raise Invalid(str(error), field="recipe") from None
        plan = version.plan(self.id, self.name)
        plan.require_inputs(request.inputs)
        # The script would ignore these, and its answer would pass for an answer to them.
        if changed := request.model_fields_set & {"task", "outputs", "agent"}:
            raise Invalid("is fixed by the recipe", field=min(changed))
        if request.engine == "dspy":
            raise Invalid("cannot take over from a recipe", field="engine")
        spec = validate(RunSpec, laid_over(request.model_dump(exclude_unset=True), version.spec))
        return spec, plan


class NewRecipe(Document):
    """A request to make a recipe."""

    run_id: str = Field(max_length=100, description="A run that succeeded.")
    name: RecipeName | None = Field(None, description="If it is taken, this is its next version.")


class RecipeChange(Document):
    """A request to rename a recipe."""

    name: RecipeName | None = Field(description="Null takes its name away.")


def split_reference(reference: str) -> tuple[str, int | None]:
    """The id or name in `name@2`, and the version that it pins."""
    pinned = re.fullmatch(r"(.*)@([0-9]{1,9})", reference)
    return (pinned[1], int(pinned[2])) if pinned else (reference, None)


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def shape_of(
    spec: RunSpec, columns: dict[str, dict[str, str]], sources: list[Source]
) -> dict[str, InputShape]:
    kinds = {name: _JSON_KINDS.get(type(value), "object") for name, value in spec.inputs.items()}
    handles = find_handles(spec.inputs)
    for where, handle in handles.items():
        kinds[where] = kind_of(handle).removeprefix("$")
    hashes = {
        each.input: each.sha256 for each in sources if isinstance(each, FileSource | FolderSource)
    }
    values = map_handles(spec.inputs, lambda where, _: hashes.get(where))
    digests = {name: digest_of(value) for name, value in values.items()}
    return {
        at: InputShape(
            kind=kind,
            columns=columns.get(at, {}),
            digest=digests.get(at),
            mask=mask_of(handles.get(at), {}) or None,
        )
        for at, kind in kinds.items()
    }
