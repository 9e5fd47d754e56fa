"""Adding a mined guideline to memory, and judging the ones that a run was shown."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from rlmd.contract.events import FeedbackSent, RunPrepared
from rlmd.contract.guidelines import Guideline
from rlmd.contract.history import History
from rlmd.store.entries import Edit, Guidelines
from rlmd.store.records import record_key
from rlmd_worker.engine.failures import failures_of
from rlmd_worker.engine.prompts import render
from rlmd_worker.memory.finding import Memory

RIVALS = 3
SITUATIONS_KEPT = 3
FAILURES_KEPT = 50


@dataclass
class Learner:
    """Applies what one run taught to its tenant's guidelines."""

    memory: Memory
    guidelines: Guidelines
    history: History
    ask: Callable[[str], str]
    stored_run: bool
    """False for an ingested trajectory, which has no record here."""

    def __post_init__(self) -> None:
        self._run_id = self.history.summary.id
        self._compare = cache(self._compare_anew)

    def add(self, new: Guideline) -> None:
        """Two workers that add the same lesson collide, and the second one merges."""
        memory, guidelines = self.memory, self.guidelines

        def decide(edit: Edit[Guideline]) -> None:
            memory.catch_up(guidelines, new.scope, even_if_empty=True)
            [vector] = memory.embedder.embed([new.text])
            scores = memory.index.nearest(guidelines, new.scope, "text", vector, RIVALS)
            similar = [name for name, s in scores.items() if s >= memory.settings.duplicate_at]
            for rival in guidelines.many(similar):
                verdict = self._compare(rival.text, new.text)
                if verdict == "same":
                    edit.save(self._merged(rival, new, scores[rival.id]))
                    return
                if verdict == "opposite":
                    rival.note("contradicted", f"{new.id} advises the opposite.", self._run_id)
                    edit.save(rival)
            edit.save(new)

        self._edit(decide)

    def count_showings(self) -> None:
        """Once for each run: did the failure that a guideline is about come back after it?"""
        history, key = self.history, record_key(self._run_id)
        shown_after = {g.id: 0 for event in history.all(RunPrepared) for g in event.guidelines}
        shown_after |= {g.id: e.turn for e in history.all(FeedbackSent) for g in e.guidelines}
        last_met = {f.digest: f.turn for turn in history.turns for f in failures_of(turn)}

        def decide(edit: Edit[Guideline]) -> None:
            if self.guidelines.redis.hexists(key, "guidelines_counted"):
                return
            edit.mark(key, "guidelines_counted")
            for guideline in self.guidelines.many(shown_after):
                last = max((last_met.get(digest, 0) for digest in guideline.failures), default=0)
                guideline.shown += 1
                guideline.recurred += last > shown_after[guideline.id]
                self._retire_if_useless(edit.save(guideline))

        if shown_after and self.stored_run:
            self._edit(decide)

    def _edit(self, decide: Callable[[Edit[Guideline]], None]) -> None:
        def unless_deleted(edit: Edit[Guideline]) -> None:
            if not self.stored_run or self.guidelines.redis.exists(record_key(self._run_id)):
                decide(edit)

        self.guidelines.edit(unless_deleted, record_key(self._run_id))

    def _merged(self, kept: Guideline, new: Guideline, score: float) -> Guideline:
        kept.failures = list(dict.fromkeys(kept.failures + new.failures))[-FAILURES_KEPT:]
        kept.tools = list(dict.fromkeys(kept.tools + new.tools))
        if self._run_id in kept.source_runs:
            return kept
        kept.source_runs.append(self._run_id)
        if len(kept.situations) < SITUATIONS_KEPT:
            kept.situations |= new.situations
        kept.note("merged", f"The run taught the same (similarity {score:.2f}).", self._run_id)
        if kept.tier == "tactical" and kept.recurrence >= self.memory.settings.promote_after:
            kept.tier = "strategic"
            kept.note("promoted", f"It recurred in {kept.recurrence} runs.", self._run_id)
        return kept

    def _retire_if_useless(self, guideline: Guideline) -> None:
        shown, recurred = guideline.shown, guideline.recurred
        useless = shown >= self.memory.settings.retire_after and recurred * 2 > shown
        if useless and not (guideline.pinned or guideline.retired):
            guideline.retired = True
            reason = f"Its failure came back in {recurred} of the {shown} runs that saw it."
            guideline.note("retired", reason, self._run_id)

    def _compare_anew(self, first: str, second: str) -> str:
        """The embedder scores a sentence and its negation as nearly equal, so a model decides."""
        if re.findall(r"\w+|\S", first.casefold()) == re.findall(r"\w+|\S", second.casefold()):
            return "same"
        reply = self.ask(render("compare", first=first, second=second))
        if verdict := re.match(r"\W*(same|opposite|different)\b", reply.casefold()):
            return verdict[1]
        return "different"  # A doubled guideline does less harm than a false repeat.
