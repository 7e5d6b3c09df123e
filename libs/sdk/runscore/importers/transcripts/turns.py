"""Writes an agent's turns as events, in such a way that a longer transcript only adds to those of a shorter one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import PureWindowsPath
from typing import Any

from runscore.importers.formats import Fields, ImportedRun
from runscore_contracts.conversation.messages import without_none_values
from runscore_contracts.times import EPOCH, format_time

_TICK = timedelta(microseconds=1)
_LONGEST_ERROR = 2000


class Transcript:
    """Gathers what has been read of one file, until it is taken."""

    def __init__(self) -> None:
        self.events = defaultdict[str, list[Fields]](list)
        self.problems: list[str] = []
        self.undated_sessions: set[str] = set()
        self.is_being_written = False

    def take_runs(self) -> Iterator[ImportedRun]:
        events, self.events = self.events, defaultdict(list)
        for session_id, listed in events.items():
            yield ImportedRun(session_id, listed, is_undated=session_id in self.undated_sessions)
        if self.problems or self.is_being_written:
            yield ImportedRun("", problems=self.problems, is_being_written=self.is_being_written)
            self.problems = []


@dataclass
class Reply:
    """Holds a model's reply while its parts are read."""

    id: str
    asked_at: datetime
    at: datetime
    request: Fields
    model: str | None = None
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    usage: Fields = field(default_factory=dict)
    """These are the fields that `read_usage` gives."""
    details: Fields = field(default_factory=dict)
    """These are further fields of the `model_response`."""
    calls_a_tool: bool = False
    stopped_early: bool = False

    @property
    def goes_on(self) -> bool:
        """Returns whether the model is to be called again within the turn."""
        return self.calls_a_tool or self.stopped_early


def wrapped_in_tags(*tags: str) -> re.Pattern[str]:
    """Returns a pattern for one element with any of the tags, which is how programs mark the text that they inject."""
    return re.compile(rf"\s*<({'|'.join(tags)})(?:\s[^>]*)?>.*?</\1>\s*", re.DOTALL)


@lru_cache(maxsize=64)
def project_tags(folder: str | None, branch: str | None = None) -> Fields:
    # A Windows path may be divided by either slash, so this reads every system's.
    return without_none_values(
        {"project": PureWindowsPath(folder or "").name or None, "branch": branch or None}
    )


