"""Getting the model's next reply, within the budget and the context window."""

import time
from collections.abc import Sequence

from rlmd.contract.events import ContextFolded, ModelReplied
from rlmd.contract.history import History
from rlmd.errors import ContextOverflow, ModelTimeout
from rlmd_worker.engine.budget import Budget
from rlmd_worker.engine.conversation import messages, next_fold
from rlmd_worker.engine.replies import parse_reply
from rlmd_worker.ports import Log, Message, Model, Stop

TIMEOUT_TRIES = 2
TOKENS_AROUND_A_MESSAGE = 16


class ModelReplies:
    def __init__(self, log: Log, model: Model, stop: Stop) -> None:
        self._log = log
        self._model = model
        self._stop = stop
        self._budget = Budget(log)

    def next_reply(self) -> ModelReplied:
        history, timeouts = self._log.history, 0
        while True:
            self._stop.check()
            conversation = messages(history)
            allowance = self._budget.reserve(self._model, _most_tokens(history, conversation))
            started = time.monotonic()
            try:
                completion = self._model.complete(conversation, allowance.max_tokens, self._stop)
            except ModelTimeout:
                if (timeouts := timeouts + 1) == TIMEOUT_TRIES:
                    raise
            except ContextOverflow:
                self._budget.release(allowance)
                if not (fold := next_fold(history)):
                    raise
                self._log.append(fold)
            else:
                return ModelReplied(
                    turn=len(history.turns) + 1,
                    content=completion.content,
                    finish_reason=completion.finish_reason,
                    code=parse_reply(completion.content, completion.finish_reason).code,
                    usage=completion.usage,
                    reservation=allowance.reservation,
                    seconds=time.monotonic() - started,
                )


def most_tokens(conversation: Sequence[Message]) -> int:
    """No tokenizer makes more than one token of a byte."""
    return sum(len(message.content.encode()) + TOKENS_AROUND_A_MESSAGE for message in conversation)


def _most_tokens(history: History, conversation: list[Message]) -> int:
    """The provider has already counted all but the last two messages, unless they were folded."""
    last, fold = history.last(ModelReplied), history.last(ContextFolded)
    if last and last.usage and not (fold and fold.number > last.number):
        return last.usage.prompt_tokens + most_tokens(conversation[-2:])
    return most_tokens(conversation)
