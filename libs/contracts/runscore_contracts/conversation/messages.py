"""Reads the messages of any provider or framework into one shape.

A message has a `role`, and any of `content` (text), `reasoning`, `tool_calls` (`id`, `name`, `arguments`),
`tool_results` (`id`, `response`), `tool_call_id`, `finish_reason` and `other_parts`, such as images, as they came.
"""

from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from runscore_contracts.summaries import spoken_text

Fields = dict[str, Any]

_ROLES = {"model": "assistant", "ai": "assistant", "human": "user"}
_TEXT = ("text", "input_text", "output_text")
_REASONING = ("reasoning", "thinking")
_CALL = ("tool_call", "tool_use", "tool-call", "function_call", "function")
_RESULT = ("tool_call_response", "tool_result", "tool-result", "function_call_output")
# Bedrock, Gemini, Haystack and Genkit name a part by its only key.
_KIND_BY_KEY = {
    **dict.fromkeys(("toolUse", "toolRequest", "tool_call", "function_call", "functionCall"), "tool_call"),
    **dict.fromkeys(
        ("toolResult", "toolResponse", "tool_call_result", "function_response", "functionResponse"),
        "tool_result",
    ),
    "reasoningContent": "reasoning",
}
_ID = ("tool_call_id", "call_id", "toolCallId", "toolUseId", "tool_use_id", "ref", "id")
_BESIDE_THE_TEXT = frozenset(
    ("tool_calls", "contents", "reasoning", "reasoning_content", "tool_results", "other_parts")
)
# A provider's whole request or response keeps its messages under one of these keys.
_LISTS = (
    "messages",
    "contents",
    "choices",
    "candidates",
    "generations",
    "replies",
    "output",
    "input",
    "prompt",
)


def parsed_if_json(value: Any) -> Any:
    """Span attributes cannot always nest, so objects and lists come as JSON text. Any other value is unchanged."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, TypeError):
            return from_json(value, allow_inf_nan=False)
    return value


def first_present_value(fields: Fields, *names: str) -> Any:
    for name in names:
        if (value := fields.get(name)) is not None:
            return value
    return None


def without_none_values(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}


def normalised_messages(value: Any, speaker: str) -> list[Fields]:
    """A message that names no role gets `speaker`. JSON that holds no message, such as a model's answer, stays text."""
    return find_messages(parsed_if_json(value), speaker) or text_as_messages(value, speaker)


def text_as_messages(value: Any, speaker: str) -> list[Fields]:
    return [] if value in (None, "", "{}", "[]") else [{"role": speaker, "content": spoken_text(value)}]


def normalised_message(item: Any) -> Fields:
    """Reads one of a request's messages. A message that names no role is the user's."""
    return _as_message_or_none(item, "user") or {"role": "user", **_message_fields_from_parts({}, item)}


def find_messages(value: Any, speaker: str) -> list[Fields]:
    match value:
        case [list(batch)]:
            return find_messages(batch, speaker)
        case list():
            read = [_as_message_or_none(item, speaker) for item in value]
            return [message for message in read if message] if all(read) else []
        case {"role": _} | {"content": {"parts": _}} | {"type": "message"} | {"message": {"role": _}}:
            return find_messages([value], speaker)
        case {"text": str(text), "toolCalls": list(calls)}:
            return find_messages([{"role": speaker, "content": text, "tool_calls": calls}], speaker)
        case dict() if _is_provider_envelope(value):
            listed = first_present_value(value, *_LISTS)
            as_list = [{"role": speaker, "content": listed}]
            messages = as_list if type(listed) is str else find_messages(listed, speaker)
            config = value.get("config")
            system = config.get("system_instruction") if isinstance(config, dict) else value.get("system")
            system = system or ("input" in value and value.get("instructions"))
            if system and messages:
                return [{"role": "system", "content": spoken_text(system)}, *messages]
            return messages
    return []


def _is_provider_envelope(value: Fields) -> bool:
    listed = first_present_value(value, *_LISTS)
    return isinstance(listed, list) or (isinstance(listed, str) and ("prompt" in value or "model" in value))


def _as_message_or_none(item: Any, speaker: str) -> Fields | None:
    match item:
        case {"message": dict(inner)} | {"content": {"parts": _} as inner}:
            reason = without_none_values({"finish_reason": item.get("finish_reason")})
            return _as_message_or_none({"role": speaker, **inner, **reason}, speaker)
        case {"type": "human" | "ai" | "system" | "tool", "data": {"content": _} as inner} | {
            "lc": 1,
            "kwargs": dict(inner),
        }:
            # LangChain saves a message in these three ways.
            return _as_message_or_none({"type": item.get("type"), **inner}, speaker)
        case {"type": "human" | "ai" | "system" | "tool" as role, "content": _} if "role" not in item:
            item = {**item, "role": role}
        case {"type": str(kind)} if kind in ("reasoning", "function_call_output") or kind.endswith("_call"):
            # The Responses API lists these beside its messages.
            item = {"role": "assistant", "parts": [item]}
        case {"role": _} | {"parts": _} | {"tool_calls": _} | {"finish_reason": _} | {"type": "message"}:
            pass
        case _:
            return None
    role = item.get("role") or speaker
    kept = {name: item.get(name) for name in ("name", "tool_call_id", "finish_reason")}
    kept["is_error"] = item.get("is_error") or item.get("status") == "error" or None
    role = _ROLES.get(role, role) if isinstance(role, str) else speaker
    message = {"role": role, **without_none_values(kept)}
    if type(said := item.get("content")) is not str:
        said = first_present_value(item, "parts", "contents", "content")
    if type(said) is str and _BESIDE_THE_TEXT.isdisjoint(item):
        return message | {"content": said}
    return message | _message_fields_from_parts(item, said)