class TurnWriter:
    """Writes the events of one agent in one session. A turn lies between an `agent_start` and an `agent_end`.

    An event's identity is its bytes, so nothing is written until it is final. What follows a reply waits for that
    reply. Each event is dated after the one before, which keeps their order and makes no two of them equal.
    """

    def __init__(
        self, transcript: Transcript, session_id: str, agent_id: str, parent_id: str | None = None
    ) -> None:
        if not isinstance(session_id, str):
            raise TypeError
        self.start_fields: Fields = {}
        """The next `agent_start` gets these fields, such as `release` and `tags`."""
        self.are_ends_stated = False
        """Where the source does not say that a turn has ended, a reply that calls no tool ends it."""
        self.reply: Reply | None = None
        self.is_in_turn = False
        self._transcript = transcript
        self._session_id = session_id
        self._agent_id = agent_id
        self._parent_id = parent_id
        self.last_written_at = self._last_ended_at = EPOCH - _TICK
        self._last_injected_at = EPOCH
        self._has_replied = False
        self._injected: list[str] = []
        self._next_request: Fields = {}
        self._command: tuple[str, datetime] | None = None
        self._behind_reply: list[tuple[str, datetime, Fields]] = []
        self._tool_names: dict[str | None, str | None] = {}

    def ask(self, words: str, at: datetime, attachments: Sequence[Any] = ()) -> None:
        """Starts a turn with the user's words. A turn that the agent had left unfinished is aborted."""
        self.close_reply()
        if self._has_replied:
            self.end_turn("aborted")
        self.interject(words, at, attachments)

    def interject(self, words: str, at: datetime, attachments: Sequence[Any] = ()) -> None:
        """Adds the user's words to the turn, or starts one if the last has ended."""
        self.close_reply()
        self._command = None
        if self.is_in_turn:
            self._write("human_input", at, {"response": words})
        else:
            self._start_turn(words, at)
        if attachments:
            self.add_to_request(messages=[{"role": "user", "content": list(attachments)}])

    def note_command(self, words: str | None, at: datetime) -> None:
        """A command starts a turn only if the model answers it. None says that the program has answered it."""
        self._command = (words, at) if words else None

    def inject(self, text: str, at: datetime) -> None:
        """Keeps text that the program put into the conversation, as the next request's `system`."""
        if text.strip():
            self._injected.append(text.strip())
            self._last_injected_at = at

    def add_to_request(self, **fields: Any) -> None:
        self._next_request |= fields

    def start_reply(self, reply_id: str, at: datetime, asked_at: datetime | None = None) -> Reply:
        self.close_reply()
        self._ask_command()
        asked_at = asked_at or min(self._last_injected_at, at)
        if not self.is_in_turn:
            # Nobody asked, so the program woke the agent. The time since its last turn is not the model's.
            self._start_turn(None, asked_at if asked_at > self.last_written_at else at)
        request = self._next_request | {"system": "\n\n".join(self._injected) or None}
        self._injected, self._next_request, self._has_replied = [], {}, True
        self.reply = Reply(reply_id, asked_at, at, request)
        return self.reply

    def extend_reply_until(self, at: datetime) -> None:
        """A tool may start while its reply is still being written, and the reply must come before it."""
        if self.reply and not self._behind_reply:
            self.reply.at = at

    def call_tool(
        self, call_id: str | None, name: str | None, given: Any, at: datetime, *, is_hosted: bool = False
    ) -> None:
        """A hosted tool is run by the model's provider within the reply, which may still be the turn's last."""
        self._tool_names[call_id] = name
        if self.reply and not is_hosted:
            self.reply.calls_a_tool = True
        self._write_behind_reply("tool_use", at, {"tool_name": name, "tool_call_id": call_id, "input": given})

    def give_result(self, call_id: str | None, output: Any, at: datetime, error: str | None = None) -> None:
        """The result of a call that this agent did not make belongs to a history that was copied, and is left out."""
        if call_id in self._tool_names:
            call = {"tool_name": self._tool_names.pop(call_id), "tool_call_id": call_id}
            outcome = {"output": output, "error": error and error[:_LONGEST_ERROR]}
            self._write_behind_reply("tool_result", at, call | outcome)

    def close_reply(self, *, may_end_turn: bool = True) -> None:
        if not (reply := self.reply):
            return
        self.reply = None
        call = {"model": reply.model, "model_call_id": reply.id}
        said = {"content": "\n\n".join(reply.texts) or None, "reasoning": "\n\n".join(reply.thoughts) or None}
        self._write("model_request", reply.asked_at, call | reply.request)
        self._write("model_response", reply.at, call | said | reply.usage | reply.details)
        behind, self._behind_reply = self._behind_reply, []
        for event in behind:
            self._write(*event)
        if may_end_turn and reply.texts and not (reply.goes_on or self.are_ends_stated):
            self.end_turn("success")

    def interrupt(self, at: datetime) -> None:
        self._ask_command()
        self.close_reply(may_end_turn=False)
        if self.is_in_turn:
            self._write("human_interrupt", at, {})
            self.end_turn("aborted")

    def fail(self, error_type: str | None, message: str | None, at: datetime) -> None:
        self._ask_command()
        self.close_reply(may_end_turn=False)
        if self.is_in_turn:
            self._write("error", at, {"error_type": error_type, "message": message})
            self.end_turn("error")

    def end_turn(self, outcome: str, at: datetime = EPOCH) -> None:
        self.close_reply(may_end_turn=False)
        if self.is_in_turn:
            before = self.last_written_at
            self._write("agent_end", at, {"outcome": outcome, "parent_id": self._parent_id})
            # A longer transcript may show that the turn went on, and its later events must keep their times.
            self._last_ended_at, self.last_written_at = self.last_written_at, before
        self.is_in_turn = self._has_replied = False

    def finish(self, *, is_reply_whole: bool) -> None:
        """Says that the source has ended for now. A reply that is not whole is left for a later reading."""
        if is_reply_whole:
            self.close_reply()
        elif self.reply:
            self._transcript.is_being_written = True

    def _ask_command(self) -> None:
        if self._command:
            self.ask(*self._command)

    def _start_turn(self, goal: str | None, at: datetime) -> None:
        own = {"parent_id": self._parent_id} if self._parent_id else self.start_fields
        self._write("agent_start", max(at, self._last_ended_at + _TICK), {"goal": goal or None, **own})
        self.is_in_turn = True

    def _write_behind_reply(self, event_type: str, at: datetime, fields: Fields) -> None:
        if self.reply:
            self._behind_reply.append((event_type, at, fields))
        else:
            self._write(event_type, at, fields)

    def _write(self, event_type: str, at: datetime, fields: Fields) -> None:
        self.last_written_at = at = max(at, self.last_written_at + _TICK)
        place = {"timestamp": format_time(at), "session_id": self._session_id, "agent_id": self._agent_id}
        event = place | {"type": event_type} | without_none_values(fields)
        self._transcript.events[self._session_id].append(event)
