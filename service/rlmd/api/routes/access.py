"""Signing in, and the audit log."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from rlmd.api.context import Service, SignedIn, Tenant
from rlmd.api.parameters import Limit
from rlmd.api.problems import documented
from rlmd.contract.audit import Action, AuditEntry
from rlmd.contract.callers import Role
from rlmd.contract.run import Page

router = APIRouter(tags=["access"])


class Me(BaseModel):
    """The caller, as the service knows it."""

    name: str = Field(description="As in a run's `created_by`.")
    display_name: str | None
    tenant: str
    roles: list[Role]


class BrowserSignIn(BaseModel):
    """What a page needs for the authorization-code flow with PKCE."""

    authorization_endpoint: str
    token_endpoint: str
    client_id: str
    scope: str


class SignIn(BaseModel):
    """The ways to sign in, besides a key."""

    oidc: BrowserSignIn | None = Field(description="Null unless the operator set `oidc.client_id`.")


@router.get("/me", responses=documented(401, 503))
async def get_me(identity: SignedIn) -> Me:
    """Who the bearer stands for."""
    return Me(
        name=identity.name,
        display_name=identity.display_name,
        tenant=identity.tenant,
        roles=sorted(identity.roles),
    )


@router.get("/sign-in", responses=documented(503))
def get_sign_in(service: Service) -> SignIn:
    """How the inspector signs in. It needs no bearer."""
    oidc, tokens = service.settings.oidc, service.identities.tokens
    if not (oidc and oidc.client_id and tokens):
        return SignIn(oidc=None)
    own = {"client_id": oidc.client_id, "scope": oidc.scope or f"{oidc.audiences[0]}/.default"}
    return SignIn(oidc=BrowserSignIn.model_validate(tokens.issuer.discovered().metadata | own))


@router.get("/audit", responses=documented(401, 422, 503))
def list_audit(
    service: Service,
    tenant: Tenant,
    actor: Annotated[str | None, Query(max_length=300)] = None,
    action: Action | None = None,
    resource: Annotated[str | None, Query(max_length=300)] = None,
    cursor: Annotated[str | None, Query(pattern=r"^[1-9][0-9]{0,14}-[0-9]{1,9}$")] = None,
    limit: Limit = 100,
) -> Page[AuditEntry]:
    """Who did what, newest first. With a filter, a page may be empty and still have a `next`."""
    audit = service.store.audit(tenant)
    return audit.page(cursor, limit, actor=actor, action=action, resource=resource)
