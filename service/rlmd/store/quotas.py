"""How much each tenant keeps in the blob store, and whether it may add more."""

from typing import Any

from redis import Redis

from rlmd.errors import StorageFailure
from rlmd.settings import Settings, TenantSettings
from rlmd.shares import is_within_share
from rlmd.store.blobs import Blobs
from rlmd.store.vital import VITAL

# The hash has a field for each upload and run, so that releasing one twice does no harm.
_CHARGE = (
    VITAL
    + """
redis.call('HINCRBY', KEYS[1], ARGV[1], ARGV[2])
return redis.call('HINCRBY', KEYS[1], 'total', ARGV[2])
"""
)
_RELEASE = """
local size = redis.call('HGET', KEYS[1], ARGV[1])
if size then
  redis.call('HDEL', KEYS[1], ARGV[1])
  redis.call('HINCRBY', KEYS[1], 'total', size == '0' and size or '-' .. size)
end
"""


class Quotas:
    """The bytes of each tenant's uploads and runs."""

    def __init__(self, redis: Redis, settings: Settings, blobs: Blobs) -> None:
        self._redis, self._settings, self._blobs = redis, settings, blobs
        self._charge = redis.register_script(_CHARGE)
        self._release = redis.register_script(_RELEASE)

    def used(self, tenant: str) -> int:
        total: Any = self._redis.hget(_key(tenant), "total")
        return int(total or 0)

    def charge(self, tenant: str, owner: str, size: int) -> None:
        """For what has to be kept anyway. `owner` is an upload's or a run's id."""
        self._charge([_key(tenant)], [owner, size])

    def reserve(self, tenant: str, owner: str, size: int) -> None:
        """Counts bytes that are about to be stored, or raises StorageFailure."""
        # Counted first, so that uploads which arrive together see each other.
        held = int(self._charge([_key(tenant)], [owner, size]))
        if reason := self._refusal(tenant, held, size):
            self.charge(tenant, owner, -size)
            raise _refused(reason)

    def require_within(self, tenant: str) -> None:
        """For a new run, since its log will have to be kept."""
        if reason := self._refusal(tenant, self.used(tenant), 0):
            raise _refused(reason)

    def release(self, tenant: str, owner: str) -> None:
        self._release([_key(tenant)], [owner])

    def uploads(self, tenant: str) -> list[str]:
        return [name.decode() for name, _ in self._redis.hscan_iter(_key(tenant), "file_*", 1000)]

    def _refusal(self, tenant: str, held: int, size: int) -> str | None:
        most_mb = self._settings.tenants.get(tenant, TenantSettings()).max_storage_mb
        if most_mb and held > most_mb * 2**20:
            return f"Your tenant may store {most_mb:,} MB."
        free = self._blobs.free_bytes() if len(self._settings.tenants) > 1 else None
        if free is not None and not is_within_share(held, free - size):
            return "Your tenant has used its share of the disk."
        return None


def _refused(reason: str) -> StorageFailure:
    return StorageFailure(f"{reason} Delete some uploads or runs.", full=True)


def _key(tenant: str) -> str:
    return f"rlmd:stored:{tenant}"
