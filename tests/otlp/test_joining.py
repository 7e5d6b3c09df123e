"""Logs, callers and second instrumentations join their run. The spans are simulated."""

import base64
import gzip
import json
import zlib

import pytest

from runscore import reference_evaluator
from runscore_contracts.missing_content import NO_MODEL_CALLS
from runscore_contracts.sessions import Session
from tests.support import running
from tests.support.api import ADMIN_KEY, Api
from tests.support.servers import sql
from tests.support.spans import NOON_NS, TRACE, agent, as_protobuf, attributes, chat, export, span

WORDS = {"gen_ai__input__messages": "Is it far?", "gen_ai__output__messages": "Ten minutes."}


def send(api, *spans, **resource):
    assert api.post("/v1/traces", json=export(*spans, **resource)).json() == {}


def send_logs(api, number, *events):
    records = [
        {
            "traceId": TRACE,
            "spanId": f"{number:016x}",
            "timeUnixNano": str(NOON_NS + 2 * 10**9),
            "attributes": attributes({"event.name": name}),
            "body": {"stringValue": json.dumps(body)},
        }
        for name, body in events
    ]
    assert (
        api.post("/v1/logs", json={"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}).json() == {}
    )


ASKED = ("gen_ai.user.message", {"content": "Is it far?"})
ANSWERED = ("gen_ai.choice", {"message": {"content": "Ten minutes."}})


def payloads(api, event_type):
    return [row["payload"] for row in api.events(event_type=event_type)]


@pytest.mark.parametrize("logs_first", [True, False])
def test_logs_join_their_span_in_either_order_and_other_logs_are_discarded(start, settings, logs_first):
    api = start(otlp_join_secs=60)
    steps = [
        lambda: send(api, agent(1, None, "guide"), chat(2, 1, 1, 3)),
        lambda: send_logs(api, 2, ASKED, ("app.log", {"content": "a secret"}), ASKED, ANSWERED),
    ]
    for step in steps[:: -1 if logs_first else 1] * 2:
        step()
    assert api.result(TRACE)["event_count"] == 4
    assert payloads(api, "model_request")[0]["messages"] == [{"role": "user", "content": "Is it far?"}] * 2
    assert payloads(api, "model_response")[0]["content"] == "Ten minutes."
    assert (api.events(search="a secret"), sql(settings["database_url"], "SELECT FROM spans")) == ([], [])


def test_a_wordless_run_is_scored_after_the_wait_and_again_when_its_words_come(start):
    api = start(otlp_join_secs=0.3, evaluator_catch_up_secs=0.1)
    send(api, agent(1, None, "guide"), chat(2, 1, 1, 3))
    assert (api.result(TRACE)["event_count"], api.sessions()[0]["wordless_calls"]) == (4, 1)
    for _ in range(2):
        send_logs(api, 2, ASKED, ANSWERED)
    assert {row["trigger"]: row["event_count"] for row in api.evaluated(2)} == {"agent_end": 4, "catch_up": 6}
    assert [one.get("content") for one in payloads(api, "model_response")] == ["Ten minutes.", None]
    assert (api.sessions()[0]["input_tokens"], api.sessions()[0]["wordless_calls"]) == (10, 0)


@pytest.mark.parametrize(
    ("call", "label", "cure"),
    [
        (chat(1, None), "no words", "CAPTURE_MESSAGE_CONTENT"),
        (
            chat(1, None, extra={"droppedAttributesCount": 3}, **WORDS),
            "cut",
            "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT",
        ),
    ],
)
def test_missing_words_are_named_with_their_cure_in_the_row_on_the_page_and_by_doctor(
    api, commands, call, label, cure
):
    api.post("/v1/traces", json=export(call))
    doctor = commands.run("doctor", "--json", runscore_url=api.url, runscore_key=ADMIN_KEY)
    (finding,) = (one for one in json.loads(doctor.stdout)["findings"] if one["check"] == "traces")
    assert (doctor.returncode, cure in finding["fix"]) == (1, True)
    api.post("/sign-in", data={"key": ADMIN_KEY})
    assert f">{label}</span>" in api.get("/sessions").text
    assert cure in api.get(f"/sessions/{TRACE}").text


@pytest.mark.parametrize("order", [1, -1])
def test_an_agent_in_another_service_is_a_sub_agent_in_either_order(start, order):
    api = start("ingest", "query", otlp_join_secs=60)
    remote = [agent(3, 2, "maps", 2, 3, extra={"flags": 0x301}), chat(4, 3, 2, 3, **WORDS)]
    for spans in ([agent(1, None, "guide", session__id="s1"), span(2, 1, 1, 4)], remote)[::order]:
        send(api, *spans)
    assert [row["session_id"] for row in api.sessions()] == ["s1"]
    assert [one.get("parent_id") for one in payloads(api, "agent_start")] == [None, "guide"]


@pytest.mark.parametrize(("name", "calls"), [("another instrumentation", 1), ("span", 2)])
def test_calls_side_by_side_are_one_only_if_two_instrumentations_traced_them(api, name, calls):
    send(api, agent(1, None, "guide"), chat(2, 1, 1, 5), chat(3, 1, 2, 4, name=name, **WORDS))
    responses = payloads(api, "model_response")
    assert (len(responses), responses[0]["content"], api.sessions()[0]["input_tokens"]) == (
        calls,
        "Ten minutes.",
        10 * calls,
    )


def test_a_hand_off_under_a_wrapper_is_one_run_of_its_first_agent_with_its_facts(api):
    facts = {
        "user__id": "u7",
        "metadata": '{"plan": "pro"}',
        "runscore__task_id": "t1",
        "runscore__release": "r2",
    }
    send(
        api,
        span(9, trace="cd" * 16, gen_ai__operation__name="create_agent"),
        span(1, name="Agent workflow", openinference__span__kind="AGENT", **facts),
        agent(2, 1, "triage", 1, 3),
        agent(3, 1, "billing", 3, 8),
        chat(4, 3, 4, 5, **WORDS),
        service__version="of the framework",
        process__command_line="agent --key hunter2",
    )
    assert [(row["agent_id"], row["release"]) for row in api.sessions()] == [("triage", "r2")]
    first, second = payloads(api, "agent_start")
    assert first["resource"] == {"service.version": "of the framework"}
    assert (first["user_id"], first["task_id"], first["tags"], "parent_id" in second) == (
        "u7",
        "t1",
        {"plan": "pro"},
        False,
    )


def test_a_tool_call_that_only_messages_show_becomes_events_and_reasoning_stays_apart(api):
    use = {"type": "tool_use", "id": "c1", "name": "route", "input": {"to": "pier"}}
    asked = {"role": "assistant", "content": [{"type": "thinking", "thinking": "Look it up."}, use]}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "800 m"}]}
    unknown = {
        "gen_ai__operation__name": "converse",
        "gen_ai__request__model": "m",
        "gen_ai__usage__input_tokens": 3,
    }
    send(
        api,
        span(1),
        span(2, 1, 1, 2, gen_ai__output__messages=json.dumps(asked), **unknown),
        chat(
            3,
            1,
            4,
            5,
            input__value=json.dumps({"messages": [asked, result]}),
            output__value='{"minutes": 10}',
        ),
    )
    assert [one["input"] for one in payloads(api, "tool_use")] == [{"to": "pier"}]
    assert [one["output"] for one in payloads(api, "tool_result")] == ["800 m"]
    said = [(one.get("reasoning"), one.get("content")) for one in payloads(api, "model_response")]
    assert said == [("Look it up.", None), (None, '{"minutes": 10}')]


