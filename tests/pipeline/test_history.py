"""History is stored without being scored, and an import leaves alone what came another way."""

import json
import socket
from datetime import UTC, datetime

import grpc
import pytest

import runscore
from runscore_cli.options import format_as_options
from tests.analysis.test_alerts import wait_for_further_checks
from tests.otlp.test_grpc import NO_PROXY, TRACES
from tests.pipeline.test_scheduling import assert_nothing_more, score_by_inactivity
from tests.support import spans
from tests.support.api import ADMIN_KEY, START, event, eventually, lines, session_path
from tests.support.evaluator import done


def add_history(api, *events):
    assert api.post("/events?history=true", content=lines(*events)).json()["accepted"] == len(events)


def whole_run(session_id="s1", at=0, **fields):
    return [event("agent_start", at, session_id, **fields), event("agent_end", at + 1, session_id, **fields)]


def ids(api, **filters):
    return sorted(one["session_id"] for one in api.sessions(**filters))


def test_history_is_scored_only_after_a_backfill_or_a_live_event(start, evaluator):
    evaluator.on_config = {"inactivity_timeout_secs": 1}
    api = start(evaluator_catch_up_secs=0.1)
    add_history(api, *whole_run(), *whole_run("resumed"), event("agent_start", session_id="unended"))
    api.post("/v1/traces?history=true", json=spans.export(spans.chat(1, None, session__id="traced")))
    assert api.state() == "open"
    assert_nothing_more(api, 0, score_by_inactivity)
    assert len(evaluator.posts) == 1
    assert (
        ids(api, history=True) == ids(api, evaluation_state="open") == ["resumed", "s1", "traced", "unended"]
    )

    api.add(event("agent_end", 5, "resumed"))
    assert api.result("resumed")["event_count"] == 3
    api.post("/v1/backfills", json={"session_id": ["s1"]})
    assert api.result()["trigger"] == "backfill"
    assert ids(api, history=True) == ["traced", "unended"]
    assert [api.read(session_path(name))["is_history"] for name in ("s1", "traced")] == [False, True]

    add_history(api, event("note", 0.5), event("agent_end", 9))
    assert_nothing_more(api, 1, score_by_inactivity)
    assert api.state() == "stale"


def test_a_restart_scores_the_live_end_that_history_followed_and_no_history(start, evaluator):
    api = start("ingest", "query")
    api.add_run("live")
    add_history(api, event("note", 2, "live"), *whole_run())
    api = start()
    assert (api.result("live")["trigger"], api.result("live")["event_count"]) == ("agent_end", 3)
    assert_nothing_more(api, 0)


def test_an_import_skips_whole_and_names_the_sessions_that_came_another_way(api):
    api.add_run("live")
    with runscore.Api(api.url, api.new_key("events:add")["key"]) as client:
        for at in (0, 0, 5):
            run = [*whole_run("live", at), *whole_run("imported", at)]
            receipt = client.send_events(run, history=True, importing=True)
            assert (receipt.accepted, receipt.skipped, receipt.skipped_sessions) == (2, 0, ["live"])
        assert client.send_events([event("note", 1, "live"), {}], importing=True).skipped_sessions == ["live"]
    found = {one["session_id"]: (one["event_count"], one["is_imported"]) for one in api.sessions()}
    assert found == {"live": (2, False), "imported": (4, True)}
    other = api.new_org("other").post("/events?importing=true", content=lines(*whole_run("live")))
    assert other.json() == {"accepted": 2, "skipped": 0, "errors": []}
    assert api.post("/events?history=perhaps", content=lines(event("note"))).status_code == 400


