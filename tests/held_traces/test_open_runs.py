"""A run whose root has not come shows as open, and a late root completes it. The spans are simulated."""

import json

import pytest

from runscore_contracts.evaluator import EvalRequest
from tests.support.api import ADMIN_KEY, eventually, session_path, shared
from tests.support.clock import move_clock
from tests.support.replaying import differences_from_expected
from tests.support.servers import sql
from tests.support.spans import TRACE, agent, chat, export, span

WORDS = {"gen_ai__input__messages": "Is it far?", "gen_ai__output__messages": "Ten minutes."}
SOON = {"wait_scale": 0.02}


def send(api, *spans, **resource):
    assert api.post("/v1/traces", json=export(*spans, **resource)).json() == {}


def grid(api):
    api.post("/sign-in", data={"key": ADMIN_KEY})
    return api.get("/sessions").text


def finished_agent(**fields):
    return agent(2, 1, "maps", 2, 4, **fields), chat(3, 2, 2, 3, **WORDS, **fields)


def test_a_finished_agent_opens_its_session_and_a_late_root_ends_it_once(start):
    api = start(**SOON, evaluator_catch_up_secs=0.05)
    send(api, agent(2, 1, "maps", 2, 4), chat(3, 2, 2, 3, session__id="s1", user__id="u7", **WORDS))
    (session,) = eventually(api.sessions)
    assert (session["session_id"], session["evaluation_state"], session["ended_at"]) == ("s1", "open", None)
    early_ids = {row["id"] for row in api.events()}

    for _ in range(2):
        send(api, *finished_agent(session__id="s1"), chat(4, 1, 5, 6, **WORDS), agent(1, None, "guide"))
    assert api.result("s1")["event_count"] == 8
    (session,) = api.sessions()
    assert (session["agent_id"], session["user_id"], session["input_tokens"]) == ("guide", "u7", 20)
    assert session["ended_at"] == "2026-03-01T12:00:09Z"
    starts = {
        row["agent_id"]: row["payload"].get("parent_id") for row in api.events(event_type="agent_start")
    }
    assert starts == {"guide": None, "maps": "guide"}
    assert early_ids < {row["id"] for row in api.events()}
    api.add_run("marker")
    api.result("marker")
    assert len(api.evaluations(session_id="s1")) == 1


@pytest.mark.parametrize(
    "early",
    [
        [chat(3, 1, session__id="s1", **WORDS)],
        finished_agent(gen_ai__conversation__id="the sub-agent's own"),
        [chat(4, 1, 0, 1, session__id="s1", **WORDS), *finished_agent(session__id="the sub-agent's own")],
    ],
    ids=["its agent is not known", "the root may outrank its id", "an earlier span names another session"],
)
def test_a_run_that_a_root_could_change_is_listed_as_open_and_not_stored(start, early):
    api = start("ingest", "query", **SOON)
    send(api, *early)
    eventually(lambda: "1 open run waiting" in grid(api))
    assert (api.sessions(), "Is it far?" in grid(api)) == ([], False)
    send(api, agent(1, None, "guide", session__id="s1"))
    assert [(row["session_id"], row["agent_id"]) for row in api.sessions()] == [("s1", "guide")]
    assert "open run" not in grid(api)


def test_a_root_that_names_another_session_joins_the_one_that_is_open(start):
    api = start("ingest", "query", **SOON)
    send(api, *finished_agent(session__id="s1"))
    eventually(api.sessions)
    send(api, agent(1, None, "guide", session__id="other"))
    send(api, chat(4, 1, 5, 6, **WORDS))
    assert [(row["session_id"], row["agent_id"], row["event_count"]) for row in api.sessions()] == [
        ("s1", "guide", 8)
    ]
    assert {row["payload"]["session_id"] for row in api.events()} == {"s1"}


def test_each_turn_of_a_run_without_a_root_is_added_and_the_quiet_time_ends_it(start, settings):
    api = start("ingest", "query", **SOON, otlp_quiet_secs=600)
    send(api, *finished_agent(session__id="s1"))
    eventually(api.sessions)
    send(api, agent(4, 1, "maps", 5, 7), chat(5, 4, 5, 6, session__id="s1", **WORDS), span(6, 4, 5, 6))
    eventually(lambda: api.sessions()[0]["input_tokens"] == 20)
    assert "open run" not in grid(api)

    move_clock(settings["database_url"], minutes=11)
    start("ingest", otlp_quiet_secs=600)
    eventually(lambda: api.sessions()[0]["ended_at"])
    assert (api.sessions()[0]["event_count"], api.sessions()[0]["input_tokens"]) == (9, 20)
    assert sql(settings["database_url"], "SELECT FROM spans") == []


def test_deleting_a_session_that_opened_early_deletes_its_held_spans(start, settings):
    api = start("ingest", "query", **SOON)
    send(api, *finished_agent(session__id="s1"))
    eventually(api.sessions)
    assert api.delete(session_path("s1")).status_code == 200
    assert sql(settings["database_url"], "SELECT FROM spans") == []


def test_an_open_run_is_listed_only_to_its_own_organisation(start):
    api = start("ingest", "query", **SOON)
    with api.new_org("other") as other:
        send(other, chat(3, 1, trace="cd" * 16), service__name="theirs")
    send(api, chat(3, 1))
    eventually(lambda: TRACE in grid(api))
    assert ("1 open run waiting" in grid(api), "theirs" in grid(api)) == (True, False)


@pytest.mark.parametrize("order", [1, -1], ids=["in order", "reversed"])
def test_the_recording_of_opencode_which_has_no_root_reads_right_while_it_is_open(start, order):
    api, folder = start("ingest", "query", **SOON), shared("traces/opencode")
    expected = json.loads((folder / "expected.json").read_text())
    for file in sorted(folder.glob("0*"))[::order]:
        path = "/v1/logs" if "-logs" in file.name else "/v1/traces"
        api.post(path, json=json.loads(file.read_text())).raise_for_status()
    eventually(lambda: [row["input_tokens"] for row in api.sessions()] == [expected["input_tokens"]], 10)
    (session,) = api.sessions()
    run = EvalRequest(**api.export(session["session_id"]).json())
    assert (differences_from_expected(expected, session, run), session["ended_at"]) == ({}, None)
