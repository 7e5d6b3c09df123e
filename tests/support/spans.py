"""Builds OTLP exports."""

from base64 import b64encode

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

TRACE = "ab" * 16
NOON_NS = 1_772_366_400 * 10**9


def attributes(fields):
    def value(one):
        return {"intValue": str(one)} if isinstance(one, int) else {"stringValue": one}

    return [{"key": name.replace("__", "."), "value": value(one)} for name, one in fields.items()]


def span(number, parent=None, start=0, end=9, *, trace=TRACE, name="span", extra=None, **fields):
    """Returns a span as OTLP's JSON has it. The argument `a__b=1` becomes the attribute `a.b`."""
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str(NOON_NS + start * 10**9),
        "endTimeUnixNano": str(NOON_NS + end * 10**9),
        "attributes": attributes(fields),
        **(extra or {}),
    }


def agent(number, parent, name, *times, **fields):
    """Returns the span of an agent's run."""
    return span(
        number, parent, *times, gen_ai__operation__name="invoke_agent", gen_ai__agent__name=name, **fields
    )


def chat(number, parent, *times, tokens=10, **fields):
    """Returns the span of a call to a model."""
    usage = {"gen_ai__usage__input_tokens": tokens} if tokens else {}
    return span(number, parent, *times, gen_ai__operation__name="chat", **usage, **fields)


def export(*spans, **resource):
    """Returns the JSON body that exports the spans."""
    return {
        "resourceSpans": [
            {"resource": {"attributes": attributes(resource)}, "scopeSpans": [{"spans": list(spans)}]}
        ]
    }


def as_protobuf(*spans):
    """Returns the protobuf body that exports the spans."""

    # OTLP's JSON has ids in hex, where protobuf's own has base64.
    def recoded(one):
        ids = ("traceId", "spanId", "parentSpanId")
        return one | {name: b64encode(bytes.fromhex(one[name])).decode() for name in ids}

    return ParseDict(export(*map(recoded, spans)), ExportTraceServiceRequest()).SerializeToString()
