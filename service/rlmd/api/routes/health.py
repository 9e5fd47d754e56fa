"""Probes and metrics. They need no key, so they name no tenant."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from redis import ResponseError

from rlmd import __version__
from rlmd.api.context import Service
from rlmd.api.metrics import ServiceMetrics
from rlmd.api.problems import documented, problem
from rlmd.store.room import shortage_behind
from rlmd.store.store import Store

router = APIRouter(tags=["operations"])


class Health(BaseModel):
    """The answer to a probe."""

    status: str = "ok"
    version: str = __version__


@router.get("/healthz")
async def get_health() -> Health:
    """200 while this process answers."""
    return Health()


@router.get("/readyz", response_model=Health, responses=documented(422, 503))
def get_readiness(
    service: Service,
    room: Annotated[bool, Query(description="False accepts storage that is full.")] = True,
) -> Health | Response:
    """200 when Redis and the blob store answer and have room, and a worker is taking runs."""
    if room and (shortage := _shortage(service.store)):
        return problem(503, "storage_full", shortage)
    # The private Redis keeps the last of its disk for deletions, so workers stop reporting then.
    if not service.store.workers.alive() and service.store.room.can_write():
        return problem(503, "no_worker", "No worker is taking runs.")
    service.store.blobs.ping()
    return Health()


def _shortage(store: Store) -> str | None:
    try:
        shortage = store.room.shortage()
    except ResponseError as error:
        if not (shortage := shortage_behind(error)):
            raise
    if not shortage and (workers := store.workers.alive()):
        return "Every worker's disk is full." if all(w.disk_is_full for w in workers) else None
    return shortage


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}} | documented(503),
)
def get_metrics(service: Service) -> Response:
    """Prometheus metrics for the whole service. Every API process gives the same totals."""
    return Response(generate_latest(ServiceMetrics(service)), media_type=CONTENT_TYPE_LATEST)
