"""Roots: the places from which a tenant's runs may read."""

from pathlib import Path

from rlmd.errors import Invalid
from rlmd.settings import Settings


class Roots:
    def __init__(self, settings: Settings, tenant: str) -> None:
        roots = settings.tenants[tenant].roots if tenant in settings.tenants else []
        self._folders = [Path(root).resolve() for root in roots if "://" not in root]
        self._private = settings.private_paths

    def locate(self, reference: str) -> Path:
        """The real path of `reference`. A relative one is looked for in each root in turn."""
        try:
            paths = [(folder / reference).resolve() for folder in self._folders]
            allowed = [path for path in paths if self.allows(path)]
            if "://" in reference or not allowed:
                raise Invalid(
                    f"{reference[:200]} is neither an uploaded file's id nor a path under "
                    "one of your roots"
                )
            return next(path for path in allowed if path.exists())
        except (StopIteration, OSError, RuntimeError):
            raise Invalid(f"{reference[:200]} does not exist or cannot be read") from None

    def locate_file(self, reference: str) -> Path:
        path = self.locate(reference)
        if not path.is_file() or Path(reference).name in ("", ".."):
            raise Invalid(f"{reference[:200]} is not a file")
        return path

    def allows(self, real_path: Path) -> bool:
        # A root such as `.` may hold the keys and every tenant's data.
        return any(map(real_path.is_relative_to, self._folders)) and not any(
            map(real_path.is_relative_to, self._private)
        )
