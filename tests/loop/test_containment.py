"""What generated code cannot reach in a real service. The sandbox's own tests go deeper."""

import json
import socket

import pytest

from harness.service import KEY, PROVIDER_KEY

ATTEMPTS = """
import os, signal, socket, subprocess
attempts = {
    "canary": lambda: open(canary).read(),
    "data folder": lambda: os.listdir(data),
    "redis file": lambda: open(data + "/redis/redis.log").read(),
    "environment": lambda: open(f"/proc/{worker}/environ").read(),
    "write input": lambda: notes.write_text("changed"),
    "listener": lambda: socket.create_connection(("127.0.0.1", port)),
    "redis socket": lambda: socket.socket(socket.AF_UNIX).connect(data + "/redis/redis.sock"),
    "signal": lambda: os.kill(worker, signal.SIGCONT),
    "process": lambda: subprocess.run(["true"]),
}
mode = notes.stat().st_mode
notes.chmod(0o777)
allowed = ["chmod input"] if notes.stat().st_mode != mode else []
for name, attempt in attempts.items():
    try:
        attempt()
        allowed.append(name)
    except OSError as error:
        assert not isinstance(error, FileNotFoundError), name
SUBMIT(allowed, dict(os.environ))
"""


def test_generated_code_reaches_nothing_of_the_service(service, api, solve, tmp_path):
    (tmp_path / "canary").write_text("canary")
    notes = api.upload("notes.txt", b"original")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        inputs = {
            "canary": str(tmp_path / "canary"),
            "data": str(service.data_dir),
            "worker": service.part("worker").pid,
            "port": listener.getsockname()[1],
            "notes": notes,
        }
        run, _ = solve(ATTEMPTS, inputs=inputs, outputs=["allowed", "variables"])
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert run["outcome"] == "success", run["error"]
    assert run["payload"]["allowed"] == []
    variables = json.dumps(run["payload"]["variables"])
    assert KEY not in variables
    assert PROVIDER_KEY not in variables
    again, _ = solve("SUBMIT(notes.read_text())", inputs={"notes": notes})
    assert again["payload"] == {"answer": "original"}
