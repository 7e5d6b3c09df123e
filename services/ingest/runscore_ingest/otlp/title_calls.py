"""Recognises a model call that only names its conversation. It is paid for, but it is no turn."""

import re

from runscore_ingest.otlp.span_fields import SpanEventFields

_ASKS_FOR_A_TITLE = re.compile(
    r"\btitle generator\b"
    r"|\b(?:generate|write|create)\b[^.\n]{0,60}\btitle\b"
    r"[^.\n]{0,60}\b(?:this|the|a) (?:\w+ )?(?:conversation|chat|session|thread)\b",
    re.IGNORECASE,
)
_LONGEST_TITLE = 200
_OPENING_CHARACTERS = 300


def only_writes_a_title(call: SpanEventFields) -> bool:
    """The program must ask, in its system prompt. A user may ask for a title too, and that is a turn."""
    request, response = call
    reply = response.get("content")
    if "tools" in request or "tool_calls" in response or not reply or len(reply) > _LONGEST_TITLE:
        return False
    first = request.get("messages", [{}])[0]
    system = request.get("system") or (first.get("content", "") if first.get("role") == "system" else "")
    return bool(_ASKS_FOR_A_TITLE.search(system[:_OPENING_CHARACTERS]))
