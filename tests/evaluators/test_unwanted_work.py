"""No transcript is sent that its evaluator no longer covers, or whose backfill has been stopped."""

import pytest

from tests.support.api import ADMIN_KEY, eventually
from tests.support.clock import move_clock
from tests.support.evaluator import Answer, Gate, done, pending
from tests.support.evaluators import add, change, end_sessions
from tests.support.servers import sql


@pytest.fixture
def api(start):
    return start(wait_scale=0.1)


def sent(server):
    return sorted(call.json["session_id"] for call in server.posts)


def backfill_when(api, backfill, status):
    def found():
        current = api.read(f"/v1/backfills/{backfill['id']}")
        return current["status"] == status and current

    return eventually(found)


def test_narrowing_drops_the_waiting_jobs_of_that_evaluator_alone(api, evaluator, second):
    add(api, "policy", second, paused=True)
    change(api, "default", paused=True)
    end_sessions(api, 2, "kept")
    end_sessions(api, 3, "private", agent_id="private")
    eventually(lambda: len(api.jobs()) == 10)

    narrowed = change(api, "default", filters={"agent_id": "bot"})
    assert (narrowed["jobs"]["pending"], narrowed["coverage"]["filtered"], len(api.jobs())) == (2, 3, 7)
    for name in ("default", "policy"):
        change(api, name, paused=False)
    api.evaluated(7)
    assert (sent(evaluator), len(second.posts)) == (["kept0", "kept1"], 5)

    change(api, "default", filters={})
    assert len(api.sessions(evaluator="default", evaluation_state="open")) == 3


def test_a_smaller_sample_keeps_what_was_asked_for_by_name_but_a_filter_does_not(api, second):
    end_sessions(api, 5)
    api.evaluated(5)
    add(api, "policy", second, paused=True)
    api.re_evaluate("s0")
    api.post("/v1/sessions/s1/re-evaluate?evaluator=policy")
    named, unnamed, within_sample = (
        api.post("/v1/backfills", json=filters).json()
        for filters in (
            {"session_id": "s2", "evaluator": "policy"},
            {"session_id": "s3"},
            {"session_id": "s4", "evaluator": "policy", "evaluation_state": "open"},
        )
    )
    change(api, "policy", sample_rate=0, paused=False)
    ended = [backfill_when(api, one, "done") for one in (named, unnamed, within_sample)]
    api.evaluated(2, evaluator="policy")
    assert (sent(second), [one["skipped"] for one in ended]) == (["s1", "s2"], [0, 1, 1])

    change(api, "policy", paused=True)
    assert api.post("/v1/sessions/s1/re-evaluate?evaluator=policy").is_success
    assert change(api, "policy", filters={"agent_id": "other"})["jobs"]["pending"] == 0


def test_a_call_that_was_open_is_not_retried_and_a_deferred_one_still_ends(api, evaluator):
    gate = Gate(Answer(status=500))
    evaluator.on_post = lambda call: (
        gate(call) if call.json["session_id"] == "open" else pending(next_poll_secs=0)
    )
    evaluator.on_poll = pending(next_poll_secs=0)
    for name in ("open", "deferred"):
        api.add_run(name)
    eventually(lambda: len(evaluator.posts) == 2 and evaluator.polls)
    change(api, "default", sample_rate=0)
    gate.open()
    evaluator.on_poll = done()
    eventually(lambda: not api.jobs())
    assert (sent(evaluator), [row["session_id"] for row in api.evaluations()]) == (
        ["deferred", "open"],
        ["deferred"],
    )
    assert [row["session_id"] for row in api.sessions(evaluation_state="open")] == ["open"]


def test_only_the_failures_that_are_still_wanted_are_recovered(api, second):
    second.on_post = Answer(status=401)
    api.add_run("named")
    api.result("named")
    add(api, "policy", second, token="old")
    api.post("/v1/sessions/named/re-evaluate?evaluator=policy")
    end_sessions(api, 3)
    api.evaluated(4, evaluator="policy")
    change(api, "policy", paused=True)
    assert change(api, "policy", sample_rate=0)["jobs"]["to_recover"] == 1
    second.on_post = done()
    change(api, "policy", token="new", paused=False)
    assert api.evaluated(1, evaluator="policy", status="done")[0]["session_id"] == "named"


def test_a_cancelled_backfills_job_is_not_sent_again_after_its_dispatcher_died(start, settings, evaluator):
    url, api = settings["database_url"], start("ingest", "query", "scheduler", evaluator_endpoint=None)
    end_sessions(api, 2)
    add(api, "policy", evaluator)
    backfill = api.post("/v1/backfills", json={}).json()
    eventually(lambda: len(api.jobs()) == 2)
    # This is what a dispatcher leaves behind when it is killed during its calls.
    in_call = (
        "attempt_count = 1, attempted_at = runscore_now(), event_count = 1, lease_until = runscore_now()"
    )
    sql(url, f"UPDATE jobs SET {in_call}, in_grace = true")
    api.post(f"/v1/backfills/{backfill['id']}/cancel")
    api.stop()
    move_clock(url, minutes=1)

    api = start("query", "dispatcher", evaluator_endpoint=None, wait_scale=0.1)
    eventually(lambda: not api.jobs())
    assert (evaluator.posts, api.evaluations()) == ([], [])


def test_deleting_an_evaluator_cancels_its_backfill_and_says_so(api, second, signed_in, commands):
    end_sessions(api, 3)
    api.evaluated(3)
    add(api, "policy", second, paused=True)
    backfill = api.post("/v1/backfills", json={}).json()
    api.delete("/v1/evaluators/policy")
    add(api, "policy", second)

    ended = backfill_when(api, backfill, "cancelled")
    assert (ended["finished"], ended["skipped"], ended["reason"]) == (
        3,
        3,
        "policy: the evaluator was deleted",
    )
    page = signed_in(api).get("/evaluators").text
    assert ('pill open">cancelled' in page, "pill done" in page, second.posts) == (True, False, [])
    resumed = commands.run(
        "backfill", "--resume", backfill["id"], runscore_url=api.url, runscore_key=ADMIN_KEY
    )
    assert "already cancelled" in resumed.stderr
