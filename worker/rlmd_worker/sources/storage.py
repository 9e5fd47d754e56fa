"""A tenant's storage: its roots, opened with its own credentials and never with ambient ones."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import AzureStore, ObjectStore, S3Store

from rlmd.admission.roots import Roots
from rlmd.contract.locations import ONELAKE, Location
from rlmd.errors import SourceError
from rlmd.settings import TenantSettings
from rlmd_worker.outbound.credentials import STORAGE_SCOPE, Tokens, tokens_of

RETRIES: Any = {"max_retries": 5, "retry_timeout": timedelta(seconds=60)}


@dataclass(frozen=True)
class Storage:
    """Opens the object stores under a tenant's roots."""

    roots: Roots
    tenant: TenantSettings

    @property
    def tokens(self) -> Tokens:
        return tokens_of(self.tenant.azure.identity)

    def open(self, remote: Location) -> ObjectStore:
        """The location's whole container. Use `remote.key` inside it."""
        options: Any = self._options(remote)
        _hide_ambient_options()
        client: Any = {
            "allow_http": _is_plain_http(options),
            "timeout": "1h",
            "read_timeout": "60s",
        }
        common: Any = {"client_options": client, "retry_config": RETRIES}
        if remote.kind == "s3":
            return S3Store(remote.container, **options, **common)
        if "account_key" not in options:
            common["credential_provider"] = self._storage_token
        return AzureStore(remote.container, **options, **common)

    def delta_options(self, remote: Location) -> dict[str, str]:
        """deltalake's `storage_options`. The token in them lasts at least five minutes."""
        options = self._options(remote)
        if remote.kind == "azure" and "account_key" not in options:
            options["bearer_token"] = self.tokens.get(STORAGE_SCOPE).token
        return options | ({"allow_http": "true"} if _is_plain_http(options) else {})

    def _options(self, remote: Location) -> dict[str, str]:
        azure, s3 = self.tenant.azure, self.tenant.s3
        options: dict[str, str | None]
        if remote.kind == "azure":
            is_onelake = remote.account == ONELAKE
            key = None if is_onelake else azure.account_keys.get(remote.account)
            if not (key or azure.credential):
                raise SourceError("The tenant has no Azure credential; the operator sets one.")
            options = {
                "account_name": remote.account,
                "account_key": key.get_secret_value() if key else None,
                "use_fabric_endpoint": "true" if is_onelake else None,
                "endpoint": azure.endpoints.get(remote.account),
            }
        elif s3:
            options = {
                "access_key_id": s3.access_key_id,
                "secret_access_key": s3.secret_access_key.get_secret_value(),
                "region": s3.region,
                "endpoint": s3.endpoint,
            }
        else:
            raise SourceError("The tenant has no S3 credential; the operator sets one.")
        return {name: value for name, value in options.items() if value}

    def _storage_token(self) -> Any:
        token = self.tokens.get(STORAGE_SCOPE)
        return {"token": token.token, "expires_at": datetime.fromtimestamp(token.expires_on, UTC)}


@contextmanager
def explained(location: Location) -> Iterator[None]:
    """Turns a storage failure into a SourceError that names the place."""
    try:
        yield
    except FileNotFoundError:
        raise SourceError(f"{location} does not exist.") from None
    except (PermissionDeniedError, UnauthenticatedError, PermissionError):
        raise SourceError(f"The tenant's credential has no access to {location}.") from None
    except (BaseError, OSError) as error:
        reason = " ".join(str(error).partition("Debug source")[0].split())[:300]
        raise SourceError(f"{location} cannot be reached: {reason}") from None


def _hide_ambient_options() -> None:
    """obstore adds every `AWS_*` and `AZURE_*` variable to a store's options, and has no switch.

    This takes them from native code only. They stay in `os.environ`, where models, tools and
    sign-in find them, and the operator's blob store was opened before any run. They are not put
    back, as setting a variable can crash a thread that is reading one.
    """
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_")):
            os.unsetenv(name)


def _is_plain_http(options: dict[str, str]) -> bool:
    return options.get("endpoint", "").startswith("http://")
