"""The work that a release left in flight must finish in every later release, and nothing else may be scored.

The data is simulated, and `freeze` shows how each session came to its state. These tests go only through HTTP and
the commands.
"""

from collections import defaultdict
from urllib.parse import urlsplit

import pytest
from standardwebhooks import Webhook

from runscore_cli.local.nats import PrivateNats
from runscore_cli.local.postgres import PrivatePostgres
from tests.support.api import Api, event, eventually, session_path
from tests.support.clock import move_clock
from tests.support.evaluator import done
from tests.support.evaluators import change, grades
from tests.upgrade.broker import restore_streams
from tests.upgrade.frozen import SCHEMAS, restore

pytestmark = pytest.mark.slow

YEAR_SECS = 365 * 24 * 3600
# Ten minutes after a freeze, its retries and polls are due and its leases have run out.
PAST_EVERY_WAIT = {"minutes": 10}

# For each session, the (trigger, attempt_count, event_count) of the evaluations that it is owed.
IN_FLIGHT = {
    "never-tried": [("agent_end", 1, 2)],
    "asked-again": [("manual", 1, 2)],
    "end-waiting": [("agent_end", 1, 2)],
    "leased": [("agent_end", 2, 2)],
    # Both got a third event during their jobs. A retry sends it, and a poll does not.
    "retrying": [("agent_end", 2, 3)],
    "polling": [("agent_end", 1, 2)],
    "late": [("catch_up", 1, 3)],
    "relabelled": [("catch_up", 1, 3)],
    # The backfill had finished two sessions, and its dispatcher was killed during the third.
    "batch-02": [("backfill", 2, 1)],
    **{f"batch-{number:02}": [("backfill", 1, 1)] for number in range(3, 70)},
}
# The (session, evaluator, trigger, attempt_count) of the evaluations that the organisation `support` is owed.
IN_FLIGHT_IN_SUPPORT = [
    ("end-waiting", "policy", "agent_end", 1),
    ("polling", "policy", "agent_end", 1),
    ("leased", "policy", "agent_end", 2),
    ("leased", "tone", "agent_end", 2),
    ("refused-0", "refusing", "recovery", 1),
    ("refused-1", "refusing", "recovery", 1),
]
HELD_BY_THE_PAUSE = [
    ("leased", "resting", "agent_end", 1),
    *((f"scored-{number}", "resting", "backfill", 1) for number in range(0, 40, 4)),
]


def new_evaluations(api, old_ids):
    """Returns the evaluations since the freeze, by session and oldest first."""
    found = defaultdict(list)
    for row in reversed(api.evaluations()):
        if row["id"] not in old_ids:
            found[row["session_id"]].append((row["trigger"], row["attempt_count"], row["event_count"]))
    return dict(found)


def once_given(api, old_ids, owed):
    """Waits until so many evaluations have come and no job is left, and gives all the new ones."""

    def have_come():
        found = new_evaluations(api, old_ids)
        return all(len(found.get(name, ())) >= len(its) for name, its in owed.items()) and not api.jobs()

    eventually(have_come)
    return new_evaluations(api, old_ids)


def assert_the_jobs_went_on_where_they_were(api, frozen, evaluator):
    jobs = {job["session_id"]: job for job in frozen.jobs()}
    results = {row["id"]: row for row in api.evaluations()}
    assert results.keys() >= frozen.evaluation_ids()
    for name, job in jobs.items():
        assert (results[job["id"]]["session_id"], results[job["id"]]["status"]) == (name, "done")

    assert {call.path for call in evaluator.polls} == {"/evaluate/remote%2F7%20%C3%BC"}
    assert results[jobs["polling"]["id"]]["scores"] == {"polled": 1}
    posts = {call.json["session_id"]: call for call in evaluator.posts}
    assert "polling" not in posts
    # The evaluator may have done the work for the call that was cut off, and knows it by this key.
    assert posts["leased"].headers["idempotency-key"] == f"{jobs['leased']['id']}-2"
    assert posts["leased"].body == api.export("leased").content

    def backfills():
        rows = api.read("/v1/backfills")["backfills"]
        return sorted((row["status"], row["total"], row["finished"], row["failed"]) for row in rows)

    eventually(lambda: all(status != "running" for status, *_ in backfills()))
    assert backfills() == [("cancelled", 1, 0, 0), ("done", 2, 2, 0), ("done", 70, 70, 1)]


def assert_sending_again_stores_nothing(api, frozen):
    before = api.events()
    with Api(api.url, frozen.keys["writer"]) as writer:
        receipt = writer.post("/v1/events", content=frozen.to_send["stored_events"]).json()
        assert receipt == {"accepted": 8, "skipped": 0, "errors": []}
        assert writer.post("/v1/traces", json=frozen.to_send["stored_spans"]).status_code == 200
    assert api.events() == before


