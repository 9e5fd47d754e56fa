"""`rlmd run --url`, `rlmd runs`, and fabric-rlm's task files."""

import json
import signal
import subprocess

import pytest

from harness.model import Reply
from harness.service import RLMD, environment, wait_for
from rlmd.cli.local import plan_run
from rlmd.cli.remote import submit
from rlmd.errors import Invalid
from rlmd.settings import ModelSettings, Settings
from rlmd_client import Invalid as Refused


@pytest.fixture
def write(tmp_path):
    def task_file(document):
        (tmp_path / "task.json").write_text(json.dumps(document))
        return tmp_path / "task.json"

    return task_file


@pytest.fixture
def start(service, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    return lambda *arguments: subprocess.Popen(
        [*RLMD, *map(str, arguments), "--url", service.url],
        cwd=elsewhere,
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def test_a_task_file_runs_on_the_service_and_is_listed(start, write, task, tmp_path):
    (tmp_path / "numbers.txt").write_text("1 2 3")
    scripted = task(
        "total = sum(map(int, n.read_text().split())); print('so far', total)\n"
        "open('total.txt', 'w').write(str(total)); SUBMIT(total)",
        task="Add\x1b[2J up.",
        inputs={"n": {"$file": "numbers.txt"}},
        metadata={"test": str(tmp_path)},
    )
    command = start("run", write(scripted.spec | {"lm": "priced", "max_turns": 2, "timeout": 9}))
    printed, shown = command.communicate()
    assert (command.returncode, json.loads(printed)) == (0, {"answer": 6}), shown
    assert "so far 6" in shown
    assert scripted.requests[0].body["model"] == "priced"
    [folder] = (tmp_path / "elsewhere/rlmd-runs").iterdir()
    assert (folder / "artifacts/total.txt").read_text() == "6"
    limits = json.loads((folder / "trajectory.jsonl").open().readline())["spec"]["limits"]
    assert (limits["max_turns"], limits["turn_timeout_s"]) == (2, 9)

    listing = start("runs", "--metadata", f"test={tmp_path}")
    fetching = start("runs", folder.name, "--json")
    [line] = listing.communicate()[0].splitlines()
    assert line.startswith(folder.name)
    assert "succeeded    1 turns  Add[2J up." in line
    [artifact] = json.loads(fetching.communicate()[0])["artifacts"]
    assert artifact["url"] == (folder / "artifacts/total.txt").as_uri()


def test_an_interrupt_cancels_the_run(start, write, task):
    scripted = task(Reply(hang=True))
    command = start("run", write(scripted.spec), "--json")
    wait_for(lambda: scripted.requests)
    command.send_signal(signal.SIGINT)
    assert (json.loads(command.communicate()[0])["status"], command.returncode) == ("cancelled", 1)


def test_an_exported_recipe_runs_on_the_service(client, write, tmp_path):
    spec = {"task": "Double it.", "memory": {"write": False}}
    recipe = {"status": "ready", "script": "SUBMIT(2 * n)", "spec": spec, "inputs": {}}
    (tmp_path / "recipe.json").write_text(json.dumps(recipe))
    run = submit(client, write({"recipe": "recipe.json", "inputs": {"n": 4}}), tmp_path)
    assert run.wait().payload == {"answer": 8}


def test_lm_is_only_an_alias_on_a_service(client, write, tmp_path):
    with pytest.raises(Refused, match=r"'openai/gpt-5' is unknown \(available: default"):
        submit(client, write({"task": "x", "lm": "openai/gpt-5"}), tmp_path)


@pytest.mark.parametrize(
    ("lm", "model", "api_base"),
    [
        ("fast", "openai/small", "http://127.0.0.1:1"),
        ("openai/small", "openai/small", "http://127.0.0.1:1"),
        ("openai/other", "openai/other", "http://127.0.0.1:2"),
    ],
)
def test_lm_is_an_alias_or_a_litellm_name_locally(write, tmp_path, lm, model, api_base):
    fast = ModelSettings(model="openai/small", api_base="http://127.0.0.1:1")
    settings = Settings(models={"fast": fast}, model_api_base="http://127.0.0.1:2")
    document = {"task": "x", "inputs": {}, "outputs": [], "lm": lm, "sub_lm": None}
    chosen = settings.models[plan_run(write(document), settings, tmp_path).queued.spec.model]
    assert (chosen.model, chosen.api_base) == (model, api_base)


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"lm": {"model": "openai/x", "api_key": "k"}}, "lm: must be a name"),
        ({"lm": "a", "model": "b"}, "lm: means the same as model"),
        ({"timeout": 5, "limits": {"turn_timeout_s": 6}}, "timeout: means the same"),
        ({"lm": "a", "enable_router": True}, "enable_router: unknown field"),
    ],
)
def test_a_doubtful_task_file_is_refused(write, tmp_path, fields, told):
    with pytest.raises(Invalid, match=told):
        plan_run(write({"task": "x"} | fields), Settings(), tmp_path)
