"""What a call used and cost, from each provider's own object of counts."""

import json
from datetime import UTC, datetime

import genai_prices
import pytest

from runscore_contracts.orgs import Price
from runscore_contracts.usage import read_usage
from runscore_domain.pricing import provider_at_url
from runscore_ingest.events.parsing import parse_event
from tests.support.api import event

AT = datetime(2027, 1, 3, tzinfo=UTC)
# Each of these is one call: 1,000 tokens in, of which 300 were cached, and 100 out, of which 40 were reasoning.
ONE_CALL = {
    "OpenAI's chat": {
        **{"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
        "prompt_tokens_details": {"cached_tokens": 300, "audio_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 40, "rejected_prediction_tokens": 5},
    },
    "xAI": {
        **{"prompt_tokens": 1000, "completion_tokens": 60, "total_tokens": 1100},
        "prompt_tokens_details": {"cached_tokens": 300, "text_tokens": 1000},
        "completion_tokens_details": {"reasoning_tokens": 40},
    },
    "DeepSeek": {
        **{"prompt_tokens": 1000, "completion_tokens": 100, "reasoning_tokens": 40},
        **{"prompt_cache_hit_tokens": 300, "prompt_cache_miss_tokens": 700},
    },
    "Anthropic": {
        **{"input_tokens": 700, "cache_read_input_tokens": 300, "cache_creation_input_tokens": 0},
        **{
            "output_tokens": 100,
            "output_tokens_details": {"thinking_tokens": 40},
            "service_tier": "standard",
        },
    },
    "Bedrock": {"inputTokens": 700, "cacheReadInputTokens": 300, "outputTokens": 100, "reasoningTokens": 40},
    "Gemini": {
        **{"promptTokenCount": 1000, "cachedContentTokenCount": 300, "candidatesTokenCount": 60},
        **{"thoughtsTokenCount": 40, "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 1000}]},
    },
    "Gemini, with its thoughts within its output": {
        "promptTokenCount": 1000,
        "cachedContentTokenCount": 300,
        "candidatesTokenCount": 100,
        "thoughtsTokenCount": 40,
        "totalTokenCount": 1100,
    },
    "LangChain": {
        **{"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100},
        **{"input_token_details": {"cache_read": 300}, "output_token_details": {"reasoning": 40}},
    },
    "Langfuse": {"input": 700, "input_cache_read": 300, "output": 60, "output_reasoning": 40, "total": 1100},
    "Codex": {
        "input_tokens": "1000",
        "cached_input_tokens": 300,
        "output_tokens": 100,
        "reasoning_output_tokens": 40,
    },
    "opencode": {
        "input": 700,
        "output": 60,
        "reasoning": 40,
        "cache": {"read": 300, "write": 0},
        "total": 1100,
    },
}


@pytest.mark.parametrize("stated", ONE_CALL.values(), ids=ONE_CALL)
def test_every_way_of_dividing_a_calls_tokens_reads_alike(stated):
    whole = {"input_tokens": 1000, "cached_input_tokens": 300, "output_tokens": 100, "reasoning_tokens": 40}
    assert read_usage(stated) == whole == read_usage(whole)


def cost_of(model, prices=None, **fields):
    call = parse_event(json.dumps(event("model_response", model=model, **fields)).encode()).call
    return call.at_org_prices(prices or {}).cost_at(AT)


COUNTS = {"input_tokens": 10_000, "output_tokens": 1000}


@pytest.mark.parametrize(
    ("model", "units", "context"),
    [
        (
            "claude-sonnet-4-5",
            {"cache_write_tokens": 5000, "cache_write_1h_tokens": 4000, "web_searches": 3},
            {},
        ),
        ("gpt-realtime", {"input_audio_tokens": 9000, "output_audio_tokens": 400}, {}),
        ("gpt-5-mini", {"cache_read_tokens": 5000, "output_reasoning_tokens": 10}, {"service_tier": "flex"}),
        ("claude-sonnet-4-5", {}, {"processing": "batch"}),
    ],
)
def test_finer_units_and_tiers_cost_what_the_library_says(model, units, context):
    usage = genai_prices.Usage(**COUNTS, **units)
    wanted = genai_prices.calc_price(usage, model, genai_request_timestamp=AT, price_context=context)
    tier = dict(zip(["service_tier"], context.values(), strict=False))
    assert cost_of(model, **COUNTS, **units, **tier) == wanted.total_price != cost_of(model, **COUNTS)


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("gpt-4o", COUNTS | {"social_searches": 1}),
        ("gpt-4o", COUNTS | {"service_tier": "scale"}),
        ("gpt-4o", {"input_tokens": 0, "output_tokens": 0, "content": "Hello"}),
        ("gpt-4o", {"input_tokens": 10}),
        ("whisper-1", COUNTS),
        ("ollama_chat/deepseek-r1", COUNTS),
        ("deepseek-r1", COUNTS | {"provider": "hosted_vllm"}),
        ("deepseek-r1", COUNTS | {"provider": provider_at_url("http://localhost:11434/v1")}),
    ],
)
def test_a_call_that_cannot_be_wholly_priced_is_unpriced(model, fields):
    assert cost_of(model, **fields) is None


def test_a_stated_cost_wins_unless_it_is_zero_beside_tokens_and_then_the_organisations_price():
    own = {"gpt-4o": Price(input=1, output=10)}
    assert float(cost_of("gpt-4o", own, **COUNTS, cost_usd="0.5")) == 0.5
    assert (
        float(cost_of("gpt-4o", own, usage={"prompt_tokens": 1, "completion_tokens": 1, "cost": 0.25}))
        == 0.25
    )
    assert float(cost_of("gpt-4o", own, **COUNTS, cost_usd=0)) == 0.02
    assert cost_of("gpt-4o", cost_usd=0) == cost_of("deepseek/deepseek-r1:free", **COUNTS) == 0
    assert cost_of("whisper-1", provider="openai", usage={"type": "duration", "seconds": 60}) > 0
