"""Results that were made elsewhere, and their external evaluators."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

import runscore
from tests.support import evaluators
from tests.support.api import ADMIN_KEY, START, Api, event, eventually, session_path
from tests.support.servers import sql


def result(session_id="s1", evaluator="ci", **fields):
    return {"session_id": session_id, "evaluator": evaluator, "scores": {"ok": 1}, **fields}


def post(api, *names, **fields):
    return api.post("/v1/evaluations", json=result(*names, **fields))


def on_day(day):
    return (START + timedelta(days=day)).isoformat()


@pytest.fixture
def unscored(start):
    api = start(evaluator_endpoint=None)
    api.add_run()
    return api


def test_a_posted_result_makes_an_evaluator_that_is_never_called_and_is_owed_nothing(api, evaluator):
    api.add(event("agent_start"))
    posted = post(
        api, scores={"ok": True, "kind": "refund"}, reasoning={"ok": "it held"}, evaluator_version=2
    )
    assert (posted.status_code, [posted.json()]) == (201, api.evaluations())
    assert [posted.json()[name] for name in ("status", "trigger", "evaluator_version")] == [
        "done",
        "posted",
        "2",
    ]
    assert len(api.sessions(score_filters="ci/ok:1..", category="ci/kind:refund")) == 1
    api.add(event("agent_end", 1))
    api.add_run("s2")
    api.evaluated(2, evaluator="default")
    assert (api.state(), api.jobs(), len(evaluator.posts)) == ("evaluated", [], 2)
    assert list(api.read(session_path("s2"))["evaluators"]) == ["default"]
    assert api.sessions(evaluated="not_yet") == api.sessions(evaluation_state="open,stale") == []
    assert api.read("/v1/evaluations/aggregate")["sessions"] == 2

    assert [one["kind"] for one in api.read("/v1/evaluators")["evaluators"]] == ["http", "external"]
    shown = api.read("/v1/evaluators/ci")
    assert (shown["health"]["verdict"], shown["coverage"]["scored"], shown["p50_ms"]) == ("external", 1, None)
    assert list(api.post("/v1/backfills", json={"dry_run": True}).json()["evaluators"]) == ["default"]
    for refused in (
        api.post("/v1/backfills", json={"evaluator": "ci"}),
        api.post(session_path("s1", "/re-evaluate?evaluator=ci")),
        api.patch("/v1/evaluators/ci", json={"url": evaluator.url}),
        api.post("/v1/evaluators/try", json={"name": "ci"}),
    ):
        assert (refused.status_code, "never called" in refused.text) == (409, True)
    assert api.delete("/v1/evaluators/ci").status_code == 200
    assert len(api.evaluations(evaluator="ci")) == 1


def test_a_result_that_is_refused_makes_no_evaluator_and_costs_no_other(unscored, second):
    api = unscored
    evaluators.add(api, "own", second)
    refusals = [
        (404, result("nobody", "a")),
        *((409, result(evaluator=name)) for name in ("default", "case", "own")),
        *((422, result(evaluator=name)) for name in ("run", "Bad name")),
        (422, result(completed_at=(datetime.now(UTC) + timedelta(hours=1)).isoformat())),
        (422, result(completed_at=on_day(0), at_end=True)),
        (422, result(status="error")),
        (422, result(status="pending")),
        (422, result(scores=[1])),
        (422, result(score={})),
    ]
    assert [api.post("/v1/evaluations", json=body).status_code for _, body in refusals] == [
        status for status, _ in refusals
    ]
    assert api.post("/v1/evaluators", json={"name": "case", "url": second.url}).status_code == 409
    many = [result(evaluator="good"), 7, *(body for _, body in refusals)]
    receipt = api.post("/v1/evaluations", json={"evaluations": many}).json()
    assert (receipt["accepted"], [one["line"] for one in receipt["errors"]]) == (1, list(range(2, 15)))
    assert [one["name"] for one in api.read("/v1/evaluators")["evaluators"]] == ["good", "own"]
    awkward = (
        b'{"session_id":"s1","evaluator":"good","scores":{"a":NaN,"b\\u0000":1e999},"summary":"\\ud800"}'
    )
    stored = api.post("/v1/evaluations", content=awkward).json()
    assert (stored["scores"], stored["summary"]) == ({"a": None, "b\ufffd": None}, "\ufffd")


def test_a_repeated_id_is_stored_once_in_each_organisation(unscored):
    api, given = unscored, str(uuid.uuid4())
    other = api.new_org("other")
    assert post(other).status_code == 404
    other.add_run()
    api.add_run("s2")
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda client: post(client, evaluation_id=given), [api, other] * 3))
    assert {(one.status_code, one.json()["evaluation_id"]) for one in replies} == {(201, given)}
    assert post(api, "s2", evaluation_id=given).status_code == 409
    with runscore.Api(api.url, api.new_key("evaluations:add")["key"]) as client:
        assert client.add_evaluations([result(evaluation_id="score-7")] * 2).accepted == 2
        told = client.add_evaluation(**result(evaluation_id="score-7"))
    assert set(dict(told)) == {"evaluation_id", "evaluator", "session_id"}
    assert (len(api.evaluations()), len(other.evaluations())) == (2, 1)
    assert "evaluations:add" in api.add_member("a@example.com", "standard")["permissions"]


@pytest.mark.parametrize("is_one_request", [True, False])
def test_an_older_result_does_not_displace_a_newer(start, settings, is_one_request):
    api = start(evaluator_endpoint=None)
    api.add_run()
    given = [
        result(completed_at=on_day(3), scores={"ok": 3}),
        result(evaluator="second", at_end=True),
        result(completed_at=on_day(5), scores={"ok": 5}),
        result(completed_at=on_day(4), scores={"ok": 4}),
        result(completed_at=on_day(2), scores={"ok": 2}),
    ]
    for body in [{"evaluations": given}] if is_one_request else given:
        assert api.post("/v1/evaluations", json=body).is_success
    listed = api.evaluations(limit=1)
    assert [one["scores"]["ok"] for one in listed] == [5, 4, 3, 2, 1]
    assert listed[-1]["completed_at"] == api.read(session_path("s1"))["ended_at"]
    assert api.evaluations(latest_per_session=True) == [listed[0], listed[-1]]
    (row,) = api.sessions(evaluated="newest", evaluated_to=on_day(4), score_filters="ci/ok:4..4")
    assert (row["evaluators"]["ci"]["latest"], row["evaluators"]["ci"]["matched"]) == (listed[0], listed[1])
    eventually(lambda: not sql(settings["database_url"], "SELECT FROM stale_days"))
    summed = api.read("/v1/evaluations/aggregate", latest_per_session=True, bucket="day")
    assert (summed["total"], summed["sessions"], summed["score_stats"][0]["avg"]) == (2, 1, 5)
    assert post(api, status="error", error="broke").status_code == 201
    assert api.read(session_path("s1"))["evaluators"]["ci"]["last_done"] == listed[0]


def test_a_posted_result_is_masked_and_is_erased_with_its_user(api):
    with api.new_org("masked", redact=["email"]) as org:
        org.add_run(user_id="u1")
        said = "write to ann@example.com"
        assert post(org, scores={"to": said}, reasoning={"to": said}, summary=said).status_code == 201
        post(org, status="error", error=said)
        assert [str(org.evaluations()).count(part) for part in ("write to", "ann@")] == [4, 0]
        assert org.post("/v1/prune?user_id=u1").json()["deleted"] == 1
        assert org.evaluations() == []


def test_the_pages_offer_nothing_that_an_external_evaluator_cannot_do(unscored):
    post(unscored)
    with Api(unscored.url, None) as browser:
        browser.post("/sign-in", data={"key": ADMIN_KEY})
        page = browser.get("/evaluators").text
        assert [part in page for part in ('id="delete-ci"', 'id="pause-ci"', "/ci/edit")] == [
            True,
            False,
            False,
        ]
        assert browser.get("/evaluators/ci/edit").status_code == 409
        assert 'id="evaluate-ci"' not in browser.get("/sessions/s1").text


def test_the_command_posts_a_result(unscored, commands):
    def run(*words):
        return commands.run("evaluators", *words, runscore_url=unscored.url, runscore_key=ADMIN_KEY).stdout

    run("post", "ci", "s1", "ok=True", "speed=0.5", "kind=a=b", "--id", "7", "--at", on_day(1))
    (stored,) = unscored.evaluations(ts_to=on_day(1))
    assert stored["scores"] == {"ok": True, "speed": 0.5, "kind": "a=b"}
    assert "external" in run("list")
