"""Starting, listing and ending runs."""

import re
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import AwareDatetime

from rlmd.api.bodies import documented_body, json_body
from rlmd.api.context import Asker, Context, OwnRun, Service
from rlmd.api.parameters import Cursor, IdempotencyKey, Limit
from rlmd.api.problems import documented, problem
from rlmd.contract.questions import Reply
from rlmd.contract.results import Status
from rlmd.contract.run import Page, Run, RunSummary, parse_metadata_filter
from rlmd.contract.spec import RunSpec
from rlmd.errors import Conflict
from rlmd.store import deletion
from rlmd.store.indexes import find_runs
from rlmd.store.records import Record
from rlmd.store.searching import search_runs

# Azure Functions must answer within 230 s, and Azure's gateways drop a request after 240 s.
MAX_WAIT_S = 220
EXAMPLE_SPEC = {
    "task": "Which region had the highest revenue in the given year?",
    "inputs": {"sales": {"$file": "file_0065f3a8c2d41b9e7a10c4d2f6b85e31"}, "year": 2025},
    "outputs": {"region": "str", "revenue": {"type": "number", "minimum": 0}},
    "validators": [
        {
            "type": "python",
            "code": "def validate(payload, inputs, files):\n"
            "    assert payload['revenue'] > 0, 'revenue must be positive'",
        }
    ],
}
RESULTS: dict[int | str, dict[str, Any]] = {
    200: {"model": Run, "description": "The run succeeded."},
    202: {
        "model": Run,
        "description": "The run has not ended. Poll `Location` until it is not 202, and reply to "
        "its `question` if it has one.",
        "headers": {
            "Location": {"schema": {"type": "string"}, "description": "The result route."},
            "Retry-After": {"schema": {"type": "integer"}},
        },
    },
}

Prefer = Annotated[
    str | None,
    Header(
        description=f"`wait=N` waits N seconds ({MAX_WAIT_S} at most) for an end or a question."
    ),
]

router = APIRouter(tags=["runs"], responses=documented(401, 422, 503))


@router.post(
    "/runs",
    status_code=202,
    responses=RESULTS | documented(400, 409, 413, 429),
    openapi_extra=documented_body(RunSpec, EXAMPLE_SPEC),
)
async def start_run(
    request: Request,
    service: Service,
    caller: Asker,
    spec: Annotated[RunSpec, json_body(RunSpec)],
    idempotency_key: IdempotencyKey = None,
    prefer: Prefer = None,
) -> Response:
    """Queue a run. Once this has answered 202, the run ends whatever is killed."""
    record = await run_in_threadpool(service.admission.submit, caller, spec, idempotency_key)
    return await _answer(request, service, record, prefer, polling=False)


@router.get("/runs")
def list_runs(
    service: Service,
    caller: Asker,
    status: Status | None = None,
    metadata: Annotated[
        list[str] | None,
        Query(max_length=32, description="`name=value`. A run must match every one."),
    ] = None,
    cursor: Cursor = None,
    limit: Limit = 50,
    parent_id: Annotated[
        str | None, Query(pattern="^run_[0-9a-f]+$", description="List its children instead.")
    ] = None,
    follows: Annotated[
        str | None, Query(pattern="^run_[0-9a-f]+$", description="Only its follow-ups.")
    ] = None,
    query: Annotated[
        str, Query(max_length=200, description="Words of the task, inputs' names or error.")
    ] = "",
    since: AwareDatetime | None = None,
    until: AwareDatetime | None = None,
    mine: Annotated[bool, Query(description="Only those that the caller started.")] = False,
) -> Page[RunSummary]:
    """The runs that the caller may see, newest first. A short page may still have a `next`."""
    find = partial(
        find_runs,
        service.store.redis,
        caller.tenant,
        status=status,
        metadata=parse_metadata_filter(metadata or [], field="metadata"),
        parent_id=parent_id,
        created_by=caller.name if mine else caller.only_sees,
        follows=follows,
        since=since,
        until=until,
    )
    if query.strip():
        return search_runs(service.store.redis, find, query, cursor, limit)
    return find(cursor=cursor, limit=limit)


@router.get("/runs/{run_id}", responses=documented(404))
def get_run(service: Service, record: OwnRun) -> Run:
    """The run as it stands."""
    return service.store.logs.run(record)


@router.get("/runs/{run_id}/result", responses=RESULTS | documented(404))
async def get_result(
    request: Request, service: Service, record: OwnRun, prefer: Prefer = None
) -> Response:
    """202 until the run ends. Then 200, or a 422 problem that holds the run."""
    return await _answer(request, service, record, prefer, polling=True)


@router.post(
    "/runs/{run_id}/reply",
    status_code=202,
    responses=RESULTS | documented(400, 404, 409, 413),
    openapi_extra=documented_body(Reply, {"text": "fiscal"}),
)
async def reply_to_run(
    request: Request,
    service: Service,
    record: OwnRun,
    reply: Annotated[Reply, json_body(Reply)],
    prefer: Prefer = None,
) -> Response:
    """Answer a waiting run's question, so that it goes on."""
    record = await run_in_threadpool(service.store.reply, record, reply)
    return await _answer(request, service, record, prefer, polling=False)


@router.post("/runs/{run_id}/cancel", responses=documented(404, 409))
def cancel_run(service: Service, record: OwnRun) -> Run:
    """End a queued, running or waiting run. Its turns so far stay readable."""
    return service.store.logs.run(service.store.cancel(_require_root(record)))


@router.post(
    "/runs/{run_id}/replay", status_code=202, responses=RESULTS | documented(404, 409, 429)
)
async def replay_run(
    request: Request,
    service: Service,
    caller: Asker,
    record: OwnRun,
    idempotency_key: IdempotencyKey = None,
    prefer: Prefer = None,
) -> Response:
    """Start a run that is served this one's replies. Its `divergences` say where it differs."""
    replay = await run_in_threadpool(
        service.admission.replay, caller, _require_root(record), idempotency_key
    )
    return await _answer(request, service, replay, prefer, polling=False)


@router.delete("/runs/{run_id}", status_code=204, responses=documented(404, 409))
def delete_run(service: Service, record: OwnRun) -> None:
    """Remove an ended run with its log and artifacts. Uploaded inputs stay."""
    deletion.delete_run(service.store, _require_root(record))


def _require_root(record: Record) -> Record:
    if root_id := record.summary.root_id:
        raise Conflict(f"This is a child run; do that to {root_id}, which holds it.")
    return record


async def _answer(
    request: Request, service: Context, record: Record, prefer: str | None, *, polling: bool
) -> Response:
    wait = re.search(r'\bwait\s*=\s*"?(\d{1,9})', prefer or "", re.IGNORECASE | re.ASCII)
    if wait:
        record = await service.watcher.ending(record, min(int(wait[1]), MAX_WAIT_S))
    logs = service.store.logs
    run = await run_in_threadpool(logs.run, record) if record.finished else logs.run(record)
    location = {"Location": str(request.url_for("get_result", run_id=run.id))}
    wants_result = polling or wait is not None
    if not (record.finished and wants_result):
        headers = location | {"Retry-After": "2"}
        return Response(run.model_dump_json(), 202, headers, "application/json")
    if run.error:
        return problem(422, run.error.code, run.error.message, run=run)
    return Response(run.model_dump_json(), 200, media_type="application/json")
