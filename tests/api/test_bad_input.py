import json

import httpx
import pytest

MISSING_FILE = "file_" + "0" * 32


def refused(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"task": " "}, "task"),
        ({"tsak": "x"}, "tsak"),
        ({"limits": {"max_turn": 1}}, "limits.max_turn"),
        ({"limits": {"max_turns": "3"}}, "limits.max_turns"),
        ({"limits": {"memory_mb": 10**9}}, "limits.memory_mb"),
        ({"model": "openai/gpt-5"}, "model"),
        ({"skills": ["absent"]}, "skills"),
        ({"tools": ["absent"]}, "tools"),
        ({"inputs": {"yield": 1}}, "inputs.yield"),
        ({"inputs": {"two words": 1}}, "inputs.two words"),
        ({"inputs": {"SUBMIT": 1}}, "inputs.SUBMIT"),
        ({"inputs": {"a": [{"$file": MISSING_FILE}]}}, "inputs.a[0]"),
        ({"inputs": {"a": {"$file": 1}}}, "inputs.a.$file"),
        ({"inputs": {"a": {"$File": "x"}}}, "inputs.a"),
        ({"inputs": {"a": {"$file": "x", "writeable": True}}}, "inputs.a.writeable"),
        ({"inputs": {"a": {"$flie": "x"}}}, "inputs.a"),
        ({"outputs": {"a": {"type": "array", "items": {"minimun": 0}}}}, "outputs.a"),
        ({"outputs": {"a": {"required": ["b"]}}}, "outputs.a"),
        ({"outputs": []}, "outputs"),
        ({"outputs": {"a": "string"}}, "outputs.a"),
        ({"outputs": {"a": {"type": "text"}}}, "outputs.a"),
        ({"outputs": {"a": {"total": "float"}}}, "outputs.a"),
        ({"outputs": {"a": {"$ref": "other.json"}}}, "outputs.a"),
        ({"validators": [{"type": "python", "code": "def validate(:"}]}, "validators[0].code"),
        ({"validators": [{"type": "python", "code": "x = 1"}]}, "validators[0].code"),
        ({"webhook": {"url": "https://elsewhere.example.test/"}}, "webhook.url"),
        ({"webhook": {"url": "http://hooks.example.test/"}}, "webhook.url"),
        ({"metadata": {"a": "x" * 5000}}, "metadata"),
    ],
)
def test_a_bad_spec_is_refused_by_field_and_nothing_is_queued(api, spec, field):
    before = api.get("/runs?limit=1").json()["items"]
    problem = refused(api.post("/runs", json={"task": "x"} | spec), 422)
    assert problem["field"] == field
    assert field in problem["detail"]
    assert [r["id"] for r in api.get("/runs?limit=1").json()["items"]] == [r["id"] for r in before]


@pytest.mark.parametrize(
    ("body", "status", "told"),
    [
        (b"{", 400, "not valid JSON"),
        (b"\xff\xfe", 400, "not valid JSON"),
        (b'{"task": "\\ud800"}', 400, "not valid JSON"),
        (b"[]", 422, "body"),
        (b'{"task": "x", "inputs": {"x": 1e999}}', 422, "inputs.x"),
        (b'{"task": "x", "inputs": {"x": [NaN]}}', 422, "inputs.x[0]"),
        (b'{"task": "x", "inputs": {"x": ' + b"[" * 70 + b"]" * 70 + b"}}", 422, "64 deep"),
        (b"[" * 100_000, 422, "64 deep"),
        (json.dumps({"task": "x" * 9_000_000}).encode(), 413, "8,000,000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_is_refused(api, body, status, told):
    assert told in refused(api.post("/runs", content=body), status)["detail"]


def test_a_body_of_undeclared_length_has_the_same_limit(api):
    refused(api.post("/runs", content=(b" " * 10**6 for _ in range(9))), 413)


def test_only_paths_under_a_root_are_read(api, other, root, solve, tmp_path):
    (tmp_path / "outside.txt").write_text("outside")
    (root / "inside.txt").write_text("inside")
    (root / "link.txt").symlink_to(tmp_path / "outside.txt")
    outside = [tmp_path / "outside.txt", f"../{tmp_path.name}/outside.txt", "link.txt"]
    private = ["rlmd.toml", "data/serve.lock"]
    for path in [*outside, *private, "absent.txt", ".", "x" * 300, "file:///inside.txt"]:
        spec = {"task": "x", "inputs": {"a": {"$file": str(path)}}}
        assert refused(api.post("/runs", json=spec), 422)["field"] == "inputs.a"
    inputs = {"a": {"$file": "inside.txt"}, "b": {"$file": str(root / "inside.txt")}}
    refused(other.post("/runs", json={"task": "x", "inputs": inputs}), 422)
    run, _ = solve("SUBMIT(a.read_text() + b.read_text())", inputs=inputs)
    assert run["payload"] == {"answer": "insideinside"}


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}])
def test_a_key_is_needed_before_anything_is_read(service, headers):
    for method, path in [("POST", "/runs"), ("POST", "/files"), ("GET", "/runs/x/events")]:
        response = httpx.request(method, service.url + path, headers=headers, content=b"{")
        refused(response, 401)
        assert response.headers["www-authenticate"] == "Bearer"


def test_unknown_routes_and_bad_parameters_are_problems(api):
    refused(api.get("/absent"), 404)
    refused(api.get("/runs/absent/events"), 404)
    assert refused(api.get("/runs?limit=0"), 422)["field"] == "limit"
    response = api.put("/runs")
    refused(response, 405)
    assert response.headers["allow"] == "GET, POST"
