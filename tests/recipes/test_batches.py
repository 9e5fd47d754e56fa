import csv
import io
import json
import threading
import uuid

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from typer.testing import CliRunner

import rlmd_client
from harness.model import cell
from harness.service import KEY, Caller, wait_for
from rlmd.admission.submitting import Admission
from rlmd.batches.progress import Progress
from rlmd.batches.requests import start_batch
from rlmd.cli.main import app
from rlmd.contract import callers
from rlmd.contract.batches import NewBatch

SUM = "SUBMIT(int(data.table()[{!r}].sum()))"


def by_layout(request):
    return cell(SUM.format("net" if "no column 'amount'" in request.last else "amount"))


def files(folder, columns):
    paths = [folder / f"{number}.csv" for number in range(len(columns))]
    for number, (path, column) in enumerate(zip(paths, columns, strict=True)):
        path.write_text(f"id,{column}\n1,{1000 + number}\n2,500\n3,25\n4,25\n")
    return paths


def ended(api, batch_id):
    return wait_for(lambda: (b := api.get(f"/batches/{batch_id}").json())["finished_at"] and b)


def start(api, spec, each):
    response = api.post("/batches", json={"spec": spec, "each": each})
    assert response.status_code == 202, response.text
    return response.json()["id"]


def results(api, batch_id):
    return api.get(f"/batches/{batch_id}/results").json()["items"]


def test_two_layouts_cost_two_calls_and_the_batch_goes_with_its_runs(
    api, other, client, task, tmp_path
):
    scripted = task(by_layout, by_layout, outputs={"total": "int"})
    paths = files(tmp_path, ["amount", "net"] * 4)
    batch = client.map(each=[{"data": path} for path in paths], **scripted.spec)
    assert batch.payloads() == [{"total": 1550 + number} for number in range(8)]
    assert (batch.status, batch.counts["succeeded"]) == ("succeeded", 8)
    assert batch.usage["model_calls"] == len(scripted.requests) == 2
    runs = [client.get(item["run_id"]) for item in batch]
    versions = [run.recipe and run.recipe["version"] for run in runs]
    # Whichever of the second layout is set aside first is repaired, starting from version 1.
    assert (versions[::2], sorted(versions[1::2])) == ([None, 1, 1, 1], [1, 2, 2, 2])
    assert {(run.batch_id, run.created_by) for run in runs} == {(batch.id, batch.created_by)}
    assert [each.status for each in batch.progress()] == ["succeeded"]

    page = api.get(f"/batches/{batch.id}/results?limit=3&cursor=4").json()
    assert ([item["index"] for item in page["items"]], page["next"]) == ([4, 5, 6], "7")
    table = pq.read_table(batch.save(tmp_path / "results.parquet")).to_pylist()
    assert (table[7]["inputs.data"], table[7]["total"]) == ("7.csv", 1557)
    assert other.get(f"/batches/{batch.id}/results").status_code == 404
    assert batch.id not in other.get("/batches").text

    api.delete(f"/runs/{runs[2].id}").raise_for_status()
    with pytest.raises(rlmd_client.BatchFailed, match=r"Item 2: .* deleted"):
        batch.payloads()
    api.delete(f"/batches/{batch.id}").raise_for_status()
    assert batch.id not in api.get("/batches").text + api.get("/runs?limit=100").text


def test_a_script_that_fits_but_fails_is_repaired_for_its_like_only(api, task):
    scripted = task("SUBMIT(int(text) * 20)", "SUBMIT(int(text.replace(',', '')) * 20)")
    batch = ended(
        api, start(api, scripted.spec, [{"text": t} for t in ("70", "1,000", "2,000", "50")])
    )
    items = results(api, batch["id"])
    assert [item["payload"]["answer"] for item in items] == [1400, 20_000, 40_000, 1000]
    used = [api.get(f"/runs/{item['run_id']}").json()["recipe"]["version"] for item in items[1:]]
    assert (sorted(used[:2]), used[2], batch["usage"]["model_calls"]) == ([1, 2], 1, 2)


def test_the_first_items_small_input_typed_in_is_not_taken_for_the_others(api, task):
    code = "SUBMIT(f'{{month}}: {{sum(n for m, n in sales if m == {})}}')"
    scripted = task(code.format(3), code.format("month"), inputs={"sales": [[3, 70], [4, 90]]})
    batch = ended(api, start(api, scripted.spec, [{"month": 3}, {"month": 4}]))
    assert [item["payload"]["answer"] for item in results(api, batch["id"])] == ["3: 70", "4: 90"]


