"""Sums up a run whose spans are held, without any of its words."""

from collections import Counter

from runscore_contracts.status import HeldRunSummary
from runscore_domain.new_events import NewEvent
from runscore_ingest.held_traces.early_events import CALL_EVENT_TYPES


def summarise_held_run(trace_id: str, events: list[NewEvent], *, has_session: bool) -> HeldRunSummary | None:
    """`events` are what the held spans would become. A run with a session is listed only while calls are held."""
    calls = [event for event in events if event.event_type in CALL_EVENT_TYPES]
    if not (calls if has_session else events):
        return None
    first, counts = (calls or events)[0], Counter(event.event_type for event in calls)
    return HeldRunSummary(
        session_id=None if first.session_id == trace_id else first.session_id,
        agent_id=first.agent_id,
        model_calls=counts["model_response"],
        tool_calls=counts["tool_use"],
        started_at=min(event.ts for event in events),
    )
