"""Reads what LangChain puts within the attributes of whichever convention traces it."""

import json
from typing import Any

from runscore_contracts.conversation.messages import Fields
from runscore_ingest.otlp.wire import Span

UNNAMED = "LangGraph"

_GRAPH_MARKERS = ('"ls_integration": "langgraph"', '"ls_integration": "langchain_create_agent"')


def is_langgraph_agent(span: Span) -> bool:
    """An agent is the outermost graph, or a named agent within it. OpenInference marks both like their nodes."""
    metadata = span.attributes.get("metadata")
    if not (isinstance(metadata, str) and any(mark in metadata for mark in _GRAPH_MARKERS)):
        return False
    name = json.dumps(span.name, ensure_ascii=metadata.isascii())
    return '"langgraph_node"' not in metadata or f'"lc_agent_name": {name}' in metadata


def tool_message_in_output(output: Any) -> Fields:
    """A tool's output may be the whole message for the model, which has the call's id and says if it failed."""
    match output:
        case {"type": "tool", "data": {"content": _} as message}:
            return dict(message)
        case {"output": {"lc": 1, "kwargs": {"content": _} as message}}:
            return dict(message)
    return {}
