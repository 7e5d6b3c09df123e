"""Rules that serve a stack which nobody has listed. The spans are simulated."""

import itertools
import json
from uuid import UUID

import pytest

from runscore_domain.redaction.masking import Redactor
from runscore_domain.redaction.user_ids import hashed_user_id
from runscore_ingest.otlp.converting import convert_spans_to_events
from runscore_ingest.otlp.logs import read_logs_export
from runscore_ingest.otlp.masking import mask_export
from runscore_ingest.otlp.wire import read_traces_export
from tests.support.replaying import events_in_exports, session_and_run
from tests.support.spans import NOON_NS, TRACE, agent, attributes, chat, export, span

WORDS = {"gen_ai__input__messages": "Is it far?", "gen_ai__output__messages": "Ten minutes."}
REMOTE = {"flags": 0x301}


def read(*spans, **resource):
    return read_traces_export(json.dumps(export(*spans, **resource)).encode(), is_json=True)


def logs(*records):
    """Each record is a second, a span's number or None, and the log's attributes."""
    listed = [
        {
            "traceId": TRACE,
            "spanId": f"{number:016x}" if number else "",
            "timeUnixNano": str(NOON_NS + second * 10**9),
            "attributes": attributes(fields),
        }
        for second, number, fields in records
    ]
    body = {"resourceLogs": [{"scopeLogs": [{"logRecords": listed}]}]}
    return read_logs_export(json.dumps(body).encode(), is_json=True)


def replay(*spans, **resource):
    return session_and_run(events_in_exports([read(*spans, **resource)]))


def replay_in_turn(*exports, give_up_waiting=False):
    """Stores what each export lets be placed before the next one comes."""
    held, placed, events = {}, {}, []
    for one in exports:
        held |= one.traces[TRACE]
        events += convert_spans_to_events(TRACE, held, placed, give_up_waiting=give_up_waiting)
        held = {key: waiting for key, waiting in held.items() if key not in placed}
    return session_and_run(events)


def payloads(run, event_type):
    return [one.payload for one in run.events if one.event_type == event_type]


def tool(number, parent, *times, tool_name="find", **fields):
    return span(
        number, parent, *times, gen_ai__operation__name="execute_tool", gen_ai__tool__name=tool_name, **fields
    )


@pytest.mark.parametrize(
    ("stated", "session_id"),
    [
        ({"acme.thread_id": "c", "gen_ai.conversation.id": "b", "session.id": "a"}, "a"),
        ({"acme.session_id": "c", "gen_ai.conversation.id": "b"}, "b"),
        ({"acme.thread_id": "d", "acme.chat.sessionId": "c"}, "c"),
        ({"acme.conversation.id": "c"}, "c"),
        ({"session.id": '"written as JSON"'}, "written as JSON"),
        ({"metadata": '{"thread_id":"c"}'}, "c"),
        ({"session.id": "[Scrubbed due to 'session']", "acme.thread_id": "c"}, "c"),
        ({"mcp.session.id": "m", "http.request.header.x-session-id": "h"}, TRACE),
        ({"thread.id": "7", "runtime.thread_id": 7}, TRACE),
        ({"langsmith.trace.session_id": "the project", "tool.args.thread_id": "an email"}, TRACE),
    ],
)
def test_the_session_is_found_by_rank_and_is_never_something_elses(stated, session_id):
    session, _ = replay(agent(1, None, "guide"), chat(2, 1, **WORDS, **stated))
    assert session["session_id"] == session_id


def test_a_session_id_on_the_resource_outranks_a_stacks_own_but_one_on_an_mcp_span_does_not():
    own = agent(1, None, "guide", gen_ai__conversation__id="own")
    assert replay(own, session__id="named")[0]["session_id"] == "named"
    assert replay(own, span(2, 1, mcp__method__name="ping", session__id="m"))[0]["session_id"] == "own"


