"""Definitions of the business's own terms."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from rlmd.api.bodies import RawBody, documented_body, documented_lines, json_body
from rlmd.api.context import Affected, Asker, Service, Tenant
from rlmd.api.parameters import Cursor, Limit
from rlmd.api.problems import documented
from rlmd.contract.definitions import Definition, DefinitionEdit, NewDefinition, term_label
from rlmd.contract.entries import Imported, Scope
from rlmd.contract.glossaries import parse_glossary
from rlmd.contract.run import Page
from rlmd.errors import Conflict
from rlmd.store.entries import Edit, Entries

EXAMPLE = {
    "term": "net revenue",
    "synonyms": ["net sales"],
    "text": "The amounts of shipped orders, less refunds.",
}

router = APIRouter(tags=["definitions"], responses=documented(401, 422, 503))


async def _own_definitions(service: Service, tenant: Tenant) -> Entries[Definition]:
    return service.store.definitions(tenant)


Own = Annotated[Entries[Definition], Depends(_own_definitions)]


@router.get("/definitions")
def list_definitions(
    own: Own,
    scope: Scope | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[Definition]:
    """Newest first."""
    return own.page(scope, cursor, limit)


@router.post(
    "/definitions",
    status_code=201,
    responses=documented(400, 409, 413),
    openapi_extra=documented_body(NewDefinition, EXAMPLE),
)
def create_definition(
    request: Request,
    response: Response,
    own: Own,
    caller: Asker,
    new: Annotated[NewDefinition, json_body(NewDefinition)],
) -> Definition:
    """Define a term. A scope has one definition of each."""
    definition = Definition.of(new, caller.name)
    own.edit(lambda edit: edit.save(_unrivalled(own, definition)))
    location = request.url_for("get_definition", definition_id=definition.id)
    response.headers["Location"] = str(location)
    return definition


@router.post(
    "/definitions/import",
    responses=documented(400, 409, 413),
    openapi_extra=documented_lines("term,text\nchurned,No order in the last 90 days.\n"),
)
def import_definitions(
    own: Own,
    caller: Asker,
    body: RawBody,
    affected: Affected,
    scope: Annotated[Scope, Query(description="For those that name none.")] = "default",
) -> Imported:
    """Add the definitions in a CSV or YAML file, all or none. A known term gets a new version."""
    glossary = parse_glossary(body, scope)

    def decide(edit: Edit[Definition]) -> list[str]:
        saved = []
        known = own.labelled(*(term_label(new.scope, new.term) for new in glossary))
        by_term = {term_label(each.scope, each.term): each for each in known}
        for new in glossary:
            if definition := by_term.get(term_label(new.scope, new.term)):
                change = DefinitionEdit(**new.model_dump(exclude={"scope"}, exclude_unset=True))
                definition.apply(change, caller.name, "imported")
            saved.append(edit.save(definition or Definition.of(new, caller.name, "imported")).id)
        return saved

    affected += own.edit(decide)
    return Imported(imported=len(glossary))


@router.get("/definitions/{definition_id}", responses=documented(404))
def get_definition(definition_id: str, own: Own) -> Definition:
    """One definition, with its earlier versions."""
    return own.get(definition_id)


@router.patch(
    "/definitions/{definition_id}",
    responses=documented(400, 404, 409, 413),
    openapi_extra=documented_body(DefinitionEdit, {"synonyms": ["turnover"], "version": 1}),
)
def edit_definition(
    definition_id: str,
    own: Own,
    caller: Asker,
    change: Annotated[DefinitionEdit, json_body(DefinitionEdit)],
) -> Definition:
    """Make a new version. Runs that have started keep the one that they got."""

    def decide(edit: Edit[Definition]) -> Definition:
        definition = own.get(definition_id)
        definition.apply(change, caller.name)
        return edit.save(_unrivalled(own, definition))

    return own.edit(decide)


@router.delete("/definitions/{definition_id}", status_code=204, responses=documented(404))
def delete_definition(definition_id: str, own: Own) -> None:
    """Remove a definition, with all of its versions."""
    own.delete(definition_id)


def _unrivalled(own: Entries[Definition], definition: Definition) -> Definition:
    for rival in own.labelled(term_label(definition.scope, definition.term)):
        if rival.id != definition.id:
            raise Conflict(f"{rival.term!r} is already defined in this scope; edit {rival.id}.")
    return definition
