"""Jobs are claimed and recorded together, and none of them costs another anything."""

import hashlib
import re
import threading

import pytest

from tests.support.api import ADMIN_KEY, event, eventually
from tests.support.evaluator import Gate, done
from tests.support.servers import holding, refuse, sql


def end_many(api, count, prefix="s"):
    api.add(*(event("agent_end", session_id=f"{prefix}{number}") for number in range(count)))


@pytest.mark.parametrize("length", [255, 256, 4000, 100_000])
def test_a_long_evaluator_version_is_recorded_whole_at_the_first_call(api, evaluator, length):
    # Text that cannot be compressed to fit an index, and two versions that differ only at the end.
    noise = "".join(chr(0x4E00 + byte * 41) for byte in hashlib.shake_128(b"seed").digest(length - 1))
    evaluator.on_post = lambda call: {**done(), "evaluator_version": noise + call.json["session_id"]}
    api.add_run("a")
    api.add_run("b")
    assert sorted(row["evaluator_version"] for row in api.evaluated(2)) == [noise + "a", noise + "b"]
    assert len(evaluator.posts) == 2
    if length <= 4000:
        assert [row["session_id"] for row in api.evaluations(evaluator_version=noise + "a")] == ["a"]
        assert api.evaluations(evaluator_version=noise) == []


def test_a_result_that_cannot_be_stored_ends_as_an_error_that_says_so_and_is_not_paid_for_again(
    api, settings, evaluator
):
    refuse(settings["database_url"], "evaluations", "NEW.session_id = 's7' AND NEW.status = 'done'")
    evaluator.on_post = gate = Gate()
    end_many(api, 40)
    eventually(lambda: len(evaluator.posts) == 8)
    gate.open()
    failed = {row["session_id"]: row["error"] for row in api.evaluated(40) if row["error"]}
    assert list(failed) == ["s7"]
    assert "its reply cannot be stored" in failed["s7"]
    assert len(evaluator.posts) == 40


def test_a_session_that_is_locked_holds_up_only_its_own_result(api, settings, evaluator):
    evaluator.on_post = gate = Gate()
    end_many(api, 8)
    eventually(lambda: len(evaluator.posts) == 8)
    with holding(settings["database_url"], "SELECT FROM sessions WHERE session_id = 's3' FOR UPDATE"):
        gate.open()
        assert "s3" not in [row["session_id"] for row in api.evaluated(7)]
    assert api.result("s3")["attempt_count"] == 1


@pytest.mark.slow
def test_jobs_claimed_ahead_go_back_unspent_when_the_evaluator_turns_slow(start, settings, evaluator):
    api = start()
    open_calls, most_open, lock, gate = 0, 0, threading.Lock(), Gate()

    def on_post(call):
        nonlocal open_calls, most_open
        with lock:
            open_calls += 1
            most_open = max(most_open, open_calls)
        answer = gate(call) if call.json["session_id"].startswith("slow") else done()
        with lock:
            open_calls -= 1
        return answer

    evaluator.on_post = on_post
    for number in range(30):
        api.add_run(f"quick{number}")
        api.result(f"quick{number}")
    end_many(api, 60, "slow")
    # A job that has been claimed and handed back has had its fence raised twice.
    eventually(lambda: sql(settings["database_url"], "SELECT FROM jobs WHERE fence = 2"))
    eventually(lambda: sorted(job["attempt_count"] for job in api.jobs()) == [0] * 52 + [1] * 8)
    assert len(api.sessions(evaluation_state="evaluating")) == 8
    gate.open()
    assert {(row["status"], row["attempt_count"]) for row in api.evaluated(90)} == {("done", 1)}
    assert (len(evaluator.posts), most_open) == (90, 8)


def test_a_version_that_a_form_could_not_send_back_is_not_offered(api, evaluator):
    versions = ["", "a\nb", "v" * 5000, "plain"]
    evaluator.on_post = lambda call: {
        **done(),
        "evaluator_version": versions[int(call.json["session_id"][1:])],
    }
    end_many(api, 4)
    api.evaluated(4)
    api.post("/sign-in", data={"key": ADMIN_KEY})
    form = api.get("/dashboards/new").text
    assert re.findall(r'name="evaluator_version" value="([^"]*)"', form) == ["plain"]
