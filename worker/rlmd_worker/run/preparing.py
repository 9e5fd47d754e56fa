"""Everything that is settled before a run's first turn."""

import secrets
from collections.abc import Iterable
from typing import Any

from rlmd.contract.events import RunPrepared
from rlmd.contract.explanation import RunWarning
from rlmd.contract.feedback import in_brief
from rlmd.contract.handles import SOURCES
from rlmd.contract.history import History
from rlmd.contract.same_tables import table_digests
from rlmd.contract.skills import choose_skills
from rlmd.contract.sources import Source
from rlmd_formats.personal import hide_in_json
from rlmd_worker.calls.toolbox import describe_tools
from rlmd_worker.checks.check import CheckContext
from rlmd_worker.checks.suite import CheckSuite
from rlmd_worker.engine.ports import Recalled, Subject
from rlmd_worker.engine.prompts import system_prompt, task_prompt
from rlmd_worker.masking.prompting import find_named, hide_in_outputs, notice
from rlmd_worker.run.describing import DescribedInputs
from rlmd_worker.run.following import (
    continuing,
    earlier_holders,
    prepared_before,
    shown_before,
    with_added_inputs_only,
)
from rlmd_worker.runtime import Runtime
from rlmd_worker.tenant import TenantContext


def prepare(
    context: CheckContext, runtime: Runtime, tenant: TenantContext, usages: Iterable[str]
) -> RunPrepared:
    """`usages` are the prompt's lines on host calls that are not tools."""
    history, spec = context.history, context.history.spec
    new = with_added_inputs_only(context.sandboxes, history)
    told = DescribedInputs(runtime.previews, new, tenant.name)
    described, holders = told.by_input, earlier_holders(context.sandboxes, history) | told.holders
    chosen = choose_skills(spec, holders, tenant.extensions.skills)
    skills = [skill.for_inputs(holders, spec.inputs) for skill in chosen]
    verifiers = {skill.name: skill.verifier for skill in skills if skill.verifier}
    columns = {where: each.columns for where, each in described.items() if each.columns}
    columns = prepared_before(history).columns | columns
    # Indented, so that no line of a file can pass for a heading of the prompt.
    handles = {where: "\n  ".join(each.text.splitlines()) for where, each in described.items()}
    may_delegate = history.queued.depth < runtime.settings.max_depth
    copied = [each for each in context.sandboxes.inputs.files.sources if each.input in described]
    sources = [*copied, *(s for each in described.values() for s in each.sources)]
    subject = _subject(history, columns, [*prepared_before(history).sources, *sources])
    recalled = tenant.advice.for_task(subject) if tenant.advice else Recalled()
    shown = {"inputs": hide_in_json(new.spec.inputs, keep=SOURCES)}
    if context.own_masks:
        shown["outputs"] = hide_in_outputs(spec.outputs, context.own_masks.vault)
    prepared = RunPrepared(
        # uuid4 follows the seed, so two runs must not share one. 53 bits survive any JSON reader.
        seed=secrets.randbits(53),
        sources=sources,
        columns=columns,
        situation=subject.situation,
        definitions=recalled.definitions,
        feedback=recalled.feedback,
        left_out=recalled.left_out,
        guidelines=recalled.guidelines,
        skills=[skill.name for skill in skills],
        verifiers=verifiers,
        previews={where: each.text.partition("\n")[2] for where, each in described.items()},
        warnings={
            where: [RunWarning(code=code, message=message) for code, message in warnings]
            for where, warnings in told.warnings.items()
            if warnings
        },
        copies={where: sets for where, sets in told.copies.items() if sets},
        system=system_prompt(runtime.pool.libraries, skills, may_delegate),
        prompt=task_prompt(
            spec.model_copy(update=shown),
            handles,
            [*describe_tools(spec, tenant.extensions), *usages],
            CheckSuite(context, verifiers).announced,
            recalled,
        ),
    )
    if context.masks and (masked := context.masks.record()):
        if context.own_masks:
            vault, prepared.masked = context.masks.vault, masked
            named = [*vault.named, *find_named(history.queued.spec, {}, vault)]
            masked.named = list(dict.fromkeys(named))
        before = prepared_before(history).masked
        if not before or before.digests != masked.digests:
            prepared.prompt += f"\n\n{notice(context.masks, masked)}"
    if not history.earlier:
        return prepared
    plain_system = system_prompt(runtime.pool.libraries, [], may_delegate)
    return continuing(history, prepared, skills, plain_system)


def _subject(
    history: History, columns: dict[str, dict[str, str]], sources: list[Source]
) -> Subject:
    """What the run is about. Tasks on the same source share its traps, so its columns count."""
    names = dict.fromkeys(name for table in columns.values() for name in table)
    requests = [run.request for run in history.chain]
    situation = in_brief(requests) + (f" Columns: {', '.join(names)[:200]}" if names else "")
    tables = table_digests(columns, sources)
    headings = [*names, *history.spec.outputs, *_keys_of_records(history.spec.inputs)]
    return Subject(requests, situation, headings, tables, history.spec.tools, shown_before(history))


def _keys_of_records(inputs: dict[str, Any]) -> list[str]:
    """The columns of the tables that are given as lists of objects."""
    rows = (row for value in inputs.values() if isinstance(value, list) for row in value)
    keys = dict.fromkeys(key for row in rows if isinstance(row, dict) for key in row)
    return [key for key in keys if key not in SOURCES]
