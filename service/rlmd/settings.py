"""Settings, from `RLMD_*` variables and `rlmd.toml`. Variables win."""

import os
import re
import tomllib
from collections.abc import Set
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import unquote, urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from rlmd.contract.callers import Role
from rlmd.contract.databases import DatabaseAddress
from rlmd.contract.documents import invalid_from
from rlmd.contract.masks import Mask
from rlmd.contract.patterns import NAME
from rlmd.errors import SetupError

DEFAULT = "default"
"""The name of the model and of the tenant that need no `rlmd.toml`."""

EXAMPLE_MODEL = "openai/gpt-6.2-sol"
"""The model that messages suggest. It must have no shutdown date in litellm's table."""


def _from_environment(value: object) -> object:
    if not (isinstance(value, str) and value.startswith("env:")):
        return value
    name = value.removeprefix("env:")
    if not os.environ.get(name):
        raise ValueError(f"the variable {name} is not set")
    return os.environ[name]


Secret = Annotated[SecretStr, BeforeValidator(_from_environment), Field(min_length=1)]
"""A secret, written out or as `env:NAME`."""

Name = Annotated[str, Field(pattern=NAME)]


class Section(BaseModel):
    """A table in the settings file, which refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class AzureIdentity(Section):
    """Who rlmd signs in to Entra as."""

    credential: Literal["service_principal", "managed_identity", "fabric"] | None = None
    tenant_id: str | None = None
    client_id: str | None = Field(None, description="Also picks a user-assigned identity.")
    client_secret: Secret | None = None
    authority: str = "https://login.microsoftonline.com"

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        parts = (self.tenant_id, self.client_id, self.client_secret)
        if self.credential == "service_principal" and not all(parts):
            raise ValueError("a service_principal needs tenant_id, client_id and client_secret")
        if self.client_secret and self.credential != "service_principal":
            raise ValueError('client_secret needs credential = "service_principal"')
        return self


class AzureSettings(AzureIdentity):
    """A tenant's identity, keys and addresses for Azure Storage, OneLake and Power BI."""

    account_keys: dict[str, Secret] = Field({}, description="By storage account; not for OneLake.")
    endpoints: dict[str, str] = Field({}, description="Blob endpoints by account, or `onelake`.")
    power_bi_url: str = "https://api.powerbi.com/v1.0/myorg"

    @property
    def identity(self) -> AzureIdentity:
        return AzureIdentity(**{name: getattr(self, name) for name in AzureIdentity.model_fields})


class GraphSettings(AzureIdentity):
    """Who asks Microsoft Graph for the groups that do not fit in a token."""

    url: str = "https://graph.microsoft.com"


def is_private_channel(url: str) -> bool:
    parts = urlsplit(url)
    is_loopback = parts.hostname in ("localhost", "127.0.0.1", "::1")
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback)


class OidcSettings(Section):
    """The identity provider whose tokens are accepted beside keys."""

    issuer: str
    audience: str | list[str] = Field(min_length=1)
    client_id: str | None = Field(None, description="Lets the inspector sign in.")
    scope: str | None = Field(None, description="What the inspector asks for.")
    graph: GraphSettings | None = None

    @model_validator(mode="after")
    def _has_one_safe_issuer(self) -> Self:
        if not is_private_channel(self.issuer):
            raise ValueError("issuer must be HTTPS, or HTTP on loopback")
        if re.search(r"/(common|organizations|consumers)(/|$)", self.issuer):
            raise ValueError("issuer must name your own directory by its id")
        return self

    @property
    def audiences(self) -> list[str]:
        """Entra writes `api://GUID` in version 1 tokens, and the bare GUID in version 2."""
        given = [self.audience] if isinstance(self.audience, str) else self.audience
        guids = (re.fullmatch(r"api://([0-9a-fA-F-]{36})", each) for each in given)
        return [*given, *(guid[1] for guid in guids if guid)]


class Members(Section):
    """Who has each role. An entry matches a token's `oid`, `sub`, `groups` or `roles`."""

    admin: list[str] = []
    analyst: list[str] = []
    auditor: list[str] = []

    def roles_of(self, labels: Set[str]) -> frozenset[Role]:
        return frozenset(role for role in get_args(Role) if labels & set(getattr(self, role)))


class S3Settings(Section):
    """A tenant's credentials and address for S3."""

    access_key_id: str
    secret_access_key: Secret
    region: str = "us-east-1"
    endpoint: str | None = None


class DatabaseSettings(Section):
    """A database that a tenant's runs may read."""

    url: Secret

    @property
    def address(self) -> DatabaseAddress:
        return DatabaseAddress.of_url(self.url.get_secret_value())

    @field_validator("url")
    @classmethod
    def _is_an_address(cls, url: SecretStr) -> SecretStr:
        DatabaseAddress.of_url(url.get_secret_value())
        return url


class QuerySettings(Section):
    """The limits on one SQL query."""

    timeout_s: float = Field(60, gt=0)
    memory_mb: int = Field(256, ge=32)
    max_rows: int = Field(10_000_000, gt=0)
    max_bytes: int = Field(2**30, gt=0)


