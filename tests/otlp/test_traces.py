import gzip
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.rpc.status_pb2 import Status
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from runscore_contracts.limits import MIB
from runscore_ingest.otlp.converting import convert_spans_to_events
from runscore_ingest.otlp.wire import Span
from tests.support.api import Api, eventually, session_path, shared
from tests.support.servers import sql
from tests.support.spans import NOON_NS, TRACE, agent, as_protobuf, chat, export, span
from tests.support.strategies import json_values

PROTOBUF = {"Content-Type": "application/x-protobuf"}
REMOTE = {"flags": 0x301}


def send(api, *spans, **resource):
    response = api.post("/v1/traces", json=export(*spans, **resource))
    assert (response.status_code, response.json()) == (200, {})


def story(api, **filters):
    return [f"{row['agent_id']} {row['event_type']}" for row in api.events(**filters)]


def one_by_one(request):
    for of_resource in request.resource_spans:
        for one in (one for of_scope in of_resource.scope_spans for one in of_scope.spans):
            single = ExportTraceServiceRequest()
            single.resource_spans.add(resource=of_resource.resource).scope_spans.add(spans=[one])
            yield single


def check_whole_and_span_by_span(api, packed, spans, calls, tokens):
    for _ in range(2):
        response = api.post("/v1/traces", content=packed, headers={**PROTOBUF, "Content-Encoding": "gzip"})
        assert not ExportTraceServiceResponse.FromString(response.raise_for_status().content).HasField(
            "partial_success"
        )
    (whole,) = api.evaluated()

    for seed in range(1, 7):
        singles = list(one_by_one(ExportTraceServiceRequest.FromString(gzip.decompress(packed))))
        for single in singles:
            single.resource_spans[0].scope_spans[0].spans[0].trace_id = bytes([seed]) * 16
        bodies = [single.SerializeToString() for single in random.Random(seed).sample(singles * 2, 2 * spans)]
        with ThreadPoolExecutor(1 + seed % 2 * 3) as pool:
            assert all(
                pool.map(
                    lambda body: api.post("/v1/traces", content=body, headers=PROTOBUF).is_success, bodies
                )
            )

    sessions = api.sessions()
    assert len(sessions) == 7
    for session in sessions:
        events = api.events(session_id=session["session_id"])
        assert (session["input_tokens"], session["output_tokens"], session["event_count"]) == (
            *tokens,
            whole["event_count"],
        )
        assert (session["agent_id"], bool(session["ended_at"])) == ("main", True)
        assert len({row["payload"]["span_id"] for row in events}) == spans
        assert sum(row["event_type"] == "model_response" for row in events) == calls
        requests = [row["payload"] for row in events if row["event_type"] == "model_request"]
        assert [bool(one["messages"][0]["content"]) for one in requests] == [True] * calls


@pytest.mark.parametrize(
    ("name", "spans", "calls", "tokens"),
    [("rag-earnings-agent", 18, 1, (629, 19)), ("smol-deep-research-agent", 8, 6, (17_952, 7122))],
)
@pytest.mark.slow
def test_real_traces_give_their_calls_and_tokens_whole_or_span_by_span_in_any_order(
    api, name, spans, calls, tokens
):
    check_whole_and_span_by_span(api, shared(f"runs/{name}.otlp.pb.gz").read_bytes(), spans, calls, tokens)


def test_a_simulated_trace_gives_its_calls_and_tokens_whole_or_span_by_span_in_any_order(api):
    def step(kind, *place, **fields):
        return span(*place, openinference__span__kind=kind, **fields)

    def usage(asked, answered):
        return {"llm__token_count__prompt": asked, "llm__token_count__completion": answered}

    question = {
        "llm__input_messages__0__message__role": "user",
        "llm__input_messages__0__message__content": "Where is order 4821?",
    }
    spans = [
        # The agent's span repeats the tokens of its calls, and one call is traced by two instrumentors.
        step("AGENT", 1, None, 0, 9, name="main", **usage(700, 50)),
        step("CHAIN", 2, 1, 1, 5),
        step("RETRIEVER", 3, 2, 1, 2, input__value="order 4821"),
        step("EMBEDDING", 4, 3, 1, 2),
        step("LLM", 5, 2, 3, 4, **question, **usage(300, 20)),
        step("TOOL", 6, 1, 5, 6, tool__name="find_order", output__value="It ships today."),
        step("LLM", 7, 1, 7, 8, **question, **usage(400, 30)),
        step("LLM", 8, 7, 7, 8, **question, **usage(400, 30)),
    ]
    check_whole_and_span_by_span(api, gzip.compress(as_protobuf(*spans)), spans=8, calls=2, tokens=(700, 50))


