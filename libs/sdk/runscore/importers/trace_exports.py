"""Gathers the spans and scores of a tracer's export by session, in a temporary file, since they come in any order."""

import pickle
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from runscore.importers.export_records import (
    RECORD_FAULTS,
    describe_fault,
    first_records,
    read_export_records,
)
from runscore.importers.exported_scores import ExportedScore, add_scores_to_run
from runscore.importers.exported_spans import ExportedSpan, trace_as_resource_spans
from runscore.importers.formats import Fields, Format, ImportedRun
from runscore_contracts.limits import MAX_ID_BYTES

_PART_BYTES = 4 * 2**20
_MOST_PROBLEMS = 1000

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE spans (
    trace_id TEXT, span_id TEXT, session_id TEXT, is_inner, start_ns, body, UNIQUE (trace_id, span_id)
);
CREATE TABLE scores (score_id TEXT UNIQUE, trace_id TEXT, span_id TEXT, session_id TEXT, given_at, place, body);
"""
# Exports overlap, and may hold a span both before and after it ended. The fuller record is the later one.
_ADD_SPAN = """
INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (trace_id, span_id)
DO UPDATE SET body = excluded.body, session_id = excluded.session_id WHERE length(excluded.body) > length(body)
"""
_ADD_SCORE = """
INSERT INTO scores VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (score_id)
DO UPDATE SET body = excluded.body, given_at = excluded.given_at WHERE excluded.given_at > given_at
"""
_ASSIGN_SESSIONS = """
CREATE TABLE traces (trace_id TEXT PRIMARY KEY, start_ns, session_id TEXT);
INSERT INTO traces SELECT trace_id, min(start_ns), coalesce((
    SELECT session_id FROM spans WHERE trace_id = trace.trace_id AND session_id IS NOT NULL
    ORDER BY is_inner, start_ns, span_id LIMIT 1
), trace_id) FROM spans AS trace GROUP BY trace_id;
CREATE INDEX traces_by_session ON traces (session_id, start_ns, trace_id);
CREATE INDEX spans_by_id ON spans (span_id);
UPDATE scores SET trace_id = (SELECT trace_id FROM spans WHERE span_id = scores.span_id) WHERE trace_id IS NULL;
UPDATE scores SET session_id = coalesce((SELECT session_id FROM traces WHERE trace_id = scores.trace_id), session_id);
CREATE INDEX scores_by_session ON scores (session_id, score_id);
"""
_SESSIONS = "SELECT session_id FROM traces UNION SELECT session_id FROM scores WHERE session_id IS NOT NULL"
_TRACES_OF_SESSION = "SELECT trace_id FROM traces WHERE session_id = ? ORDER BY start_ns, trace_id"
_SPANS_OF_TRACE = "SELECT body FROM spans WHERE trace_id = ? ORDER BY start_ns, is_inner, span_id"
_SCORES_OF_SESSION = "SELECT body FROM scores WHERE session_id = ? ORDER BY score_id"
_SCORES_WITHOUT_SESSION = "SELECT place FROM scores WHERE session_id IS NULL"


class TraceExport(NamedTuple):
    """Says how to read one tracer's records. Its scores go to an evaluator of its name, in lower case."""

    name: str
    is_its_record: Callable[[Fields], bool]
    """This may be given only the start of a record, or a table's header."""
    read_record: Callable[[Fields], Iterator[ExportedSpan | ExportedScore | Fields]]
    """This may also yield the records within a record, each of which is then read on its own."""

    def as_format(self) -> Format:
        return Format(
            self.name, self.is_start_of_one, self.read_runs, read_runs_from_files=self.read_runs_from_files
        )

    def is_start_of_one(self, start: bytes) -> bool:
        return any(map(self.is_its_record, first_records(start)))

    def read_runs(self, path: Path) -> Iterator[ImportedRun]:
        return self.read_runs_from_files([path])

    def read_runs_from_files(self, paths: Sequence[Path]) -> Iterator[ImportedRun]:
        """One session's traces, spans and scores may each lie in another file."""
        # The empty name makes a database on disk that SQLite deletes when it is closed.
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            database.executescript(_TABLES)
            problems = _ProblemList()
            for path in paths:
                problems.prefix = f"{path}: " if len(paths) > 1 else ""
                for place, record in read_export_records(path, problems):
                    self._store_record(database, record, place, problems)
            problems.prefix = ""
            database.executescript(_ASSIGN_SESSIONS)
            for (place,) in database.execute(_SCORES_WITHOUT_SESSION):
                problems.append(f"{place} scores a trace that is not there; import it along with its trace")
            if problems:
                yield ImportedRun("", problems=problems.with_count_of_the_rest())
            for (session_id,) in database.execute(_SESSIONS):
                yield from self._parts_of_session(database, session_id)

    def _store_record(
        self, database: sqlite3.Connection, record: Fields, place: str, problems: "_ProblemList"
    ) -> None:
        inner_records = 0
        try:
            for item in self.read_record(record):
                if isinstance(item, dict):
                    inner_records += 1
                    self._store_record(database, item, f"part {inner_records} of {place}", problems)
                else:
                    _store_item(database, item, problems.prefix + place)
        except RECORD_FAULTS as error:
            problems.append(describe_fault(place, error))

    def _parts_of_session(self, database: sqlite3.Connection, session_id: str) -> Iterator[ImportedRun]:
        run, size = ImportedRun(session_id), 0
        for (trace_id,) in database.execute(_TRACES_OF_SESSION, [session_id]):
            if size > _PART_BYTES:
                yield run
                run, size = ImportedRun(session_id), 0
            bodies = [body for (body,) in database.execute(_SPANS_OF_TRACE, [trace_id])]
            size += sum(map(len, bodies))
            run.resource_spans.append(trace_as_resource_spans(list(map(pickle.loads, bodies)), session_id))
        scores = [pickle.loads(body) for (body,) in database.execute(_SCORES_OF_SESSION, [session_id])]
        add_scores_to_run(run, self.name.lower(), scores)
        yield run


class _ProblemList(list[str]):
    """Keeps the first problems, each after the name of its file, and counts the others."""

    prefix = ""
    _left_out = 0

    def append(self, problem: str) -> None:
        if len(self) < _MOST_PROBLEMS:
            super().append(self.prefix + problem)
        else:
            self._left_out += 1

    def with_count_of_the_rest(self) -> list[str]:
        return [*self, f"{self._left_out} more records could not be read"] if self._left_out else list(self)


def _store_item(database: sqlite3.Connection, item: ExportedSpan | ExportedScore, place: str) -> None:
    ids = [_usable_id(one) for one in (item.trace_id, item.span_id, item.session_id)]
    body = pickle.dumps(item)
    if isinstance(item, ExportedScore):
        given_at = item.given_at.timestamp() if item.given_at else 0
        score_id = _usable_id(item.score_id) or ascii(item)
        database.execute(
            _ADD_SCORE, [score_id, *ids, given_at, place.encode(errors="replace").decode(), body]
        )
    elif ids[0] and ids[1]:
        database.execute(_ADD_SPAN, [*ids, bool(item.parent_id), item.start_ns, body])
    else:
        raise ValueError("an id is not usable")


def _usable_id(value: object) -> str | None:
    """The server takes no other text as a session's id. A data frame writes the number 7 as 7.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value) if type(value) in (str, int) else ""
    return (
        text
        if text not in ("", ".", "..") and "\0" not in text and len(text.encode()) <= MAX_ID_BYTES
        else None
    )
