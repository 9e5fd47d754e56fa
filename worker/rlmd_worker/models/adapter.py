"""The `Model` port over litellm, with our own retries, timeouts and accounts."""

import asyncio
import atexit
import logging
import random
import re
import warnings
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import litellm
import tenacity
from litellm import Usage

from rlmd.contract.events import ModelRetrying
from rlmd.contract.usage import CallUsage, Price
from rlmd.errors import (
    ContextOverflow,
    ModelFailure,
    ModelRefused,
    ModelTimeout,
    RunFailure,
    SourceError,
)
from rlmd.settings import ModelSettings
from rlmd_worker.engine.ports import REFUSED, Completion, Message, OnRetry, Stop
from rlmd_worker.models.faults import ProviderFault, read_fault
from rlmd_worker.models.lease_gate import current_stop, wait_for_lease
from rlmd_worker.models.profile import ModelProfile
from rlmd_worker.models.sending import send
from rlmd_worker.models.sign_in import FABRIC, Access, SignIn, litellm_name
from rlmd_worker.models.thinking import thinking_budget, with_room_to_answer
from rlmd_worker.models.tokens import cache_reads, credible_usage, estimate_prompt
from rlmd_worker.outbound.event_loop import run_until_stopped

MAX_RETRY_AFTER_S = 600
"""A provider that asks for a longer wait is out of quota, and the caller should hear of it."""
MIN_REPLY_TOKENS = 256
"""With less room than this, a shorter prompt serves better than a shorter reply."""
MAX_REFITS = 6
REPLY_SHARE_OF_WINDOW = 1 / 8
MAX_CAUSE_CHARACTERS = 400

_BACKOFF = tenacity.wait_exponential(multiplier=0.5, max=30)
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def litellm_models(
    models: Mapping[str, ModelSettings], redact: Callable[[str], str], closed: Stop
) -> dict[tuple[str, str | None], "LiteLLMModel"]:
    _silence_litellm()
    return {
        (alias, effort): LiteLLMModel(alias, settings, effort, redact, closed)
        for alias, settings in models.items()
        for effort in (None, "high")
    }


def _silence_litellm() -> None:
    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    for name in ("LiteLLM", "LiteLLM Proxy", "LiteLLM Router"):
        logging.getLogger(name).disabled = True
    logging.getLogger("httpx").setLevel(logging.WARNING)  # It logs URLs, which may hold a key.
    warnings.filterwarnings("ignore", r"Items? .* the `ReadOnly` qualifier|Pydantic serializer")


async def warm_up() -> None:
    """A mock call, so that no real one waits for litellm's lazy imports."""
    await send(
        {
            "model": "openai/gpt-4o",
            "messages": [{"role": "user", "content": "Ready?"}],
            "mock_response": "Ready.",
            "api_base": "http://127.0.0.1",
            "api_key": "unused",
        }
    )


@cache
def prepare_shared_loop() -> None:
    """For a process that calls `complete`."""
    run_until_stopped(warm_up(), lambda: None)
    # litellm closes its connections at exit too, but from another loop, which prints errors.
    atexit.register(lambda: run_until_stopped(litellm.close_litellm_async_clients(), lambda: None))


