import pytest

from harness.model import ScriptedModel
from rlmd.settings import ModelSettings
from rlmd_worker.models import adapter
from rlmd_worker.models.catalog import local_models


@pytest.fixture
def provider():
    with ScriptedModel(lambda request: "Twelve chars") as server:
        yield server


@pytest.fixture
def waits(monkeypatch):
    """Records each wait before a retry, and skips it."""
    recorded, wait_s = [], adapter._wait_s
    monkeypatch.setattr(adapter, "_wait_s", lambda state: recorded.append(wait_s(state)) or 0)
    return recorded


@pytest.fixture
def catalog_of(provider):
    """Builds a catalog whose aliases all point at `provider`, with the key `sk-secret`."""

    def build(**aliases):
        shared = {"model": "openai/gpt-4o", "api_base": provider.url, "api_key": "sk-secret"}
        models = {alias: ModelSettings(**shared | own) for alias, own in aliases.items()}
        return local_models(models, lambda text: text.replace("sk-secret", "[redacted]"))

    return build


@pytest.fixture
def model_of(catalog_of):
    return lambda model="openai/gpt-4o", **own: catalog_of(main={"model": model, **own}).get("main")
