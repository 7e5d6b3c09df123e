"""A session's facts, through the API."""

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runscore_domain.session_facts import SessionFacts
from runscore_ingest.events.parsing import parse_event
from tests.support.api import START, Api, event, lines

CALLS = [
    ("gpt-4o-2024-08-06", "openai", 0),
    ("claude-sonnet-4-5-20250929", "anthropic", 700),
    ("gemini-2.5-pro", "google", 0),
    ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws", 700),
]


@pytest.mark.parametrize(("model", "provider", "written"), CALLS)
def test_costs_are_genai_prices_own(api, model, provider, written):
    # The last is in a dearer tier, where there is one.
    for name, (read, cached) in enumerate([(1234, 0), (5000, 3000), (300_000, 100_000)]):
        tokens = {"input_tokens": read, "output_tokens": 321, "cache_write_tokens": written if cached else 0}
        api.add(event("model_response", 0, str(name), model=model, cached_input_tokens=cached, **tokens))
        usage = genai_prices.Usage(**tokens, cache_read_tokens=cached)
        price = genai_prices.calc_price(usage, model, provider_id=provider, genai_request_timestamp=START)
        assert api.read(f"/v1/sessions/{name}")["cost_usd"] == float(price.total_price)


def test_what_has_no_price_is_counted_and_never_free(api):
    counts = {"input_tokens": "1000", "output_tokens": "100"}
    api.add(
        event("model_response", 0, "mixed", model="gpt-4o", **counts),
        event("model_response", 1, "mixed", model="gpt-4o", cost_usd=0.1, **counts),
        event("model_response", 2, "mixed", model="gpt-4o"),
        event("model_response", 3, "mixed", model="gpt-4o", error="HTTP 429"),
        event("agent_end", 4, "mixed"),
        event("model_response", 0, "own", model="our-own", **counts),
        event("model_response", 0, "lost", cost_usd="0.2"),
        event("agent_end", 2, "lost", outcome="FAILED"),
    )
    rows = {
        row["session_id"]: (row["cost_usd"], row["unpriced_calls"], row["input_tokens"])
        for row in api.sessions()
    }
    assert rows == {"mixed": (0.1035, 1, 2000), "own": (None, 1, 1000), "lost": (0.2, 0, 0)}
    spend = api.read("/v1/spend")
    assert (spend["cost_usd"], spend["cost_per_success_usd"], spend["unpriced_sessions"]) == (
        0.3035,
        0.3035,
        2,
    )
    assert (spend["p50_secs"], len(api.sessions(unpriced=True))) == (3, 2)


def test_the_own_agents_earliest_words_win_and_excess_tags_cost_no_event(api):
    many = {f"k{n}": n for n in range(31)}
    receipt = api.post(
        "/events",
        content=lines(
            event("agent_start", 3, agent_id="other", user_id="no", task_id="no", tags={"other": "no"}),
            event("agent_start", 2, user_id="later", task_id=7, tags={"plan": "free", "v": 1.10}),
            event(
                "agent_start", 0, user_id="u1", tags={"plan": "pro", "long": "x" * 257, "nested": {}, **many}
            ),
            event(
                "model_request",
                1,
                messages=[{"role": "system", "content": "s"}, {"role": "user", "content": "é" * 300}],
            ),
            event("agent_end", 4, outcome="success"),
        ),
    ).json()
    assert (receipt["accepted"], [one["line"] for one in receipt["warnings"]]) == (5, [3])
    row = api.read("/v1/sessions/s1")
    assert (row["user_id"], row["task_id"], row["outcome"], row["duration_ms"]) == (
        "u1",
        "7",
        "success",
        4000,
    )
    assert (row["tags"], row["goal"]) == (
        {"plan": "pro", **{key: str(n) for key, n in many.items()}},
        "é" * 200,
    )
    with Api(api.url, api.new_key("evaluations:read")["key"]) as limited:
        assert limited.read("/v1/sessions/s1")["goal"] is None
        assert limited.get("/v1/sessions?search=x").status_code == 403


STEPS = st.one_of(
    st.fixed_dictionaries(
        {"type": st.just("agent_start")},
        optional={
            "user_id": st.sampled_from("uv"),
            "goal": st.sampled_from("gh"),
            "tags": st.dictionaries(st.sampled_from("kl"), st.sampled_from("xy")),
            "parent_id": st.just("a"),
        },
    ),
    st.fixed_dictionaries(
        {"type": st.just("agent_end")}, optional={"outcome": st.sampled_from(["ok", "failed"])}
    ),
    st.fixed_dictionaries({"type": st.just("model_response"), "cost_usd": st.sampled_from([0.1, 0.2, None])}),
    st.fixed_dictionaries(
        {
            "type": st.just("tool_result"),
            "tool_name": st.sampled_from("pq"),
            "error": st.sampled_from(["", "no 1"]),
        }
    ),
)


@given(
    st.lists(st.tuples(STEPS, st.integers(0, 3), st.sampled_from("ab")), min_size=1, max_size=8), st.data()
)
def test_a_profile_does_not_depend_on_the_order_of_arrival(steps, data):
    def profile(batches):
        facts = SessionFacts("s1")
        for batch in batches:
            facts.add_events(
                [parse_event(lines({**event("", at, agent_id=agent), **step})) for step, at, agent in batch]
            )
        events = {name: (one.events, one.first_at) for name, one in facts.failures.items()}
        return facts.traits, facts.goal, facts.cost_usd, facts.unpriced_calls, facts.outcome, events

    assert profile([steps]) == profile([one] for one in data.draw(st.permutations(steps)))


def test_tags_that_come_after_the_score_filter_it_too(api):
    api.add(event("agent_end", 5))
    api.result()
    assert api.evaluations(tag="plan:pro") == []
    api.add(event("agent_start", tags={"plan": "pro"}))
    assert api.read("/v1/evaluations/aggregate", tag="plan:pro", latest_per_session=True)["total"] == 1
    assert api.evaluations(tag="plan:free") == []