def test_langfuses_path_takes_the_key_as_its_secret_key(api):
    def post(secret):
        basic = base64.b64encode(f"pk-anything:{secret}".encode()).decode()
        body = export(span(1, langfuse__observation__type="agent"))
        with Api(api.url, None) as sender:
            return sender.post(
                "/api/public/otel/v1/traces", json=body, headers={"Authorization": f"Basic {basic}"}
            )

    assert post(api.new_key("events:read")["key"]).status_code == 403
    assert (post("wrong").status_code, post(ADMIN_KEY).status_code, len(api.sessions())) == (401, 200, 1)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"batches": []}, "Tempo"),
        ({"data": []}, "Jaeger"),
        ({"resourceLogs": []}, "`resourceLogs`, and no `resourceSpans`"),
    ],
)
def test_json_that_is_no_trace_export_is_refused_by_name(api, body, words):
    refused = api.post("/v1/traces", json=body)
    assert (refused.status_code, words in refused.json()["message"]) == (400, True)


def test_a_deflated_body_is_read_and_one_that_is_cut_off_is_refused(api):
    packed = zlib.compress(json.dumps(export(chat(1, None, padding="x" * 3_000_000))).encode())
    headers = {"Content-Type": "application/json", "Content-Encoding": "deflate"}
    assert "cut off" in api.post("/v1/traces", content=packed[:-20], headers=headers).text
    assert api.post("/v1/traces", content=packed, headers=headers).status_code == 200
    assert len(payloads(api, "model_response")[0]["attributes"]["padding"]) == 3_000_000


