"""Keeping the last of a disk free."""

import shutil
from pathlib import Path

from rlmd.errors import StorageFailure
from rlmd.shares import is_within_share

RESERVED_BYTES = 32 * 2**20
"""What uploads, artifacts and copies leave free, for logs and the runs that are under way."""


def free_bytes(folder: Path) -> int:
    """Beyond the reserve, and so negative on a full disk."""
    return shutil.disk_usage(folder).free - RESERVED_BYTES


def require_room_to_copy(folder: Path, size: int, copied: int = 0) -> None:
    """For a file of `size` bytes that a worker is copying into its scratch folder."""
    if not is_within_share(size, free_bytes(folder) - (size - copied)):
        raise StorageFailure("The worker's disk has too little room left.", full=True)
