"""One request through litellm, without the accounts that it would keep of it."""

import json
import math
import uuid
from contextlib import suppress
from datetime import datetime
from typing import Any

import litellm

from rlmd_worker.models.faults import is_about_token_counts


class _CallRecord(litellm.Logging):  # type: ignore[misc]
    """Keeps only the reply's body.

    litellm's own record prices each reply and writes it up for callbacks, which takes half of a
    call's time. rlmd prices calls itself, and has no callbacks.
    """

    body: object = None

    def post_call(self, original_response: object, *_: Any, **__: Any) -> None:
        if isinstance(original_response, str | dict):  # Some routes first pass their coroutine.
            self.body = self.body or original_response

    def response_cost_calculator(self, *_: Any, **__: Any) -> None:
        return None

    async def async_success_handler(self, *_: Any, **__: Any) -> None:
        return None


async def send(arguments: dict[str, Any]) -> Any:
    """litellm rejects a whole reply for a count such as 10.5. We round the count up instead."""
    record = _CallRecord(
        model=arguments["model"],
        messages=arguments["messages"],
        stream=False,
        call_type="acompletion",
        start_time=datetime.now(),
        litellm_call_id=str(uuid.uuid4()),
        function_id="",
    )
    try:
        return await litellm.acompletion(**arguments, litellm_logging_obj=record)
    except Exception as error:
        if is_about_token_counts(error):
            # A body that is not in OpenAI's format leaves the error as it is.
            with suppress(LookupError, TypeError, ValueError, OverflowError):
                text = record.body if isinstance(record.body, str) else json.dumps(record.body)
                reply = json.loads(text, parse_float=lambda text: math.ceil(float(text)))
                return litellm.ModelResponse(choices=reply["choices"], usage=reply["usage"])
        raise
