"""Reads what is peculiar to Gemini CLI.

Each model call is a trace of its own. Its cached and thinking tokens are only in a log that names no trace. So the span
and the log are both held under an id that is made of what they share: the session and two token counts.
"""

import hashlib
from typing import Any

from runscore_contracts.conversation.messages import Fields


def is_model_call(attributes: Fields) -> bool:
    return attributes.get("gen_ai.operation.name") == "llm_call" and "gen_ai.prompt.name" in attributes


def repeats_a_span(log: Fields) -> bool:
    """Its logs of messages, half of which name no span, say what its spans say."""
    return log.get("gen_ai.provider.name") in ("gcp.gen_ai", "gcp.vertex_ai") and "installation.id" in log


def _meeting_id(*shared: object) -> str | None:
    if None in shared:
        return None
    return hashlib.blake2b(" ".join(map(str, shared)).encode(), digest_size=16).hexdigest()


def meeting_id_for_span(attributes: Fields) -> str | None:
    names = "gen_ai.conversation.id", "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"
    return _meeting_id(*map(attributes.get, names)) if is_model_call(attributes) else None


def meeting_id_for_log(event_name: str, attributes: Fields) -> str | None:
    names = "session.id", "input_token_count", "output_token_count"
    return _meeting_id(*map(attributes.get, names)) if event_name == "gemini_cli.api_response" else None


def chunks_as_one_reply(chunks: list[Fields]) -> Fields:
    """A call's output has a message for each chunk of the stream."""
    reply: Fields = {}
    for chunk in chunks:
        for name, value in chunk.items():
            is_continued = name in reply and name in ("content", "reasoning", "tool_calls", "other_parts")
            reply[name] = reply[name] + value if is_continued else value
    return reply


def without_scheduler_record(value: Any) -> Any:
    """A tool's span has the scheduler's whole record of the call, around the arguments or the response."""
    match value:
        case {"callId": _, "name": _, "args": arguments}:
            return arguments
        case {
            "request": _,
            "response": {"responseParts": [{"functionResponse": {"response": response}}, *_]},
        }:
            return response
    return value
