"""What the runs in one process share: the fork server, the models and scratch space."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from rlmd.redaction import Redactor
from rlmd.settings import Settings
from rlmd.shares import FairShare
from rlmd_worker.models.catalog import ModelCatalog, local_models
from rlmd_worker.models.concurrency import provider_limits
from rlmd_worker.models.pooled import CallServer, pooled_models
from rlmd_worker.processes.pool import SandboxPool
from rlmd_worker.processes.queries import Queries
from rlmd_worker.processes.scratch import Scratch
from rlmd_worker.workspace.previews import Previews


@dataclass(frozen=True)
class Runtime:
    """The long-lived parts that every run of a process uses."""

    settings: Settings
    pool: SandboxPool
    models: ModelCatalog
    scratch: Path
    queries: Queries
    redact: Redactor
    provider_limits: Mapping[str, FairShare] = field(default_factory=dict)
    previews: Previews = field(default_factory=Previews)

    @cached_property
    def slots(self) -> FairShare:
        """One for each run, and one for each child that works beside a sibling."""
        return FairShare(self.settings.slots, len(self.settings.tenants))


@contextmanager
def open_runtime(
    settings: Settings, parent: Path, call_server: CallServer | None = None
) -> Iterator[Runtime]:
    """Without a `call_server`, models are called from this process."""
    with ExitStack() as stack:
        scratch = stack.enter_context(closing(Scratch(parent))).folder
        pool = SandboxPool(parent, settings.sandbox_libraries)
        stack.callback(pool.close)
        with ThreadPoolExecutor(1) as helper:
            # Each takes seconds, so litellm loads while the fork server does.
            if call_server:
                loading = helper.submit(pooled_models, call_server)
            else:
                loading = helper.submit(local_models, settings.models, Redactor(settings))
            pool.start()
            models = stack.enter_context(loading.result())
        queries = stack.enter_context(closing(Queries(settings, scratch)))
        limits = provider_limits(settings)
        yield Runtime(settings, pool, models, scratch, queries, Redactor(settings), limits)
