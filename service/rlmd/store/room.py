"""Whether Redis and the disks have room for new work."""

from contextlib import suppress
from typing import Any

from redis import Redis, ResponseError
from redis.exceptions import OutOfMemoryError

from rlmd.errors import StorageFailure
from rlmd.settings import Settings
from rlmd.store.append_only_file import AppendOnlyFile, RedisDiskFull
from rlmd.store.blobs import DISK_IS_FULL, Blobs
from rlmd.store.disks import free_bytes

# The rest is for the runs that were admitted, whose logs leave Redis only once they have ended.
MEMORY_FOR_NEW_WORK = 0.9
MEMORY_IS_FULL = "Redis's memory is full."
REDIS_DISK_IS_FULL = "Redis's disk is full."
ADVICE = "Delete some runs, batches or uploads, or ask the operator for more room."


class Room:
    """Refuses new work while what is under way can still end."""

    def __init__(self, redis: Redis, settings: Settings, blobs: Blobs) -> None:
        self._redis, self._settings, self._blobs = redis, settings, blobs
        self.redis_file = None if settings.redis_url else AppendOnlyFile(settings.redis_folder)
        """Only the private Redis is on a disk that rlmd can see."""

    def shortage(self) -> str | None:
        """A sentence that names what is full, if anything is."""
        if (free := self._blobs.free_bytes()) is not None and free < 0:
            return DISK_IS_FULL
        if self.redis_file and free_bytes(self._settings.redis_folder) < 0:
            return REDIS_DISK_IS_FULL
        return MEMORY_IS_FULL if self._is_memory_full() else None

    def require(self) -> None:
        if shortage := self.shortage():
            raise StorageFailure(f"{shortage} {ADVICE}", full=True)

    def can_write(self, size: int = 0) -> bool:
        """Whether the private Redis's disk has room for a write that is not vital."""
        return not self.redis_file or self.redis_file.has_room_for(size)

    def _is_memory_full(self) -> bool:
        try:
            # This changes nothing, but is refused like any write. It also works without INFO.
            self._redis.set("rlmd:nothing", "", xx=True)
        except OutOfMemoryError:
            return True
        facts: Any = {}
        with suppress(ResponseError):
            facts = self._redis.info("memory")
        used = facts.get("used_memory", 0) - facts.get("mem_not_counted_for_evict", 0)
        return bool(0 < facts.get("maxmemory", 0) * MEMORY_FOR_NEW_WORK < used)


def shortage_behind(error: Exception) -> str | None:
    """A sentence that names what is full, if that is why Redis refused a write."""
    if isinstance(error, RedisDiskFull):
        return REDIS_DISK_IS_FULL
    # Redis 6.2 wraps the refusal of a script's write in another error.
    if isinstance(error, OutOfMemoryError) or "-OOM command not allowed" in str(error):
        return MEMORY_IS_FULL
    if isinstance(error, ResponseError) and "MISCONF" in str(error):
        return "Redis cannot write to its disk, which may be full."
    return None
