"""Streamed responses: a stored file, and server-sent events."""

import mimetypes
from collections.abc import AsyncIterator, Iterator
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from fastapi.responses import StreamingResponse
from fastapi.sse import EventSourceResponse

from rlmd.contract.results import FileFacts

BYTES: dict[int | str, dict[str, Any]] = {
    200: {"description": "The file's bytes.", "content": {"*/*": {}}}
}


def attachment(file: FileFacts, content: Iterator[bytes]) -> StreamingResponse:
    name = quote(PurePosixPath(file.name).name)
    headers = {
        "Content-Type": mimetypes.guess_type(file.name)[0] or "application/octet-stream",
        "Content-Length": str(file.size),
        # A model or a caller wrote these bytes, so a browser must never run them on our origin.
        "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingResponse(content, headers=headers)


def event_stream(chunks: AsyncIterator[bytes]) -> StreamingResponse:
    unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return EventSourceResponse(chunks, headers=unbuffered)
