"""The models that a process can call, by alias."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

from rlmd.errors import RunFailure, RunReleased
from rlmd.settings import ModelSettings
from rlmd_worker.engine.ports import Model, Stop

ModelKey = tuple[str, str | None]
"""An alias, and a reasoning effort."""


@dataclass(frozen=True)
class ModelCatalog:
    """Models whose calls all end when the catalog is closed."""

    models: Mapping[ModelKey, Model]
    closed: Stop

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get(self, alias: str, effort: str | None = None) -> Model:
        if (alias, effort) not in self.models:
            known = ", ".join(sorted({name for name, _ in self.models})) or "none"
            raise RunFailure(
                "unknown_model", f"This worker has no model '{alias}'. It has: {known}."
            )
        return self.models[alias, effort]

    def close(self) -> None:
        """Ends the calls in flight, and any later ones, with RunReleased."""
        self.closed.set(RunReleased("The worker is stopping."))


def local_models(models: Mapping[str, ModelSettings], redact: Callable[[str], str]) -> ModelCatalog:
    """Called from this process. Their errors pass through `redact` to lose their secrets."""
    closed = Stop()
    if not models:  # litellm takes seconds to import, and a replay has no models.
        return ModelCatalog({}, closed)
    from rlmd_worker.models.adapter import litellm_models, prepare_shared_loop

    catalog = ModelCatalog(litellm_models(models, redact, closed), closed)
    prepare_shared_loop()
    return catalog
