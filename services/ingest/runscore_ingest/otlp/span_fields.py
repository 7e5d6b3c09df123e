"""Reads a span into the fields of its opening and closing events."""

import logging
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from runscore_contracts.conversation.messages import (
    Fields,
    first_present_value,
    normalised_message,
    normalised_messages,
    normalised_tool_calls,
    parsed_if_json,
    split_reply_and_other_choices,
    without_none_values,
)
from runscore_contracts.jsontext import nests_too_deeply
from runscore_contracts.limits import MAX_NESTING
from runscore_contracts.summaries import spoken_text, value_as_text
from runscore_ingest.otlp.flattened_lists import pop_flattened_list
from runscore_ingest.otlp.span_usage import is_embedding, pop_usage
from runscore_ingest.otlp.vocabularies import NAMES, genai, langchain
from runscore_ingest.otlp.vocabularies.openinference import DOCUMENTS_PREFIX
from runscore_ingest.otlp.vocabularies.vocabulary import Names, Role
from runscore_ingest.otlp.wire import Span

log = logging.getLogger(__name__)

REQUEST_WORDS = ("messages", "system", "tools")
RESPONSE_WORDS = ("content", "reasoning", "tool_calls", "other_parts")
# A tool's result loses this mark when the messages are spread over attributes.
_FAILED_RESULT = '"is_error": true'
_KEYS = {
    "user": ("question", "task", "query", "prompt", "input", "input_args"),
    "assistant": ("answer", "output"),
}


class SpanEventFields(NamedTuple):
    opening: Fields
    closing: Fields

    @property
    def has_request(self) -> bool:
        return "messages" in self.opening

    @property
    def has_response(self) -> bool:
        return any(name in self.closing for name in (*RESPONSE_WORDS, "error"))


def read_span_fields(span: Span, role: Role) -> SpanEventFields:
    """A fault in the span costs at most the span's own content, because the span has been accepted."""
    try:
        return _read_span_fields_or_raise(span, role)
    except RecursionError:
        kept = {name: value for name, value in span.attributes.items() if not nests_too_deeply(str(value))}
        shallow = msgspec.structs.replace(span, attributes=kept, events=[])
        opening, closing = _read_span_fields_or_raise(shallow, role)
        note = {"content_left_out": f"an attribute is nested over the limit of {MAX_NESTING} levels"}
        return SpanEventFields(opening | note, closing | note)
    except Exception as error:
        log.exception("the span %s could not be read, and is stored as it came", span.span_id)
        as_it_came = {"name": span.name, "attributes": span.attributes, "not_read": type(error).__name__}
        return SpanEventFields({}, as_it_came)


def _read_span_fields_or_raise(span: Span, role: Role) -> SpanEventFields:
    """Whatever is not read into a field stays under `attributes` and `span_events`."""
    rest, events = dict(span.attributes), span.events
    if events and role is not Role.OTHER:
        spoken = list(filter(genai.has_message_content, events))
        rest = genai.span_events_as_attributes(spoken, of_a_tool=role is Role.TOOL) | rest
        events = [event for event in events if not genai.has_message_content(event)]
    opening, closing = _READERS.get(role, _read_other_fields)(span, rest)
    exception: Fields = next((event for event in reversed(events) if event["name"] == "exception"), {})
    if span.failure is not None or rest.get("error.type"):
        kind = rest.get("error.type") or exception.get("exception.type")
        reason = span.failure or exception.get("exception.message") or kind or "failed"
        closing |= {"error": reason, "error_type": kind}
    if role is Role.AGENT:
        closing["outcome"] = "failed" if "error" in closing else "success"
    closing |= {
        "duration_ms": round((span.end_ns - span.start_ns) / 1e6, 3),
        "attributes": rest,
        "span_events": events or None,
        "attributes_dropped": span.attributes_dropped or None,
    }
    return SpanEventFields(without_none_values(opening), without_none_values(closing))


def _pop_attribute(rest: Fields, names: Names) -> Any:
    """Returns the value of the first name that is present, and removes all the names from `rest`."""
    found = None
    for name in reversed(names):
        if name in rest:
            found = rest.pop(name)
    return found


def _pop_messages(rest: Fields, whole: Names, prefixes: Names, speaker: str) -> list[Fields]:
    spread = [{"role": speaker, **message} for message in pop_flattened_list(rest, prefixes)]
    messages = normalised_messages(_pop_attribute(rest, whole), speaker)
    return messages or normalised_messages(spread or None, speaker)


def _read_agent_fields(_: Span, rest: Fields) -> SpanEventFields:
    def last_words_by(messages: list[Fields], speaker: str, whole: Any) -> str | None:
        said = [one["content"] for one in messages if one["role"] == speaker and one.get("content")]
        return said[-1] if said else _text_under_keys(whole, _KEYS[speaker])

    given = _without_framework_wrapper(first_present_value(rest, *NAMES.input))
    returned = _without_framework_wrapper(first_present_value(rest, *NAMES.output))
    asked = _pop_messages(rest, NAMES.request, NAMES.request_prefixes, "user")
    asked = asked or _messages_in_graph_state(given)
    # Only a state's last message is taken, because the state also holds the answers of earlier turns.
    answered = _pop_messages(rest, NAMES.response, NAMES.response_prefixes, "assistant")
    answered = answered or _messages_in_graph_state(returned)[-1:]
    result = returned.get("structured_response") if isinstance(returned, dict) else None
    stated = value_as_text(result or first_present_value(rest, *NAMES.result))
    summary = stated or last_words_by(answered, "assistant", returned)
    if not asked and not summary:
        # The whole conversation is tried, because a failed run's calls may not have been traced with their messages.
        asked = normalised_messages(first_present_value(rest, *NAMES.conversation), "user")
    return SpanEventFields({"goal": last_words_by(asked, "user", given)}, {"summary": summary})


