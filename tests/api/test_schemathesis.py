import os
import subprocess
import sys
from pathlib import Path

import pytest

from rlmd.store import worker_requests
from write_openapi import PATH

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "ignored_auth",
    "unsupported_method",
]


@pytest.mark.timeout(400)
@pytest.mark.slow
def test_generated_requests_meet_no_5xx_or_contract_breach(service, tmp_path):
    command = [Path(sys.executable).with_name("schemathesis"), "run", PATH, "--url", service.url]
    command += ["--header", "Authorization: Bearer the-fuzzed-tenants-key", "--seed", "1"]
    command += ["--checks", ",".join(CHECKS), "--max-examples", "6", "--no-color"]
    # The longest that a route may take: a search or a listing waits for a worker's answer.
    command += ["--request-timeout", str(worker_requests.TIMEOUT_S + 10)]
    command += [
        "--phases",
        os.environ.get("RLMD_FUZZ_PHASES", "examples,fuzzing"),
        "--suppress-health-check",
        "all",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
