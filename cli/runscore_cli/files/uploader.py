"""Sends imported runs in batches. One batch is on its way while the next is being read."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import partial
from typing import NamedTuple, TypeVar
from uuid import NAMESPACE_OID, uuid5

from runscore.api import Api, ApiAccessError, ApiError, ApiUnavailableError
from runscore.encoding import event_as_json_line
from runscore.importers.formats import Fields, ImportedResult, ImportedRun
from runscore_cli.display import report
from runscore_cli.failure import CommandError, Exit
from runscore_cli.files import stored_sessions
from runscore_cli.files.seen_lines import SeenLines, line_digest
from runscore_contracts.events import Refusal
from runscore_contracts.jsontext import parse_payload, repaired_json
from runscore_contracts.limits import MIB
from runscore_contracts.times import EPOCH, format_time, parse_time

_BATCH_BYTES = 2 * MIB
_MOST_ITEMS_A_BATCH = 4000
_PAUSES_SECS = (0.5, 1, 2, 4)

Answer = TypeVar("Answer")


class RunSource(NamedTuple):
    """Describes the file, or the files, that a run was read from."""

    name: str
    format_name: str
    modified_at: datetime


class _Item(NamedTuple):
    """Holds an event, a trace, a result or a label, as JSON."""

    text: bytes
    session_id: str
    source: str


class _Outcome(NamedTuple):
    refusals: list[Refusal]
    refused: int
    """This may be more than the server has named."""
    skipped_sessions: Sequence[str] = ()


@dataclass
class _Batch:
    events: list[_Item] = field(default_factory=list)
    traces: list[_Item] = field(default_factory=list)
    results: list[_Item] = field(default_factory=list)
    labels: list[_Item] = field(default_factory=list)
    copies: Counter[bytes] = field(default_factory=Counter)
    formats: dict[str, str | None] = field(default_factory=dict)
    """This gives the format of each session that has events, and None for one that has spans."""
    size: int = 0


def _result_fields(session_id: str, result: ImportedResult) -> Fields:
    """The id follows from the content, so that the result is stored once however often it is imported."""
    fields = {"session_id": session_id, **asdict(result)}
    completed_at = fields.pop("completed_at")
    fields |= {"completed_at": format_time(completed_at)} if completed_at else {"at_end": True}
    return fields | {"evaluation_id": str(uuid5(NAMESPACE_OID, event_as_json_line(fields).decode()))}


def _retrying(request: Callable[[], Answer]) -> Answer:
    for pause_secs in _PAUSES_SECS:
        try:
            return request()
        except ApiUnavailableError:
            time.sleep(pause_secs)
    return request()


class RunUploader:
    def __init__(self, api: Api, *, is_history: bool, sends_each_once: bool = False) -> None:
        """With `sends_each_once`, it remembers what it has sent, for a caller that reads its files again and again."""
        self.is_history = is_history
        self.refused = 0
        self.skipped_sessions: set[str] = set()
        self.refused_sessions: set[str] = set()
        """Some or all of the events or traces of these sessions were refused."""
        self._api = api
        self._sent = SeenLines() if sends_each_once else None
        self._batch = _Batch()
        self._undated: list[tuple[ImportedRun, RunSource]] = []
        self._thread = ThreadPoolExecutor(1)
        self._on_its_way: Future[None] | None = None

    def add(self, run: ImportedRun, source: RunSource) -> int:
        """Returns how many bytes the run adds."""
        stored_sessions.tag_with_format(run, source.format_name)
        if not run.is_undated:
            return self._add_to_batch(run, source)
        self._undated.append((run, source))
        return self._send_undated() if len(self._undated) == stored_sessions.MOST_SESSIONS_LOOKED_UP else 0

    def flush(self) -> None:
        """Returns once all that was added has been sent."""
        self._send_undated()
        self._start_sending()
        self._wait()

    def discard_unsent(self) -> None:
        self._batch, self._undated = _Batch(), []

    def _send_undated(self) -> int:
        """A new session starts when its file was saved. A stored one keeps its start, so that nothing repeats."""
        runs, self._undated = self._undated, []
        if not runs:
            return 0
        self._wait()
        ids = {run.session_id for run, _ in runs}
        try:
            stored = _retrying(lambda: list(stored_sessions.load_sessions(self._api, ids)))
        except ApiAccessError as error:
            need = "runs that have no times are looked up first, to keep the times that they were given"
            raise CommandError(f"{error}; {need}", Exit.AUTH) from None
        starts = {session.session_id: session.started_at for session in stored}
        size = 0
        for run, source in runs:
            shift = starts.setdefault(run.session_id, source.modified_at) - EPOCH
            for event in run.events:
                event["timestamp"] = format_time(parse_time(event["timestamp"]) + shift)
            size += self._add_to_batch(run, source)
        self._start_sending()
        return size

    def _add_to_batch(self, run: ImportedRun, source: RunSource) -> int:
        batch, size, in_run = self._batch, 0, Counter[bytes]()
        size_before = batch.size
        results = [_result_fields(run.session_id, result) for result in run.results]
        labels = [{"session_id": run.session_id, **label} for label in run.labels]
        for items, listed in (
            (batch.events, run.events),
            (batch.traces, run.resource_spans),
            (batch.results, results),
            (batch.labels, labels),
        ):
            for text in map(event_as_json_line, listed):
                size += len(text)
                in_run[text] += 1
                is_sent = self._sent is not None and self._sent.count(line_digest(text))
                # Equal lines in one request are two events, and two files may hold the same run.
                if in_run[text] > batch.copies[text] and not is_sent:
                    batch.copies[text] += 1
                    batch.size += len(text)
                    items.append(_Item(text, run.session_id, source.name))
        if batch.size > size_before and (run.events or run.resource_spans):
            batch.formats[run.session_id] = source.format_name if run.events else None
        if batch.size >= _BATCH_BYTES or len(batch.copies) >= _MOST_ITEMS_A_BATCH:
            self._start_sending()
        return size

    def _start_sending(self) -> None:
        self._wait()
        batch, self._batch = self._batch, _Batch()
        self._on_its_way = self._thread.submit(self._send_batch, batch)

    def _wait(self) -> None:
        on_its_way, self._on_its_way = self._on_its_way, None
        if on_its_way:
            on_its_way.result()

    def _send_batch(self, batch: _Batch) -> None:
        """Results and labels come last, because they need their sessions."""
        # The server itself skips the sessions that came live. A key that only adds cannot look for the others.
        with suppress(ApiAccessError):
            find = partial(stored_sessions.find_sessions_from_other_formats, self._api, batch.formats)
            self._skip(_retrying(find))
        self._send_items(batch.events, self._post_events)
        self._send_items(batch.traces, self._post_traces)
        self._send_items(batch.results, self._post_results)
        self._send_items(batch.labels, self._post_labels)
        if self._sent is not None:
            for text in batch.copies:
                self._sent.add(line_digest(text))

    def _send_items(self, listed: list[_Item], post: Callable[[list[bytes]], _Outcome]) -> None:
        """A request that is refused as a whole is sent in halves, so that one item costs only itself."""
        items = [item for item in listed if item.session_id not in self.skipped_sessions]
        if not items:
            return
        try:
            outcome = _retrying(lambda: post([item.text for item in items]))
        except ApiError as error:
            if error.status not in (400, 413, 422):
                raise
            if len(items) > 1:
                self._send_items(items[: len(items) // 2], post)
                self._send_items(items[len(items) // 2 :], post)
                return
            outcome = _Outcome([Refusal(line=1, reason=str(error))], 1)
        self.refused += outcome.refused
        if post in (self._post_events, self._post_traces):
            self.refused_sessions.update(items[refusal.line - 1].session_id for refusal in outcome.refusals)
        places = ((items[refusal.line - 1], refusal.reason) for refusal in outcome.refusals)
        for line in dict.fromkeys(f"{item.source}: session {item.session_id}: {why}" for item, why in places):
            report(line)
        self._skip(outcome.skipped_sessions)

    def _skip(self, session_ids: Sequence[str]) -> None:
        for session_id in session_ids:
            if session_id not in self.skipped_sessions:
                self.skipped_sessions.add(session_id)
                report(f"Skipped the session {session_id}, which already came another way.")

    def _post_events(self, lines: list[bytes]) -> _Outcome:
        receipt = self._api.send_events(b"\n".join(lines), history=self.is_history, importing=True)
        return _Outcome(receipt.errors, receipt.skipped, receipt.skipped_sessions)

    def _post_traces(self, traces: list[bytes]) -> _Outcome:
        export = repaired_json((b'{"resourceSpans":[%s]}' % b",".join(traces)).decode()).encode()
        receipt = self._api.send_otlp("traces", export, history=self.is_history, importing=True)
        if receipt.rejected:
            # The reply does not say whose spans they were, and sending the others again stores nothing twice.
            raise ApiError(receipt.message, 400)
        return _Outcome([], 0, receipt.skipped_sessions)

    def _post_results(self, results: list[bytes]) -> _Outcome:
        receipt = self._api.add_evaluations(_as_objects(results))
        return _Outcome(receipt.errors, receipt.skipped)

    def _post_labels(self, labels: list[bytes]) -> _Outcome:
        receipt = self._api.add_labels(_as_objects(labels))
        return _Outcome(receipt.errors, receipt.skipped)


def _as_objects(texts: list[bytes]) -> list[Fields]:
    return [parse_payload(repaired_json(text.decode())) for text in texts]
