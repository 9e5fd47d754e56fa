"""The built package, used from outside the checkout as a newcomer would."""

import json
import site
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from harness.service import Caller, Served, environment, wait_for

PROJECT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A wheel built from the sdist, in a new environment that borrows only the libraries."""
    folder = tmp_path_factory.mktemp("installed")
    python = folder / "venv/bin/python"
    for command in (
        ["build", "--no-isolation", "--outdir", folder, PROJECT],
        ["venv", "--without-pip", folder / "venv"],
    ):
        subprocess.run([sys.executable, "-m", *command], check=True, capture_output=True)
    [wheel], [packages] = folder.glob("*.whl"), folder.glob("venv/lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "-q", "--no-deps", "--no-compile", wheel], check=True)
    for library in Path(site.getsitepackages()[0]).iterdir():
        if "rlmd" not in library.name and not (packages / library.name).exists():
            (packages / library.name).symlink_to(library)
    return [str(folder / "venv/bin/rlmd")]


def test_the_demo_shows_a_rejection_and_its_repair():
    demo = [sys.executable, PROJECT / "scripts/demo.py"]
    done = subprocess.run(demo, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "recorded" in done.stdout
    assert done.stderr.index("totals_add_up failed") < done.stderr.index("totals_add_up passed")
    assert '"NA": 66467.11' in done.stdout


def test_serve_makes_a_key_binds_loopback_and_stops_cleanly(installed, model, task, tmp_path):
    folder = tmp_path / ("a-folder-too-long-for-a-socket-" * 4)
    with Served(folder, environment(model.url, RLMD_API_KEY=""), rlmd=installed) as served:
        key_file = served.data_dir / "api-key"
        assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
        api = Caller(served.url, key_file.read_text().strip())
        assert api.run(task("SUBMIT(6 * 7)").spec)["payload"] == {"answer": 42}
        family = served.process.children(recursive=True)
        sockets = []
        for process in family:
            with suppress(psutil.NoSuchProcess):  # The run's sandbox may be ending.
                sockets += process.net_connections("inet")
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
        assert served.stop() == 0
    wait_for(lambda: not psutil.wait_procs(family, 0)[1], 10)
    logged = [json.loads(line) for line in served.log.read_text().splitlines()[1:]]
    assert {line["level"] for line in logged} == {"info"}