def _message_fields_from_parts(item: Fields, said: Any) -> Fields:
    parts = list(said) if isinstance(said, list) else [] if said in (None, "") else [said]
    if type(said) is str and isinstance(item.get("contents"), list):
        # OpenInference may give the text both ways.
        parts += [part for part in item["contents"] if _part_kind_and_body(part)[0] not in _TEXT]
    texts, thoughts, calls = [], [first_present_value(item, "reasoning_content", "reasoning")], []
    # A message that has been read once reads the same again.
    results, others = _dicts_in_list(item.get("tool_results")), _dicts_in_list(item.get("other_parts"))
    for kind, part in map(_part_kind_and_body, parts):
        if kind in _TEXT:
            texts.append(part)
        elif kind in _REASONING:
            thought = first_present_value(part, "thinking", "content", "text", "summary", "reasoningText")
            thoughts.append(thought)
        elif kind == "message":
            texts.append(part.get("content"))
        elif kind in _CALL:
            calls.append(part)
        elif isinstance(kind, str) and kind.endswith("_call"):
            calls.append(_hosted_tool_call_fields(kind, part))
        elif kind in _RESULT:
            response = first_present_value(part, "response", "result", "output", "content")
            call = part["origin"] if isinstance(part.get("origin"), dict) else part
            result = {"id": first_present_value(call, *_ID), "name": part.get("name"), "response": response}
            results.append(
                without_none_values(
                    {**result, "is_error": part.get("is_error") or part.get("error") is True or None}
                )
            )
        else:
            others.append(part)
    listed = parsed_if_json(item.get("tool_calls"))
    sorted_parts = {
        "content": spoken_text(texts),
        "reasoning": spoken_text(list(filter(None, thoughts))),
        "tool_calls": normalised_tool_calls(listed) or normalised_tool_calls(calls),
        "tool_results": results,
        "other_parts": others,
        "role": "tool" if results and len(results) == len(parts) else None,
    }
    return {name: value for name, value in sorted_parts.items() if value}


def _hosted_tool_call_fields(kind: str, part: Fields) -> Fields:
    """A tool that the provider runs itself, such as its web search, has its call and its result in one part."""
    output = first_present_value(part, "output", "outputs", "results", "status")
    return {
        "id": first_present_value(part, *_ID),
        "name": part.get("name") or kind.removesuffix("_call"),
        "arguments": first_present_value(part, "arguments", "action", "queries", "code", "input"),
        "output": None if "call_id" in part else output,
    }


def _dicts_in_list(listed: Any) -> list[Fields]:
    return [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []


def _part_kind_and_body(part: Any) -> tuple[Any, Any]:
    if not isinstance(part, dict):
        return "text", part
    if "type" in part:
        return part["type"], part
    for key, kind in _KIND_BY_KEY.items():
        if isinstance(part.get(key), dict):
            return kind, part[key]
    return ("reasoning" if part.get("thought") else "text" if "text" in part else None), part


def tool_results_in(message: Fields) -> list[Fields]:
    """Each result has an `id`, a `response` and `is_error`."""
    results = message.get("tool_results", [])
    if message["role"] == "tool" and not results:
        whole = {"id": message.get("tool_call_id"), "response": message.get("content")}
        results = [{**whole, "is_error": message.get("is_error")}]
    read = [{**result, "response": parsed_if_json(result.get("response"))} for result in results]
    for result in read:
        result["is_error"] = bool(result.get("is_error")) or _is_pydantic_error(result["response"])
    return read


def _is_pydantic_error(response: Any) -> bool:
    """Recognises pydantic's list of what is wrong with a call's arguments."""
    match response:
        case [{"loc": _, "msg": _, "type": _}, *_]:
            return True
    return False


def normalised_tool_calls(listed: Any) -> list[Fields]:
    calls = []
    for call in _dicts_in_list(listed):
        function = call["function"] if isinstance(call.get("function"), dict) else call
        arguments = parsed_if_json(first_present_value(function, "arguments", "input", "args"))
        name = first_present_value(function, "name", "toolName", "tool_name")
        fields = {"id": first_present_value(call, *_ID), "name": name, "arguments": arguments}
        calls.append(without_none_values({**fields, "output": call.get("output")}))
    return calls


def split_reply_and_other_choices(messages: list[Fields]) -> tuple[Fields, list[Fields]]:
    """Some APIs give one reply's reasoning, text and calls as a message each, so such messages are merged."""
    are_choices = any(sum(name in one for one in messages) > 1 for name in ("content", "finish_reason"))
    if are_choices:
        return messages[0], messages[1:]
    reply: Fields = {}
    for message in messages:
        for name, value in message.items():
            reply[name] = reply.get(name, []) + value if name in ("tool_calls", "other_parts") else value
    return reply, []
