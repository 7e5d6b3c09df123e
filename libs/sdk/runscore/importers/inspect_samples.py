"""Reads one sample of an Inspect log, in one epoch, as a session."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from runscore.importers.exported_scores import ExportedScore, add_scores_to_run, optional_time
from runscore.importers.formats import Fields, ImportedRun
from runscore_contracts.conversation.messages import normalised_message, without_none_values
from runscore_contracts.times import format_time, parse_time
from runscore_contracts.usage import COST, read_usage

_ATTACHMENT = "attachment://"
_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0, "yes": True, "true": True, "no": False, "false": False}
_SCORING = ("scorer", "scorers")
_DELEGATING = ("agent", "tool", "handoff", "subtask")
_UNCHANGED = "UNCHANGED"
_LONGEST_TAG = 200


class _Scope(NamedTuple):
    """Says whose work the events within one of Inspect's spans are."""

    agent_id: str
    is_scoring: bool = False
    is_within_agent: bool = False
    """An agent that starts here is a sub-agent."""
    parent_id: str | None = None
    """This is set only for the span that is the sub-agent's own."""


def read_sample(sample: Fields, spec: Fields) -> ImportedRun:
    """`spec` is the log's `eval`. Older logs give a sample no id of its own."""
    session_id = sample.get("uuid") or f"{spec['task_id']}-{sample['id']}-{sample['epoch']}"
    run = ImportedRun(session_id, _SampleReader(session_id, sample, spec).read_events())
    if not sample.get("invalidation"):
        scores = [
            one for name, score in (sample.get("scores") or {}).items() for one in _read_score(name, score)
        ]
        add_scores_to_run(run, "inspect", scores)
    return run