@pytest.mark.parametrize(
    "name", ["acme.metadata.user_id", "ai.settings.context.userId", "mastra.metadata.resourceId"]
)
def test_redaction_hashes_a_user_and_keeps_a_session_under_any_name_that_is_read(name):
    key, address = UUID(int=1), "ann@example.com"
    sent = read(agent(1, None, "guide", **{name: address, "acme.thread_id": "bob@example.com"}))
    mask_export(sent, Redactor(("email",), key))
    events = events_in_exports([sent])
    session, _ = session_and_run(events)
    assert (session["session_id"], session["user_id"]) == ("bob@example.com", hashed_user_id(key, address))
    assert not any(address in one.payload for one in events)


def test_a_placeholder_is_no_user():
    assert replay(agent(1, None, "guide", user__id="unknown"))[0]["user_id"] is None


@pytest.mark.parametrize(
    "call",
    [
        {"acme.span.kind": "ChatCompletion", "acme.prompt": "Is it far?", "acme.completion": "Ten minutes."},
        {"node.type": "llm", "node.inputs": "Is it far?", "node.response.text": "Ten minutes."},
        {
            "acme.model_name": "m",
            "acme.usage.input_tokens": 5,
            "acme.prompts.0.role": "user",
            "acme.prompts.0.content": "Is it far?",
            "acme.completions.0.content": "Ten minutes.",
        },
    ],
)
def test_a_model_call_and_its_words_are_found_under_names_that_nobody_has_listed(call):
    _, run = replay(span(1), span(2, 1, acme__note="kept", **call))
    assert (run.conversation.question, run.conversation.answer) == ("Is it far?", "Ten minutes.")
    assert payloads(run, "model_response")[0]["attributes"]["acme.note"] == "kept"


def test_ordinary_spans_make_no_session():
    ordinary = [
        {"span.kind": "client", "db.operation.name": "call", "db.response": "3 rows"},
        {"device.model": "Pixel", "auth.token_count": 2, "app.session_id": "s"},
        {"build.tool.name": "make", "runner.type": "agent"},
        {"message.type": "chat", "message.input": "Hello"},
    ]
    assert events_in_exports([read(span(1), *(span(n, 1, **one) for n, one in enumerate(ordinary, 2)))]) == []


def test_what_only_looks_like_an_agents_words_is_not_taken_for_them():
    root = span(1, function__args="('Is it far?',)", job__result="success")
    _, run = replay(root, chat(2, 1, **WORDS))
    assert [turn.text for turn in run.conversation.turns] == ["Is it far?", "Ten minutes."]
    assert "summary" not in payloads(run, "agent_end")[0]


@pytest.mark.parametrize(
    ("stated", "error"),
    [
        ({"acme.tool.is_error": "true", "output": "no such order"}, "no such order"),
        ({"success": "false", "error": "denied"}, "denied"),
        ({"output": '{"error": "no such order"}'}, "no such order"),
        ({"output": '{"status": "error", "error_message": "no such order"}'}, "no such order"),
        ({"output": '{"isError": true, "content": [{"type": "text", "text": "gone"}]}'}, "gone"),
        ({"output": '{"stdout": "", "stderr": "no such file", "exitCode": 2}'}, "no such file"),
        ({"output": "Exit code: 1\nOutput:\n"}, "Exit code: 1\nOutput:\n"),
        ({"output": "Exit code: 0\nOutput:\nExit code: 1"}, None),
        ({"output": '{"error": null, "status": "ok"}'}, None),
        ({"output": '{"build": 7, "status": "error", "error": "tests failed", "exit_code": 1}'}, None),
    ],
)
def test_a_tool_fails_by_its_flags_or_its_output_but_not_by_a_record_that_it_found(stated, error):
    _, run = replay(agent(1, None, "guide"), tool(2, 1, **stated))
    assert [call.error for call in run.conversation.tool_calls] == [error]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_an_mcp_call_counts_once_in_whatever_order_its_spans_come(order):
    mcp = {"mcp__method__name": "tools/call"}
    exports = [
        read(agent(1, None, "guide", session__id="s1"), tool(2, 1, 1, 5, tool_name="mcp__depot__find")),
        read(tool(3, 2, 2, 4, **mcp)),
        read(tool(4, 3, 2, 3, extra=REMOTE, **mcp)),
    ]
    session, _ = replay_in_turn(*(exports[index] for index in order))
    assert (session["session_id"], session["tool_uses"]) == ("s1", 1)


