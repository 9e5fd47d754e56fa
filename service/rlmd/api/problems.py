"""Errors as RFC 9457 problems."""

import logging
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from redis import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Match

from rlmd.contract.documents import invalid_from
from rlmd.contract.run import Run
from rlmd.errors import RequestError, StorageFailure
from rlmd.store.room import ADVICE, shortage_behind

logger = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "2"},
}
MEANINGS = {
    400: "The body cannot be read.",
    401: "The bearer key or token is missing or wrong.",
    403: "The caller belongs to no tenant, or its role does not allow this.",
    404: "It does not exist, or is not the caller's to see.",
    409: "The resource's state does not allow this.",
    413: "The body is past the size limit.",
    422: "A field is invalid (see `field`), or the run did not succeed (see `run`).",
    429: "The tenant's queue is full. Try again after `Retry-After`.",
    503: "Redis or the blob store is away. Try again after `Retry-After`.",
    507: "Redis's memory, a disk or the tenant's quota is full.",
}


class Problem(BaseModel):
    """An error, in the form of RFC 9457."""

    type: str = "about:blank"
    title: str = Field(examples=["Unprocessable Entity"])
    status: int = Field(examples=[422])
    detail: str = Field(examples=["limits.max_turn: unknown field"])
    code: str = Field(description="Stable, for programs.", examples=["invalid_request"])
    field: str | None = Field(None, examples=["limits.max_turn"])
    run: Run | None = Field(None, description="The run that failed or was cancelled.")


def problem(status: int, code: str, detail: str, **extensions: Any) -> Response:
    body = Problem(
        title=HTTPStatus(status).phrase, status=status, detail=detail, code=code, **extensions
    )
    absent = {name for name in ("field", "run") if getattr(body, name) is None}
    return Response(body.model_dump_json(exclude=absent), status, HEADERS.get(status), MEDIA_TYPE)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    if 401 in statuses:  # Whatever needs a bearer also needs a role.
        statuses += (403,)
    return {status: {"description": MEANINGS[status], "content": content} for status in statuses}


def document_full_storage(paths: dict[str, Any]) -> None:
    """Whatever stores something may find no room."""
    for path, operations in paths.items():
        for method in operations.keys() & {"post", "patch"}:
            if not path.endswith("/cancel"):
                operations[method]["responses"]["507"] = documented(507)[507]


def install_problems(app: FastAPI) -> None:
    known = (RequestError, RequestValidationError, HTTPException, RedisError, StorageFailure)
    for kind in (*known, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _respond)


async def _respond(request: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            fault = error.errors()[0]
            return await _respond(request, invalid_from(fault | {"loc": fault["loc"][1:]}))
        case RequestError():
            return problem(error.status, error.code, str(error), field=error.field)
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            response = problem(error.status_code, code, error.detail)
            if error.status_code == 405:
                response.headers["Allow"] = _allowed_methods(request)
            return response
        case RedisError() if shortage := shortage_behind(error):
            return await _respond(request, StorageFailure(f"{shortage} {ADVICE}", full=True))
        case RedisError():
            logger.warning("Redis failed: %s", error)
            return problem(503, "redis_unavailable", "Redis is away; try again shortly.")
        case StorageFailure():
            logger.warning("Storage failed: %s", error.__cause__ or error)
            return problem(507 if error.full else 503, error.code, str(error))
        case ClientDisconnect():
            return problem(400, "bad_request", "The connection closed in mid-request.")
    return problem(500, "internal_error", "The service failed; its log has the cause.")


def _allowed_methods(request: Request) -> str:
    def is_routed(method: str) -> bool:
        scope = {**request.scope, "method": method}
        return any(route.matches(scope)[0] == Match.FULL for route in request.app.routes)

    return ", ".join(filter(is_routed, ("GET", "POST", "PUT", "PATCH", "DELETE")))
