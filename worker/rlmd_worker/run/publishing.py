"""Delivering what an accepted run promised to publish, each file and table once."""

from pathlib import Path

from rlmd.contract.events import FilePublished
from rlmd.contract.results import FileFacts
from rlmd.errors import RequestError, RunFailure, SourceError
from rlmd_worker.engine.ports import Log, Stop
from rlmd_worker.processes.queries import Queries
from rlmd_worker.sources.publishing import publish
from rlmd_worker.sources.table_writes import commit
from rlmd_worker.tenant import TenantContext


def publish_accepted(
    log: Log, tenant: TenantContext, queries: Queries, scratch: Path, stop: Stop, is_resumed: bool
) -> None:
    """`is_resumed` means that another worker may have made a copy without logging it."""
    accepted, run_id = log.history.accepted, log.history.queued.run_id
    storage = tenant.origin.storage
    done = {event.path for event in log.history.all(FilePublished)}
    stop.expire_in(float("inf"))  # The answer is accepted, so it is delivered.
    publications = accepted.publications if accepted else []
    for publication in publications:
        first = tenant.batch.claim_path(publication.path) if tenant.batch else run_id
        if first != run_id and publication.overwrite:
            raise RunFailure(
                "publish_failed",
                f"This would replace {publication.name}, which is from {first} of the same batch. "
                "Have the task give each item a name of its own, or append to a table.",
            )
    for number, publication in enumerate(publications):
        if publication.path in done:
            continue
        content = scratch / f"publish-{number}"
        tenant.load_file(FileFacts(**dict(publication) | {"name": publication.artifact}), content)
        stop.wait_until_sure()
        version = None
        try:
            if publication.mode:
                version = commit(storage, queries, publication, content, run_id, stop)
            else:
                publish(storage, publication, content, is_resumed)
        except (SourceError, RequestError) as error:
            raise RunFailure("publish_failed", str(error)) from None
        log.append(FilePublished(**dict(publication) | {"version": version}))
