"""When a session is evaluated."""

import time

import pytest

from tests.support.api import event, eventually
from tests.support.evaluator import Answer, Gate, done, in_turn

NEVER = 3600


def score_by_end(api, session_id):
    api.add_run(session_id)
    api.result(session_id)


def score_by_inactivity(api, session_id):
    api.add(event("agent_start", session_id=session_id))
    assert api.result(session_id)["trigger"] == "inactivity"


def score_by_catch_up(api, session_id):
    score_by_end(api, session_id)
    api.add(event("note", 0.5, session_id))
    assert api.evaluated(2, session_id=session_id)[0]["trigger"] == "catch_up"


def assert_nothing_more(api, count, score_marker=score_by_end):
    """Asserts that session `s1` has `count` evaluations, and that no other is on its way.

    A later session is first scored by the rule in question, so `s1` would have been queued by then if it were due.
    """
    score_marker(api, f"marker-{time.monotonic_ns()}")
    assert api.jobs() == []
    assert len(api.evaluations(session_id="s1")) == count


def facts(evaluations):
    return [(row["trigger"], row["event_count"]) for row in reversed(evaluations)]


def test_an_end_is_evaluated_without_waiting_for_the_sweep(start, evaluator):
    api = start(evaluator_poll_idle_secs=NEVER)
    for name in ("first", "s1"):
        api.add_run(name, environment="prod", release="1.2")
        result = api.result(name)
    assert evaluator.posts[1].types == ["agent_start", "agent_end"]
    assert result["id"] == result["evaluation_id"]
    assert result["created_at"] == result["completed_at"]
    varying = {"id", "evaluation_id", "created_at", "completed_at", "duration_ms"}
    assert {name: value for name, value in result.items() if name not in varying} == {
        "evaluator": "default",
        "session_id": "s1",
        "agent_id": "bot",
        "environment": "prod",
        "release": "1.2",
        "status": "done",
        "scores": {"quality": 1},
        "reasoning": None,
        "summary": None,
        "error": None,
        "attempt_count": 1,
        "evaluator_version": None,
        "event_count": 2,
        "trigger": "agent_end",
        "started_at": "2026-03-01T10:00:00Z",
    }


def test_the_duration_is_that_of_the_last_attempt_alone(start, evaluator):
    api = start(wait_scale=0.2)

    def slowly(_):
        time.sleep(0.5)
        return done(quality=1)

    evaluator.on_post = in_turn(Answer(status=503, headers={"Retry-After": 1}), slowly)
    api.add_run()
    result = api.result()
    # The second attempt cannot have begun before the wait that the first answer asked for was over.
    longest_secs = time.monotonic() - (evaluator.posts[0].at + 1)
    assert result["attempt_count"] == 2
    assert 500 <= result["duration_ms"] <= longest_secs * 1000


def test_with_no_evaluator_events_are_stored_and_no_job_is_made(start):
    api = start(evaluator_endpoint=None)
    api.add_run()
    assert len(api.events()) == 2
    refused = api.re_evaluate()
    assert (refused.status_code, "EVALUATOR_ENDPOINT" in refused.json()["error"]) == (503, True)
    assert api.re_evaluate("unknown").status_code == 404
    assert api.jobs() == []


def test_a_later_evaluator_gets_history_only_by_request_or_with_new_events(start, evaluator):
    before = start(evaluator_endpoint=None)
    for name in ("s1", "asked", "resumed"):
        before.add_run(name)
    before.add(event("agent_start", session_id="open"))
    before.stop()

    evaluator.on_config = {"inactivity_timeout_secs": 1}
    api = start(evaluator_catch_up_secs=0.1)
    assert_nothing_more(api, 0, score_by_inactivity)
    assert len(evaluator.posts) == 1

    api.re_evaluate("asked")
    api.add(event("note", 5, "resumed"))
    assert facts([api.result("resumed"), api.result("asked")]) == [("manual", 2), ("catch_up", 3)]


def test_only_the_scheduler_and_the_dispatcher_need_to_know_of_the_evaluator(start):
    front = start("ingest", "query", evaluator_endpoint=None)
    front.add_run()
    start("scheduler", "dispatcher")
    assert front.result()["status"] == "done"
    assert front.re_evaluate().status_code == 202


def test_an_end_that_an_evaluation_has_seen_queues_nothing(start):
    """With no scheduler running, the end is still waiting to be looked at when a requested evaluation sees it."""
    start("scheduler").stop()
    api = start("ingest", "dispatcher", "query")
    api.add_run()
    api.re_evaluate()
    assert facts(api.evaluated()) == [("manual", 2)]
    start("scheduler")
    assert_nothing_more(api, 1)


def test_an_end_that_is_sent_again_and_a_later_event_queue_nothing(api):
    api.add_run()
    api.result()
    api.add_run()
    api.add(event("note", 5))
    assert_nothing_more(api, 1)


def test_a_resumed_session_gathers_a_timeline_of_whole_transcripts(api, evaluator):
    evaluator.on_post = in_turn(done(quality=0.2), done(quality=0.9))
    api.add_run()
    api.result()
    api.add(event("agent_resume", 5), event("agent_end", 6))
    assert [row["scores"]["quality"] for row in api.evaluated(2)] == [0.9, 0.2]
    assert evaluator.posts[1].types == ["agent_start", "agent_end", "agent_resume", "agent_end"]


def test_a_sub_agents_end_queues_nothing(api):
    api.add(event("agent_start"), event("agent_start", 1, agent_id="helper", parent_id="bot"))
    api.add(event("agent_end", 2, agent_id="helper"))
    assert_nothing_more(api, 0)


