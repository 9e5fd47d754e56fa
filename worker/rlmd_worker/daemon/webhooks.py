"""Telling a caller that a run or batch has ended, or a run asks, as a Standard Webhook."""

import json
import logging
import re
from datetime import UTC, datetime

import httpx
from standardwebhooks import Webhook

from rlmd.admission.refusals import check_webhook_url
from rlmd.errors import Invalid
from rlmd.logs import facts
from rlmd.settings import TenantSettings
from rlmd.store.chores import Chore
from rlmd.store.records import Record
from rlmd.store.store import Store
from rlmd_worker.daemon.waiting import still_waiting

logger = logging.getLogger(__name__)

TIMEOUT_S = 15
RETRY_DELAYS_S = (2, 10, 60, 300, 1800, 7200, 18_000, 36_000, 36_000)
MAX_BODY_BYTES = 2**20


def deliver_webhook(store: Store, chore: Chore) -> float | None:
    """Returns the seconds until the next try, if one is needed."""
    is_question = "#" in chore.subject
    record = still_waiting(store, chore) if is_question else store.runs.get(chore.subject)
    if not record or not (message := _url_and_body(store, record)):
        return None
    return _send(store, record.tenant, *message, chore)


def _url_and_body(store: Store, record: Record) -> tuple[str, str] | None:
    """Apart from sending, so that a slow receiver does not keep the run's log in memory."""
    history = store.logs.history(record)
    if not (webhook := history.spec.webhook):
        return None
    run = store.logs.run(record).model_dump(mode="json")
    if len(json.dumps(run)) > MAX_BODY_BYTES:
        run = record.summary.model_dump(mode="json")
    event = history.events[-1].model_dump(mode="json", include={"type", "at"})
    body = json.dumps({"type": event["type"], "timestamp": event["at"], "data": run})
    return webhook.url, body


def deliver_batch_webhook(store: Store, chore: Chore) -> float | None:
    state = store.batches.get(chore.subject.partition("/")[2])
    if state.chore_subject != chore.subject:  # It was retried, and its next end will be told.
        return None
    batch = state.batch.model_dump(mode="json")
    body = json.dumps({"type": "batch.finished", "timestamp": batch["finished_at"], "data": batch})
    url = store.batches.spec(state.batch.id)["webhook"]["url"]
    return _send(store, state.tenant, url, body, chore)


def _send(store: Store, tenant_name: str, url: str, body: str, chore: Chore) -> float | None:
    tenant = store.settings.tenants.get(tenant_name, TenantSettings())
    if not tenant.webhook_secret:
        return None
    try:
        check_webhook_url(url, tenant)
    except Invalid:
        logger.warning("The webhook's host is no longer allowed.")
        return None
    message_id, now = f"msg_{re.sub('[#/]', '_', chore.subject)}", datetime.now(UTC)
    signer = Webhook(tenant.webhook_secret.get_secret_value())
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signer.sign(message_id, now, body),
    }
    # The URL may hold a key, so neither it nor an error that quotes it is logged.
    answer: int | str
    try:
        with httpx.stream(
            "POST", url, content=body, headers=headers, timeout=TIMEOUT_S
        ) as response:
            answer = response.status_code
            settled = response.is_success or answer == httpx.codes.GONE
    except httpx.HTTPError as error:
        answer, settled = type(error).__name__, False
    logger.info("webhook.sent", extra=facts(answer=answer, attempt=chore.attempt))
    if settled or chore.attempt > len(RETRY_DELAYS_S):
        return None
    return RETRY_DELAYS_S[chore.attempt - 1]
