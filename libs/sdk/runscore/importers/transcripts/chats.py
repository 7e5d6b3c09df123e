"""Reads chats in OpenAI's shape: `messages`, with or without the completion that answered them."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from runscore.importers.formats import Fields, Format, ImportedRun
from runscore.importers.transcripts import json_files
from runscore.importers.transcripts.turns import Transcript, TurnWriter
from runscore_contracts.conversation.messages import first_present_value, normalised_message, tool_results_in
from runscore_contracts.summaries import spoken_text
from runscore_contracts.times import EPOCH, parse_time
from runscore_contracts.usage import read_usage

_AGENT = "chat"


@dataclass
class _Chat:
    """Remembers a chat that has an id, because a later line may go on with it."""

    writer: TurnWriter
    is_dated: bool
    length: int = 0
    digest: str = ""
    replies: int = 0


def _flattened(record: Fields) -> Fields:
    """A log may keep the request and its response apart, and a batch keeps each under `body`."""
    inner = (record.get(name) for name in ("request", "response", "body"))
    return {
        name: value for one in inner if isinstance(one, dict) for name, value in _flattened(one).items()
    } | record


def _is_start_of_chats(start: bytes) -> bool:
    match _flattened(json_files.first_object_in(start)):
        case {"messages": [{"role": _} | {"content": _}, *_]} | {"messages": [{}]}:
            return True
    return False


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def _digest_of_words(messages: list[Fields]) -> str:
    """A client sends a reply back with fewer fields than it came with."""
    return _digest([(message["role"], message.get("content") or "") for message in messages])


class _ChatReader:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._chats: dict[str, _Chat] = {}

    def read_record(self, record: Fields) -> None:
        fields = _flattened(record)
        metadata = fields.get("metadata") or {}
        listed = [*fields["messages"], *(fields.get("choices") or ())[:1]]
        messages = [_with_legacy_function_call(message) for message in listed]
        stated_at = first_present_value(fields, "timestamp", "created_at", "created")
        stated_id = first_present_value(metadata | fields, "session_id", "conversation_id", "thread_id")
        # An id such as a row's number is not the same chat in another file, so the words tell the two apart.
        session_id = f"chat-{_digest(record)}" if stated_id is None else str(stated_id)
        at = EPOCH if stated_at is None else parse_time(stated_at)

        agent_id = str(first_present_value(metadata | fields, "agent_id", "agent") or _AGENT)
        new = _Chat(TurnWriter(self._transcript, session_id, agent_id), is_dated=stated_at is not None)
        chat = new if stated_id is None else self._chats.setdefault(session_id, new)
        if not chat.is_dated:
            at = EPOCH
            self._transcript.undated_sessions.add(session_id)
        chat.writer.start_fields = {
            "user_id": first_present_value(metadata | fields, "user_id", "user"),
            "tags": {name: value for name, value in metadata.items() if isinstance(value, str | int | float)}
            or None,
        }
        is_continued = _digest_of_words(messages[: chat.length]) == chat.digest
        _write_messages(chat, messages[chat.length if is_continued else 0 :], fields, at)
        chat.length, chat.digest = len(messages), _digest_of_words(messages)


def _with_legacy_function_call(stated: Fields) -> Fields:
    """Reads a message or a choice. Before there were `tool_calls`, a reply had one `function_call`, with no id."""
    message = normalised_message(stated)
    if call := stated.get("message", stated).get("function_call"):
        message |= normalised_message({"role": "assistant", "tool_calls": [call]})
    return message | {"role": "tool"} if message["role"] == "function" else message


def _write_messages(chat: _Chat, messages: list[Fields], fields: Fields, at: datetime) -> None:
    """The line's usage is that of its last reply."""
    writer, waiting = chat.writer, list[str]()
    last_reply = next((message for message in reversed(messages) if message["role"] == "assistant"), None)
    if not chat.replies:
        writer.inject(spoken_text(fields.get("system")), at)
        writer.add_to_request(tools=first_present_value(fields, "tools", "functions"))
    for message in messages:
        role, text = message["role"], message.get("content") or ""
        for result in tool_results_in(message):
            error = (spoken_text(result["response"]) or "failed") if result["is_error"] else None
            unnamed = waiting.pop(0) if waiting and not result.get("id") else None
            writer.give_result(result.get("id") or unnamed, result["response"], at, error)
        if role in ("system", "developer"):
            writer.inject(text, at)
        elif role == "assistant":
            chat.replies += 1
            reply = writer.start_reply(str(chat.replies), at)
            reply.model = fields.get("model")
            reply.texts += filter(None, [text])
            reply.thoughts += filter(None, [message.get("reasoning")])
            reply.usage = read_usage(fields.get("usage") or {}) if message is last_reply else {}
            calls = message.get("tool_calls", ())
            waiting = [call.get("id") or f"{chat.replies}:{place}" for place, call in enumerate(calls)]
            for call_id, call in zip(waiting, calls, strict=True):
                writer.call_tool(call_id, call.get("name"), call.get("arguments"), at)
        elif role != "tool":
            writer.ask(text, at, message.get("other_parts", ()))
    writer.close_reply()


def _read_runs(path: Path) -> Iterator[ImportedRun]:
    transcript = Transcript()
    yield from json_files.read_each_record(path, _ChatReader(transcript).read_record, transcript)
    yield from transcript.take_runs()


CHATS = Format("chats", _is_start_of_chats, _read_runs)
