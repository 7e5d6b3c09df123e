"""Reads Codex's rollout files, which list the items of OpenAI's Responses API among Codex's own events."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runscore.importers.formats import Fields, Format, ImportedRun, UnreadableFileError
from runscore.importers.transcripts import codex_threads, json_files
from runscore.importers.transcripts.turns import Reply, Transcript, TurnWriter, project_tags, wrapped_in_tags
from runscore_contracts.conversation.messages import normalised_message, parsed_if_json
from runscore_contracts.summaries import spoken_text
from runscore_contracts.times import parse_time
from runscore_contracts.usage import read_usage

_AGENT = "codex"
_START = re.compile(rb'"type"\s*:\s*"session_meta"|"record_type"\s*:\s*"state"')
_INJECTED = wrapped_in_tags(
    r"\w+_(?:context|instructions|notification)",
    "skill",
    "subagents",
    "turn_aborted",
    "user_action",
    "user_shell_command",
    "hook_prompt",
    "recommended_plugins",
)
_INJECTED_OPENINGS = ("# AGENTS.md instructions", "Warning: apply_patch was requested via")
_AROUND_AN_IMAGE = re.compile(r"</?image\b[^>]*>")
_AFTER_THE_EDITORS_CONTEXT = "## My request for Codex:"
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
_REFUSAL = re.compile(
    r"(?:apply_patch verification|exec_command|write_stdin) failed|failed to parse function arguments"
    r"|unsupported (?:custom tool )?call|(?:exec command|patch) rejected|failed in sandbox|execution error"
)


class _CodexReader:
    """Reads the lines that follow the thread's `session_meta`."""

    def __init__(self, meta: Fields, path: Path, transcript: Transcript) -> None:
        session_id = codex_threads.root_thread_id(meta, path)
        if session_id == meta["id"]:
            self._writer = TurnWriter(transcript, session_id, _AGENT)
        else:
            agent_id = f"{_AGENT}/{codex_threads.sub_agent_role(meta)}"
            self._writer = TurnWriter(transcript, session_id, agent_id, _AGENT)
        tags = project_tags(meta.get("cwd"), (meta.get("git") or {}).get("branch"))
        self._writer.start_fields = {"release": meta.get("cli_version"), "tags": tags or None}
        self._at = parse_time(meta["timestamp"])
        self._writer.inject(spoken_text(meta.get("base_instructions")), self._at)
        self._inherited = codex_threads.InheritedLines(meta, self._at)
        self._thread_id, self._provider = meta["id"], meta.get("model_provider")
        self._model: str | None = None
        self._replies = 0
        self._last_total: Any = None
        self._counted_responses: set[str] = set()
        self._failed_calls: set[str] = set()
        self._is_reply_over = False
        self._is_usage_before_items = False

    def read_record(self, record: Fields) -> None:
        # The first versions wrote bare items, with no times.
        self._at = parse_time(record.get("timestamp", self._at))
        kind, payload = (
            (record["type"], record["payload"]) if "payload" in record else ("response_item", record)
        )
        if self._inherited.includes(record, self._at):
            self._last_total = (payload.get("info") or {}).get("total_token_usage", self._last_total)
        elif kind == "response_item":
            self._read_item(payload)
        elif kind == "event_msg":
            self._read_event(payload)
        elif kind == "turn_context":
            self._model = payload.get("model") or self._model
        elif kind == "token_usage_record":
            response_id = payload.get("response_id") or str(self._at)
            if response_id not in self._counted_responses:
                self._counted_responses.add(response_id)
                self._count(payload["usage"], payload.get("model"))
        elif kind == "compacted":
            self._read_compaction(payload.get("message") or "")

    def finish(self, *, has_settled: bool) -> None:
        reply = self._writer.reply
        is_answer = reply and reply.texts and not (reply.goes_on or self._writer.are_ends_stated)
        lacks_usage = reply and not reply.usage and (self._last_total or self._model)
        # A tool may wait hours for approval, and some versions write the usage only once it has run.
        if not (has_settled and lacks_usage and reply and reply.goes_on):
            self._writer.finish(is_reply_whole=has_settled or bool(is_answer and not lacks_usage))

    def _read_event(self, event: Fields) -> None:
        writer, at = self._writer, self._at
        match event:
            case {"type": "task_started" | "turn_started"}:
                writer.close_reply()
                writer.end_turn("aborted")
                writer.are_ends_stated = True
            case {"type": "task_complete" | "turn_complete", "error": dict(error)}:
                writer.fail(None, error.get("message"), at)
            case {"type": "task_complete" | "turn_complete"}:
                writer.end_turn("success", at)
            case {"type": "turn_aborted"}:
                writer.interrupt(at)
            case {"type": "error"}:
                writer.fail(None, event.get("message"), at)
            case {"type": "token_count", "info": {"total_token_usage": total, "last_token_usage": last}}:
                # The event is written again whenever a rate limit changes, and newer versions have a record as well.
                if total != self._last_total and not self._counted_responses:
                    self._count(last, None)
                self._last_total = total
            case {"type": "item_completed", "item": {"status": "failed" | "declined", "id": call_id}} | (
                {"status": "failed" | "declined", "call_id": call_id}
                | {"success": False, "call_id": call_id}
                | {"result": {"Err": _} | {"Ok": {"isError": True}}, "call_id": call_id}
            ):
                self._failed_calls.add(call_id)

    def _count(self, counts: Fields, model: str | None) -> None:
        """Most versions write a reply's usage after its items, and some before them."""
        reply = self._writer.reply
        self._is_usage_before_items = not reply or bool(reply.usage)
        if not reply or reply.usage:
            reply = self._start_reply()
        reply.usage, reply.model = read_usage(counts, is_cache_beside_input=False), model or reply.model
        self._is_reply_over = not self._is_usage_before_items

    def _start_reply(self) -> Reply:
        self._replies += 1
        reply = self._writer.start_reply(f"{self._thread_id}:{self._replies}", self._at)
        reply.model, reply.details["provider"] = self._model, self._provider
        self._is_reply_over = False
        return reply

    def _read_item(self, item: Fields) -> None:
        kind = item.get("type", "")
        if kind == "message" and item["role"] != "assistant":
            self._read_prompt(item)
        elif kind.endswith("_output"):
            output = item.get("output", item.get("tools"))
            error = _failure_in_output(output, is_known_to_have_failed=item["call_id"] in self._failed_calls)
            self._writer.give_result(item["call_id"], output, self._at, error)
            # Where no usage marks the end of a reply, its tools' results do.
            self._is_reply_over |= self._last_total is None and not self._counted_responses
        elif kind in ("message", "reasoning") or kind.endswith("_call"):
            self._read_part_of_reply(normalised_message(item))
        elif kind == "agent_message":
            self._writer.inject(
                spoken_text(normalised_message({**item, "role": "user"}).get("content")), self._at
            )

    def _read_part_of_reply(self, message: Fields) -> None:
        writer = self._writer
        reply = writer.reply if writer.reply and not self._is_reply_over else self._start_reply()
        writer.extend_reply_until(self._at)
        reply.texts += filter(None, [message.get("content")])
        reply.thoughts += filter(None, [message.get("reasoning")])
        for call in message.get("tool_calls", ()):
            is_hosted = "output" in call
            writer.call_tool(
                call.get("id"), call.get("name"), call.get("arguments"), self._at, is_hosted=is_hosted
            )
            if is_hosted:
                writer.give_result(call.get("id"), call["output"], self._at)

    def _read_prompt(self, item: Fields) -> None:
        parts = item["content"]
        kinds = (item.get("internal_chat_message_metadata_passthrough") or {}).get("content_item_kinds") or ()
        words, files = [], [part for part in parts if "text" not in part]
        for part, kind in zip(
            parts, kinds if len(kinds) == len(parts) else ["unknown"] * len(parts), strict=True
        ):
            text = part.get("text", "")
            if kind == "unknown":
                is_injected = bool(_INJECTED.fullmatch(text)) or text.startswith(_INJECTED_OPENINGS)
            else:
                is_injected = not kind.startswith("user.")
            if item["role"] != "user" or is_injected:
                self._writer.inject(text, self._at)
            elif not _AROUND_AN_IMAGE.fullmatch(text):
                context, marker, request = text.partition(_AFTER_THE_EDITORS_CONTEXT)
                self._writer.inject(context if marker else "", self._at)
                words.append(request.strip() if marker else text)
        if any(words) or (files and item["role"] == "user"):
            say = self._writer.interject if self._writer.are_ends_stated else self._writer.ask
            say("\n".join(filter(None, words)), self._at, files)

    def _read_compaction(self, summary: str) -> None:
        """The model's summary of the history is no answer to the user."""
        reply = self._writer.reply
        if reply and reply.texts and not reply.goes_on and reply.texts[-1] in summary:
            reply.texts.clear()
        self._writer.close_reply()
        self._writer.inject(summary, self._at)


