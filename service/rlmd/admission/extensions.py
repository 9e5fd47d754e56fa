"""What a tenant's runs may pick from: skills, tools and agents."""

import keyword
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from rlmd.admission.skills import installed_skills
from rlmd.admission.tools import installed_tools
from rlmd.contract.agents import Agent, laid_over, parse_agent
from rlmd.contract.documents import require_known, validate
from rlmd.contract.handles import BOUND_NAMES
from rlmd.contract.skills import Skill
from rlmd.contract.spec import RunSpec
from rlmd.contract.tools import Tool
from rlmd.errors import Invalid, SetupError
from rlmd.settings import Settings, TenantSettings

DECOMPOSE = "decompose"


@dataclass(frozen=True)
class Extensions:
    """The skills, tools and agents that a run may name."""

    skills: Mapping[str, Skill]
    tools: Mapping[str, Tool]
    agents: Mapping[str, Agent]

    @staticmethod
    def installed(settings: Settings) -> "Extensions":
        tools, agents = installed_tools(settings), {}
        for folder in settings.agent_dirs:
            if not folder.is_dir():
                raise SetupError(f"Fix agent_dirs: {folder} is not a folder.")
            for path in sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")]):
                agent = _read_agent(path, taken=BOUND_NAMES | tools.keys())
                agents[agent.name] = agent
        return Extensions(installed_skills(settings), tools, agents)

    def for_tenant(self, tenant: TenantSettings, own_skills: Mapping[str, Skill]) -> "Extensions":
        def allowed(things: Mapping[str, Any]) -> dict[str, Any]:
            return {k: v for k, v in things.items() if tenant.tools is None or k in tenant.tools}

        skills = {**self.skills, **own_skills}
        return replace(self, skills=skills, tools=allowed(self.tools), agents=allowed(self.agents))

    def complete(self, spec: RunSpec, defaults: dict[str, Any] | None = None) -> RunSpec:
        """The spec, laid over its agent and then over `defaults`."""
        if spec.agent is None and defaults is None:
            return spec
        fields = spec.model_dump(exclude_unset=True)
        if spec.agent is not None:
            require_known("agent", [spec.agent], self.agents)
            fields = laid_over(fields, self.agents[spec.agent].spec)
        if not fields.get("task"):
            raise Invalid("is required, as the agent has none", field="task")
        return validate(RunSpec, laid_over(fields, defaults or {}))


def _read_agent(path: Path, taken: frozenset[str]) -> Agent:
    try:
        agent = parse_agent(path.stem, dict(yaml.safe_load(path.read_bytes())))
    except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
        raise SetupError(f"Fix the agent {path}: {' '.join(str(error).split())}") from None
    if not agent.name.isidentifier() or keyword.iskeyword(agent.name) or agent.name in taken:
        raise SetupError(f"Fix the agent {path}: its name must be an identifier that is not taken.")
    return agent
