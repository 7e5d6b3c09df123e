"""What the evaluator is sent, and what becomes of its answers."""

import gzip
import re

import pytest

from runscore_cli.local.server import free_port
from runscore_contracts.limits import MIB
from tests.support.api import event, eventually
from tests.support.evaluator import HANG_UP, Answer, Gate, RawBytes, done, in_turn, pending

BUSY = Answer({"error": "busy"}, 503)


def results_for(api, evaluator, answers):
    """Gives one session to each answer, and returns their evaluations in the same order."""
    evaluator.on_post = lambda call: answers[int(call.json["session_id"])]
    for number in range(len(answers)):
        api.add_run(str(number))
    return sorted(api.evaluated(len(answers)), key=lambda row: int(row["session_id"]))


def test_the_request_is_the_export_byte_for_byte(start, evaluator):
    api = start(evaluator_token="secret\n")
    api.add(event("tool_use", 0.5, input={"q": 'é"\\'}), event('odd "type"'), event("agent_end", 1.000123))
    result = api.result()
    (call,) = evaluator.posts
    export = api.export()
    assert export.content == call.body
    assert export.headers["content-disposition"] == 'attachment; filename="session-s1.json"'
    assert list(call.json.items())[:6] == [
        ("schema_version", "1"),
        ("session_id", "s1"),
        ("agent_id", "bot"),
        ("environment", "dev"),
        ("started_at", "2026-03-01T10:00:00.000000Z"),
        ("ended_at", "2026-03-01T10:00:01.000123Z"),
    ]
    first = {
        "id": 2,
        "ts": "2026-03-01T10:00:00.000000Z",
        "event_type": 'odd "type"',
        "payload": event('odd "type"'),
    }
    assert call.json["events"][0] == first
    assert call.headers["authorization"] == "Bearer secret"
    assert call.headers["content-type"] == "application/json"
    assert call.headers["idempotency-key"] == f"{result['id']}-3"
    assert re.fullmatch(r"00-[0-9a-f]{32}-[0-9a-f]{16}-0\d", call.headers["traceparent"])


def test_the_senders_trace_reaches_the_evaluator(api, evaluator):
    api.headers["traceparent"] = f"00-{'a1' * 16}-{'b2' * 8}-01"
    api.add_run()
    api.result()
    assert evaluator.posts[0].headers["traceparent"].startswith(f"00-{'a1' * 16}-")


def test_an_endpoint_may_have_a_path_and_no_token_means_no_header(start, evaluator):
    evaluator.on_post = pending(next_poll_secs=0)
    api = start(evaluator_endpoint=f"{evaluator.url}/team/judge/", wait_scale=0.2)
    api.add_run()
    api.result()
    calls = [evaluator.config_reads[0], *evaluator.posts, *evaluator.polls]
    assert [call.path for call in calls] == [
        "/team/judge/config",
        "/team/judge/evaluate",
        "/team/judge/evaluate/job-1",
    ]
    assert not any("authorization" in call.headers for call in calls)
    assert all("traceparent" in call.headers for call in calls)


def test_whatever_a_done_reply_holds_is_kept(api, evaluator):
    odd = (
        rb'{"status":"done","extra":1,"scores":{"z":42,"neg":-0.5,"word":"good","yes":true,"nan":NaN,"inf":1e999,'
        rb'"k\u0000":1,"list":[1]},"reasoning":{"z":"half \ud83d"},"evaluator_version":3,"summary":"a\u0000b '
        b'\xff"}'
    )
    zipped = Answer(
        gzip.compress(b'\xef\xbb\xbf{"status":"done","summary":"zipped"}'), 201, {"Content-Encoding": "gzip"}
    )
    bare, full, packed, long_key = results_for(
        api, evaluator, [{"status": "done"}, odd, zipped, done(**{"k" * 9000: 1})]
    )

    assert [bare[name] for name in ("status", "scores", "reasoning", "summary", "error")] == [
        "done",
        *[None] * 4,
    ]
    scores = {
        "z": 42,
        "neg": -0.5,
        "word": "good",
        "yes": True,
        "nan": None,
        "inf": None,
        "k\ufffd": 1,
        "list": [1],
    }
    assert list(full["scores"].items()) == list(scores.items())
    assert (full["reasoning"], full["summary"]) == ({"z": "half \ufffd"}, "a\ufffdb \ufffd")
    assert (full["evaluator_version"], packed["summary"], long_key["status"]) == ("3", "zipped", "done")
    stats = api.read("/evaluations/aggregate", session_id="1")["score_stats"]
    assert [stat["key"] for stat in stats] == ["k\ufffd", "neg", "yes", "z"]
    assert (api.evaluations(score_filters="yes:1..1"), api.evaluations(score_filters="word:..")) == (
        [full],
        [],
    )


