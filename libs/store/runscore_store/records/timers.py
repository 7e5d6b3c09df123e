"""Moves every stored timer back when the database's clock has been set back, so that no wait grows by the step.

A timer is a time that work waits on. A time that only records history, such as a result's, is left as it was written.
"""

import asyncio
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import DateTime, Table, case, false, func, or_, select, tuple_, update
from sqlmodel import SQLModel

from runscore_store.database.connections import Connection, Database, Pace

SMALLEST_STEP = timedelta(seconds=2)
"""A smaller step delays work too little to matter."""

_BATCH = 500
_WAIT_FOR_LOCKS_SECS = 0.05
_AT_ONCE = timedelta(0)
# Nothing tells a deadline that was set just after the step from one that was set before it. Most do no harm by coming
# early. The others would cut off a call or a deferred job, so each is left at least the time that it usually gives.
_LEASE = timedelta(seconds=185)
_POLLING = timedelta(hours=1)


class Timers(NamedTuple):
    since: tuple[str, ...] = ()
    """The columns that say when something happened, from which a wait is counted."""
    until: Mapping[str, timedelta] = {}
    """The deadlines, each with the least time that moving it may leave."""


# The tables that can be large come last, so that work goes on before they are done.
TIMERS_BY_TABLE = {
    "evaluators": Timers(
        since=(
            *("on_since", "off_since", "slowed_at", "checked_at"),
            *("served_at", "last_good_at", "last_bad_at"),
        ),
        until={"next_call_at": _AT_ONCE, "probe_at": _AT_ONCE},
    ),
    "turns": Timers(since=("taken_at",)),
    "webhooks": Timers(since=("created_at",), until={"next_attempt_at": _AT_ONCE}),
    "drills": Timers(since=("asked_at",)),
    "faults": Timers(since=("since", "seen_at")),
    "orgs": Timers(since=("pruned_at", "deleted_at")),
    "sign_in_codes": Timers(since=("created_at",)),
    "sign_ins": Timers(until={"expires_at": _AT_ONCE}),
    "backfill_parts": Timers(since=("paused_at",)),
    "recoveries": Timers(since=("failed_at", "tried_at")),
    "jobs": Timers(
        since=("created_at", "attempted_at", "failed_at"),
        until={
            "next_attempt_at": _AT_ONCE,
            "overdue_at": _AT_ONCE,
            "lease_until": _LEASE,
            "poll_deadline": _POLLING,
        },
    ),
    "traces": Timers(since=("arrived_at", "joining_since"), until={"look_at": _AT_ONCE}),
    "unread_senders": Timers(since=("first_seen_at", "last_seen_at")),
    "sessions": Timers(since=("arrived_at", "set_aside_at")),
    "coverage": Timers(since=("arrived_at",)),
}

_TAKE_TURN = "SELECT pg_try_advisory_xact_lock(hashtext('runscore.clock'))"
_READ = "SELECT runscore_now(), (SELECT read_at FROM clock_reading)"
_STORE_READING = """
INSERT INTO clock_reading (read_at) VALUES ($1) ON CONFLICT (is_only_row) DO UPDATE SET read_at = $1
"""


class ClockStep(NamedTuple):
    size: timedelta
    noticed_at: datetime
    earliest_at: datetime
    """The step came between this time and `noticed_at`, which are both on the clock as it is now."""


async def take_turn_to_read_clock(connection: Connection) -> tuple[datetime, datetime | None] | None:
    """Returns the time and the last stored reading, or None while another scheduler's transaction has the turn."""
    if not await connection.fetchval(_TAKE_TURN):
        return None
    # The turn may last for as long as moving the timers takes.
    await connection.execute("SET LOCAL idle_in_transaction_session_timeout = '10min'")
    ((now, last_reading),) = await connection.fetch(_READ)
    return now, last_reading


async def store_clock_reading(connection: Connection, now: datetime) -> None:
    await connection.execute(_STORE_READING, now)


async def move_timers_back(database: Database, step: ClockStep) -> None:
    """Moves the timers in batches that wait for no lock. Doing it again after a crash only makes retries early."""
    for name, timers in TIMERS_BY_TABLE.items():
        table = SQLModel.metadata.tables[name]
        is_ahead, new_values = _condition_and_new_values(table, timers, step)
        key = tuple_(*table.primary_key)
        async with database.session(Pace.SLOW) as session:
            found = await (await session.connection()).execute(select(*table.primary_key).where(is_ahead))
            keys = [tuple(row) for row in found]
        while keys:
            batch, keys = keys[:_BATCH], keys[_BATCH:]
            in_batch = select(*table.primary_key).where(key.in_(batch), is_ahead)
            unlocked = in_batch.with_for_update(skip_locked=True, key_share=True).correlate(None)
            move = update(table).where(key.in_(unlocked)).values(new_values).returning(*table.primary_key)
            async with database.session(Pace.SLOW) as session:
                connection = await session.connection()
                moved = {tuple(row) for row in await connection.execute(move)}
                keys += [tuple(row) for row in await connection.execute(in_batch) if tuple(row) not in moved]
            if not moved:
                await asyncio.sleep(_WAIT_FOR_LOCKS_SECS)


def _condition_and_new_values(table: Table, timers: Timers, step: ClockStep) -> tuple[Any, dict[str, Any]]:
    """Returns which rows have a timer to move, and the new value of each timer in such a row."""
    now = func.runscore_now(type_=DateTime(timezone=True))
    is_from_before_step = or_(false(), *(table.c[name] > now + SMALLEST_STEP for name in timers.since))
    conditions, new_values = [is_from_before_step], {}
    for name in timers.since:
        time = table.c[name]
        # A row's older times move too, which keeps them in order.
        must_move = is_from_before_step & ~time.between(step.earliest_at, now + SMALLEST_STEP)
        new_values[name] = case((must_move, func.least(time - step.size, step.noticed_at)), else_=time)
    for name, least_left in timers.until.items():
        time, soonest = table.c[name], step.noticed_at + least_left
        conditions.append(time > soonest)
        new_values[name] = case((time > soonest, func.greatest(time - step.size, soonest)), else_=time)
    return or_(*conditions), new_values
