"""Keeping a person's verdict on a run."""

from rlmd.contract.callers import Caller
from rlmd.contract.events import RunFinished, RunPrepared
from rlmd.contract.feedback import Feedback, NewFeedback, in_brief, run_label
from rlmd.contract.history import History
from rlmd.contract.plain_words import is_abstention
from rlmd.contract.same_tables import table_digests
from rlmd.errors import Conflict, Invalid, NotFound
from rlmd.redaction import Redactor
from rlmd.store.entries import Edit
from rlmd.store.records import Record, record_key
from rlmd.store.store import Store

SCRIPT_CHARACTERS = 6000


def give_feedback(store: Store, caller: Caller, record: Record, new: NewFeedback) -> Feedback:
    """Saying the same again, as a retry does, gives the feedback that was kept the first time."""
    if not record.finished:
        raise Conflict("Only a run that has ended can be judged.")
    history = store.logs.history(record)
    try:
        store.logs.load_earlier(history)
    except NotFound:
        raise Conflict("A run that this one follows has been deleted.") from None
    sources = [record.id, *history.queued.earlier]
    _require_fitting(new, history)
    feedback = _feedback_on(history, new, caller, Redactor(store.settings))
    kept = store.feedback(record.tenant)

    def decide(edit: Edit[Feedback]) -> Feedback:
        for run_id in sources:  # If one was deleted meanwhile, nothing of it may be stored.
            store.runs.get(run_id)
        said = {"created_by", *NewFeedback.model_fields}
        for latest in kept.labelled(run_label(record.id))[-1:]:
            if latest.model_dump(include=said) == feedback.model_dump(include=said):
                return latest
        return edit.save(feedback)

    return kept.edit(decide, *map(record_key, sources))


def _require_fitting(new: NewFeedback, history: History) -> None:
    [end] = history.all(RunFinished)
    if history.queued.parent_id or history.queued.recipe_of:
        raise Conflict("No person wrote this run's task. Judge the run that it came from.")
    if new.verdict == "right" and end.error and not is_abstention(end.error):
        raise Conflict("The run gave no answer, so it cannot be right.")
    if new.verdict == "right" and new.expected:
        raise Invalid("goes only with a `wrong` verdict", field="expected")
    if unknown := [name for name in new.expected or {} if name not in history.spec.outputs]:
        outputs = ", ".join(history.spec.outputs)
        raise Invalid(f"{unknown[0][:100]!r} is not among the outputs: {outputs}", field="expected")


def _feedback_on(history: History, new: NewFeedback, caller: Caller, redact: Redactor) -> Feedback:
    [end], prepared = history.all(RunFinished), history.last(RunPrepared)
    script = end.explanation.script if end.explanation else ""
    task = in_brief([redact(run.request) for run in history.chain])
    if prepared and prepared.masked:  # There, the task has stand-ins for the values that it names.
        task = redact(prepared.situation.partition(" Columns: ")[0])
    is_example = new.verdict == "right" and 0 < len(script) <= SCRIPT_CHARACTERS
    feedback = Feedback(
        run_id=history.summary.id,
        earlier_runs=history.queued.earlier,
        scope=history.spec.memory.scope,
        verdict=new.verdict,
        comment=(new.comment or "").strip() or None,
        expected=new.expected,
        created_by=caller.name,
        task=task,
        situation=redact(prepared.situation) if prepared else task,
        tables=table_digests(prepared.columns, prepared.sources, script) if prepared else [],
        script=redact(script) if is_example else None,
        masked=bool(prepared and prepared.masked),
    )
    feedback.note("created", f"A person judged the answer {new.verdict}.", feedback.run_id)
    if caller.role == "admin":
        feedback.approved, feedback.approved_by = True, caller.name
    return feedback
