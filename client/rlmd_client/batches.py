"""A batch, as its caller holds it."""

import math
import time
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rlmd_client.connection import Connection
from rlmd_client.errors import Error, StillRunning, UsageError
from rlmd_client.events import follow

FORMATS = ("csv", "parquet")
LONGEST_POLL_S = 2


def batch_route(batch_id: str) -> str:
    return f"/batches/{quote(batch_id, safe='')}"


class Batch:
    """A batch at the service, with its fields as attributes. It iterates over its results."""

    id: str
    status: str
    total: int
    counts: dict[str, int]
    usage: dict[str, Any]
    error: Any

    def __init__(self, connection: Connection, data: dict[str, Any]) -> None:
        self._connection, self.data = connection, data
        self._route = batch_route(data["id"])

    def __getattr__(self, name: str) -> Any:
        if name not in (data := vars(self).get("data", {})):
            raise AttributeError(f"A batch has no {name!r}.")
        return data[name]

    def __repr__(self) -> str:
        return f"<Batch {self.id} {self.status}: {self.counts['succeeded']} of {self.total}>"

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self.results()

    def __len__(self) -> int:
        return self.total

    def refresh(self) -> "Batch":
        self.data = self._connection.json("GET", self._route)
        return self

    def wait(self, timeout_s: float = math.inf) -> "Batch":
        """Returns once the batch has ended, in any way. A timeout leaves it running."""
        deadline, pause_s = time.monotonic() + timeout_s, 0.05
        while not self.refresh().finished_at:
            if (left_s := deadline - time.monotonic()) <= 0:
                message = f"{self.id} is still {self.status} after {timeout_s} s."
                raise StillRunning(f"{message} {self.data.get('paused') or ''}".rstrip())
            time.sleep(min(pause_s, left_s))
            pause_s = min(1.3 * pause_s, LONGEST_POLL_S)
        return self

    def progress(self) -> Iterator["Batch"]:
        """Gives itself after each change, until it ends."""
        for event in follow(self._connection, f"{self._route}/events", 0, "batch.finished"):
            self.data = event["batch"]
            yield self

    def results(self, *, status: str | None = None) -> Iterator[dict[str, Any]]:
        """Each item as it stands, in order, with its `index`, `status`, `payload` and `error`."""
        return self._connection.items(f"{self._route}/results", status=status, limit=500)

    def payloads(self) -> list[dict[str, Any]]:
        """Waits, and gives a payload for every item or raises BatchFailed."""
        results = list(self.wait().results())
        if failed := [item for item in results if item["payload"] is None]:
            raise BatchFailed(self, failed)
        return [item["payload"] for item in results]

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> Path:
        """Writes the results as a table, in the format that the suffix names."""
        path = Path(path)
        if (kind := path.suffix.lower().removeprefix(".")) not in FORMATS:
            raise UsageError(f"{path.name} must end in .csv or .parquet.")
        table = self._connection.request("GET", f"{self._route}/results", params={"format": kind})
        with path.open("wb" if overwrite else "xb") as file:
            file.write(table.content)
        return path

    def cancel(self) -> "Batch":
        self.data = self._connection.json("POST", f"{self._route}/cancel", repeatable=True)
        return self

    def retry(self, *, cancelled: bool = False, **caps: float) -> "Batch":
        """Queues the failed items again. `max_cost_usd` or `max_tokens` sets a new cap."""
        if unknown := caps.keys() - {"max_cost_usd", "max_tokens"}:
            raise UsageError(f"{min(unknown)} is not one of a batch's caps.")
        options = {"cancelled": cancelled, **caps}
        self.data = self._connection.json("POST", f"{self._route}/retry", params=options)
        return self


class BatchFailed(Error):
    """Some of a batch's items have no payload. `failed` holds their results."""

    def __init__(self, batch: Batch, failed: list[dict[str, Any]]) -> None:
        self.batch, self.failed = batch, failed
        first = f"Item {failed[0]['index']}: {(failed[0]['error'] or {}).get('message')}"
        super().__init__(f"{len(failed)} of {batch.total} items of {batch.id} failed. {first}")
