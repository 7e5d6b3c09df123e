"""Follows a run step by step, and keeps what each one adds to the conversation."""

import re
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from runscore_contracts.conversation.history import MODELS_ROLES, new_messages
from runscore_contracts.conversation.messages import (
    Fields,
    normalised_message,
    parsed_if_json,
    tool_results_in,
)
from runscore_contracts.conversation.steps import EventMark, Step
from runscore_contracts.conversation.turn_reading import (
    as_id_text,
    failure_reason,
    has_content,
    turn_from_message,
    turn_spoken_by,
)
from runscore_contracts.conversation.turns import TITLE_PURPOSE, ToolCall, Turn
from runscore_contracts.summaries import value_as_text

Payloads = Mapping[int, dict[str, Any]]

_SPEECH = {
    "agent_start": ("user", "goal"),
    "human_input": ("user", "response"),
    "human_wait": ("assistant", "prompt"),
}
REPLY_FIELDS = ("content", "reasoning", "reasoning_content", "tool_calls", "other_parts")


@dataclass
class _AgentMemory:
    """Holds what an agent's next model request will repeat."""

    messages: list[Any] = field(default_factory=list)
    last_request: EventMark | None = None
    answers: deque[EventMark] = field(default_factory=lambda: deque(maxlen=16))
    has_replied: bool = False
    replies: deque[str] = field(default_factory=lambda: deque(maxlen=16))
    system_prompts: set[str] = field(default_factory=set)
    users_words: str | None = None
    asked_for: list[ToolCall] = field(default_factory=list)
    results: int = 0

    def was_answered_before(self, request: EventMark) -> bool:
        """Steps are read whole, so the answer to a request that overlaps this one may have been read already."""
        last = self.last_request or request
        return any((last.ts, last.id) < (one.ts, one.id) < (request.ts, request.id) for one in self.answers)


def _is_model_message(message: object) -> bool:
    return isinstance(message, dict) and message.get("role") in MODELS_ROLES


