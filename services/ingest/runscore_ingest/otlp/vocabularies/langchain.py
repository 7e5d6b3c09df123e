"""Reads what LangChain puts within the attributes of whichever convention traces it."""

from functools import lru_cache
from typing import Any

from runscore_contracts.conversation.messages import Fields, parsed_if_json

UNNAMED = "LangGraph"

_GRAPHS = ("langgraph", "langchain_create_agent")


def is_langgraph_agent(span_name: str, attributes: Fields) -> bool:
    """An agent is the outermost graph, or a named agent within it. OpenInference marks both like their nodes."""
    metadata = attributes.get("metadata")
    if not (isinstance(metadata, str) and "ls_integration" in metadata):
        return False
    is_outermost, agent_name = _place_in_graph(metadata)
    return is_outermost or agent_name == span_name


@lru_cache(maxsize=64)
def _place_in_graph(metadata: str) -> tuple[bool, object]:
    """Returns whether the metadata is of the outermost graph, and the name of the agent that it is within."""
    fields = parsed_if_json(metadata)
    if not (isinstance(fields, dict) and fields.get("ls_integration") in _GRAPHS):
        return False, None
    return "langgraph_node" not in fields, fields.get("lc_agent_name")


def tool_message_in_output(output: Any) -> Fields:
    """A tool's output may be the whole message for the model, which has the call's id and says if it failed."""
    match output:
        case {"type": "tool", "data": {"content": _} as message}:
            return dict(message)
        case {"output": {"lc": 1, "kwargs": {"content": _} as message}}:
            return dict(message)
    return {}