def test_children_wait_for_their_root_and_take_its_session(api, settings):
    failure = {"status": {"code": 2, "message": "no such order"}}
    tool = {
        "gen_ai__operation__name": "execute_tool",
        "gen_ai__tool__name": "find",
        "gen_ai__tool__call__arguments": '{"n":1}',
    }
    send(
        api,
        chat(4, 3, 2, 2),
        agent(3, 2, "helper", 2, 3, gen_ai__conversation__id="its-own", gen_ai__usage__input_tokens=10),
    )
    send(
        api, span(5, 2, 4, 5, extra=failure, error__type="NotFound", **tool), span(6, 5, 4, 4, name="SELECT")
    )
    assert api.sessions() == []
    resource = {"service__version": "1.2", "deployment__environment__name": "prod"}
    send(
        api,
        agent(2, 1, "lead", 1, 8, gen_ai__conversation__id="talk/1"),
        span(1, name="POST /ask"),
        **resource,
    )

    result = api.result("talk/1")
    assert (result["agent_id"], result["release"], result["environment"]) == ("lead", "1.2", "prod")
    assert story(api) == [
        *[
            "lead span",
            "lead agent_start",
            "helper agent_start",
            "helper model_request",
            "helper model_response",
        ],
        *["helper agent_end", "lead tool_use", "lead span", "lead tool_result", "lead agent_end"],
    ]
    (session,) = api.sessions()
    assert (session["input_tokens"], session["error_count"]) == (10, 1)
    use, outcome = (row["payload"] for row in api.events(event_type="tool_use,tool_result"))
    assert (use["input"], outcome["error"], outcome["error_type"], outcome["duration_ms"]) == (
        {"n": 1},
        "no such order",
        "NotFound",
        1000,
    )

    send(api, chat(7, 3, 2, 3, session__id="too-late-to-move"))
    assert story(api, session_id="talk/1", agent_id="helper").count("helper model_response") == 2
    api.delete(session_path("talk/1"))
    assert sql(settings["database_url"], "SELECT FROM traces UNION ALL SELECT FROM spans") == []


def test_each_outermost_agent_has_its_own_session_and_a_remote_parent_makes_a_root(api):
    send(api, chat(9, 8, 1, 2))
    send(
        api,
        agent(2, 1, "a", session__id="first"),
        agent(3, 1, "a", session__id="second"),
        span(1, 99, extra=REMOTE),
    )
    assert {row["session_id"] for row in api.evaluated(2)} == {"first", "second"}
    send(api, agent(8, 98, "a", session__id="third", extra=REMOTE))
    assert story(api, session_id="third") == [
        "a agent_start",
        "a model_request",
        "a model_response",
        "a agent_end",
    ]


def test_a_bare_call_is_a_run_of_its_service(api):
    send(api, chat(1, None), service__name="summariser")
    assert api.result(TRACE)["agent_id"] == "summariser"
    assert [line.split()[1] for line in story(api)] == [
        "agent_start",
        "model_request",
        "model_response",
        "agent_end",
    ]


def test_a_call_that_is_traced_twice_counts_once_in_any_order(start):
    api = start("ingest", "query")
    for number, order in enumerate(itertools.permutations(range(3)), 1):
        spans = [
            span(1, trace=f"{number:032x}"),
            chat(2, 1, trace=f"{number:032x}"),
            chat(3, 2, trace=f"{number:032x}"),
        ]
        for index in order:
            send(api, spans[index])
    assert [session["input_tokens"] for session in api.sessions()] == [10] * 6


