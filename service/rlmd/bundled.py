"""Folders that ship with rlmd."""

from pathlib import Path


def bundled_folder(name: str) -> Path:
    """Inside the package when installed from a wheel, and at the top of a checkout otherwise."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name
