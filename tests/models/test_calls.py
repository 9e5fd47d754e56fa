import gc
import json
import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import litellm
import pytest

from harness.model import Reply
from harness.service import wait_for
from rlmd.contract.usage import CallUsage, Price
from rlmd.errors import RunFailure
from rlmd_worker.engine.ports import Completion, Message, Stop

CLAUDE = "anthropic/claude-sonnet-4-5"
PROMPT = [Message("user", "word" * 100)]
CHAT = [
    Message("system", "Rules."),
    Message("user", "Task."),
    Message("assistant", "Code."),
    Message("user", "Output."),
]


def ask(model, messages=PROMPT, max_tokens=1000):
    return model.complete(messages, max_tokens, Stop())


def test_a_reply_comes_with_its_usage_and_cost(provider, model_of):
    provider.script("", Reply("Twelve chars", cached_tokens=40))
    cost = 60 * 2.5e-6 + 40 * 1.25e-6 + 3 * 1e-5
    usage = CallUsage(prompt_tokens=100, completion_tokens=3, cached_tokens=40)
    usage.cost_usd = pytest.approx(cost)
    assert ask(model_of()) == Completion("Twelve chars", "stop", usage)
    assert provider.requests()[0].headers["authorization"] == "Bearer sk-secret"


def test_anthropic_cache_hits_are_part_of_the_prompt(provider, model_of):
    provider.script("", Reply("Twelve chars", finish_reason="length", cached_tokens=40))
    reply = ask(model_of(CLAUDE))
    assert (reply.usage.prompt_tokens, reply.usage.cached_tokens) == (100, 40)
    assert reply.usage.cost_usd == pytest.approx(60 * 3e-6 + 40 * 3e-7 + 3 * 1.5e-5)
    assert reply.finish_reason == "length"


@pytest.mark.parametrize("name", ["openai/gpt-4o", CLAUDE])
@pytest.mark.parametrize("content", [None, ""])
def test_an_empty_reply_is_still_counted(provider, model_of, name, content):
    provider.script("", Reply(content))
    reply = ask(model_of(name))
    assert (reply.content, reply.usage.prompt_tokens) == ("", 100)
    assert reply.usage.cost_usd > 0


def test_a_reply_without_usage_is_not_free(provider, model_of):
    choice = {"message": {"role": "assistant", "content": "word" * 30}}
    provider.script("", Reply(body=json.dumps({"choices": [choice]})))
    usage = ask(model_of()).usage
    assert usage.prompt_tokens > 100
    assert usage.completion_tokens > 30
    assert usage.cost_usd > 100 * 2.5e-6 + 30 * 1e-5


def test_text_that_providers_or_logs_would_refuse_is_mended(provider, model_of):
    provider.script("", "half \ud83d whole \U0001f600")
    reply = ask(model_of(), [Message("assistant", ""), Message("user", "name \udce9")])
    assert reply.content == "half \ufffd whole \U0001f600"
    assert provider.requests()[0].text == "(empty)\nname \ufffd"


@pytest.mark.parametrize("name", ["openai/mine", "anthropic/claude-unheard-of-9"])
def test_an_unknown_price_is_none(model_of, name):
    model = model_of(name)
    assert model.ceiling_price is None
    assert ask(model).usage.cost_usd is None


def test_configured_prices_stay_with_their_alias(catalog_of):
    dear = {"input_cost_per_token": 1.0, "output_cost_per_token": 2.0}
    free = {"input_cost_per_token": 0.0, "output_cost_per_token": 0.0}
    mine = {"model": "openai/mine"}
    catalog = catalog_of(dear=dear, free=free, listed={}, priced=mine | dear, unpriced=mine)
    aliases = ["dear", "free", "listed", "priced", "unpriced"]
    costs = [ask(catalog.get(alias)).usage.cost_usd for alias in aliases]
    assert costs == [106, 0, pytest.approx(100 * 2.5e-6 + 3 * 1e-5), 106, None]
    assert catalog.get("dear").ceiling_price == Price(1, 2)


def test_a_deployment_is_priced_and_called_as_its_base_model(provider, model_of):
    model = model_of("azure/prod", base_model="azure/gpt-5", api_version="2025-04-01-preview")
    assert ask(model).usage.cost_usd == pytest.approx(100 * 1.25e-6 + 3 * 1e-5)
    [request] = provider.requests()
    assert "/deployments/prod/" in request.path
    assert request.body["max_completion_tokens"] == 1000


@pytest.mark.parametrize(
    ("base_model", "params", "price"),
    [
        ("gpt-4o", {}, Price(2.5e-6, 1e-5)),
        (CLAUDE, {}, Price(3.75e-6, 1.5e-5)),
        ("gemini/gemini-2.5-pro", {}, Price(2.5e-6, 1.5e-5)),
        ("dashscope/qwen-flash", {}, Price(3.125e-7, 2e-6)),
        ("gpt-5", {"service_tier": "priority"}, Price(2.5e-6, 2e-5)),
    ],
    ids=["base", "cache write", "long context", "ranges", "service tier"],
)
def test_the_ceiling_is_the_highest_price_that_can_apply(model_of, base_model, params, price):
    assert model_of(base_model=base_model, params=params).ceiling_price == price


