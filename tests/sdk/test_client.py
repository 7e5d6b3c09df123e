import asyncio
import dataclasses
import itertools
import json
import subprocess
import sys
import time
from datetime import date

import pytest
from pydantic import BaseModel

import runscore
from runscore.evaluator import EvalRequest
from runscore_cli.local.server import free_port
from runscore_contracts.limits import MIB
from tests.support.api import ADMIN_KEY, eventually
from tests.support.evaluator import Answer, Gate, in_turn

RECEIPT = {"accepted": 1, "skipped": 0, "errors": []}


@pytest.fixture
def client(api):
    with runscore.Client(api.url, api.new_key("events:add")["key"], "prod", release="1.2") as client:
        yield client


def payloads(api, client):
    assert client.flush()
    return [row["payload"] for row in api.events()]


def program(url, body, **options):
    start = f"import runscore\nclient = runscore.Client({url!r}, {ADMIN_KEY!r}, **{options})\n"
    return subprocess.Popen(
        [sys.executable, "-c", start + body], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def test_the_public_names():
    assert runscore.__all__ == ["Api", "Client", "Run", "ToolCall", "__version__"]


def test_a_session_with_a_tool_and_a_sub_agent_is_scored_once(api, client):
    with client.session(agent_id="lead", session_id="s1", goal="Add") as run:
        run.model_response(model="m", content=None, output_tokens=7)
        with run.sub_agent("helper") as helper, helper.tool("add", {"a": 1}) as call:
            call.output = 2
        client.flush()
        run.summary = "It is 2."
    result = api.result()
    assert (result["agent_id"], result["environment"], result["release"], result["event_count"]) == (
        "lead",
        "prod",
        "1.2",
        7,
    )
    *_, use, outcome, _, end = payloads(api, client)
    assert (use["input"], outcome["output"], outcome["tool_call_id"]) == ({"a": 1}, 2, use["tool_call_id"])
    assert (end["outcome"], end["summary"]) == ("success", "It is 2.")


def test_an_exception_passes_through_and_fails_the_run(api, client):
    async def agent():
        async with client.session(agent_id="bot") as run:
            with run.tool("divide"):
                return 1 / 0

    with pytest.raises(ZeroDivisionError):
        asyncio.run(agent())
    *_, result, error, end = payloads(api, client)
    assert result["error"] == end["error"] == "ZeroDivisionError: division by zero"
    assert (error["type"], error["message"], end["outcome"]) == ("error", "division by zero", "failed")
    assert "1 / 0" in error["traceback"]


def test_every_usual_type_has_a_method_and_equal_events_stay_apart(api, client):
    types = "agent_pause agent_resume model_request model_response tool_use tool_result hook_triggered hook_completed"
    types = [*types.split(), "human_wait", "human_input", "human_pause", "human_interrupt", "error"]
    run = client.session("bot")
    for name in types * 2:
        getattr(run, name)(timestamp="2026-03-01T10:00:00Z")
        client.flush()
    assert [payload["type"] for payload in payloads(api, client)] == types * 2


def test_any_value_is_sent_as_it_was_at_the_time(api, client):
    class Model(BaseModel):
        day: date

    @dataclasses.dataclass
    class Config:
        name: str
        password: str = dataclasses.field(repr=False)

    class Broken:
        def __str__(self):
            raise RuntimeError

    loop, messages = [], ["first"]
    loop.append(loop)
    run = client.session("bot")
    run.event(
        "a",
        value=[
            Model(day=date(2026, 3, 1)),
            Config("n", "hunter2"),
            {1},
            b"x",
            Broken(),
            float("nan"),
            "\ud83d",
        ],
    )
    run.event("b", value={(1, 2): loop})
    run.event("c", value=messages)
    messages.append("later")
    assert [payload["value"] for payload in payloads(api, client)] == [
        [{"day": "2026-03-01"}, {"name": "n"}, [1], "x", "<Broken>", None, "\ufffd"],
        {"(1, 2)": ["<list left out>"]},
        ["first"],
    ]


def test_what_cannot_be_stored_is_logged_and_costs_nothing_else(start, caplog):
    api = start("ingest", "query", max_body_bytes=2000)
    with runscore.Client(api.url, ADMIN_KEY) as client:
        run = client.session("bot")
        for size in (1, 17 * MIB, 3000, 2):
            run.event("note", text="x" * size)
        client.event("note", session_id="", agent_id="bot")
    assert [row["payload"]["text"] for row in api.events()] == ["x", "xx"]
    assert client.dropped == 3
    assert all(cause in caplog.text for cause in ("limit of 16 MiB", "HTTP 413", "session_id is empty"))
    assert "xxx" not in caplog.text


@pytest.mark.parametrize(
    ("url", "key", "cause"),
    [
        (None, "wrong", "HTTP 401"),
        (None, None, "there is no key"),
        (None, "clé\n!", "URL and key"),
        ("nonsense", "k", "URL and key"),
    ],
)
def test_a_mistake_in_the_set_up_is_logged_and_never_raised(api, caplog, url, key, cause):
    with runscore.Client(url or api.url, key) as client, client.session("bot"):
        pass
    assert (client.dropped, cause in caplog.text) == (2, True)


def test_a_hanging_server_blocks_nothing_and_the_buffer_is_bounded(evaluator, caplog):
    evaluator.on_post = in_turn(gate := Gate(Answer(status=503)), RECEIPT)
    with runscore.Client(evaluator.url, "key", max_buffer_bytes=10_000) as client:
        run = client.session("bot")
        run.event("first")
        eventually(lambda: evaluator.posts)
        for number in range(100):
            run.event("note", number=number)
        assert not client.flush(timeout=0.05)
        gate.open()
    assert evaluator.posts[0].body == evaluator.posts[1].body
    kept = [json.loads(line)["number"] for line in evaluator.posts[2].body.splitlines()]
    assert kept == list(range(100 - client.dropped))
    assert 0 < client.dropped < 100
    assert (
        sum(record.args[0] for record in caplog.records if "the buffer is full" in record.message)
        == client.dropped
    )


@pytest.mark.slow
def test_an_agent_neither_stalls_nor_loses_an_event_while_the_server_is_away_for_20_seconds(start):
    port = free_port()
    api = start(port=port)
    agent = program(
        api.url,
        """
import time
with client.session("bot", "s1") as run:
    for step in range(200):
        run.event("step", step=step)
        time.sleep(0.02)
print("finished", flush=True)
""",
    )
    eventually(api.events)
    api.stop()
    away_since = time.monotonic()
    assert agent.stdout.readline() == "finished\n"
    time.sleep(max(0, away_since + 20 - time.monotonic()))
    assert agent.poll() is None

    api = start(port=port)
    assert "dropped" not in agent.communicate(timeout=60)[1]
    assert [row["payload"]["step"] for row in api.events(event_type="step")] == list(range(200))
    assert api.result()["event_count"] == 202


def test_the_exit_gives_up_in_the_end_and_says_what_was_lost():
    agent = program(f"http://127.0.0.1:{free_port()}", "with client.session('bot'): pass", exit_timeout=0.5)
    assert "the server was still away at exit" in agent.communicate(timeout=60)[1]
    assert agent.returncode == 0


def test_forked_children_and_exit_functions_send_their_own_events_once(api):
    agent = program(
        api.url,
        """
import atexit, multiprocessing
run = client.session("bot", "s1")
atexit.register(run.event, "at-exit")
run.event("before")
children = [multiprocessing.get_context("fork").Process(target=run.event, args=["child"]) for _ in range(3)]
for child in children:
    child.start()
run.event("after")
""",
    )
    assert "dropped" not in agent.communicate(timeout=60)[1]
    assert sorted(row["event_type"] for row in api.events()) == ["after", "at-exit", "before", *["child"] * 3]


def test_sub_agents_of_one_name_keep_their_own_replies(api, client):
    with (
        client.session(agent_id="lead") as run,
        run.sub_agent("worker") as one,
        run.sub_agent("worker") as other,
    ):
        one.model_request(messages="Paris?")
        other.model_request(messages="Rome?")
        one.model_response(content="Paris is fine")
        other.model_response(content="Rome is fine")
    assert client.flush()
    turns = EvalRequest(**api.export(run.session_id).json()).conversation.turns
    assert [turn.text for turn in turns] == ["Paris?", "Paris is fine", "Rome?", "Rome is fine"]


@pytest.mark.parametrize(
    ("handler", "code"),
    [
        ("", -15),
        ("signal.signal(15, lambda *_: sys.exit(0))", 0),
        # The kernel ignores that signal for a container's first process.
        ("signal.raise_signal = lambda _: None", 143),
    ],
)
def test_a_run_that_sigterm_stops_is_stored_whole_and_is_no_success(start, handler, code):
    api = start("ingest", "query")
    body = f"""
import os, signal, sys, time
{handler}
with client.session("bot", "s1") as run, run.sub_agent("helper"):
    run.event("step")
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(60)
"""
    agent = program(api.url, body)
    agent.communicate(timeout=50)
    session = api.read("/v1/sessions/s1")
    assert (agent.returncode, session["event_count"], session["outcome"]) == (code, 5, "aborted")


@pytest.mark.slow
def test_one_event_that_a_proxy_chokes_on_holds_up_no_other(evaluator, caplog):
    evaluator.on_post = lambda call: Answer(status=502) if b"poison" in call.body else RECEIPT
    with runscore.Client(evaluator.url, "key") as client:
        for name in ("first", "poison", "last"):
            client.session("bot").event(name)
    passed = [
        line for call in evaluator.posts if b"poison" not in call.body for line in call.body.splitlines()
    ]
    assert [json.loads(line)["type"] for line in passed] == ["first", "last"]
    assert (client.dropped, "HTTP 502" in caplog.text) == (1, True)


@pytest.mark.slow
def test_a_passing_404_or_502_loses_nothing_and_retry_after_is_heeded(evaluator):
    times, answers = (
        [],
        in_turn(
            Answer(status=404),
            *[Answer(status=502)] * 6,
            Answer(status=429, headers={"Retry-After": "3"}),
            RECEIPT,
        ),
    )
    evaluator.on_post = lambda call: times.append(time.monotonic()) or answers(call)
    with runscore.Client(evaluator.url, "key") as client:
        client.session("bot").event("first")
        assert client.flush()
    assert (client.dropped, evaluator.posts[-1].body) == (0, evaluator.posts[0].body)
    assert times[-1] - times[-2] >= 3


@pytest.mark.parametrize("servers", [2, 3])
@pytest.mark.slow
def test_a_balancer_that_takes_turns_with_a_broken_server_loses_nothing(evaluator, servers):
    turns, passed = itertools.count(), []

    def in_its_turn(call):
        if next(turns) % servers < servers - 1:
            return Answer(status=502)
        passed.extend(call.body.splitlines())
        return RECEIPT

    evaluator.on_post = in_its_turn
    with runscore.Client(evaluator.url, "key") as client:
        for name in ("first", "second", "third"):
            client.session("bot").event(name)
    assert (len(passed), client.dropped) == (3, 0)


def test_a_run_in_a_daemon_thread_is_aborted_when_the_program_exits(start):
    api = start("ingest", "query")
    body = """
import threading, time
began = threading.Event()
def work():
    with client.session("bot", "s1"):
        began.set()
        time.sleep(60)
threading.Thread(target=work, daemon=True).start()
began.wait()
"""
    program(api.url, body).communicate(timeout=50)
    session = api.read("/v1/sessions/s1")
    assert (session["event_count"], session["outcome"]) == (2, "aborted")


def test_a_flush_is_false_once_for_whatever_was_dropped_since_the_last_one(evaluator):
    gate = Gate(RECEIPT)
    evaluator.on_post = in_turn(Answer(status=401), RECEIPT, Answer(status=401), gate)
    with runscore.Client(evaluator.url, "key", max_buffer_bytes=1000) as client:
        client.event("refused", session_id="s1", agent_id="bot")
        assert not client.flush()
        client.event("stored", session_id="s1", agent_id="bot")
        assert client.flush()
        client.feedback("s1", value=True)
        assert not client.flush()

        client.event("too_large", session_id="s1", agent_id="bot", text="x" * 1000)
        client.event("slow", session_id="s1", agent_id="bot")
        assert not client.flush(timeout=0.01)
        gate.open()
        assert (client.flush(), client.flush(), client.dropped) == (False, True, 3)
