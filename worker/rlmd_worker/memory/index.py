"""The Qdrant index of guidelines and feedback. It holds only vectors, and can be rebuilt."""

import hashlib
import logging
import threading
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from rlmd.contract.entries import Entry
from rlmd.contract.guidelines import Guideline
from rlmd.errors import Unavailable
from rlmd.settings import Settings
from rlmd.store.entries import Entries
from rlmd_worker.memory.embedder import Embedder, Vectors

if TYPE_CHECKING:
    from qdrant_client import QdrantClient
    from qdrant_client.models import PointStruct

logger = logging.getLogger(__name__)

BATCH = 32
BOOKMARK = str(uuid.UUID(int=0))
"""The point whose payload says up to which version a collection is current."""

Aspect = Literal["text", "situation", "cues"]


class Index:
    """A collection for each scope, since local Qdrant applies filters point by point."""

    def __init__(self, settings: Settings, embedder: Embedder) -> None:
        self._settings = settings
        self._embedder = embedder
        self._client: QdrantClient | None = None
        self._client_lock = threading.Lock()
        self._following = threading.Lock()
        self._versions: dict[str, int] = {}

    def exists(self, entries: Entries[Any], scope: str) -> bool:
        if (name := self._collection(entries, scope)) in self._versions:
            return True
        with self._qdrant() as client:
            return client.collection_exists(name)

    def follow(self, entries: Entries[Any], scope: str) -> bool:
        """Take in one batch of the scope's changes. True if that was all of them."""
        from qdrant_client import models

        name = self._collection(entries, scope)
        if name in self._versions and not entries.changed_since(scope, self._versions[name], 1):
            return True
        with self._following:
            self._versions[name] = self._bookmark(name)
            if not (changes := entries.changed_since(scope, self._versions[name], BATCH)):
                return True
            points = self._points([e for e in entries.many(changes) if e.scope == scope])
            gone = set(map(_point, changes)) - {point.id for point in points}
            version = max(changes.values())
            bookmark = models.PointStruct(id=BOOKMARK, vector={}, payload={"version": version})
            with self._qdrant() as client:
                if present := client.retrieve(name, list(gone)):
                    client.delete(name, [point.id for point in present])
                client.upsert(name, [*points, bookmark])
            self._versions[name] = version
        return len(changes) < BATCH

    def nearest(
        self, entries: Entries[Any], scope: str, aspect: Aspect, vector: Vectors, limit: int
    ) -> dict[str, float]:
        """Cosine similarity by id, the best first."""
        name = self._collection(entries, scope)
        with self._qdrant() as client:
            found = client.query_points(name, vector, using=aspect, limit=limit, with_payload=False)
        kind = entries.model.kind
        return {f"{kind}_{uuid.UUID(str(p.id)).hex}": p.score for p in found.points}

    def _points(self, batch: list[Entry]) -> list["PointStruct"]:
        from qdrant_client.models import PointStruct

        wanted = {text for each in batch for texts in texts_of(each).values() for text in texts}
        texts = list(wanted - {""})
        vectors = dict(zip(texts, self._embedder.embed(texts), strict=True)) if texts else {}
        points = []
        for entry in batch:
            aspects = {}
            for aspect, own in texts_of(entry).items():
                if parts := [vectors[text] for text in own if text]:
                    total = np.sum(parts, axis=0)
                    aspects[str(aspect)] = (total / np.linalg.norm(total)).tolist()
            points.append(PointStruct(id=_point(entry.id), vector=aspects))
        return points

    def _bookmark(self, name: str) -> int:
        from qdrant_client import models

        with self._qdrant() as client:
            if not client.collection_exists(name):
                size = self._embedder.embed([""]).shape[1]
                # The vectors have length 1. For COSINE, local mode would scale them at each query.
                space = models.VectorParams(size=size, distance=models.Distance.DOT)
                client.create_collection(name, dict.fromkeys(get_args(Aspect), space))
            points = client.retrieve(name, [BOOKMARK])
        return int(points[0].payload["version"]) if points and points[0].payload else 0

    def _collection(self, entries: Entries[Any], scope: str) -> str:
        identity = f"{self._embedder.name}:{entries.tenant}:{scope}:{get_args(Aspect)}"
        if entries.model is not Guideline:
            identity += f":{entries.model.kind}"
        return f"rlmd-{hashlib.sha256(identity.encode()).hexdigest()[:24]}"

    @contextmanager
    def _qdrant(self) -> Iterator["QdrantClient"]:
        with self._client_lock:
            try:
                self._client = self._client or _connect(self._settings)
                yield self._client
            except Exception as error:
                self._versions.clear()  # A server that comes back may have lost its collections.
                raise Unavailable(_explained(error)) from error


def texts_of(entry: Entry) -> dict[Aspect, list[str]]:
    return {
        "text": [entry.wording()],
        "situation": list(entry.occasions().values()),
        "cues": list(entry.likely_requests()),
    }


def reach_qdrant(settings: Settings) -> None:
    """Raises Unavailable unless the server at `qdrant_url` answers and takes the key."""
    try:
        with closing(_connect(settings)) as client:
            client.get_collections()
    except Exception as error:
        raise Unavailable(_explained(error)) from error


def _explained(error: Exception) -> str:
    """Without the server's own words, since callers of the API read this too."""
    from qdrant_client.http.exceptions import ResponseHandlingException, UnexpectedResponse

    match error:
        case UnexpectedResponse(status_code=401 | 403 as status):
            return f"Qdrant refused the key ({status}); set RLMD_QDRANT_API_KEY to one that writes."
        case UnexpectedResponse(status_code=status):
            return f"Qdrant answered with status {status}."
        case ResponseHandlingException(source=cause):
            return f"Qdrant gave no usable answer ({type(cause).__name__}); check RLMD_QDRANT_URL."
    return f"Qdrant failed with {type(error).__name__}."


def _connect(settings: Settings) -> "QdrantClient":
    from qdrant_client import QdrantClient

    if settings.qdrant_url:
        key = settings.qdrant_api_key.get_secret_value() if settings.qdrant_api_key else None
        return QdrantClient(settings.qdrant_url, api_key=key, timeout=2, check_compatibility=False)
    folder = settings.data_dir / "qdrant"
    try:
        return QdrantClient(path=str(folder), force_disable_check_same_thread=True)
    except RuntimeError as error:
        if "already accessed" not in str(error):
            raise
    logger.warning(
        "Another worker holds %s, so this one keeps its index of guidelines in memory and "
        "rebuilds it at each start. Set RLMD_QDRANT_URL to share one index.",
        folder,
    )
    return QdrantClient(":memory:")


def _point(entry_id: str) -> str:
    return str(uuid.UUID(entry_id.partition("_")[2]))