class _SampleReader:
    def __init__(self, session_id: str, sample: Fields, spec: Fields) -> None:
        self._session_id, self._sample, self._spec = session_id, sample, spec
        self._attachments = sample.get("attachments") or sample.get("transcript", {}).get("content") or {}
        self._logged = sample.get("events") or sample.get("transcript", {}).get("events") or []
        self._pool = list(map(self._read_message, (sample.get("events_data") or {}).get("messages", ())))
        self._own = _Scope(spec["task"])
        self._scopes: dict[str | None, _Scope] = {}
        self._events: list[Fields] = []
        self._calls = 0
        times = [sample.get("started_at"), *(event.get("timestamp") for event in self._logged[:1])]
        self._started_at = self._latest_at = parse_time(next(filter(None, times), None) or spec["created"])

    def read_events(self) -> list[Fields]:
        sample, agent_id = self._sample, self._own.agent_id
        self._write("agent_start", self._started_at, agent_id, self._start_fields())
        self._read_logged_events(self._logged, self._own)
        if not self._calls:
            self._read_final_messages()
        error, limit = (sample.get("error") or {}).get("message"), sample.get("limit")
        outcome = "error" if error else f"{limit['type']}_limit" if limit else "success"
        ended_at = max(optional_time(sample.get("completed_at")) or self._latest_at, self._latest_at)
        summary = self._resolved((sample.get("output") or {}).get("completion")) or None
        self._write("agent_end", ended_at, agent_id, {"outcome": outcome, "error": error, "summary": summary})
        return self._events

    def _start_fields(self) -> Fields:
        """The log's own id is left out, because a retry copies finished samples into a new log."""
        sample, spec = self._sample, self._spec
        given = sample["input"]
        asked = [{"role": "user", "content": given}] if isinstance(given, str) else given
        words = [one.get("content") for one in map(self._read_message, asked) if one["role"] == "user"]
        metadata = (spec.get("metadata") or {}) | (sample.get("metadata") or {})
        tags = {"eval": spec.get("task_id"), "epoch": sample["epoch"]} | dict.fromkeys(
            spec.get("tags") or (), True
        )
        tags |= {name: value for name, value in metadata.items() if _is_fit_for_a_tag(value)}
        return {
            "goal": words[-1] if words else None,
            "task_id": str(sample["id"]),
            "trial": sample["epoch"],
            "target": sample.get("target") or None,
            "release": (spec.get("revision") or {}).get("commit"),
            "tags": without_none_values(tags),
        }

    def _read_logged_events(self, logged: list[Fields], outer: _Scope) -> None:
        # Before Inspect had spans, a step's events lay between its two marks.
        is_in_scoring_step = False
        for event in logged:
            scope = self._scopes.get(event.get("span_id"), outer)
            if event["event"] == "step" and event.get("type") in _SCORING:
                is_in_scoring_step = event["action"] == "begin"
            elif event["event"] == "span_begin":
                self._begin_span(event, self._scopes.get(event.get("parent_id"), outer))
            elif event["event"] == "span_end":
                self._end_span(event)
            elif not (scope.is_scoring or is_in_scoring_step or event.get("origin") in _SCORING):
                self._read_work(event, scope)

    def _begin_span(self, event: Fields, outer: _Scope) -> None:
        kind = event.get("type")
        scope = _Scope(
            outer.agent_id, outer.is_scoring or kind in _SCORING, outer.is_within_agent or kind in _DELEGATING
        )
        if (
            kind == "agent"
            and outer.is_within_agent
            and not scope.is_scoring
            and event["name"] != outer.agent_id
        ):
            scope = scope._replace(agent_id=event["name"], parent_id=outer.agent_id)
            self._write(
                "agent_start", parse_time(event["timestamp"]), scope.agent_id, {"parent_id": outer.agent_id}
            )
        self._scopes[event["id"]] = scope

    def _end_span(self, event: Fields) -> None:
        scope = self._scopes.get(event["id"])
        if scope and scope.parent_id:
            self._write(
                "agent_end", parse_time(event["timestamp"]), scope.agent_id, {"parent_id": scope.parent_id}
            )

    def _read_work(self, event: Fields, scope: _Scope) -> None:
        if event["event"] not in ("model", "tool", "subtask"):
            return
        began = parse_time(event["timestamp"])
        ended = optional_time(event.get("completed")) or began
        if event["event"] == "tool":
            call = {"tool_name": event["function"], "tool_call_id": event["id"]}
            self._write(
                "tool_use", began, scope.agent_id, call | {"input": self._resolved(event.get("arguments"))}
            )
            self._read_as_sub_agent(event.get("agent") or event["function"], event.get("events"), scope)
            failure = event.get("error") or {}
            error = (
                failure.get("message") or failure.get("type") or ("failed" if event.get("failed") else None)
            )
            result = {"output": self._resolved(event.get("result")), "error": self._resolved(error)}
            self._write("tool_result", ended, scope.agent_id, call | result)
        elif event["event"] == "subtask":
            self._read_as_sub_agent(event["name"], event.get("events"), scope)
        elif (origin := "utility" if event.get("utility") else event.get("origin")) not in (None, "agent"):
            # A call that compacts the history, or that a tool makes, costs money but is no turn of the agent's.
            self._read_as_sub_agent(
                origin, [event | {"origin": None, "utility": None, "span_id": None}], scope
            )
        else:
            self._read_model_call(event, began, ended, scope.agent_id)

    def _read_as_sub_agent(self, name: str, logged: list[Fields] | None, outer: _Scope) -> None:
        if logged and any(event["event"] in ("model", "tool", "subtask") for event in logged):
            family = {"parent_id": outer.agent_id}
            self._write("agent_start", parse_time(logged[0]["timestamp"]), name, family)
            self._read_logged_events(logged, _Scope(name, is_within_agent=True))
            self._write("agent_end", self._latest_at, name, family)

    def _read_model_call(self, event: Fields, began: datetime, ended: datetime, agent_id: str) -> None:
        self._calls += 1
        output = event.get("output") or {}
        provider, _, name = event["model"].partition("/")
        call = {"model": name or provider, "model_call_id": event.get("uuid") or str(self._calls)}
        pooled = [
            message for start, end in event.get("input_refs") or () for message in self._pool[start:end]
        ]
        messages = pooled or list(map(self._read_message, event.get("input", ())))
        request = {"messages": messages, "tools": self._resolved(event.get("tools")) or None}
        self._write("model_request", began, agent_id, call | request)
        choice = (output.get("choices") or [{}])[0]
        reply = self._read_message(choice["message"]) if choice else {}
        # A reply from Inspect's own cache repeats the counts of the call that was paid for.
        usage = {COST: 0} if event.get("cache") == "read" else read_usage(output.get("usage") or {})
        details = {
            "provider": provider if name else None,
            "stop_reason": choice.get("stop_reason"),
            "error": event.get("error") or output.get("error"),
        }
        self._write("model_response", ended, agent_id, call | reply | details | usage)

    def _read_final_messages(self) -> None:
        """An agent that calls its model without Inspect leaves only its messages."""
        messages = self._sample.get("messages") or []
        replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
        totals = self._sample.get("model_usage") or {}
        for index in replies:
            usage = totals.get(self._spec["model"]) if index == replies[-1] else None
            output = {"choices": [{"message": messages[index]}], "usage": usage}
            event = {"model": self._spec["model"], "input": messages[:index], "output": output}
            self._read_model_call(event, self._latest_at, self._latest_at, self._own.agent_id)

    def _read_message(self, logged: Fields) -> Fields:
        """Renames what only Inspect names so, and leaves the reading to `normalised_message`."""
        message = self._resolved(logged)
        content, error = message.get("content"), message.get("error") or message.get("tool_error")
        calls = [call | {"name": call.get("function")} for call in message.get("tool_calls") or ()]
        if error:
            content = error.get("message") if isinstance(error, dict) else error
        renamed = {
            "role": message["role"],
            "content": list(map(_renamed_part, content)) if isinstance(content, list) else content,
            "tool_calls": calls or None,
            "tool_call_id": message.get("tool_call_id"),
            "is_error": bool(error),
        }
        return normalised_message(without_none_values(renamed))

    def _resolved(self, value: Any) -> Any:
        """Inspect keeps each long text once, and refers to it."""
        if isinstance(value, str) and value.startswith(_ATTACHMENT):
            return self._attachments.get(value.removeprefix(_ATTACHMENT), value)
        if isinstance(value, list):
            return list(map(self._resolved, value))
        if isinstance(value, dict):
            return {name: self._resolved(inner) for name, inner in value.items()}
        return value

    def _write(self, event_type: str, at: datetime, agent_id: str, fields: Fields) -> None:
        self._latest_at = max(self._latest_at, at)
        head = {"timestamp": format_time(at), "session_id": self._session_id, "agent_id": agent_id}
        self._events.append(head | {"type": event_type} | without_none_values(fields))