@pytest.mark.parametrize(
    ("settings", "tokens"),
    [
        ({"model": "openai/gpt-5"}, 16_384),
        ({"model": "openai/gpt-4-turbo"}, 4_096),
        ({"model": "openai/mine"}, 4_096),
        ({"model": "openai/mine", "base_model": "gpt-5"}, 16_384),
        ({"model": "openai/gpt-5", "max_output_tokens": 50_000}, 50_000),
    ],
)
def test_the_longest_reply(model_of, settings, tokens):
    assert model_of(**settings).max_output_tokens == tokens


def test_claude_gets_cache_marks_on_the_first_and_last_messages(provider, model_of):
    ask(model_of(CLAUDE), CHAT)
    body = provider.requests()[0].body
    blocks = body["system"] + [block for turn in body["messages"] for block in turn["content"]]
    assert [block["text"] for block in blocks if "cache_control" in block] == ["Rules.", "Output."]


def test_other_models_get_plain_strings(provider, model_of):
    ask(model_of(), CHAT)
    assert provider.requests()[0].body["messages"] == [
        {"role": m.role, "content": m.content} for m in CHAT
    ]


def test_params_are_sent_unless_unsupported_or_ours(provider, model_of):
    params = {"seed": 7, "reasoning_effort": "low", "stream": True, "max_completion_tokens": 9}
    ask(model_of(params=params))
    body = provider.requests()[0].body
    assert (body["seed"], body["max_tokens"]) == (7, 1000)
    assert not any(map(body.get, ["reasoning_effort", "stream", "max_completion_tokens"]))


def test_an_unknown_alias_names_the_known_ones(catalog_of):
    with pytest.raises(RunFailure, match=r"no model 'huge'.*big, small") as raised:
        catalog_of(small={}, big={}).get("huge")
    assert raised.value.code == "unknown_model"


def test_hundreds_of_calls_are_in_flight_at_once(provider, model_of):
    everyone = threading.Barrier(220, timeout=60)

    def echo_once_all_have_come(request):
        everyone.wait()
        return request.last

    provider.script("", echo_once_all_have_come)
    model, texts = model_of(), [f"call {number}" for number in range(everyone.parties)]
    with ThreadPoolExecutor(everyone.parties) as pool:
        replies = pool.map(lambda text: ask(model, [Message("user", text)]).content, texts)
    assert list(replies) == texts


WATCHED_PROCESS = """
import logging, os, sys

def refuse_other_hosts(event, args):
    if event == "socket.getaddrinfo" and args[0] != "127.0.0.1":
        print("Looked up", args[0])
        raise OSError("Only loopback is allowed.")

sys.addaudithook(refuse_other_hosts)
logging.basicConfig(level=logging.INFO)

from rlmd.errors import ModelFailure
from rlmd.settings import ModelSettings
from rlmd_worker.models.catalog import local_models
from rlmd_worker.engine.ports import Message, Stop

names = ["openai/gpt-4o", "openai/llama-3-8b", "anthropic/claude-sonnet-4-5"]
models = {name: ModelSettings(model=name, api_base=sys.argv[1], api_key="key") for name in names}
with local_models(models, str) as catalog:
    for name in names:
        for text in ("refuse me", "answer me"):
            try:
                catalog.get(name).complete([Message("user", text)], 100, Stop())
            except ModelFailure:
                assert text == "refuse me"
assert "FROM_DOTENV" not in os.environ
"""


def test_litellm_prints_nothing_and_calls_only_the_provider(provider, tmp_path):
    provider.script("refuse me", Reply(status=401))
    (tmp_path / ".env").write_text("FROM_DOTENV=1")
    environment = {name: value for name, value in os.environ.items() if "LITELLM" not in name}
    command = [sys.executable, "-c", WATCHED_PROCESS, provider.url]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert len(provider.requests()) == 6


@pytest.mark.parametrize("name", ["openai/gpt-4o", "azure/m", "anthropic/claude-sonnet-4-5"])
def test_litellm_keeps_no_record_of_a_call_once_the_next_has_ended(
    provider, model_of, monkeypatch, name
):
    records, send = [], litellm.acompletion

    async def send_and_watch(**arguments):
        records.append(weakref.ref(arguments["litellm_logging_obj"]))
        return await send(**arguments)

    def is_forgotten():
        gc.collect()
        return all(record() is None for record in records[:-1])

    model = model_of(name)
    monkeypatch.setattr(litellm, "acompletion", send_and_watch)
    for _ in range(3):
        ask(model)
    assert len(records) == 3
    wait_for(is_forgotten, 5)
