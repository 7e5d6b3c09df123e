"""Writes simulated transcripts of coding agents, and reads them as the importer does."""

import json
import os
from datetime import timedelta

from runscore.evaluator import EvalRequest
from runscore.importers.recognising import find_format
from tests.support.api import START, lines
from tests.support.samples import SAMPLES

IMPORTS = SAMPLES / "imports"


def sample_file(name):
    return next(path for path in sorted((IMPORTS / name).iterdir()) if path.name != "expected.json")


def moment(at):
    return (START + timedelta(seconds=at)).isoformat()


def save(path, *records, is_old=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lines(*records))
    if is_old:
        os.utime(path, (START.timestamp(), START.timestamp()))
    return path


def read_runs(*paths):
    return [run for path in paths for run in find_format(path).read_runs(path)]


def read_events(*paths):
    runs = read_runs(*paths)
    assert not [problem for run in runs for problem in run.problems]
    return sorted((event for run in runs for event in run.events), key=lambda event: event["timestamp"])


def values(events, event_type, name):
    return [event.get(name) for event in events if event["type"] == event_type]


def conversation_in(events):
    rows = [
        {"id": number, "ts": event["timestamp"], "event_type": event["type"], "payload": event}
        for number, event in enumerate(json.loads(json.dumps(events)), 1)
    ]
    place = {name: events[0][name] for name in ("session_id", "agent_id")}
    return EvalRequest(
        **place, environment="dev", started_at=events[0]["timestamp"], events=rows
    ).conversation


def said_by(role, conversation):
    return [turn.text for turn in conversation.turns if turn.role == role and turn.text]


def claude_line(kind, at, session_id="a", **fields):
    place = {"isSidechain": False, "sessionId": session_id, "uuid": f"line-{at}", "timestamp": moment(at)}
    return place | {"type": kind, "cwd": "/srv/shop", "version": "2.1.0"} | fields


def claude_user(at, content, **fields):
    return claude_line("user", at, message={"role": "user", "content": content}, **fields)


def claude_reply(at, block, reply_id=None, output=50, stop_reason=None, **fields):
    """A `block` that is a text ends the turn, unless a `reply_id` says that the reply has more lines."""
    message = {
        "id": reply_id or f"reply-{at}",
        "model": "claude-sonnet-4-5",
        "content": [{"type": "text", "text": block} if isinstance(block, str) else block],
        "stop_reason": "end_turn" if isinstance(block, str) and not reply_id else stop_reason,
        "usage": {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": output},
    }
    return claude_line("assistant", at, message=message, **fields)


def claude_call(call_id, name="Read", **given):
    return {"type": "tool_use", "id": call_id, "name": name, "input": given}


def claude_result(at, call_id, output="ok", **fields):
    return claude_user(at, [{"type": "tool_result", "tool_use_id": call_id, "content": output}], **fields)
