import asyncio
import json

import pytest

from runscore_contracts.summaries import one_line_event_summary
from runscore_store.records.facets import names
from tests.support import running
from tests.support.api import Api, event
from tests.support.servers import with_database

TEXT = 'Größe ΟΔΟΣ 세션 🚀 100%_a.b "q" a/b\\c\nd <x>'


@pytest.fixture(scope="module")
def loaded(new_settings):
    with running.on_a_thread(running.services(["ingest", "query"], new_settings())) as url, Api(url) as api:
        api.add(
            event("escaped", 2, text=TEXT),
            event("error", 1, "s2", agent_id="x,y", environment="prod", error_type="Timeout"),
            event(
                "model_response", 1, agent_id="x", input_tokens=900, output_tokens=100, context_window=8000
            ),
            event("tool_result", 0, "s2", error="failed"),
        )
        plain = json.dumps(event("plain", 3, text=TEXT), ensure_ascii=False)
        api.post("/events", content=plain.replace("/", r"\/").replace("<", r"\u003C"))
        yield api


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, ["tool_result", "error", "model_response", "escaped", "plain"]),
        ({"order": "sideways"}, ["plain", "escaped", "model_response", "error", "tool_result"]),
        ({"session_id": "s2,s9"}, ["tool_result", "error"]),
        ({"agent_id": "x,y"}, ["error"]),
        ({"agent_id": "y,x"}, ["model_response"]),
        ({"event_type": "plain,error"}, ["error", "plain"]),
        ({"environment": "prod"}, ["error"]),
        ({"error_type": "Timeout"}, ["error"]),
        ({"errored": "true"}, ["tool_result", "error"]),
        ({"ts_from": "2026-03-01T10:00:01Z", "ts_to": "2026-03-01T10:00:02Z"}, ["error", "model_response"]),
        ({"search": ["timeout", "FAILED"]}, ["tool_result", "error"]),
        ({"search": "s2", "search_exclude": "timeout"}, ["tool_result"]),
    ],
)
def test_filters_and_order_hold_across_pages(loaded, query, expected):
    for limit in (1, 2, 5000):
        assert [row["event_type"] for row in loaded.events(**query, limit=limit)] == expected


@pytest.mark.parametrize("term", ["GRÖßE", "οδος", "세션", "🚀", "100%_a.b", '"q"', "a/b\\c\nd", "<X>", TEXT])
def test_search_finds_text_in_any_case_or_script_however_it_was_escaped(loaded, term):
    assert [row["event_type"] for row in loaded.events(search=term)] == ["escaped", "plain"]


@pytest.mark.parametrize("term", ["1%b", "10__", "G.*e", "(", "[a-z]x", "\\d\\d", "'; --", "***="])
def test_a_search_term_is_literal(loaded, term):
    assert loaded.events(search=term) == []


def test_a_row_has_its_columns_and_its_payload(loaded):
    (row,) = loaded.events(event_type="model_response")
    assert row.pop("payload")["input_tokens"] == 900
    assert row == {
        "id": 3,
        "session_id": "s1",
        "agent_id": "x",
        "event_type": "model_response",
        "ts": "2026-03-01T10:00:01Z",
        "environment": "dev",
        "context_window": 8000,
        "context_fill": 12.5,
    }


def test_a_limit_over_the_cap_is_clamped(start):
    api = start("ingest", "query")
    api.add(*(event("tick", at) for at in range(1001)))
    assert len(api.read("/events")["events"]) == 50
    page = api.read("/events", limit=5000)
    assert (len(page["events"]), page["next_cursor"]) == (1000, 2)


def test_facets_list_the_names_in_use(start):
    api = start("ingest", "query")
    api.add(
        event("model_response", model="m2", environment="prod", release="1"),
        event("model_request", 1, model="m1", agent_id="other"),
        event("tool_use", 2, tool_name="t", model={"not": "a name"}),
        event("hook_triggered", 3, hook_name="h", trigger_event="pre", error_type="E"),
    )
    expected = {
        "environments": ["dev", "prod"],
        "agent_ids": ["bot", "other"],
        "event_types": ["hook_triggered", "model_request", "model_response", "tool_use"],
        "models": ["m1", "m2"],
        "tool_names": ["t"],
        "hook_names": ["h"],
        "trigger_events": ["pre"],
        "error_types": ["E"],
        "releases": ["1"],
    }
    assert {facet: api.read(f"/v1/events/{facet}") for facet in expected} == expected


