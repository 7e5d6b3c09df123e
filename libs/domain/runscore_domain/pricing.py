"""Prices model calls with the data that comes with `genai-prices`. What cannot be priced is unpriced, never free."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from urllib.parse import urlsplit

from runscore_contracts import usage
from runscore_contracts.evaluations import Usage
from runscore_contracts.orgs import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_SELF_HOSTED = re.compile(r"(?:hosted_)?(?:ollama|vllm|llama.?cpp|llamafile|lm.?studio|sglang|mlx|local)")
_AS_OLLAMA_NAMES_THEM = re.compile(r":(?:latest$|[\d.x]+[bm]\b)")
_SELF_HOSTED_BY_PORT = {11434: "ollama", 1234: "lmstudio"}
_ON_BEDROCK = re.compile(r"(?:^|/)((?:[a-z-]+\.)?[a-z][a-z0-9]+\.[a-z][\w.-]*(?::\d+)*)$")
_MOST_DOLLARS = 10**9
_IN_EVERY_CALL = (usage.INPUT, usage.OUTPUT, usage.CACHE_READ, usage.CACHE_WRITE, usage.COST, usage.TIER)
_LIBRARYS_NAMES = {usage.REASONING: "output_reasoning_tokens"}
# The library keeps a model's other price lists under these names.
_NAMES_OF_TIERS = ("service_tier", "processing", "speed")


class Units(NamedTuple):
    """Says what a call used. The tokens read from a cache and the tokens written to one are counted within `input`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    others: tuple[tuple[str, float], ...] = ()
    """These are finer kinds of token and units that are not tokens, under the library's names."""
    tier: str | None = None

    @property
    def has_only_tokens(self) -> bool:
        return all(name not in usage.OTHER_UNITS for name, _ in self.others)


class ModelCall(NamedTuple):
    """These fields decide what a model call costs."""

    model: str | None
    provider: str | None
    units: Units | None
    stated_cost: Decimal | None

    @classmethod
    def from_usage(cls, model: str | None, provider: str | None, used: Mapping[str, Any]) -> Self:
        """`used` has the fields that `usage.read_usage` gives."""
        read, written = used.get(usage.INPUT), used.get(usage.OUTPUT)
        if written is None and "embed" in (model or ""):
            written = 0
        others = tuple(
            (_LIBRARYS_NAMES.get(name, name), used[name]) for name in used if name not in _IN_EVERY_CALL
        )
        cached = used.get(usage.CACHE_READ) or 0, used.get(usage.CACHE_WRITE) or 0
        units = Units(read or 0, written or 0, *cached, others, used.get(usage.TIER))
        # One count alone would give a part of the price that would pass for all of it, and a stream may report zeros.
        has_tokens = bool(read or written)
        is_whole = None not in (read, written) if has_tokens else not units.has_only_tokens
        cost = used.get(usage.COST)
        # Senders that do not know a price write 0.
        is_stated = cost is not None and cost < _MOST_DOLLARS and (cost or not has_tokens)
        # The cost is a decimal, so that a sum does not depend on its order.
        return cls(
            model, provider, units if is_whole else None, round(Decimal(str(cost)), 12) if is_stated else None
        )

    def at_org_prices(self, prices: Mapping[str, Price]) -> Self:
        """An organisation's price yields to a stated cost, and overrides the public price. It is for tokens alone."""
        price = prices.get(self.model or "")
        if not (price and self.units and self.stated_cost is None):
            return self
        if not self.units.has_only_tokens:
            return self._replace(units=None)
        stated = price.input, price.output, price.cache_read, price.cache_write
        fresh, output, cache_read, cache_write = (
            (price.input if one is None else one) / 10**6 for one in stated
        )
        rates = _Rates(Decimal(), fresh, output, cache_read, cache_write, math.inf)
        return self._replace(stated_cost=_cost_at_rates(rates, self.units))

    def cost_at(self, time: datetime) -> Decimal | None:
        if self.stated_cost is not None or not (self.model and self.units):
            return self.stated_cost
        if self.model.endswith(":free"):
            return Decimal()
        known = find_model_info(self.model, self.provider)
        return _cost_at_public_price(known, self.units, time) if known else None


class _Rates(NamedTuple):
    call: Decimal
    fresh: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal
    hold_below: float
    """The next price tier begins at this number of input tokens."""


_rates: dict[int, _Rates] = {}


