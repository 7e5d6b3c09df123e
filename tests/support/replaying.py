"""Replays OTLP exports through ingest's own steps, with the held spans in memory and no servers."""

import json
from collections import defaultdict

from runscore_contracts.evaluator import EvalRequest
from runscore_domain.session_facts import SessionFacts
from runscore_ingest.otlp.converting import convert_spans_to_events
from runscore_ingest.otlp.logs import is_log_key, merge_logs_into_span, read_logs_export
from runscore_ingest.otlp.wire import read_traces_export


def read_export(file):
    read = read_logs_export if "-logs" in file.name else read_traces_export
    return read(file.read_bytes(), is_json=file.suffix == ".json")


def events_in_exports(exports):
    """Returns the events that the exports give when all of them have come and every wait is over."""
    traces = defaultdict(dict)
    for export in exports:
        assert not export.rejected, export.first_reason
        for trace_id, items in export.traces.items():
            traces[trace_id] |= items
    events = []
    for trace_id, items in traces.items():
        spans = {key: span for key, span in items.items() if not is_log_key(key)}
        for span in spans.values():
            if logs := [log for key, log in items.items() if is_log_key(key) and log.span_id == span.span_id]:
                span.events = span.events + merge_logs_into_span(logs).events
        events += convert_spans_to_events(trace_id, spans, {}, give_up_waiting=True)
    return events


def session_and_run(events):
    """Returns the one session's row as a dictionary, and its transcript."""
    (session_id,) = {event.session_id for event in events}
    events = sorted(events, key=lambda event: event.ts)
    facts = SessionFacts(session_id)
    facts.add_events(events)
    row = {name: getattr(facts, name) for name in facts.__struct_fields__}
    row |= {"failures": list(facts.failures), "cost_usd": facts.cost_usd and float(facts.cost_usd)}
    listed = [
        {"id": number, "ts": event.ts, "event_type": event.event_type, "payload": json.loads(event.payload)}
        for number, event in enumerate(events, 1)
    ]
    names = {name: row[name] for name in ("session_id", "agent_id", "environment", "started_at", "ended_at")}
    return row, EvalRequest(**names, events=listed)


def differences_from_expected(expected, session, run):
    """Maps each fact of an `expected.json` that does not hold to what was found instead."""

    def payloads(event_type):
        return [one.payload for one in run.events if one.event_type == event_type]

    def as_text(value):
        return json.dumps(value, ensure_ascii=False)

    responses, conversation = payloads("model_response"), run.conversation
    asked = [turn.text for turn in conversation.turns if turn.role == "user" and not turn.is_history]
    calls = [call for call in conversation.tool_calls if call.name == expected.get("tool")]
    failed = [call for call in conversation.tool_calls if call.error]
    exact = {
        **session,
        "agent": session["agent_id"],
        "user": session["user_id"],
        "model_calls": len(responses),
        "tool_calls": len(payloads("tool_use")),
        "turns": len(asked),
        **{
            name: sum(one.get(name, 0) for one in responses)
            for name in ("cached_input_tokens", "reasoning_tokens")
        },
    }
    within = {
        "question": [
            conversation.question,
            as_text([one.get("messages") for one in payloads("model_request")]),
        ],
        "answer": [conversation.answer, as_text([one.get("content") for one in responses])],
        "tool": [
            as_text([one["tool_name"] for one in payloads(kind)]) for kind in ("tool_use", "tool_result")
        ],
        "tool_input": [as_text([call.input for call in calls if not call.error])],
        "tool_output": [as_text([call.output for call in calls if not call.error])],
        "failed_tool_input": [
            as_text(failed[0].input) if len(failed) == 1 else f"{len(failed)} calls failed"
        ],
    }
    wrong = {name: exact[name] for name in expected.keys() & exact.keys() if exact[name] != expected[name]}
    for name in expected.keys() & within.keys():
        if lacking := [text for text in within[name] if expected[name] not in text]:
            wrong[name] = lacking[0]
    if "tool_calls" in expected and len(conversation.tool_calls) != expected["tool_calls"]:
        wrong["tool_calls in the conversation"] = len(conversation.tool_calls)
    if failed and "failed_tool_input" not in expected:
        wrong["failed tools"] = [call.error for call in failed]
    return wrong
