import gzip
import json
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from runscore_contracts.limits import MIB
from runscore_runtime.http.server import KEEP_ALIVE_SECS
from tests.support.api import ROOT, Api, event, lines
from tests.support.servers import sql


@pytest.fixture
def api(start):
    return start("ingest", "query")


def test_sending_again_counts_as_accepted_and_stores_nothing_twice(api):
    api.add(event("a"), event("b"))
    api.add(event("a"), event("b"), event("c"))
    assert [row["event_type"] for row in api.events()] == ["a", "b", "c"]


def test_equal_lines_in_one_request_are_separate_events(api):
    for repeats in (2, 2, 1, 3):
        api.add(*[event("tick")] * repeats)
    assert len(api.events()) == 3


def test_a_payload_comes_back_as_it_was_sent(api):
    line = rb'{"z": 1.50,"type":"t","n":36893488147419103233,"s":"\u0000\/","session_id":1,"agent_id":2,"timestamp":0}'
    api.post("/events", content=line)
    assert line in api.get("/events").content
    assert line in api.export("1").content


@pytest.mark.parametrize(
    "headers", [{}, {"Content-Encoding": "gzip"}, {"Content-Type": "application/x-www-form-urlencoded"}]
)
def test_gzip_works_with_any_headers_and_in_several_members(api, headers):
    body = gzip.compress(lines(event("a"))) + gzip.compress(lines(event("b")))
    assert api.post("/v1/events", content=body, headers=headers).json()["accepted"] == 2


def test_a_body_that_cannot_be_unpacked_is_refused_by_name(api):
    cut_off = api.post("/events", content=gzip.compress(lines(event("a")))[:-9])
    assert (cut_off.status_code, "cut off" in cut_off.json()["error"]) == (400, True)
    assert api.post("/events", content=b"x", headers={"Content-Encoding": "br"}).status_code == 415


@pytest.mark.parametrize("body", [b"", b"\n\n", b"[]"])
def test_an_empty_body_is_accepted_with_zeros(api, body):
    response = api.post("/events", content=body)
    assert (response.status_code, response.json()) == (200, {"accepted": 0, "skipped": 0, "errors": []})


def test_with_no_good_line_the_answer_is_400_and_lists_the_first_hundred(api):
    response = api.post("/events", content=b"oops\n" * 150)
    answer = response.json()
    assert (response.status_code, answer["accepted"], answer["skipped"]) == (400, 0, 150)
    assert [error["line"] for error in answer["errors"]] == list(range(1, 101))
    assert "line 1: not a JSON object: it starts with 'o'" in answer["error"]


def test_a_request_over_the_limit_is_refused_however_it_is_sent(start):
    api = start("ingest", "query", max_body_bytes=MIB)
    at_limit = lines(event("a")).ljust(MIB)
    for body in (at_limit + b" ", gzip.compress(at_limit + b" " * 50 * MIB), iter([at_limit, b" "])):
        response = api.post("/events", content=body)
        assert response.status_code == 413
        assert "1 MiB after decompression (MAX_BODY_BYTES)" in response.json()["error"]
    assert api.events() == []
    assert api.post("/events", content=at_limit).json()["accepted"] == 1


def test_an_event_over_the_limit_costs_only_itself(api):
    receipt = api.post("/events", content=lines(event("big", text="x" * 16 * MIB), event("small"))).json()
    assert receipt["errors"] == [{"line": 1, "reason": "the event is over the limit of 16 MiB"}]
    assert [row["event_type"] for row in api.events()] == ["small"]


def test_overlapping_batches_in_any_order_neither_deadlock_nor_repeat_nor_skip_a_number(api, settings):
    events = [event("step", at, f"s{session}", model=f"m{at}") for session in range(20) for at in range(15)]

    def send(seed):
        with Api(api.url) as sender:
            sender.add(*random.Random(seed).sample(events, 200))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(send, range(24)))

    assert sorted(json.dumps(row["payload"]) for row in api.events()) == sorted(map(json.dumps, events))
    numbers = sql(
        settings["database_url"], "SELECT array_agg(number ORDER BY id) FROM events GROUP BY session_id"
    )
    assert [row[0] for row in numbers] == [list(range(1, 16))] * 20


@pytest.mark.slow
def test_a_request_with_more_sessions_than_one_statement_takes_is_stored_whole_and_once(start, settings):
    api = start("ingest", "query")
    api.add(event("note", 0, "s7000"))
    events = [
        event(kind, 1, f"s{number}") for kind in ("agent_start", "agent_end") for number in range(11_000)
    ]
    for _ in range(2):
        api.add(*events)
    counts = sql(
        settings["database_url"], "SELECT count(*), sum(event_count) FROM sessions WHERE ended_at IS NOT NULL"
    )
    assert tuple(counts[0]) == (11_000, 22_001)
    assert [row["event_type"] for row in api.events(session_id="s7000")] == [
        "note",
        "agent_start",
        "agent_end",
    ]


@pytest.mark.slow
def test_an_idle_connection_stays_open_for_longer_than_the_gateway_keeps_it(start):
    (kept_secs,) = re.findall(r"keepalive (\d+)s", (ROOT / "deploy/Caddyfile").read_text())
    assert int(kept_secs) < KEEP_ALIVE_SECS
    with closing(HTTPConnection("127.0.0.1", start("ingest").base_url.port)) as connection:
        # Past the 5 s after which the server would by default close it.
        for pause in (6, 0):
            connection.request("GET", "/health")
            assert connection.getresponse().read() == b'{"status":"ok"}'
            time.sleep(pause)
