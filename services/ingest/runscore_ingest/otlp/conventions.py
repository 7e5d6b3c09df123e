"""What a span's attributes mean under the OpenTelemetry GenAI conventions and under OpenInference."""

import re
from contextlib import suppress
from enum import StrEnum
from typing import Any

import msgspec

from runscore_contracts.events import token_count
from runscore_contracts.summaries import spoken_text
from runscore_ingest.otlp.wire import Span

Fields = dict[str, Any]


class Role(StrEnum):
    AGENT = "agent"
    MODEL = "model"
    TOOL = "tool"
    OTHER = "other"


_OPERATIONS = {
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "AGENT"), Role.AGENT),
    **dict.fromkeys(("chat", "text_completion", "generate_content", "LLM"), Role.MODEL),
    **dict.fromkeys(("execute_tool", "retrieval", "TOOL", "RETRIEVER"), Role.TOOL),
}
# Both conventions count cached and reasoning tokens within these, so their details are not added again.
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
)
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_FLAT_MESSAGE = re.compile(
    r"(?:llm\.(in|out)put_messages|gen_ai\.(prompt|completion))\.(\d{1,9})\.(?:message\.)?(.+)"
)
_FLAT_PART = re.compile(r"(contents|tool_calls)\.(\d{1,9})\.(?:.*\.)?(\w+)")


def role_of(span: Span) -> Role | None:
    """None for a span that has nothing to do with generative AI."""
    get = span.attributes.get
    operations = [name for name in (get("gen_ai.operation.name"), get("openinference.span.kind")) if name]
    if operations:
        return next(filter(None, (_OPERATIONS.get(str(name)) for name in operations)), Role.OTHER)
    # Older instrumentation names no operation.
    return Role.MODEL if get("gen_ai.request.model") else None


def has_usage(span: Span) -> bool:
    return any(name in span.attributes for name in (*_INPUT_TOKENS, *_OUTPUT_TOKENS))


def describe(span: Span, role: Role) -> tuple[Fields, Fields]:
    """The fields of the span's opening and closing events. What is not taken stays under `attributes`."""
    rest = dict(span.attributes)
    opening, closing = {Role.AGENT: _agent, Role.MODEL: _model, Role.TOOL: _tool, Role.OTHER: _other}[role](
        span, rest
    )
    exception: Fields = next((event for event in reversed(span.events) if event["name"] == "exception"), {})
    if span.failure is not None or rest.get("error.type"):
        kind = rest.get("error.type") or exception.get("exception.type")
        closing |= {
            "error": span.failure or exception.get("exception.message") or kind or "failed",
            "error_type": kind,
        }
    if role is Role.AGENT:
        closing["outcome"] = "failed" if "error" in closing else "success"
    closing |= {
        "duration_ms": round((span.end_ns - span.start_ns) / 1e6, 3),
        "attributes": rest,
        "span_events": span.events or None,
    }
    return _present(opening), _present(closing)


def _present(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}


def _take(rest: Fields, *names: str) -> Any:
    """The first of these that is there. All of them leave `rest`."""
    found = [rest.pop(name) for name in names if name in rest]
    return found[0] if found else None


