"""Reads what a model call used, however a provider, a framework or a tracer names and divides it.

The result has the fields of a `model_response`. In those, cached tokens are within `input_tokens`, and reasoning is
within `output_tokens`. Any finer unit has the name that genai-prices gives it.
"""

import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from runscore_contracts.events import parse_token_count

INPUT, OUTPUT, REASONING = "input_tokens", "output_tokens", "reasoning_tokens"
CACHE_READ, CACHE_WRITE = "cached_input_tokens", "cache_write_tokens"
COST, TIER = "cost_usd", "service_tier"
_TOTAL, _TOOL_PROMPT, _PART_OF_COST = "total", "input_tool_tokens", "part of the cost"

OTHER_UNITS = frozenset(
    """web_searches storage_searches social_searches rerank_searches code_executions audio_seconds input_audio_seconds
    output_audio_seconds input_characters input_text_messages input_pixels input_document_pages
    input_annotated_document_pages""".split()  # noqa: SIM905
)
"""These units are not tokens."""

_OTHER_NAMES = {
    **{unit: unit for unit in OTHER_UNITS},
    **dict.fromkeys(("web_search_requests", "num_search_queries"), "web_searches"),
    **dict.fromkeys(("seconds", "billable_audio_seconds"), "audio_seconds"),
    **dict.fromkeys(("service_tier", "speed"), TIER),
    "pages_processed": "input_document_pages",
}
_USUAL_TIERS = ("default", "standard", "standard_only", "auto", "on_demand")

_WORD = re.compile(r"\d+[hm]\b|\d+[hm](?=_)|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SYNONYMS = {
    **dict.fromkeys(("input", "prompt"), "input"),
    **dict.fromkeys(("output", "completion", "candidates", "response"), "output"),
    **dict.fromkeys(("cache", "cached"), "cache"),
    **dict.fromkeys(("write", "creation", "created"), "write"),
    **dict.fromkeys(("reasoning", "thinking", "thought", "thoughts"), "reasoning"),
    "document": "image",
}
_SAY_NOTHING = frozenset(
    "token tokens count details detail content num ephemeral read hit hits use usd billed units".split()  # noqa: SIM905
)
_MODALITIES = frozenset(("audio", "image", "video"))
_DEEPEST = 4
# Anthropic and Bedrock count the cache beside the input. Langfuse does so with every part that it names.
_CACHE_BESIDE_INPUT = re.compile(
    r"cache_?(?:creation|(?:read|write)_?input)|input_cache|cache$", re.IGNORECASE
)


def _words_in(name: str) -> frozenset[str]:
    return frozenset(_SYNONYMS.get(word, word) for word in map(str.lower, _WORD.findall(name))) - _SAY_NOTHING


@lru_cache(maxsize=4096)
def unit_named(name: str) -> str | None:
    """Returns the field that a name such as `promptTokensDetails.cachedTokens` states, if it states one."""
    if unit := _OTHER_NAMES.get("_".join(_WORD.findall(name.rpartition(".")[2])).lower()):
        return unit
    words = _words_in(name)
    if "cost" in words:
        parts = words - {"cost", "total"}
        return (
            COST
            if not parts
            else _PART_OF_COST
            if parts <= {"input", "output", "cache", "write", "reasoning"}
            else None
        )
    if not words - {"total"}:
        return _TOTAL if words else None
    modality = next(iter(words & _MODALITIES), None)
    words -= {"total", "text"} if "cache" in words and "details" not in name.lower() else {"total"}
    match sorted(words - _MODALITIES - ({"input"} if "cache" in words else set())):
        case ["input" | "output" as direction]:
            return f"{direction}_{modality}_tokens" if modality else f"{direction}_tokens"
        case ["cache"]:
            return f"cache_{modality}_read_tokens" if modality else CACHE_READ
        case ["cache", "write"] if not modality:
            return CACHE_WRITE
        case ["1h"] | ["1h", "input"] | ["1h", "cache"] | ["1h", "cache", "write"]:
            return "cache_write_1h_tokens"
        case ["reasoning"] | ["output", "reasoning"] if not modality:
            return REASONING
        case ["citation"] | ["citation", "output"]:
            return "output_citation_tokens"
        case ["input", "tool"] if not modality:
            return _TOOL_PROMPT
    return None


