"""Request bodies. They are read only after the key is checked, and only up to a limit."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from rlmd.api.context import Service, Tenant
from rlmd.contract.documents import parse_json, validate
from rlmd.errors import TooLarge

JSONL = "application/x-ndjson"
SMALL_BODY_BYTES = 16_384

BODY_MODELS: set[type[BaseModel]] = set()
"""FastAPI does not see bodies that we read ourselves, so the OpenAPI document adds these."""


async def limited(request: Request, limit: int, advice: str = "") -> AsyncIterator[bytes]:
    refusal = TooLarge(f"The body is larger than {limit:,} bytes. {advice}".strip())
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > limit:
            raise refusal
        yield chunk


async def _raw_body(request: Request, service: Service, _: Tenant) -> bytes:
    chunks = limited(request, service.settings.max_body_bytes, "Upload bulky data as a file.")
    return b"".join([chunk async for chunk in chunks])


RawBody = Annotated[bytes, Depends(_raw_body)]


def json_body(model: type[BaseModel]) -> Any:
    def parse(body: bytes) -> BaseModel:
        return validate(model, parse_json(body))

    async def read(body: RawBody) -> BaseModel:
        return parse(body) if len(body) < SMALL_BODY_BYTES else await run_in_threadpool(parse, body)

    return Depends(read)


def documented_lines(example: str) -> dict[str, Any]:
    """A body of text, read whatever its Content-Type says."""
    media = {"schema": {"type": "string"}, "example": example}
    return {"requestBody": {"required": True, "content": {"text/plain": media}}}


def documented_body(model: type[BaseModel], example: Any) -> dict[str, Any]:
    BODY_MODELS.add(model)
    media = {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}, "example": example}
    return {"requestBody": {"required": True, "content": {"application/json": media}}}