class LiteLLMModel:
    """Calls the model behind one alias, with `effort` if the model takes a reasoning effort."""

    def __init__(
        self,
        alias: str,
        settings: ModelSettings,
        effort: str | None,
        redact: Callable[[str], str],
        closed: Stop,
    ) -> None:
        self._alias = alias
        self._settings = settings
        self._redact = redact
        self._closed = closed
        self._profile = ModelProfile(settings)
        self._arguments = _fixed_arguments(settings, self._profile)
        self._effort = {"reasoning_effort": effort} if effort and self._profile.may_think else {}
        self._sign_in = SignIn(alias, settings)
        if not litellm_name(settings.model).startswith(("openai/", "azure/")):
            # Other routes load the bundled tokenizer, which would hold up their first call.
            _ = litellm.encoding

    @property
    def max_output_tokens(self) -> int:
        return self._profile.max_output_tokens

    @property
    def thinking_tokens(self) -> int:
        arguments = self._arguments | self._effort
        return thinking_budget(arguments) if self._profile.has_thinking_budget else 0

    @property
    def ceiling_price(self) -> Price | None:
        return self._profile.ceiling_price

    def complete(
        self,
        messages: Sequence[Message],
        max_tokens: int,
        stop: Stop,
        on_retry: OnRetry | None = None,
    ) -> Completion:
        # They are told from this thread, as logging one would hold up every call on the event loop.
        retries = deque[ModelRetrying]()

        def check() -> None:
            stop.check()
            self._closed.check()
            tell_retries()

        def tell_retries() -> None:
            while on_retry and retries:
                on_retry(retries.popleft())

        check()
        result = run_until_stopped(self.ask(messages, max_tokens, stop, retries.append), check)
        tell_retries()
        if isinstance(result, RunFailure):
            raise result
        return result

    async def ask(
        self, messages: Sequence[Message], max_tokens: int, stop: Stop, on_retry: OnRetry
    ) -> Completion | RunFailure:
        """A failure is returned, not raised, so that nothing that holds a key is chained to it."""
        current_stop.set(stop)
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_is_worth_retrying),
            stop=tenacity.stop_after_attempt(1 + self._settings.retries),
            wait=_wait_s,
            before_sleep=lambda state: on_retry(self._retry_after(state)),
            reraise=True,
        )
        try:
            max_tokens = self._within_known_window(messages, max_tokens)
            return await retrying(self._ask_with_effort, messages, max_tokens)
        except ContextOverflow as overflow:
            return overflow
        except ProviderFault as fault:
            return self._explain(fault, retrying.statistics["attempt_number"])
        except SourceError as error:
            return ModelFailure(
                f"The model '{self._alias}' cannot be called: {self._cause(str(error))}"
            )
        except TimeoutError:
            seconds = self._settings.timeout_s
            return ModelTimeout(f"The model '{self._alias}' did not answer within {seconds:g} s.")

    def _within_known_window(self, messages: Sequence[Message], max_tokens: int) -> int:
        """Some servers drop the start of a long prompt, the task included, and say nothing."""
        if not (window := self._profile.window):
            return max_tokens
        prompt = estimate_prompt(messages)
        if window - prompt < min(max_tokens, window * REPLY_SHARE_OF_WINDOW):
            raise ContextOverflow(
                f"The prompt is too long for the model '{self._alias}': about {prompt:,} tokens "
                f"leave no room to reply in its context_window of {window:,}."
            )
        return min(max_tokens, window - prompt)

    async def _ask_with_effort(self, messages: Sequence[Message], max_tokens: int) -> Completion:
        effort = self._effort
        try:
            return await self._ask_and_refit(messages, max_tokens, self._arguments | effort)
        except ProviderFault as fault:
            if not (effort and fault.may_be_about_a_parameter):
                raise
        completion = await self._ask_and_refit(messages, max_tokens, self._arguments)
        self._effort = {}  # It was the effort that the provider would not take.
        return completion

    async def _ask_and_refit(
        self, messages: Sequence[Message], max_tokens: int, arguments: dict[str, Any]
    ) -> Completion:
        for _ in range(MAX_REFITS):
            try:
                return await self._ask(messages, max_tokens, arguments)
            except ProviderFault as fault:
                max_tokens = fault.room_for_reply(max_tokens)
                if max_tokens < MIN_REPLY_TOKENS:
                    raise
        return await self._ask(messages, max_tokens, arguments)

    async def _ask(
        self, messages: Sequence[Message], max_tokens: int, arguments: dict[str, Any]
    ) -> Completion:
        if self._profile.has_thinking_budget:
            arguments = with_room_to_answer(arguments, max_tokens)
        prompt = _wire_messages(messages, self._profile.needs_cache_marks)
        access = await self._sign_in.access()
        own = {"messages": prompt, "max_tokens": max_tokens}
        await wait_for_lease()  # Waiting here holds no connection, and is not timed.
        async with asyncio.timeout(self._settings.timeout_s):
            try:
                response = await send(arguments | access.arguments | own)
            except Exception as error:  # litellm's errors have no common parent.
                fault = read_fault(error)
                if fault.is_cut_reply:
                    usage = credible_usage(None, messages, "", max_tokens, was_cut=True)
                    return Completion("", "length", self._account(usage))
                fault.detail = access.conceal(fault.detail)
                raise fault from None
        return self._read(response, access, messages, max_tokens)

    def _read(
        self, response: Any, access: Access, messages: Sequence[Message], max_tokens: int
    ) -> Completion:
        if not response.choices:
            raise ProviderFault("The reply has no choices.")

        choice = response.choices[0]
        content = _well_formed(choice.message.content or "")
        finish_reason = choice.finish_reason or "stop"
        reported = getattr(response, "usage", None)
        usage = credible_usage(reported, messages, content, max_tokens, finish_reason == "length")
        if refusal := _refusal_of(choice):
            reason = self._cause(access.conceal(refusal))
            return Completion("", REFUSED, self._account(usage), reason)
        return Completion(content, finish_reason, self._account(usage))

    def _account(self, usage: Usage) -> CallUsage:
        return CallUsage(
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=usage.completion_tokens,
            cached_tokens=cache_reads(usage),
            cost_usd=self._profile.cost(usage),
        )

    def _cause(self, detail: str) -> str:
        # Redacted first, since a key that is cut in half would no longer be recognised.
        cause = " ".join(_well_formed(self._redact(detail)).split())
        if len(cause) > MAX_CAUSE_CHARACTERS:
            cause = cause[:MAX_CAUSE_CHARACTERS] + "..."
        return cause

    def _retry_after(self, state: tenacity.RetryCallState) -> ModelRetrying:
        fault = state.outcome and state.outcome.exception()
        assert isinstance(fault, ProviderFault)
        return ModelRetrying(
            failure=str(self._explain(fault, attempts=1)),
            attempt=state.attempt_number + 1,
            attempts=1 + self._settings.retries,
            wait_s=state.upcoming_sleep,
        )

    def _own_credential(self) -> str:
        if self._settings.azure:
            return f"the identity in models.{self._alias}.azure"
        if self._settings.model.startswith(FABRIC):
            return "the token that Fabric gave it"
        if self._settings.api_key:
            return f"the key in models.{self._alias}.api_key"
        return f"the key for {self._settings.model} in its environment"

    def _explain(self, fault: ProviderFault, attempts: int) -> RunFailure:
        cause = self._cause(fault.detail)
        if fault.overflow:
            return ContextOverflow(f"The prompt is too long for the model '{self._alias}': {cause}")
        if fault.filtered:
            return ModelRefused(cause)
        what = f"answered HTTP {fault.status}" if fault.status else "gave no usable reply"
        if attempts > 1:
            what += f" after {attempts} attempts"
        if fault.retry_after_s:
            what += f" and asked for a wait of {fault.retry_after_s:.0f} s"
        message = f"The model '{self._alias}' {what}: {cause}"
        if fault.status == 401:
            whose = f"rlmd's own credential ({self._own_credential()}), not your sign-in"
            message = f"The model's provider refused {whose}. {message}"
        return ModelFailure(message)


