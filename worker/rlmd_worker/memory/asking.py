"""Memory's own model calls, which are in no run's log and so are counted here."""

import logging
import re
import time
from collections.abc import Callable

from rlmd.logs import facts
from rlmd.store.counters import add_counts, count_call
from rlmd.store.store import Store
from rlmd_worker.engine.ports import Completion, Message, Stop

logger = logging.getLogger(__name__)

CALL_TIMEOUT_S = 300


def ask(
    store: Store, tenant: str, prompt: str, complete: Callable[[list[Message], Stop], Completion]
) -> str:
    """The reply, without the thoughts before it or the marks of a code block around it."""
    stop, started = Stop(), time.monotonic()
    stop.expire_in(CALL_TIMEOUT_S)
    completion = complete([Message("user", prompt)], stop)
    seconds = time.monotonic() - started
    add_counts(store.redis, tenant, count_call(completion.usage, seconds))
    logger.info("mining.replied", extra=facts(seconds=seconds, **dict(completion.usage)))
    return re.sub(r"(?s)^.*</think>|```\w*", "", completion.content)