class ModelSettings(Section):
    """The model behind one alias, and how to call and price it."""

    model: str = Field(description=f"A litellm name, such as `{EXAMPLE_MODEL}`.")
    api_base: str | None = None
    api_key: Secret | None = None
    api_version: str | None = None
    azure: AzureIdentity | None = Field(None, description="Sign in with Entra, not a key.")
    base_model: str | None = Field(None, description="The model behind a custom deployment name.")
    input_cost_per_token: float | None = Field(None, ge=0)
    output_cost_per_token: float | None = Field(None, ge=0)
    cache_creation_input_token_cost: float | None = Field(None, ge=0)
    cache_read_input_token_cost: float | None = Field(None, ge=0)
    max_output_tokens: int | None = Field(None, gt=0)
    context_window: int | None = Field(None, gt=0, description="Tokens of prompt and reply.")
    escalate_to: str | None = Field(None, description="The alias of a stronger model.")
    max_concurrency: int = Field(64, gt=0, description="Nested calls at once, for its provider.")
    timeout_s: float = Field(600, gt=0)
    retries: int = Field(5, ge=0)
    params: dict[str, Any] = Field({}, description="More arguments for `litellm.completion`.")

    @model_validator(mode="after")
    def _has_both_prices_or_none(self) -> "ModelSettings":
        if (self.input_cost_per_token is None) != (self.output_cost_per_token is None):
            raise ValueError("give both input_cost_per_token and output_cost_per_token")
        cache_prices = (self.cache_creation_input_token_cost, self.cache_read_input_token_cost)
        if self.input_cost_per_token is None and cache_prices != (None, None):
            raise ValueError("a cache price needs input_cost_per_token and output_cost_per_token")
        return self


class TenantSettings(Section):
    """A tenant's key, its quotas and what its runs may reach."""

    key: Secret | None = None
    keys: dict[Name, Secret] = Field({}, description="More keys, so that one can be rotated.")
    members: Members = Members()
    roots: list[str] = []
    azure: AzureSettings = AzureSettings()
    s3: S3Settings | None = None
    databases: dict[Name, DatabaseSettings] = {}
    mask: Mask = Field({}, description="Column patterns, which a request cannot lift.")
    tools: list[str] | None = Field(None, description="The tools and agents allowed; unset, all.")
    max_queued: int = Field(10_000, gt=0, description="Past this, new runs get 429.")
    max_running: int | None = Field(None, gt=0, description="Past this, runs wait in the queue.")
    max_storage_mb: int | None = Field(None, gt=0, description="Of uploads and runs together.")
    webhook_hosts: list[str] = Field([], description="Each a host, `*.domain` or `host:port`.")
    webhook_secret: Secret | None = None

    @model_validator(mode="after")
    def _can_sign_webhooks(self) -> "TenantSettings":
        secret = self.webhook_secret.get_secret_value() if self.webhook_secret else ""
        if self.webhook_hosts and not re.fullmatch(r"whsec_[A-Za-z0-9+/]{32,}={0,2}", secret):
            raise ValueError("webhook_secret must be whsec_ and at least 24 bytes in base64")
        return self

    @model_validator(mode="after")
    def _keeps_the_default_name_free(self) -> Self:
        if DEFAULT in self.keys:
            raise ValueError(f"keys.{DEFAULT} is the name of `key`; choose another")
        return self

    @property
    def named_keys(self) -> dict[str, SecretStr]:
        return ({DEFAULT: self.key} if self.key else {}) | self.keys


class MemorySettings(Section):
    """How guidelines are mined, merged and retired, and how much of memory a run is shown."""

    enabled: bool = True
    embedder: str = Field("sentence-transformers/all-MiniLM-L6-v2", description="Or a folder.")
    model: str | None = Field(None, description="The alias that mines. By default, the run's.")
    guideline_tokens: int = Field(120, ge=20, le=500)
    duplicate_at: float = Field(0.85, gt=0, le=1)
    promote_after: int = Field(3, ge=2)
    retire_after: int = Field(5, ge=1)
    relevance: float = Field(0.25, ge=0, le=1)
    shown: int = Field(5, ge=0)
    budget_tokens: int = Field(500, ge=0)
    cue_calls_a_day: int = Field(50, ge=0, description="For each tenant.")
    definition_tokens: int = Field(4000, ge=0)
    correction_tokens: int = Field(2000, ge=0)


