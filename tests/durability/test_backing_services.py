"""A Redis that would lose runs is refused, and Qdrant's refusals are named."""

from contextlib import contextmanager

import pytest
from redis import Redis

from harness.loopback import Answer, Loopback
from harness.service import ForkedPart, Process, environment, free_port, wait_for
from rlmd.contract.guidelines import Guideline
from rlmd.errors import SetupError, Unavailable
from rlmd.settings import Settings
from rlmd.store.entries import Entries
from rlmd.store.suitability import require_suitable
from rlmd_worker.memory.embedder import Embedder
from rlmd_worker.memory.index import Index, reach_qdrant

NO_CONFIG = ["--rename-command", "CONFIG", ""]
NO_INFO = ["--rename-command", "INFO", ""]
EVICTING = ["--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru"]


@contextmanager
def redis_with(folder, *options):
    command = ["redis-server", "--port", 0, "--unixsocket", "redis.sock", "--save", "", *options]
    with Process(command, folder / "redis/log"):
        wait_for((folder / "redis/redis.sock").exists)
        yield Redis(unix_socket_path=str(folder / "redis/redis.sock"))


@pytest.mark.parametrize("hidden", [NO_CONFIG, NO_INFO], ids=["config", "info"])
def test_eviction_and_clusters_are_seen_with_a_command_disabled(tmp_path, hidden):
    with redis_with(tmp_path / "good", *hidden) as redis:
        require_suitable(redis)
    with (
        redis_with(tmp_path / "evicting", *hidden, *EVICTING) as redis,
        pytest.raises(SetupError, match="volatile-lru can drop runs"),
    ):
        require_suitable(redis)
    cluster = ["--cluster-enabled", "yes", "--bind", "127.0.0.1", "--cluster-port", free_port()]
    with redis_with(tmp_path / "cluster", *hidden, *cluster, "--port", free_port()) as redis:
        redis.execute_command("CLUSTER ADDSLOTS", *range(16_384))
        with pytest.raises(SetupError, match="Non-Clustered"):
            require_suitable(redis)


@pytest.mark.parametrize("part", [["api", "--port", 0], ["worker"]], ids=["api", "worker"])
def test_a_part_stops_even_if_the_evicting_redis_comes_after_it(tmp_path, part):
    url = f"unix://{tmp_path}/redis/redis.sock"
    variables = environment("http://127.0.0.1:9", RLMD_REDIS_URL=url)
    with ForkedPart(part, tmp_path / "part/log", variables) as started:
        wait_for(lambda: "Waiting for Redis" in started.log.read_text())
        with redis_with(tmp_path, *NO_CONFIG, *EVICTING):
            assert started.process.wait(30) == 2
    assert "maxmemory-policy to noeviction" in started.log.read_text()


def test_a_worker_that_waits_for_redis_stops_cleanly(tmp_path):
    variables = environment("http://127.0.0.1:9", RLMD_REDIS_URL=f"unix://{tmp_path}/redis.sock")
    with ForkedPart(["worker"], tmp_path / "log", variables) as worker:
        wait_for(lambda: "Waiting for Redis" in worker.log.read_text())
        assert worker.stop() == 0


class LockedQdrant(Loopback):
    def answer(self, asked):
        return Answer(b"Must provide an API key or an Authorization bearer token", 401)


def test_a_key_that_qdrant_refuses_is_named():
    with LockedQdrant() as qdrant:
        settings = Settings(qdrant_url=qdrant.url)
        index = Index(settings, Embedder(settings.memory.embedder))
        for use in (
            lambda: reach_qdrant(settings),
            lambda: index.follow(Entries(None, "a", Guideline), "default"),
        ):
            with pytest.raises(Unavailable, match=r"refused the key \(401\).*RLMD_QDRANT_API_KEY"):
                use()
