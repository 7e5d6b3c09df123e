"""Reads one opencode session, which is a list of messages that each have parts."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime

from runscore.importers.formats import Fields, ImportedRun
from runscore.importers.transcripts.json_files import MALFORMED
from runscore.importers.transcripts.turns import Transcript, TurnWriter, project_tags
from runscore_contracts.times import parse_time
from runscore_contracts.usage import COST, read_usage

_AGENT = "opencode"
# `opencode run` puts quotes around an argument that has a space.
_QUOTED_ARGUMENT = re.compile(r'"(?=.* )((?:\\"|[^"])*+)"\n?', re.DOTALL)
_MESSAGES_A_PART = 50


def read_session(
    session: Fields, messages: Iterable[Fields], root_id: str, *, has_settled: bool
) -> Iterator[ImportedRun]:
    """Each message has its `info` and its `parts`. A sub-agent's session becomes a part of the session `root_id`."""
    transcript, writer = Transcript(), None
    for number, (message, is_answered_later) in enumerate(_with_whether_a_reply_follows(messages), 1):
        try:
            info = message["info"]
            # A fork starts with copies of its parent's messages, which keep their times.
            if info["time"]["created"] < session["time"]["created"]:
                continue
            if not (is_answered_later or _is_whole(info, has_settled=has_settled)):
                transcript.is_being_written = not has_settled
                break
            writer = writer or _start_writer(transcript, session, root_id, info)
            (_read_prompt if info["role"] == "user" else _read_reply)(writer, info, message["parts"])
        except MALFORMED:
            where = f"message {number} of {session['id']}"
            transcript.problems.append(f"{where}: a field is missing, or is of the wrong type")
        if number % _MESSAGES_A_PART == 0:
            yield from transcript.take_runs()
    yield from transcript.take_runs()


def _with_whether_a_reply_follows(messages: Iterable[Fields]) -> Iterator[tuple[Fields, bool]]:
    waiting: list[Fields] = []
    for message in messages:
        if message.get("info", {}).get("role") == "assistant":
            yield from ((earlier, True) for earlier in waiting)
            waiting = []
        waiting.append(message)
    yield from ((last, False) for last in waiting)


def _is_whole(info: Fields, *, has_settled: bool) -> bool:
    """A question is stored before its parts are. A reply is counted once its tools end, which may wait for the user."""
    return has_settled if info["role"] == "user" else "completed" in info["time"]


def _start_writer(transcript: Transcript, session: Fields, root_id: str, first_message: Fields) -> TurnWriter:
    if root_id == session["id"]:
        writer = TurnWriter(transcript, root_id, _AGENT)
    else:
        writer = TurnWriter(
            transcript, root_id, f"{_AGENT}/{first_message.get('agent', 'sub-agent')}", _AGENT
        )
    writer.start_fields = {
        "release": session.get("version"),
        "tags": project_tags(session.get("directory")) or None,
    }
    writer.are_ends_stated = True
    return writer


def _read_prompt(writer: TurnWriter, info: Fields, parts: list[Fields]) -> None:
    at, words = parse_time(info["time"]["created"]), []
    for part in parts:
        if part["type"] == "subtask":
            words.append(part["prompt"])
        elif part["type"] == "text" and part.get("synthetic"):
            writer.inject(part["text"], at)
        elif part["type"] == "text" and not part.get("ignored"):
            quoted = _QUOTED_ARGUMENT.fullmatch(part["text"])
            words.append(quoted[1].replace('\\"', '"') if quoted else part["text"])
    files = [
        {"type": "file", "mime": part.get("mime"), "url": part["url"]}
        for part in parts
        if part["type"] == "file" and part["url"].startswith("data:")
    ]
    if words or files:
        # Words that were typed while the agent worked are older than its last step.
        (writer.interject if at < writer.last_written_at else writer.ask)("\n".join(words), at, files)


def _read_reply(writer: TurnWriter, info: Fields, parts: list[Fields]) -> None:
    """Older versions keep all the model calls of a turn in one message, whose own counts are only the last call's."""
    began = parse_time(info["time"]["created"])
    ended = parse_time(info["time"].get("completed", began))
    steps: list[list[Fields]] = [[]]
    for part in parts:
        if part["type"] == "step-start" and any(one["type"] == "step-finish" for one in steps[-1]):
            steps.append([])
        steps[-1].append(part)
    was_in_turn = writer.is_in_turn
    if parts and "finish" not in info and all(part["type"] == "tool" for part in parts):
        # The user ran a shell command, which is stored as a reply although no model was called.
        return
    # A request that was refused has no parts, and is no call.
    for number, step in enumerate(filter(None, steps), 1):
        _read_step(writer, info, step, f"{info['id']}:{number}", began, ended if step is steps[-1] else began)
    if error := info.get("error"):
        if error["name"] == "MessageAbortedError":
            writer.interrupt(ended)
        else:
            writer.fail(error["name"], error.get("data", {}).get("message"), ended)
    elif "completed" not in info["time"]:
        writer.end_turn("aborted")
    elif (info.get("summary") and was_in_turn) or _goes_on(info, steps[-1]):
        writer.close_reply()
    else:
        writer.end_turn("success", ended)


def _goes_on(info: Fields, last_step: list[Fields]) -> bool:
    return info.get("finish") == "tool-calls" or any(part["type"] == "tool" for part in last_step)


def _read_step(
    writer: TurnWriter, info: Fields, parts: list[Fields], call_id: str, began: datetime, ended: datetime
) -> None:
    calls = [part for part in parts if part["type"] == "tool"]
    starts = [call["state"]["time"]["start"] for call in calls if "time" in call["state"]]
    at = parse_time(min(starts)) if starts else ended
    reply = writer.start_reply(call_id, at, asked_at=began)
    counted = next((part for part in parts if part["type"] == "step-finish"), info)
    counts = {**counted.get("tokens", {}), COST: counted.get("cost") or None}
    reply.model, reply.usage = info.get("modelID"), read_usage(counts, is_cache_beside_input=True)
    reply.details = {"provider": info.get("providerID"), "stop_reason": counted.get("reason")}
    for part in parts:
        if part["type"] == "text" and info.get("summary"):
            # The model's summary of the history is no answer to the user.
            writer.inject(part["text"], at)
        elif part["type"] in ("text", "reasoning") and part["text"].strip():
            (reply.texts if part["type"] == "text" else reply.thoughts).append(part["text"])
    for call in calls:
        state = call["state"]
        writer.call_tool(
            call["callID"],
            call["tool"],
            state.get("input"),
            parse_time(state.get("time", {}).get("start", at)),
        )
    for call in sorted((one for one in calls if "end" in one["state"].get("time", ())), key=_end_time):
        state = call["state"]
        has_failed = state["status"] == "error" or str((state.get("metadata") or {}).get("exit") or 0) != "0"
        error = (state.get("error") or state.get("output", "").strip() or "failed") if has_failed else None
        writer.give_result(call["callID"], state.get("output"), _end_time(call), error)


def _end_time(call: Fields) -> datetime:
    return parse_time(call["state"]["time"]["end"])