@pytest.mark.parametrize(
    ("payload", "summary"),
    [
        (event("agent_start", goal="Two\nlines\x1b[0m"), "Two lines [0m"),
        (
            event("model_request", model="m", messages=[{"content": "a"}, {"content": [{"text": "b"}]}]),
            "m: b",
        ),
        (event("model_response", content=None, stop_reason="tool_use"), "tool_use"),
        (event("tool_use", tool_name="add", input={"a": 1}), 'add: {"a": 1}'),
        (event("tool_result", tool_name="add", error=False, output=0), "add: 0"),
        (event("error", error_type="Timeout", message="x" * 500), "Timeout: " + "x" * 190 + "…"),
        (event("custom"), "custom"),
    ],
    ids=range(7),
)
def test_a_summary_is_one_short_line(payload, summary):
    assert one_line_event_summary(payload["type"], payload) == summary


def test_summaries_are_the_same_events_without_payloads(loaded):
    rows = loaded.walk("/v1/events/summary", "events", order="asc", limit=2)
    assert [row["id"] for row in rows] == [row["id"] for row in loaded.events()]
    assert [(row["is_error"], row["error_type"], row["output_tokens"]) for row in rows[:3]] == [
        (True, None, None),
        (True, "Timeout", None),
        (False, None, 100),
    ]
    assert "payload" not in rows[0]


def test_the_error_summary_counts_only_errors_in_equal_bins(loaded):
    def summary(**query):
        found = loaded.read("/v1/events/error_summary", **query)
        assert len(found["bins"]) == 24
        return {**found, "bins": {index: count for index, count in enumerate(found["bins"]) if count}}

    last = "2026-03-01T10:00:01Z"
    assert summary() == {"total": 2, "sessions": 1, "agents": 2, "last_ts": last, "bins": {0: 1, 23: 1}}
    assert summary(ts_from="2026-03-01T09:59:58Z", ts_to="2026-03-01T10:00:10Z")["bins"] == {4: 1, 6: 1}
    assert summary(error_type="Timeout")["bins"] == {23: 1}
    assert summary(session_id="s1") == {"total": 0, "sessions": 0, "agents": 0, "last_ts": None, "bins": {}}


def test_the_feed_waits_for_an_earlier_id_that_commits_later(start, settings):
    api = start("ingest", "query")
    api.add(event("before"))
    cursor = api.read("/v1/events/feed")["next_cursor"]

    async def while_a_writer_is_held_up(database):
        async with database.transaction() as connection:
            await names.record_facet_names(connection, 1, [("event_type", "slow")])
            slow = asyncio.create_task(asyncio.to_thread(api.add, event("slow", session_id="a")))
            waiting = "SELECT FROM pg_locks WHERE NOT granted AND transactionid = pg_current_xact_id()::xid"
            while not await connection.fetch(waiting):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            await asyncio.to_thread(api.add, event("quick", -99, "b"))
            feed = await asyncio.to_thread(api.read, "/v1/events/feed", cursor=cursor)
        await slow
        return feed

    assert with_database(settings["database_url"], while_a_writer_is_held_up) == {
        "events": [],
        "next_cursor": cursor,
    }
    first = api.read("/v1/events/feed", cursor=cursor, limit=1)
    second = api.read("/v1/events/feed", cursor=first["next_cursor"])
    assert [row["payload"]["type"] for row in first["events"] + second["events"]] == ["slow", "quick"]
    assert api.read("/v1/events/feed", cursor=second["next_cursor"])["events"] == []


@pytest.mark.slow
def test_a_read_that_takes_too_long_is_ended_and_told_what_to_do(api, settings):
    api.add(event("step"))

    async def search_while_locked(database):
        async with database.transaction() as connection:
            await connection.execute("LOCK events")
            return await asyncio.to_thread(api.get, "/v1/events", params={"search": "step"}, timeout=120)

    response = with_database(settings["database_url"], search_while_locked)
    assert response.status_code == 503
    assert "narrow its time range" in response.text
    assert len(api.events()) == 1