def _messages_in_graph_state(state: Any) -> list[Fields]:
    """Messages that are only a `repr` are left out."""
    messages = state.get("messages") if isinstance(state, dict) else None
    listed = messages if isinstance(messages, list) else []
    return [normalised_message(one) for one in listed if isinstance(one, dict)]


def _text_under_keys(value: Any, keys: Names) -> str | None:
    """An agent's arguments and its result may be objects, which have its words under a usual key."""
    while isinstance(value, dict):
        value = first_present_value(value, *keys)
    return value if isinstance(value, str) else None


def _read_model_fields(span: Span, rest: Fields) -> SpanEventFields:
    asked = _pop_messages(rest, NAMES.request, NAMES.request_prefixes, "user")
    answered = _pop_messages(rest, NAMES.response, NAMES.response_prefixes, "assistant")
    whole_request, whole_response = _pop_attribute(rest, NAMES.input), _pop_attribute(rest, NAMES.output)
    # The whole request is preferred if attributes were dropped, because a sender's limit cuts spread messages first.
    if whole_request and (span.attributes_dropped or not asked or _FAILED_RESULT in str(whole_request)):
        asked = normalised_messages(whole_request, "user")
    if whole_response and (span.attributes_dropped or not answered):
        answered = normalised_messages(whole_response, "assistant")
    reply, other_choices = split_reply_and_other_choices(answered)
    reasons = parsed_if_json(_pop_attribute(rest, NAMES.stop_reason)) or reply.get("finish_reason")
    model = _pop_attribute(rest, NAMES.model)
    request = {
        "model": model,
        "system": spoken_text(parsed_if_json(_pop_attribute(rest, NAMES.system)) or []) or None,
        "messages": asked or None,
        "tools": parsed_if_json(_pop_attribute(rest, NAMES.tools)),
    }
    response = {
        "model": model,
        "provider": _pop_attribute(rest, NAMES.provider),
        "role": "assistant",
        "content": reply.get("content"),
        "reasoning": reply.get("reasoning") or _pop_attribute(rest, NAMES.reasoning),
        "tool_calls": reply.get("tool_calls")
        or normalised_tool_calls(parsed_if_json(_pop_attribute(rest, NAMES.response_tool_calls)))
        or None,
        "other_parts": reply.get("other_parts"),
        "other_choices": other_choices or None,
        "stop_reason": reasons[0] if isinstance(reasons, list) and reasons else reasons or None,
    }
    return SpanEventFields(request, response | pop_usage(rest, response["provider"]))


def _read_other_fields(span: Span, rest: Fields) -> SpanEventFields:
    closing: Fields = {"name": span.name}
    if is_embedding(rest) and (used := pop_usage(rest, None)):
        model, provider = _pop_attribute(rest, NAMES.model), _pop_attribute(rest, NAMES.provider)
        closing |= {"embedding": True, "model": model, "provider": provider, **used}
    return SpanEventFields({}, closing)


def _read_tool_fields(span: Span, rest: Fields) -> SpanEventFields:
    arguments = _without_framework_wrapper(_pop_attribute(rest, NAMES.tool_input + NAMES.input))
    output = parsed_if_json(_pop_attribute(rest, NAMES.tool_output + NAMES.output))
    message = langchain.tool_message_in_output(output)
    name = _pop_attribute(rest, NAMES.tool_name) or span.name.removesuffix(".__call__")
    call_id = _pop_attribute(rest, NAMES.tool_call_id) or message.get("tool_call_id") or span.span_id
    call = {"tool_name": name, "tool_call_id": call_id}
    documents = pop_flattened_list(rest, (DOCUMENTS_PREFIX,))
    output = documents or (message["content"] if message else _without_framework_wrapper(output))
    error = (spoken_text(output) or "failed") if message.get("status") == "error" else None
    return SpanEventFields({**call, "input": arguments}, {**call, "output": output, "error": error})


def _without_framework_wrapper(value: Any) -> Any:
    """Removes what a decorator or a framework puts around a function's arguments or its result."""
    match value := parsed_if_json(value):
        case {"input_str": text, "metadata": _}:
            return value.get("inputs") or text
        case [{"text": text} as part] if len(part) == 1:
            return text
        case {"raw_output": output, "raw_input": _} | {"args": [], "kwargs": output}:
            return output
        case str() if value.startswith('"'):
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(value, type=str)
        case {"args": [only]} if value.keys() <= {"args", "kwargs"} and not value.get("kwargs"):
            return only
        case {"kwargs": named} if value.keys() <= {"args", "kwargs"} and not value.get("args"):
            return named
    return value


_READERS = {Role.AGENT: _read_agent_fields, Role.MODEL: _read_model_fields, Role.TOOL: _read_tool_fields}