@pytest.mark.parametrize("is_protobuf", [False, True])
def test_an_import_of_traces_names_the_sessions_that_it_skips(api, is_protobuf):
    long_id = "é" * 200
    came_live = spans.chat(1, None, session__id="traced")
    api.post("/v1/traces?history=true", json=spans.export(came_live))
    api.add_run(long_id)
    new = [spans.chat(1, None, trace=f"{n:032x}", session__id=name) for n, name in ((1, long_id), (2, "new"))]
    sent = came_live, *new
    body = spans.as_protobuf(*sent) if is_protobuf else json.dumps(spans.export(*sent)).encode()
    with runscore.Api(api.url, api.new_key("events:add")["key"]) as client:
        for _ in range(2):
            receipt = client.send_otlp("traces", body, is_protobuf=is_protobuf, importing=True)
            assert receipt == (0, "", ["traced", long_id])
    assert api.read(session_path(long_id))["event_count"] == 2
    assert api.result("new")["trigger"] == "agent_end"


def test_an_import_takes_no_span_from_a_trace_that_is_still_coming_live(api):
    root, call = spans.agent(1, None, "bot", session__id="s1"), spans.chat(2, 1, session__id="s1")
    api.post("/v1/traces", json=spans.export(root))
    imported = api.post("/v1/traces?importing=true&history=true", json=spans.export(root, call))
    assert imported.json() == {"skipped_sessions": ["s1"]}
    api.post("/v1/traces", json=spans.export(call))
    assert api.read(session_path("s1"))["input_tokens"] == 10


def test_history_raises_no_alert_until_a_backfill(start, settings, evaluator):
    evaluator.on_post = done(tone=0)
    api = start(alert_check_secs=0.05)
    at = (datetime.now(UTC) - START).total_seconds() - 600
    names = [f"s{number}" for number in range(12)]
    for name in names:
        add_history(
            api, *whole_run(name, at), event("error", at, name, error_type="Boom", message="it broke")
        )
    results = [
        {"session_id": name, **reply}
        for name in names
        for reply in (
            {"evaluator": "old", "scores": {"tone": 0}},
            {"evaluator": "bad", "status": "error", "error": "no"},
        )
    ]
    assert api.post("/v1/evaluations", json={"evaluations": results}).json()["accepted"] == 24
    kinds = ["threshold", "regression", "failures", "failure_group"]
    assert (
        api.post("/v1/dashboards", json={"name": "All", "definition": {"alerts": kinds}}).status_code == 201
    )
    wait_for_further_checks(settings)
    assert api.read("/v1/alerts")["alerts"] == []
    api.post("/v1/backfills", json={"history": True})
    raised = {"threshold", "failures", "failure_group"}
    eventually(lambda: {one["kind"] for one in api.read("/v1/alerts")["alerts"]} == raised)


def test_the_gate_judges_history_by_its_posted_results_and_waits_for_no_evaluator(api):
    runs = [(f"{release}{number}", release) for release in "ab" for number in range(30)]
    add_history(api, *(one for name, release in runs for one in whole_run(name, release=release)))
    sides = {"by": "release", "baseline": "a", "candidate": "b"}
    assert api.read("/v1/evaluations/compare", **sides)["gate"]["outcome"] == "empty"
    results = [{"session_id": name, "evaluator": "old", "scores": {"ok": 1}} for name, _ in runs]
    api.post("/v1/evaluations", json={"evaluations": results})
    assert api.read("/v1/evaluations/compare", **sides)["gate"] == {"outcome": "pass", "reasons": []}


def test_the_filter_is_written_as_the_commands_option():
    assert [format_as_options({"history": one}) for one in (True, False)] == ["--history", "--no-history"]


def test_over_grpc_the_options_are_metadata(start, settings):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    api = start(otlp_grpc_port=port)
    options = [(f"x-runscore-{name}", "true") for name in ("history", "importing")]
    with grpc.insecure_channel(f"127.0.0.1:{port}", NO_PROXY) as channel:
        body = spans.as_protobuf(spans.chat(1, None))
        channel.unary_unary(TRACES)(body, metadata=[("authorization", f"Bearer {ADMIN_KEY}"), *options])
    assert [(one["is_history"], one["is_imported"]) for one in api.sessions()] == [(True, True)]
