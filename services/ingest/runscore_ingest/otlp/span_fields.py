"""Reads a span into the fields of its opening and closing events."""

import logging
import re
from typing import Any, NamedTuple

import msgspec

from runscore_contracts.conversation.messages import (
    Fields,
    find_messages,
    first_present_value,
    normalised_message,
    normalised_messages,
    normalised_tool_calls,
    parsed_if_json,
    split_reply_and_other_choices,
    text_as_messages,
    without_none_values,
)
from runscore_contracts.jsontext import nests_too_deeply
from runscore_contracts.limits import MAX_NESTING
from runscore_contracts.summaries import spoken_text, value_as_text
from runscore_ingest.otlp.attribute_meanings import Meaning, meaning_of_name, names_that_mean
from runscore_ingest.otlp.flattened_lists import pop_flattened_list
from runscore_ingest.otlp.span_failures import span_failure_fields, tool_failure_reason
from runscore_ingest.otlp.span_identity import is_withheld, without_json_quotes
from runscore_ingest.otlp.span_usage import (
    is_embedding,
    objects_with_usage,
    pop_usage,
    with_usage_in_objects,
)
from runscore_ingest.otlp.vocabularies import NAMES, gemini_cli, genai, langchain
from runscore_ingest.otlp.vocabularies.openinference import DOCUMENTS_PREFIX
from runscore_ingest.otlp.vocabularies.vocabulary import Names, Role
from runscore_ingest.otlp.wire import Span

log = logging.getLogger(__name__)

