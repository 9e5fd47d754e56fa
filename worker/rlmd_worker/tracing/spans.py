"""A run's log as spans, in OpenTelemetry's conventions for generative AI."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context

from rlmd.contract.events import (
    AttemptStarted,
    CellFinished,
    ChildStarted,
    HostCalled,
    ModelReplied,
    SubmissionChecked,
)
from rlmd.contract.history import History, Turn
from rlmd.contract.usage import CallUsage
from rlmd.settings import Settings

# Where the conventions' name for a provider is not litellm's.
PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "vertex_ai": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
LONGEST_CONTENT = 10_000

Attributes = dict[str, Any]
Timed = ModelReplied | HostCalled | CellFinished | SubmissionChecked


@dataclass(frozen=True)
class SpanWriter:
    """Writes the spans of a run and its children, with the times that their logs give."""

    tracer: Tracer
    settings: Settings
    load_child: Callable[[str], History | None]
    with_content: bool

    def write_run(self, history: History, parent: Context) -> None:
        run, agent = history.summary, history.spec.agent or "rlmd"
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": agent,
            "gen_ai.conversation.id": history.queued.earlier[0]
            if history.queued.earlier
            else run.id,
            "rlmd.run.id": run.id,
            "rlmd.run.status": run.status,
            **self._model(history.spec.model),
            **self._messages("input", "user", history.spec.task),
        }
        span = self._start(f"invoke_agent {agent}", parent, run.created_at, attributes)
        for turn in history.turns:
            self._write_turn(history, turn, set_span_in_context(span))
        _end(span, history.events[-1].at, run.error.code if run.error else None)

    def _write_turn(self, history: History, turn: Turn, parent: Context) -> None:
        reply = turn.reply
        span = self._start("turn", parent, _start_of(reply), {"rlmd.turn": turn.number})
        inside = set_span_in_context(span)
        if reply.usage:
            attempts = [each for each in history.all(AttemptStarted) if each.number < reply.number]
            alias = attempts[-1].model if attempts else history.spec.model
            more = {"gen_ai.response.finish_reasons": [reply.finish_reason]}
            more |= self._messages("output", "assistant", reply.content)
            self._write_chat(reply, reply.usage, alias, inside, more)
        in_cell = self._write_cell(turn.cell, inside) if turn.cell else inside
        for call in turn.calls:
            self._write_call(history, call, in_cell)
        for started in history.all(ChildStarted):
            if started.turn == turn.number and (child := self.load_child(started.run_id)):
                self.write_run(child, in_cell)
        if turn.submission:
            self._write_checks(turn.submission, inside)
        events = [reply, *turn.calls, turn.cell, turn.submission, turn.feedback]
        _end(span, max(event.at for event in events if event), None)

    def _write_chat(
        self, event: Timed, usage: CallUsage, alias: str, parent: Context, more: Attributes
    ) -> None:
        attributes = self._model(alias) | more
        attributes |= {
            "gen_ai.operation.name": "chat",
            "gen_ai.usage.input_tokens": usage.prompt_tokens,
            "gen_ai.usage.output_tokens": usage.completion_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        }
        if usage.cost_usd is not None:
            attributes["rlmd.cost_usd"] = usage.cost_usd
        name = f"chat {attributes['gen_ai.request.model']}"
        span = self._start(name, parent, _start_of(event), attributes, SpanKind.CLIENT)
        _end(
            span, event.at, "model_error" if isinstance(event, HostCalled) and event.error else None
        )

    def _write_cell(self, cell: CellFinished, parent: Context) -> Context:
        attributes = _tool("python")
        if self.with_content:
            attributes["gen_ai.tool.call.result"] = (cell.error or cell.output)[:LONGEST_CONTENT]
        span = self._start("execute_tool python", parent, _start_of(cell), attributes)
        _end(span, cell.at, None if cell.ending == "ok" else cell.ending)
        return set_span_in_context(span)

    def _write_call(self, history: History, call: HostCalled, parent: Context) -> None:
        if call.usage:
            alias = history.spec.sub_model or history.spec.model
            self._write_chat(call, call.usage, alias, parent, {})
        elif call.kind != "child":  # A child has the spans of its own run.
            span = self._start(
                f"execute_tool {call.name}", parent, _start_of(call), _tool(call.name)
            )
            _end(span, call.at, "call_failed" if call.error or call.is_failed_tool else None)

    def _write_checks(self, checked: SubmissionChecked, parent: Context) -> None:
        span = self._start(
            "checks", parent, _start_of(checked), {"rlmd.accepted": checked.accepted}
        )
        for check in checked.checks:
            result = {
                "gen_ai.evaluation.name": check.name,
                "gen_ai.evaluation.score.label": check.verdict,
            }
            span.add_event("gen_ai.evaluation.result", result, _nanoseconds(checked.at))
        _end(span, checked.at, None if checked.accepted else "rejected")

    def _model(self, alias: str) -> Attributes:
        known = self.settings.models.get(alias)
        provider, slash, name = (known.model if known else alias).partition("/")
        if not slash:
            return {"gen_ai.request.model": provider}
        return {
            "gen_ai.provider.name": PROVIDERS.get(provider, provider),
            "gen_ai.request.model": name,
        }

    def _messages(self, direction: str, role: str, text: str) -> Attributes:
        if not self.with_content:
            return {}
        message = {"role": role, "parts": [{"type": "text", "content": text[:LONGEST_CONTENT]}]}
        return {f"gen_ai.{direction}.messages": json.dumps([message])}

    def _start(
        self,
        name: str,
        parent: Context,
        at: datetime,
        attributes: Attributes,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        return self.tracer.start_span(name, parent, kind, attributes, start_time=_nanoseconds(at))


def _tool(name: str) -> Attributes:
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}


def _end(span: Span, at: datetime, error: str | None) -> None:
    """An error is given by its code alone, since a message may quote the data."""
    if error:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end(_nanoseconds(at))


def _start_of(event: Timed) -> datetime:
    return event.at - timedelta(seconds=event.seconds)


def _nanoseconds(at: datetime) -> int:
    return round(at.timestamp() * 1e6) * 1000
