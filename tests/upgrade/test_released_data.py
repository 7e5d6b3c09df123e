"""What the first release stored must read the same, and its work must finish, in every later release.

The data is simulated; `freeze.py` shows how each session came to its state. Tables and modules change from release to
release, so these tests go only through HTTP and the commands.
"""

import asyncio
import hashlib
import json
import uuid
from collections import defaultdict
from contextlib import suppress
from urllib.parse import urlsplit

import nats
import pytest
from nats.js.api import AckPolicy, ConsumerConfig, RetentionPolicy, StreamConfig
from standardwebhooks import Webhook

from runscore_cli.local.nats import PrivateNats
from runscore_cli.local.postgres import PrivatePostgres
from tests.support.api import Api, event, eventually, session_path
from tests.support.clock import set_clock
from tests.support.evaluator import done
from tests.support.servers import create_database
from tests.upgrade.frozen import Frozen, WebhookReceiver, restore

FROZEN = Frozen()
KEYS = FROZEN.secrets["keys"]
JOBS = {job["session_id"]: job for job in FROZEN.body("/v1/evaluation-jobs?limit=500")["jobs"]}
OLD_EVALUATIONS = {row["id"] for row in FROZEN.body("/v1/evaluations?limit=200")["evaluations"]}
YEAR_SECS = 365 * 24 * 3600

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


@pytest.fixture
def upgraded(settings, commands):
    """Points `settings`, and so `start`, at the release's database after `runscore migrate`."""
    url = restore(create_database(settings["database_url"], f"released_{uuid.uuid4().hex}"))
    settings.update(database_url=url, admin_key=KEYS["admin"])
    migration = commands.run("migrate", **settings)
    assert migration.returncode == 0, migration.stderr
    # The frozen link lives an hour, and the cookie 14 days.
    set_clock(url, FROZEN.frozen_at)


@pytest.fixture
def receiver():
    def listening():
        # Another run of the tests on this machine may have the port for a moment.
        with suppress(OSError):
            return WebhookReceiver(urlsplit(FROZEN.secrets["webhook"]["url"]).port)

    with eventually(listening) as server:
        yield server


def differences(frozen, given, where):
    """A later release may add fields to an object, and may change nothing else."""
    if isinstance(frozen, dict) and isinstance(given, dict):
        for name, value in frozen.items():
            if name in given:
                yield from differences(value, given[name], f"{where}.{name}")
            else:
                yield f"{where}.{name} is missing"
    elif isinstance(frozen, list) and isinstance(given, list):
        if len(frozen) != len(given):
            yield f"{where} had {len(frozen)} items, and has {len(given)}"
        else:
            for index, pair in enumerate(zip(frozen, given, strict=True)):
                yield from differences(*pair, f"{where}[{index}]")
    elif not is_same_value(frozen, given, where):
        yield f"{where} was {frozen!r}, and is {given!r}"


def is_same_value(frozen, given, where):
    # The last digits of a t-test depend on the machine and on SciPy's version.
    if isinstance(frozen, float) and (".interval[" in where or where.endswith(".p_value")):
        return given == pytest.approx(frozen, rel=1e-9)
    return frozen == given and isinstance(frozen, bool) == isinstance(given, bool)


def without_the_boolean(body):
    """The release stored the score `passed` and did not count it."""
    if isinstance(body, list):
        return [item for item in body if item != "passed"]
    figures = {name: body[name] for name in ("score_stats", "scores") if isinstance(body.get(name), list)}
    return body | {name: [row for row in rows if row["key"] != "passed"] for name, rows in figures.items()}


def changes_in(answer, api):
    response = api.get(answer["path"], headers={"Authorization": f"Bearer {KEYS[answer['key']]}"})
    where = f"{answer['path']} as {answer['key']}: "
    if response.status_code != answer["status"]:
        return [f"{where}the status was {answer['status']}, and is {response.status_code}"]
    if "text" in answer:
        return list(differences(answer["text"].encode(), response.content, f"{where}export"))
    return list(differences(answer["body"], without_the_boolean(response.json()), f"{where}body"))


@pytest.mark.usefixtures("upgraded")
def test_every_answer_of_the_release_is_given_again_and_its_sign_ins_still_work(start):
    api = start("query")
    changes = [change for answer in FROZEN.answers for change in changes_in(answer, api)]
    assert not changes, "\n".join(changes)

    page = "/default/sessions/scored-0"
    with Api(api.url, None) as browser:
        assert browser.get(page).is_redirect
        cookie = f"runscore_{urlsplit(api.url).port}={FROZEN.secrets['cookie']}"
        assert "Refund order 0" in browser.get(page, headers={"Cookie": cookie}).text
    with Api(api.url, None) as first, Api(api.url, None) as second:
        assert first.open_link(FROZEN.secrets["link"]).is_success
        assert "Refund order 0" in first.get(page).text
        assert second.get(FROZEN.secrets["link"]).status_code == 401


