"""A session's identity and times, as docs/reference/events.md defines them, in every order of arrival."""

from datetime import UTC, datetime
from itertools import permutations

from runscore_domain.new_events import NewEvent
from runscore_domain.session_facts import SessionFacts


def at(second):
    return datetime(2026, 3, 1, 10, 0, second, tzinfo=UTC)


def new_event(event_type, second, agent_id="bot", environment="dev", **fields):
    return NewEvent(at(second), "", "s1", agent_id, event_type, environment, "{}", 2, **fields)


def facts_in_every_order(events, *names):
    """Returns the named facts, which must be the same whether the events come singly, in any order, or together."""
    found = set()
    for batches in [[events], *([[one] for one in order] for order in permutations(events))]:
        facts = SessionFacts(session_id="s1")
        for batch in batches:
            facts.add_events(batch)
        found.add(tuple(getattr(facts, name) for name in names))
    assert len(found) == 1, found
    return found.pop()


def test_the_earliest_start_with_no_parent_names_the_session():
    events = [
        new_event("note", 0, "logger"),
        new_event("agent_start", 1, "child", parent_id="planner", user_id="not-ours"),
        new_event("agent_start", 2, "planner", "prod", release="1.0", user_id="zoe"),
        new_event("agent_start", 3, "another", "staging", release="2.0"),
    ]
    found = facts_in_every_order(events, "agent_id", "environment", "release", "user_id", "started_at")
    assert found == ("planner", "prod", "1.0", "zoe", at(0))


def test_with_no_such_start_the_earliest_event_names_it():
    events = [
        new_event("note", 0, "logger", "prod"),
        new_event("agent_start", 1, "child", parent_id="planner"),
    ]
    assert facts_in_every_order(events, "agent_id", "environment", "ended_at") == ("logger", "prod", None)


def test_it_ends_with_the_latest_end_that_is_not_a_sub_agents():
    events = [
        new_event("agent_start", 0),
        new_event("agent_start", 1, "child", parent_id="bot"),
        new_event("agent_end", 2, outcome="failed"),
        new_event("agent_end", 3, outcome="success"),
        new_event("agent_end", 4, "child", outcome="cancelled"),
    ]
    assert facts_in_every_order(events, "ended_at", "outcome", "last_event_at") == (at(3), "success", at(4))


def test_an_agent_whose_parent_is_not_in_the_session_is_no_sub_agent():
    events = [new_event("agent_start", 0), new_event("agent_end", 1, "guest", parent_id="elsewhere")]
    assert facts_in_every_order(events, "ended_at") == (at(1),)


def test_tokens_are_summed_over_model_responses_only():
    events = [
        new_event("model_request", 0, input_tokens=1000),
        new_event("model_response", 1, input_tokens=10, output_tokens=1),
        new_event("model_response", 2, input_tokens=20, is_error=True),
    ]
    found = facts_in_every_order(events, "input_tokens", "output_tokens", "event_count", "error_count")
    assert found == (30, 1, 3, 1)