def assert_only_an_earlier_start_renames_a_session(api):
    def names(row):
        return row["agent_id"], row["environment"], row["release"]

    api.add(event("agent_start", 0.5, "twice", agent_id="later", environment="elsewhere"))
    api.add(event("agent_start", -1, "retried", agent_id="earlier", environment="moved", release="0.1"))
    assert names(api.read(session_path("twice"))) == ("bot", "dev", None)
    assert names(api.read(session_path("retried"))) == ("earlier", "moved", "0.1")
    assert names(api.evaluations(session_id="retried")[-1]) == ("earlier", "moved", "0.1")


def assert_the_webhook_came_once(api, fixed_server, webhook, frozen_alerts):
    (alert,) = frozen_alerts["alerts"]
    path = urlsplit(webhook["url"]).path
    (call,) = eventually(lambda: [call for call in fixed_server.posts if call.path == path])
    secret = webhook["secret"]
    body = Webhook(secret if secret.startswith("whsec_") else secret.encode()).verify(call.body, call.headers)
    assert (body["type"], body["alert"]["id"]) == ("alert.started", alert["id"])
    assert [row["id"] for row in api.read("/v1/alerts")["alerts"]] == [alert["id"]]


@pytest.fixture(autouse=True)
def mended_evaluators(fixed_server, evaluator):
    """Every evaluator, and the judge's provider, now answers at once."""
    evaluator.on_poll = fixed_server.on_poll = done(polled=1)
    graded = grades(tone=5, solved="Yes", topic="Refund")
    fixed_server.on_post = lambda call: graded if call.path.startswith("/tone/") else done(quality=1)


@pytest.fixture
def api(frozen, upgraded, start):
    move_clock(upgraded, **PAST_EVERY_WAIT)
    return start(
        wait_scale=0.05,
        evaluator_catch_up_secs=0.2,
        evaluator_config_refresh_secs=0.2,
        otlp_quiet_secs=YEAR_SECS,
        alert_check_secs=0.5,
        alert_webhook_urls=frozen.secrets["webhook"]["url"],
        alert_webhook_secret=frozen.secrets["webhook"]["secret"],
    )


def test_the_work_of_the_environments_evaluator_finishes_and_nothing_else_is_scored(
    frozen, fixed_server, api, start, evaluator
):
    assert once_given(api, frozen.evaluation_ids(), IN_FLIGHT) == IN_FLIGHT
    assert_the_jobs_went_on_where_they_were(api, frozen, evaluator)
    assert_sending_again_stores_nothing(api, frozen)

    # Each of these events and spans is read in the light of what the release stored before it.
    assert_only_an_earlier_start_renames_a_session(api)
    api.add(event("agent_end", 2, "delegating", agent_id="researcher"))
    assert api.read(session_path("delegating"))["ended_at"] is None
    assert api.post("/v1/traces", json=frozen.to_send["missing_spans"]).status_code == 200
    owed = IN_FLIGHT | {
        "twice": [("catch_up", 1, 3)],
        "retried": [("catch_up", 1, 3)],
        "otel-rootless": [("agent_end", 1, 4)],
        "otel-partly-placed": [("catch_up", 1, 7)],
    }
    assert once_given(api, frozen.evaluation_ids(), owed) == owed

    assert api.get(session_path("otel-quiet")).status_code == 404
    start("ingest", otlp_quiet_secs=0.2)
    eventually(lambda: api.get(session_path("otel-quiet")).status_code == 200)
    tokens = {row["session_id"]: row["input_tokens"] for row in api.sessions(release="2.0")}
    assert tokens == {"otel-rootless": 11, "otel-quiet": 12, "otel-partly-placed": 23}

    # The history from before the evaluator has been idle for longest, so it would be the first to be taken.
    evaluator.on_config = {"inactivity_timeout_secs": 1}
    owed |= {
        "open": [("inactivity", 1, 1)],
        "delegating": [("inactivity", 1, 3)],
        "resumed": [("inactivity", 1, 3)],
        "polling": [*IN_FLIGHT["polling"], ("inactivity", 1, 3)],
        "otel-quiet": [("inactivity", 1, 2)],
    }
    assert once_given(api, frozen.evaluation_ids(), owed) == owed
    unscored = api.sessions(evaluation_state="open,stale,queued,evaluating")
    assert {row["session_id"] for row in unscored} == {"history-ended", "history-open"}

    # A filter by status reads the rows, and no filter reads the tallies, old and new.
    for time_field in ("started_at", "completed_at"):
        query = {"time_field": time_field, "bucket": "week", "environment": "dev,prod,moved"}
        counted = api.read("/v1/evaluations/aggregate", status="done,error,timeout", **query)
        assert api.read("/v1/evaluations/aggregate", **query) == counted
    assert_the_webhook_came_once(api, fixed_server, frozen.secrets["webhook"], frozen.body("/v1/alerts"))