def _named_values(stated: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Gemini and Bedrock list counts as objects that each name a modality or a lifetime."""
    for name, value in stated.items() if prefix.count(".") < _DEEPEST else ():
        if isinstance(value, dict):
            yield from _named_values(value, f"{prefix}{name}.")
        elif not isinstance(value, list):
            yield f"{prefix}{name}", value
        for item in value if isinstance(value, list) else ():
            if isinstance(item, dict) and (kind := item.get("modality") or item.get("ttl")):
                counts = (one for one in item.values() if type(one) is int)
                yield f"{prefix}{name}.{str(kind).rpartition('.')[2]}", next(counts, None)


def parse_amount(value: object) -> float | None:
    """Returns a number that is finite and not negative, also from text."""
    try:
        amount = float(value) if type(value) in (int, float, str) else -1  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        return None
    return amount if math.isfinite(amount) and amount >= 0 else None


def read_usage(stated: Mapping[str, Any], *, is_cache_beside_input: bool | None = None) -> dict[str, Any]:
    """Returns the fields of a `model_response` for an object of counts, which may nest.

    Where the object's own total does not show whether its input count leaves the cache out, its names do, unless the
    caller knows.
    """
    usage: dict[str, Any] = {}
    for name, value in _named_values(stated):
        unit = unit_named(name)
        if unit == TIER:
            if isinstance(value, str) and value.lower() not in _USUAL_TIERS:
                usage[TIER] = value.lower()[:40]
        elif unit == _PART_OF_COST:
            usage[unit] = usage.get(unit, 0) + (parse_amount(value) or 0)
        elif unit:
            is_a_count = unit != COST and not unit.endswith("_seconds")
            # A span may state one count under several names, and leave some of them at 0.
            if (amount := parse_token_count(value) if is_a_count else parse_amount(value)) is not None:
                usage[unit] = max(amount, usage.get(unit, 0))
    if parts_of_cost := usage.pop(_PART_OF_COST, None):
        usage.setdefault(COST, parts_of_cost)
    if is_cache_beside_input is None:
        has_openais_names = "prompt_tokens" in stated or "promptTokens" in stated
        is_cache_beside_input = (
            None if not has_openais_names and any(map(_CACHE_BESIDE_INPUT.match, stated)) else False
        )
    _add_parts_to_their_wholes(
        usage, is_cache_beside_input, is_gemini=any(name.startswith("thoughts") for name in stated)
    )
    return {unit: amount for unit, amount in usage.items() if amount or unit in (INPUT, OUTPUT, COST)}


def _add_parts_to_their_wholes(
    usage: dict[str, Any], is_cache_beside: bool | None, *, is_gemini: bool
) -> None:
    """`is_cache_beside` is None where only the names suggest it, and so a total may overrule it."""
    total, read, written = usage.pop(_TOTAL, None), usage.get(INPUT), usage.get(OUTPUT)
    if read is None:
        return
    cache = usage.get(CACHE_READ, 0) + usage.get(CACHE_WRITE, 0)
    reasoning, tool_prompt = usage.get(REASONING, 0), usage.get(_TOOL_PROMPT, 0)
    unexplained = max((total or 0) - read - (written or 0), 0)
    other_input, other_output = (
        sum(usage.get(f"{way}_{one}_tokens", 0) for one in _MODALITIES) for way in ("input", "output")
    )
    readings = [
        (inputs, outputs)
        for inputs in (0, cache, tool_prompt, cache + other_input)
        for outputs in (0, reasoning, reasoning + other_output)
    ]
    if total and (fitting := [one for one in readings if sum(one) == unexplained]):
        more_input, more_output = fitting[0]
    else:
        more_input = cache if is_cache_beside is None else 0
        # What the total has beyond every named count is thinking, as Gemini's answers in OpenAI's shape have it.
        more_output = max(unexplained - more_input, 0) if total else reasoning * is_gemini
        if more_output and not reasoning:
            usage[REASONING] = more_output
    if is_cache_beside or cache > read:
        more_input = max(more_input, cache)
    if reasoning > (written or 0):
        more_output = max(more_output, reasoning)
    usage[INPUT] = read + more_input
    if written is not None or more_output or total == usage[INPUT]:
        usage[OUTPUT] = (written or 0) + more_output