def test_items_append_side_by_side_and_none_replaces_anothers_file(api, root):
    (folder := root / uuid.uuid4().hex).mkdir()
    script = (
        "import pandas as pd\n"
        "out.write_table('all', pd.DataFrame({'n': [n]}), mode='append')\n"
        "(path := out.stage(f'{min(n, 2)}.txt')).write_text(str(n))\n"
        "out.publish(path, overwrite=True)\nSUBMIT(n)"
    )
    kinds = {"n": {"kind": "number"}, "out": {"kind": "destination"}}
    exported = {"script": script, "spec": {"task": "Save."}, "status": "ready", "inputs": kinds}
    recipe = api.post("/recipes/import", json=exported).json()
    spec = {"recipe": recipe["id"], "inputs": {"out": {"$destination": str(folder)}}}
    batch = ended(api, start(api, spec, [{"n": n} for n in (1, 2, 3)]))
    items = results(api, batch["id"])
    [refused] = [item["error"] for item in items if item["error"]]
    assert "would replace 2.txt" in refused["message"]
    saved = [item["payload"]["answer"] for item in items if item["payload"]]
    assert sorted(int(path.read_text()) for path in folder.glob("*.txt")) == saved
    assert sorted(DeltaTable(folder / "all").to_pyarrow_table()["n"].to_pylist()) == saved


def test_with_no_recipe_the_model_solves_each_item(api, model, task):
    word = uuid.uuid4().hex
    model.script(f"Name {word}", "blue")
    scripted = task(f"SUBMIT(llm_query('Name {word[:9]}' '{word[9:]} ' + thing))")
    batch = ended(api, start(api, scripted.spec, [{"thing": name} for name in "abcd"]))
    assert [item["payload"] for item in results(api, batch["id"])] == [{"answer": "blue"}] * 4
    assert ["llm_query" in each["reason"] for each in batch["scripts"]] == [True, True]


def test_one_cap_covers_all_items_and_a_retry_takes_only_the_failed(api, task):
    replies = {1: cell("SUBMIT(n * 20)"), 2: cell("SUBMIT(len(n) * 20)")}
    scripted = task(lambda request: replies[request.turn], model="priced")
    alone = api.run(scripted.spec | {"inputs": {"n": 70}, "limits": {"max_cost_usd": 5}})
    [reserved] = api.trajectory(alone["id"], "budget.reserved")
    # Enough to start one call with a short reply, and not a second.
    cap = reserved["cost_usd"] - 0.021
    spec = scripted.spec | {"limits": {"max_cost_usd": cap}}
    batch = ended(api, start(api, spec, [{"n": 70}, {"n": [1]}, {"n": 30}, {"n": [1, 2]}]))
    before = results(api, batch["id"])
    assert [item["status"] for item in before] == ["succeeded", "failed"] * 2
    assert (batch["status"], batch["error"]["code"]) == ("failed", "max_cost_usd")
    assert 0 < batch["usage"]["total_cost_usd"] <= cap

    assert api.post(f"/batches/{batch['id']}/retry?max_cost_usd=5").status_code == 202
    assert ended(api, batch["id"])["status"] == "succeeded"
    after = results(api, batch["id"])
    assert [item["payload"]["answer"] for item in after] == [1400, 20, 600, 40]
    assert after[::2] == before[::2]
    # A script ran this item with no share of the cap, which is too little to run it again.
    again = api.get(f"/runs/{after[2]['run_id']}/spec").json()
    assert again["limits"] == {"max_cost_usd": 5}
    assert api.post(f"/batches/{batch['id']}/retry").status_code == 409


