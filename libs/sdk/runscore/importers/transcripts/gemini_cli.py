"""Reads Gemini CLI's saved chats. New versions append a message again when it changes; old ones save one object."""

import re
from collections.abc import Iterator
from datetime import datetime
from operator import itemgetter
from pathlib import Path
from typing import Any

from runscore.importers.formats import Fields, Format, ImportedRun
from runscore.importers.transcripts import json_files
from runscore.importers.transcripts.turns import Transcript, TurnWriter, wrapped_in_tags
from runscore_contracts.conversation.messages import normalised_message
from runscore_contracts.summaries import spoken_text
from runscore_contracts.times import parse_time
from runscore_contracts.usage import read_usage

_AGENT = "gemini-cli"
_START = re.compile(rb'"projectHash"\s*:')
_INJECTED = wrapped_in_tags(r"\w+_context", "state_snapshot")
_INJECTED_OPENINGS = (
    "This is the Gemini CLI. We are setting up the context",
    "I ran the following shell command:",
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
    "System: ",
)
_GO_ON = "Please continue."
_BEFORE_REFERENCED_FILES = "--- Content from referenced files ---"
_ENDED = ("success", "error", "cancelled")
_FAILED_COMMAND = re.compile(r"^Exit Code: -?[1-9]\d*$", re.MULTILINE)
# These are the API's own names, by which `read_usage` knows that thoughts are counted beside the output.
_COUNTS = {"thoughts": "thoughtsTokenCount", "tool": "toolUsePromptTokenCount"}


class _GeminiReader:
    """A rewound message was still said and paid for, so `$rewindTo` is passed over, as are `$set` and `$patch`."""

    def __init__(self, heading: Fields, path: Path, transcript: Transcript) -> None:
        folder = path.absolute().parent
        # A sub-agent's file lies in a folder that has its parent's id as its name.
        if heading.get("kind") == "subagent" and folder.parent.name == "chats":
            self._writer = TurnWriter(transcript, folder.name, f"{_AGENT}/sub-agent", _AGENT)
        else:
            self._writer = TurnWriter(transcript, heading["sessionId"], _AGENT)
        self._read_ids: set[str] = set()
        self._latest_reply: Fields | None = None

    def read_record(self, record: Fields) -> None:
        for message in [record] if "id" in record else record.get("messages", ()):
            self._read_message(message)

    def _read_message(self, message: Fields) -> None:
        at = parse_time(message["timestamp"])
        if self._latest_reply and self._latest_reply["id"] == message["id"]:
            self._latest_reply = message
        if message["id"] in self._read_ids:
            return
        self._read_ids.add(message["id"])
        if message["type"] == "user":
            self._read_prompt(message, at)
        elif message["type"] == "gemini" and any(map(message.get, ("model", "tokens", "toolCalls"))):
            self._write_latest_reply()
            self._latest_reply = message
        elif message["type"] == "error":
            self._write_latest_reply()
            self._writer.close_reply()
            self._writer.fail(None, spoken_text(message["content"]), at)
        elif message["type"] == "info" and spoken_text(message["content"]).startswith("Request cancelled"):
            self._write_latest_reply()
            self._writer.close_reply()
            self._writer.interrupt(at)

    def finish(self, *, has_settled: bool) -> None:
        message = self._latest_reply or {}
        is_whole = message.get("tokens") and all(
            call["status"] in _ENDED for call in message.get("toolCalls") or ()
        )
        self._write_latest_reply()
        self._writer.finish(is_reply_whole=has_settled or bool(is_whole))

    def _read_prompt(self, message: Fields, at: datetime) -> None:
        # The tools' results come again in the user's name.
        parts = [part for part in _as_parts(message["content"]) if "functionResponse" not in part]
        if not parts:
            return
        self._write_latest_reply()
        text, marker, referenced = "\n".join(part.get("text", "") for part in parts).partition(
            _BEFORE_REFERENCED_FILES
        )
        injected = [found[0] for found in _INJECTED.finditer(text)]
        words = _INJECTED.sub("", text).strip()
        if words == _GO_ON or words.startswith(_INJECTED_OPENINGS):
            injected, words = [*injected, words], ""
        if (typed := spoken_text(message.get("displayContent")).strip()) and typed != words:
            injected, words = [*injected, words], typed
        for one in (*injected, marker + referenced):
            self._writer.inject(one, at)
        if words.startswith(("/", "?")):
            self._writer.note_command(words, at)
        elif words:
            self._writer.ask(words, at, [part for part in parts if "text" not in part])

    def _write_latest_reply(self) -> None:
        message, self._latest_reply = self._latest_reply, None
        if not message:
            return
        at = parse_time(message["timestamp"])
        said = normalised_message({"role": "assistant", "parts": _as_parts(message.get("content"))})
        reply = self._writer.start_reply(message["id"], at)
        reply.model = message.get("model")
        reply.texts += filter(str.strip, [said.get("content", "")])
        for thought in message.get("thoughts") or ():
            reply.thoughts.append(": ".join(filter(None, map(thought.get, ("subject", "description")))))
        counts = {_COUNTS.get(name, name): count for name, count in (message.get("tokens") or {}).items()}
        reply.usage = read_usage(counts, is_cache_beside_input=False)
        calls = message.get("toolCalls") or ()
        for call in calls:
            self._writer.call_tool(call["id"], call["name"], call.get("args"), at)
        ended = [(parse_time(call.get("timestamp", at)), call) for call in calls if call["status"] in _ENDED]
        for ended_at, call in sorted(ended, key=itemgetter(0)):
            output, error = _output_and_error(call)
            self._writer.give_result(call["id"], output, ended_at, error)


def _as_parts(content: Any) -> list[Fields]:
    listed = content if isinstance(content, list) else [content] if content else []
    return [{"text": part} if isinstance(part, str) else part for part in listed]


def _output_and_error(call: Fields) -> tuple[Any, str | None]:
    parts = _as_parts(call.get("result"))
    response: Fields = next(
        (part["functionResponse"]["response"] for part in parts if "functionResponse" in part), {}
    )
    output = response.get("output", response.get("error", response or spoken_text(parts) or None))
    text = spoken_text(output)
    has_failed = call["status"] != "success" or "error" in response
    has_failed |= call["name"] == "run_shell_command" and bool(_FAILED_COMMAND.search(text))
    return output, (text or call["status"]) if has_failed else None


def _read_runs(path: Path) -> Iterator[ImportedRun]:
    transcript = Transcript()
    try:
        heading = next(json_files.well_formed_records(path))
        reader = _GeminiReader(heading, path, transcript)
        yield from json_files.read_each_record(path, reader.read_record, transcript)
        reader.finish(has_settled=json_files.has_settled(path))
    except StopIteration:
        # Old versions empty the file before they write it again.
        if json_files.has_settled(path):
            transcript.problems.append("it is not a whole JSON object")
        transcript.is_being_written = not transcript.problems
    except json_files.MALFORMED:
        transcript.problems.append("the chat or its last message lacks a field")
    yield from transcript.take_runs()


GEMINI_CLI = Format("Gemini CLI", lambda start: bool(_START.search(start)), _read_runs)