@pytest.mark.usefixtures("upgraded")
def test_stored_booleans_and_texts_count_and_dashboards_settings_become_definitions(start):
    api = start("query")
    stored = [row["scores"]["passed"] for row in api.evaluations() if "passed" in (row["scores"] or {})]
    aggregate = api.read("/v1/evaluations/aggregate")
    (passed,) = (stat for stat in aggregate["score_stats"] if stat["key"] == "passed")
    assert (passed["count"], passed["avg"]) == (len(stored), pytest.approx(sum(stored) / len(stored)))
    assert {"key": "label", "count": len(stored), "values": {"terse": len(stored)}} in aggregate[
        "category_stats"
    ]
    (cost,) = (one for one in api.read("/v1/measures")["measures"] if one["defined_by"])
    assert (cost["name"], cost["lower_is_better"], cost["green"]) == ("cost", True, 2)


def new_evaluations(api):
    """Those since the freeze, by session and oldest first."""
    found = defaultdict(list)
    for row in reversed(api.evaluations()):
        if row["id"] not in OLD_EVALUATIONS:
            found[row["session_id"]].append((row["trigger"], row["attempt_count"], row["event_count"]))
    return dict(found)


def once_given(api, owed):
    """Waits until so many evaluations have come and no job is left, and gives all the new ones."""

    def have_come():
        found = new_evaluations(api)
        return all(len(found.get(name, ())) >= len(its) for name, its in owed.items()) and not api.jobs()

    eventually(have_come)
    return new_evaluations(api)


def assert_the_jobs_went_on_where_they_were(api, evaluator):
    results = {row["id"]: row for row in api.evaluations()}
    assert results.keys() >= OLD_EVALUATIONS
    for name, job in JOBS.items():
        assert (results[job["id"]]["session_id"], results[job["id"]]["status"]) == (name, "done")

    assert {call.path for call in evaluator.polls} == {"/evaluate/remote%2F7%20%C3%BC"}
    assert results[JOBS["polling"]["id"]]["scores"] == {"polled": 1}
    posts = {call.json["session_id"]: call for call in evaluator.posts}
    assert "polling" not in posts
    # The evaluator may have done the work for the call that was cut off, and knows it by this key.
    assert posts["leased"].headers["idempotency-key"] == f"{JOBS['leased']['id']}-2"
    assert posts["leased"].body == api.export("leased").content

    def backfills():
        rows = api.read("/v1/backfills")["backfills"]
        return sorted((row["status"], row["total"], row["finished"], row["failed"]) for row in rows)

    eventually(lambda: all(status != "running" for status, *_ in backfills()))
    assert backfills() == [("cancelled", 1, 0, 0), ("done", 2, 2, 0), ("done", 70, 70, 1)]


def assert_sending_again_stores_nothing(api):
    before = api.events()
    with Api(api.url, KEYS["writer"]) as writer:
        receipt = writer.post("/v1/events", content=FROZEN.to_send["stored_events"]).json()
        assert receipt == {"accepted": 8, "skipped": 0, "errors": []}
        assert writer.post("/v1/traces", json=FROZEN.to_send["stored_spans"]).status_code == 200
    assert api.events() == before


def assert_only_an_earlier_start_renames_a_session(api):
    def names(row):
        return row["agent_id"], row["environment"], row["release"]

    api.add(event("agent_start", 0.5, "twice", agent_id="later", environment="elsewhere"))
    api.add(event("agent_start", -1, "retried", agent_id="earlier", environment="moved", release="0.1"))
    assert names(api.read(session_path("twice"))) == ("bot", "dev", None)
    assert names(api.read(session_path("retried"))) == ("earlier", "moved", "0.1")
    assert names(api.evaluations(session_id="retried")[-1]) == ("earlier", "moved", "0.1")


def assert_the_webhook_came_once(api, receiver):
    (alert,) = FROZEN.body("/v1/alerts")["alerts"]
    (call,) = eventually(lambda: receiver.posts)
    body = Webhook(FROZEN.secrets["webhook"]["secret"].encode()).verify(call.body, call.headers)
    assert (body["type"], body["alert"]["id"]) == ("alert.started", alert["id"])
    assert [row["id"] for row in api.read("/v1/alerts")["alerts"]] == [alert["id"]]


