"""Reaching a service from a command, which imports the client only then."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from rlmd.cli.options import settings_from

if TYPE_CHECKING:
    from rlmd_client import Client


def service_at(url: str, config: Path | None) -> "AbstractContextManager[Client]":
    from rlmd.cli.remote import connect

    return connect(url, settings_from(config=config))