def new_results(support, frozen):
    """Returns the session, evaluator, trigger and attempts of each good result since the freeze, sorted."""
    old_ids = frozen.evaluation_ids("support")
    rows = [row for row in support.evaluations() if row["id"] not in old_ids]
    assert {row["status"] for row in rows} <= {"done"}, rows
    return sorted((row["session_id"], row["evaluator"], row["trigger"], row["attempt_count"]) for row in rows)


def assert_exactly_these_results_come(support, frozen, owed):
    eventually(lambda: len(new_results(support, frozen)) >= len(owed))
    assert new_results(support, frozen) == sorted(owed)


@pytest.mark.parametrize("frozen", SCHEMAS[1:], indirect=True)
def test_the_work_of_stored_evaluators_finishes_under_their_sealed_tokens(frozen, fixed_server, api):
    with Api(api.url, frozen.keys["support"]) as support:
        assert_exactly_these_results_come(support, frozen, IN_FLIGHT_IN_SUPPORT)
        assert {job["evaluator"] for job in support.jobs()} == {"resting"}
        assert not [call for call in fixed_server.posts if call.path.startswith("/resting/")]
        assert {call.path for call in fixed_server.polls} == {"/policy/evaluate/remote%2F8"}

        change(support, "resting", paused=False)
        assert_exactly_these_results_come(support, frozen, IN_FLIGHT_IN_SUPPORT + HELD_BY_THE_PAUSE)
        eventually(lambda: {row["status"] for row in support.read("/v1/backfills")["backfills"]} == {"done"})
        assert support.jobs() == []
        assert {job["id"] for job in frozen.jobs("support") if job["trigger"] != "recovery"} <= {
            row["id"] for row in support.evaluations()
        }
        alerts = frozen.body("/v1/alerts", "support")
        assert_the_webhook_came_once(support, fixed_server, frozen.secrets["support_webhook"], alerts)

        # The other organisation holds a span with the same ids, which must stay where it is.
        assert support.post("/v1/traces", json=frozen.to_send["missing_spans"]).status_code == 200
        assert support.read(session_path("otel-rootless"))["input_tokens"] == 21
        assert api.get(session_path("otel-rootless")).status_code == 404

        # The release took this session into the sample of `sampled`, and the filter of `rules` covers production.
        sampled = frozen.body("/v1/sessions?limit=3&evaluator=sampled&evaluated=latest", "support")
        assert support.re_evaluate(sampled["sessions"][0]["session_id"]).status_code == 202
        api.add_run("in-production", environment="prod")

    def tokens_sent():
        calls = [call for call in fixed_server.posts + fixed_server.polls if "/alerts/" not in call.path]
        return {(call.path.split("/")[1], call.headers.get("authorization")) for call in calls}

    sealed = {(name, f"Bearer {token}") for name, token in frozen.secrets["tokens"].items()}
    eventually(lambda: len(tokens_sent()) >= len(sealed))
    assert tokens_sent() == sealed


def test_up_migrates_the_data_folder_of_the_release_by_itself_and_finishes_its_work(
    frozen, commands, evaluator, tmp_path
):
    folder = tmp_path / "released"
    folder.mkdir()
    (folder / "admin.key").write_text(frozen.keys["admin"] + "\n")
    if "secret_key" in frozen.secrets:
        (folder / "secret.key").write_text(frozen.secrets["secret_key"] + "\n")
    with PrivatePostgres(folder) as postgres, PrivateNats(folder) as broker:
        restore(postgres.url, frozen.schema)
        restore_streams(broker.url, frozen.streams)

    # This runs on today's clock. The poll's deadline may be long past, but a last poll is owed even then.
    settings = {"evaluator_endpoint": evaluator.url, "evaluator_catch_up_secs": 0.2, "wait_scale": 0.05}
    up = commands.start("up", "--data-dir", folder, evaluator_poll_idle_secs=0.1, **settings)
    with Api(up.url, frozen.keys["admin"]) as api:
        api.add_run("after-the-upgrade")
        owed = IN_FLIGHT | {"after-the-upgrade": [("agent_end", 1, 2)]}
        found = once_given(api, frozen.evaluation_ids(), owed)
        # Whether the held spans have been quiet for long enough depends on the age of the dump.
        assert {name: its for name, its in found.items() if not name.startswith("otel-")} == owed
        assert_the_jobs_went_on_where_they_were(api, frozen, evaluator)

        if "secret_key" in frozen.secrets:
            api.add_run("in-production", environment="prod")
            assert api.evaluated(session_id="in-production", evaluator="rules")[0]["status"] == "done"