def test_a_stage_of_a_tool_call_gives_it_its_failure():
    _, run = replay(
        span(1, span__type="interaction"),
        span(2, 1, name="acme.tool", span__type="tool", tool_name="Bash"),
        span(3, 2, name="acme.tool.execution", span__type="tool.execution", success="false", error="denied"),
    )
    assert [(call.name, call.error) for call in run.conversation.tool_calls] == [("Bash", "denied")]


@pytest.mark.parametrize(
    "second",
    [
        tool(3, 2, 2, 3, tool_name="another"),
        tool(3, 2, 2, 3, gen_ai__tool__call__arguments="deeper"),
        tool(3, 1, 6, 7, gen_ai__tool__call__id="c1"),
        tool(3, 1, 1, 5, gen_ai__tool__call__id="c2"),
    ],
    ids=["another tool within", "itself within", "a reused id", "at the same time"],
)
def test_two_calls_of_tools_stay_two(second):
    first = tool(2, 1, 1, 5, gen_ai__tool__call__id="c1", gen_ai__tool__call__arguments="top")
    assert replay(agent(1, None, "guide"), first, second)[0]["tool_uses"] == 2


@pytest.mark.parametrize(
    ("message", "errors"),
    [("GraphInterrupt((Interrupt(value='May I?'),))", 0), ("InterruptedError: signal", 1)],
)
def test_waiting_for_a_person_is_no_error(message, errors):
    stopped = tool(2, 1, extra={"status": {"code": 2, "message": message}})
    session, _ = replay(agent(1, None, "guide"), stopped)
    assert (session["error_count"], session["tool_uses"]) == (errors, errors)


@pytest.mark.parametrize(
    ("model", "calls"), [("gpt-4o-mini", 2), ("gpt-4o-2024-08-06", 1), ("openai/gpt-4o", 1)]
)
def test_equal_answers_at_one_time_are_one_call_only_if_they_are_one_models(model, calls):
    session, _ = replay(
        agent(1, None, "guide"),
        chat(2, 1, name="first", gen_ai__request__model="gpt-4o", **WORDS),
        chat(3, 1, name="second", gen_ai__request__model=model, **WORDS),
    )
    assert session["input_tokens"] == 10 * calls


def test_an_inner_span_that_comes_late_brings_its_tokens_and_its_words_once():
    used = {"gen_ai__request__model": "gpt-4o", "gen_ai__usage__output_tokens": 1000, **WORDS}
    session, run = replay_in_turn(
        read(agent(1, None, "guide"), chat(2, 1, tokens=0), span(3, 2)),
        read(chat(4, 3, tokens=1000, **used)),
        read(chat(5, 4, tokens=1000, **used)),
    )
    assert (session["input_tokens"], session["cost_usd"], session["wordless_calls"]) == (1000, 0.0125, 0)
    assert session["unpriced_calls"] == 0
    assert [turn.text for turn in run.conversation.turns] == ["Is it far?", "Ten minutes."]


@pytest.mark.parametrize("names", [("tokens__prompt", "tokens__completion"), ("tokens_in", "tokens_out")])
def test_tokens_are_read_when_their_side_comes_last_in_the_name(names):
    counts = {f"zed__{name}": count for name, count in zip(names, (70, 5), strict=True)}
    call = span(2, 1, gen_ai__operation__name="chat", gen_ai__request__model="gpt-4o", **counts)
    session, _ = replay(agent(1, None, "guide"), call)
    assert (session["input_tokens"], session["output_tokens"]) == (70, 5)


@pytest.mark.parametrize("name", ["zed.success", "zed.step.success"])
def test_a_tool_has_failed_under_any_name_that_ends_in_success(name):
    tool = span(2, 1, gen_ai__operation__name="execute_tool", gen_ai__tool__name="pay")
    tool["attributes"].append({"key": name, "value": {"boolValue": False}})
    _, run = replay(agent(1, None, "guide"), tool)
    assert [
        one.payload.get("error") is not None for one in run.events if one.event_type == "tool_result"
    ] == [True]


def test_anthropics_names_outside_the_conventions_count_the_cache_beside_the_input():
    counts = {"zed__usage__input_tokens": 1000, "zed__usage__cache_read_input_tokens": 800}
    session, _ = replay(agent(1, None, "guide"), span(2, 1, gen_ai__operation__name="chat", **counts))
    assert session["input_tokens"] == 1800


