"""Simulated runs, the same each time."""

import itertools
import json
import random
import uuid

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.api import event

_STEPS = ("model_request", "model_response", "tool_use", "tool_result")


def _text(chance, size):
    return chance.randbytes(size // 2).hex()


def _own_fields(kind, chance, step):
    call = {"tool_name": f"tool-{(step - 1) // 4}", "tool_call_id": f"call-{(step - 1) // 4}"}
    if kind == "agent_start":
        return {
            "goal": _text(chance, 80),
            "user_id": f"user-{chance.randrange(1000)}",
            "tags": {"plan": chance.choice("abc")},
        }
    if kind.startswith("model_"):
        counts = {"input_tokens": chance.randrange(9000), "output_tokens": chance.randrange(500)}
        return {"model": "gpt-4o", **(counts if kind == "model_response" else {})}
    if kind == "tool_use":
        return {**call, "input": {"order": chance.randrange(10**6)}}
    if kind == "tool_result":
        failure = {"error": f"order {chance.randrange(10**6)} is locked"} if chance.random() < 0.03 else {}
        return {**call, "output": _text(chance, 40), **failure}
    return {"outcome": "success"}


def event_lines(sessions, per_session, seed=1):
    """Lines of 650 bytes, a session after another."""
    chance = random.Random(seed)
    for number in range(sessions):
        where = {"session_id": str(uuid.UUID(int=chance.getrandbits(128))), "agent_id": f"agent-{number % 5}"}
        types = ["agent_start", *itertools.islice(itertools.cycle(_STEPS), per_session - 2), "agent_end"]
        for step, kind in enumerate(types):
            own = _own_fields(kind, chance, step)
            fields = event(kind, number + step / 100, **where, environment="prod", **own, text="")
            yield json.dumps(fields | {"text": _text(chance, 650 - len(json.dumps(fields)))}).encode()


def in_batches(items, size):
    items = iter(items)
    return iter(lambda: list(itertools.islice(items, size)), [])


def bodies(lines, size=500):
    return [b"\n".join(batch) for batch in in_batches(lines, size)]


def trace_exports(sessions, seed=1):
    """Traces of an agent span over 19 model and tool spans, each with 600 bytes of text; 500 spans an export."""
    chance = random.Random(seed)
    for numbers in in_batches(range(sessions), 25):
        export = ExportTraceServiceRequest()
        spans = export.resource_spans.add().scope_spans.add().spans
        for number in numbers:
            trace_id, root, start = (
                chance.randbytes(16),
                chance.randbytes(8),
                (1_772_359_200 + number) * 10**9,
            )
            for step in range(20):
                kind = "AGENT" if step == 19 else ("LLM", "TOOL")[step % 2]
                ids = (
                    {"span_id": root}
                    if kind == "AGENT"
                    else {"span_id": chance.randbytes(8), "parent_span_id": root}
                )
                begin, end = (0, 20) if kind == "AGENT" else (step, step + 1)
                span = spans.add(
                    trace_id=trace_id,
                    name=kind.lower(),
                    start_time_unix_nano=start + begin * 10**6,
                    end_time_unix_nano=start + end * 10**6,
                    **ids,
                )
                texts = {"input.value": _text(chance, 300), "output.value": _text(chance, 300)}
                for key, value in {
                    "openinference.span.kind": kind,
                    "session.id": f"session-{seed}-{number}",
                    **texts,
                }.items():
                    span.attributes.add(key=key).value.string_value = value
        yield export.SerializeToString()
