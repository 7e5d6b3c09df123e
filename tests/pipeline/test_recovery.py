"""The outbox, the lease and the sweep: a lost message or a dead process costs time, and never a result."""

import asyncio
import shutil
import signal
import time

import nats
import pytest

from runscore_contracts.messages import JobDue, Queue
from runscore_contracts.states import EvaluationStatus
from runscore_domain.next_step import Result
from runscore_store.database import clock
from runscore_store.database.scope import ENV_EVALUATOR_LANE
from runscore_store.records.jobs import queueing, steps
from runscore_store.records.jobs.claiming import Claimant
from tests.support.api import event, eventually, lines
from tests.support.clock import move_clock
from tests.support.evaluator import Gate, done, in_turn, pending
from tests.support.servers import sql, with_database


def kill(server):
    server.process.kill()
    server.process.wait()


def expire_leases(settings):
    move_clock(settings["database_url"], minutes=1)


def test_with_nats_down_ingest_and_query_stay_ready_and_the_end_is_scored_later(start, own_nats):
    own_nats.stop()
    front = start("ingest", "query", nats_url=own_nats.url)
    workers = start("scheduler", "dispatcher", nats_url=own_nats.url)
    front.add_run()
    assert front.is_ready()
    not_ready = workers.get("/ready")
    assert (not_ready.status_code, not_ready.json()["check"]) == (503, "broker")
    assert own_nats.secret not in not_ready.text
    assert workers.read("/health") == {"status": "ok"}

    own_nats.start()
    assert front.result()["trigger"] == "agent_end"
    assert workers.is_ready()


def test_after_the_brokers_store_is_wiped_every_job_is_published_again_at_once(start, settings, own_nats):
    front = start("ingest", "scheduler", "query", nats_url=own_nats.url)
    front.add(*(event("agent_end", session_id=f"s{number}") for number in range(5)))
    eventually(lambda: len(front.jobs()) == 5)
    sql(settings["database_url"], "UPDATE jobs SET overdue_at = now() + interval '1 hour'")
    kill(own_nats)
    shutil.rmtree(own_nats.folder / "jetstream")
    start("dispatcher", nats_url=own_nats.url)
    own_nats.start()
    assert {row["status"] for row in front.evaluated(5)} == {"done"}


def test_a_polling_job_outlives_its_broker(start, evaluator, own_nats):
    evaluator.on_post = evaluator.on_poll = pending(next_poll_secs=1)
    api = start(nats_url=own_nats.url)
    api.add_run()
    eventually(lambda: evaluator.polls)
    kill(own_nats)
    shutil.rmtree(own_nats.folder / "jetstream")
    own_nats.start()
    evaluator.on_poll = done(quality=1)
    assert api.result()["status"] == "done"
    assert len(evaluator.posts) == 1


def test_with_postgres_down_ingest_says_to_retry_and_an_answer_in_hand_is_kept(
    start, evaluator, own_postgres
):
    evaluator.on_post = gate = Gate()
    api = start(database_url=own_postgres.url)
    api.add_run()
    eventually(lambda: evaluator.posts and api.jobs())
    own_postgres.stop()
    gate.open()

    for response in (
        api.post("/events", content=lines(event("note", 5))),
        api.get("/evaluations"),
        api.get("/ready"),
    ):
        assert (response.status_code, response.headers["retry-after"]) == (503, "2")
        assert own_postgres.secret not in response.text
    assert response.json()["check"] == "database"

    own_postgres.start()
    assert api.result()["attempt_count"] == 1
    api.add_run("s2")
    assert api.result("s2")["status"] == "done"


def test_a_killed_dispatchers_job_is_retried_when_its_lease_runs_out(start, settings, evaluator, commands):
    evaluator.on_post = in_turn(Gate(), done(quality=1))
    api = start("ingest", "scheduler", "query")
    dispatcher = commands.start("serve", "dispatcher", **settings, evaluator_request_timeout_ms=3000)
    api.add_run()
    eventually(lambda: evaluator.posts)
    dispatcher.kill()
    start("dispatcher")

    result = api.result()
    assert (result["status"], result["attempt_count"]) == ("done", 2)
    assert evaluator.posts[1].at - evaluator.posts[0].at >= 13


def test_a_job_that_kills_its_dispatchers_ends_too(start, settings, evaluator, commands):
    evaluator.on_post = Gate()
    api = start("ingest", "scheduler", "query")
    dispatcher = commands.start("serve", "dispatcher", **settings)
    api.add_run()
    eventually(lambda: evaluator.posts)
    dispatcher.kill()
    expire_leases(settings)
    start("dispatcher", evaluator_max_attempts=1)
    assert "the dispatcher stopped" in api.result()["error"]
    assert len(evaluator.posts) == 1


def test_a_frozen_dispatchers_late_result_is_refused(start, settings, evaluator, commands):
    late, timely = Gate(done(quality=0)), Gate(done(quality=1))
    evaluator.on_post = in_turn(late, timely)
    api = start("ingest", "scheduler", "query")
    frozen = commands.start("serve", "dispatcher", **settings, evaluator_workers=1, evaluator_claim_batch=1)
    api.add_run()
    eventually(lambda: evaluator.posts)
    frozen.send_signal(signal.SIGSTOP)
    try:
        late.open()
        expire_leases(settings)
        start("dispatcher")
        eventually(lambda: len(evaluator.posts) == 2)
    finally:
        frozen.send_signal(signal.SIGCONT)
    eventually(lambda: "this result was not recorded" in frozen.log.read_text())
    timely.open()
    assert api.result()["scores"] == {"quality": 1}