@pytest.mark.usefixtures("upgraded")
def test_the_work_that_the_release_left_in_flight_finishes_and_nothing_else_is_scored(
    receiver, start, evaluator
):
    evaluator.on_poll = done(polled=1)
    api = start(
        evaluator_catch_up_secs=0.2,
        evaluator_config_refresh_secs=0.2,
        otlp_quiet_secs=YEAR_SECS,
        alert_check_secs=0.5,
        alert_webhook_urls=FROZEN.secrets["webhook"]["url"],
        alert_webhook_secret=FROZEN.secrets["webhook"]["secret"],
    )
    assert once_given(api, IN_FLIGHT) == IN_FLIGHT
    assert_the_jobs_went_on_where_they_were(api, evaluator)
    assert_sending_again_stores_nothing(api)

    # Each of these events and spans is read in the light of what the release stored before it.
    assert_only_an_earlier_start_renames_a_session(api)
    api.add(event("agent_end", 2, "delegating", agent_id="researcher"))
    assert api.read(session_path("delegating"))["ended_at"] is None
    assert api.post("/v1/traces", json=FROZEN.to_send["missing_spans"]).status_code == 200
    owed = IN_FLIGHT | {
        "twice": [("catch_up", 1, 3)],
        "retried": [("catch_up", 1, 3)],
        "otel-rootless": [("agent_end", 1, 4)],
        "otel-partly-placed": [("catch_up", 1, 7)],
    }
    assert once_given(api, owed) == owed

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
    assert once_given(api, owed) == owed
    unscored = api.sessions(evaluation_state="open,stale,queued,evaluating")
    assert {row["session_id"] for row in unscored} == {"history-ended", "history-open"}

    # A filter by status reads the rows, and no filter reads the tallies, old and new.
    for time_field in ("started_at", "completed_at"):
        query = {"time_field": time_field, "bucket": "week", "environment": "dev,prod,moved"}
        counted = api.read("/v1/evaluations/aggregate", status="done,error,timeout", **query)
        assert api.read("/v1/evaluations/aggregate", **query) == counted
    assert_the_webhook_came_once(api, receiver)


async def fill_the_broker_as_the_release_did(url):
    client = await nats.connect(url)
    jetstream = client.jetstream()

    async def publish(queue, **message):
        token = hashlib.blake2b(message["session_id"].encode(), digest_size=8).hexdigest()
        await jetstream.publish(
            f"runscore.{queue}.{token}", json.dumps(message, separators=(",", ":")).encode()
        )

    for queue in ("ended", "job", "poll", "backfill"):
        stream, subject = f"runscore_{queue}", f"runscore.{queue}.*"
        await jetstream.add_stream(
            StreamConfig(
                name=stream,
                subjects=[subject],
                retention=RetentionPolicy.WORK_QUEUE,
                max_age=24 * 3600,
                num_replicas=1,
            )
        )
        consumer = ConsumerConfig(
            name=queue,
            durable_name=queue,
            filter_subject=subject,
            ack_policy=AckPolicy.EXPLICIT,
            ack_wait=30,
            max_ack_pending=-1,
            max_deliver=-1,
        )
        await jetstream.add_consumer(stream, consumer)
    await publish("ended", session_id="end-waiting")
    for name, job in JOBS.items():
        backfill = job["trigger"] == "backfill"
        queue = "backfill" if backfill else "poll" if job["status"] == "polling" else "job"
        await publish(queue, session_id=name, job_id=job["id"], step=job["status"], backfill=backfill)
    await client.close()


def test_up_migrates_the_data_folder_of_the_release_by_itself_and_finishes_its_work(
    commands, evaluator, tmp_path
):
    folder = tmp_path / "released"
    folder.mkdir()
    (folder / "admin.key").write_text(KEYS["admin"] + "\n")
    with PrivatePostgres(folder) as postgres, PrivateNats(folder) as broker:
        restore(postgres.url)
        asyncio.run(fill_the_broker_as_the_release_did(broker.url))

    # This runs on today's clock. The poll's deadline may be long past, but a last poll is owed even then.
    evaluator.on_poll = done(polled=1)
    up = commands.start(
        "up", "--data-dir", folder, evaluator_endpoint=evaluator.url, evaluator_catch_up_secs=0.2
    )
    with Api(up.url, KEYS["admin"]) as api:
        api.add_run("after-the-upgrade")
        owed = IN_FLIGHT | {"after-the-upgrade": [("agent_end", 1, 2)]}
        found = once_given(api, owed)
        # Whether the held spans have been quiet for long enough depends on the age of the dump.
        assert {name: its for name, its in found.items() if not name.startswith("otel-")} == owed
        assert_the_jobs_went_on_where_they_were(api, evaluator)
