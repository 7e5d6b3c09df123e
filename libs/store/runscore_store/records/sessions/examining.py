"""Looks for failure patterns in sessions that have ended or gone quiet. The sessions must be locked."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from runscore_contracts.conversation.steps import EventMark
from runscore_domain import patterns
from runscore_domain.failures import NEVER_ENDED, FailureSignature
from runscore_domain.new_events import NewEvent
from runscore_domain.session_facts import SessionFacts
from runscore_store.database.connections import Connection

_MARKS = """
SELECT session_id, gist, number, ts, event_type, agent_id, is_error, call_id, tool_name FROM events
WHERE org_id = $1 AND session_id = ANY($2) AND event_type = ANY($3)
"""


class SessionCalls(NamedTuple):
    """Holds one session's calls. A mark's id is its event's number."""

    marks: list[EventMark]
    gists: dict[int, int | None]

    def add_events(self, events: Iterable[NewEvent], numbers: Iterable[int]) -> None:
        for event, number in zip(events, numbers, strict=False):
            if event.event_type in patterns.EVENT_TYPES:
                self.marks.append(event.as_event_mark(number))
                self.gists[number] = event.gist


async def load_calls_by_session(
    connection: Connection, org_id: int, sessions: Iterable[SessionFacts]
) -> defaultdict[str, SessionCalls]:
    found: defaultdict[str, SessionCalls] = defaultdict(lambda: SessionCalls([], {}))
    likely = [one for one in sessions if patterns.may_have_failure_patterns(one.tool_uses, one.tool_results)]
    if wanted := [one.session_id for one in likely]:
        for session_id, gist, *fields in await connection.fetch(_MARKS, org_id, wanted, patterns.EVENT_TYPES):
            found[session_id].marks.append(EventMark(*fields))
            found[session_id].gists[fields[0]] = gist
    return found


def update_failure_patterns(
    facts: SessionFacts, calls: SessionCalls, *, is_quiet: bool = False
) -> list[FailureSignature]:
    """Sets the session's failure patterns, and returns their signatures."""
    found: list[tuple[FailureSignature, datetime, int]] = []
    if patterns.may_have_failure_patterns(facts.tool_uses, facts.tool_results):
        in_order = sorted(calls.marks, key=attrgetter("ts", "id"))
        found += [
            (fault, mark.ts, mark.id) for fault, mark in patterns.find_failure_patterns(in_order, calls.gists)
        ]
    if is_quiet and facts.ended_at is None:
        found.append((NEVER_ENDED, facts.last_event_at, facts.event_count))
    facts.set_failure_patterns(found)
    facts.update_derived_fields(facts.agent_id)
    return [fault for fault, _, _ in found]