def test_a_sum_that_comes_after_its_calls_is_not_another_call():
    session, _ = replay_in_turn(read(span(3, 2), chat(4, 3)), read(span(1), chat(2, 1)), give_up_waiting=True)
    assert session["input_tokens"] == 10


def titling(number, role):
    asked = [
        {"role": role, "content": "Write a short title for this chat."},
        {"role": "user", "content": "Hi"},
    ]
    return chat(number, 1, 7, 8, gen_ai__input__messages=json.dumps(asked), gen_ai__output__messages="A walk")


def test_a_call_that_writes_a_title_is_counted_but_is_no_turn():
    session, run = replay(agent(1, None, "guide"), chat(2, 1, 1, 2, **WORDS), titling(3, "system"))
    assert [turn.text for turn in run.conversation.turns] == ["Is it far?", "Ten minutes."]
    assert session["input_tokens"] == 20


def test_a_title_is_the_answer_if_the_user_asked_for_it_or_the_run_did_nothing_else():
    for calls in ([chat(2, 1, 1, 2, **WORDS), titling(3, "user")], [titling(3, "system")]):
        assert replay(agent(1, None, "guide"), *calls)[1].conversation.answer == "A walk"


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_two_langgraph_agents_stay_two_however_their_json_is_spaced(separators):
    def graph(number, parent, name, **more):
        metadata = {"ls_integration": "langchain_create_agent", "lc_agent_name": name, **more}
        written = json.dumps(metadata, separators=separators)
        return span(number, parent, name=name, openinference__span__kind="CHAIN", metadata=written)

    session, _ = replay(graph(1, None, "boss"), graph(2, 1, "météo", langgraph_node="tools"))
    assert list(session["agents"]) == ["boss", "météo"]


LOGGED = logs(
    (0, None, {"event.name": "acme.user_prompt", "prompt": "Is it far?"}),
    (4, 99, {"event.name": "acme.tool_result", "tool_name": "find", "output": "gone", "success": "false"}),
    (6, 1, {"event.name": "acme.assistant_response", "response": "Ten minutes."}),
    (6, 1, {"event.name": "acme.config", "prompt": "not kept"}),
)
WITHOUT_WORDS = span(1), chat(2, 1, 1, 2), tool(3, 1, 3, 4), chat(4, 1, 5, 6)


def test_logs_find_their_calls_whichever_span_they_name_or_none():
    session, run = replay_in_turn(LOGGED, read(*WITHOUT_WORDS))
    assert [turn.text for turn in run.conversation.turns] == ["Is it far?", "", "Ten minutes."]
    assert [call.error for call in run.conversation.tool_calls] == ["gone"]
    assert (session["wordless_calls"], len(run.events)) == (0, 8)


def test_the_log_of_another_call_of_the_same_tool_is_not_taken_for_this_ones():
    other = {"event.name": "acme.tool_result", "tool_name": "find", "call_id": "c2", "success": "false"}
    _, run = replay_in_turn(logs((4, 1, other)), read(span(1), tool(3, 1, 3, 4, gen_ai__tool__call__id="c1")))
    assert [call.error for call in run.conversation.tool_calls] == [None]


def test_logs_that_come_after_their_calls_were_stored_keep_their_words():
    _, run = replay_in_turn(read(*WITHOUT_WORDS), LOGGED, give_up_waiting=True)
    assert (run.conversation.question, run.conversation.answer) == ("Is it far?", "Ten minutes.")


def test_a_prompt_alone_does_not_hide_that_capture_is_off():
    session, _ = replay(span(1, user_prompt="Is it far?"), *WITHOUT_WORDS[1:])
    assert session["wordless_calls"] == 2


def test_a_run_that_outlives_its_request_waits_for_its_spans_and_ends_with_them():
    request, work = span(1, None, 0, 1), span(2, 1, 0, 9, acme__thread_id="t1")
    session, run = replay_in_turn(read(request, chat(3, 2, 4, 5, **WORDS)), read(work))
    assert (session["session_id"], run.events[-1].event_type) == ("t1", "agent_end")
