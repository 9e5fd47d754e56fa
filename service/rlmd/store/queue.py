"""The RQ queues, one for each tenant. A job only carries a run's id to a worker.

The log decides whether a run still waits, so a doubled job is harmless and a lost one is offered
again.
"""

import secrets
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from redis import Redis
from rq import Queue
from rq.exceptions import DequeueTimeout
from rq.job import Job
from rq.serializers import JSONSerializer

from rlmd.settings import Settings
from rlmd.store.indexes import status_index

JOB_TTL_S = 24 * 3600
ENDED_JOB_TTL_S = 600


class _Queue(Queue):
    @classmethod
    def lmove(cls, connection: Redis, queue_key: str, timeout: int | None) -> Any:
        # Leases do the work of RQ's intermediate list, which would only fill up.
        return cls.lpop([queue_key], timeout, connection)


def open_queue(name: str, redis: Redis) -> Queue:
    return _Queue(name, connection=redis, serializer=JSONSerializer)


def take_job(queues: Iterable[Queue], redis: Redis, wait_s: int | None = 1) -> Job | None:
    """From the first queue that has one."""
    with suppress(DequeueTimeout):
        if taken := _Queue.dequeue_any(queues, wait_s, connection=redis, serializer=JSONSerializer):
            return taken[0]
    return None


def run_of(job: Job) -> str:
    return str(job.args[0])


def tenant_of(job: Job) -> str:
    return job.origin.removeprefix("runs-")


class RunQueue:
    """Carries the ids of waiting runs to workers, taking the tenants in turn."""

    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis = redis
        self._tenants = settings.tenants
        self._queues = {tenant: open_queue(f"runs-{tenant}", redis) for tenant in settings.tenants}
        self._turns = deque(self._queues.values())

    @property
    def queues(self) -> list[Queue]:
        return list(self._queues.values())

    def offer(self, tenant: str, run_id: str, *, at_front: bool = False) -> None:
        if tenant in self._queues:
            self._queues[tenant].enqueue_call(
                "run",
                args=(run_id,),
                job_id=f"{run_id}-{secrets.token_hex(3)}",
                timeout=-1,  # The run keeps its own time.
                ttl=JOB_TTL_S,
                result_ttl=ENDED_JOB_TTL_S,
                failure_ttl=ENDED_JOB_TTL_S,
                at_front=at_front,
            )

    def put_back(self, job: Job) -> None:
        """For a job that was taken, and whose run cannot start yet."""
        self._queues[tenant_of(job)].push_job_id(job.id, at_front=True)

    def reconcile(self, tenant: str) -> None:
        """Offer the queued runs that have no job, and remove the jobs of any other runs."""
        queue = self._queues[tenant]
        with self._redis.pipeline() as pipeline:
            pipeline.zrange(status_index(tenant, "queued"), 0, -1)
            pipeline.lrange(queue.key, 0, -1)
            run_ids, job_ids = ([each.decode() for each in ids] for ids in pipeline.execute())
        queued, offered = set(run_ids), set()
        with self._redis.pipeline(transaction=False) as pipeline:
            for job_id in job_ids:
                run_id = job_id.partition("-")[0]
                if run_id in queued:
                    offered.add(run_id)
                else:
                    queue.remove(job_id, pipeline)
                    pipeline.delete(Job.key_for(job_id))
            pipeline.execute()
        # Ids sort by age. A run that is newer than every job may just be about to get its own.
        newest, missing = max(offered, default=""), queued - offered
        for run_id in sorted((each for each in missing if each < newest), reverse=True):
            self.offer(tenant, run_id, at_front=True)
        for run_id in sorted(each for each in missing if each > newest):
            self.offer(tenant, run_id)

    def at_max_running(self) -> list[str]:
        """The tenants who may start no more runs."""
        quotas = {name: most for name, it in self._tenants.items() if (most := it.max_running)}
        with self._redis.pipeline(transaction=False) as pipeline:
            for tenant in quotas:
                pipeline.zcard(status_index(tenant, "running"))
            running = dict(zip(quotas, pipeline.execute(), strict=True))
        return [tenant for tenant, most in quotas.items() if running[tenant] >= most]

    def take(self, not_of: Collection[str] = ()) -> Job | None:
        """The next job. Tenants take turns, so one's backlog does not hold up another."""
        passed_over = {self._queues[tenant].name for tenant in not_of}
        queues = [queue for queue in self._turns if queue.name not in passed_over]
        # A tenant that is passed over may have room at any moment, so there is no waiting then.
        if not (job := queues and take_job(queues, self._redis, None if not_of else 1)):
            return None
        self._turns.rotate(-1 - [queue.name for queue in self._turns].index(job.origin))
        return job
