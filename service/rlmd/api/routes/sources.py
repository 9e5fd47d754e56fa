"""Finding inputs."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query

from rlmd.admission.roots import Roots
from rlmd.api.context import Service, Tenant
from rlmd.api.problems import documented
from rlmd.contract.browsing import Listed, Listing
from rlmd.errors import Invalid

router = APIRouter(tags=["files"], responses=documented(401, 422, 503))


@router.get("/sources")
def list_sources(
    service: Service,
    tenant: Tenant,
    under: Annotated[
        str | None, Query(max_length=2000, pattern=r"^[^\x00]*$", description="A folder to list.")
    ] = None,
    match: Annotated[str, Query(max_length=200, description="Only names that hold this.")] = "",
) -> Listing:
    """The tenant's roots and databases, or what lies directly under one of its folders."""
    if not under:
        own = service.settings.tenants[tenant]
        roots = [root if "://" in root else str(Path(root).resolve()) for root in own.roots]
        folders = [Listed(kind="folder", reference=root) for root in roots]
        databases = [Listed(kind="database", reference=name) for name in own.databases]
        return Listing(items=folders + databases)
    try:
        folder = Roots(service.settings, tenant).locate(under)
    except Invalid as error:
        raise Invalid(error.reason, field="under") from None
    if folder.kind == "local" and not folder.path.is_dir():
        raise Invalid("is not a folder", field="under")
    listing = service.ask_worker("Listing", "list", tenant=tenant, reference=under, match=match)
    return Listing.model_validate(listing)
