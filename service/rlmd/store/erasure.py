"""Getting what was deleted out of Redis's append-only file, which keeps every past command."""

import logging
import time
from typing import Any

from redis import Redis, ResponseError
from redis.client import Pipeline

from rlmd.store.append_only_file import AppendOnlyFile
from rlmd.store.vital import VITAL, write_vital

logger = logging.getLogger(__name__)

PAUSE_S = 30
DELETIONS = "rlmd:erasure:deletions"
ERASED = "rlmd:erasure:erased"
"""How many of the deletions came before the last rewrite that succeeded."""
RESTING = "rlmd:erasure:resting"
_TAKE_TURN = VITAL + "return redis.call('SET', KEYS[1], 1, 'NX', 'EX', ARGV[1])"


def note_deletion(transaction: Pipeline) -> None:
    transaction.incr(DELETIONS)


def erase_deleted(redis: Redis, file: AppendOnlyFile | None = None) -> None:
    """Rewrite the file if it may hold something deleted. All workers together try once a pause.

    The private Redis's `file` is also rewritten when its past commands are filling the disk.
    """
    counts: Any = redis.mget(DELETIONS, ERASED)
    deletions, erased = counts[0] or b"0", counts[1]
    if deletions == erased and not (file and file.is_crowding(_growth(redis))):
        return
    if not redis.register_script(_TAKE_TURN)([RESTING], [PAUSE_S]):
        return
    try:
        is_erased = _rewrite(redis, file)
    except ResponseError as error:
        # Managed services keep the command to themselves.
        logger.warning("Deleted data stays in Redis's files until it rewrites them: %s", error)
        is_erased = "background" not in str(error).lower()  # A busy or failed rewrite may pass.
    if is_erased:
        write_vital(redis, lambda writes: writes.set(ERASED, deletions))


def _growth(redis: Redis) -> int:
    facts: Any = redis.info("persistence")
    return int(facts.get("aof_current_size", 0) - facts.get("aof_base_size", 0))


def _rewrite(redis: Redis, file: AppendOnlyFile | None) -> bool:
    before: Any = redis.info()
    if not before.get("aof_enabled"):
        return True
    if _is_rewriting(before):  # That one may have begun before the deletion.
        return False
    if file and not file.has_room_to_rewrite(
        min(before["used_memory"], before["aof_current_size"])
    ):
        logger.warning("Deleted data stays in Redis's files until the disk has room for a rewrite.")
        return False
    redis.bgrewriteaof()
    after: Any
    while _is_rewriting(after := redis.info()):
        time.sleep(0.1)
    if file:
        file.set_room_aside()  # At once, since the old file took its room with it.
    if after.get("aof_last_bgrewrite_status") == "err":
        logger.warning("Redis failed to rewrite its append-only file; its log has the cause.")
        return False
    # A Redis that has started again reports no failure, and has rewritten nothing.
    return bool(after.get("run_id") == before.get("run_id"))


def _is_rewriting(facts: dict[str, Any]) -> bool:
    return bool(facts.get("aof_rewrite_in_progress") or facts.get("aof_rewrite_scheduled"))
