"""Uploaded files. Each belongs to one tenant and never changes."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field
from redis import RedisError

from rlmd.contract.callers import Caller
from rlmd.contract.ids import new_id
from rlmd.contract.results import FileFacts
from rlmd.contract.run import Page
from rlmd.errors import NotFound
from rlmd.store.blobs import Blobs
from rlmd.store.quotas import Quotas

COUNT_EVERY_BYTES = 4 * 2**20
_FILE_ID = re.compile(r"file_[0-9a-f]{32}")


class Upload(FileFacts):
    """A file that a tenant has uploaded."""

    id: str = Field(examples=["file_0065f3a8c2d41b9e7a10c4d2f6b85e31"])
    created_by: str | None = None


class _StoredUpload(Upload):
    format: Literal[1] = 1


class Files:
    """Every tenant's uploads, kept in the blob store."""

    def __init__(self, blobs: Blobs, quotas: Quotas) -> None:
        self._blobs, self._quotas = blobs, quotas

    async def add(
        self, tenant: str, name: str, chunks: AsyncIterator[bytes], created_by: str | None = None
    ) -> Upload:
        file_id, digest, size = new_id("file"), hashlib.sha256(), 0
        prefix = _prefix(tenant, file_id)

        async def measured() -> AsyncIterator[bytes]:
            nonlocal size
            reserve, counted = partial(self._quotas.reserve, tenant, file_id, "content"), 0
            async for chunk in chunks:
                digest.update(chunk)
                size += len(chunk)
                if size - counted >= COUNT_EVERY_BYTES:
                    await asyncio.to_thread(reserve, size)
                    counted = size
                yield chunk
            await asyncio.to_thread(reserve, size)

        try:
            await self._blobs.put_stream(f"{prefix}/content", measured())
            upload = _StoredUpload(
                id=file_id, name=name, size=size, sha256=digest.hexdigest(), created_by=created_by
            )
            record = upload.model_dump_json().encode()
            await asyncio.to_thread(self._blobs.put, f"{prefix}/record.json", record)
        except Exception:
            await asyncio.to_thread(self._remove, tenant, file_id)
            raise
        return upload

    def get(self, tenant: str, file_id: str) -> Upload:
        try:
            record = self._blobs.get(f"{_prefix(tenant, file_id)}/record.json")
        except NotFound:
            raise NotFound(_absence_of(file_id)) from None
        return _StoredUpload.model_validate_json(record)

    def get_for(self, caller: Caller, file_id: str) -> Upload:
        upload = self.get(caller.tenant, file_id)
        caller.require_sight(upload.created_by, _absence_of(file_id))
        return upload

    def page(self, caller: Caller, cursor: str | None, limit: int) -> Page[Upload]:
        """Those that the caller may see, newest first."""
        found: list[Upload] = []
        ids = self._ids_before(caller.tenant, cursor) if cursor else self._ids(caller.tenant)
        for file_id in sorted(ids, reverse=True):
            with suppress(NotFound):  # It is unfinished, or someone else's.
                found.append(self.get_for(caller, file_id))
            if len(found) > limit:
                return Page(items=found[:limit], next=found[limit - 1].id)
        return Page(items=found, next=None)

    def stream(self, tenant: str, file_id: str) -> Iterator[bytes]:
        return self._blobs.stream(f"{_prefix(tenant, file_id)}/content")

    def download(self, tenant: str, file_id: str, target: Path) -> None:
        self._blobs.download(f"{_prefix(tenant, file_id)}/content", target)

    def delete(self, tenant: str, file_id: str) -> None:
        try:
            self.get(tenant, file_id)
        finally:  # An earlier try may have been cut short after it removed the record.
            self._remove(tenant, file_id)

    def tenants(self) -> list[str]:
        return self._blobs.children("files")

    def delete_before(self, tenant: str, file_id: str) -> None:
        for earlier in self._ids_before(tenant, file_id):
            self._remove(tenant, earlier)

    def delete_unfinished_before(self, tenant: str, file_id: str) -> None:
        """A kill during an upload or its deletion leaves content with no record."""
        keys = self._blobs.keys_under(f"files/{tenant}")
        counted = [each for each in self._quotas.uploads(tenant) if each < file_id]
        for earlier in {*self._ids_before(tenant, file_id), *counted}:
            if f"{_prefix(tenant, earlier)}/record.json" not in keys:
                try:
                    self.get(tenant, earlier)  # A listing alone is too little to delete on.
                except NotFound:
                    self._remove(tenant, earlier)

    def _remove(self, tenant: str, file_id: str) -> None:
        self._blobs.delete_under(_prefix(tenant, file_id))
        # A full disk may have stopped Redis. `delete_unfinished_before` then does this later.
        with suppress(RedisError):
            self._quotas.release(tenant, file_id)

    def _ids_before(self, tenant: str, file_id: str) -> list[str]:
        return [each for each in self._ids(tenant) if each < file_id]

    def _ids(self, tenant: str) -> list[str]:
        """A share may hold folders of its own, such as `.snapshot`."""
        return list(filter(_FILE_ID.fullmatch, self._blobs.children(f"files/{tenant}")))


def _absence_of(file_id: str) -> str:
    return f"There is no file {file_id[:80]}."


def _prefix(tenant: str, file_id: str) -> str:
    if not _FILE_ID.fullmatch(file_id):
        raise NotFound("That is not a file id.")
    return f"files/{tenant}/{file_id}"
