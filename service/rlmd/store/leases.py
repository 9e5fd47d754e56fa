"""Leases: how long a worker keeps a run without being heard from. Time is Redis's own."""

from collections.abc import Mapping

from redis import Redis

from rlmd.store.vital import VITAL

NOW = "local time = redis.call('TIME') local now = time[1] + time[2] / 1e6\n"
_CHECK = (
    VITAL
    + NOW
    + """
local lost, lease_s = {}, tonumber(ARGV[1])
for position = 2, #ARGV, 2 do
  local id = ARGV[position]
  if redis.call('HGET', 'rlmd:run:' .. id, 'holder') ~= ARGV[position + 1] then
    lost[#lost + 1] = id
  elseif tonumber(redis.call('ZSCORE', 'rlmd:leases', id)) < now + lease_s * 0.8 then
    redis.call('ZADD', 'rlmd:leases', now + lease_s, id)
  end
end
return lost
"""
)
_EXPIRED = NOW + "return redis.call('ZRANGEBYSCORE', 'rlmd:leases', '-inf', now)"


class Leases:
    """Renews workers' leases on runs, and finds those that have expired."""

    def __init__(self, redis: Redis, lease_s: float) -> None:
        self._lease_s = lease_s
        self._check = redis.register_script(_CHECK)
        self._expired = redis.register_script(_EXPIRED)

    def renew(self, tokens: Mapping[str, int]) -> list[str]:
        """Extend the leases that need it, and return the runs that are no longer held."""
        pairs = [part for run_id, token in tokens.items() for part in (run_id, str(token))]
        return [run_id.decode() for run_id in self._check(args=[self._lease_s, *pairs])]

    def expired(self) -> list[str]:
        return [run_id.decode() for run_id in self._expired()]
