"""Chores: work that is owed, such as archiving or a batch's step. Each is done at least once."""

from collections.abc import Sequence
from dataclasses import dataclass

from redis import Redis
from redis.client import Pipeline

from rlmd.store.leases import NOW
from rlmd.store.vital import VITAL, VitalWrites, write_vital

MOST_PASSED_OVER = 20_000

_TAKE = (
    VITAL
    + NOW
    + """
local function tenant_of(subject)
  local id = subject:match('^%d*/?(%l+_%x+)') or '' -- A batch's starts with its count of retries.
  local record = id:sub(1, 6) == 'batch_' and 'rlmd:batch:state:' or 'rlmd:run:'
  return subject:match('^ingest/([^/]+)/') or redis.call('HGET', record .. id, 'tenant') or ''
end
local passed_over = {}
for position = 3, #ARGV do passed_over[ARGV[position]] = true end
for _, subject in ipairs(redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', now, 'LIMIT', 0, ARGV[2])) do
  local tenant = tenant_of(subject)
  if not passed_over[tenant] then
    redis.call('ZADD', KEYS[1], now + ARGV[1], subject)
    return {subject, redis.call('HINCRBY', KEYS[2], subject, 1), tenant}
  end
end
"""
)


@dataclass(frozen=True)
class Chore:
    """One piece of work that is owed, such as archiving a run's log."""

    kind: str
    subject: str
    attempt: int
    tenant: str = ""


class Chores:
    """The schedule of the work that is owed, which all workers share."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._take = redis.register_script(_TAKE)

    def schedule(
        self, kind: str, subject: str, delay_s: float = 0, along_with: Pipeline | None = None
    ) -> None:
        if along_with is None:
            write_vital(self._redis, lambda writes: self.schedule(kind, subject, delay_s, writes))
            return
        seconds, microseconds = self._redis.time()
        along_with.zadd(_keys(kind)[0], {subject: seconds + microseconds / 1e6 + delay_s})

    def take(self, kind: str, hold_s: float, not_of: Sequence[str] = ()) -> Chore | None:
        """A chore that is due, and of no tenant in `not_of`.

        It falls due again after `hold_s` unless it is finished.
        """
        taken = self._take(_keys(kind), [hold_s, MOST_PASSED_OVER if not_of else 1, *not_of])
        return Chore(kind, taken[0].decode(), taken[1], taken[2].decode()) if taken else None

    def is_owed(self, kind: str, subject: str) -> bool:
        return self._redis.zscore(_keys(kind)[0], subject) is not None

    def finish(self, chore: Chore) -> None:
        due, attempts = _keys(chore.kind)
        writes = VitalWrites(self._redis)
        writes.zrem(due, chore.subject)
        writes.hdel(attempts, chore.subject)
        writes.execute()


def _keys(kind: str) -> list[str]:
    return [f"rlmd:chores:{kind}", f"rlmd:chore-attempts:{kind}"]
