"""What a configured model costs and can do, from its settings and litellm's bundled table."""

import re
from typing import Any

import litellm
from litellm.types.utils import Usage

from rlmd.contract.usage import Price
from rlmd.settings import ModelSettings
from rlmd_worker.models.sign_in import FABRIC, litellm_name

OUTPUT_TOKENS_CAP = 16_384
OUTPUT_TOKENS_IF_UNKNOWN = 4_096

_CLAUDE_HOSTS = {"azure", "azure_ai", "bedrock", "litellm_proxy", "openrouter", "vertex_ai"}
_PROMPT_RATES = "input_cost_per_token|cache_creation_input_token_cost"
_COMPLETION_RATES = "output_cost_per_token|output_cost_per_reasoning_token"


class ModelProfile:
    def __init__(self, settings: ModelSettings) -> None:
        self._listed_as = _find_listing(settings.base_model or litellm_name(settings.model))
        listing: dict[str, Any] = litellm.model_cost.get(self._listed_as, {})
        self._service_tier: str | None = settings.params.get("service_tier")
        # Configured prices never reach litellm, which would apply them to every alias of a model.
        self._own_price = _configured_price(settings)

        # Fabric bills in capacity units, so Azure's prices say nothing of it.
        rates = {} if settings.model.startswith(FABRIC) else listing
        self.ceiling_price = self._own_price or _highest_price(rates, self._service_tier)
        self.max_output_tokens: int = settings.max_output_tokens or min(
            int(listing.get("max_output_tokens") or OUTPUT_TOKENS_IF_UNKNOWN), OUTPUT_TOKENS_CAP
        )
        can_cache = not listing or bool(listing.get("supports_prompt_caching"))
        self.needs_cache_marks = can_cache and _is_claude(settings)

    def cost(self, usage: Usage) -> float | None:
        if self.ceiling_price is None:
            return None
        at_most = (
            usage.prompt_tokens * self.ceiling_price.prompt
            + usage.completion_tokens * self.ceiling_price.completion
        )
        return at_most if self._own_price else self._listed_cost(usage) or at_most

    def _listed_cost(self, usage: Usage) -> float | None:
        try:
            costs = litellm.cost_per_token(
                model=self._listed_as,
                prompt_tokens=usage.prompt_tokens,
                completion_tokens=usage.completion_tokens,
                usage_object=usage,
                service_tier=self._service_tier,
            )
        except Exception:  # A reply that was paid for must not be lost to its own pricing.
            return None
        return float(sum(costs))


def _find_listing(name: str) -> str:
    """The model's key in litellm's table, or "" if it has none.

    `litellm.get_model_info` will not do: it asks some providers over the network, and gives a
    price of 0 to a model that only resembles a known one.
    """
    if name in litellm.model_cost:
        return name
    provider, _, rest = name.partition("/")
    bare = rest.rpartition("/")[2]  # Without a route, as in `bedrock/converse/...`.
    if str(litellm.model_cost.get(bare, {}).get("litellm_provider")).startswith(provider):
        return bare
    return ""


def _configured_price(settings: ModelSettings) -> Price | None:
    if settings.input_cost_per_token is None or settings.output_cost_per_token is None:
        return None
    return Price(settings.input_cost_per_token, settings.output_cost_per_token)


def _highest_price(listing: dict[str, Any], service_tier: str | None) -> Price | None:
    def highest(rates: str) -> float:
        names = re.compile(rf"({rates})(_above_\d+k_tokens)?(_{re.escape(service_tier or '')})?")
        tables = [listing, *listing.get("tiered_pricing", [])]
        found = (rate for table in tables for name, rate in table.items() if names.fullmatch(name))
        return float(max(filter(None, found), default=0))

    price = Price(highest(_PROMPT_RATES), highest(_COMPLETION_RATES))
    # The table gives 0 for models that are billed in some other way, such as by the hour.
    return price if price.prompt or price.completion else None


def _is_claude(settings: ModelSettings) -> bool:
    provider = settings.model.partition("/")[0]
    if provider in _CLAUDE_HOSTS or "/" not in settings.model:
        return "claude" in f"{settings.model} {settings.base_model}".lower()
    return provider == "anthropic"
