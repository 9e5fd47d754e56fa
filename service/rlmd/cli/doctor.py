"""`rlmd doctor`: a real trial of each thing that the service stands on."""

import platform
import re
import secrets
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal

from redis import RedisError

from rlmd.errors import RlmdError, RunFailure, SetupError, StorageFailure
from rlmd.redaction import Redactor
from rlmd.settings import DEFAULT, Settings
from rlmd.store.blobs import Blobs
from rlmd.store.connection import connect
from rlmd.store.suitability import require_suitable

PATIENCE_S = 120
MODEL_TIMEOUT_S = 60
OLDEST_REDIS = (6, 2)
SHUTDOWN_NOTICE = timedelta(days=90)

Trial = Callable[[Settings], str]
"""Says what worked, or raises an RlmdError that says what to do."""


@dataclass(frozen=True)
class Finding:
    """One line of the report. A warning does not fail it."""

    part: str
    verdict: Literal["ok", "warn", "FAIL"]
    text: str


def examine(settings: Settings) -> Iterator[Finding]:
    trials = {
        "sandbox": try_sandbox,
        "redis": try_redis,
        "model": try_model,
        "store": try_store,
        "qdrant": try_qdrant,
    }
    redact = Redactor(settings)
    for part, trial in trials.items():
        ok, outcome = False, _start(trial, settings)
        if wait([outcome], PATIENCE_S).not_done:
            text = f"Check its settings and the network: there was no answer in {PATIENCE_S} s."
        elif error := outcome.exception():
            text = str(error) if isinstance(error, RlmdError) else f"The trial failed: {error}"
        else:
            ok, text = True, outcome.result()
        yield Finding(part, "ok" if ok else "FAIL", " ".join(redact(text).split()))
    yield examine_office(settings)
    for warning in shutdown_warnings(settings, date.today()):
        yield Finding("model", "warn", warning)


def examine_office(settings: Settings) -> Finding:
    """Only a warning if it fails, since workbooks are delivered without it too."""
    from rlmd_worker.processes.office import OfficeFailure, try_office

    try:
        is_recent = try_office(settings.make_data_dir())
    except (OfficeFailure, RlmdError, OSError) as failure:
        advice = "Install LibreOffice Calc, or array formulas are delivered without values."
        return Finding("office", "warn", " ".join(f"{advice} {failure}".split()))
    if not is_recent:
        advice = "Install LibreOffice 24.8 or later: this one lacks FILTER, SORT and UNIQUE."
        return Finding("office", "warn", advice)
    return Finding("office", "ok", "LibreOffice calculated a trial workbook, confined.")


def shutdown_warnings(settings: Settings, today: date) -> Iterator[str]:
    for alias, model in settings.models.items():
        from rlmd_worker.models.profile import ModelProfile  # litellm takes seconds to import.

        day = ModelProfile(model).shutdown_date
        if day and day <= today + SHUTDOWN_NOTICE:
            tense = "was" if day <= today else "will be"
            yield (
                f"Choose another model for '{alias}': litellm's table says that "
                f"{model.base_model or model.model} {tense} retired on {day}."
            )


def try_sandbox(settings: Settings) -> str:
    from rlmd_worker.processes.pool import SandboxPool

    with SandboxPool(settings.make_data_dir() / "scratch"):
        return f"Landlock and seccomp confined a trial sandbox on Linux {platform.release()}."


def try_redis(settings: Settings) -> str:
    if not settings.redis_url:
        return _try_private_redis()
    try:
        with connect(settings) as redis:
            require_suitable(redis)
            facts: Any = redis.info()
    except RedisError as error:
        raise SetupError(f"Start Redis, or fix RLMD_REDIS_URL: {error}") from None
    version = _supported(str(facts["redis_version"]))
    if not facts.get("aof_enabled"):
        return f"Redis {version} answers. Set `appendonly yes`, or its crash can lose runs."
    return f"Redis {version} answers, and keeps an append-only file."


def try_model(settings: Settings) -> str:
    settings.require_model()

    from rlmd_worker.engine.ports import Message, Stop
    from rlmd_worker.models.catalog import local_models

    alias = DEFAULT if DEFAULT in settings.models else next(iter(settings.models))
    chosen = settings.models[alias]
    once = chosen.model_copy(
        update={"retries": 0, "timeout_s": min(chosen.timeout_s, MODEL_TIMEOUT_S)}
    )
    try:
        with local_models({alias: once}, Redactor(settings)) as catalog:
            model = catalog.get(alias)
            # The usual limit, since a reasoning model may refuse a small one.
            model.complete([Message("user", "Reply with OK.")], model.max_output_tokens, Stop())
    except RunFailure as error:
        raise SetupError(f"Check the name, address and key of {chosen.model}. {error}") from None
    return f"{chosen.model} answered as '{alias}'."


def try_store(settings: Settings) -> str:
    if not settings.store_url:
        settings.make_data_dir()
    folder, content = f"doctor-{secrets.token_hex(8)}", secrets.token_bytes(16)
    # Not the URL, nor the client's own error, as either may hold a signature.
    place = settings.store_folder or "the object store"
    try:
        blobs = Blobs.of(settings)
        blobs.put(f"{folder}/trial", content)
        kept = blobs.get(f"{folder}/trial")
        blobs.delete_under(folder)
    except (StorageFailure, OSError) as error:
        raise SetupError(
            f"Make {place} writable, or fix RLMD_STORE_URL and store_options. {error}"
        ) from None
    if kept != content:
        raise SetupError(f"Choose another store: {place} gave back other bytes than it was given.")
    return f"A blob was written, read and deleted in {place}."


def try_qdrant(settings: Settings) -> str:
    if not settings.memory.enabled:
        return "Memory is off, so none is needed."
    if not settings.qdrant_url:
        return "RLMD_QDRANT_URL is not set, so each worker keeps an index of its own."

    from rlmd_worker.memory.index import reach_qdrant

    reach_qdrant(settings)
    return "The server answers, and lists its collections."


def _try_private_redis() -> str:
    if not (program := shutil.which("redis-server") or shutil.which("valkey-server")):
        raise SetupError("Install redis-server, or set RLMD_REDIS_URL. Only `rlmd run` needs none.")
    banner = subprocess.run([program, "--version"], capture_output=True, text=True, check=True)
    version = _supported(banner.stdout.partition("v=")[2].partition(" ")[0])
    return f"`rlmd serve` will start a private one from {program}, version {version}."


def _supported(version: str) -> str:
    if tuple(map(int, re.findall(r"\d+", version))) < OLDEST_REDIS:
        oldest = ".".join(map(str, OLDEST_REDIS))
        raise SetupError(f"Upgrade Redis to {oldest} or later: this is {version}.")
    return version


def _start(trial: Trial, settings: Settings) -> Future[str]:
    outcome: Future[str] = Future()

    def run() -> None:
        try:
            outcome.set_result(trial(settings))
        except Exception as error:
            outcome.set_exception(error)

    # An executor would wait at exit for a trial that hangs.
    threading.Thread(target=run, daemon=True).start()
    return outcome
