"""Which workers are alive, by their own recent word."""

from typing import Any

from pydantic import BaseModel
from redis import Redis

from rlmd.store.vital import VitalWrites

REPORT_LIFE_S = 4


class WorkerReport(BaseModel):
    """What a worker says about itself, once a second."""

    running: int
    slots: int
    unpriced_models: list[str]
    disk_is_full: bool = False


class Workers:
    """The recent reports of the workers that are alive."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def report(self, worker: str, report: WorkerReport) -> None:
        writes = VitalWrites(self._redis)
        writes.set(f"rlmd:worker:{worker}", report.model_dump_json(), ex=REPORT_LIFE_S)
        writes.sadd("rlmd:workers", f"rlmd:worker:{worker}")
        writes.execute()

    def withdraw(self, worker: str) -> None:
        self._redis.delete(f"rlmd:worker:{worker}")

    def alive(self) -> list[WorkerReport]:
        keys = list(self._redis.smembers("rlmd:workers"))
        reports: Any = self._redis.mget(keys) if keys else []
        if gone := [key for key, report in zip(keys, reports, strict=True) if not report]:
            self._redis.srem("rlmd:workers", *gone)
        return [WorkerReport.model_validate_json(report) for report in reports if report]
