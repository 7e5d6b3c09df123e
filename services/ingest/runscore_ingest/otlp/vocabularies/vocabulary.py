"""Defines the facts that a span can state."""

from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any, Self

Names = tuple[str, ...]


class Role(StrEnum):
    AGENT = "agent"
    MODEL = "model"
    TOOL = "tool"
    OTHER = "other"


@dataclass(frozen=True)
class Vocabulary:
    """Each field lists the attributes that can state that fact."""

    kinds: dict[str, dict[str, Role]] = field(default_factory=dict)
    """This maps each attribute that says what a span is to the role that each of its values gives."""

    session: Names = ()
    user: Names = ()
    task_id: Names = ()
    release: Names = ()
    tags: Names = ()
    """Each of these attributes holds an object, or a list of words."""
    tag_prefixes: Names = ()
    agent_name: Names = ()
    marks_of_a_function: Names = ()
    """These attributes mark the span of a function that the user has named. As the root, it names the agent."""
    result: Names = ()
    """These attributes hold an agent's result."""
    conversation: Names = ()
    """These attributes hold all of an agent's messages."""

    model: Names = ()
    provider: Names = ()
    request: Names = ()
    """These attributes hold messages, in any shape that `messages.py` reads."""
    response: Names = ()
    request_prefixes: Names = ()
    """These prefixes start messages that are spread over attributes, as in `<prefix>0.role`."""
    response_prefixes: Names = ()
    response_tool_calls: Names = ()
    reasoning: Names = ()
    system: Names = ()
    tools: Names = ()
    response_id: Names = ()
    stop_reason: Names = ()

    tool_name: Names = ()
    tool_call_id: Names = ()
    tool_input: Names = ()
    tool_output: Names = ()

    input: Names = ()
    """Any kind of span may have these attributes. They are used where nothing more exact is there."""
    output: Names = ()

    @classmethod
    def merged(cls, *each: Self) -> Self:
        joined: dict[str, Any] = {
            name: tuple(attribute for one in each for attribute in getattr(one, name))
            for name in (one.name for one in fields(cls))
        }
        joined["kinds"] = {attribute: roles for one in each for attribute, roles in one.kinds.items()}
        return cls(**joined)


def roles_by_value(*, agent: str = "", model: str = "", tool: str = "", other: str = "") -> dict[str, Role]:
    """Each argument lists values, separated by spaces."""
    listed = {Role.AGENT: agent, Role.MODEL: model, Role.TOOL: tool, Role.OTHER: other}
    return {value: role for role, values in listed.items() for value in values.split()}
