"""Makes jobs, and finds those whose message has been lost."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from runscore_contracts.messages import JobDue, Lane, Queue
from runscore_contracts.states import Trigger
from runscore_domain.errors import ConflictError, UnknownSessionError
from runscore_store.columns import listed
from runscore_store.database import Connection, Database, Pace
from runscore_store.scope import Scope
from runscore_store.sessions.locking import lock

GRACE = "interval '5 seconds'"
"""How long a job may stay unclaimed after it is due before its message is taken for lost."""


class NewJob(NamedTuple):
    session_id: str
    evaluator: str
    trigger: Trigger
    traceparent: str | None = None
    backfill_id: UUID | None = None


_AS_MESSAGE = (
    "org_id, evaluator, session_id, id AS job_id, status AS step, backfill_id IS NOT NULL AS backfill"
)

_INSERT = f"""
INSERT INTO jobs (org_id, overdue_at, session_id, evaluator, trigger, traceparent, backfill_id)
SELECT $1, runscore_now() + {GRACE}, * FROM unnest($2::text[], $3::text[], $4::text[], $5::text[], $6::uuid[])
ON CONFLICT (org_id, session_id, evaluator) DO NOTHING
RETURNING {_AS_MESSAGE}
"""

_IN_QUEUE = {
    Queue.JOB: "backfill_id IS NULL AND status = 'pending'",
    Queue.POLL: "backfill_id IS NULL AND status = 'polling'",
    Queue.BACKFILL: "backfill_id IS NOT NULL",
}

# The pause doubles, for a job whose messages do arrive at a dispatcher that cannot claim it.
_REMIND = f"""
UPDATE jobs SET reminders = reminders + 1, overdue_at = runscore_now() + {GRACE} * 2 ^ least(reminders + 1, 6)
WHERE id = ANY(ARRAY(
    SELECT id FROM jobs WHERE org_id = $1 AND evaluator = $2 AND {listed("overdue_at")} AND overdue_at <= $3
    AND {{in_queue}}
    ORDER BY overdue_at LIMIT $4 FOR UPDATE SKIP LOCKED
))
RETURNING {_AS_MESSAGE}
"""

_ALL_OVERDUE = """
UPDATE jobs SET reminders = 0, overdue_at = least(overdue_at, runscore_now())
WHERE id IN (SELECT id FROM jobs WHERE org_id = $1 AND evaluator = $2 AND {in_queue} FOR UPDATE SKIP LOCKED)
"""


async def queue_on_request(database: Database, scope: Scope, job: NewJob) -> JobDue:
    async with database.transaction() as connection:
        if not await lock(connection, scope.org_id, [job.session_id], wait=True):
            raise UnknownSessionError
        made = await insert_jobs(connection, scope.org_id, [job])
    if not made:
        raise ConflictError("an evaluation of this session is already in flight")
    return made[0]


async def insert_jobs(connection: Connection, org_id: int, jobs: Sequence[NewJob]) -> list[JobDue]:
    """The sessions must be locked. One that has a job for that evaluator gets no other."""
    if not jobs:
        return []
    return [JobDue(**row) for row in await connection.fetch(_INSERT, org_id, *zip(*jobs, strict=True))]


async def take_overdue(
    database: Database, lane: Lane, queue: Queue, at: datetime, limit: int
) -> list[JobDue]:
    statement = _REMIND.format(in_queue=_IN_QUEUE[queue])
    async with database.connection() as connection:
        return [JobDue(**row) for row in await connection.fetch(statement, *lane, at, limit)]


async def make_all_overdue(database: Database, lane: Lane, queue: Queue) -> None:
    """For when the broker has lost its messages."""
    async with database.connection(Pace.SLOW) as connection:
        await connection.execute(_ALL_OVERDUE.format(in_queue=_IN_QUEUE[queue]), *lane)
