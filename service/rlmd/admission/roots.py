"""Roots: the places that a tenant's runs may read and publish to."""

from pathlib import Path

from rlmd.contract.locations import Location
from rlmd.errors import Invalid
from rlmd.settings import Settings, TenantSettings


class Roots:
    """Finds what a path or URL names, provided that it lies under one of a tenant's roots."""

    def __init__(self, settings: Settings, tenant: str, *, anywhere: bool = False) -> None:
        """`anywhere` is for `rlmd run`, whose user is the operator."""
        roots = settings.tenants.get(tenant, TenantSettings()).roots
        self._folders = [Path(root).resolve() for root in roots if "://" not in root]
        self._remote = [Location.of_url(root) for root in roots if "://" in root]
        self._private = settings.private_paths
        self._anywhere = anywhere
        if anywhere:
            self._folders, self._private = [Path("/")], []

    def locate(self, reference: str, *, must_exist: bool = True) -> Location:
        """A relative path is looked for in each local root in turn. Links are resolved."""
        if "://" in reference:
            location = Location.of_url(reference)
            if self._anywhere or any(root.holds(location) for root in self._remote):
                return location
            raise Invalid(f"{reference[:200]} is not under one of your roots")
        try:
            paths = [(folder / reference).resolve() for folder in self._folders]
            if not (allowed := [path for path in paths if self.allows(path)]):
                raise Invalid(
                    f"{reference[:200]} is neither an uploaded file's id nor a path under "
                    "one of your roots"
                )
            existing = [path for path in allowed if path.exists()]
            candidates = existing if existing or must_exist else allowed
            return Location.of_path(candidates[0])
        except (IndexError, OSError, RuntimeError):
            raise Invalid(f"{reference[:200]} does not exist or cannot be read") from None

    def locate_file(self, reference: str) -> Location:
        location = self.locate(reference)
        is_local = location.kind == "local"
        if Path(reference).name in ("", "..") or (is_local and not location.path.is_file()):
            raise Invalid(f"{reference[:200]} is not a file")
        return location

    def allows(self, real_path: Path) -> bool:
        # A root such as `.` may hold the keys and every tenant's data.
        is_private = any(map(real_path.is_relative_to, self._private))
        return not is_private and any(map(real_path.is_relative_to, self._folders))