class ConversationReader:
    def __init__(self, *, reads_title_calls: bool = False) -> None:
        self._reads_title_calls = reads_title_calls
        self.turns: list[Turn] = []
        self.tool_calls: list[ToolCall] = []
        self._agents: defaultdict[str, _AgentMemory] = defaultdict(_AgentMemory)
        self._said: set[tuple[str, str]] = set()
        self._calls: dict[str | None, ToolCall] = {}

    def read_step(self, step: Step, payloads: Payloads) -> None:
        agent = self._agents[step.first.agent_id]
        if step.kind == "tool_use":
            self._read_tool_call(step, payloads, agent)
            return
        for mark in step.marks:
            payload = payloads[mark.id]
            if payload.get("purpose") == TITLE_PURPOSE and not self._reads_title_calls:
                continue
            if mark.event_type == "model_request":
                self._read_request(mark, payload, agent)
            elif mark.event_type == "model_response":
                self._read_response(mark, payload, agent)
            elif mark.event_type in _SPEECH:
                role, name = _SPEECH[mark.event_type]
                turn = turn_spoken_by(role, payload.get(name), mark)
                if has_content(turn):
                    self.turns.append(turn)
                    agent.users_words = turn.text.strip() if role == "user" else agent.users_words

    def _read_tool_call(self, step: Step, payloads: Payloads, agent: _AgentMemory) -> None:
        first, result = step.first, step.result
        name, given = step.name or "", payloads[first.id].get("input")
        named = self._calls.get(first.call_id) if first.call_id else None
        asked = [call for call in (*agent.asked_for, named) if call and call.id == first.call_id and call.id]
        asked = asked or [call for call in agent.asked_for if call.name == _tool_name_as_model_asked(name)]
        is_asked_for = asked and not asked[0].has_own_events and asked[0].result_event_id is None
        call = asked[0] if is_asked_for else ToolCall(name, None, first.agent_id, first.id, first.call_id)
        if call in agent.asked_for:
            agent.asked_for.remove(call)
        call.name, call.input = name or call.name, call.input if given is None else given
        call.event_id, call.has_own_events = first.id, True
        if result:
            call.result_event_id, call.output = result.id, payloads[result.id].get("output")
            agent.results += 1
            self._said.add(("tool", value_as_text(parsed_if_json(call.output))))
        if failed := [mark for mark in step.marks if mark.is_error]:
            call.error = failure_reason(payloads[failed[-1].id])
        self._calls[first.call_id] = call
        self.tool_calls.append(call)

    def _read_response(self, mark: EventMark, payload: dict[str, Any], agent: _AgentMemory) -> None:
        content = payload.get("content")
        is_whole_message = isinstance(content, dict) and "role" in content
        parts = {name: payload[name] for name in REPLY_FIELDS if name in payload}
        reply = content if is_whole_message else parts
        turn = turn_spoken_by("assistant", {"role": "assistant", **(reply or {})}, mark)
        if not mark.is_error:
            agent.answers.append(mark)
        if has_content(turn):
            agent.has_replied = True
            agent.asked_for = [call for call in turn.tool_calls if call.result_event_id is None]
            self.tool_calls += [call for call in turn.tool_calls if call.result_event_id is not None]
            self._calls |= {call.id: call for call in turn.tool_calls}
            self._said.add(("assistant", turn.text.strip()))
            agent.replies.append(turn.text.strip())
            self.turns.append(turn)

    def _read_request(self, mark: EventMark, payload: dict[str, Any], agent: _AgentMemory) -> None:
        sent = payload.get("messages")
        sent = sent if isinstance(sent, list) else [] if sent is None else [sent]
        if type(carried := payload.get("omitted_messages")) is int:
            new = sent
        else:
            new = new_messages(
                agent.messages,
                sent,
                _is_model_message,
                # Some stacks trace only the user's words, and so the same again after each tool's result.
                was_answered=agent.was_answered_before(mark)
                and not (agent.results and sent == agent.messages),
                key=repr,
            )
            carried = len(sent) - len(new)
        messages = [(message, turn_from_message(message, mark)) for message in map(normalised_message, new)]
        replies = [index for index, (_, turn) in enumerate(messages) if turn.role == "assistant"]
        # Frameworks reword the model's last reply when they send it back.
        echoes = _leading_consecutive_indexes(replies) if carried and agent.has_replied else []

        self._add_system_prompt(turn_spoken_by("system", payload.get("system"), mark), agent)
        for index, (message, turn) in enumerate(messages):
            turn.is_history = bool(replies) and index <= replies[-1]
            results = self._new_tool_result_turns(message, turn, mark, agent)
            self.turns += results
            if turn.role == "system":
                self._add_system_prompt(turn, agent)
            elif turn.role != "tool" and index not in echoes and self._trim_to_what_is_new(turn, agent):
                self.turns.append(turn)
        self._said.update((turn.role, turn.text.strip()) for _, turn in messages)
        if sent or carried:
            agent.users_words, agent.results, agent.has_replied = None, 0, False
        agent.messages, agent.last_request = sent, mark

    def _add_system_prompt(self, turn: Turn, agent: _AgentMemory) -> None:
        if has_content(turn) and turn.text not in agent.system_prompts:
            agent.system_prompts.add(turn.text)
            turn.is_history = False
            self.turns.append(turn)

    def _trim_to_what_is_new(self, turn: Turn, agent: _AgentMemory) -> bool:
        """Returns whether anything is left of the turn."""
        text = turn.text.strip()
        if turn.is_history:
            known = [call for call in turn.tool_calls if call.id and call.id in self._calls]
            is_added_to = turn.role == "assistant" and text.startswith(tuple(filter(None, agent.replies)))
            if is_added_to or ((turn.role, text) in self._said if text else known):
                return False
            turn.tool_calls = [call for call in turn.tool_calls if call not in known]
        if turn.role == "user" and text == agent.users_words and not turn.is_history:
            self._said.add(("user", text))
            turn.text, agent.users_words = "", None
        return has_content(turn)

    def _new_tool_result_turns(
        self, message: Fields, turn: Turn, mark: EventMark, agent: _AgentMemory
    ) -> list[Turn]:
        """Returns a turn for each of the message's tool results that no event has reported."""
        untold = []
        for result in tool_results_in({**message, "role": turn.role}):
            output, call_id = result["response"], as_id_text(result.get("id"))
            call = self._calls.get(call_id) if call_id else None
            if not (call or turn.is_history or agent.results) and agent.asked_for:
                call = agent.asked_for[0]
            said = ("tool", value_as_text(output))
            if call and call.result_event_id is None:
                self._record_result(call, output, mark, agent, failed=result["is_error"])
            elif call or said in self._said or (agent.results and not turn.is_history):
                agent.results = max(agent.results - (not turn.is_history), 0)
                continue
            self._said.add(said)
            untold.append(turn_spoken_by("tool", output, mark) if "tool_results" in message else turn)
            untold[-1].is_history, untold[-1].is_error = turn.is_history, result["is_error"]
        return list(filter(has_content, untold))

    def _record_result(
        self, call: ToolCall, output: object, mark: EventMark, agent: _AgentMemory, *, failed: bool
    ) -> None:
        call.output, call.result_event_id = output, mark.id
        call.error = (value_as_text(output) or "failed") if failed else call.error
        if call in agent.asked_for:
            agent.asked_for.remove(call)
        if not call.has_own_events:
            self.tool_calls.append(call)


def _tool_name_as_model_asked(name: str) -> str:
    """The OpenAI Agents SDK gives a hand-off's span another name than its tool."""
    target = name.removeprefix("handoff to ")
    return name if target == name else "transfer_to_" + re.sub(r"\W", "_", target).lower()


def _leading_consecutive_indexes(indexes: list[int]) -> list[int]:
    return [index for place, index in enumerate(indexes) if index == indexes[0] + place]
