"""Prices model calls with the data that comes with `genai-prices`. An unknown model is unpriced, never free."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from runscore_contracts.evaluations import Usage
from runscore_contracts.orgs import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_SELF_HOSTED = frozenset({"ollama", "vllm", "llama.cpp", "llamacpp", "lmstudio", "local"})
_AS_OLLAMA_NAMES_THEM = re.compile(r":(?:latest$|[\d.x]+[bm]\b)")
_ON_BEDROCK = re.compile(r"(?:^|/)((?:[a-z-]+\.)?[a-z][a-z0-9]+\.[a-z][\w.-]*(?::\d+)*)$")


class Tokens(NamedTuple):
    """The tokens read from a cache and the tokens written to one are counted within `input`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class _Rates(NamedTuple):
    call: Decimal
    fresh: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal
    hold_below: float
    """The next price tier begins at this number of input tokens."""


_rates: dict[int, _Rates] = {}


@lru_cache(maxsize=1024)
def find_model_info(name: str, provider_id: str | None = None) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    name = name.lower().removeprefix("models/")
    if provider_id in _SELF_HOSTED or _AS_OLLAMA_NAMES_THEM.search(name):
        return None
    # The stated provider is tried first, because one model can cost several times as much at another host.
    readings: list[tuple[str, str | None]] = [(name, provider_id)] if provider_id else []
    readings += [(name, "openai")] if name.startswith(("ft:", "text-embedding-")) else []
    # The provider "litellm" makes the library read the `provider/model` form that gateways use.
    readings += [(name, "litellm" if "/" in name else None), (name.replace(":", "/", 1), "litellm")]
    readings += [(found[1], "aws")] if (found := _ON_BEDROCK.search(name)) else []
    for reference, provider in readings:
        with suppress(LookupError):
            if provider != "litellm" or "/" in reference:
                return get_snapshot().find_provider_model(reference, None, provider, None)[1]
    return None


def cost_at_public_price(
    model: str, tokens: Tokens, at: datetime, provider: str | None = None
) -> Decimal | None:
    if (known := find_model_info(model, provider and provider.lower().removesuffix(".chat"))) is None:
        return None
    tokens = _with_cached_tokens_in_input(tokens)
    price = known.get_prices(at)
    rates = _rates.get(id(price)) or _rates.setdefault(id(price), _rates_per_token(price))
    if tokens.input >= rates.hold_below:
        return _cost_from_library(price, tokens)
    return _cost_at_rates(rates, tokens)


def cost_at_org_price(price: Price, tokens: Tokens) -> Decimal:
    stated = price.input, price.output, price.cache_read, price.cache_write
    fresh, output, cache_read, cache_write = ((price.input if one is None else one) / 10**6 for one in stated)
    rates = _Rates(Decimal(), fresh, output, cache_read, cache_write, math.inf)
    return _cost_at_rates(rates, _with_cached_tokens_in_input(tokens))


def _with_cached_tokens_in_input(tokens: Tokens) -> Tokens:
    """Some senders leave cached tokens out of the input count, as Anthropic's own counts do."""
    cached = tokens.cache_read + tokens.cache_write
    return tokens._replace(input=tokens.input + cached) if cached > tokens.input else tokens


def _cost_at_rates(rates: _Rates, tokens: Tokens) -> Decimal:
    fresh = tokens.input - tokens.cache_read - tokens.cache_write
    read = fresh * rates.fresh + tokens.cache_read * rates.cache_read
    return rates.call + read + tokens.cache_write * rates.cache_write + tokens.output * rates.output


def _rates_per_token(price: "ModelPrice") -> _Rates:
    """The library is asked once for each price, because it takes longer over one call than several events do."""
    call = _cost_from_library(price, Tokens())
    units = Tokens(input=1), Tokens(output=1), Tokens(input=1, cache_read=1), Tokens(input=1, cache_write=1)
    fresh, output, cache_read, cache_write = (_cost_from_library(price, one) - call for one in units)
    starts = (tier.start for one in vars(price).values() for tier in getattr(one, "tiers", ()))
    return _Rates(call, fresh, output, cache_read, cache_write, min(starts, default=math.inf))


def _cost_from_library(price: "ModelPrice", tokens: Tokens) -> Decimal:
    import genai_prices

    counts = {f"{name}_tokens": count for name, count in tokens._asdict().items()}
    return price.calc_price(genai_prices.Usage(**counts))["total_price"]


def usage_with_cost(usage: Usage, model: str) -> Usage:
    """Prices the call at today's rates, so the call must have just been made."""
    tokens = Tokens(usage.input_tokens, usage.output_tokens, usage.cached_input_tokens)
    cost = cost_at_public_price(model, tokens, datetime.now(UTC))
    return usage.model_copy(update={"cost_usd": None if cost is None else float(cost)})
