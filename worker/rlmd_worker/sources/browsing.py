"""Listing a folder for a caller who is choosing a run's inputs."""

from typing import Any

from rlmd.admission.roots import Roots
from rlmd.contract.browsing import MOST_LISTED, Listed, Listing
from rlmd.errors import Invalid, SourceError, Unavailable
from rlmd.settings import Settings
from rlmd_worker.sources.listing import LOG, Folders, Item
from rlmd_worker.sources.storage import Storage


def list_folder(settings: Settings, tenant: str, reference: str, match: str) -> dict[str, Any]:
    roots = Roots(settings, tenant)
    try:
        folder = roots.locate(reference)
        items = Folders(Storage(roots, settings.tenants[tenant]), folder).inside(Item((), folder))
    except (Invalid, SourceError) as error:
        raise Unavailable(str(error)) from None
    if any(item.parts == (LOG,) for item in items):
        return Listing(items=[Listed(kind="delta_table", reference=str(folder))]).model_dump()
    items = [item for item in items if match.casefold() in item.parts[-1].casefold()]
    listed = [
        Listed(
            kind="folder" if item.size is None else "file",
            reference=str(item.location),
            size=item.size,
        )
        for item in items[:MOST_LISTED]
    ]
    return Listing(items=listed, more=len(items) - len(listed)).model_dump()
