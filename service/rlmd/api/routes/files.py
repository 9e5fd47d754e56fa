"""Uploads."""

from collections.abc import AsyncIterator

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from rlmd.api.bodies import limited
from rlmd.api.context import Asker, Service
from rlmd.api.multipart import FilePart
from rlmd.api.parameters import Cursor, IdempotencyKey, Limit
from rlmd.api.problems import documented
from rlmd.api.responses import BYTES, attachment
from rlmd.contract.run import Page
from rlmd.errors import TooLarge
from rlmd.store.files import Upload
from rlmd.store.upload_keys import first_with_key

FORM_OVERHEAD_BYTES = 65_536
FORM = {
    "type": "object",
    "required": ["file"],
    "properties": {"file": {"type": "string", "format": "binary"}},
}

router = APIRouter(tags=["files"], responses=documented(401, 422, 503))


@router.post(
    "/files",
    status_code=201,
    responses=documented(400, 413),
    openapi_extra={
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": FORM}}}
    },
)
async def upload_file(
    request: Request,
    response: Response,
    service: Service,
    caller: Asker,
    idempotency_key: IdempotencyKey = None,
) -> Upload:
    """Store a file, for use in runs as `{"$file": id}`."""
    await run_in_threadpool(service.store.require_room, caller.tenant)
    limit = service.settings.max_upload_bytes
    body = limited(request, limit + FORM_OVERHEAD_BYTES, f"A file may have {limit:,} bytes.")
    part = FilePart(request.headers.get("content-type", ""), body)

    async def content() -> AsyncIterator[bytes]:
        size = 0
        async for chunk in part.content():
            size += len(chunk)
            if size > limit:
                raise TooLarge(f"The file is larger than {limit:,} bytes.")
            yield chunk

    upload = await service.store.files.add(caller.tenant, await part.name(), content(), caller.name)
    if key := idempotency_key:
        upload = await run_in_threadpool(first_with_key, service.store, caller, key, upload)
    response.headers["Location"] = str(request.url_for("get_file", file_id=upload.id))
    return upload


@router.get("/files")
def list_files(
    service: Service, caller: Asker, cursor: Cursor = None, limit: Limit = 50
) -> Page[Upload]:
    """The uploads that the caller may see, newest first."""
    return service.store.files.page(caller, cursor, limit)


@router.get("/files/{file_id}", responses=documented(404))
def get_file(file_id: str, service: Service, caller: Asker) -> Upload:
    """A file's name, size and hash."""
    return service.store.files.get_for(caller, file_id)


@router.get(
    "/files/{file_id}/content", response_class=StreamingResponse, responses=BYTES | documented(404)
)
def download_file(file_id: str, service: Service, caller: Asker) -> StreamingResponse:
    """A file's bytes, as they were uploaded."""
    upload = service.store.files.get_for(caller, file_id)
    return attachment(upload, service.store.files.stream(caller.tenant, file_id))


@router.delete("/files/{file_id}", status_code=204, responses=documented(404))
def delete_file(file_id: str, service: Service, caller: Asker) -> None:
    """Remove a file. A run that has yet to read it fails with `input_unavailable`."""
    if caller.only_sees:  # Others may also clear up after a deletion that was cut short.
        service.store.files.get_for(caller, file_id)
    service.store.files.delete(caller.tenant, file_id)