def _is_fit_for_a_tag(value: object) -> bool:
    return isinstance(value, str | int | float) and len(str(value).encode(errors="replace")) <= _LONGEST_TAG


def _renamed_part(part: Any) -> Any:
    match part:
        case {"type": "reasoning"}:
            return {"type": "reasoning", "text": part.get("summary" if part.get("redacted") else "reasoning")}
        case {"type": "tool_use", "tool_type": _}:
            return part | {"type": "hosted_call", "output": part.get("error") or part.get("result")}
    return part


def _read_score(name: str, score: Fields) -> Iterator[ExportedScore]:
    """An edited score's history starts with what the scorer gave. An edit that names its author is a person's mark."""
    history = score.get("history") or [score]
    by_scorers = [edit for edit in history if not edit.get("provenance") and edit.get("value") != _UNCHANGED]
    for edit in [*by_scorers[-1:], *(edit for edit in history if edit.get("provenance"))]:
        value, author = edit.get("value"), edit.get("provenance") or {}
        comment = author.get("reason") or edit.get("explanation")
        parts = (
            {f"{name}.{key}": part for key, part in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
        for key, part in parts.items() if value != _UNCHANGED else ():
            yield ExportedScore(
                key,
                _number_for_grade(part),
                comment=None if comment == _UNCHANGED else comment,
                given_at=optional_time(author.get("timestamp")),
                is_by_a_person=bool(author),
                author=author.get("author"),
            )


def _number_for_grade(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        return _GRADES.get(value, _GRADES.get(value.lower(), value))
