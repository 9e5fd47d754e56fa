-- Appends events to a run's log and moves its record, indexes and lease with them, or does nothing.
-- ARGV: the change as JSON, the run's new summary, then the events.
local change = cjson.decode(ARGV[1])
local id = change.run_id
local record, log = 'rlmd:run:' .. id, 'rlmd:events:' .. id
local function by_status(status) return 'rlmd:runs:' .. change.tenant .. ':' .. status end

local stored = redis.call('HMGET', record, 'events', 'status')
local count, status = tonumber(stored[1]) or 0, stored[2]

-- This is the fence: whoever takes, requeues or cancels a run appends to its log, so a writer
-- that missed it holds a stale count.
if count ~= change.after then
  local next_id = (change.after + 1) .. '-0'
  local next_entry = redis.call('XRANGE', log, next_id, next_id)[1]
  -- The writer may be repeating a call whose answer it lost.
  return {next_entry and next_entry[2][2] == ARGV[3] and 'done' or 'stale'}
end

-- A child or a build is deleted with the run that owns it, so it must not come after that.
if change.owner and redis.call('EXISTS', 'rlmd:run:' .. change.owner) == 0 then
  return {'stale'}
end
if change.idempotency_key then
  local earlier = redis.call('GET', change.idempotency_key)
  if earlier then return {'repeat', earlier} end
end
if change.quota and not change.is_child and redis.call('ZCARD', by_status(change.status)) >= change.quota then
  return {'full'}
end

local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
if change.only_if_expired and tonumber(redis.call('ZSCORE', 'rlmd:leases', id) or 0) > now then
  return {'stale'}
end
if change.is_vital then
  -- A full Redis takes this write, and then the rest of the script too. See vital.py.
  redis.call('DEL', 'rlmd:nothing')
elseif not change.fits_on_disk then
  return {'no room'}
end
-- A batch's run is created by using up its ticket, and so once at most.
if change.tickets and redis.call('SMOVE', change.tickets, change.used_tickets, id) == 0 then
  return {'stale'}
end

for position = 3, #ARGV do
  count = count + 1
  redis.call('XADD', log, count .. '-0', 'event', ARGV[position])
end
redis.call('HSET', record, 'format', 1, 'tenant', change.tenant, 'status', change.status,
  'events', count, 'summary', ARGV[2])

for field, text in pairs(change.searchable) do redis.call('HSET', record, field, text) end
for _, index in ipairs(change.indexes or {}) do redis.call('ZADD', index, 0, id) end
if change.idempotency_key then
  redis.call('SET', change.idempotency_key, id .. ' ' .. change.fingerprint,
    'EX', change.idempotency_s)
  redis.call('HSET', record, 'idempotency_key', change.idempotency_key)
end

-- A child lives inside its parent's job, so it is in no queue and holds no lease.
if status ~= change.status and not change.is_child then
  if status then redis.call('ZREM', by_status(status), id) end
  redis.call('ZADD', by_status(change.status), 0, id)
  if change.status == 'running' then
    redis.call('HSET', record, 'holder', count)
    redis.call('ZADD', 'rlmd:leases', now + change.lease_s, id)
  else
    redis.call('HDEL', record, 'holder')
    redis.call('ZREM', 'rlmd:leases', id)
  end
end
-- A chore that is owed for one event, and not for the whole run, is written `kind#number`.
for _, chore in ipairs(change.chores) do
  local kind, event = chore:match('([^#]*)(.*)')
  redis.call('ZADD', 'rlmd:chores:' .. kind, now, id .. event)
end
for counter, amount in pairs(change.counts) do
  redis.call('HINCRBYFLOAT', 'rlmd:counters:' .. change.tenant, counter, amount)
end
for _, fields in ipairs(change.audit) do
  redis.call('XADD', 'rlmd:audit:' .. change.tenant, '*', unpack(fields))
end

redis.call('PUBLISH', 'rlmd:appended', id .. ' ' .. change.status)
return {'done'}
