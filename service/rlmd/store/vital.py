"""Writes that Redis takes even at its `maxmemory`, so that deleting and ending always work.

A full Redis refuses every MULTI. It refuses a script only if that script's first write could add
data. This holds from Redis 6.2 on, whereas the `allow-oom` flag needs version 7.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from redis import Redis, WatchError
from redis.client import Pipeline

VITAL = "redis.call('DEL', 'rlmd:nothing')\n"
"""Starts a script that must not be refused."""

# ARGV: the number of watched fields, each one's key, name and value, then each command's length
# and words.
_COMMIT = (
    VITAL
    + """
local position = 2
for _ = 1, tonumber(ARGV[1]) do
  local value = redis.call('HGET', ARGV[position], ARGV[position + 1]) or ''
  if value ~= ARGV[position + 2] then return 0 end
  position = position + 3
end
while position <= #ARGV do
  local last = position + tonumber(ARGV[position])
  redis.call(unpack(ARGV, position + 1, last))
  position = last + 1
end
return 1
"""
)

Result = TypeVar("Result")


class VitalWrites(Pipeline):
    """A transaction that is sent as a script, so that Redis runs it however full it is."""

    def __init__(self, redis: Redis) -> None:
        super().__init__(redis.connection_pool, redis.response_callbacks, True, None)
        self._redis = redis
        self._watched: list[tuple[str, str, bytes]] = []
        self._words: list[Any] = []

    def watch_field(self, key: str, field: str) -> bytes:
        """Its value, or nothing. The commands run only if it is still the same."""
        value: Any = self._redis.hget(key, field) or b""
        self._watched.append((key, field, value))
        return bytes(value)

    def execute_command(self, *args: Any, **options: Any) -> None:
        self._words += [len(args), *args]

    def execute(self, raise_on_error: bool = True) -> list[Any]:
        """Gives no replies. Raises WatchError if a watched field has changed."""
        watched = [part for each in self._watched for part in each]
        commit = self._redis.register_script(_COMMIT)
        if self._words and not commit(args=[len(self._watched), *watched, *self._words]):
            raise WatchError("A watched field has changed.")
        return []


def write_vital(redis: Redis, decide: Callable[[VitalWrites], Result]) -> Result:
    """Commits what `decide` writes. It is called again after a collision."""
    while True:
        writes = VitalWrites(redis)
        result = decide(writes)
        try:
            writes.execute()
        except WatchError:
            continue
        return result
