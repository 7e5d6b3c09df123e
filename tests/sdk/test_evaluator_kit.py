import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from fastapi import FastAPI

import runscore.evaluator
from examples import deferred_evaluator
from runscore.evaluator import EvalResponse, EvaluationError, Evaluator, EvaluatorConfig, JobPending
from tests.support import running
from tests.support.api import Api, event
from tests.support.samples import PRIVATE, TRANSCRIPT

TOKEN = "the-shared-token"


@pytest.fixture
def serve():
    with ExitStack() as cleanup:

        def start(app, token=TOKEN):
            return cleanup.enter_context(
                Api(cleanup.enter_context(running.on_a_thread(running.asgi_server(app))), token)
            )

        yield start


def evaluating(handler):
    app = Evaluator(token=TOKEN)
    assert app.evaluator(handler) is handler
    return app


def test_the_public_names():
    assert {"Evaluator", "EvalRequest", "AgentEvent", "EvalResponse", "JobPending", "EvaluatorConfig"} < set(
        runscore.evaluator.__all__
    )
    assert isinstance(Evaluator().app, FastAPI)


@pytest.mark.parametrize(
    ("returned", "wire"),
    [
        (EvalResponse(), {"status": "done"}),
        (
            EvalResponse(
                scores={"a": 0.5, "yes": True, "nan": float("nan"), "word": "good"}, summary="cut \ud83d"
            ),
            {
                "status": "done",
                "scores": {"a": 0.5, "yes": 1.0, "nan": None, "word": "good"},
                "summary": "cut \ud83d",
            },
        ),
        (JobPending(job_id="j", next_poll_secs=5), {"status": "pending", "job_id": "j", "next_poll_secs": 5}),
        ({"status": "done", "scores": {"a": 1}, "extra": 1}, {"status": "done", "scores": {"a": 1}}),
        ({"status": "pending", "job_id": "j"}, {"status": "pending", "job_id": "j"}),
        ({"status": "error", "error": "why"}, {"status": "error", "error": "why"}),
    ],
)
def test_sync_and_async_handlers_answer_alike(serve, returned, wire):
    async def async_handler(_):
        return returned

    for handler in (async_handler, lambda _: returned):
        answer = serve(evaluating(handler)).post("/evaluate", json=TRANSCRIPT)
        assert answer.json() == wire
        assert "true" not in answer.text


@pytest.mark.parametrize("returned", [None, 0.5, {"scores": {}}, {"status": "pending"}, {"status": "error"}])
def test_any_other_return_value_is_a_500(serve, returned):
    assert serve(evaluating(lambda _: returned)).post("/evaluate", json=TRANSCRIPT).status_code == 500


def test_an_evaluation_error_is_a_terminal_result(serve):
    def refuse(_):
        raise EvaluationError("no rubric for this agent")

    answer = serve(evaluating(refuse)).post("/evaluate", json=TRANSCRIPT)
    assert (answer.status_code, answer.json()) == (
        200,
        {"status": "error", "error": "no rubric for this agent"},
    )


def test_another_exception_is_logged_without_the_transcript_or_the_token_and_is_not_answered(serve, caplog):
    def crash(run):
        text = run.events[0].payload["text"]
        raise RuntimeError(f"provider down; {TOKEN}; {text}; {text!r}")

    answer = serve(evaluating(crash)).post("/evaluate", json=TRANSCRIPT)
    assert (answer.status_code, "provider down" in answer.text) == (500, False)
    assert "RuntimeError: provider down" in caplog.text
    assert "in crash" in caplog.text
    assert "4111" not in caplog.text
    assert TOKEN not in caplog.text


def test_an_invalid_request_is_422_and_is_not_echoed(serve):
    client = serve(evaluating(lambda _: EvalResponse()))
    for answer in (
        client.post("/evaluate", json=TRANSCRIPT | {"events": PRIVATE}),
        client.post("/evaluate", content=PRIVATE),
    ):
        assert (answer.status_code, "4111" in answer.text) == (422, False)


def test_the_token_guards_all_but_health_and_is_checked_before_the_body_is_read(serve):
    client = serve(evaluating(lambda _: EvalResponse()), "wrong")
    assert client.read("/health") == {"status": "ok"}
    for answer in (
        client.get("/config"),
        client.get("/evaluate/j"),
        client.post("/evaluate", json=TRANSCRIPT),
    ):
        assert (answer.status_code, answer.json()) == (401, {"detail": "invalid bearer token"})
    assert client.get("/config", headers={"Authorization": f"bearer {TOKEN}"}).json() == {}
    assert client.get("/config", headers={"Authorization": b"Bearer \xff"}).status_code == 401
    with socket.create_connection(("127.0.0.1", client.base_url.port), 30) as connection:
        connection.sendall(b"POST /evaluate HTTP/1.1\r\nHost: x\r\nContent-Length: 999999\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_no_token_is_anonymous_and_an_empty_one_is_a_mistake(serve):
    assert serve(Evaluator(token=None), None).get("/config").status_code == 200
    with pytest.raises(ValueError, match="empty"):
        Evaluator(token="")


@pytest.mark.parametrize("role", ["evaluator", "job_lookup", "config"])
def test_registering_twice_is_an_error(role):
    register = getattr(Evaluator(), role)
    register(print)
    with pytest.raises(ValueError, match=role):
        register(print)


def test_polls_and_config_reach_their_handlers(serve):
    app = Evaluator(token=TOKEN)
    client = serve(app)
    assert client.get("/evaluate/j").status_code == 404
    app.job_lookup(lambda job_id: {"status": "pending"})
    app.config(lambda: EvaluatorConfig(inactivity_timeout_secs=60))
    assert client.read("/evaluate/a%2Fb%20%252F") == {"status": "pending", "job_id": "a/b %2F"}
    assert client.read("/config") == {"inactivity_timeout_secs": 60}


def test_sync_handlers_do_not_block_each_other(serve):
    both_inside = threading.Barrier(2, timeout=30)
    client = serve(evaluating(lambda _: EvalResponse(summary=str(both_inside.wait()))))
    with ThreadPoolExecutor(2) as pool:
        answers = pool.map(lambda _: client.post("/evaluate", json=TRANSCRIPT).json()["summary"], range(2))
        assert sorted(answers) == ["0", "1"]


def test_a_wrong_token_shows_in_the_evaluation(serve, start):
    api = start(evaluator_endpoint=serve(evaluating(print)).url, evaluator_token="wrong")
    api.add_run()
    assert api.result()["error"] == "HTTP 401 from evaluator: invalid bearer token"


def test_the_deepest_event_that_ingest_takes_reaches_the_handler(serve, start):
    nested = []
    for _ in range(198):
        nested = [nested]
    app = evaluating(lambda run: EvalResponse(scores={"same": run.events[0].payload["deep"] == nested}))
    api = start(evaluator_endpoint=serve(app).url, evaluator_token=TOKEN)
    api.add(event("agent_end", deep=nested))
    assert api.result()["scores"] == {"same": 1}


def test_the_deferred_example_is_polled_to_its_result(serve, start):
    api = start(evaluator_endpoint=serve(deferred_evaluator.app).url)
    api.add(event("error"), event("agent_end", 1))
    result = api.result()
    assert (result["scores"], result["reasoning"]) == (
        {"error_free": 0},
        {"error_free": "Errors at events [1]."},
    )
    assert f"{result['id']}-2" in deferred_evaluator.jobs
