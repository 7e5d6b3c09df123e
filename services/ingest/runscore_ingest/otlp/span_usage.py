"""Finds a span's tokens and cost by the words in its attributes' names, so that a stack need not be known."""

import re
from collections.abc import Iterator
from functools import lru_cache

from runscore_contracts import usage
from runscore_contracts.conversation.messages import Fields, first_present_value, parsed_if_json
from runscore_ingest.otlp.vocabularies import NAMES

_NAMESPACE = re.compile(
    r"(?:.*[._])?(?:usage(?:_details|_metadata)?|token_?usage|tokenUsage|token_count)(?:\.|$)"
)
_COST = re.compile(r"(?:.*\.)?(?=cost(?:_details|_usd)?(?:\.|$)|total_cost)")
# Sums over several calls, and what a request asks for, are not what one call used.
_NOT_OF_THIS_CALL = re.compile(
    r"aggregated|cumulative|total_usage|totalUsage|request\.|parameters|metadata\.(?!usage_metadata$)"
)
_TOKENS_OF_A_SIDE = re.compile(r"(?:^|\.)tokens[._](?:(in|input|prompt)|out|output|completion)$")
# Outside the conventions, these names mean what they do in Anthropic's own reply.
_ANTHROPICS_CACHE_COUNT = re.compile(r"(?!gen_ai\.|llm\.).*\bcache_(?:read|creation)_input_tokens$")
_USAGE_KEYS = ("usage", "usageMetadata", "usage_metadata")
_EMBEDS = re.compile(r"embed", re.IGNORECASE)


@lru_cache(maxsize=4096)
def _name_within_usage(attribute: str) -> str | None:
    """Returns the attribute's name less its namespace, which is empty for a whole object of counts."""
    if _NOT_OF_THIS_CALL.search(attribute):
        return None
    last = attribute.rpartition(".")[2]
    if namespace := _NAMESPACE.match(attribute) or _COST.match(attribute):
        name = attribute[namespace.end() :]
        if name or not attribute.endswith("_token_count"):
            return name if name in ("", "tokens") or usage.unit_named(name) else None
    if side := _TOKENS_OF_A_SIDE.search(attribute):
        return usage.INPUT if side[1] else usage.OUTPUT
    is_named_for_tokens = "token" in last.lower() or last == usage.TIER
    return last if is_named_for_tokens and usage.unit_named(last) else None


def states_token_counts(attributes: Fields) -> bool:
    names = (name for name in map(_name_within_usage, attributes) if name is not None)
    return any(
        name in ("", "tokens") or usage.unit_named(name) in (usage.INPUT, usage.OUTPUT) for name in names
    )


def pop_usage(rest: Fields, provider: object) -> Fields:
    """Returns the usage fields of a `model_response`, and removes the attributes that state single counts."""
    has_anthropics_names = "cache_creation_tokens" in rest or any(map(_ANTHROPICS_CACHE_COUNT.match, rest))
    counts: Fields = {}
    objects = []
    for attribute in [one for one in rest if _name_within_usage(one) is not None]:
        name = _name_within_usage(attribute)
        if name:
            counts.setdefault(usage.INPUT if name == "tokens" else name, parsed_if_json(rest.pop(attribute)))
        elif isinstance(whole := parsed_if_json(rest[attribute]), dict):
            objects.append(whole)
    # The conventions count the cache within the input. OpenLLMetry passes Bedrock's counts on, with a total of the two.
    is_bedrocks = str(provider).lower() in ("aws", "aws.bedrock") and "total_tokens" in counts
    used = usage.read_usage(counts, is_cache_beside_input=is_bedrocks or has_anthropics_names)
    return used | usage.read_usage(objects[0]) if objects else used


def objects_with_usage(response: object, depth: int = 4) -> Iterator[Fields]:
    """Yields the objects within a whole response that have the call's usage, and mostly its model, outermost first."""
    if isinstance(response, list) and response and depth:
        yield from objects_with_usage(response[0], depth - 1)
    elif isinstance(response, dict) and depth:
        if isinstance(first_present_value(response, *_USAGE_KEYS), dict):
            yield response
        for name, value in response.items():
            # A response may repeat its request, whose messages have the usage of earlier calls.
            if name not in ("request", "messages", "content", "tool_calls"):
                yield from objects_with_usage(value, depth - 1)


def with_usage_in_objects(used: Fields, objects: list[Fields]) -> Fields:
    """A provider's whole response may divide the same tokens more finely than its span does, or alone have them."""
    for one in objects:
        own = usage.read_usage(first_present_value(one, *_USAGE_KEYS))
        if all(used.get(unit) in (None, own.get(unit)) for unit in (usage.INPUT, usage.OUTPUT)):
            used = own | used
    return used


def is_embedding(attributes: Fields) -> bool:
    return any(_EMBEDS.search(str(attributes[name])) for name in NAMES.kinds if name in attributes)
