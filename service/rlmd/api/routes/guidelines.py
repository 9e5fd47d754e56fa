"""Guideline memory."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from rlmd.api.bodies import JSONL, JsonLines, documented_body, documented_lines, json_body
from rlmd.api.context import Affected, OwnRun, Service, Tenant
from rlmd.api.parameters import Cursor, Limit
from rlmd.api.problems import documented
from rlmd.contract.documents import parse_json, validate
from rlmd.contract.entries import Imported, Scope
from rlmd.contract.guidelines import FoundGuideline, Guideline, GuidelineEdit, NewGuideline
from rlmd.contract.history import parse_trajectory
from rlmd.contract.run import Page
from rlmd.errors import Conflict, Invalid, RequestError
from rlmd.store.entries import MAX_ENTRIES, Edit, Guidelines

router = APIRouter(tags=["guidelines"], responses=documented(401, 422, 503))


class Mining(BaseModel):
    """The run that has been queued for mining."""

    run_id: str


async def _own_guidelines(service: Service, tenant: Tenant) -> Guidelines:
    return service.store.guidelines(tenant)


Own = Annotated[Guidelines, Depends(_own_guidelines)]


@router.get("/guidelines")
def list_guidelines(
    service: Service,
    own: Own,
    query: Annotated[str | None, Query(max_length=2000, description="What to look for.")] = None,
    scope: Scope | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[FoundGuideline]:
    """Newest first, or the best matches for `query`. Retired ones are included."""
    if not query:
        page = own.page(scope, cursor, limit)
        return Page(items=[FoundGuideline(**dict(item)) for item in page.items], next=page.next)
    scopes = [name for name in ([scope] if scope else own.versions()) if own.count(name)]
    if not scopes:
        return Page(items=[], next=None)
    scores = service.ask_worker(
        "Searching", "search", tenant=own.tenant, scopes=scopes, query=query, limit=limit
    )
    found = [FoundGuideline(**dict(item), score=scores[item.id]) for item in own.many(scores)]
    return Page(items=found, next=None)


@router.post(
    "/guidelines",
    status_code=201,
    responses=documented(400, 409, 413),
    openapi_extra=documented_body(NewGuideline, {"text": "Amounts in the ledger are in cents."}),
)
def create_guideline(
    own: Own, affected: Affected, new: Annotated[NewGuideline, json_body(NewGuideline)]
) -> Guideline:
    """Write a guideline."""
    guideline = Guideline(**dict(new), adopted=True)
    guideline.note("created", "A person wrote it.")
    affected.append(guideline.id)
    return own.edit(lambda edit: edit.save(guideline))


@router.get(
    "/guidelines/export",
    response_class=StreamingResponse,
    responses={200: {"description": "One `Guideline` a line.", "content": {JSONL: {}}}},
)
def export_guidelines(own: Own, scope: Scope | None = None) -> Response:
    """Every guideline, with its counts and history."""
    lines = "".join(guideline.model_dump_json() + "\n" for guideline in own.each(scope))
    return Response(lines, media_type=JSONL)


@router.post(
    "/guidelines/import",
    responses=documented(400, 409, 413),
    openapi_extra=documented_lines('{"text": "Amounts in the ledger are in cents."}\n'),
)
def import_guidelines(own: Own, affected: Affected, lines: JsonLines) -> Imported:
    """Add exported guidelines, all or none. Only `text` is needed; a known `id` is replaced."""
    guidelines = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            guidelines.append(validate(Guideline, parse_json(line)))
        except RequestError as error:
            raise Invalid(str(error), field=f"line {number}") from None
        if len(guidelines) > MAX_ENTRIES:
            raise Conflict(f"A tenant may keep {MAX_ENTRIES:,} guidelines.")
    for guideline in guidelines:
        guideline.adopted = True
        guideline.note("imported", "A person imported it.")

    def decide(edit: Edit[Guideline]) -> None:
        # A version must never come round again, or an edit of the first would pass for current.
        replaced = {old.id: old.version for old in own.many(new.id for new in guidelines)}
        for guideline in guidelines:
            guideline.version = max(guideline.version, replaced.get(guideline.id, 0) + 1)
            edit.save(guideline)

    own.edit(decide)
    affected += [guideline.id for guideline in guidelines]
    return Imported(imported=len(guidelines))


@router.post(
    "/guidelines/ingest",
    status_code=202,
    responses=documented(400, 409, 413),
    openapi_extra=documented_lines(""),
)
def ingest_trajectory(service: Service, tenant: Tenant, lines: JsonLines) -> Mining:
    """Mine a trajectory from elsewhere, such as `rlmd run`. Guidelines appear shortly after."""
    body = b"\n".join(lines)
    history = parse_trajectory(body)
    _require_memory(service)
    service.store.ingest(tenant, body)
    return Mining(run_id=history.summary.id)


@router.post("/runs/{run_id}/mine", status_code=202, responses=documented(404, 409))
def mine_run(service: Service, record: OwnRun) -> Mining:
    """Mine an ended run again. A failure that it has already taught costs nothing."""
    if not record.finished:
        raise Conflict("Only a run that has ended can be mined.")
    _require_memory(service)
    service.store.chores.schedule("mine", record.id)
    return Mining(run_id=record.id)


@router.get("/guidelines/{guideline_id}", responses=documented(404))
def get_guideline(guideline_id: str, own: Own) -> Guideline:
    """One guideline."""
    return own.get(guideline_id)


@router.patch(
    "/guidelines/{guideline_id}",
    responses=documented(400, 404, 409, 413),
    openapi_extra=documented_body(GuidelineEdit, {"pinned": True}),
)
def edit_guideline(
    guideline_id: str, own: Own, change: Annotated[GuidelineEdit, json_body(GuidelineEdit)]
) -> Guideline:
    """Reword, tag, pin, retire or bring back a guideline."""

    def decide(edit: Edit[Guideline]) -> Guideline:
        guideline = own.get(guideline_id)
        guideline.apply(change)
        return edit.save(guideline)

    return own.edit(decide)


@router.delete("/guidelines/{guideline_id}", status_code=204, responses=documented(404))
def delete_guideline(guideline_id: str, own: Own) -> None:
    """Remove a guideline. To keep it from being learned again, retire it instead."""
    own.delete(guideline_id)


def _require_memory(service: Service) -> None:
    if not service.settings.memory.enabled:
        raise Conflict("The operator has turned memory off.")