TERMINAL = [
    ({"status": "error", "error": "model service unavailable"}, "model service unavailable"),
    (Answer({"detail": "invalid bearer token"}, 401), "HTTP 401 from evaluator: invalid bearer token"),
    (Answer({"error": {"message": "no such model"}}, 404), "HTTP 404 from evaluator: no such model"),
    (
        Answer({"detail": [{"msg": "Field required", "input": "private"}]}, 422),
        "HTTP 422 from evaluator: Field required",
    ),
    (Answer(b"bad token\nthe-token\0", 403), "HTTP 403 from evaluator: bad token [token]\ufffd"),
    (Answer(b"<html>Too large</html>", 413), "HTTP 413 from evaluator"),
    (Answer(b"", 307, {"Location": "/elsewhere"}), "HTTP 307 from evaluator: redirects are not followed"),
    (b"<html>", "protocol error: the reply is not JSON (it is a web page)"),
    (Answer(status=204), "protocol error: the reply is not JSON (it is empty)"),
    ([1], "protocol error: the reply is not a JSON object"),
    ({"scores": {"a": 1}}, "protocol error: the reply has no `status`"),
    ({"status": "ok"}, "protocol error: `status` is 'ok', not done, pending or error"),
    ({"status": "pending"}, "protocol error: `pending` needs a `job_id`"),
    (pending(next_poll_secs="soon"), "protocol error: `next_poll_secs` must be a number"),
    (pending("x" * 3000), "protocol error: `job_id` is over the limit of 2048 bytes"),
    ({"status": "error"}, "protocol error: `error` needs an `error` that says why"),
    ({"status": "done", "scores": [0.5]}, "protocol error: `scores` must be an object"),
    ({"status": "done", "summary": "x" * 4 * MIB}, "protocol error: the reply is over the limit of 4 MiB"),
    (b"[" * 100_000, "protocol error: the reply is nested over 200 levels deep"),
]


def test_an_error_a_refusal_or_a_broken_reply_is_terminal_at_once_and_says_why(start, evaluator):
    api = start(evaluator_token="the-token", evaluator_recover_secs=0)
    results = results_for(api, evaluator, [answer for answer, _ in TERMINAL])
    assert [row["error"] for row in results] == [error for _, error in TERMINAL]
    assert {(row["status"], row["attempt_count"]) for row in results} == {("error", 1)}
    assert len(evaluator.posts) == len(TERMINAL)