def test_a_waiting_end_that_turns_out_to_be_a_sub_agents_queues_nothing(start):
    front = start("ingest")
    front.add(event("agent_end", 2, agent_id="helper", parent_id="bot"))
    front.add(event("agent_start"))
    assert_nothing_more(start(), 0)


def test_an_end_during_a_job_queues_nothing_and_the_next_one_does(start, evaluator):
    evaluator.on_post = gate = Gate()
    api = start(evaluator_catch_up_secs=0)
    api.add_run()
    eventually(lambda: evaluator.posts)
    api.add(event("agent_end", 2))
    assert api.re_evaluate().status_code == 409
    assert len(api.jobs()) == 1
    gate.open()
    api.result()
    # Only a sweep finds an end that is announced on other streams, so two in turn mean that a whole sweep has run.
    unheard = start("ingest", "query", nats_prefix="unheard")
    for _ in range(2):
        assert_nothing_more(unheard, 1)

    api.add(event("agent_end", 3))
    assert facts(api.evaluated(2, session_id="s1")) == [("agent_end", 2), ("agent_end", 4)]


def test_an_idle_session_is_evaluated_once_and_again_after_it_resumes(start, evaluator):
    evaluator.on_config = {"inactivity_timeout_secs": 1}
    api = start()
    api.add(event("agent_start"))
    api.result()
    assert evaluator.posts[0].json["ended_at"] is None
    assert_nothing_more(api, 1, score_by_inactivity)

    api.add(event("note", 1))
    assert facts(api.evaluated(2, session_id="s1")) == [("inactivity", 1), ("inactivity", 2)]


@pytest.mark.parametrize("timeout", [None, 0, -5])
def test_without_an_inactivity_timeout_an_open_session_stays_open(start, evaluator, timeout):
    evaluator.on_config = {"inactivity_timeout_secs": timeout}
    api = start(evaluator_catch_up_secs=0.1)
    eventually(lambda: evaluator.config_reads)
    api.add(event("agent_start"))
    assert_nothing_more(api, 0, score_by_catch_up)


@pytest.mark.parametrize("year", [2001, 2999])
def test_idleness_goes_by_arrival_and_not_by_the_senders_clock(start, evaluator, year):
    evaluator.on_config = {"inactivity_timeout_secs": 2}
    api = start()
    eventually(lambda: evaluator.config_reads)
    sent_at = time.monotonic()
    api.add(event("agent_start") | {"timestamp": f"{year}-01-01T00:00:00Z"})
    api.result()
    assert evaluator.posts[0].at - sent_at >= 2


def test_late_events_bring_one_catch_up_after_the_quiet_time(start, evaluator):
    api = start(evaluator_catch_up_secs=1.5)
    api.add_run()
    api.result()
    sent_at = time.monotonic()
    api.add(event("tool_use", 0.5), event("tool_result", 1))
    assert facts(api.evaluated(2)) == [("agent_end", 2), ("catch_up", 4)]
    assert evaluator.posts[1].at - sent_at >= 1.5
    assert_nothing_more(api, 2, score_by_catch_up)


def test_events_dated_after_the_end_bring_no_catch_up(start):
    api = start(evaluator_catch_up_secs=0.1)
    api.add_run()
    api.result()
    api.add(event("note", 1.000001))
    assert_nothing_more(api, 1, score_by_catch_up)


def test_an_end_that_the_guard_passed_over_is_caught_up(start, evaluator):
    evaluator.on_post = gate = Gate()
    api = start(evaluator_catch_up_secs=0.1)
    api.add_run()
    eventually(lambda: evaluator.posts)
    api.add(event("agent_end", 9))
    gate.open()
    assert facts(api.evaluated(2)) == [("agent_end", 2), ("catch_up", 3)]


def test_a_failed_evaluation_has_seen_the_events_so_nothing_loops(start, evaluator):
    evaluator.on_config, evaluator.on_post = {"inactivity_timeout_secs": 1}, Answer(status=400)
    api = start(evaluator_catch_up_secs=0.1)
    api.add_run()
    assert api.result()["status"] == "error"
    assert_nothing_more(api, 1, score_by_inactivity)


def test_re_evaluate_needs_neither_an_end_nor_an_earlier_result(start):
    api = start(evaluator_poll_idle_secs=NEVER)
    api.add(event("agent_start"))
    response = api.re_evaluate()
    assert (response.status_code, response.json()) == (202, {"session_id": "s1", "status": "queued"})
    assert facts(api.evaluated()) == [("manual", 1)]


def test_an_evaluation_follows_its_session_when_a_late_start_renames_it(api):
    api.add(event("agent_end", 5))
    api.result()
    api.add(event("agent_start", 1, agent_id="lead", environment="prod", release="2"))
    (row,) = api.evaluations(agent_id="lead", environment="prod", release="2")
    assert row["started_at"] == "2026-03-01T10:00:01Z"


def test_what_was_waiting_to_go_idle_becomes_history_when_the_evaluator_is_turned_off(start, evaluator):
    first = start(evaluator_catch_up_secs=NEVER)
    first.add_run("stale")
    first.result("stale")
    first.add(event("note", 0, "stale"), event("agent_start", session_id="open"))
    assert_nothing_more(first, 0)
    first.stop()
    start(evaluator_endpoint=None).stop()

    evaluator.on_config = {"inactivity_timeout_secs": 1}
    api = start(evaluator_catch_up_secs=0.1)
    api.add(event("agent_start", session_id="new"))
    assert api.result("new")["trigger"] == "inactivity"
    assert (api.state("open"), api.state("stale")) == ("open", "stale")
