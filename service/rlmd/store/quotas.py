"""How much each tenant keeps in the blob store, and whether it may add more."""

from typing import Any

from redis import Redis

from rlmd.errors import StorageFailure
from rlmd.settings import Settings, TenantSettings
from rlmd.shares import is_within_share
from rlmd.store.blobs import DISK_IS_FULL, Blobs
from rlmd.store.vital import VITAL

# KEYS: the tenant's hash, with its total and each owner's, and the owner's, with each blob's size.
# So storing a blob twice, or releasing an owner twice, counts once.
# Numbers are formatted, since Redis 7.2.0 to 7.2.4 would pass 100000000 on as 1e+8.
_COUNT = (
    VITAL
    + """
local owner, blob, size = unpack(ARGV)
local growth = size - (redis.call('HGET', KEYS[2], blob) or 0)
redis.call('HSET', KEYS[2], blob, size)
redis.call('HINCRBY', KEYS[1], owner, string.format('%d', growth))
return {growth, redis.call('HINCRBY', KEYS[1], 'total', string.format('%d', growth))}
"""
)
_RELEASE = """
local size = redis.call('HGET', KEYS[1], ARGV[1])
if size then
  redis.call('DEL', KEYS[2])
  redis.call('HDEL', KEYS[1], ARGV[1])
  redis.call('HINCRBY', KEYS[1], 'total', string.format('%d', -size))
end
"""


class Quotas:
    """The bytes of each tenant's blobs. A blob's owner, such as a run, is what it goes with."""

    def __init__(self, redis: Redis, settings: Settings, blobs: Blobs) -> None:
        self._redis, self._settings, self._blobs = redis, settings, blobs
        self._count = redis.register_script(_COUNT)
        self._release = redis.register_script(_RELEASE)

    def used(self, tenant: str) -> int:
        total: Any = self._redis.hget(_key(tenant), "total")
        return int(total or 0)

    def charge(self, tenant: str, owner: str, blob: str, size: int) -> None:
        """For what has to be kept anyway."""
        self._count(_keys(tenant, owner), [owner, blob, size])

    def reserve(self, tenant: str, owner: str, blob: str, size: int) -> None:
        """Counts a blob at the whole size that it is about to have, or raises StorageFailure."""
        # Counted first, so that uploads which arrive together see each other.
        growth, held = self._count(_keys(tenant, owner), [owner, blob, size])
        if growth and (reason := self._refusal(tenant, held, growth)):
            self.charge(tenant, owner, blob, size - growth)
            raise _refused(reason)

    def require_within(self, tenant: str) -> None:
        """For a new run, since its log will have to be kept."""
        if reason := self._refusal(tenant, self.used(tenant), 0):
            raise _refused(reason)

    def release(self, tenant: str, owner: str) -> None:
        self._release(_keys(tenant, owner), [owner])

    def uploads(self, tenant: str) -> list[str]:
        return [name.decode() for name, _ in self._redis.hscan_iter(_key(tenant), "file_*", 1000)]

    def _refusal(self, tenant: str, held: int, growth: int) -> str | None:
        most_mb = self._settings.tenants.get(tenant, TenantSettings()).max_storage_mb
        if most_mb and held > most_mb * 2**20:
            return f"Your tenant may store {most_mb:,} MB."
        free = self._blobs.free_bytes() if len(self._settings.tenants) > 1 else None
        if free is None or is_within_share(held, free - growth):
            return None
        return DISK_IS_FULL if free < 0 else "Your tenant has used its share of the disk."


def _refused(reason: str) -> StorageFailure:
    return StorageFailure(f"{reason} Delete some uploads or runs.", full=True)


def _key(tenant: str) -> str:
    return f"rlmd:stored:{tenant}"


def _keys(tenant: str, owner: str) -> list[str]:
    return [_key(tenant), f"{_key(tenant)}:{owner}"]