def test_send_takes_otlp_files_and_names_a_request_that_is_refused(api, commands, tmp_path):
    first, second, third = (chat(1, None, trace=digit * 32, session__id=f"s{digit}") for digit in "123")
    lines = [json.dumps(export(one)) for one in (first, span(0), second)]
    (tmp_path / "collector.jsonl").write_text("\ufeff" + "\r\n".join(["# from the collector", *lines]))
    (tmp_path / "one.pb.gz").write_bytes(gzip.compress(as_protobuf(third)))
    (tmp_path / "damaged.pb").write_bytes(b"\xff\xff")
    sent = commands.run(
        "send", *sorted(tmp_path.glob("*.[jpg][sbz]*")), runscore_url=api.url, runscore_key=ADMIN_KEY
    )
    assert (sent.returncode, sent.stdout) == (1, "Accepted 3, refused 3.\n")
    assert "collector.jsonl:3: a trace id" in sent.stderr
    assert "damaged.pb:1: the body is not an OTLP" in sent.stderr
    assert sorted(row["session_id"] for row in api.sessions()) == ["s1", "s2", "s3"]


def test_words_are_found_within_a_functions_arguments_and_its_result(api):
    task = {
        "input__value": '{"input_args": {"question": "Is it far?"}}',
        "output__value": '{"answer": "No.", "n": 1}',
    }
    call = {
        "input__value": '{"args": [], "safe": true, "kwargs": {"to": "pier"}}',
        "output__value": '"800 m"',
    }
    send(
        api,
        agent(1, None, "guide", **task),
        span(2, 1, name="route.__call__", openinference__span__kind="TOOL", **call),
    )
    said = {name: value for row in api.events() for name, value in row["payload"].items()}
    wanted = {
        "goal": "Is it far?",
        "summary": "No.",
        "tool_name": "route",
        "input": {"to": "pier"},
        "output": "800 m",
    }
    assert {name: said[name] for name in wanted} == wanted


def test_a_trace_that_goes_on_and_on_rewrites_none_of_what_it_has_placed(start, settings):
    api = start("ingest", "query")
    send(
        api, agent(1, None, "lead", session__id="s1"), *(chat(number, 1, **WORDS) for number in range(2, 250))
    )
    for number in range(1000, 1100, 2):
        # A sub-agent's call comes before the sub-agent, and everything comes twice.
        for spans in ([chat(number + 1, number)], [agent(number, 1, f"helper-{number}")]) * 2:
            send(api, *spans)
    send_logs(api, 1001, ASKED, ANSWERED)
    send(api, agent(2000, 1002, "deeper"))

    (session,) = api.sessions()
    assert (len(session["agents"]), session["event_count"], session["wordless_calls"]) == (52, 702, 49)
    assert [one["agent_id"] for one in payloads(api, "model_response") if one.get("late")] == ["helper-1000"]
    assert {one["agent_id"]: one.get("parent_id") for one in payloads(api, "agent_end")}[
        "deeper"
    ] == "helper-1002"
    sizes = "SELECT length(placed) < 500, length(agents::text) < 500, waiting FROM traces, sessions"
    assert tuple(sql(settings["database_url"], sizes)[0]) == (True, True, False)
    assert api.delete("/v1/sessions/s1").status_code == 200
    assert sql(settings["database_url"], "SELECT FROM places UNION ALL SELECT FROM session_agents") == []


def test_a_run_that_was_traced_without_any_model_call_says_so_and_is_not_scored_as_a_failure(start):
    with running.on_a_thread(running.asgi_server(reference_evaluator.app)) as endpoint:
        api = start(evaluator_endpoint=endpoint)
        send(api, agent(1, None, "guide"))
        result = api.result(TRACE)
    assert result["scores"]["helpfulness"] is None
    assert "Instrument the model's client" in result["reasoning"]["helpfulness"]
    assert Session(**api.sessions()[0]).gaps == [NO_MODEL_CALLS]
    send(api, chat(2, 1, **WORDS))
    assert Session(**api.sessions()[0]).gaps == []
