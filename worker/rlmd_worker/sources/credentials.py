"""Entra tokens. Credentials stay in the worker, and are always chosen explicitly."""

import threading
import time
from functools import cache
from typing import TYPE_CHECKING, Any

from rlmd.errors import SourceError
from rlmd.settings import AzureIdentity

if TYPE_CHECKING:
    from azure.core.credentials import AccessToken

STORAGE_SCOPE = "https://storage.azure.com/.default"
POWER_BI_SCOPE = "https://analysis.windows.net/powerbi/api/.default"
RENEW_BEFORE_S = 300


class Tokens:
    """Thread-safe. Ask for a token at each use: it is renewed as it nears its end."""

    def __init__(self, identity: AzureIdentity) -> None:
        self._identity = identity
        self._credential: Any = None
        self._tokens: dict[str, AccessToken] = {}
        self._lock = threading.Lock()

    def get(self, scope: str) -> "AccessToken":
        with self._lock:
            token = self._tokens.get(scope)
            if token is None or token.expires_on < time.time() + RENEW_BEFORE_S:
                token = self._tokens[scope] = self._request(scope)
            return token

    def _request(self, scope: str) -> "AccessToken":
        try:
            self._credential = self._credential or _credential(self._identity)
            token: AccessToken = self._credential.get_token(scope)
        except SourceError:
            raise
        except Exception as error:  # azure-identity lets its libraries' errors through.
            reason = " ".join(str(error).split())[:300]
            raise SourceError(f"Signing in to Azure failed: {reason}") from None
        return token


@cache
def tokens_of(identity: AzureIdentity) -> Tokens:
    return Tokens(identity)


def _credential(identity: AzureIdentity) -> Any:
    from azure.identity import ClientSecretCredential, ManagedIdentityCredential

    if identity.credential == "managed_identity":
        return ManagedIdentityCredential(client_id=identity.client_id, retry_total=2)
    if identity.tenant_id and identity.client_id and identity.client_secret:
        return ClientSecretCredential(
            identity.tenant_id,
            identity.client_id,
            identity.client_secret.get_secret_value(),
            authority=identity.authority,
            disable_instance_discovery=True,
            retry_total=2,
        )
    raise SourceError("The tenant has no Azure credential; the operator sets one in rlmd.toml.")
