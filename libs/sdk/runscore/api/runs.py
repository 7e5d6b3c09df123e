"""The routes for events and sessions."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from runscore.api import otlp
from runscore.api.connection import Connection
from runscore.api.encoding import encode_json, item_path, read_as
from runscore.api.errors import ApiUsageError
from runscore.api.keywords import keywords_from
from runscore.api.listing import Listing
from runscore_contracts.evaluator import EvalRequest
from runscore_contracts.events import (
    ErrorSummary,
    Event,
    EventPage,
    EventSummary,
    EventSummaryPage,
    Feed,
    IngestOptions,
    Receipt,
)
from runscore_contracts.jsontext import parse_payload
from runscore_contracts.queries.changes import PruneQuery
from runscore_contracts.queries.events import EventFilter, EventQuery, FeedQuery
from runscore_contracts.queries.lists import SessionQuery
from runscore_contracts.sessions import Deleted, Pruned, Session, SessionPage


def session_path(session_id: str) -> str:
    return item_path("/sessions", session_id, "session")


def _ingest_query(history: bool, importing: bool) -> dict[str, bool]:
    return IngestOptions(history=history, importing=importing).model_dump(exclude_defaults=True)


class RunRoutes(Connection):
    def send_events(
        self, events: bytes | Iterable[Mapping[str, Any]], *, history: bool = False, importing: bool = False
    ) -> Receipt:
        """Stores events, or the bytes of JSON Lines, in one request. The receipt names those that were refused.

        No evaluator is called for `history`. With `importing`, a session that came another way is skipped and named.
        """
        lines = events if isinstance(events, bytes) else b"\n".join(map(encode_json, events))
        try:
            return self._call("POST", "/events", Receipt, _ingest_query(history, importing), content=lines)
        except ApiUsageError as error:
            # When every line is refused, the receipt comes with a 400.
            if "skipped" not in error.fields:
                raise
            return read_as(Receipt, error.fields)

    def send_otlp(
        self,
        signal: Literal["traces", "logs"],
        export: bytes,
        *,
        is_protobuf: bool = False,
        history: bool = False,
        importing: bool = False,
    ) -> otlp.ExportReceipt:
        """Stores one OTLP export request, in JSON or in protobuf. The last two keywords are as in `send_events`."""
        headers = {"Content-Type": otlp.PROTOBUF if is_protobuf else "application/json"}
        query = _ingest_query(history, importing)
        return otlp.read_export_receipt(
            self._send("POST", f"/{signal}", query, content=export, headers=headers)
        )

    @keywords_from(EventQuery)
    def events(self, **query: Any) -> Listing[EventPage, Event]:
        """Lists events with their payloads, newest first."""
        return self._list("/events", query, EventPage, "events", Event)

    @keywords_from(EventQuery)
    def event_summaries(self, **query: Any) -> Listing[EventSummaryPage, EventSummary]:
        """Lists events with one line in place of the payload, newest first."""
        return self._list("/events/summary", query, EventSummaryPage, "events", EventSummary)

    @keywords_from(FeedQuery)
    def event_feed(self, **query: Any) -> Feed:
        """Returns the events that were stored since `cursor`, and the cursor to ask with next."""
        return self._call("GET", "/events/feed", Feed, query)

    @keywords_from(EventFilter)
    def error_summary(self, **query: Any) -> ErrorSummary:
        return self._call("GET", "/events/error_summary", ErrorSummary, query)

    def names_in_use(self, kind: str) -> list[str]:
        """Returns the sorted values of one kind, such as `releases`, `models` or `agent_ids`."""
        return self._call("GET", item_path("/events", kind, "kind of name"), list[str])

    @keywords_from(SessionQuery)
    def sessions(self, **query: Any) -> Listing[SessionPage, Session]:
        """Lists sessions with their latest evaluations, newest first."""
        return self._list("/sessions", query, SessionPage, "sessions", Session)

    def session(self, session_id: str) -> Session:
        return self._call("GET", session_path(session_id), Session)

    def export_session(self, session_id: str, *, folded: bool = False) -> bytes:
        """Returns, byte for byte, the request that an evaluator would get now."""
        query = {"transcript": "folded" if folded else "full"}
        return self._send("GET", f"{session_path(session_id)}/export", query).content

    def transcript(self, session_id: str, *, folded: bool = False) -> EvalRequest:
        """Returns the session's export as the model that an evaluator takes."""
        return read_as(EvalRequest, parse_payload(self.export_session(session_id, folded=folded).decode()))

    def delete_session(self, session_id: str) -> Deleted:
        return self._call("DELETE", session_path(session_id), Deleted)

    @keywords_from(PruneQuery)
    def prune(self, **query: Any) -> Pruned:
        """Deletes up to 500 sessions, old ones or one user's. Repeat it until none remains."""
        return self._call("POST", "/prune", Pruned, query)
