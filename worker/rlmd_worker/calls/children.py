"""Child runs. Each runs inside a host call of its parent, so it needs no slot or lease."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import Field

from rlmd.admission.refusals import check_choices
from rlmd.contract.documents import Document, validate
from rlmd.contract.events import ChildFinished, ChildStarted, RunFinished, RunQueued
from rlmd.contract.explanation import Explanation, Remarks
from rlmd.contract.handles import FileHandle, Handle, find_handles, map_handles, source_of
from rlmd.contract.outputs import Schema, output_schemas
from rlmd.contract.schema_values import map_scalars
from rlmd.contract.spec import RunSpec
from rlmd.errors import HostError
from rlmd_worker.calls.registry import CallContext
from rlmd_worker.engine.host_functions import HostCall, HostFunction, HostResult
from rlmd_worker.engine.ports import Stop
from rlmd_worker.masking.inputs import any_is_masked
from rlmd_worker.masking.prompting import values_named_in
from rlmd_worker.sources.files import HANDED_DOWN

SPAWN = "spawn_subagent"
SECOND_OPINION = "second_opinion"
MAX_CHILDREN = 50
CHILDREN_AT_ONCE = 8
UNPUBLISHED = "This run only checks the answer, so publish nothing."
ID_PREFIX = 18
"""The characters that a child's id shares with its parent's."""


class _Request(Document):
    task: str
    inputs: dict[str, Any] = {}
    outputs: Any = None
    model: str | None = None
    max_tokens: int | None = Field(None, gt=0)


def functions(context: CallContext) -> dict[str, HostFunction]:
    children, known = Children(context), context.tenant.extensions.agents
    agents = [name for name in context.log.history.spec.tools if name in known]
    restore = context.folder.restore
    return {
        agent or SPAWN: HostFunction(partial(children.spawn, agent), restore, kind="child")
        for agent in (None, *agents)
    } | {SECOND_OPINION: HostFunction(children.second_opinion, kind="child", for_checks=True)}


class Children:
    """Starts one run's children, and brings back their answers and files."""

    def __init__(self, context: CallContext) -> None:
        self._context, self._log = context, context.log
        self._room = threading.Semaphore(CHILDREN_AT_ONCE)
        self._parents_slot = threading.Lock()
        self._counting = threading.Lock()

    def spawn(self, agent: str | None, call: HostCall) -> HostResult:
        if self._log.history.queued.depth >= self._context.runtime.settings.max_depth:
            raise HostError("Child runs cannot be nested any deeper; do this yourself.")
        spec = self._spec(agent, validate(_Request, call.arguments))
        run_id, end = self._run(spec, call, is_check=False)
        if end.error:
            how = "found no answer in its data" if end.error.code == "unanswerable" else "failed"
            raise HostError(f"The child run {how}: {end.error.message}")
        folder = f"child-{run_id[ID_PREFIX:][:6]}"
        names = {file.name: f"{folder}/{file.name}" for file in end.artifacts}
        files = [file.model_copy(update={"name": names[file.name]}) for file in end.artifacts]
        for file in files:
            self._context.folder.put(file)
        payload = _renamed(end.payload or {}, spec, names)
        return HostResult(payload, files=files, remarks=_remarks(run_id, end))

    def second_opinion(self, call: HostCall) -> HostResult:
        """The parent's own task, solved by a child that sees nothing of the parent's work."""
        parent, task = self._log.history.queued.spec, self._log.history.whole_task

        def readable(where: str, handle: Handle) -> dict[str, Any] | None:
            fields = handle.model_dump(by_alias=True, exclude_unset=True)
            return None if source_of(handle).publishes else fields

        inputs = map_handles(parent.inputs, readable)
        changes = {
            "task": task if inputs == parent.inputs else f"{task}\n\n{UNPUBLISHED}",
            "inputs": inputs,
            "model": parent.checks.second_model or parent.model,
            "checks": parent.checks.model_copy(update={"second_opinion": False}),
            "memory": parent.memory.model_copy(update={"write": False}),
            "limits": parent.limits.model_copy(update={"max_tokens": None, "max_cost_usd": None}),
            "metadata": {},
            "may_ask": False,
            **dict.fromkeys(("agent", "recipe", "webhook", "follows")),
        }
        _, end = self._run(parent.model_copy(update=changes), call, is_check=True)
        explanation = end.explanation or Explanation()
        return HostResult(
            {
                "payload": end.payload,
                "error": end.error and end.error.message,
                "script": explanation.script,
                "assumptions": [each.text for each in explanation.assumptions],
            }
        )

    def _run(self, spec: RunSpec, call: HostCall, is_check: bool) -> tuple[str, RunFinished]:
        parent, run_id = self._log.history.queued, self._announce(call)
        queued = RunQueued(
            run_id=run_id,
            spec=spec,
            parent_id=parent.run_id,
            depth=parent.depth + 1,
            created_by=parent.created_by,
        )
        log, tenant = self._context.tenant.open_child(queued)
        if not log.history.last(RunFinished):
            files, masks = self._context.sandboxes.inputs.files, self._context.masks
            if is_check and files.originals:  # Its validators need them, so it masks for itself.
                files, masks = files.originals, None
                tenant = replace(tenant, named_values=values_named_in([self._log.history]))
            tenant = replace(tenant, origin=replace(tenant.origin, parents=files), masks=masks)
            with call.stop.holding(self._room), self._slot(call.stop):
                self._context.drive_child(log, tenant, call.stop)
        [end] = log.history.all(RunFinished)
        if run_id not in [event.run_id for event in self._log.history.all(ChildFinished)]:
            self._log.append(ChildFinished(run_id=run_id, status=end.status, usage=end.usage))
        if end.error:
            self._context.budget.require_no_cap_reached()
        return run_id, end

    @contextmanager
    def _slot(self, stop: Stop) -> Iterator[None]:
        """One child can always work in its parent's slot, so a full worker cannot deadlock."""
        runtime, tenant = self._context.runtime, self._context.tenant.name
        most = runtime.settings.tenants[tenant].max_running
        give_back: Callable[[], None] = self._parents_slot.release
        while not self._parents_slot.acquire(blocking=False):
            if runtime.slots.take_if_free(tenant, most):
                give_back = partial(runtime.slots.give_back, tenant)
                break
            if self._parents_slot.acquire(timeout=Stop.POLL_S):
                break
            stop.check()
        try:
            yield
        finally:
            give_back()

    def _announce(self, call: HostCall) -> str:
        """The child's id. It is the same on every worker, so a resumed parent resumes its child."""
        parent_id = self._log.history.queued.run_id
        with self._counting:
            started = {event.run_id: event.turn for event in self._log.history.all(ChildStarted)}
            run_id = _child_id(parent_id, call.key)
            if started.get(run_id) not in (None, call.turn):  # An earlier turn left it unfinished.
                run_id = _child_id(parent_id, f"{call.key}-{call.turn}")
            if run_id not in started:
                if len(started) >= MAX_CHILDREN:
                    raise HostError(f"A run may start {MAX_CHILDREN} children; do this yourself.")
                self._log.append(ChildStarted(run_id=run_id, turn=call.turn))
        return run_id

    def _spec(self, agent: str | None, request: _Request) -> RunSpec:
        parent, extensions = self._log.history.spec, self._context.tenant.extensions
        fields: dict[str, Any] = {
            "task": request.task,
            "agent": agent,
            "memory": dict(parent.memory),
        }
        if parent.limits.max_tokens or parent.limits.max_cost_usd:
            fields["memory"]["write"] = False  # Mining the child would spend outside these caps.
        fields["inputs"] = map_handles(request.inputs, self._hand_down)
        fields |= request.model_dump(include={"outputs", "model"}, exclude_none=True)
        fields["limits"] = {"max_tokens": request.max_tokens} if request.max_tokens else {}
        # The model may spend only on models that the caller chose.
        if request.model not in (None, parent.model, parent.sub_model):
            raise HostError(f"model must be {parent.model!r} or {parent.sub_model!r}.")
        inherited = {
            "model": parent.sub_model or parent.model,
            "sub_model": parent.sub_model,
            "tools": [] if agent else parent.tools,
            "limits": parent.limits.model_dump(exclude={"max_tokens", "max_cost_usd"}),
        }
        spec = extensions.complete(validate(RunSpec, fields), inherited)
        settings = self._context.runtime.settings
        check_choices(spec, settings, extensions)
        added = {name: v for name, v in spec.inputs.items() if v != fields["inputs"].get(name)}
        tenants = settings.tenants[self._context.tenant.name].mask
        if find_handles(added) and any_is_masked(added, tenants):
            raise HostError(f"{agent} has inputs of its own, which cannot be masked for a child.")
        return spec

    def _hand_down(self, where: str, handle: Handle) -> dict[str, Any]:
        """A child gets only what its parent was given or has made."""
        own = find_handles(self._log.history.spec.inputs)
        if isinstance(handle, FileHandle):
            for name, file in self._context.sandboxes.inputs.by_input.items():
                path = self._context.folder.path / file.place
                if file.place == handle.reference and path.is_symlink():
                    return own[name].model_dump(by_alias=True)
            if handed := self._from_a_folder(handle.reference, own):
                return handed
            kept = self._context.folder.keep(handle.reference)
            return {"$file": f"{HANDED_DOWN}{kept.sha256}/{kept.name}"}
        if source_of(handle).publishes or handle.reference not in own:
            raise HostError(f"{where} cannot be given to a child run.")
        return own[handle.reference].model_dump(by_alias=True, exclude_unset=True)

    def _from_a_folder(self, reference: str, own: dict[str, Handle]) -> dict[str, Any] | None:
        """The handle for an input folder, or for a file or subfolder of one."""
        working = self._context.folder.path
        path = Path(os.path.normpath(working / reference))
        for where, folder in self._context.sandboxes.inputs.folders.items():
            if (name := folder.name_of(path, working)) is None:
                continue
            if file := folder.files.get(name):
                self._context.tenant.store_file(file, folder.snapshot / name)
                return {"$file": f"{HANDED_DOWN}{file.sha256}/{name}"}
            if not (folder.snapshot / name).is_dir():
                raise HostError(f"{where} holds no {name[:200]!r}.")
            under = "/".join(PurePosixPath(*folder.under, name).parts)
            return {"$folder": own[where].reference, "under": under}
        return None


def _remarks(run_id: str, end: RunFinished) -> Remarks | None:
    """What a child assumed or was warned of bears on its parent's answer too."""
    assumed = end.explanation.assumptions if end.explanation else []
    marked = [each.model_copy(update={"child_id": each.child_id or run_id}) for each in assumed]
    return (
        Remarks(assumptions=marked[:100], warnings=end.warnings) if marked or end.warnings else None
    )


def _child_id(parent_id: str, key: str) -> str:
    digest = hashlib.sha256(f"{parent_id}{key}".encode()).hexdigest()
    return f"{parent_id[:ID_PREFIX]}{digest[:18]}"


def _renamed(payload: dict[str, Any], spec: RunSpec, names: dict[str, str]) -> dict[str, Any]:
    """A child's files arrive in a folder of their own, so its `file` outputs name them there."""

    def rename(value: Any, schemas: list[Schema]) -> Any:
        is_file = any(schema.get("format") == "file" for schema in schemas)
        return names.get(value, value) if is_file else value

    schemas = output_schemas(spec.outputs)
    return {name: map_scalars(value, schemas[name], rename) for name, value in payload.items()}
