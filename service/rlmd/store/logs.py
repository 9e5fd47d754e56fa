"""Reading runs' logs: from a Redis stream at first, from the blob store once archived."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from redis import Redis

from rlmd.contract.events import EVENT, RunFinished
from rlmd.contract.history import History
from rlmd.contract.results import FileFacts
from rlmd.contract.run import Run, RunSummary
from rlmd.errors import NotFound
from rlmd.store.blobs import Blobs
from rlmd.store.quotas import Quotas
from rlmd.store.records import Record, read_record, record_key
from rlmd.store.vital import VITAL

PAGE_BYTES = 256 * 2**10

_READ_PAGE = """
local lines, size = {}, 0
for number = tonumber(ARGV[1]), tonumber(ARGV[2]) do
  local entry = redis.call('XRANGE', KEYS[1], number, number)[1]
  if not entry or size >= tonumber(ARGV[3]) then break end
  lines[#lines + 1], size = entry[2][2], size + #entry[2][2]
end
return lines
"""
_MARK_ARCHIVED = (
    VITAL
    + """
if redis.call('EXISTS', KEYS[1]) == 1 then
  redis.call('HSET', KEYS[1], 'last_event_offset', ARGV[1])
end
redis.call('DEL', KEYS[2])
"""
)


def stream_key(run_id: str) -> str:
    return f"rlmd:events:{run_id}"


def run_prefix(run_id: str) -> str:
    return f"runs/{run_id}"


def artifact_key(run: RunSummary, sha256: str) -> str:
    # By content, so that a stalled worker cannot overwrite what its successor stored.
    return f"{run_prefix(run.root_id or run.id)}/artifacts/{sha256}"


def archive_key(run_id: str) -> str:
    return f"{run_prefix(run_id)}/events.jsonl"


class Place(NamedTuple):
    """How far a reader has come in a log."""

    seen: int
    offset: int | None = None
    """Where the next event starts in the archive, if the reader has been there."""


class Logs:
    """Reads a run's events wherever they are, and archives them once it has ended."""

    def __init__(self, redis: Redis, blobs: Blobs, quotas: Quotas) -> None:
        self._redis = redis
        self._blobs = blobs
        self._quotas = quotas

    def lines(self, record: Record, after: int = 0) -> list[bytes]:
        """The JSON of each event past number `after`, up to the last that `record` counts."""
        if after >= record.events:
            return []
        if record.last_event_offset is None:
            entries: Any = self._redis.xrange(stream_key(record.id), after + 1, record.events)
            if entries:
                return [fields[b"event"] for _, fields in entries]
        if after == record.events - 1 and (offset := record.last_event_offset):
            return [self._blobs.get(archive_key(record.id), offset=offset).rstrip()]
        return self._blobs.get(archive_key(record.id)).splitlines()[after : record.events]

    def page(self, record: Record, place: Place) -> tuple[list[bytes], Place]:
        """About PAGE_BYTES of the next events, or one larger event, and the place after them."""
        if place.seen >= record.events:
            return [], place
        if record.last_event_offset is None:
            read = self._redis.register_script(_READ_PAGE)
            if lines := read([stream_key(record.id)], [place.seen + 1, record.events, PAGE_BYTES]):
                return lines, Place(place.seen + len(lines))
        seen, offset = (0, 0) if place.offset is None else (place.seen, place.offset)
        while seen <= place.seen:
            lines = self._archived_lines(record.id, offset)
            seen, offset = seen + len(lines), offset + sum(len(line) + 1 for line in lines)
        return lines[place.seen - seen :], Place(seen, offset)

    def _archived_lines(self, run_id: str, offset: int) -> list[bytes]:
        parts: list[bytes] = []
        while not parts or b"\n" not in parts[-1]:
            start = offset + len(parts) * PAGE_BYTES
            parts.append(self._blobs.get_part(archive_key(run_id), start, PAGE_BYTES))
        return b"".join(parts).split(b"\n")[:-1]

    def jsonl(self, record: Record) -> Iterator[bytes]:
        if record.last_event_offset is None:
            return self._pages_as_jsonl(record)
        return self._blobs.stream(archive_key(record.id))

    def _pages_as_jsonl(self, record: Record) -> Iterator[bytes]:
        place = Place(0)
        while place.seen < record.events:
            lines, place = self.page(record, place)
            yield b"".join(line + b"\n" for line in lines)

    def history(self, record: Record) -> History:
        return History(map(EVENT.validate_json, self.lines(record)))

    def load_earlier(self, history: History) -> History:
        """Gives it the logs of the runs that it follows. Raises NotFound if one was deleted."""
        records = (read_record(self._redis, run_id) for run_id in history.queued.earlier)
        history.follow([self.history(record) for record in records])
        return history

    def artifact(self, record: Record, name: str) -> FileFacts:
        for file in self.run(record).artifacts:
            if file.name == name:
                return FileFacts(name=name, size=file.size, sha256=file.sha256)
        raise NotFound(f"The run has no artifact {name[:200]!r}.")

    def run(self, record: Record) -> Run:
        if not record.finished:
            return Run.detailed(record.summary, None)
        [last] = self.lines(record, record.events - 1)
        return Run.detailed(record.summary, RunFinished.model_validate_json(last))

    def archive(self, run_id: str) -> None:
        record = read_record(self._redis, run_id)
        if record.finished and record.last_event_offset is None:
            lines = self.lines(record)
            content = b"\n".join(lines) + b"\n"
            try:
                self._blobs.put(archive_key(run_id), content)
                self._quotas.charge(record.tenant, run_id, "log", len(content))
            finally:
                # Whoever deleted the run meanwhile may have cleared its folder before the write.
                if not self._redis.exists(record_key(run_id)):
                    self._blobs.delete_under(run_prefix(run_id))
                    self._quotas.release(record.tenant, run_id)
            mark = self._redis.register_script(_MARK_ARCHIVED)
            mark([record_key(run_id), stream_key(run_id)], [len(content) - len(lines[-1]) - 1])
