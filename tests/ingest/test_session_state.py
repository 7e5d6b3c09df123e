"""Who a session belongs to and when it ran, as its transcript says."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runscore_store.records.sessions import roster
from tests.support.api import event, session_path
from tests.support.sizes import sized

HEAD = ("agent_id", "environment", "started_at", "ended_at")


@pytest.fixture
def api(start):
    return start("ingest", "query")


def head(api, session_id="s1"):
    transcript = api.export(session_id).json()
    return tuple(transcript[name] for name in HEAD)


def test_the_earliest_start_without_a_parent_names_the_session(api):
    api.add(event("note", 0, agent_id="logger", environment="a"))
    assert head(api) == ("logger", "a", "2026-03-01T10:00:00.000000Z", None)
    api.add(
        event("agent_start", 1, agent_id="helper", parent_id="lead", environment="b"),
        event("agent_start", 3, agent_id="later", environment="c"),
        event("agent_start", 2, agent_id="lead", environment="d"),
    )
    assert head(api) == ("lead", "d", "2026-03-01T10:00:00.000000Z", None)


def test_an_end_counts_unless_its_agents_parent_is_another_agent_of_the_session(api):
    api.add(
        event("agent_start", 0, agent_id="lead"), event("agent_end", 1, agent_id="helper", parent_id="lead")
    )
    assert head(api)[3] is None
    api.add(event("agent_end", 2, agent_id="peer", parent_id="someone-elsewhere"))
    assert head(api)[3] == "2026-03-01T10:00:02.000000Z"
    api.add(event("agent_end", 3, agent_id="loner", parent_id="loner"))
    assert head(api)[3] == "2026-03-01T10:00:03.000000Z"
    api.add(
        event("note", 4, agent_id="someone-elsewhere"),
        event("agent_start", 4, agent_id="loner", parent_id="lead"),
    )
    assert head(api)[3] is None


def test_the_sessions_own_agent_is_never_a_sub_agent(api):
    api.add(
        event("agent_start", 0, parent_id="other"), event("note", 1, agent_id="other"), event("agent_end", 2)
    )
    assert head(api)[::3] == ("bot", "2026-03-01T10:00:02.000000Z")


@pytest.mark.parametrize("most_in_the_row", [32, 1], ids=["few agents", "many agents"])
@pytest.mark.slow
def test_the_order_of_arrival_changes_nothing(api, monkeypatch, most_in_the_row):
    monkeypatch.setattr(roster, "_MOST_IN_THE_ROW", most_in_the_row)
    ids = map(str, itertools.count())
    any_event = st.builds(
        event,
        st.sampled_from(["agent_start", "agent_end", "note"]),
        st.integers(0, 2),
        agent_id=st.sampled_from("abcde"),
        parent_id=st.sampled_from([None, "a", "b", "e", "z"]),
        environment=st.sampled_from("xy"),
    )

    @settings(max_examples=sized(20, 120))
    @given(st.lists(any_event, min_size=2, max_size=10), st.randoms())
    def check(events, chance):
        events = [{**one, "nonce": number} for number, one in enumerate(events)]
        whole, piecemeal = next(ids), next(ids)
        api.add(*({**one, "session_id": whole} for one in events))
        for one in chance.sample(events, len(events)):
            api.add({**one, "session_id": piecemeal})
        assert head(api, piecemeal) == head(api, whole)
        assert api.read(session_path(piecemeal))["agents"] == api.read(session_path(whole))["agents"]

    check()


@pytest.mark.parametrize("order", [1, -1])
def test_the_user_is_that_of_the_earliest_start_that_has_one_and_no_parent(api, order):
    starts = [
        event("agent_start", 0),
        event("agent_start", 1, agent_id="helper", parent_id="lead", user_id="a service"),
        event("agent_start", 2, user_id=42),
        event("agent_start", 3, user_id="later"),
    ]
    for one in starts[::order]:
        api.add(one)
    assert api.sessions()[0]["user_id"] == "42"
