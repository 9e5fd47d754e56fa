"""Having a model write cues: requests that should find a guideline, in words that it lacks."""

import logging
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rlmd.contract.guidelines import LONGEST_CUE, Guideline
from rlmd.errors import RunFailure
from rlmd.store.entries import Edit, Guidelines
from rlmd.store.store import Store
from rlmd_worker.engine.prompts import render
from rlmd_worker.memory.asking import CALL_TIMEOUT_S, ask
from rlmd_worker.runtime import Runtime

logger = logging.getLogger(__name__)

CUES_FOR_EACH = 6
GUIDELINES_IN_A_CALL = 10
CHANGES_AT_ONCE = 1000
MAX_TOKENS = 8000
DAY_S = 86_400
_REPLY = TypeAdapter(dict[int, list[str]])


@dataclass(frozen=True)
class CueWriter:
    """Gives cues to the guidelines of every scope that has more than a run can be shown."""

    store: Store
    runtime: Runtime

    def keep_up(self) -> None:
        settings = self.store.settings
        # With several models, the tenant's text may be meant for only one of them.
        aliases = [settings.memory.model] if settings.memory.model else list(settings.models)
        if len(aliases) != 1:
            return
        for guidelines in map(self.store.guidelines, settings.tenants):
            for scope, version in guidelines.versions().items():
                is_new = version > self._bookmark(guidelines, scope)
                if is_new and guidelines.count(scope) > settings.memory.shown:
                    self._take_turn(guidelines, scope, aliases[0])

    def _take_turn(self, guidelines: Guidelines, scope: str, alias: str) -> None:
        """One worker at a time. After a failure the turn is kept, which puts off the next try."""
        redis, turn = self.store.redis, guidelines.key("cueing")
        if redis.set(turn, 1, nx=True, ex=2 * CALL_TIMEOUT_S):
            try:
                self._cue_some(guidelines, scope, alias)
            except RunFailure as error:
                logger.warning("Guidelines got no cues: %s", error)
            else:
                redis.delete(turn)

    def _cue_some(self, guidelines: Guidelines, scope: str, alias: str) -> None:
        changes = guidelines.changed_since(
            scope, self._bookmark(guidelines, scope), CHANGES_AT_ONCE
        )
        lacking = [each for each in guidelines.many(changes) if each.cues is None]
        if batch := lacking[:GUIDELINES_IN_A_CALL]:
            self._count_call(guidelines)
            written = self._ask(guidelines.tenant, alias, batch)
            guidelines.edit(lambda edit: _save(guidelines, edit, batch, written))
        elif changes:
            self.store.redis.hset(guidelines.key("cued"), scope, str(max(changes.values())))

    def _bookmark(self, guidelines: Guidelines, scope: str) -> int:
        version: Any = self.store.redis.hget(guidelines.key("cued"), scope)
        return int(version or 0)

    def _count_call(self, guidelines: Guidelines) -> None:
        key = guidelines.key(f"cue-calls:{datetime.now(UTC):%F}")
        self.store.redis.set(key, 0, nx=True, ex=DAY_S)
        if self.store.redis.incr(key) > self.store.settings.memory.cue_calls_a_day:
            raise RunFailure("over_quota", "today's memory.cue_calls_a_day are used up.")

    def _ask(self, tenant: str, alias: str, batch: list[Guideline]) -> dict[int, list[str]]:
        advice = [" ".join(guideline.text.split()) for guideline in batch]
        prompt = self.runtime.redact(render("cues", count=CUES_FOR_EACH, advice=advice))
        model = self.runtime.models.get(alias)
        most = min(model.max_output_tokens, MAX_TOKENS)
        reply = ask(
            self.store, tenant, prompt, lambda messages, stop: model.complete(messages, most, stop)
        )
        try:
            return _REPLY.validate_json(reply)
        except ValidationError:
            logger.warning("The model's cues cannot be read, so these guidelines get none.")
            return {}


def _save(
    guidelines: Guidelines,
    edit: Edit[Guideline],
    batch: list[Guideline],
    written: dict[int, list[str]],
) -> None:
    for number, asked in enumerate(batch, 1):
        for current in guidelines.many([asked.id]):
            if current.text == asked.text:  # It may have been reworded meanwhile.
                cues = written.get(number, [])[:CUES_FOR_EACH]
                current.cues = [cue[:LONGEST_CUE] for cue in cues if cue.strip()]
                edit.save(current)
