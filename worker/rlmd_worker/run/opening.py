"""Opening a run's inputs on this worker, and under a mask opening them twice."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlmd.contract.events import RunPrepared
from rlmd.contract.handles import find_handles
from rlmd.contract.history import History
from rlmd.contract.masks import Mask, NamedValue
from rlmd.contract.sources import TableSource
from rlmd.contract.spec import RunSpec
from rlmd.errors import RunFailure
from rlmd_worker.calls.host import Host
from rlmd_worker.engine.ports import Stop
from rlmd_worker.masking.inputs import Masks, any_is_masked
from rlmd_worker.masking.prompting import find_named, hide_in_runs, values_named_in
from rlmd_worker.processes.scratch import remove_tree
from rlmd_worker.runtime import Runtime
from rlmd_worker.sources.connections import SourceContext
from rlmd_worker.sources.files import InputFiles
from rlmd_worker.sources.inputs import Inputs
from rlmd_worker.sources.pins import Pin, Pins
from rlmd_worker.tenant import TenantContext
from rlmd_worker.workspace.sandboxes import INPUTS, Sandboxes

ORIGINALS = "originals"


@dataclass(frozen=True)
class InputOpener:
    """Fetches one run's files into `scratch`, opens its connections, and masks both."""

    runtime: Runtime
    tenant: TenantContext
    history: History
    host: Host
    pins: Pins
    stop: Stop
    scratch: Path
    publishes: bool

    def mask(self, recorded: History | None) -> Masks | None:
        """Also hides their values in the logs. None without a mask, or under a parent's."""
        history, tenant = self.history, self.tenant
        if tenant.masks:
            return None
        runs = [*history.chain, *(recorded.chain if recorded else ())]
        named = [*tenant.named_values, *values_named_in(runs)]
        if tenant.batch and not any(run.last(RunPrepared) for run in runs):
            named += tenant.batch.named_values(self._named_by_an_item)
        if not (named or any_is_masked(history.spec.inputs, self._tenants_mask)):
            return None
        # The values that are learnt must be those of the versions that the recorded run saw.
        for source in recorded.sources if recorded else ():
            if isinstance(source, TableSource):
                self.pins.of(source.reference, Pin(source.version, source.table_id))
        masks = self._survey(history.queued.spec)
        masks.vault.learn_named(named)
        masks.require_nothing_shown()
        hide_in_runs(runs, masks.vault)
        return masks

    def open(self, own_masks: Masks | None) -> Sandboxes:
        """As cells get them. A parent's files are masked already, but its connections are not."""
        spec = self.history.spec
        sandboxes = self._open(self.scratch, spec, own_masks)
        if masks := own_masks or self.tenant.masks:
            masks.connect(sandboxes.inputs, find_handles(spec.inputs))
        return sandboxes

    @property
    def _tenants_mask(self) -> Mask:
        return self.runtime.settings.tenants[self.tenant.name].mask

    def _survey(self, spec: RunSpec) -> Masks:
        originals = self._open(self.scratch / ORIGINALS, spec, None)
        return Masks(originals, self._tenants_mask, self.tenant.mask_key())

    def _named_by_an_item(
        self, field: str, handle: dict[str, Any], shared: dict[str, Any]
    ) -> list[NamedValue]:
        spec = self.history.spec
        self.stop.expire_in(float("inf"))  # This is the batch's work, and not this run's.
        try:
            masks = self._survey(spec.model_copy(update={"inputs": {field: handle}}))
            if not (fault := masks.fault_of(field)):
                return find_named(spec, shared, masks.vault)
        except RunFailure as failure:
            if failure.code not in ("cannot_mask", "input_unavailable"):
                raise
            fault = str(failure).removeprefix(f"inputs.{field}: ")
        finally:
            remove_tree(self.scratch / ORIGINALS)
            self.stop.expire_in(spec.limits.run_timeout_s)
        message = "The batch's task may name a masked value of any item, so all must be read first."
        raise RunFailure("cannot_mask", f"{message} {field}: {fault}")

    def _open(self, scratch: Path, spec: RunSpec, masks: Masks | None) -> Sandboxes:
        runtime, origin, folder = self.runtime, self.tenant.origin, scratch / INPUTS

        def context(where: str, number: int) -> SourceContext:
            (folder / str(number)).mkdir()
            return SourceContext(
                input=where,
                settings=runtime.settings,
                storage=origin.storage,
                history=self.history,
                publishes=self.publishes,
                folder=folder / str(number),
                private=Path(tempfile.mkdtemp(dir=scratch)),
                stop=self.stop,
                on_rewind=self.host.on_rewind.append,
                queries=runtime.queries,
                pins=self.pins,
                store_file=self.tenant.store_file,
                load_file=self.tenant.load_file,
            )

        folder.mkdir(parents=True)
        if masks:
            files = masks.files_in(folder)
        else:
            files = InputFiles(spec.inputs, origin, folder, self.stop)
        inputs, disk_mb = Inputs(spec.inputs, files, context), runtime.settings.sandbox_disk_mb
        return Sandboxes(runtime.pool, spec, inputs, self.host, scratch, disk_mb, self.stop)
