"""Recipes."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from rlmd.admission.recipes import start_build
from rlmd.api.bodies import documented_body, json_body
from rlmd.api.context import Affected, Asker, Service, Tenant
from rlmd.api.parameters import Cursor, Limit
from rlmd.api.problems import documented
from rlmd.contract.documents import validate
from rlmd.contract.ids import new_id
from rlmd.contract.recipe_comparison import Comparison, compare
from rlmd.contract.recipes import KEPT_FIELDS, NewRecipe, Recipe, RecipeChange, Version
from rlmd.contract.run import Page
from rlmd.contract.spec import RunSpec
from rlmd.errors import Conflict, Invalid
from rlmd.store import deletion
from rlmd.store.recipe_builds import settled

EXPORTED = {
    "status": "ready",
    "script": "SUBMIT(rows=len(sales.table()))\n",
    "spec": {"task": "Count the rows.", "outputs": {"rows": "int"}},
    "inputs": {"sales": {"kind": "file"}},
}

router = APIRouter(tags=["recipes"], responses=documented(401, 422, 503))


def _named_recipe(recipe_id: str, service: Service, tenant: Tenant, affected: Affected) -> Recipe:
    recipe = service.store.recipes(tenant).get(recipe_id)
    affected.append(recipe.id)  # A name may pass to another recipe.
    return settled(service.store, tenant, recipe)


Named = Annotated[Recipe, Depends(_named_recipe)]


@router.post(
    "/recipes",
    status_code=202,
    responses=documented(400, 409, 413, 429),
    openapi_extra=documented_body(NewRecipe, {"run_id": "run_0065f3a8c2d41b9e7a10c4d2f6b85e31"}),
)
def create_recipe(
    request: Request,
    response: Response,
    service: Service,
    caller: Asker,
    new: Annotated[NewRecipe, json_body(NewRecipe)],
) -> Recipe:
    """Turn a run into a script. Poll the recipe until it is `ready` or `rejected`."""
    recipe = start_build(service.store, caller, new)
    response.headers["Location"] = str(request.url_for("get_recipe", recipe_id=recipe.id))
    return recipe


@router.get("/recipes")
def list_recipes(
    service: Service,
    tenant: Tenant,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[Recipe]:
    """The tenant's recipes, newest first."""
    page = service.store.recipes(tenant).page(cursor, limit)
    return Page(items=[settled(service.store, tenant, r) for r in page.items], next=page.next)


@router.post(
    "/recipes/import",
    status_code=201,
    responses=documented(400, 409, 413),
    openapi_extra=documented_body(Recipe, EXPORTED),
)
def import_recipe(
    service: Service,
    tenant: Tenant,
    affected: Affected,
    recipe: Annotated[Recipe, json_body(Recipe)],
) -> Recipe:
    """Add an exported recipe under a new id. Its script is taken on trust; its checks still run."""
    for version in (recipe, *recipe.earlier):
        if version.status not in ("ready", "withdrawn") or not version.script:
            raise Invalid("must be ready, with a script", field="status")
        if extra := version.spec.keys() - KEPT_FIELDS:
            raise Invalid("is not kept with a recipe", field=f"spec.{min(extra)}")
        validate(RunSpec, version.spec, field="spec")
        version.run_id = version.build_run_id = None
    recipe.id = new_id("recipe")
    affected.append(recipe.id)
    return service.store.recipes(tenant).add(recipe)


@router.get("/recipes/{recipe_id}", responses=documented(404))
def get_recipe(recipe: Named) -> Recipe:
    """One recipe, by its id or its name."""
    return recipe


@router.get("/recipes/{recipe_id}/export", responses=documented(404, 409))
def export_recipe(recipe: Named, version: int | None = None) -> Recipe:
    """One version, by default the one that runs use, for `/recipes/import` or `rlmd run`."""
    return recipe.with_versions([recipe.usable(version)])


@router.patch(
    "/recipes/{recipe_id}",
    responses=documented(400, 404, 409, 413),
    openapi_extra=documented_body(RecipeChange, {"name": "monthly-revenue"}),
)
def rename_recipe(
    recipe: Named,
    service: Service,
    tenant: Tenant,
    change: Annotated[RecipeChange, json_body(RecipeChange)],
) -> Recipe:
    """Give a recipe a name, or another. Requests for the old one are then refused."""
    recipes = service.store.recipes(tenant)
    return recipes.change(recipe.id, lambda current: current.model_copy(update=dict(change)))


@router.get("/recipes/{recipe_id}/versions", responses=documented(404))
def list_versions(recipe: Named) -> Page[Version]:
    """All of a recipe's versions, newest first."""
    return Page(items=recipe.versions, next=None)


@router.get("/recipes/{recipe_id}/versions/{version}", responses=documented(404))
def get_version(recipe: Named, version: int) -> Version:
    """One version."""
    return recipe.at(version)


@router.get("/recipes/{recipe_id}/compare", responses=documented(404))
def compare_versions(
    recipe: Named,
    old: Annotated[int | None, Query(description="By default, the one before `new`.")] = None,
    new: Annotated[int | None, Query(description="By default, the latest.")] = None,
) -> Comparison:
    """How two versions differ."""
    newer = recipe.at(recipe.version if new is None else new)
    return compare(recipe.at(max(newer.version - 1, 1) if old is None else old), newer)


@router.post("/recipes/{recipe_id}/versions/{version}/withdraw", responses=documented(404, 409))
def withdraw_version(recipe: Named, version: int, service: Service, tenant: Tenant) -> Version:
    """Stop new runs from using a version. Runs and batches that have it go on."""
    return _set_status(recipe, version, "withdrawn", service, tenant)


@router.post("/recipes/{recipe_id}/versions/{version}/restore", responses=documented(404, 409))
def restore_version(recipe: Named, version: int, service: Service, tenant: Tenant) -> Version:
    """Make a withdrawn version ready again."""
    return _set_status(recipe, version, "ready", service, tenant)


def _set_status(recipe: Recipe, number: int, status: str, service: Service, tenant: str) -> Version:
    def changed(current: Recipe) -> Recipe:
        if (found := current.at(number).status) not in ("ready", "withdrawn"):
            raise Conflict(f"Version {number} is {found}.")
        return current.with_versions(
            [
                each.model_copy(update={"status": status}) if each.version == number else each
                for each in current.versions
            ]
        )

    return service.store.recipes(tenant).change(recipe.id, changed).at(number)


@router.delete("/recipes/{recipe_id}", status_code=204, responses=documented(404))
def delete_recipe(recipe: Named, service: Service, tenant: Tenant) -> None:
    """Remove a recipe with all of its versions."""
    deletion.delete_recipe(service.store, tenant, recipe.id)
