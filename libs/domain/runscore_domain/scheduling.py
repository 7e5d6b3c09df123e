"""When a session is evaluated. `decide` is the whole rule; everything else only finds sessions to ask it about."""

from datetime import datetime
from typing import NamedTuple

from runscore_contracts.states import Trigger


class Activity(NamedTuple):
    """A session, as far as scheduling goes. Its events are numbered from 1 in order of arrival."""

    event_count: int
    arrived_at: datetime
    """When the session's latest live event came, on the database's clock."""
    ended_at: datetime | None
    new_end: int
    """The number of an `agent_end` of its own that has come since the scheduler last looked, or 0."""
    earliest_unseen_at: datetime | None
    """The earliest timestamp of the events that this evaluator has not seen."""
    history_tail: int = 0
    """So many of the last events came as history, for which no evaluator is called."""


class Coverage(NamedTuple):
    """Where one evaluator stands with one session. The defaults are those of a pair with no history."""

    seen_count: int = 0
    """The evaluator's latest evaluation saw the events numbered up to this count."""
    known_count: int = 0
    """An end numbered up to this has had its turn: it got a job, or came while one was in flight."""
    due_when_idle: bool = False
    """The unseen events came while the evaluator was on, and have no job yet."""
    incomplete: bool = False
    """Some unseen events are dated within the run, so the latest score is of an incomplete run."""
    arrived_at: datetime | None = None
    """The session's `arrived_at` at the time when the two flags above were set."""


class Schedule(NamedTuple):
    """An evaluator, as far as scheduling goes. A time of None or 0 turns its rule off."""

    on_since: datetime | None = None
    """When the evaluator was last enabled, or None if it was never off before."""
    off_since: datetime | None = None
    inactivity_timeout_secs: float | None = None
    catch_up_secs: float | None = None
    covers_it: bool = True
    """The session is within the evaluator's filters and sample."""

    def was_on_at(self, moment: datetime, now: datetime) -> bool:
        # A start that lies ahead is from before the clock was set back, so it precedes what has just come.
        had_started = self.on_since is None or self.on_since <= moment or moment <= now < self.on_since
        had_stopped = self.off_since is not None and self.off_since <= moment
        return had_started and not had_stopped


class Decision(NamedTuple):
    trigger: Trigger | None
    """Why a job is to be made now, if one is."""
    coverage: Coverage


def decide(
    session: Activity, coverage: Coverage, evaluator: Schedule, has_job: bool, now: datetime
) -> Decision:
    unseen_at = session.earliest_unseen_at
    incomplete = unseen_at is not None and session.ended_at is not None and unseen_at <= session.ended_at
    # What came while the evaluator was off is history, which a paid judge is not sent unasked.
    was_owed = coverage.due_when_idle and coverage.arrived_at == session.arrived_at
    came_while_on = was_owed or evaluator.was_on_at(session.arrived_at, now)
    has_unseen_live_event = session.event_count - session.history_tail > coverage.seen_count
    is_owed = has_unseen_live_event and evaluator.covers_it and came_while_on

    def has_been_idle(seconds: float | None) -> bool:
        return bool(seconds and (now - session.arrived_at).total_seconds() >= seconds)

    if not is_owed or has_job or evaluator.off_since is not None:
        trigger = None
    elif session.new_end > coverage.known_count:
        trigger = Trigger.AGENT_END
    elif incomplete and has_been_idle(evaluator.catch_up_secs):
        trigger = Trigger.CATCH_UP
    elif has_been_idle(evaluator.inactivity_timeout_secs):
        trigger = Trigger.INACTIVITY
    else:
        trigger = None

    updated = Coverage(
        seen_count=coverage.seen_count,
        known_count=session.event_count,
        due_when_idle=is_owed and trigger is None,
        incomplete=incomplete,
        arrived_at=session.arrived_at,
    )
    return Decision(trigger, updated)
