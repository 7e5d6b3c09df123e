"""What a conversation is made of."""

from dataclasses import dataclass, field
from typing import Any

from runscore_contracts.conversation.attachments import Attachment


@dataclass(eq=False)
class ToolCall:
    name: str
    input: Any
    agent_id: str
    event_id: int
    """Its `tool_use`, or else the event that shows it."""
    id: str | None = None
    output: Any = None
    error: str | None = None
    """Why it failed."""
    result_event_id: int | None = None
    """None if it got no result."""
    has_own_events: bool = False


@dataclass
class Turn:
    role: str
    """`system`, `user`, `assistant`, or `tool` for a result that no event of its own tells."""
    text: str
    agent_id: str
    event_id: int
    reasoning: str = ""
    attachments: list[Attachment] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)
    is_error: bool = False
    is_history: bool = False
    """It was said before this run, or outside it, and came within a model request."""


@dataclass
class Conversation:
    """Each thing that was said stands once, however often it was sent again."""

    question: str
    turns: list[Turn]
    tool_calls: list[ToolCall]
    """Those that were made, by any agent."""
    answer: str
    answer_event_id: int | None
