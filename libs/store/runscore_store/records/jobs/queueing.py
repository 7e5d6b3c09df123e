"""Makes jobs, and finds those whose message has been lost."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from runscore_contracts.messages import JobDue, Lane, Queue
from runscore_contracts.states import Trigger
from runscore_domain.errors import ConflictError, UnknownSessionError
from runscore_store.database.connections import Connection, Database, Pace
from runscore_store.database.scope import Scope
from runscore_store.records.sessions.locking import lock_sessions
from runscore_store.tables.columns import listed_predicate

GRACE = "interval '5 seconds'"
"""How long a job may stay unclaimed after it is due before its message is taken for lost."""

UNHURRIED = "(backfill_id IS NOT NULL OR trigger = 'recovery')"
MAY_SETTLE = "(attempt_count = 0 AND trigger IN ('agent_end', 'catch_up'))"
"""The jobs that wait for their evaluator's `settle_secs` of quiet."""


class NewJob(NamedTuple):
    session_id: str
    evaluator: str
    trigger: Trigger
    traceparent: str | None = None
    backfill_id: UUID | None = None
    recoveries: int = 0
    is_probe: bool = False
    ignores_sample: bool = False


_AS_MESSAGE = f"org_id, evaluator, session_id, id AS job_id, status AS step, {UNHURRIED} AS backfill"

# The lock keeps a job from outliving an evaluator that is being deleted.
_INSERT = f"""
WITH known AS MATERIALIZED (SELECT name FROM evaluators WHERE org_id = $1 AND name = ANY($3) FOR KEY SHARE)
INSERT INTO jobs (
    org_id, overdue_at, session_id, evaluator, trigger, traceparent, backfill_id, recoveries, is_probe, ignores_sample
)
SELECT $1, runscore_now() + {GRACE}, *
FROM unnest($2::text[], $3::text[], $4::text[], $5::text[], $6::uuid[], $7::int[], $8::bool[], $9::bool[])
     AS new (id, name)
WHERE new.name = ANY(ARRAY(SELECT name FROM known))
ON CONFLICT (org_id, session_id, evaluator) DO NOTHING
RETURNING {_AS_MESSAGE}
"""
_STOP_SETTLING = f"""
UPDATE jobs SET trigger = 'manual', next_attempt_at = runscore_now(), overdue_at = runscore_now() + {GRACE}
WHERE org_id = $1 AND session_id = $2 AND evaluator = ANY($3) AND {MAY_SETTLE} AND next_attempt_at > runscore_now()
RETURNING {_AS_MESSAGE}
"""

_IGNORE_SAMPLE = (
    "UPDATE jobs SET ignores_sample = true WHERE org_id = $1 AND session_id = $2 AND evaluator = ANY($3)"
)

_IN_QUEUE = {
    Queue.JOB: f"NOT {UNHURRIED} AND status = 'pending'",
    Queue.POLL: f"NOT {UNHURRIED} AND status = 'polling'",
    Queue.BACKFILL: UNHURRIED,
}

# The pause doubles, for a job whose messages do arrive at a dispatcher that cannot claim it.
_REMIND = f"""
UPDATE jobs SET reminders = reminders + 1, overdue_at = runscore_now() + {GRACE} * 2 ^ least(reminders + 1, 6)
WHERE id = ANY(ARRAY(
    SELECT id FROM jobs WHERE org_id = $1 AND evaluator = $2 AND {listed_predicate("overdue_at")} AND overdue_at <= $3
    AND {{in_queue}}
    ORDER BY overdue_at LIMIT $4 FOR UPDATE SKIP LOCKED
))
RETURNING {_AS_MESSAGE}
"""

_ALL_OVERDUE = """
UPDATE jobs SET reminders = 0, overdue_at = least(overdue_at, runscore_now())
WHERE id IN (SELECT id FROM jobs WHERE org_id = $1 AND evaluator = $2 AND {in_queue} FOR UPDATE SKIP LOCKED)
"""


async def queue_on_request(
    database: Database,
    scope: Scope,
    session_id: str,
    evaluators: list[str],
    traceparent: str | None,
    *,
    are_named: bool,
) -> list[JobDue]:
    """Queues a job for each evaluator that has none, and hurries any that waits for the session to settle."""
    jobs = [NewJob(session_id, evaluator, Trigger.MANUAL, traceparent) for evaluator in evaluators]
    async with database.transaction() as connection:
        if not await lock_sessions(connection, scope.org_id, [session_id], wait=True):
            raise UnknownSessionError
        made = await insert_jobs(connection, scope.org_id, jobs)
        hurried = await connection.fetch(_STOP_SETTLING, scope.org_id, session_id, evaluators)
        made += [JobDue(**row) for row in hurried]
        if are_named:
            await connection.execute(_IGNORE_SAMPLE, scope.org_id, session_id, evaluators)
    if not made:
        raise ConflictError("an evaluation of this session is already in flight")
    return made


async def insert_jobs(connection: Connection, org_id: int, jobs: Sequence[NewJob]) -> list[JobDue]:
    """Returns the new jobs' messages. The sessions must be locked, and none gets two jobs for one evaluator."""
    if not jobs:
        return []
    return [JobDue(**row) for row in await connection.fetch(_INSERT, org_id, *zip(*jobs, strict=True))]


async def take_overdue(
    database: Database, lane: Lane, queue: Queue, at: datetime, limit: int
) -> list[JobDue]:
    statement = _REMIND.format(in_queue=_IN_QUEUE[queue])
    return [JobDue(**row) for row in await database.fetch(statement, *lane, at, limit)]


async def make_all_overdue(database: Database, lane: Lane, queue: Queue) -> None:
    """Makes every job in the queue due for a new message, after the broker has lost its messages."""
    await database.execute(_ALL_OVERDUE.format(in_queue=_IN_QUEUE[queue]), *lane, pace=Pace.SLOW)