@pytest.mark.slow
def test_each_kind_of_transient_failure_is_retried_and_the_last_cause_is_kept(start, evaluator):
    kinds = [
        (BUSY, "HTTP 503 from evaluator: busy"),
        (Answer(status=500), "HTTP 500 from evaluator"),
        (Answer(status=429, headers={"Retry-After": "nonsense"}), "HTTP 429 from evaluator"),
        (Answer(status=502, headers={"Set-Cookie": "a=" + "b" * 10_000}), "HTTP 502 from evaluator"),
        (HANG_UP, "no answer from the evaluator: it closed the connection"),
        (RawBytes(b"not HTTP at all\r\n\r\n"), "no answer from the evaluator: the reply is not HTTP"),
        (
            RawBytes(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"),
            "no answer from the evaluator: the reply was cut off",
        ),
        (Answer(b" " * 9999, trickle_secs=0.05), "the evaluator did not answer within 3 s"),
    ]
    api = start(
        evaluator_max_attempts=2, evaluator_request_timeout_ms=3000, evaluator_recover_secs=0, wait_scale=0.2
    )
    results = results_for(api, evaluator, [answer for answer, _ in kinds])
    assert [row["error"] for row in results] == [error for _, error in kinds]
    assert {(row["status"], row["attempt_count"]) for row in results} == {("error", 2)}
    assert len(evaluator.posts) == 2 * len(kinds)


def test_an_evaluator_that_is_not_listening_ends_in_a_visible_error(start):
    api = start(evaluator_endpoint=f"http://127.0.0.1:{free_port()}", evaluator_max_attempts=1)
    api.add_run()
    assert re.search(r"cannot connect to 127.0.0.1:\d+ \(Connection refused\)$", api.result()["error"])


def test_retries_back_off_are_visible_and_carry_the_transcript_as_it_then_is(start, evaluator):
    def busy_while_more_arrives(_):
        api.add(event("note", 0.5))
        return BUSY

    last = Gate()
    evaluator.on_post = in_turn(BUSY, busy_while_more_arrives, last)
    api = start(evaluator_poll_idle_secs=3600, wait_scale=0.25)
    api.add_run()
    eventually(lambda: len(evaluator.posts) == 3)
    (job,) = api.jobs(status="pending")
    assert (job["attempt_count"], job["last_error"]) == (3, "HTTP 503 from evaluator: busy")
    last.open()

    result = api.result()
    assert (result["status"], result["attempt_count"], result["event_count"], result["error"]) == (
        "done",
        3,
        3,
        None,
    )
    first, second, third = evaluator.posts
    assert second.at - first.at >= 0.25 * 1.6
    assert third.at - second.at >= 0.25 * 3.2
    assert [call.headers["idempotency-key"] for call in evaluator.posts] == [
        f"{job['id']}-{n}" for n in (2, 2, 3)
    ]


def test_a_longer_retry_after_is_honoured(start, evaluator):
    api = start(wait_scale=0.2)
    evaluator.on_post = in_turn(Answer(status=429, headers={"Retry-After": 1}), done())
    api.add_run()
    api.result()
    assert evaluator.posts[1].at - evaluator.posts[0].at >= 1


def test_a_dispatcher_fills_its_slots_and_no_more(start, evaluator):
    evaluator.on_post = gate = Gate()
    api = start(evaluator_workers=2, evaluator_claim_batch=3)
    api.add(*(event("agent_end", session_id=f"s{number}") for number in range(15)))
    eventually(lambda: len(api.jobs()) == 15 and len(evaluator.posts) >= 6)
    assert sum(job["attempt_count"] for job in api.jobs()) == 6
    gate.open()
    api.evaluated(15)


def test_a_slow_call_holds_only_its_own_slot(start, evaluator):
    gate = Gate()
    evaluator.on_post = in_turn(gate, done())
    api = start(evaluator_workers=1, evaluator_claim_batch=2, evaluator_request_timeout_ms=200_000)
    api.add_run("slow")
    eventually(lambda: evaluator.posts)
    api.add(*(event("agent_end", session_id=f"s{number}") for number in range(10)))
    api.evaluated(10)
    assert [job["session_id"] for job in api.jobs()] == ["slow"]
    gate.open()


@pytest.mark.parametrize("spare_bytes", [0, 25], ids=["by its payloads", "by their wrapping"])
@pytest.mark.slow
def test_a_transcript_over_the_limit_is_a_terminal_error_and_is_never_sent(api, evaluator, spare_bytes):
    overhead = len(str(event("note", 0, text="")))
    for at in range(8):
        api.add(event("note", at, text="x" * (8 * MIB - overhead - spare_bytes)))
    api.add(event("agent_end", 9))
    result = api.result()
    assert (result["error"], result["event_count"]) == ("the transcript is over the limit of 64 MiB", 9)
    assert evaluator.posts == []
    assert api.export().status_code == 413
    first_page = api.read("/events", order="asc")
    assert first_page["next_cursor"] == (None if spare_bytes else first_page["events"][-1]["id"])
