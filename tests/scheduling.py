"""A pytest plugin: which tests share a process, which start first, and which `--quick` runs."""

import gc
from pathlib import Path

import pytest

TESTS = Path(__file__).parent

# xdist gives each group to one process, in this order, so the longest come first. A group shares
# what is slow to start: a service, a sandbox pool or the parent of `harness.forking`'s forks.
# A file that is in no group is a group by itself.
GROUPS = {
    "service": (),  # Every test that needs the `service` fixture, but for the next group's.
    "second service": ("api/test_schemathesis.py",),
    "forks": (
        "durability/test_backing_services.py",
        "durability/test_chaos.py",
        "durability/test_cluster.py",
        "durability/test_poison.py",
        "api/test_traces.py",
        "cli/test_eval.py",
        "cli/test_run.py",
        "client/test_conversations.py",
        "deploy/",
        "lakehouse/",
        "models/test_pooled.py",
        "semantic_models/",
        "storage/test_review_example.py",
    ),
    "serve": ("durability/test_serve.py", "cli/test_installed.py"),
    "memory": ("memory/",),
    "sandbox": ("sandbox/",),
    "workbooks": ("workbooks/",),
    "tools": ("tools/",),
}

# What covers the most in the least time. A test that is marked `slow` is left out even here.
QUICK = (
    "api/",
    "client/test_client.py",
    "client/test_validators.py",
    "contract/",
    "deploy/test_manifests.py",
    "durability/test_deletion.py",
    "engine/",
    "loop/",
    "memory/test_evidence.py",
    "memory/test_screening.py",
    "models/test_budget.py",
    "models/test_providers.py",
    "models/test_stalls.py",
    "previews/",
    "recursion/test_children.py",
    "sandbox/test_confinement.py",
    "sandbox/test_submit.py",
    "skills/",
    "storage/test_locations.py",
    "storage/test_placing.py",
    "tables/",
    "tools/test_in_runs.py",
    "tools/test_manifests.py",
    "workbooks/test_edits.py",
    "workbooks/test_structure.py",
)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run a minute's worth of the tests.")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes seconds, so --quick leaves it out")
    for path in (*QUICK, *(path for paths in GROUPS.values() for path in paths)):
        if not (TESTS / path).exists():
            raise pytest.UsageError(f"tests/scheduling.py names {path}, which does not exist.")


def pytest_ignore_collect(collection_path, config):
    is_test_file = collection_path.match("test_*.py")
    if config.getoption("quick") and is_test_file and not lies_in(collection_path, QUICK):
        return True
    return None  # False would overrule pytest's own reasons to ignore a path.


@pytest.hookimpl(tryfirst=True)  # Before xdist reads the marks.
def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    places = {name: place for place, name in enumerate(GROUPS)}
    items.sort(key=lambda item: places.get(group_of(item), len(places)))


def pytest_collection_finish():
    gc.freeze()  # Or each full collection walks every library that any test imports.


def group_of(item):
    if "service" in item.fixturenames and not lies_in(item.path, GROUPS["second service"]):
        return "service"
    for name, paths in GROUPS.items():
        if lies_in(item.path, paths):
            return name
    return item.path.relative_to(TESTS).as_posix()


def lies_in(file, paths):
    return any(file.is_relative_to(TESTS / path) for path in paths)
