"""The client."""

import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

from rlmd_client.batches import Batch, batch_route
from rlmd_client.bearers import AzureCredential, Bearer, bearer_of
from rlmd_client.connection import Connection
from rlmd_client.downloads import save
from rlmd_client.errors import ApiError, Conflict, Error, Invalid, RecipeRejected, UsageError
from rlmd_client.folders import zipped
from rlmd_client.frames import frames_as_files
from rlmd_client.runs import Run, RunFailed, route_of
from rlmd_client.specs import as_json, contract, handle_key, readable
from rlmd_client.validators import as_validator

LOCAL_URL = "http://127.0.0.1:8000"
MAX_ITEMS = 10_000
NO_ROOM = (httpx.codes.TOO_MANY_REQUESTS, httpx.codes.INSUFFICIENT_STORAGE)

Job = TypeVar("Job", Run, Batch)
Upload = Callable[[Path], str]
"""Gives the id for a local file or folder."""


class Client:
    """Starts and finds runs at an rlmd service.

    `url` and `key` default to `RLMD_URL` and `RLMD_API_KEY`. Retries last `retry_s` seconds.
    In place of a key, `credential` is an Azure credential with its `scope`, or a function that
    gives a token. `tenant` chooses, for a member of several.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        credential: AzureCredential | Bearer | None = None,
        scope: str | None = None,
        tenant: str | None = None,
        retry_s: float = 120,
    ):
        url = url or os.environ.get("RLMD_URL") or LOCAL_URL
        tenant = tenant or os.environ.get("RLMD_TENANT")
        bearer = bearer_of(key, credential, scope)
        self._connection = Connection(url.strip(), bearer, retry_s, tenant)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def run(self, task: str | None = None, **spec: Any) -> Run:
        """Submits and waits. An interrupt cancels the run, since the caller has no hold on it."""
        return _wait_or_cancel(self.submit(task, **spec))

    def submit(
        self,
        task: str | None = None,
        *,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | Sequence[str] | None = None,
        validators: Sequence[Callable[..., Any] | Mapping[str, Any]] | None = None,
        idempotency_key: str | None = None,
        **fields: Any,
    ) -> Run:
        """Starts a run. Other keywords are fields of the spec, such as `limits` or `recipe`."""
        spec = _spec(task=task, inputs=inputs, outputs=outputs, validators=validators, **fields)
        with frames_as_files(spec.get("inputs")) as inputs:
            body = partial(_body, spec | _given(inputs=inputs))
            return Run(self._connection, self._start("/runs", body, idempotency_key), self.run)

    def map(
        self, task: str | None = None, each: Iterable[Mapping[str, Any]] = (), **spec: Any
    ) -> Batch:
        """Runs a task on each of many inputs, and waits. An interrupt cancels the batch."""
        return _wait_or_cancel(self.submit_batch(task, each, **spec))

    def submit_batch(
        self,
        task: str | None = None,
        each: Iterable[Mapping[str, Any]] = (),
        *,
        idempotency_key: str | None = None,
        **fields: Any,
    ) -> Batch:
        """Starts a batch. `each` gives every item's own inputs, and the rest is as for `submit`."""
        spec, items = _spec(task=task, **fields), list(each)
        if not 0 < len(items) <= MAX_ITEMS or not all(isinstance(i, Mapping) for i in items):
            raise UsageError(f"each must hold from 1 to {MAX_ITEMS:,} dicts of inputs.")
        with frames_as_files({"inputs": spec.get("inputs"), "each": items}) as given:

            def body(upload: Upload) -> dict[str, Any]:
                shared = _body(spec | _given(inputs=given["inputs"]), upload)
                return {"spec": shared, "each": as_json(given["each"], "each", upload)}

            return Batch(self._connection, self._start("/batches", body, idempotency_key))

    def get_batch(self, batch_id: str) -> Batch:
        return Batch(self._connection, self._connection.json("GET", batch_route(batch_id)))

    def batches(self) -> Iterator[Batch]:
        """Newest first."""
        return (Batch(self._connection, each) for each in self._connection.items("/batches"))

    def _start(
        self, route: str, make_body: Callable[[Upload], dict[str, Any]], idempotency_key: str | None
    ) -> dict[str, Any]:
        # The first pass only notes the files, so that a fault is found before any is sent.
        uploads: dict[Path, str] = {}
        body = make_body(lambda path: uploads.setdefault(path, ""))
        headers = {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
        try:
            for path in uploads:
                uploads[path] = self._upload(path, headers)[handle_key(path)]
            body = make_body(uploads.__getitem__) if uploads else body
            return self._connection.json("POST", route, json=body, headers=headers)
        except ApiError as refusal:
            if not (isinstance(refusal, Invalid) or refusal.status in NO_ROOM):
                raise  # The run may have started.
            # With the caller's own key, an earlier run may be using them.
            for file_id in filter(None, [] if idempotency_key else uploads.values()):
                with suppress(Error):
                    self.request("DELETE", f"/files/{file_id}")
            raise

    def upload(self, path: str | os.PathLike[str]) -> dict[str, str]:
        """Sends a file or folder once, and gives a handle that any number of runs can take."""
        return self._upload(readable(path, "upload"), {"Idempotency-Key": uuid.uuid4().hex})

    def _upload(self, path: Path, headers: dict[str, str]) -> dict[str, str]:
        name = f"{path.resolve().name}.zip" if path.is_dir() else path.name
        with zipped(path) if path.is_dir() else path.open("rb") as file:
            form = {"file": (name, file)}
            stored = self._connection.json("POST", "/files", files=form, headers=headers)
        return {handle_key(path): stored["id"]}

    def uploads(self) -> Iterator[dict[str, Any]]:
        """Newest first, each with its `id`, `name` and `size`."""
        return self._connection.items("/files")

    def download(self, file_id: str, folder: str | os.PathLike[str]) -> Path:
        """Saves an uploaded file in `folder`, under its own name."""
        route = f"/files/{quote(file_id, safe='')}"
        upload = self._connection.json("GET", route)
        return save(self._connection, f"{route}/content", upload, Path(folder), overwrite=False)

    def get(self, run_id: str) -> Run:
        return Run(self._connection, self._connection.json("GET", route_of(run_id)), self.run)

    def runs(
        self, *, status: str | None = None, metadata: Mapping[str, str] | None = None
    ) -> Iterator[Run]:
        """Newest first, fetched a page at a time."""
        pairs = [f"{name}={value}" for name, value in (metadata or {}).items()]
        for summary in self._connection.items("/runs", status=status, metadata=pairs):
            yield Run(self._connection, summary, self.run)

    def make_recipe(self, run: Run | str, *, name: str | None = None) -> dict[str, Any]:
        """Turns a run that succeeded into a recipe, and waits until that is ready."""
        new = _given(run_id=run.id if isinstance(run, Run) else run, name=name)
        recipe = self._connection.json("POST", "/recipes", json=new)
        with suppress(RunFailed):  # The recipe has the reason.
            self.get(recipe["build_run_id"]).wait()
        recipe = self._connection.json("GET", f"/recipes/{recipe['id']}")
        if recipe["status"] == "rejected":
            raise RecipeRejected(recipe["reason"])
        return recipe

    def recipes(self) -> Iterator[dict[str, Any]]:
        return self._connection.items("/recipes")

    def recipe_versions(self, name: str) -> Iterator[dict[str, Any]]:
        """Newest first. Here and below, an id will do for the name."""
        return self._connection.items(f"{_recipe_route(name)}/versions")

    def compare_recipe(self, name: str, old: int, new: int) -> dict[str, Any]:
        versions = {"old": old, "new": new}
        return self._connection.json("GET", f"{_recipe_route(name)}/compare", params=versions)

    def withdraw_recipe(self, name: str, version: int) -> dict[str, Any]:
        route = f"{_recipe_route(name)}/versions/{version:d}/withdraw"
        return self._connection.json("POST", route, repeatable=True)

    def define(self, term: str, text: str, **fields: Any) -> dict[str, Any]:
        """Says what a term means. Other keywords are `synonyms` and `scope`."""
        new = {"term": term, "text": text, **fields}
        return self._connection.json("POST", "/definitions", json=new)

    def definitions(self, *, scope: str | None = None) -> Iterator[dict[str, Any]]:
        return self._connection.items("/definitions", scope=scope)

    def edit_definition(self, definition_id: str, **changes: Any) -> dict[str, Any]:
        """With the `version` that you read, it raises Conflict if someone has changed it since."""
        route = f"/definitions/{quote(definition_id, safe='')}"
        return self._connection.json("PATCH", route, json=changes)

    def delete_definition(self, definition_id: str) -> None:
        self.request("DELETE", f"/definitions/{quote(definition_id, safe='')}")

    def import_definitions(self, path: str | os.PathLike[str], *, scope: str = "default") -> int:
        """Adds those in a CSV or YAML file, and says how many there were."""
        if (path := readable(path, "path")).is_dir():
            raise UsageError(f"{path} is a folder; name a CSV or YAML file.")
        sent = {"content": path.read_bytes(), "params": {"scope": scope}}
        answer = self.request("POST", "/definitions/import", repeatable=True, **sent)
        return int(answer.json()["imported"])

    def verdicts(self, *, scope: str | None = None) -> Iterator[dict[str, Any]]:
        """The feedback that people have given, newest first."""
        return self._connection.items("/feedback", scope=scope)

    def approve_feedback(self, feedback_id: str) -> dict[str, Any]:
        route = f"/feedback/{quote(feedback_id, safe='')}/approve"
        return self._connection.json("POST", route, repeatable=True)

    def withdraw_feedback(self, feedback_id: str) -> None:
        self.request("DELETE", f"/feedback/{quote(feedback_id, safe='')}")

    def guidelines(self, *, scope: str | None = None) -> Iterator[dict[str, Any]]:
        return self._connection.items("/guidelines", scope=scope)

    def add_guideline(self, text: str, **fields: Any) -> dict[str, Any]:
        return self._connection.json("POST", "/guidelines", json={"text": text, **fields})

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Any route, with the key, safe retries and typed errors. Options are those of httpx."""
        return self._connection.request(method, path, **options)


def _wait_or_cancel(job: Job) -> Job:
    try:
        return job.wait()
    except KeyboardInterrupt:
        with suppress(Conflict):  # It ended first.
            job.cancel()
        raise


def _recipe_route(name: str) -> str:
    return f"/recipes/{quote(name, safe='')}"


def _spec(outputs: Any = None, validators: Any = None, **fields: Any) -> dict[str, Any]:
    if not isinstance(validators, list | tuple | None):
        raise UsageError("validators must be a list.")
    sources = validators and [as_validator(validator) for validator in validators]
    return _given(outputs=contract(outputs), validators=sources, **fields)


def _body(spec: dict[str, Any], upload: Upload) -> dict[str, Any]:
    def refuse(path: Path) -> str:
        raise UsageError(f"{path} can be given only among the inputs.")

    return {
        name: as_json(value, name, upload if name == "inputs" else refuse)
        for name, value in spec.items()
    }


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
