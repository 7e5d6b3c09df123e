"""Reads the Agent Trajectory Interchange Format, and the result that Harbor keeps beside a trial's trajectory."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from runscore.importers.export_records import (
    RECORD_FAULTS,
    describe_fault,
    first_records,
    read_export_records,
)
from runscore.importers.exported_scores import ExportedScore, add_scores_to_run, optional_time
from runscore.importers.formats import Fields, Format, ImportedRun
from runscore.importers.transcripts.turns import Transcript, TurnWriter, wrapped_in_tags
from runscore_contracts.conversation.messages import normalised_message
from runscore_contracts.times import EPOCH
from runscore_contracts.usage import read_usage

# The format has no mark for text that a program injected, nor for a tool's failure. These are the agents' own.
_INJECTED = wrapped_in_tags(
    r"\w+_(?:context|instructions)", "system-reminder", r"local-command-\w+", "turn_aborted"
)
_INJECTED_OPENING = "# AGENTS.md instructions"
_FAILED_COMMAND = re.compile(
    r"(?:(?:Chunk ID|Wall time): .*\n)*(?:Process exited with code|Exit code:?) -?[1-9]|<returncode>-?[1-9]"
)
_FAILURE_MARKS = ("is_error", "tool_result_is_error", "error")


def _is_start_of_trajectory(start: bytes) -> bool:
    return any(str(record.get("schema_version")).startswith("ATIF") for record in first_records(start))


def read_runs_from_files(paths: Sequence[Path]) -> Iterator[ImportedRun]:
    """A file that another refers to, as its sub-agent's or as its continuation, is read as a part of that one."""
    parts = {part for path in paths for part in _files_referred_to(path)} if len(paths) > 1 else set()
    # Files that refer to each other in a ring are read from the first.
    for path in [path for path in paths if path.resolve() not in parts] or paths[:1]:
        problems: list[str] = []
        for place, trajectory in read_export_records(path, problems):
            try:
                yield from _TrajectoryReader(path, trajectory, problems).read_runs()
            except RECORD_FAULTS as error:
                problems.append(describe_fault(place, error))
        if problems:
            yield ImportedRun("", problems=[f"{path}: {one}" if len(paths) > 1 else one for one in problems])


def _files_referred_to(path: Path) -> Iterator[Path]:
    for _, trajectory in read_export_records(path, []):
        with suppress(*RECORD_FAULTS):
            references = [one for step in trajectory["steps"] for one in _references_in(step)]
            names = [
                trajectory.get("continued_trajectory_ref"),
                *(one.get("trajectory_path") for one in references),
            ]
            yield from filter(None, (_file_beside(path, name) for name in names if name))


def _file_beside(path: Path, name: str) -> Path | None:
    """A reference is followed only within the trajectory's own folder, so that a file cannot have any other sent."""
    folder = path.resolve().parent
    found = (folder / name).resolve()
    return found if found.is_relative_to(folder) and found.is_file() and found != path.resolve() else None


def _results_in(step: Fields) -> list[Fields]:
    return list((step.get("observation") or {}).get("results") or ())


def _references_in(step: Fields) -> list[Fields]:
    return [one for result in _results_in(step) for one in result.get("subagent_trajectory_ref") or ()]


def _text_in(content: Any) -> str:
    return str(normalised_message({"role": "user", "content": content}).get("content", ""))


def _read_trial_result(path: Path) -> Fields:
    """Harbor writes `result.json` in a trial's folder, and the trajectory in that folder's `agent`."""
    folder = path.absolute().parent
    with suppress(OSError, ValueError):
        result = json.loads((folder.parent / "result.json").read_bytes()) if folder.name == "agent" else None
        if isinstance(result, dict) and "task_name" in result:
            return result
    return {}


