"""A tenant's spending."""

from collections import defaultdict

from fastapi import APIRouter
from pydantic import BaseModel, Field

from rlmd.api.context import Asker, Service
from rlmd.api.problems import documented
from rlmd.store.counters import Counts, read_counts, shares_in

router = APIRouter(tags=["operations"], responses=documented(401, 503))


class Spending(BaseModel):
    """Model calls, tokens and cost so far."""

    model_calls: int
    prompt_tokens: int
    completion_tokens: int
    cost_usd: float | None = Field(description="Null if any call's price was unknown.")


class TenantSpending(Spending):
    """The whole, and each caller's share of it."""

    by_caller: dict[str, Spending] = Field(description="Mining is in no caller's share.")
    stored_bytes: int | None = Field(description="What counts against the quota. Null to analysts.")


@router.get("/usage")
def get_usage(service: Service, caller: Asker) -> TenantSpending:
    """All calls so far, those of mining and deleted runs included. Analysts get their own."""
    whole = read_counts(service.store.redis, [caller.tenant])
    shares = shares_in(whole)
    if own := caller.only_sees:
        whole = shares.get(own, defaultdict(float))
        shares = {own: whole}
    by_caller = {name: _spending(shares[name]) for name in sorted(shares)}
    stored = None if own else service.store.quotas.used(caller.tenant)
    return TenantSpending(**dict(_spending(whole)), by_caller=by_caller, stored_bytes=stored)


def _spending(counts: Counts) -> Spending:
    return Spending(
        model_calls=int(counts["model_calls"]),
        prompt_tokens=int(counts["tokens:prompt"]),
        completion_tokens=int(counts["tokens:completion"]),
        cost_usd=None if counts["unpriced_model_calls"] else counts["cost_usd"],
    )