def _fixed_arguments(settings: ModelSettings, profile: ModelProfile) -> dict[str, Any]:
    named = {
        "model": litellm_name(settings.model),
        "api_base": settings.api_base,
        "api_key": settings.api_key and settings.api_key.get_secret_value(),
        "api_version": settings.api_version,
        "base_model": settings.base_model,
    }
    arguments = {
        "drop_params": True,
        **settings.params,
        **{name: value for name, value in named.items() if value},
        "max_completion_tokens": None,  # It would override the limit that a budget relies on.
        "stream": False,
        "max_retries": 0,
        "num_retries": 0,
        # Our own timer must fire first, as litellm's raises the same error as an HTTP 408.
        "timeout": settings.timeout_s + 60,
    }
    if profile.is_ollama:
        # litellm's `ollama/` route reports a reply that was cut off as finished.
        arguments["model"] = f"ollama_chat/{settings.model.partition('/')[2]}"
        arguments["num_ctx"] = profile.window
        # Ollama lowers num_ctx to what the model has. With these it then refuses what is too long.
        strict = {"truncate": False, "shift": False}
        arguments["extra_body"] = strict | settings.params.get("extra_body", {})
    return arguments


def _refusal_of(choice: Any) -> str | None:
    said = getattr(choice.message, "refusal", None)
    if said or choice.finish_reason != REFUSED:
        return str(said) if said else None
    fields = getattr(choice, "provider_specific_fields", None) or {}
    verdicts = fields.get("content_filter_results") or {}
    causes = [name for name, it in verdicts.items() if isinstance(it, dict) and it.get("filtered")]
    reason = fields.get("native_finish_reason") or REFUSED
    return f"The provider stopped the reply ({', '.join([reason, *causes])})."


def _wire_messages(messages: Sequence[Message], cache_marks: bool) -> list[dict[str, Any]]:
    wire = []
    for number, message in enumerate(messages, 1):
        # Several providers refuse a blank message, even when it is their own earlier reply.
        content: Any = _well_formed(message.content) if message.content.strip() else "(empty)"
        # Writing to the cache costs extra, and nothing will continue a lone prompt.
        is_last = number == len(messages) > 1
        if cache_marks and (is_last or (number == 1 and message.role == "system")):
            content = [{"type": "text", "text": content, "cache_control": {"type": "ephemeral"}}]
        if message.images:
            pictures = [{"type": "image_url", "image_url": {"url": url}} for url in message.images]
            text = [{"type": "text", "text": content}] if isinstance(content, str) else content
            content = pictures + text
        wire.append({"role": message.role, "content": content})
    return wire


def _well_formed(text: str) -> str:
    """JSON can carry half of a surrogate pair, which UTF-8 cannot."""
    return _LONE_SURROGATE.sub("\ufffd", text)


def _is_worth_retrying(error: BaseException) -> bool:
    return (
        isinstance(error, ProviderFault)
        and error.transient
        and (error.retry_after_s or 0) <= MAX_RETRY_AFTER_S
    )


def _wait_s(state: tenacity.RetryCallState) -> float:
    fault = state.outcome.exception() if state.outcome else None
    asked = fault.retry_after_s if isinstance(fault, ProviderFault) else None
    # The jitter keeps runs that were refused together from coming back together.
    return (_BACKOFF(state) if asked is None else asked) * random.uniform(1, 1.25)