class Settings(BaseSettings):
    """Everything that the operator sets, from options, the environment and the settings file."""

    model_config = SettingsConfigDict(env_prefix="RLMD_", extra="forbid", env_ignore_empty=True)

    data_dir: Path = Path("rlmd-data")
    config: Path | None = None
    api_key: Secret | None = None
    model: str | None = None
    model_api_base: str | None = None
    redis_url: Secret | None = None
    store_url: str | None = None
    store_options: dict[str, Secret] = {}
    roots: list[str] = Field([], description="The default tenant's roots.")
    models: dict[Name, ModelSettings] = {}
    tenants: dict[Name, TenantSettings] = {}
    oidc: OidcSettings | None = None
    skill_dirs: list[Path] = []
    bundled_skills: bool = True
    tool_dirs: list[Path] = []
    agent_dirs: list[Path] = []
    result_format: Literal["toon", "json"] = Field("toon", description="Of tools' results.")
    max_depth: int = Field(2, ge=0, description="How deep child runs may nest.")
    memory: MemorySettings = MemorySettings()
    qdrant_url: str | None = None
    qdrant_api_key: Secret | None = None

    slots: int = Field(256, gt=0, description="Runs that one worker holds at once.")
    batch_slots: int = Field(8, gt=0, description="Of those, for one tenant's batches.")
    sandbox_disk_mb: int = Field(10_240, gt=0)
    sandbox_libraries: list[str] = Field([], description="More packages for the prompt to list.")
    max_memory_mb: int = Field(16_384, gt=0, description="The most that a run may ask for.")
    queries: QuerySettings = QuerySettings()
    max_publish_mb: int = Field(512, gt=0)
    max_body_bytes: int = Field(32 * 2**20, gt=0)
    max_upload_bytes: int = Field(10 * 2**30, gt=0)
    lease_s: float = Field(10, ge=1, description="How long a silent worker keeps its runs.")
    retention_days: float | None = Field(None, gt=0, description="Unset, nothing expires.")
    audit_retention_days: float = Field(365, gt=0)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @model_validator(mode="after")
    def _apply_shortcuts(self) -> "Settings":
        self.data_dir = self.data_dir.resolve()
        if self.model and (DEFAULT not in self.models or self.models[DEFAULT].model != self.model):
            self.models[DEFAULT] = ModelSettings(model=self.model)
        if self.model_api_base and DEFAULT in self.models:
            update = {"api_base": self.model_api_base}
            self.models[DEFAULT] = self.models[DEFAULT].model_copy(update=update)
        tenant = self.tenants.get(DEFAULT, TenantSettings())
        self.tenants[DEFAULT] = tenant.model_copy(
            update={"key": self.api_key or tenant.key, "roots": tenant.roots + self.roots}
        )
        named = [self.memory.model, *(model.escalate_to for model in self.models.values())]
        if unknown := set(named) - {None, *self.models}:
            raise ValueError(f"{unknown.pop()!r} is not one of the models")
        keys = [key for tenant in self.tenants.values() for key in tenant.named_keys.values()]
        if len(set(keys)) < len(keys):
            raise ValueError("two tenants have the same key, or one has it twice")
        if not self.oidc and any(tenant.members != Members() for tenant in self.tenants.values()):
            raise ValueError("a tenant has members, so [oidc] must say who signs them in")
        return self

    @property
    def sends_traces(self) -> bool:
        """OpenTelemetry's own variables decide."""
        exporter = os.environ.get("OTEL_TRACES_EXPORTER")
        if exporter == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
            return False
        endpoints = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
        return bool(exporter or any(map(os.environ.get, endpoints)))

    @property
    def redis_folder(self) -> Path:
        return self.data_dir / "redis"

    @property
    def store_folder(self) -> Path | None:
        """Where blobs are, unless they are in an object store."""
        if not self.store_url:
            return self.data_dir / "store"
        url = urlsplit(self.store_url)
        return Path(unquote(url.path)).resolve() if url.scheme in ("", "file") else None

    @property
    def private_paths(self) -> list[Path]:
        """What no run may read or publish to, whatever the roots say."""
        paths = [self.data_dir, self.store_folder, self.config, Path("/proc"), Path("/dev")]
        paths += [*self.skill_dirs, *self.tool_dirs, *self.agent_dirs]
        return [path.resolve() for path in paths if path]

    def make_data_dir(self) -> Path:
        """Private to its owner, since the service keeps its key there."""
        try:
            self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(f"Choose another --data-dir: {error}.") from None
        return self.data_dir

    def require_model(self) -> None:
        if not self.models:
            raise SetupError(
                f"No model is set: export RLMD_MODEL as a litellm name such as {EXAMPLE_MODEL}, "
                "with the provider's key in its usual variable."
            )


def load_settings(**options: Any) -> Settings:
    """Command-line `options` come first, then variables, then the config file."""
    given = {name: value for name, value in options.items() if value not in (None, [])}
    try:
        values = EnvSettingsSource(Settings)() | given
        if config := values.get("config"):
            values = tomllib.loads(Path(config).read_text(encoding="utf-8-sig")) | values
        return Settings(**values)
    except ValidationError as error:
        # Pydantic's own text repeats the input, which may be a secret.
        faults = (str(invalid_from(fault, "settings")) for fault in error.errors())
        raise SetupError(f"Fix {'; '.join(faults)}.") from None
    except (OSError, ValueError) as error:
        raise SetupError(f"The settings cannot be read: {error}.") from None
