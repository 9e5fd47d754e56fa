"""What a run gets from its tenant. The service and `rlmd run` each fill this in their own way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rlmd.contract.results import FileFacts
from rlmd.contract.skills import Skill
from rlmd_worker.ports import Advice
from rlmd_worker.sources.files import Origin


@dataclass(frozen=True)
class Tenancy:
    origin: Origin
    store_artifact: Callable[[FileFacts, Path], None]
    load_artifact: Callable[[FileFacts, Path], None]
    skills: Mapping[str, Skill]
    advice: Advice | None = None