def _structured(value: Any) -> Any:
    """Attributes cannot always nest, so objects and lists come as JSON text."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(value)
    return value


def _other(span: Span, _: Fields) -> tuple[Fields, Fields]:
    return {}, {"name": span.name}


def _agent(_: Span, rest: Fields) -> tuple[Fields, Fields]:
    asked, answered = _messages(rest)

    def words(messages: list[Fields], role: str, name: str) -> str | None:
        said = [spoken_text(one.get("content")) for one in messages if one.get("role") == role]
        plain = _structured(rest.get(name))
        return (said and said[-1]) or (plain if isinstance(plain, str) else None)

    return {"goal": words(asked, "user", "input.value")}, {
        "summary": words(answered, "assistant", "output.value")
    }


def _model(_: Span, rest: Fields) -> tuple[Fields, Fields]:
    asked, answered = _messages(rest)
    raw_input, raw_output = _take(rest, "input.value"), _take(rest, "output.value")
    answer = answered[0] if answered else {"content": raw_output}
    reasons = _take(rest, "gen_ai.response.finish_reasons", "llm.finish_reason") or answer.get(
        "finish_reason"
    )
    model = _take(rest, *_MODEL)
    request = {
        "model": model,
        "system": spoken_text(_parts(_structured(_take(rest, "gen_ai.system_instructions"))).get("content"))
        or None,
        "messages": asked or ([{"role": "user", "content": raw_input}] if raw_input else None),
        "tools": _structured(_take(rest, "gen_ai.tool.definitions")),
    }
    return request, {
        "model": model,
        "role": "assistant",
        "content": answer.get("content"),
        "tool_calls": answer.get("tool_calls"),
        "other_choices": answered[1:] or None,
        "stop_reason": reasons[0] if isinstance(reasons, list) and reasons else reasons or None,
        "input_tokens": token_count(_structured_number(_take(rest, *_INPUT_TOKENS))),
        "output_tokens": token_count(_structured_number(_take(rest, *_OUTPUT_TOKENS))),
    }


def _structured_number(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 11 else value


def _tool(span: Span, rest: Fields) -> tuple[Fields, Fields]:
    call = {
        "tool_name": _take(rest, "gen_ai.tool.name", "tool.name") or span.name,
        "tool_call_id": _take(rest, "gen_ai.tool.call.id", "tool.id") or span.span_id,
    }
    arguments = _take(rest, "gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text", "input.value")
    output = _structured(_take(rest, "gen_ai.tool.call.result", "gen_ai.retrieval.documents", "output.value"))
    match output:
        # LangChain wraps a result in its message.
        case {"type": "tool", "data": {"content": content}}:
            output = content
    return {**call, "input": _structured(arguments)}, {**call, "output": output}


def _messages(rest: Fields) -> tuple[list[Fields], list[Fields]]:
    """Those that went in and those that came out, as `role`, `content` and `tool_calls`."""
    flat: tuple[dict[int, Fields], dict[int, Fields]] = {}, {}
    for name in list(rest):
        if match := _FLAT_MESSAGE.fullmatch(name):
            flat[match[1] == "out" or match[2] == "completion"].setdefault(int(match[3]), {})[match[4]] = (
                rest.pop(name)
            )
    asked, answered = (
        _from_parts(_structured(_take(rest, name))) or [_from_flat(side[index]) for index in sorted(side)]
        for name, side in zip(("gen_ai.input.messages", "gen_ai.output.messages"), flat, strict=True)
    )
    return asked, answered


def _from_flat(fields: Fields) -> Fields:
    message: Fields = {}
    parts: dict[str, dict[int, Fields]] = {}
    for name, value in fields.items():
        if match := _FLAT_PART.fullmatch(name):
            parts.setdefault("content" if match[1] == "contents" else match[1], {}).setdefault(
                int(match[2]), {}
            )[match[3]] = value
        else:
            message[name] = value
    return {name: [items[index] for index in sorted(items)] for name, items in parts.items()} | message


def _from_parts(messages: Any) -> list[Fields]:
    if not isinstance(messages, list):
        return [] if messages is None else [{"role": "user", "content": messages}]
    return [
        {**{name: value for name, value in one.items() if name != "parts"}, **_parts(one.get("parts"))}
        if isinstance(one, dict)
        else {"role": "user", "content": one}
        for one in messages
    ]


def _parts(parts: Any) -> Fields:
    by_type: dict[str, list[Any]] = {}
    for part in parts if isinstance(parts, list) else filter(None, [parts]):
        kind = part.get("type") if isinstance(part, dict) else "text"
        by_type.setdefault(
            kind if kind in ("text", "tool_call", "tool_call_response") else "other", []
        ).append(part)
    message = {
        "content": spoken_text(by_type.get("text")) or None,
        "tool_calls": by_type.get("tool_call"),
        "tool_results": by_type.get("tool_call_response"),
        "other_parts": by_type.get("other"),
        "role": "tool" if by_type.keys() == {"tool_call_response"} else None,
    }
    return _present(message)
