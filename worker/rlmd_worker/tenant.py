"""What a run gets from its tenant. The service and `rlmd run` each fill this in their own way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from rlmd.admission.extensions import Extensions
from rlmd.contract.events import RunQueued
from rlmd.contract.masks import NamedValue
from rlmd.contract.results import FileFacts
from rlmd_worker.engine.ports import Advice, Log
from rlmd_worker.masking.inputs import Masks
from rlmd_worker.sources.files import Origin

FindNamed = Callable[[str, dict[str, Any], dict[str, Any]], list[NamedValue]]
"""Takes a handle's place in its batch's request, the handle, and the batch's shared inputs."""


class BatchOfRun(Protocol):
    """What the runs of one batch must know of each other."""

    def claim_path(self, path: str) -> str:
        """The id of the first of them that came to publish there."""

    def named_values(self, find: FindNamed) -> list[NamedValue]:
        """Those of all its items. `find` gets each masked handle that no run has yet read."""


@dataclass(frozen=True)
class TenantContext:
    """A run's way to its tenant's storage, tools and memory."""

    name: str
    origin: Origin
    extensions: Extensions
    store_file: Callable[[FileFacts, Path], None]
    """Keeps a file by its hash, for this run and the runs above and below it."""
    load_file: Callable[[FileFacts, Path], None]
    open_child: Callable[[RunQueued], "tuple[Log, TenantContext]"]
    """Creates a child run or takes it over, unless it has ended."""
    mask_key: Callable[[], str]
    advice: Advice | None = None
    masks: Masks | None = None
    """Those of the run above, for a child that gets and gives only stand-ins."""
    named_values: Sequence[NamedValue] = ()
    """Those of the run above, for a child that masks for itself."""
    batch: BatchOfRun | None = None
