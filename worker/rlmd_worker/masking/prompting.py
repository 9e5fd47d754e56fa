"""What people wrote, as a masked run's model may read it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rlmd.contract.events import RunFinished, RunPrepared, RunReplied, RunWaiting
from rlmd.contract.guidelines import ShownGuideline
from rlmd.contract.handles import SOURCES
from rlmd.contract.history import History
from rlmd.contract.masks import MaskedInputs, NamedValue
from rlmd.contract.spec import RunSpec
from rlmd_formats.masking import DROPPED, STAND_IN
from rlmd_worker.engine.ports import Advice, Failure, Recalled, Subject
from rlmd_worker.engine.prompts import render
from rlmd_worker.masking.inputs import Masks
from rlmd_worker.masking.messages import hide_in_messages
from rlmd_worker.masking.vault import Vault

COLUMNS_LISTED = 40
NOTES_SHOWN = 12
NOTE_CHARACTERS = 300
_FREE_KEYWORDS = {"const", "default", "description", "enum", "examples", "title"}

Change = Callable[[Any, str], Any]
"""Takes a text or a number, and the name that it stands under."""


def hide_in_runs(runs: Iterable[History], vault: Vault) -> None:
    """Changes these logs as this worker holds them, since every prompt is made from them.

    What is stored keeps the caller's own words, and so does `queued.spec`.
    """
    runs = list(runs)
    for run in runs:
        _as_the_model_left_it(run)

    def rewrite(change: Change) -> None:
        for run in runs:
            spec = run.queued.spec
            changes = {"task": change(spec.task, ""), "inputs": _plain(spec.inputs, "", change)}
            run.spec = spec.model_copy(update=changes)
            for reply in run.all(RunReplied):
                reply.text = change(reply.text, "")
            for end in run.all(RunFinished):
                if end.error and end.error.code != "unanswerable":
                    end.error.message = change(end.error.message, "")
                if end.payload and run.accepted and not run.accepted.masked:
                    end.payload = _plain(end.payload, "", change)

    _hide_at_once(rewrite, vault)


def hide_in_outputs(outputs: Any, vault: Vault) -> Any:
    """For the prompt alone, since the contract is applied to real values."""
    return _hide_at_once(partial(_in_outputs, outputs), vault)


def find_named(spec: RunSpec, inputs: dict[str, Any], vault: Vault) -> list[NamedValue]:
    """The masked values in a spec's task, outputs and validators, and in these plain inputs."""
    labelled: dict[tuple[str, str], None] = {}

    def note(value: Any, label: str) -> Any:
        labelled[str(value), label] = None
        return value

    _plain([spec.task, inputs, *(each.model_dump() for each in spec.validators)], "", note)
    _in_outputs(spec.outputs, note)
    return vault.named_in([text for text, _ in labelled], [label for _, label in labelled])


def values_named_in(runs: Iterable[History]) -> list[NamedValue]:
    """As their logs and their recipes give them."""
    named: list[NamedValue] = []
    for run in runs:
        named += (run.queued.plan and run.queued.plan.masked_values) or []
        if (prepared := run.last(RunPrepared)) and prepared.masked:
            named += prepared.masked.named
    return list(dict.fromkeys(named))


def _in_outputs(outputs: Any, change: Change) -> Any:
    def schema(part: Any, label: str) -> Any:
        if isinstance(part, list):
            return [schema(each, label) for each in part]
        if not isinstance(part, dict):
            return part
        return {
            key: _plain(each, label, change)
            if key in _FREE_KEYWORDS and not isinstance(each, dict)
            else schema(each, key)
            for key, each in part.items()
        }

    if isinstance(outputs, list):
        return outputs
    return {name: schema(kind, name) for name, kind in outputs.items()}


def _as_the_model_left_it(run: History) -> None:
    for asked, reply in zip(run.all(RunWaiting), run.all(RunReplied), strict=False):
        if asked.masked:
            offered = zip(asked.question.options or (), asked.masked.options or (), strict=False)
            by_text = {shown.strip().casefold(): option for shown, option in offered}
            reply.text = by_text.get(reply.text.strip().casefold(), reply.text)
    for asked in run.all(RunWaiting):
        asked.question = asked.masked or asked.question
    for end in run.all(RunFinished):
        if end.payload and run.accepted and run.accepted.masked:
            end.payload = run.accepted.masked.payload
        if end.error and run.turns and (cell := run.turns[-1].cell) and cell.abstention:
            end.error.message = cell.abstention


def _hide_at_once(rewrite: Callable[[Change], Any], vault: Vault) -> Any:
    """`rewrite` runs twice: to collect the texts for one sandbox, and then to replace them."""
    hidden: dict[tuple[str, str], str] = {}

    def change(value: Any, label: str) -> Any:
        text = str(value)
        after = hidden.setdefault((text, label), text)
        if isinstance(value, str):
            return after
        return after if STAND_IN.fullmatch(after) or after == DROPPED else value

    rewrite(change)
    texts = vault.hide([text for text, _ in hidden], [label for _, label in hidden])
    hidden.update(zip(list(hidden), texts, strict=True))
    return rewrite(change)


def _plain(value: Any, label: str, change: Change) -> Any:
    if isinstance(value, dict):
        if value.keys() & SOURCES.keys():
            return value
        # An input's or output's own name is code's way to it, so it stays.
        return {(change(k, "") if label else k): _plain(v, k, change) for k, v in value.items()}
    if isinstance(value, list):
        return [_plain(item, label, change) for item in value]
    return change(value, label) if type(value) in (str, int, float) else value


@dataclass(frozen=True)
class MaskedAdvice:
    """A run's memory, with stand-ins for the values that it names."""

    advice: Advice
    vault: Vault
    tasks: list[str]
    """As the caller wrote them, since a definition's term may be a masked value."""

    def for_task(self, subject: Subject) -> Recalled:
        requests = [
            *(task for task in self.tasks if task not in subject.requests),
            *subject.requests,
        ]
        is_masked = not self.vault.is_empty
        recalled = self.advice.for_task(replace(subject, requests=requests, is_masked=is_masked))
        self._hide_in([*recalled.definitions, *recalled.feedback, *recalled.guidelines])
        return recalled

    def for_failure(self, failure: Failure, seen: Collection[str]) -> list[ShownGuideline]:
        guidelines = self.advice.for_failure(failure, seen)
        self._hide_in(guidelines)
        return guidelines

    def _hide_in(self, entries: Collection[Any]) -> None:
        def rewrite(change: Change) -> None:
            for entry in entries:
                for name in ("term", "synonyms", "text", "task", "comment", "script"):
                    if hasattr(entry, name):
                        setattr(entry, name, _plain(getattr(entry, name), "", change))

        _hide_at_once(rewrite, self.vault)


def notice(masks: Masks, record: MaskedInputs) -> str:
    """The first prompt's part on masking."""
    notes = [note for masked in masks.inputs.values() for note in masked.notes][:NOTES_SHOWN]
    notes = [each.message for each in record.warnings] + hide_in_messages(masks.vault, notes)

    def listed(action: str) -> str:
        names = [n for each in record.columns.values() for n, a in each.items() if a == action]
        names = list(map(repr, dict.fromkeys(names)))
        return ", ".join(names[:COLUMNS_LISTED] + ["…"] * (len(names) > COLUMNS_LISTED))

    shown = [" ".join(note.split())[:NOTE_CHARACTERS] for note in notes[:NOTES_SHOWN]]
    return render("masking", tokens=listed("token"), dropped=listed("drop"), notes=shown)
