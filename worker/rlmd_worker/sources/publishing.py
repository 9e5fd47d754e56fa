"""Copying accepted files to their destinations. A file appears whole or not at all."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import obstore
from obstore.exceptions import AlreadyExistsError, PreconditionError

from rlmd.contract.locations import Location
from rlmd.contract.sources import Publication
from rlmd.errors import SourceError
from rlmd.store.blobs import CHUNK_BYTES
from rlmd_worker.sources.storage import Storage, explained


def exists(storage: Storage, target: Location) -> bool:
    if target.kind == "local":
        return os.path.lexists(target.path)
    with explained(target), suppress(FileNotFoundError):
        obstore.head(storage.open(target), target.key)
        return True
    return False


def publish(storage: Storage, publication: Publication, content: Path, resumed: bool) -> None:
    """Raises SourceError or Invalid."""
    target = storage.roots.locate(publication.path, must_exist=False)
    with explained(target):
        # The last worker may have died between the copy and its event.
        if resumed and _sha256_at(storage, target) == publication.sha256:
            return
        try:
            if target.kind == "local":
                _place(content, target.path, publication.overwrite)
            elif publication.overwrite:
                obstore.put(storage.open(target), target.key, content, max_concurrency=2)
            else:
                obstore.put(storage.open(target), target.key, content, mode="create")
        except (FileExistsError, AlreadyExistsError, PreconditionError):
            # A retried request meets its own first try.
            if _sha256_at(storage, target) != publication.sha256:
                raise SourceError(f"{target} appeared after the submission was checked.") from None


def _place(content: Path, target: Path, overwrite: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".rlmd-{secrets.token_hex(8)}")
    try:
        with content.open("rb") as source, draft.open("xb") as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fsync(copy.fileno())
        if overwrite:
            draft.replace(target)
        else:
            target.hardlink_to(draft)
    finally:
        draft.unlink(missing_ok=True)


def _sha256_at(storage: Storage, target: Location) -> str | None:
    with suppress(FileNotFoundError):
        if target.kind == "local":
            with target.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        return _sha256(obstore.get(storage.open(target), target.key).stream(CHUNK_BYTES))
    return None


def _sha256(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
