"""The refusals that depend on settings and stored data. They come before a run is queued."""

from fnmatch import fnmatchcase

import httpx

from rlmd.admission.extensions import DECOMPOSE, Extensions
from rlmd.admission.roots import Roots
from rlmd.contract.callers import Caller
from rlmd.contract.databases import DatabaseHandle
from rlmd.contract.documents import require_known
from rlmd.contract.handles import CopiedHandle, FileHandle, FolderHandle, find_handles, source_of
from rlmd.contract.locations import split_path
from rlmd.contract.masks import HOLDS_REAL_VALUES, NO_SEMANTIC_MODELS
from rlmd.contract.semantic_models import SemanticModelHandle
from rlmd.contract.skills import choose_skills
from rlmd.contract.spec import RunSpec
from rlmd.contract.unknown_handles import refuse_unknown_handles
from rlmd.errors import Invalid, RequestError
from rlmd.settings import Settings, TenantSettings
from rlmd.store.store import Store
from rlmd.store.workers import Workers


def check_choices(spec: RunSpec, settings: Settings, extensions: Extensions) -> None:
    """A request can only pick among what the operator has set up."""
    require_known("model", [spec.model], settings.models)
    require_known("sub_model", [spec.sub_model or spec.model], settings.models)
    if spec.checks.second_model is not None:
        require_known("checks.second_opinion", [spec.checks.second_model], settings.models)
    choose_skills(spec, (), extensions.skills)
    require_known("tools", spec.tools, [*extensions.tools, *extensions.agents, DECOMPOSE])
    if hidden := spec.inputs.keys() & spec.tools:
        raise Invalid("would hide the tool of that name", field=f"inputs.{min(hidden)}")
    if spec.limits.memory_mb > settings.max_memory_mb:
        raise Invalid(f"must be at most {settings.max_memory_mb}", field="limits.memory_mb")


def check_reach(spec: RunSpec, caller: Caller, store: Store) -> None:
    """Everything that the spec points at must be the caller's to use."""
    tenant, settings = caller.tenant, store.settings
    refuse_unknown_handles(spec)
    if spec.webhook:
        check_webhook_url(spec.webhook.url, settings.tenants[tenant])
    roots = Roots(settings, tenant)
    for where, handle in find_handles(spec.inputs).items():
        source = source_of(handle)
        try:
            if isinstance(handle, SemanticModelHandle) and settings.tenants[tenant].mask:
                raise Invalid(NO_SEMANTIC_MODELS)
            if source.needs_azure and not settings.tenants[tenant].azure.credential:
                raise Invalid("needs an Azure credential, and your tenant has none")
            if isinstance(handle, FolderHandle):
                split_path(handle.under)
            if isinstance(handle, CopiedHandle) and handle.is_upload:
                store.files.get_for(caller, handle.reference)
            elif isinstance(handle, CopiedHandle) and handle.artifact:
                _require_artifact(*handle.artifact, bool(handle.mask), caller, store)
            elif isinstance(handle, FileHandle):
                roots.locate_file(handle.reference)
            elif isinstance(handle, DatabaseHandle):
                _require_database(handle, settings.tenants[tenant])
            elif source.is_location:
                roots.locate(handle.reference, must_exist=source.must_exist)
        except RequestError as error:
            raise Invalid(error.reason, field=f"inputs.{where}") from None


def check_cost_cap(spec: RunSpec, workers: Workers) -> None:
    """Only workers know prices. With none alive, the one that takes the run refuses it."""
    if spec.limits.max_cost_usd is None:
        return
    unpriced = {model for worker in workers.alive() for model in worker.unpriced_models}
    for model in (spec.model, spec.sub_model, spec.checks.second_model):
        if model in unpriced:
            raise Invalid(
                f"cannot be enforced, as the price of model {model!r} is unknown; "
                "set its prices in rlmd.toml, or use limits.max_tokens",
                field="limits.max_cost_usd",
            )


def check_webhook_url(text: str, tenant: TenantSettings) -> None:
    """A listed host takes HTTPS on the usual port. A listed `host:port` takes HTTP too."""
    try:
        url = httpx.URL(text)
        names = [f"{url.host}:{url.port or (443 if url.scheme == 'https' else 80)}"]
    except (httpx.InvalidURL, ValueError):
        raise Invalid("is not a URL", field="webhook.url") from None
    if url.scheme == "https" and url.port is None:
        names.append(url.host)
    listed = any(fnmatchcase(name, host.lower()) for name in names for host in tenant.webhook_hosts)
    if not listed or url.scheme not in ("http", "https") or url.userinfo:
        raise Invalid("must be HTTPS to one of your tenant's webhook_hosts", field="webhook.url")


def _require_artifact(run_id: str, name: str, has_mask: bool, caller: Caller, store: Store) -> None:
    store.logs.artifact(maker := store.runs.get_for(caller, run_id), name)
    if not has_mask and name in store.logs.history(maker).restored_files:
        raise Invalid(HOLDS_REAL_VALUES)


def _require_database(handle: DatabaseHandle, tenant: TenantSettings) -> None:
    """The reference is not repeated, as it may be an address with a password."""
    if handle.reference not in tenant.databases:
        choices = ", ".join(sorted(tenant.databases)) or "none"
        raise Invalid(f"must name one of your tenant's databases (available: {choices})")
