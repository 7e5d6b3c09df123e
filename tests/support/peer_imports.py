"""Reads other tools' files as `runscore import` does, and passes them through the server's parser and converter."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from runscore.evaluator import EvalRequest
from runscore.importers import peers
from runscore_contracts.labels import NewLabel
from runscore_ingest.events.parsing import parse_event
from runscore_ingest.otlp.converting import convert_spans_to_events
from runscore_ingest.otlp.wire import read_traces_export

RECORDED = Path(__file__).parents[1] / "samples" / "imports"


@dataclass
class ReadSession:
    events: list = field(default_factory=list)
    results: list = field(default_factory=list)
    labels: list = field(default_factory=list)
    problems: list = field(default_factory=list)

    def of_type(self, event_type):
        return [event for event in self.events if event["type"] == event_type]

    def total(self, name):
        return sum(event.get(name, 0) for event in self.of_type("model_response"))

    @property
    def start(self):
        return self.of_type("agent_start")[0]

    @property
    def conversation(self):
        events = [
            {"id": number, "ts": event["timestamp"], "event_type": event["type"], "payload": event}
            for number, event in enumerate(self.events, 1)
        ]
        head = {name: self.start[name] for name in ("session_id", "agent_id")}
        return EvalRequest(**head, environment="dev", started_at=events[0]["ts"], events=events).conversation


def formats_recognising(path):
    return [one for one in peers.FORMATS if one.is_start_of_one(path.read_bytes()[: 2**16])]


def read_runs(*paths):
    (found,) = {one for path in paths for one in formats_recognising(path) or [None]}
    if found.read_runs_from_files:
        return list(found.read_runs_from_files(paths))
    return [run for path in paths for run in found.read_runs(path)]


def read_sessions(*paths):
    """Each session gets the problems of the whole import."""
    sessions, problems = {}, []
    for run in read_runs(*paths):
        problems += run.problems
        if not run.session_id:
            continue
        session = sessions.setdefault(run.session_id, ReadSession(problems=problems))
        stored = [parse_event(json.dumps(event, allow_nan=False).encode()) for event in run.events]
        body = json.dumps({"resourceSpans": run.resource_spans}, allow_nan=False).encode()
        export = read_traces_export(body, is_json=True)
        assert export.rejected == 0
        for trace_id, spans in export.traces.items():
            stored += convert_spans_to_events(trace_id, spans, {}, give_up_waiting=False)
        assert {event.session_id for event in stored} <= {run.session_id}
        session.events += [json.loads(event.payload) for event in sorted(stored, key=lambda event: event.ts)]
        session.results += run.results
        session.labels += [NewLabel(**label) for label in run.labels]
    return sessions


def read_session(*paths):
    (session,) = read_sessions(*paths).values()
    return session


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def write_json(path, value, indent=2):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=indent))
    return path
