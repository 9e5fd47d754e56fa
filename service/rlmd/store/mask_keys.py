"""The key of a tenant's stand-ins. It is made when it is first needed, and no route gives it."""

import secrets
from typing import Any

from rlmd.store.store import Store
from rlmd.store.vital import write_vital


def mask_key(store: Store, tenant: str) -> str:
    name = f"rlmd:mask-key:{tenant}"
    write_vital(store.redis, lambda writes: writes.set(name, secrets.token_urlsafe(32), nx=True))
    stored: Any = store.redis.get(name)
    return str(stored.decode())
