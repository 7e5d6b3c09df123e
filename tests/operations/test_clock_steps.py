"""Work goes on after the database's clock has been set back."""

from datetime import timedelta

from sqlalchemy import DateTime
from sqlmodel import SQLModel

from runscore_store.records.timers import TIMERS_BY_TABLE
from tests.support.api import event, eventually
from tests.support.clock import move_clock
from tests.support.evaluator import Answer, done, in_turn, pending
from tests.support.evaluators import add, end_sessions, wait_for_verdict
from tests.support.servers import sql

# No work waits on these times. They are the sender's, or say when something was done, or are a date that someone chose.
HISTORY = {
    "alerts": "fell_at started_at ended_at",
    "api_keys": "created_at revoked_at expires_at",
    "audit_entries": "at",
    "backfills": "created_at",
    "clock_reading": "read_at",
    "dashboards": "created_at updated_at",
    "deleted_rows": "deleted_at",
    "destinations": "created_at",
    "evaluations": "started_at completed_at",
    "evaluators": "created_at",
    "events": "ts",
    "failure_groups": "first_seen resolved_up_to returned_at returned_after",
    "labels": "updated_at drawn_at",
    "memberships": "disabled_at created_at updated_at",
    "orgs": "created_at",
    "people": "created_at",
    "reviews": "created_at",
    "session_agents": "ended_at",
    "sessions": "started_at ended_at last_event_at",
    "coverage": "started_at",
    "stale_days": "day",
    "tallies": "ts",
    "trial_calls": "made_at",
}


def test_every_stored_time_is_either_a_timer_or_history():
    stored = {
        (table.name, column.name)
        for table in SQLModel.metadata.tables.values()
        for column in table.columns
        if isinstance(getattr(column.type, "impl", column.type), DateTime)
    }
    timers = {(table, name) for table, one in TIMERS_BY_TABLE.items() for name in (*one.since, *one.until)}
    history = {(table, name) for table, names in HISTORY.items() for name in names.split()}
    assert stored - history == timers


def test_limits_retries_polls_idleness_and_alerts_go_on_after_two_hours_back(
    start, settings, evaluator, second
):
    url, api = settings["database_url"], start(wait_scale=0.2, alert_check_secs=0.2)
    evaluator.on_config = {"inactivity_timeout_secs": 600}
    answers = {
        "retried": in_turn(Answer(status=503, headers={"Retry-After": 60}), done()),
        "polled": in_turn(pending(next_poll_secs=60)),
    }
    second.on_post = lambda call: answers.get(call.json["session_id"], in_turn(done()))(call)
    add(api, "limited", second, max_per_minute=600)
    add(api, "idle", evaluator, filters={"agent_id": "endless"})
    api.add(event("note", 0, "endless", agent_id="endless"))
    for name in answers:
        api.add_run(name)
    eventually(lambda: len(sql(url, "SELECT FROM jobs WHERE next_attempt_at > runscore_now() + '30 s'")) == 2)

    move_clock(url, hours=-2)
    end_sessions(api, 3)
    api.evaluated(3, evaluator="limited")
    eventually(lambda: not sql(url, "SELECT FROM coverage WHERE arrived_at > runscore_now()"))
    eventually(lambda: sql(url, "SELECT FROM turns WHERE work = 'alerts' AND taken_at <= runscore_now()"))
    assert (len(api.jobs(evaluator="limited")), api.evaluations(evaluator="idle")) == (2, [])

    move_clock(url, minutes=11)
    assert {row["status"] for row in api.evaluated(5, evaluator="limited")} == {"done"}
    assert api.evaluated(evaluator="idle")[0]["trigger"] == "inactivity"
    wait_for_verdict(api, "limited", "healthy")
    eventually(lambda: any("clock" in fault["cause"] for fault in api.read("/v1/status")["faults"]))


def test_a_step_while_all_is_stopped_moves_the_timers_and_leaves_history(start, settings, evaluator):
    url, api = settings["database_url"], start()
    api.add_run()
    first = api.result()
    eventually(lambda: sql(url, "SELECT FROM clock_reading"))
    api.stop()
    long_ago = "last_bad_at = runscore_now() - interval '3 hours', trouble = 'down', cause = 'no answer'"
    sql(url, f"UPDATE evaluators SET {long_ago}, last_good_at = runscore_now() - interval '90 minutes'")
    move_clock(url, hours=-2)

    api = start()
    eventually(lambda: not sql(url, "SELECT FROM sessions WHERE arrived_at > runscore_now()"))
    assert sql(url, "SELECT last_good_at - last_bad_at FROM evaluators")[0][0] == timedelta(minutes=90)
    assert api.result() == first

    # A result that now seems to lie in the future is not taken for one that came after the backfill began.
    api.re_evaluate()
    api.evaluated(2)
    api.post("/v1/backfills", json={})
    assert api.evaluated(3)[0]["trigger"] == "backfill"


def test_a_step_neither_stalls_a_dead_dispatchers_job_nor_cuts_off_a_call_begun_just_after(start, settings):
    url, api = settings["database_url"], start("ingest", "scheduler", "query")
    end_sessions(api, 2)
    eventually(lambda: len(api.jobs()) == 2 and sql(url, "SELECT FROM clock_reading"))
    api.stop()
    lease = "UPDATE jobs SET lease_until = runscore_now() + '35 s' WHERE session_id = $1"
    sql(url, lease, "s0")
    move_clock(url, hours=-2)
    ((began_just_after,),) = sql(url, f"{lease} RETURNING lease_until", "s1")

    start("scheduler")
    eventually(lambda: not sql(url, "SELECT FROM jobs WHERE lease_until > runscore_now() + '4 min'"))
    assert sql(url, "SELECT lease_until FROM jobs WHERE session_id = 's1'")[0][0] == began_just_after