def test_a_batch_leaves_room_for_single_runs_and_can_be_cancelled(service, task):
    small, release = Caller(service.url, "the-small-tenants-key"), threading.Event()
    scripted = task(lambda _: release.wait(60) and cell("SUBMIT(n * 20)"))
    batch_id = start(small, scripted.spec, [{"n": 70 + n} for n in range(500)])
    wait_for(lambda: scripted.requests)
    assert small.delete(f"/batches/{batch_id}").status_code == 409
    single = small.submit(task("SUBMIT(1)").spec)
    release.set()
    assert small.result(single)["status"] == "succeeded"
    batch = small.post(f"/batches/{batch_id}/cancel").json()
    assert batch["counts"]["cancelled"] > 400
    assert ended(small, batch_id)["status"] == "cancelled"
    assert results(small, batch_id)[0]["payload"] == {"answer": 1400}
    assert not [run for run in small.get("/runs").json()["items"] if not run["finished_at"]]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"each": []}, "each"),
        ({"each": [{"n": 1}] * 10_001}, "each"),
        ({"each": [{"n": 1}, {"n": {"$file": "file_00"}}]}, "each[1].n"),
        ({"each": [{"n": {"$file": "/etc/passwd"}}]}, "each[0].n"),
        ({"each": [{"n": 1}, {"class": 1}]}, "each[1].class"),
        ({"each": [{"n": 1}, {"n": {"$fil": "a"}}]}, "each[1].n"),
        ({"spec": {"task": "Go.", "model": "none"}}, "spec.model"),
        ({"spec": {"task": "Go.", "may_ask": True}}, "spec.may_ask"),
        ({"spec": {"recipe": "none"}}, "spec.recipe"),
        ({"spec": {"task": "Go.", "webhook": {"url": "https://a.test"}}}, "spec.webhook.url"),
    ],
)
def test_a_bad_request_names_its_field_and_starts_nothing(api, change, field):
    before = api.get("/batches").json()["items"]
    refusal = api.post("/batches", json={"spec": {"task": "Go."}, "each": [{"n": 1}]} | change)
    assert (refusal.status_code, refusal.json()["field"]) == (422, field)
    assert len(api.get("/batches").json()["items"]) == len(before)


def test_a_named_recipe_without_repair_and_a_repeated_request(api):
    script = {"script": "SUBMIT(60 // n)", "spec": {"task": "Divide."}, "status": "ready"}
    recipe = api.post("/recipes/import", json=script | {"inputs": {"n": {"kind": "number"}}}).json()
    request = {"spec": {"recipe": recipe["id"], "repair": False}, "each": [{"n": 0}, {"n": 2}]}
    assert (
        api.post("/batches", json=request | {"each": [{"n": 1}, {}]}).json()["field"] == "each[1].n"
    )
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    first, second = (api.post("/batches", json=request, headers=headers).json() for _ in "12")
    batch = ended(api, first["id"])
    assert (second["id"], batch["error"]["code"]) == (first["id"], "items_failed")
    [failed] = api.get(f"/batches/{batch['id']}/results?status=failed").json()["items"]
    assert (failed["index"], failed["error"]["code"]) == (0, "recipe_failed")
    assert batch["usage"]["model_calls"] == 0


def test_an_agent_can_turn_a_batchs_repairs_off(store, tmp_path):
    (tmp_path / "strict.yaml").write_text("task: Count.\nrepair: false\n")
    store.settings.agent_dirs = [tmp_path]
    new = NewBatch.model_validate({"spec": {"agent": "strict"}, "each": [{"n": 1}]})
    batch = start_batch(store, Admission(store), callers.Caller("a", "me", "admin"), new, None)
    assert not Progress(store, store.batches.get(batch.id)).may_repair


def test_the_command_saves_results_and_artifacts(service, task, tmp_path):
    code = "t = data.table(); t.to_csv('copy.csv'); SUBMIT(int(t.amount.sum()))"
    spec = task(code, inputs={"data": {"$file": "any.csv"}}).spec
    (tmp_path / "task.json").write_text(json.dumps(spec))
    paths = [tmp_path / "task.json", *files(tmp_path, ["amount"] * 3), "--out", tmp_path]
    variables = {"RLMD_API_KEY": KEY, "RLMD_URL": service.url}
    done = CliRunner().invoke(app, ["batch", *map(str, paths)], env=variables)
    assert done.exit_code == 0, (done.output, done.exception)
    assert "3/3" in done.stderr
    assert [item["payload"]["answer"] for item in json.loads(done.stdout)] == [1550, 1551, 1552]
    [folder] = tmp_path.glob("batch_*")
    rows = list(csv.DictReader(io.StringIO((folder / "results.csv").read_text())))
    assert (rows[2]["inputs.data"], rows[2]["answer"]) == ("2.csv", "1552")
    assert "1002" in (folder / "2/copy.csv").read_text()
    assert folder.name in CliRunner().invoke(app, ["batches"], env=variables).stdout