def judges_usage_with_cost(used: Usage, provider_url: str, org_prices: Mapping[str, Price]) -> Usage:
    """Prices the call at today's rates, so the call must have just been made."""
    stated = {usage.INPUT: used.input_tokens, usage.OUTPUT: used.output_tokens} | used.as_stated
    call = ModelCall.from_usage(used.model, provider_at_url(provider_url), stated)
    cost = call.at_org_prices(org_prices).cost_at(datetime.now(UTC))
    return used.model_copy(update={"cost_usd": None if cost is None else float(cost)})


@lru_cache(maxsize=256)
def provider_at_url(url: str) -> str | None:
    """Returns None for a gateway of the user's own, whose models are then priced by their names."""
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        return get_snapshot().find_provider(None, None, url).id
    return _SELF_HOSTED_BY_PORT.get(urlsplit(url).port or 0)


@lru_cache(maxsize=1024)
def find_model_info(name: str, provider_id: str | None = None) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    name = name.lower().removeprefix("models/")
    provider_id = provider_id and provider_id.lower().removesuffix(".chat")
    hosts = provider_id or "", name.partition("/")[0] if "/" in name else ""
    if any(map(_SELF_HOSTED.match, hosts)) or _AS_OLLAMA_NAMES_THEM.search(name):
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


def _cost_at_public_price(model: "ModelInfo", units: Units, time: datetime) -> Decimal | None:
    if units.tier:
        lists = (one.when for one in model.price_variants or ())
        wanted = next((one for one in lists if units.tier in map(one.get, _NAMES_OF_TIERS)), None)
        return _cost_from_library(model.get_prices(time, wanted), units) if wanted else None
    price = model.get_prices(time)
    # Nearly every model prices its reasoning as any other output.
    is_plain = all(
        name == "output_reasoning_tokens" and not price.output_reasoning_mtok for name, _ in units.others
    )
    if is_plain and price.input_mtok and price.output_mtok:
        rates = _rates.get(id(price)) or _rates.setdefault(id(price), _rates_per_token(price))
        if units.input < rates.hold_below:
            return _cost_at_rates(rates, units)
    return _cost_from_library(price, units)


def _cost_at_rates(rates: _Rates, units: Units) -> Decimal:
    fresh = units.input - units.cache_read - units.cache_write
    read = fresh * rates.fresh + units.cache_read * rates.cache_read
    return rates.call + read + units.cache_write * rates.cache_write + units.output * rates.output


def _rates_per_token(price: "ModelPrice") -> _Rates:
    """The library is asked once for each price, because it takes longer over one call than several events do."""
    call = _cost_from_library(price, Units()) or Decimal()
    each = Units(input=1), Units(output=1), Units(input=1, cache_read=1), Units(input=1, cache_write=1)
    fresh, output, cache_read, cache_write = ((_cost_from_library(price, one) or call) - call for one in each)
    starts = (tier.start for one in vars(price).values() for tier in getattr(one, "tiers", ()))
    return _Rates(call, fresh, output, cache_read, cache_write, min(starts, default=math.inf))


def _cost_from_library(price: "ModelPrice", units: Units) -> Decimal | None:
    """The library takes a unit that has no price to be free, so such a call is caught here."""
    import genai_prices

    counts: dict[str, Any] = {f"{name}_tokens": getattr(units, name) for name in Units._fields[:4]} | dict(
        units.others
    )
    if "input_audio_seconds" in counts or ("audio_seconds" in counts and not price.output_audio_hours):
        counts |= dict.fromkeys(
            ("audio_seconds", "input_audio_seconds"),
            counts.get("audio_seconds") or counts["input_audio_seconds"],
        )
    if _has_a_unit_without_a_price(price, counts):
        return None
    try:
        return price.calc_price(genai_prices.Usage(**counts))["total_price"]
    except ValueError:
        # The counts contradict each other, or leave it open how much of the cache was audio.
        return None


def _has_a_unit_without_a_price(price: "ModelPrice", counts: Mapping[str, float]) -> bool:
    """A unit has a price if it is a kind of one that does. A model that has no price at all is a free one."""
    from genai_prices.data_units import unit_data

    priced = [
        one["dimensions"] for name, one in unit_data.items() if getattr(price, one.get("price_key", name))
    ]
    return bool(priced) and any(
        count and not any(kind.items() <= unit_data[name]["dimensions"].items() for kind in priced)
        for name, count in counts.items()
    )
