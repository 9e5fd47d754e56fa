"""The names in a spec's `tools`, which are tools, agents or `decompose`, for model and sandbox."""

from typing import Any

from rlmd.contract.spec import RunSpec
from rlmd.contract.tools import Tool
from rlmd.errors import Invalid
from rlmd.settings import Settings
from rlmd.store.offer import DECOMPOSE, Offer
from rlmd_worker.tools import describe_tool, tool_binding


def tools_of(spec: RunSpec, offer: Offer) -> list[Tool]:
    if gone := set(spec.tools) - {*offer.tools, *offer.agents, DECOMPOSE}:
        raise Invalid(f"{min(gone)!r} is not available on this worker", field="tools")
    return [offer.tools[name] for name in spec.tools if name in offer.tools]


def describe_tools(spec: RunSpec, offer: Offer) -> list[str]:
    lines = list(map(describe_tool, tools_of(spec, offer)))
    for agent in (offer.agents[name] for name in spec.tools if name in offer.agents):
        outputs = list(agent.spec.get("outputs", ["answer"]))
        lines.append(
            f"{agent.name}(task, inputs, model=None, max_tokens=None): {agent.description} "
            f"A child run; returns a dict of {outputs}."
        )
    if DECOMPOSE in spec.tools:
        lines.append("decompose(question, max_parts=4): a list of questions to answer one by one.")
    return lines


def tool_bindings(spec: RunSpec, offer: Offer, settings: Settings) -> dict[str, dict[str, Any]]:
    bindings = {tool.name: tool_binding(tool, settings) for tool in tools_of(spec, offer)}
    return {
        name: {"tool": bindings[name]} if name in bindings else {"agent": name in offer.agents}
        for name in spec.tools
    }