def test_a_stopped_dispatcher_hands_its_call_back_without_counting_a_failure(start, evaluator):
    evaluator.on_post = in_turn(Gate(), done(quality=1))
    api = start("ingest", "scheduler", "query")
    patient = {"evaluator_max_attempts": 1, "evaluator_request_timeout_ms": 900_000}
    first = start("dispatcher", **patient, wait_scale=0.2)
    api.add_run()
    eventually(lambda: evaluator.posts)
    first.stop()
    start("dispatcher", **patient)
    assert api.result()["status"] == "done"


def test_a_repeated_message_gets_no_second_lease_and_no_second_result(start, settings):
    api = start("ingest", "scheduler", "query")
    api.add_run()
    (job,) = eventually(api.jobs)
    lane = ENV_EVALUATOR_LANE
    due = JobDue(**lane._asdict(), session_id="s1", job_id=job["id"], step="pending")

    async def claim_twice(database):
        async def claim(message=due, lane=lane):
            return list((await Claimant(database, lane, 0, 60).claim([message, message])).found.values())

        assert await claim(due.model_copy(update={"step": "polling"})) == []
        assert await claim(lane=lane._replace(evaluator="another")) == []
        (lease,) = await claim()
        (not_yet,) = await claim()
        assert 0 < not_yet.wait_secs <= 60
        taken = [steps.TakenStep(lease, Result(EvaluationStatus.DONE))]
        assert await steps.write_steps(database, lane, taken, wait=True) == [steps.WriteOutcome.RECORDED]
        assert await steps.write_steps(database, lane, taken, wait=True) == [steps.WriteOutcome.LOST]
        assert await claim() == []

    with_database(settings["database_url"], claim_twice)
    assert api.result()["attempt_count"] == 1


def test_the_pause_between_reminders_of_a_waiting_job_doubles(start, settings):
    api = start("ingest", "query")
    api.add_run()
    api.re_evaluate()
    url = settings["database_url"]

    async def remind(database):
        now = await clock.database_now(database)
        return len(await queueing.take_overdue(database, ENV_EVALUATOR_LANE, Queue.JOB, now, 10))

    move_clock(url, seconds=5)
    for pause in (10, 20, 40):
        assert with_database(url, remind) == 1
        move_clock(url, seconds=pause / 2)
        assert with_database(url, remind) == 0
        move_clock(url, seconds=pause / 2)


def messages_ever_published(settings, queue):
    async def ask():
        client = await nats.connect(settings["nats_url"])
        try:
            return (await client.jetstream().stream_info(f"{settings['nats_prefix']}_{queue}")).state.last_seq
        finally:
            await client.close()

    return asyncio.run(ask())


async def lose_a_consumer_until_it_is_back(settings):
    client, stream = await nats.connect(settings["nats_url"]), f"{settings['nats_prefix']}_{Queue.BACKFILL}"
    try:
        (consumer,) = await client.jetstream().consumers_info(stream)
        await client.jetstream().delete_consumer(stream, consumer.name)
        while not await client.jetstream().consumers_info(stream):  # noqa: ASYNC110
            await asyncio.sleep(0.03)
    finally:
        await client.close()


@pytest.mark.slow
def test_a_backlog_puts_one_message_on_the_broker_for_each_job_however_long_it_waits(
    start, settings, evaluator
):
    def let_hours_pass():
        """The scheduler makes a lost consumer again in the same round in which it reminds of overdue jobs."""
        for _ in range(5):
            move_clock(settings["database_url"], hours=1)
            for _ in range(2):
                asyncio.run(lose_a_consumer_until_it_is_back(settings))

    evaluator.on_post = gate = Gate()
    api = start("ingest", "scheduler", "query")
    api.add(*(event("agent_end", session_id=f"s{number}") for number in range(300)))
    eventually(lambda: len(api.jobs(limit=500)) == 300)
    let_hours_pass()
    start("dispatcher", evaluator_request_timeout_ms=24 * 3600 * 1000)
    eventually(lambda: len(evaluator.posts) == 8)
    let_hours_pass()
    assert messages_ever_published(settings, "job") == 300
    gate.open()
    api.evaluated(300)


def test_a_job_whose_message_is_lost_is_published_again_once_its_queue_is_idle(start, settings, own_nats):
    own_nats.stop()
    cut_off = start("ingest", "query", nats_url=own_nats.url)
    api = start("scheduler", "dispatcher", "query")
    cut_off.add(event("note"))
    assert cut_off.re_evaluate().status_code == 202
    assert api.result()["trigger"] == "manual"
    assert messages_ever_published(settings, "job") == 1


def test_an_answer_in_hand_outlasts_an_outage_longer_than_its_lease_beside_another_dispatcher(
    start, settings, evaluator, own_postgres, commands
):
    settings |= {"database_url": own_postgres.url}
    evaluator.on_post = gate = Gate()
    api = start("ingest", "scheduler", "query")
    (holder,) = commands.serve("dispatcher", **settings)
    api.add_run()
    eventually(lambda: evaluator.posts)
    start("dispatcher")
    own_postgres.stop()
    gate.open()
    eventually(lambda: "is waiting: Postgres" in holder.log.read_text())
    time.sleep(1)

    # The other dispatcher is the first to find Postgres back, and the lease long gone.
    holder.send_signal(signal.SIGSTOP)
    try:
        own_postgres.start()
        move_clock(own_postgres.url, hours=1)
        eventually(lambda: sql(own_postgres.url, "SELECT FROM jobs WHERE in_grace"))
    finally:
        holder.send_signal(signal.SIGCONT)
    result = api.result()
    assert (result["status"], result["attempt_count"], len(evaluator.posts)) == ("done", 1, 1)
