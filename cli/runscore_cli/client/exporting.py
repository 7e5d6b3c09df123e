"""`runscore export`."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from runscore_cli.client.api import Api, connect, session_path
from runscore_cli.display import report
from runscore_cli.failure import CommandError, Exit
from runscore_contracts.evaluator import EvalRequest
from runscore_contracts.jsontext import load_payload

_NEEDED = "session_id", "agent_id", "task_id", "tags"


def export(
    session_id: str | None, filters: dict[str, Any], output: Path | None, *, folded: bool, tasks: bool
) -> None:
    api = connect()
    if session_id is not None and not tasks:
        return _write([_transcript(api, session_id, folded=folded)], output)
    # Listed first, so that a bad filter leaves an earlier file as it was.
    if session_id is not None:
        sessions = [api.read(session_path(session_id))]
    else:
        rows = api.rows("/sessions", "sessions", None, **filters)
        if not (sessions := [{name: row[name] for name in _NEEDED} for row in rows]):
            raise CommandError("no session matches", Exit.NOT_FOUND)
    left_out: list[str] = []
    _write(_lines(api, _one_of_each_task(sessions) if tasks else sessions, left_out, folded, tasks), output)
    if left_out:
        raise CommandError(f"{len(left_out):,} sessions were left out, and the rest were written")
    return None


def _transcript(api: Api, session_id: str, *, folded: bool) -> bytes:
    form = {"transcript": "folded" if folded else "full"}
    return api.call("GET", f"{session_path(session_id)}/export", params=form).content


def _one_of_each_task(sessions: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A run that had no task becomes one, under its session's id."""
    found: dict[tuple[str, str], dict[str, Any]] = {}
    for row in sessions:
        task_id = row["task_id"] or row["session_id"]
        found.setdefault((row["agent_id"], task_id), {**row, "task_id": task_id})
    return list(found.values())


def _lines(
    api: Api, sessions: list[dict[str, Any]], left_out: list[str], folded: bool, tasks: bool
) -> Iterator[bytes]:
    for row in sessions:
        try:
            transcript = _transcript(api, row["session_id"], folded=folded or tasks)
        except CommandError as error:
            if error.code in (Exit.NETWORK, Exit.AUTH):
                raise
            report(f"{row['session_id']}: {error}")
            left_out.append(row["session_id"])
            continue
        # In JSON a raw line break can only be spacing.
        yield (_task(row, transcript) if tasks else transcript.translate(None, b"\r\n")) + b"\n"


def _task(row: dict[str, Any], transcript: bytes) -> bytes:
    run = EvalRequest.model_validate(load_payload(transcript.decode()))
    task = {"task_id": row["task_id"], "question": run.conversation.question, "tags": row["tags"]}
    return json.dumps({**task, "agent_id": row["agent_id"], "session_id": row["session_id"]}).encode()


def _write(parts: Iterable[bytes], output: Path | None) -> None:
    if output is None:
        sys.stdout.buffer.writelines(parts)
        return
    try:
        with output.open("wb") as file:
            file.writelines(parts)
    except OSError as error:
        raise CommandError(f"cannot write {output}: {error.strerror}") from None
