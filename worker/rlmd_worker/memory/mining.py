"""The chores that turn a finished run's failures into guidelines."""

import logging
from dataclasses import dataclass
from functools import partial

from rlmd.contract.events import Event, RunPrepared
from rlmd.contract.guidelines import Guideline
from rlmd.contract.history import History, parse_trajectory
from rlmd.errors import Conflict, RunFailure, Unavailable
from rlmd.settings import DEFAULT
from rlmd.store.chores import Chore
from rlmd_worker.engine.budget import Budget
from rlmd_worker.engine.prompts import render
from rlmd_worker.memory.asking import ask
from rlmd_worker.memory.defining import CHARACTERS_PER_TOKEN
from rlmd_worker.memory.evidence import Evidence
from rlmd_worker.memory.finding import Memory
from rlmd_worker.memory.learning import Learner
from rlmd_worker.memory.lessons import Lesson, lessons_in
from rlmd_worker.memory.screening import Screen
from rlmd_worker.runtime import Runtime

logger = logging.getLogger(__name__)

TRIES = 3
RETRY_AFTER_S = 300


@dataclass
class _ScratchLog:
    """Lets mining draw on what is left of a run's caps, without writing to its closed log."""

    history: History

    def append(self, *events: Event) -> None:
        for event in events:
            event.number = len(self.history.events) + 1
            self.history.apply(event)


@dataclass(frozen=True)
class Miner:
    """Turns the lessons of an ended run, or of an uploaded trajectory, into guidelines."""

    memory: Memory
    runtime: Runtime

    def mine_run(self, chore: Chore) -> float | None:
        store = self.memory.store
        record = store.runs.get(chore.subject)
        return self._attempt(chore, record.tenant, store.logs.history(record), stored_run=True)

    def mine_upload(self, chore: Chore) -> float | None:
        store, tenant = self.memory.store, chore.subject.split("/")[1]
        history = parse_trajectory(store.blobs.get(f"{chore.subject}/events.jsonl"))
        if (delay_s := self._attempt(chore, tenant, history, stored_run=False)) is None:
            store.remove_ingested(chore.subject)
        return delay_s

    def _attempt(
        self, chore: Chore, tenant: str, history: History, stored_run: bool
    ) -> float | None:
        if chore.attempt > TRIES:
            return None
        guidelines = self.memory.store.guidelines(tenant)
        learner = Learner(
            self.memory, guidelines, history, lambda p: self._ask(tenant, history, p), stored_run
        )
        learner.count_showings()
        taught = guidelines.labelled(f"run:{history.summary.id}")
        known = {digest for guideline in taught for digest in guideline.failures}
        try:
            for lesson in lessons_in(history):
                if lesson.failure.digest not in known:
                    # First, so that no call is paid for that could not be used.
                    self.memory.catch_up(guidelines, history.spec.memory.scope, even_if_empty=True)
                    if guideline := self._compress(lesson, learner):
                        learner.add(guideline)
        except (RunFailure, Unavailable, Conflict) as error:
            logger.warning("Mining stopped: %s", error)
            may_pass = isinstance(error, Unavailable) or error.code.startswith("model")
            return RETRY_AFTER_S if may_pass else None
        return None

    def _compress(self, lesson: Lesson, learner: Learner) -> Guideline | None:
        history, tokens = learner.history, self.memory.settings.guideline_tokens
        redact, prepared = self.runtime.redact, history.last(RunPrepared)
        situation = redact(prepared.situation if prepared else "")
        screen = Screen(history, redact)
        evidence = Evidence(history, screen.hide_figures)
        before, *after = evidence.code([lesson.before, *lesson.after])
        prompt = render(
            "compress",
            task=evidence.task,
            before=before,
            source=lesson.failure.source,
            failure=evidence.failure(lesson.failure),
            after="\n".join(after),
            words=tokens * 3 // 5,
        )
        text = _shortened(learner.ask(redact(prompt)), tokens * CHARACTERS_PER_TOKEN)
        if not text or text.strip("*.").upper() == "NONE":
            return None
        if not (screened := screen(text)):
            logger.warning("A mined guideline was dropped, as it repeats data or gives orders.")
            return None
        run_id = history.summary.id
        guideline = Guideline(
            text=screened[:2000],
            scope=history.spec.memory.scope,
            tools=[lesson.failure.source] if lesson.failure.source in history.spec.tools else [],
            source_runs=[run_id],
            failures=[lesson.failure.digest],
            situations={run_id: situation} if situation else {},
        )
        guideline.note("created", f"Turn {lesson.failure.turn} failed, and was fixed.", run_id)
        return guideline

    def _ask(self, tenant: str, history: History, prompt: str) -> str:
        wanted = self.memory.settings.model or history.spec.model
        alias = wanted if wanted in self.runtime.settings.models else DEFAULT
        within_caps = partial(Budget(_ScratchLog(history)).call, self.runtime.models.get(alias))
        return ask(self.memory.store, tenant, prompt, within_caps)


def _shortened(text: str, limit: int) -> str:
    """One paragraph, cut after a whole sentence. Half a sentence could say the opposite."""
    text = " ".join(text.split())
    if len(text) <= limit:
        return text
    return text[: text.rfind(". ", 0, limit) + 1]