class _TrajectoryReader:
    def __init__(self, path: Path, trajectory: Fields, problems: list[str]) -> None:
        self._path, self._trajectory, self._problems = path, trajectory, problems
        self._trial = _read_trial_result(path)
        self._transcript = Transcript()
        self._files_read = {path.resolve()}
        stated_id = trajectory.get("session_id") or trajectory.get("trajectory_id") or self._trial.get("id")
        self._session_id = str(stated_id or uuid5(NAMESPACE_OID, ascii(trajectory)))
        self._replies = 0
        times = (step.get("timestamp") for step in trajectory["steps"] if isinstance(step, dict))
        self._at = _time_or(next(filter(None, times), self._trial.get("started_at")), EPOCH)
        if self._at == EPOCH:
            self._transcript.undated_sessions.add(self._session_id)

    def read_runs(self) -> Iterator[ImportedRun]:
        agent = self._trajectory["agent"]
        writer = TurnWriter(self._transcript, self._session_id, agent["name"])
        release = None if agent.get("version") == "unknown" else agent.get("version")
        writer.start_fields = {"release": release, "task_id": self._trial.get("task_name")}
        self._read_trajectory(self._trajectory, writer, agent["name"])
        if failure := self._trial.get("exception_info"):
            writer.fail(failure.get("exception_type"), failure.get("exception_message"), self._at)
        _end_turn(writer)
        rewards = (self._trial.get("verifier_result") or {}).get("rewards") or {}
        verified_at = optional_time((self._trial.get("verifier") or {}).get("finished_at"))
        scores = [ExportedScore(name, value, given_at=verified_at) for name, value in rewards.items()]
        for run in self._transcript.take_runs():
            add_scores_to_run(run, "harbor", scores)
            yield run

    def _read_trajectory(self, trajectory: Fields, writer: TurnWriter, agent_id: str) -> None:
        writer.are_ends_stated = True
        writer.add_to_request(tools=trajectory["agent"].get("tool_definitions"))
        # Claude Code's sub-agents have their steps among its own.
        side_writer = TurnWriter(self._transcript, self._session_id, f"{agent_id}/sub-agent", agent_id)
        unread = {one["trajectory_id"]: one for one in trajectory.get("subagent_trajectories") or ()}
        for number, step in enumerate(trajectory["steps"], 1):
            try:
                if not step.get("is_copied_context"):
                    own = side_writer if (step.get("extra") or {}).get("is_sidechain") else writer
                    self._read_step(step, trajectory, own)
                    for reference in _references_in(step):
                        part = unread.pop(reference.get("trajectory_id"), None)
                        if part := part or self._load_part(reference.get("trajectory_path")):
                            self._read_sub_agent(part, agent_id)
            except RECORD_FAULTS as error:
                self._problems.append(describe_fault(f"step {number} of {self._session_id}", error))
        _end_turn(side_writer)
        for part in unread.values():
            self._read_sub_agent(part, agent_id)
        if writer.reply and not any(
            isinstance(step, dict) and step.get("metrics") for step in trajectory["steps"]
        ):
            writer.reply.usage = read_usage(
                trajectory.get("final_metrics") or {}, is_cache_beside_input=False
            )
        if continuation := self._load_part(trajectory.get("continued_trajectory_ref")):
            self._read_trajectory(continuation, writer, agent_id)

    def _read_step(self, step: Fields, trajectory: Fields, writer: TurnWriter) -> None:
        self._at = _time_or(step.get("timestamp"), self._at)
        message = normalised_message({"role": "user", "content": step.get("message")})
        text = message.get("content", "")
        if step["source"] == "agent":
            self._read_reply(
                step, text, step.get("model_name") or trajectory["agent"].get("model_name"), writer
            )
        elif step["source"] == "system" or _INJECTED.fullmatch(text) or text.startswith(_INJECTED_OPENING):
            writer.inject(text, self._at)
        else:
            if writer.reply and not writer.reply.calls_a_tool:
                writer.end_turn("success")
            writer.interject(text, self._at)
            writer.add_to_request(messages=[message])

    def _read_reply(self, step: Fields, text: str, model: str | None, writer: TurnWriter) -> None:
        if step.get("llm_call_count") != 0:
            self._replies += 1
            reply = writer.start_reply(str(self._replies), self._at)
            metrics = step.get("metrics") or {}
            counts = (metrics.get("extra") or {}) | {
                name: metrics[name] for name in metrics if name != "extra"
            }
            reply.model, reply.usage = model, read_usage(counts, is_cache_beside_input=False)
            reply.texts += filter(None, [text])
            reply.thoughts += filter(None, [step.get("reasoning_content")])
        unanswered = []
        for call in step.get("tool_calls") or ():
            writer.call_tool(call["tool_call_id"], call["function_name"], call.get("arguments"), self._at)
            unanswered.append(call["tool_call_id"])
        results = _results_in(step)
        unanswered = [
            one for one in unanswered if all(result.get("source_call_id") != one for result in results)
        ]
        for result in results:
            # One result that names no call, such as a terminal's screen, follows all of the step's calls.
            place = -1 if len(results) == 1 else 0
            call_id = result.get("source_call_id") or (unanswered.pop(place) if unanswered else None)
            if call_id:
                writer.give_result(call_id, result.get("content"), self._at, _failure_in(result, step))
            elif result.get("content"):
                writer.add_to_request(messages=[{"role": "tool", "content": result["content"]}])

    def _read_sub_agent(self, trajectory: Fields, parent_id: str) -> None:
        name = trajectory["agent"]["name"]
        name = f"{name}/sub-agent" if name == parent_id else name
        writer = TurnWriter(self._transcript, self._session_id, name, parent_id)
        self._read_trajectory(trajectory, writer, name)
        _end_turn(writer)

    def _load_part(self, name: str | None) -> Fields | None:
        path = _file_beside(self._path, name) if name else None
        if name and not path:
            self._problems.append(f"{self._session_id} refers to {name[:200]}, which is not in its folder")
        if not path or path in self._files_read:
            return None
        self._files_read.add(path)
        return next((part for _, part in read_export_records(path, self._problems)), None)


def _time_or(stated: object, otherwise: datetime) -> datetime:
    with suppress(ValueError):
        return optional_time(stated) or otherwise
    return otherwise


def _end_turn(writer: TurnWriter) -> None:
    """A trajectory whose last step calls a tool does not say whether the agent had finished."""
    writer.end_turn("success" if writer.reply and not writer.reply.calls_a_tool else "ended")


def _failure_in(result: Fields, step: Fields) -> str | None:
    text = _text_in(result.get("content"))
    # Older versions have the marks on the step, which then has one call.
    marks = result.get("extra") or (step.get("extra") if len(_results_in(step)) == 1 else None) or {}
    has_failed = any(map(marks.get, _FAILURE_MARKS)) or _FAILED_COMMAND.match(text)
    return (text.rpartition("\nOutput:\n")[2].strip() or "failed") if has_failed else None


FORMAT = Format(
    "ATIF",
    _is_start_of_trajectory,
    lambda path: read_runs_from_files([path]),
    read_runs_from_files=read_runs_from_files,
)
