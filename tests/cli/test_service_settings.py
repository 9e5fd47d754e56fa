"""The commands that call a service find its key in a settings file."""

import pytest

from harness.forking import run_rlmd
from harness.service import KEY, environment


@pytest.mark.parametrize("command", ["definitions", "feedback", "memory"])
def test_a_command_takes_its_key_from_a_settings_file(service, tmp_path, command):
    (tmp_path / "other.toml").write_text(f'[tenants.default]\nkey = "{KEY}"\n')
    env = {name: value for name, value in environment().items() if value != KEY}

    def listed(*options):
        return run_rlmd(command, "list", "--url", service.url, *options, cwd=tmp_path, env=env)

    assert "Set RLMD_API_KEY" in listed().stderr
    done = listed("--config", "other.toml")
    assert (done.returncode, done.stderr) == (0, "")
