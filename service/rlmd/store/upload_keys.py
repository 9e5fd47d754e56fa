"""Idempotency keys of uploads, so that a repeated program names the same files in its run."""

from typing import Any

from rlmd.contract.callers import Caller
from rlmd.errors import NotFound
from rlmd.store.files import Upload
from rlmd.store.runs import IDEMPOTENCY_S, Idempotency
from rlmd.store.store import Store


def first_with_key(store: Store, caller: Caller, key: str, upload: Upload) -> Upload:
    """The earliest upload with this key, name and content. A later copy is removed."""
    whole_key = f"{caller.own_key(key)}\n{upload.name}\n{upload.sha256}"
    redis_key = Idempotency(whole_key, None).redis_key(caller.tenant)
    store.redis.set(redis_key, upload.id, nx=True, ex=IDEMPOTENCY_S)
    stored: Any = store.redis.get(redis_key)
    if not stored or stored.decode() == upload.id:
        return upload
    try:
        first = store.files.get(caller.tenant, stored.decode())
    except NotFound:  # As with a run, the key is free again once its upload is deleted.
        store.redis.set(redis_key, upload.id, ex=IDEMPOTENCY_S)
        return upload
    store.files.delete(caller.tenant, upload.id)
    return first
