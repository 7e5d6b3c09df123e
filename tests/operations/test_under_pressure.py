import gzip
import itertools
import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from runscore_contracts.limits import MIB
from tests.support.api import Api, event, eventually, lines
from tests.support.evaluator import Gate, pending
from tests.support.servers import sql
from tests.support.stalling import stalled_upload


@pytest.mark.slow
def test_a_new_session_waits_neither_for_5000_due_polls_nor_for_hanging_calls(start, settings, evaluator):
    url, hanging = settings["database_url"], Gate()
    api = start("ingest", "scheduler", "query")
    api.add(*(event("note", session_id=f"p{number}") for number in range(5000)))
    sql(
        url,
        """INSERT INTO jobs (org_id, evaluator, session_id, trigger, status, remote_id, poll_deadline, attempt_count,
                             attempted_at, event_count, overdue_at)
           SELECT org_id, 'default', session_id, 'manual', 'polling', 'j', now() + interval '1 hour', 1, now(), 1, now()
           FROM sessions""",
    )
    polls_before_post = {}

    def on_post(call):
        polls_before_post[call.json["session_id"]] = len(evaluator.polls)
        return hanging(call) if call.json["session_id"].startswith("hang") else {"status": "done"}

    evaluator.on_post, evaluator.on_poll = on_post, pending(next_poll_secs=1)
    start("dispatcher", evaluator_request_timeout_ms=200_000)
    eventually(lambda: len(evaluator.polls) > 500)
    for number in range(5):
        api.add_run(f"hang-{number}")
    eventually(lambda: len(evaluator.posts) == 5)
    for number in range(5):
        api.add_run(f"new-{number}")
        polls_when_sent = len(evaluator.polls)
        api.result(f"new-{number}")
        assert polls_before_post[f"new-{number}"] - polls_when_sent < 250
    assert polls_before_post["new-4"] > polls_before_post["hang-0"]
    hanging.open()


@pytest.fixture
def capped(commands, settings):
    """An ingest process that may allocate 700 MiB more than it has at the start."""
    (process,) = commands.serve("ingest", **settings)
    if sys.platform == "linux":
        cap = psutil.Process(process.pid).memory_info().data + 700 * MIB
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (cap, cap))
    with Api(process.url) as api:
        yield api


def while_small_requests_go_on(api, work):
    with ThreadPoolExecutor(1) as pool:
        result, answered = pool.submit(work), 0
        for at in itertools.count():
            api.add(event("small", at))
            answered += not result.done()
            if result.done():
                assert answered > 0
                return result.result()
    raise AssertionError


def test_each_limit_is_refused_within_a_memory_cap_while_other_requests_go_on(capped):
    head = lines(event("big")).rstrip(b"}\n")
    over = {
        "a bomb of 8 GiB": (gzip.compress(b" " * 64 * MIB) * 128, 413, "64 MiB"),
        "a plain body": (b" " * 65 * MIB, 413, "64 MiB"),
        "an event": (gzip.compress(head + b',"x":"' + b"x" * 60 * MIB + b'"}'), 400, "16 MiB"),
        "nesting": (gzip.compress(head + b',"x":' + b"[" * 15 * MIB), 400, "200 levels"),
        "nesting in an array": (gzip.compress(b"[" + head + b',"x":' + b"[" * 60 * MIB), 400, "16 MiB"),
        "an id": (gzip.compress(lines(event("big", session_id="x" * 15 * MIB))), 400, "512 bytes"),
    }

    def send_each():
        with Api(capped.url) as api:
            return {name: api.post("/events", content=body) for name, (body, _, _) in over.items()}

    for name, response in while_small_requests_go_on(capped, send_each).items():
        assert (response.status_code, over[name][2] in response.json()["error"]) == (over[name][1], True), (
            name
        )


def test_many_large_requests_at_once_are_told_to_retry_and_each_then_goes_through(capped):
    def send(number):
        body = gzip.compress(lines(*(event("large", at, f"s{number}", x="x" * MIB) for at in range(60))), 1)
        with Api(capped.url) as api:
            return body, api.post("/events", content=body)

    def send_all():
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(send, range(16)))

    with ExitStack() as stalled:
        for _ in range(2):
            stalled.enter_context(stalled_upload(capped, 64 * MIB))
        assert capped.post("/events", content=b" " * 20 * MIB).status_code == 503
        capped.add(event("small"))

    answers = while_small_requests_go_on(capped, send_all)
    assert {(response.status_code, response.headers.get("retry-after")) for _, response in answers} <= {
        (200, None),
        (503, "2"),
    }
    refused = [body for body, response in answers if response.status_code == 503]
    assert capped.post("/events", content=refused[0]).json()["accepted"] == 60