REQUEST_WORDS = ("messages", "system", "tools")
RESPONSE_WORDS = ("content", "reasoning", "tool_calls", "other_parts")
# A tool's result loses this mark when the messages are spread over attributes.
_FAILED_RESULT = re.compile(r'"is_error":\s*true')
# A coding agent puts such blocks before what its user has typed.
_INJECTED = re.compile(r"(?:<(session_context|environment_context|system-reminder)>.*?</\1>\s*)+", re.DOTALL)
_INDEX = re.compile(r"(?<=\.)\d+\.")
_KNOWN_INPUTS = (*NAMES.input, *NAMES.request, *NAMES.request_prefixes, *NAMES.conversation)
_KEYS = {
    "user": ("question", "task", "query", "prompt", "input", "input_args"),
    "assistant": ("answer", "output", "text"),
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

    @property
    def has_tokens(self) -> bool:
        return "input_tokens" in self.closing or "output_tokens" in self.closing

    def take_missing(self, other: "SpanEventFields", opening: Names, closing: Names) -> None:
        for mine, theirs, names in zip(self, other, (opening, closing), strict=True):
            mine.update({name: theirs[name] for name in names if name in theirs and name not in mine})


def has_known_input(span: Span) -> bool:
    """Returns False if the span's input, if any, was found only by the words in an attribute's name."""
    return any(name.startswith(_KNOWN_INPUTS) for name in span.attributes) or any(
        map(genai.has_message_content, span.events)
    )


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
        others = [event for event in events if not genai.has_message_content(event)]
        events = [event for event in others if not _move_words_to_attributes(event, rest)]
    opening, closing = _READERS.get(role, _read_other_fields)(span, rest)
    failure = span_failure_fields(span)
    # A tool's own words say more than a status that has no message.
    has_better_reason = closing.get("error") and failure.get("error") in ("failed", failure.get("error_type"))
    closing |= failure | ({"error": closing["error"]} if has_better_reason else {})
    if role is Role.AGENT:
        closing["outcome"] = "failed" if closing.get("error") else "success"
    closing |= {
        "duration_ms": round((span.end_ns - span.start_ns) / 1e6, 3),
        "attributes": rest,
        "span_events": events or None,
        "attributes_dropped": span.attributes_dropped or None,
    }
    return SpanEventFields(without_none_values(opening), without_none_values(closing))


def _move_words_to_attributes(event: Fields, rest: Fields) -> bool:
    """Returns whether the event only held words under a name such as `tool.output`, which `rest` now has."""
    if meaning_of_name(event["name"]) not in (Meaning.INPUT, Meaning.OUTPUT) or event["name"] in rest:
        return False
    fields = {name: value for name, value in event.items() if name != "name"}
    if fields:
        rest[event["name"]] = next(iter(fields.values())) if len(fields) == 1 else fields
    return bool(fields)


def _pop_attribute(rest: Fields, names: Names, meaning: Meaning | None = None) -> Any:
    """Returns the value of the first name that is present, and removes all the names from `rest`.

    If none is present, the first attribute whose name has the meaning is taken.
    """
    found = None
    for name in reversed(names):
        if name in rest:
            found = rest.pop(name)
    if found is None and meaning and (name := _first_name_with_words(rest, meaning)):
        return without_json_quotes(rest.pop(name))
    return found


def _first_name_with_words(rest: Fields, meaning: Meaning) -> str:
    for name in names_that_mean(meaning, rest):
        if isinstance(rest[name], str | list | dict) and rest[name] and not is_withheld(rest[name]):
            return name
    return ""


def _pop_messages(rest: Fields, whole: Names, prefixes: Names, speaker: str) -> list[Fields]:
    spread = [{"role": speaker, **message} for message in pop_flattened_list(rest, prefixes)]
    messages = normalised_messages(_pop_attribute(rest, whole), speaker)
    return messages or normalised_messages(spread or None, speaker)


def _pop_spread_messages(rest: Fields, meaning: Meaning, speaker: str) -> list[Fields]:
    prefixes = tuple(_INDEX.split(name)[0] for name in names_that_mean(meaning, rest)[:1])
    return _pop_messages(rest, (), prefixes, speaker)


def _read_agent_fields(_: Span, rest: Fields) -> SpanEventFields:
    def last_words_by(messages: list[Fields], speaker: str, whole: Any) -> str | None:
        said = [one["content"] for one in messages if one["role"] == speaker and one.get("content")]
        return said[-1] if said else _text_under_keys(whole, _KEYS[speaker])

    def whole_value(names: Names, meaning: Meaning) -> Any:
        if (value := first_present_value(rest, *names)) is None:
            name = _first_name_with_words(rest, meaning)
            # A job's `result` is as often a word for how it went.
            is_a_status = name.lower().endswith("result") and str(rest[name]).isalpha()
            value = None if is_a_status else rest.get(name)
        return _without_framework_wrapper(value)

    given, returned = whole_value(NAMES.input, Meaning.INPUT), whole_value(NAMES.output, Meaning.OUTPUT)
    asked = _pop_messages(rest, NAMES.request, NAMES.request_prefixes, "user")
    asked = asked or _messages_in_graph_state(given)
    # Only a state's last message is taken, because the state also holds the answers of earlier turns.
    answered = _pop_messages(rest, NAMES.response, NAMES.response_prefixes, "assistant")
    answered = answered or _messages_in_graph_state(returned)[-1:]
    # An object that holds no messages has been read as its text, but may have the words under a usual key.
    asked, answered = _unless_words_under_keys(asked, "user"), _unless_words_under_keys(answered, "assistant")
    result = returned.get("structured_response") if isinstance(returned, dict) else None
    stated = value_as_text(result or first_present_value(rest, *NAMES.result))
    summary = stated or last_words_by(answered, "assistant", returned)
    if asked and asked[-1]["role"] == "tool":
        # The span goes on with a run that an earlier one began.
        return SpanEventFields({}, {"summary": summary})
    if not asked and not summary:
        # The whole conversation is tried, because a failed run's calls may not have been traced with their messages.
        asked = normalised_messages(first_present_value(rest, *NAMES.conversation), "user")
    goal = last_words_by(_with_injected_text_apart(asked), "user", given)
    return SpanEventFields({"goal": goal}, {"summary": summary})


def _unless_words_under_keys(messages: list[Fields], speaker: str) -> list[Fields]:
    """Returns the messages, or a message of the words if they are all an object such as `{"question": "Why?"}`."""
    only = parsed_if_json(messages[0].get("content")) if len(messages) == 1 else None
    words = _text_under_keys(only, _KEYS[speaker]) if isinstance(only, dict) and len(only) == 1 else None
    return [{"role": speaker, "content": words}] if words else messages


def _with_injected_text_apart(messages: list[Fields]) -> list[Fields]:
    """Text that the program has put before the user's words becomes a system message."""
    apart = []
    for message in messages:
        text = message.get("content", "")
        if text[:1] == "<" and message["role"] == "user" and (injected := _INJECTED.match(text)):
            apart.append({"role": "system", "content": injected[0].strip()})
            apart.append({**message, "content": text[injected.end() :]})
        else:
            apart.append(message)
    return apart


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


def _pop_request(span: Span, rest: Fields) -> list[Fields]:
    asked = _pop_messages(rest, NAMES.request, NAMES.request_prefixes, "user")
    asked = asked or _pop_spread_messages(rest, Meaning.SPREAD_INPUT, "user")
    whole = _pop_attribute(rest, NAMES.input, None if asked else Meaning.INPUT)
    # The whole request is preferred if attributes were dropped, because a sender's limit cuts spread messages first.
    if whole and (span.attributes_dropped or not asked or _FAILED_RESULT.search(str(whole))):
        asked = normalised_messages(whole, "user")
    return _with_injected_text_apart(asked)


def _pop_response(span: Span, rest: Fields) -> tuple[list[Fields], Any]:
    """Returns the reply's messages, and the provider's whole response if they were read from that."""
    answered = _pop_messages(rest, NAMES.response, NAMES.response_prefixes, "assistant")
    answered = answered or _pop_spread_messages(rest, Meaning.SPREAD_OUTPUT, "assistant")
    whole = _pop_attribute(rest, NAMES.output, None if answered else Meaning.OUTPUT)
    if gemini_cli.is_model_call(rest):
        return [gemini_cli.chunks_as_one_reply(answered)], None
    if not (whole and (span.attributes_dropped or not answered)):
        return answered, None
    parsed = parsed_if_json(whole)
    # JSON that holds no messages is the model's own answer, whatever keys it has.
    found = find_messages(parsed, "assistant")
    return (found, parsed) if found else (text_as_messages(whole, "assistant"), None)


def _model_named_in(objects: list[Fields]) -> str | None:
    names = (first_present_value(one, "model", "modelVersion") for one in objects)
    return next((name for name in names if isinstance(name, str)), None)


def _read_model_fields(span: Span, rest: Fields) -> SpanEventFields:
    asked, (answered, whole_response) = _pop_request(span, rest), _pop_response(span, rest)
    reply, other_choices = split_reply_and_other_choices(answered)
    reasons = parsed_if_json(_pop_attribute(rest, NAMES.stop_reason)) or reply.get("finish_reason")
    with_usage = list(objects_with_usage(whole_response))
    model = _pop_attribute(rest, NAMES.model, Meaning.MODEL) or _model_named_in(with_usage)
    system = without_json_quotes(_pop_attribute(rest, NAMES.system, Meaning.SYSTEM))
    request = {
        "model": model,
        "system": spoken_text(parsed_if_json(system) or []) or None,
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
    used = with_usage_in_objects(pop_usage(rest, response["provider"]), with_usage)
    return SpanEventFields(request, response | used)


def _read_other_fields(span: Span, rest: Fields) -> SpanEventFields:
    closing: Fields = {"name": span.name}
    if is_embedding(rest) and (used := pop_usage(rest, None)):
        model, provider = (
            _pop_attribute(rest, NAMES.model, Meaning.MODEL),
            _pop_attribute(rest, NAMES.provider),
        )
        closing |= {"embedding": True, "model": model, "provider": provider, **used}
    return SpanEventFields({}, closing)


def _read_tool_fields(span: Span, rest: Fields) -> SpanEventFields:
    arguments = _without_framework_wrapper(
        _pop_attribute(rest, NAMES.tool_input + NAMES.input, Meaning.INPUT)
    )
    output = parsed_if_json(_pop_attribute(rest, NAMES.tool_output + NAMES.output, Meaning.OUTPUT))
    message = langchain.tool_message_in_output(output)
    name = _pop_attribute(rest, NAMES.tool_name, Meaning.TOOL_NAME) or span.name.removesuffix(".__call__")
    call_id = _pop_attribute(rest, NAMES.tool_call_id, Meaning.TOOL_CALL_ID) or message.get("tool_call_id")
    call = {"tool_name": name, "tool_call_id": call_id or span.span_id}
    documents = pop_flattened_list(rest, (DOCUMENTS_PREFIX,))
    output = documents or (message["content"] if message else _without_framework_wrapper(output))
    if isinstance(output, dict) and output.keys() == {"output"}:
        output = parsed_if_json(output["output"])
    error = tool_failure_reason(
        rest | {"is_error": True} if message.get("status") == "error" else rest, output
    )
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
            return without_json_quotes(value)
        case {"args": [only]} if value.keys() <= {"args", "kwargs"} and not value.get("kwargs"):
            return only
        case {"kwargs": named} if value.keys() <= {"args", "kwargs"} and not value.get("args"):
            return named
    return gemini_cli.without_scheduler_record(value)


_READERS = {Role.AGENT: _read_agent_fields, Role.MODEL: _read_model_fields, Role.TOOL: _read_tool_fields}
