"""Request bodies. They are read only after the key is checked, and only up to a limit."""

from collections.abc import AsyncIterator
from typing import Any

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from rlmd.api.context import Service, Tenant
from rlmd.contract.documents import parse_json, validate
from rlmd.errors import TooLarge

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


def json_body(model: type[BaseModel]) -> Any:
    def parse(body: bytes) -> BaseModel:
        return validate(model, parse_json(body))

    async def read(request: Request, service: Service, _: Tenant) -> BaseModel:
        chunks = limited(request, service.settings.max_body_bytes, "Upload bulky data as a file.")
        body = b"".join([chunk async for chunk in chunks])
        return parse(body) if len(body) < SMALL_BODY_BYTES else await run_in_threadpool(parse, body)

    return Depends(read)


def documented_body(model: type[BaseModel], example: Any) -> dict[str, Any]:
    BODY_MODELS.add(model)
    media = {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}, "example": example}
    return {"requestBody": {"required": True, "content": {"application/json": media}}}