def _failure_in_output(output: Any, *, is_known_to_have_failed: bool) -> str | None:
    """Returns why a tool failed, without the heading that Codex puts above a command's output."""
    match parsed_if_json(output):
        case {"metadata": {"exit_code": int(code)}, "output": str(text)}:
            has_failed = code != 0
        case {"success": False, "content": str(text)}:
            has_failed = True
        case _:
            heading, marker, rest = spoken_text(output).partition("\nOutput:\n")
            text, exit_code = rest if marker else heading, marker and _EXIT_CODE.search(heading)
            has_failed = exit_code[1] != "0" if exit_code else bool(_REFUSAL.match(heading))
    return (text.strip() or "failed") if has_failed or is_known_to_have_failed else None


def _read_runs(path: Path) -> Iterator[ImportedRun]:
    transcript = Transcript()
    first: Fields = next(json_files.well_formed_records(path), {})
    if not first and not json_files.has_settled(path):
        return
    try:
        reader = _CodexReader(first.get("payload", first), path, transcript)
    except json_files.MALFORMED:
        raise UnreadableFileError("its first line does not give the session's id and time") from None
    yield from json_files.read_each_record(path, reader.read_record, transcript)
    reader.finish(has_settled=json_files.has_settled(path))
    yield from transcript.take_runs()


CODEX = Format("Codex", lambda start: bool(_START.search(start)), _read_runs)
