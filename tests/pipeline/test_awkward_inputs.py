"""Inputs of the kinds that have broken similar products, each through the whole pipeline."""

import json

import pytest

from tests.support.api import session_path
from tests.support.evaluator import reward
from tests.support.samples import SAMPLES


def send(api, name):
    return api.post("/events", content=(SAMPLES / f"{name}.ndjson").read_bytes()).json()


def test_nul_survives(api, evaluator):
    assert send(api, "nul")["accepted"] == 2
    assert api.result("nul")["status"] == "done"
    for payload in (api.events()[0]["payload"], evaluator.posts[0].json["events"][0]["payload"]):
        assert payload["tool_name"] == "cat\0"
        assert payload["output"] == {"k\0": "x\0y", "literal": "\\u0000"}
    assert api.read("/v1/events/tool_names") == ["cat\ufffd"]
    assert api.read("/v1/events/summary", order="asc")["events"][0]["summary"].startswith("cat : {")
    assert len(api.events(search="CAT")) == len(api.events(search="x\0y")) == 1


def test_half_a_surrogate_pair_becomes_the_replacement_character(api, evaluator):
    assert send(api, "half-surrogate")["accepted"] == 2
    api.result("half")
    received = json.loads(evaluator.posts[0].body.decode("utf-8"))
    assert received["events"][0]["payload"]["content"] == "whole 🚀 cut \ufffd"
    assert api.events()[0]["payload"]["content"] == "whole 🚀 cut \ufffd"


def test_nan_becomes_null(api):
    assert send(api, "nan")["accepted"] == 2
    assert api.events()[0]["payload"]["output"] == {"mean": None, "max": None, "note": "NaN"}


def test_big_integers_keep_every_digit_and_odd_token_counts_are_left_out(api, evaluator):
    assert send(api, "big-integers")["accepted"] == 3
    api.result("big")
    for body in (api.get("/events").content, evaluator.posts[0].body):
        assert b'{"id":9007199254740995,"big":36893488147419103233}' in body
        assert b"99999999999999999999" in body
    (session,) = api.sessions()
    assert (session["input_tokens"], session["output_tokens"]) == (0, 0)


def test_a_sub_agents_end_starts_nothing(api, evaluator):
    *before_the_end, end = (SAMPLES / "sub-agent.ndjson").read_bytes().splitlines()
    for number, line in enumerate(before_the_end):
        api.post("/events", content=line)
        api.add_run(f"pause-{number}")
        api.result(f"pause-{number}")
    assert api.jobs() == api.evaluations(session_id="team") == []
    api.post("/events", content=end)
    result = api.result("team")
    assert (result["agent_id"], result["event_count"]) == ("lead", 4)


def test_awkward_ids_work_in_every_route_and_filter(api):
    ids = [
        json.loads(line)["session_id"] for line in (SAMPLES / "awkward-ids.ndjson").read_bytes().splitlines()
    ]
    send(api, "awkward-ids")
    assert {row["session_id"] for row in api.evaluated(6)} == set(ids)
    for session_id in ids:
        export = api.export(session_id)
        assert export.json()["session_id"] == session_id
        assert export.headers["content-disposition"].isascii()
        assert [row["session_id"] for row in api.events(session_id=session_id)] == [session_id]
        assert api.sessions(session_id=session_id) == [api.read(session_path(session_id))]
        assert api.re_evaluate(session_id).json()["session_id"] == session_id
        assert {row["session_id"] for row in api.evaluated(2, session_id=session_id)} == {session_id}


def test_events_are_in_order_of_time_and_then_of_arrival(api, evaluator):
    send(api, "out-of-order")
    api.result("order")
    assert evaluator.posts[0].types == ["tool_use", "tool_result", "agent_end"]
    assert [row["event_type"] for row in api.events()] == evaluator.posts[0].types


def test_one_bad_line_is_named_and_costs_no_other(api):
    errors = [{"line": 2, "reason": "not valid JSON: it is cut off"}]
    assert send(api, "one-bad-line") == {"accepted": 2, "skipped": 1, "errors": errors}
    assert api.result("mixed")["event_count"] == 2


def test_the_mean_is_over_rows_and_not_over_groups(api, evaluator):
    evaluator.on_post = reward
    send(api, "uneven-groups")
    api.evaluated(3)
    assert api.read("/evaluations/aggregate")["score_stats"][0]["avg"] == pytest.approx(0.533)
    assert [row["session_id"] for row in api.evaluations(score_filters="reward:0.5..")] == ["u1"]
