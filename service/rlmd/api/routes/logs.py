"""What a run did and made: its events, live or whole, and its artifacts."""

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query
from fastapi.responses import Response, StreamingResponse

from rlmd.api.bodies import JSONL
from rlmd.api.context import OwnRun, Service
from rlmd.api.problems import documented
from rlmd.api.responses import BYTES, attachment, event_stream
from rlmd.batches.caps import as_limits
from rlmd.contract.events import RunQueued
from rlmd.contract.repeating import request_for
from rlmd.errors import NotFound
from rlmd.store.logs import Place, artifact_key

router = APIRouter(tags=["runs"], responses=documented(401, 404, 422, 503))


@router.get(
    "/runs/{run_id}/events",
    response_class=StreamingResponse,
    responses={
        200: {"description": "Until `run.finished`.", "content": {"text/event-stream": {}}},
        204: {"description": "The run has ended and nothing is left to send."},
    },
)
async def stream_events(
    service: Service,
    record: OwnRun,
    last_event_id: Annotated[int | None, Header(ge=0, description="Resume after this.")] = None,
    after: Annotated[int, Query(ge=0, description="The same, where a header is awkward.")] = 0,
) -> Response:
    """Server-sent events: `id` is the number, `event` the type, and `data` an `Event`."""
    seen = after if last_event_id is None else last_event_id
    if record.finished and seen >= record.events:
        return Response(status_code=204)  # This is how a server tells EventSource to stop.

    # Whole chunks of ready-made events, since many streams may share each one.
    async def stream() -> AsyncIterator[bytes]:
        with suppress(NotFound):  # The run was deleted.
            async with aclosing(service.watcher.events(record.id, seen)) as chunks:
                async for chunk in chunks:
                    yield chunk

    return event_stream(stream())


@router.get(
    "/runs/{run_id}/trajectory",
    response_class=StreamingResponse,
    responses={200: {"description": "One `Event` a line.", "content": {JSONL: {}}}},
)
def get_trajectory(service: Service, record: OwnRun) -> StreamingResponse:
    """The run's events so far, as JSONL."""
    return StreamingResponse(service.store.logs.jsonl(record), media_type=JSONL)


@router.get("/runs/{run_id}/spec")
def get_spec(service: Service, record: OwnRun) -> dict[str, Any]:
    """A spec that starts the same run again when it is posted to `/runs`. It has no webhook."""
    lines, _ = service.store.logs.page(record, Place(0))
    spec = RunQueued.model_validate_json(lines[0]).spec
    if batch_id := record.summary.batch_id:  # Its own caps were only its share, which may be none.
        caps = service.store.batches.get(batch_id).batch.limits
        spec.limits = spec.limits.model_copy(update=as_limits(caps))
    return request_for(spec)


@router.get(
    "/runs/{run_id}/artifacts/{name:path}",
    response_class=StreamingResponse,
    responses=BYTES,
)
def get_artifact(name: str, service: Service, record: OwnRun) -> StreamingResponse:
    """A file that the run made, exactly as the checks saw it."""
    artifact = service.store.logs.artifact(record, name)
    content = service.store.blobs.stream(artifact_key(record.summary, artifact.sha256))
    return attachment(artifact, content)
