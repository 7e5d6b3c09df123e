"""Reads and rebuilds what a release left in NATS: its streams, each with its consumers and its messages."""

import asyncio
import base64
import hashlib
import json

import nats

from tests.support.running import call_on_a_thread


def _with_client(url, work):
    async def run():
        async with await nats.connect(url) as client:
            return await work(client)

    return call_on_a_thread(asyncio.run, run())


async def _ask_jetstream(client, route, **request):
    reply = await client.request(f"$JS.API.{route}", json.dumps(request).encode(), timeout=30)
    return json.loads(reply.data)


def read_streams(url):
    async def read(client, stream):
        name, state = stream["config"]["name"], stream["state"]
        consumers = (await _ask_jetstream(client, f"CONSUMER.LIST.{name}"))["consumers"]
        numbers = range(state["first_seq"], state["last_seq"] + 1)
        replies = [await _ask_jetstream(client, f"STREAM.MSG.GET.{name}", seq=number) for number in numbers]
        messages = [reply["message"] for reply in replies if "message" in reply]
        return {
            "config": stream["config"],
            "consumers": [consumer["config"] for consumer in consumers],
            "messages": [[one["subject"], base64.b64decode(one["data"]).decode()] for one in messages],
        }

    async def read_all(client):
        return [await read(client, one) for one in (await _ask_jetstream(client, "STREAM.LIST"))["streams"]]

    return _with_client(url, read_all)


def restore_streams(url, streams):
    async def restore(client):
        for stream in streams:
            name = stream["config"]["name"]
            replies = [await _ask_jetstream(client, f"STREAM.CREATE.{name}", **stream["config"])]
            for config in stream["consumers"]:
                route = f"CONSUMER.DURABLE.CREATE.{name}.{config['durable_name']}"
                replies.append(await _ask_jetstream(client, route, stream_name=name, config=config))
            assert not any("error" in reply for reply in replies), replies
            for subject, text in stream["messages"]:
                await client.jetstream().publish(subject, text.encode())

    _with_client(url, restore)


def first_release_streams(jobs):
    """The first release's streams were not frozen, so this builds them from its jobs as that release did."""
    messages = {"ended": [{"session_id": "end-waiting"}], "job": [], "poll": [], "backfill": []}
    for job in jobs:
        is_backfill = job["trigger"] == "backfill"
        queue = "backfill" if is_backfill else "poll" if job["status"] == "polling" else "job"
        messages[queue].append(
            {
                "session_id": job["session_id"],
                "job_id": job["id"],
                "step": job["status"],
                "backfill": is_backfill,
            }
        )

    def published(queue, message):
        token = hashlib.blake2b(message["session_id"].encode(), digest_size=8).hexdigest()
        return f"runscore.{queue}.{token}", json.dumps(message, separators=(",", ":"))

    def stream(queue):
        subject, second = f"runscore.{queue}.*", 10**9
        config = {"name": f"runscore_{queue}", "subjects": [subject], "retention": "workqueue"}
        consumer = {"name": queue, "durable_name": queue, "filter_subject": subject, "ack_policy": "explicit"}
        return {
            "config": config | {"max_age": 24 * 3600 * second, "num_replicas": 1},
            "consumers": [consumer | {"ack_wait": 30 * second, "max_ack_pending": -1, "max_deliver": -1}],
            "messages": [published(queue, message) for message in messages[queue]],
        }

    return [stream(queue) for queue in messages]
