import json

import pytest

from tests.support import running
from tests.support.api import Api, event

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
