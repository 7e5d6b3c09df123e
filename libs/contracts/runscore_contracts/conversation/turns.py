"""Defines a conversation, its turns and its tool calls."""

from dataclasses import dataclass, field
from typing import Any

from runscore_contracts.conversation.attachments import Attachment

TITLE_PURPOSE = "title"
"""A model call with this `purpose` only names its conversation, and is no turn of it."""


@dataclass(eq=False)
class ToolCall:
    name: str
    input: Any
    agent_id: str
    event_id: int
    """This is the call's `tool_use` event, or else the event that shows the call."""
    id: str | None = None
    output: Any = None
    error: str | None = None
    """This says why the call failed."""
    result_event_id: int | None = None
    """This is None if the call got no result."""
    has_own_events: bool = False


@dataclass
class Turn:
    role: str
    """The role is `system`, `user`, `assistant`, or `tool` for a result that has no event of its own."""
    text: str
    agent_id: str
    event_id: int
    reasoning: str = ""
    attachments: list[Attachment] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)
    is_error: bool = False
    is_history: bool = False
    """A turn is history if it was said before this run, or outside it, and came within a model request."""


@dataclass
class Conversation:
    """Each thing that was said appears once, however often it was sent again."""

    question: str
    turns: list[Turn]
    tool_calls: list[ToolCall]
    """These are the calls that were made, by any agent."""
    answer: str
    answer_event_id: int | None
