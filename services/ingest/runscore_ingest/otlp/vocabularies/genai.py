"""Reads the OpenTelemetry GenAI conventions, whose messages come in attributes, span events or logs."""

from runscore_contracts.conversation.messages import Fields, parsed_if_json
from runscore_ingest.otlp.vocabularies.vocabulary import Vocabulary, roles_by_value

NAMES = Vocabulary(
    kinds={
        "gen_ai.operation.name": roles_by_value(
            agent="invoke_agent invoke_workflow",
            model="chat text_completion generate_content",
            tool="execute_tool retrieval",
            other="embeddings create_agent",
        )
    },
    session=("gen_ai.conversation.id",),
    agent_name=("gen_ai.agent.name",),
    model=("gen_ai.response.model", "gen_ai.request.model"),
    provider=("gen_ai.provider.name", "gen_ai.system"),
    request=("gen_ai.input.messages", "gen_ai.prompt"),
    response=("gen_ai.output.messages", "gen_ai.completion"),
    system=("gen_ai.system_instructions",),
    tools=("gen_ai.tool.definitions",),
    response_id=("gen_ai.response.id",),
    stop_reason=("gen_ai.response.finish_reasons",),
    tool_name=("gen_ai.tool.name",),
    tool_call_id=("gen_ai.tool.call.id",),
    tool_input=("gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text"),
    tool_output=("gen_ai.tool.call.result", "gen_ai.retrieval.documents"),
)

SET_UP = "create_agent"
"""This operation is no part of a run."""

_SPEAKERS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE = "gen_ai.choice"
_WORDS = frozenset((*NAMES.request, *NAMES.response, *NAMES.system))
_MESSAGE_FIELDS = ("content", "tool_calls")


def has_message_content(event: Fields) -> bool:
    """With content capture off, the events still come, but empty."""
    if event["name"] in _SPEAKERS:
        return any(event.get(name) for name in _MESSAGE_FIELDS)
    if event["name"] == _CHOICE:
        message = event.get("message")
        return any(map(message.get, _MESSAGE_FIELDS)) if isinstance(message, dict) else bool(message)
    return not _WORDS.isdisjoint(event)


def span_events_as_attributes(events: list[Fields], *, of_a_tool: bool) -> Fields:
    found: Fields = {}
    asked, answered = [], []
    for event in events:
        if role := _SPEAKERS.get(event["name"]):
            said = {name: _content_parts_or_text(event[name]) for name in _MESSAGE_FIELDS if name in event}
            asked.append({"role": event.get("role", role), "tool_call_id": event.get("id"), **said})
        elif event["name"] == _CHOICE:
            message = event["message"]
            said = message if isinstance(message, dict) else {"content": _content_parts_or_text(message)}
            answered.append({**said, "finish_reason": event.get("finish_reason")})
        else:
            found |= {name: event[name] for name in _WORDS if name in event}
    for messages, name, tools_name in (
        (asked, NAMES.request[0], NAMES.tool_input[0]),
        (answered, NAMES.response[0], NAMES.tool_output[0]),
    ):
        if messages and of_a_tool:
            found[tools_name] = messages[0].get("content")
        elif messages:
            found[name] = messages
    return found


def _content_parts_or_text(content: object) -> object:
    """A span event's attribute cannot nest, so its parts come as JSON text. Any other text stays text."""
    parts = parsed_if_json(content)
    return parts if isinstance(parts, list) and parts and all(type(one) is dict for one in parts) else content