def test_after_the_quiet_time_a_rootless_run_is_kept_and_a_trace_without_genai_is_forgotten(start, settings):
    api = start(otlp_quiet_secs=0.5)
    send(api, span(1, trace="cd" * 16), span(2, 1, trace="cd" * 16))
    send(api, chat(3, 2, 1, 2), agent(2, 1, "crashed", session__id="s1"))
    assert api.result()["event_count"] == 4
    eventually(lambda: not sql(settings["database_url"], "SELECT FROM spans"))
    send(api, span(1, session__id="another"))
    assert [(row["session_id"], row["event_count"]) for row in api.sessions()] == [("s1", 5)]
    assert len(sql(settings["database_url"], "SELECT FROM traces")) == 1


def test_bad_spans_are_counted_and_cost_no_other(start):
    api = start("ingest", "query")
    bad = [
        span(2, trace="not hex"),
        span(0),
        span(3, extra={"startTimeUnixNano": "0"}),
        span(4, 1, text="x" * 17 * MIB),
    ]
    too_deep = {"gen_ai__tool__definitions": "[" * 300 + "]" * 300}
    answer = api.post("/v1/traces", json=export(*bad, chat(1, None, session__id="..", **too_deep))).json()
    assert answer["partialSuccess"]["rejectedSpans"] == "4"
    assert "hex" in answer["partialSuccess"]["errorMessage"]
    (request,) = api.events(session_id=TRACE, event_type="model_request")
    assert request["payload"]["tools"] == too_deep["gen_ai__tool__definitions"]


def test_a_failure_is_a_status_in_the_requests_own_encoding(start, own_postgres):
    api = start("ingest", database_url=own_postgres.url)
    assert api.post("/v1/traces", content=b"x", headers={"Content-Type": "text/plain"}).status_code == 415
    not_otlp = api.post("/v1/traces", json={"resourceSpans": 3})
    assert (not_otlp.status_code, "not an OTLP" in not_otlp.json()["message"]) == (400, True)
    with Api(api.url, "wrong") as stranger:
        refused = stranger.post("/v1/traces", headers=PROTOBUF)
    assert (refused.status_code, Status.FromString(refused.content).message) == (401, "the key is not valid")
    assert api.post("/v1/traces", content=b"\xff\xff", headers=PROTOBUF).status_code == 400
    own_postgres.stop()
    away = api.post("/v1/traces", json=export(span(1)))
    assert (away.status_code, away.headers["retry-after"]) == (503, "2")


NAMES = [
    *(
        "gen_ai.input.messages",
        "gen_ai.output.messages",
        "gen_ai.system_instructions",
        "gen_ai.response.finish_reasons",
    ),
    *("llm.input_messages.0.message.role", "llm.output_messages.0.message.contents.0.message_content.text"),
    *(
        "llm.input_messages.0.message.tool_calls.0.tool_call.id",
        "gen_ai.prompt.0.content",
        "ai.response.toolCalls",
    ),
    *(
        "langfuse.observation.usage_details",
        "metadata",
        "user.id",
        "gen_ai.response.id",
        "gen_ai.tool.call.id",
    ),
    *(
        "input.value",
        "output.value",
        "session.id",
        "gen_ai.agent.name",
        "tool.name",
        "error.type",
        "llm.token_count.prompt",
    ),
]
plain_values = json_values.filter(lambda value: "\\ud" not in ascii(value)) | st.just(
    [{"role": 1, "parts": [{"type": []}, 2]}]
)
any_span = st.tuples(
    st.sampled_from(["AGENT", "LLM", "TOOL", "CHAIN"]),
    st.integers(0, 5),
    st.dictionaries(st.sampled_from(NAMES), plain_values, max_size=3),
)


@given(st.lists(any_span, min_size=1, max_size=5))
def test_any_attributes_and_any_parents_give_every_span_an_event(drawn):
    spans = {
        str(number): Span(
            str(number),
            str(parent or ""),
            "n",
            NOON_NS,
            NOON_NS,
            {**fields, "openinference.span.kind": kind},
            {},
        )
        for number, (kind, parent, fields) in enumerate(drawn, 1)
    }
    events = convert_spans_to_events(TRACE, spans, {}, give_up_waiting=True)
    assert all(any(f'"span_id":"{span_id}"' in one.payload for one in events) for span_id in spans)
    assert not any('"not_read"' in one.payload for one in events)
    assert len({one.fingerprint for one in events}) == len(events)
