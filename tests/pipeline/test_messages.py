"""What travels on NATS, seen by a subscriber of the test's own."""

import hashlib
import json
from collections import defaultdict
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from functools import reduce
from operator import getitem

import nats
import pytest
import uvloop

from tests.support.api import event, eventually
from tests.support.evaluator import done, pending
from tests.support.running import on_a_thread
from tests.support.servers import holding, sql

# With so long a pause between sweeps, only a message can have started the work.
NO_SWEEP = {"evaluator_poll_idle_secs": 3600}


@pytest.fixture
def published(settings):
    """The messages of each queue, as they are published."""
    by_queue = defaultdict(list)

    async def keep(message):
        # JetStream also delivers each end to the schedulers, and that copy has a reply subject.
        if not message.reply:
            by_queue[message.subject.split(".")[1]].append(message)

    @asynccontextmanager
    async def listening():
        async with await nats.connect(settings["nats_url"]) as client:
            await client.subscribe(f"{settings['nats_prefix']}.*.*.*", cb=keep)
            await client.flush()
            yield

    with on_a_thread(listening()):
        yield by_queue


def with_jetstream(settings, work):
    async def run():
        async with await nats.connect(settings["nats_url"]) as client:
            return await work(client.jetstream())

    return uvloop.run(run())


def subject_of(settings, queue, owner, session_id):
    token = hashlib.blake2b(session_id.encode(), digest_size=8).hexdigest()
    return f"{settings['nats_prefix']}.{queue}.{owner}.{token}"


def resolve(document, reference):
    return reduce(getitem, reference["$ref"].split("/")[1:], document)


def test_each_end_and_each_job_is_published_on_its_own_sessions_subject(start, settings, published):
    api = start(**NO_SWEEP)
    session_ids = [f"run {number}.*.>" for number in range(120)]
    api.add(*(event("agent_end", session_id=session_id) for session_id in session_ids))
    api.evaluated(120)
    for queue, owner in (("ended", "1"), ("job", "1-default")):
        eventually(lambda queue=queue: len(published[queue]) >= 120)
        assert {(json.loads(one.data)["session_id"], one.subject) for one in published[queue]} == {
            (session_id, subject_of(settings, queue, owner, session_id)) for session_id in session_ids
        }


def test_ends_that_arrive_together_are_planned_in_a_few_transactions(start, settings):
    api = start("ingest", "scheduler", "query", **NO_SWEEP)
    api.add(*(event("agent_end", session_id=f"s{number}") for number in range(300)))
    eventually(lambda: len(api.jobs(limit=500)) == 300)
    assert len(sql(settings["database_url"], "SELECT DISTINCT xmin::text FROM jobs")) <= 30


def test_the_asyncapi_document_describes_every_message_that_is_published(
    start, settings, evaluator, published
):
    evaluator.on_post, evaluator.on_poll = pending(next_poll_secs=0), done(quality=1)
    api = start(wait_scale=0.05)
    api.add_run()
    api.result()
    assert api.post("/v1/backfills").status_code == 202
    eventually(lambda: published.keys() == {"ended", "job", "poll", "backfill"})

    document = start("query").read("/v1/asyncapi.json")
    described = []
    for operation in document["operations"].values():
        channel = resolve(document, operation["channel"])
        queue = channel["address"].split(".")[1]
        (reference,) = channel["messages"].values()
        schema = resolve(document, resolve(document, reference)["payload"])
        for message in published[queue]:
            assert fnmatchcase(message.subject, channel["address"])
            assert message.headers["content-type"] == "application/json"
            assert json.loads(message.data).keys() == schema["properties"].keys()
        described.append((operation["action"], channel["address"]))
    sent = [
        ("send", f"{settings['nats_prefix']}.{queue}.*.*") for queue in ("backfill", "ended", "job", "poll")
    ]
    assert sorted(described) == [("receive", f"{settings['nats_prefix']}.ended.*.*"), *sent]
    schemas = document["components"]["schemas"]
    assert schemas["JobDue"]["required"] == ["org_id", "evaluator", "session_id", "job_id", "step"]
    assert schemas["SessionEnded"]["required"] == ["org_id", "session_id"]


def test_an_earlier_releases_messages_are_dropped_and_their_sessions_are_scored_once(
    start, settings, evaluator
):
    start("scheduler").stop()
    front = start("ingest", "query", nats_prefix=f"{settings['nats_prefix'][:30]}_unheard")
    front.add_run("a")
    front.add_run("b")
    stream, subject = f"{settings['nats_prefix']}_ended", subject_of(settings, "ended", "1", "a")
    for body in (b'{"org_id":1,"session_ids":["a","b"]}', b"not JSON"):
        with_jetstream(settings, lambda jetstream, body=body: jetstream.publish(subject, body))

    api = start(**NO_SWEEP)
    front.evaluated(2)
    eventually(lambda: with_jetstream(settings, lambda js: js.stream_info(stream)).state.messages == 0)
    api.add_run("later")
    assert sorted(row["session_id"] for row in api.evaluated(3)) == ["a", "b", "later"]
    assert len(evaluator.posts) == 3


def test_the_end_of_a_locked_session_holds_up_no_other_and_is_planned_once_it_is_free(start, settings):
    front = start("ingest", "query")
    start("scheduler").stop()
    front.add_run("locked")
    front.add_run("beside")
    with holding(settings["database_url"], "SELECT FROM sessions WHERE session_id = 'locked' FOR UPDATE"):
        start("scheduler", "dispatcher", **NO_SWEEP)
        front.result("beside")
        front.add_run("later")
        front.result("later")
    assert front.result("locked")["status"] == "done"
