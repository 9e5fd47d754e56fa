"""The blob store: uploads, artifacts and archived logs, in a folder or an object store."""

import asyncio
import os
import shutil
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import obstore
from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from rlmd.errors import NotFound, SetupError, StorageFailure
from rlmd.settings import Settings
from rlmd.store.disks import free_bytes

CHUNK_BYTES = 2**20
REMOVAL_TRIES = 10
DISK_IS_FULL = "The blob store's disk is full."


class Blobs:
    """Bytes by key, in a folder or an object store."""

    def __init__(self, store: ObjectStore) -> None:
        self._store = store
        self._folder = store.prefix if isinstance(store, LocalStore) else None

    @staticmethod
    def in_folder(folder: Path) -> "Blobs":
        return Blobs(LocalStore(folder, mkdir=True, automatic_cleanup=False))

    @staticmethod
    def of(settings: Settings) -> "Blobs":
        if folder := settings.store_folder:
            return Blobs.in_folder(folder)
        options: Any = {k: v.get_secret_value() for k, v in settings.store_options.items()}
        url = str(settings.store_url)
        try:
            plain_http = options.get("endpoint", "").startswith("http://")
            client: Any = {"allow_http": plain_http, "timeout": "1h", "read_timeout": "60s"}
            return Blobs(from_url(url, client_options=client, **options))
        except (BaseError, ValueError) as error:
            reason = str(error).splitlines()[0]
            raise SetupError(f"Fix RLMD_STORE_URL or store_options: {reason}.") from None

    def put(self, key: str, content: bytes | Path) -> None:
        with _translated(key):
            size = len(content) if isinstance(content, bytes) else content.stat().st_size
            self._require_room(size)
            obstore.put(self._store, key, content, max_concurrency=2)
            self._sync(key)

    async def put_stream(self, key: str, chunks: AsyncIterator[bytes]) -> None:
        """Nothing is left behind if `chunks` raises."""

        async def while_there_is_room() -> AsyncIterator[bytes]:
            async for chunk in chunks:
                self._require_room(len(chunk))
                yield chunk

        with _translated(key):
            await obstore.put_async(self._store, key, while_there_is_room(), max_concurrency=2)
            await asyncio.to_thread(self._sync, key)

    def get(self, key: str, *, offset: int = 0) -> bytes:
        with _translated(key):
            options: Any = {"range": {"offset": offset}} if offset else None
            return bytes(obstore.get(self._store, key, options=options).bytes())

    def get_part(self, key: str, offset: int, size: int) -> bytes:
        """Fewer bytes only where the blob ends."""
        with _translated(key):
            return bytes(obstore.get_range(self._store, key, start=offset, length=size))

    def stream(self, key: str) -> Iterator[bytes]:
        """Raises NotFound at once, not at the first chunk."""
        with _translated(key):
            result = obstore.get(self._store, key)

        def chunks() -> Iterator[bytes]:
            with _translated(key):
                yield from map(bytes, result.stream(min_chunk_size=CHUNK_BYTES))

        return chunks()

    def download(self, key: str, target: Path) -> None:
        """`target` may share its bytes with the blob, so it must never be written to."""
        if self._folder:
            with suppress(OSError):
                return target.hardlink_to(self._folder / key)
        with _translated(key), target.open("wb") as file:
            file.writelines(self.stream(key))
        return None

    def children(self, prefix: str) -> list[str]:
        """The names of the folders directly under `prefix`."""
        with _translated(prefix):
            folders = obstore.list_with_delimiter(self._store, prefix)["common_prefixes"]
        return [folder.rpartition("/")[2] for folder in folders]

    def keys_under(self, prefix: str) -> set[str]:
        with _translated(prefix):
            return {blob["path"] for batch in obstore.list(self._store, prefix) for blob in batch}

    def delete_under(self, prefix: str) -> None:
        with _translated(prefix), suppress(FileNotFoundError):
            if self._folder:
                _remove_folder(self._folder / prefix)
                return
            for batch in obstore.list(self._store, prefix):
                obstore.delete(self._store, [blob["path"] for blob in batch])

    def ping(self) -> None:
        with suppress(NotFound), _translated("ping"):
            obstore.head(self._store, "ping")

    def free_bytes(self) -> int | None:
        """None for an object store, which has no end."""
        return free_bytes(self._folder) if self._folder else None

    def _require_room(self, size: int) -> None:
        if (free := self.free_bytes()) is not None and free < size:
            raise StorageFailure(DISK_IS_FULL, full=True)

    def _sync(self, key: str) -> None:
        # obstore's local store renames into place without fsync.
        if not self._folder:
            return
        for path in (Path(key), *Path(key).parents):
            descriptor = os.open(self._folder / path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _remove_folder(folder: Path) -> None:
    """A worker may be renaming a file into it, or removing it too."""
    for tries_left in reversed(range(REMOVAL_TRIES)):
        try:
            shutil.rmtree(folder)
            return
        except OSError:
            if not folder.exists():
                return
            if not tries_left:
                raise
            time.sleep(0.05)


@contextmanager
def _translated(key: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise NotFound(f"The blob store has no {key}.") from None
    except (BaseError, OSError) as error:
        if "No space left" in str(error) or "quota exceeded" in str(error):
            raise StorageFailure("The disk is full.", full=True) from error
        raise StorageFailure("The blob store cannot be reached or refused the call.") from error
