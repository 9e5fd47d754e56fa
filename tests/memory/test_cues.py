import json
from types import SimpleNamespace

import pytest

from harness.model import Reply
from rlmd.contract.guidelines import Guideline, GuidelineEdit
from rlmd.redaction import Redactor
from rlmd.settings import MemorySettings, ModelSettings
from rlmd.store.counters import read_counts
from rlmd_worker.memory.cueing import CueWriter
from rlmd_worker.memory.finding import Memory
from rlmd_worker.models.catalog import local_models


@pytest.fixture
def write_cues(store, model):
    """Does several of a worker's rounds."""
    own = ModelSettings(model="openai/scripted", api_base=model.url, api_key="none", retries=0)
    store.settings.models["default"] = own
    redact = Redactor(store.settings)
    with local_models(store.settings.models, redact) as models:
        writer = CueWriter(store, SimpleNamespace(models=models, redact=redact))
        yield lambda: [writer.keep_up() for _ in range(4)]


@pytest.fixture
def add(store, request):
    def add_guidelines(count):
        new = [Guideline(text=f"Advice of {request.node.name}.") for _ in range(count)]
        return store.guidelines("a").edit(lambda edit: list(map(edit.save, new)))

    return add_guidelines


def test_cues_are_written_once_and_find_their_guideline(store, model, write_cues, add, request):
    marker, guidelines = request.node.name, store.guidelines("a")
    model.script(marker, f"```json\n{json.dumps({'1': ['Who never bought anything?']})}\n```")
    [first, *_] = add(5)
    write_cues()
    assert model.requests(marker) == []  # A run can be shown all five.
    add(1)
    write_cues()
    assert len(model.requests(marker)) == read_counts(store.redis, ["a"])["model_calls"] == 1
    store.settings.memory = MemorySettings(enabled=False)  # Words alone, with no embedder to load.
    found = Memory(store).relevant(guidelines, "default", "who never bought anything", 0.25)
    assert list(found) == [first.id]

    reworded = guidelines.get(first.id)
    reworded.apply(GuidelineEdit(text=f"Other advice of {marker}."))
    assert guidelines.edit(lambda edit: edit.save(reworded)).cues is None
    write_cues()
    assert "1. Other advice" in model.requests(marker)[1].last


@pytest.mark.parametrize("reply", ["No JSON.", Reply(status=400, error="Refused.")])
def test_a_failure_is_not_paid_for_again_at_once(model, write_cues, add, request, reply):
    model.script(request.node.name, reply)
    add(6)
    write_cues()
    assert len(model.requests(request.node.name)) == 1


def test_calls_keep_to_the_daily_limit_and_to_a_model_that_was_chosen(
    store, model, write_cues, add, request
):
    model.script(request.node.name, "{}")
    add(30)
    store.settings.models["another"] = store.settings.models["default"]
    write_cues()
    assert model.requests(request.node.name) == []
    store.settings.memory = MemorySettings(model="default", cue_calls_a_day=2)
    write_cues()
    assert len(model.requests(request.node.name)) == 2
