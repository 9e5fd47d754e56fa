"""Batches."""

import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, aclosing
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from fastapi.sse import format_sse_event
from redis import RedisError

from rlmd.api.bodies import documented_body, json_body
from rlmd.api.context import Asker, Service
from rlmd.api.parameters import Cursor, IdempotencyKey, Limit
from rlmd.api.problems import documented
from rlmd.api.responses import event_stream
from rlmd.api.watcher import PING, RECHECK_S
from rlmd.batches import requests
from rlmd.batches.results import all_results, results_page
from rlmd.batches.tables import write_csv, write_parquet
from rlmd.contract.batches import Batch, BatchStatus, Cap, ItemResult, NewBatch
from rlmd.contract.run import Page
from rlmd.errors import NotFound
from rlmd.store.batch_state import BatchState

EXAMPLE = {
    "spec": {"task": "Add up the values.", "outputs": {"total": "float"}},
    "each": [{"values": [1, 2]}, {"values": [3, 4]}],
}
TABLES = {
    "csv": (write_csv, "text/csv"),
    "parquet": (write_parquet, "application/vnd.apache.parquet"),
}
CHUNK_BYTES = 2**20
PROGRESS_S = 0.25

router = APIRouter(tags=["batches"], responses=documented(401, 422, 503))


def _own_batch(batch_id: str, service: Service, caller: Asker) -> BatchState:
    return service.store.batches.get_for(caller, batch_id)


OwnBatch = Annotated[BatchState, Depends(_own_batch)]


@router.post(
    "/batches",
    status_code=202,
    responses=documented(400, 413, 429),
    openapi_extra=documented_body(NewBatch, EXAMPLE),
)
def start_batch(
    request: Request,
    response: Response,
    service: Service,
    caller: Asker,
    new: Annotated[NewBatch, json_body(NewBatch)],
    idempotency_key: IdempotencyKey = None,
) -> Batch:
    """Run one spec over many inputs. Once this has answered 202, the batch ends."""
    batch = requests.start_batch(service.store, service.admission, caller, new, idempotency_key)
    response.headers["Location"] = str(request.url_for("get_batch", batch_id=batch.id))
    return batch


@router.get("/batches")
def list_batches(
    service: Service,
    caller: Asker,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[Batch]:
    """The batches that the caller may see, newest first."""
    return service.store.batches.page(caller, cursor, limit)


@router.get("/batches/{batch_id}", responses=documented(404))
def get_batch(state: OwnBatch) -> Batch:
    """The batch as it stands."""
    return state.batch


@router.get(
    "/batches/{batch_id}/results",
    response_model=Page[ItemResult],
    responses={200: {"content": {media: {} for _, media in TABLES.values()}}} | documented(404),
)
def get_batch_results(
    service: Service,
    state: OwnBatch,
    format: Annotated[
        Literal["json", "csv", "parquet"], Query(description="A table comes whole, not in pages.")
    ] = "json",
    status: BatchStatus | None = None,
    cursor: Annotated[str, Query(pattern="^[0-9]{1,9}$")] = "0",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Page[ItemResult] | Response:
    """The items as they stand, in the order of `each`."""
    if format == "json":
        return results_page(service.store, state.batch, int(cursor), limit, status)
    write, media_type = TABLES[format]
    with ExitStack() as cleanup:
        # Written first, so that a failure is an error and never a table that stops short.
        file = cleanup.enter_context(tempfile.TemporaryFile())
        write(all_results(service.store, state.batch, status), file)
        cleanup.pop_all()

    def chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    headers = {
        "Content-Length": str(file.tell()),
        "Content-Disposition": f"attachment; filename={state.batch.id}.{format}",
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingResponse(chunks(), headers=headers, media_type=media_type)


@router.get(
    "/batches/{batch_id}/events",
    response_class=StreamingResponse,
    responses={
        200: {"description": "Until `batch.finished`.", "content": {"text/event-stream": {}}},
        204: {"description": "The batch has ended and nothing is left to send."},
        **documented(404),
    },
)
async def stream_batch_events(
    service: Service,
    state: OwnBatch,
    last_event_id: Annotated[int, Header(ge=0, description="Resume after this.")] = 0,
) -> Response:
    """Server-sent events. Each holds its `type`, its `number` and the `batch` as it then stands."""
    if state.batch.finished_at and last_event_id >= state.revision:
        return Response(status_code=204)

    async def stream() -> AsyncIterator[bytes]:
        seen, batch_id, sent_at = last_event_id, state.batch.id, 0.0
        async with aclosing(service.watcher.ticks(PROGRESS_S)) as ticks:
            async for now in ticks:
                try:
                    event = (await run_in_threadpool(service.store.batches.get, batch_id)).event
                except NotFound:
                    return
                except RedisError:
                    continue
                if event.number > seen:
                    data, seen, sent_at = event.model_dump_json(), event.number, now
                    yield format_sse_event(data_str=data, event=event.type, id=str(seen))
                elif now - sent_at > RECHECK_S:
                    sent_at = now
                    yield PING
                if event.batch.finished_at:
                    return

    return event_stream(stream())


@router.post("/batches/{batch_id}/cancel", responses=documented(404, 409))
def cancel_batch(service: Service, state: OwnBatch) -> Batch:
    """Cancel the items that have not ended. The others keep their results."""
    return requests.cancel_batch(service.store, service.admission, state)


@router.post("/batches/{batch_id}/retry", status_code=202, responses=documented(404, 409, 429))
def retry_batch(
    service: Service,
    state: OwnBatch,
    cancelled: Annotated[bool, Query(description="Run the cancelled items too.")] = False,
    max_cost_usd: Annotated[float | None, Query(gt=0, le=1e9, description="A new cap.")] = None,
    max_tokens: Annotated[int | None, Query(gt=0, le=10**15, description="A new cap.")] = None,
) -> Batch:
    """Run an ended batch's failed items again. What it has spent still counts against its caps."""
    given: dict[Cap, float | None] = {"max_cost_usd": max_cost_usd, "max_tokens": max_tokens}
    caps = {name: cap for name, cap in given.items() if cap}
    return requests.retry_batch(service.store, state, caps, cancelled)


@router.delete("/batches/{batch_id}", status_code=204, responses=documented(404, 409))
def delete_batch(service: Service, caller: Asker, state: OwnBatch) -> None:
    """Remove an ended batch with its scripts and all of its runs. Uploaded inputs stay."""
    requests.delete_batch(service.store, state, caller.name)
