"""Two evaluators' scores are never averaged together; true and false are numbers, and a text is a category."""

import csv
import io

import pytest

from tests.support.api import ADMIN_KEY, event, eventually
from tests.support.evaluator import done
from tests.support.evaluators import add
from tests.support.servers import sql


def answering(field):
    return lambda call: call.json["events"][-1]["payload"][field]


@pytest.fixture
def scored(api, evaluator, second):
    evaluator.on_post, second.on_post = answering("default"), answering("policy")
    add(api, "policy", second)
    failed = {"status": "error", "error": "no", "evaluator_version": "v2"}
    replies = {
        "a": (done(tone=1, kind="refund"), done(tone=0, ok=True, kind="other")),
        "b": (done(tone=0.5, kind="booking"), done(tone=0.25, ok=False)),
        "c": (done(tone=0, kind="refund", remark="long " * 100), failed),
    }
    for name, (default, policy) in replies.items():
        api.add(
            event("agent_end", 0, name, default=default, policy=policy, release="1" if name == "a" else "2")
        )
    api.evaluated(6)
    return api


def means(api, **filters):
    found = api.read("/v1/evaluations/aggregate", **filters)
    return found["sessions"], {stat["key"]: stat["avg"] for stat in found["score_stats"]}


def test_each_measure_is_its_own_in_the_aggregate_with_tallies_and_without(scored, settings):
    eventually(lambda: not sql(settings["database_url"], "SELECT FROM stale_days"))
    policys = {"policy/ok": 0.5, "policy/tone": 0.125}
    for filters in (
        {},
        {"agent_id": "bot"},
        {"ts_from": "2001-01-01"},
        {"bucket": "day"},
        {"status": "done,error"},
        {"latest_per_session": True},
    ):
        assert means(scored, **filters) == (3, {**policys, "tone": 0.5})
        assert means(scored, evaluator="policy", **filters) == (3, policys)
    found = scored.read("/v1/evaluations/aggregate")
    assert (found["evaluators"]["policy"]["error"], found["evaluators"]["default"]["error"]) == (1, 0)
    assert [(stat["key"], stat["values"]) for stat in found["category_stats"]] == [
        ("kind", {"refund": 2, "booking": 1}),
        ("policy/kind", {"other": 1}),
    ]
    assert scored.read("/v1/evaluations/score_keys") == ["policy/ok", "policy/tone", "tone"]
    assert scored.evaluations(status="error")[0]["evaluator_version"] == "v2"
    compared = scored.read("/v1/evaluations/compare", by="release", baseline="1", candidate="2")
    assert {one["key"]: one["candidate"]["avg"] for one in compared["scores"]} == {
        "policy/ok": 0,
        "policy/tone": 0.25,
        "tone": 0.25,
    }
    assert (compared["sessions"]["candidate"], compared["failed"]["candidate"]) == (2, 1)


def test_filters_take_any_evaluators_measure(scored):
    for filters, expected in [
        ({"score_filters": "tone:..0.5"}, "bc"),
        ({"score_filters": "policy/tone:..0.5"}, "ab"),
        ({"score_filters": "tone:..0.5,policy/tone:..0.5"}, "b"),
        ({"score_filters": "policy/ok:1.."}, "a"),
        ({"category": "kind:refund"}, "ac"),
        ({"category": ["kind:refund", "kind:booking"]}, "abc"),
        ({"category": ["kind:refund", "policy/kind:other"]}, "a"),
        ({"status": "error"}, "c"),
        ({"status": "error", "evaluator": "default"}, ""),
    ]:
        for rows in (scored.sessions(**filters), scored.evaluations(**filters)):
            assert {row["session_id"] for row in rows} == set(expected), filters
    assert means(scored, score_filters="tone:1..") == (1, {"tone": 1})
    assert means(scored, score_filters="tone:1..", evaluator="policy") == (
        1,
        {"policy/ok": 1, "policy/tone": 0},
    )
    retry = scored.post("/v1/backfills?dry_run=true&status=error").json()["evaluators"]
    assert {name: one["total"] for name, one in retry.items()} == {"default": 0, "policy": 1}
    scored.post("/sign-in", data={"key": ADMIN_KEY})
    rows = csv.DictReader(io.StringIO(scored.get("/sessions.csv").text))
    assert [(row["score:tone"], row["score:policy/tone"], row["status"]) for row in rows] == [
        ("0", "", "error"),
        ("0.5", "0.25", "done"),
        ("1", "0", "done"),
    ]


def test_a_literal_key_of_the_default_evaluator_wins(scored):
    scored.add(event("agent_end", 0, "d", default=done(**{"policy/tone": 1}), policy=done(tone=0.5)))
    scored.evaluated(8)
    assert means(scored)[1]["policy/tone"] == 1
    assert means(scored, evaluator="policy")[1]["policy/tone"] == 0.25
    assert [row["session_id"] for row in scored.sessions(score_filters="policy/tone:0..")] == ["d"]
