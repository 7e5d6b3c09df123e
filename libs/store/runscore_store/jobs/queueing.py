"""Makes jobs, and finds the sessions and jobs that the scheduler has to look at."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from uuid import UUID

from runscore_contracts.messages import JobDue
from runscore_contracts.states import Trigger
from runscore_store.database import Connection, Database, NotFoundError

GRACE = "interval '5 seconds'"
"""How long a job may stay unclaimed after it is due before the sweep publishes it again."""


class Candidate(NamedTuple):
    """A locked session that has no job."""

    session_id: str
    traceparent: str | None
    end_waiting: bool
    watched: bool
    incomplete: bool
    idle_secs: float


class NewJob(NamedTuple):
    session_id: str
    trigger: Trigger
    traceparent: str | None
    backfill_id: UUID | None = None


Rule = Callable[[Candidate], NewJob | None]


class UnknownSessionError(NotFoundError):
    def __init__(self) -> None:
        super().__init__("no session has that id")


_CANDIDATES = """
SELECT session_id, traceparent, end_waiting, watched,
       coalesce(earliest_unseen_at <= ended_at, false) AS incomplete,
       extract(epoch FROM now() - arrived_at)::float8 AS idle_secs
FROM sessions s
WHERE NOT EXISTS (SELECT FROM jobs j WHERE j.session_id = s.session_id) AND
"""
_IDLE = "arrived_at <= now() - make_interval(secs => $1) ORDER BY arrived_at LIMIT $2 FOR UPDATE SKIP LOCKED"

_ONE = f"{_CANDIDATES} session_id = $1 FOR UPDATE"
# Each of these matches a partial index, so a sweep costs as much as there is to do.
ENDS_WAITING = f"{_CANDIDATES} end_waiting AND {_IDLE}"
INCOMPLETE = f"{_CANDIDATES} watched AND earliest_unseen_at <= ended_at AND {_IDLE}"
WATCHED = f"{_CANDIDATES} watched AND {_IDLE}"

_INSERT = f"""
WITH made AS (
    INSERT INTO jobs (session_id, trigger, traceparent, backfill_id, overdue_at)
    SELECT *, now() + {GRACE} FROM unnest($1::text[], $2::text[], $3::text[], $4::uuid[])
    ON CONFLICT (session_id) DO NOTHING
    RETURNING id, session_id, status, backfill_id
)
UPDATE sessions s SET end_waiting = false, watched = false
FROM made WHERE s.session_id = made.session_id
RETURNING made.id AS job_id, made.session_id, made.status AS step, made.backfill_id IS NOT NULL AS backfill
"""

# The pause doubles, so a plain backlog puts only a few copies of each message on the broker.
_REMIND = f"""
UPDATE jobs SET reminders = reminders + 1, overdue_at = now() + {GRACE} * 2 ^ least(reminders + 1, 12)
WHERE id = ANY(ARRAY(
    SELECT id FROM jobs WHERE overdue_at <= now() ORDER BY overdue_at LIMIT $1 FOR UPDATE SKIP LOCKED
))
RETURNING id AS job_id, session_id, status AS step, backfill_id IS NOT NULL AS backfill
"""

_ALL_OVERDUE = """
UPDATE jobs SET reminders = 0, overdue_at = least(overdue_at, now())
WHERE id IN (SELECT id FROM jobs FOR UPDATE SKIP LOCKED)
"""


async def queue_if_due(database: Database, session_id: str, rule: Rule) -> list[JobDue]:
    return await _queue_candidates(database, rule, _ONE, session_id)


async def queue_idle(database: Database, kind: str, idle_secs: float, limit: int, rule: Rule) -> list[JobDue]:
    """Apply `rule` to the longest-idle sessions of a `kind`: `ENDS_WAITING`, `INCOMPLETE` or `WATCHED`."""
    return await _queue_candidates(database, rule, kind, idle_secs, limit)


async def _queue_candidates(database: Database, rule: Rule, query: str, *arguments: object) -> list[JobDue]:
    async with database.transaction() as connection:
        jobs = [rule(Candidate(*row)) for row in await connection.fetch(query, *arguments)]
        return await insert_jobs(connection, [job for job in jobs if job])


async def queue_on_request(database: Database, job: NewJob) -> JobDue | None:
    """Returns None if the session has a job in flight."""
    async with database.transaction() as connection:
        if not await lock_session(connection, job.session_id):
            raise UnknownSessionError
        return next(iter(await insert_jobs(connection, [job])), None)


async def lock_session(connection: Connection, session_id: str) -> bool:
    return bool(
        await connection.fetchval("SELECT 1 FROM sessions WHERE session_id = $1 FOR UPDATE", session_id)
    )


async def insert_jobs(connection: Connection, jobs: Sequence[NewJob]) -> list[JobDue]:
    """The sessions must be locked. One that has a job gets no other."""
    if not jobs:
        return []
    return [JobDue(**row) for row in await connection.fetch(_INSERT, *zip(*jobs, strict=True))]


async def take_overdue(database: Database, limit: int) -> list[JobDue]:
    async with database.connection() as connection:
        return [JobDue(**row) for row in await connection.fetch(_REMIND, limit)]


async def make_all_overdue(database: Database) -> None:
    """For when the broker has lost its messages."""
    async with database.connection() as connection:
        await connection.execute(_ALL_OVERDUE)
