"""Locks sessions, asks the scheduler's rule about each with each evaluator, and writes down its answers."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import datetime
from typing import Any, NamedTuple

from sqlmodel import col, select

from runscore_contracts.messages import JobDue
from runscore_domain.scheduling import Activity, Coverage, Schedule
from runscore_store.database.connections import Connection, Database
from runscore_store.database.scope import ENV_EVALUATOR_LANE, Scope
from runscore_store.records.jobs.queueing import NewJob, insert_jobs
from runscore_store.records.sessions.locking import lock_sessions
from runscore_store.slicing.operators import one_of
from runscore_store.slicing.states import coverage_conditions
from runscore_store.tables.columns import sql_and_arguments
from runscore_store.tables.scheduling import ANY_CHANGE, DUE_WHEN_IDLE, INCOMPLETE
from runscore_store.tables.sessions import SessionRow


class Candidate(NamedTuple):
    """A locked session and one of its organisation's evaluators."""

    session_id: str
    evaluator: str
    activity: Activity
    coverage: Coverage
    schedule: Schedule
    has_job: bool
    now: datetime
    traceparent: str | None


Rule = Callable[[Candidate], tuple[NewJob | None, Coverage]]

# Taking the change and reading the session in one statement, under the lock, means that no event slips between.
_TAKE_CHANGES_AND_READ = """
WITH change AS (DELETE FROM session_changes WHERE org_id = $1 AND session_id = ANY($2) RETURNING *)
SELECT s.session_id, s.event_count, s.arrived_at, s.started_at, s.ended_at, s.history_tail,
       CASE WHEN c.end_number > c.count_before THEN c.end_number ELSE 0 END AS new_end,
       CASE WHEN coalesce(v.seen_count, 0) = 0 THEN s.started_at WHEN v.seen_count < s.event_count THEN (
           SELECT min(ts) FROM events WHERE org_id = $1 AND session_id = s.session_id AND number > v.seen_count
       ) END AS earliest_unseen_at,
       v.seen_count, v.known_count, v.due_when_idle, v.incomplete, v.arrived_at AS flagged_arrival,
       e.name, e.on_since, e.off_since, e.inactivity_timeout_secs, e.filters::text, e.sample_rate,
       (SELECT true FROM jobs WHERE (org_id, session_id, evaluator) = ($1, s.session_id, e.name)) AS has_job,
       runscore_now() AS now,
       CASE WHEN c.session_id IS NULL THEN v.traceparent ELSE c.traceparent END AS traceparent
FROM sessions s
JOIN evaluators e ON e.org_id = $1 AND e.kind <> 'external'
LEFT JOIN change c ON c.session_id = s.session_id
LEFT JOIN LATERAL (
    SELECT * FROM coverage WHERE (org_id, session_id, evaluator) = ($1, s.session_id, e.name) LIMIT 1
) v ON true
WHERE s.org_id = $1 AND s.session_id = ANY($2) ORDER BY s.arrived_at, s.started_at
"""

_WRITE_COVERAGE = """
INSERT INTO coverage (
    org_id, session_id, evaluator, started_at, traceparent,
    seen_count, known_count, due_when_idle, incomplete, arrived_at
)
SELECT $1, * FROM unnest(
    $2::text[], $3::text[], $4::timestamptz[], $5::text[],
    $6::int[], $7::int[], $8::bool[], $9::bool[], $10::timestamptz[]
)
ON CONFLICT (org_id, session_id, evaluator) DO UPDATE SET
    started_at = excluded.started_at, traceparent = excluded.traceparent, known_count = excluded.known_count,
    due_when_idle = excluded.due_when_idle, incomplete = excluded.incomplete, arrived_at = excluded.arrived_at
"""

_CHANGES = f"SELECT session_id FROM session_changes WHERE {ANY_CHANGE} AND org_id = {{}}"
_ORGS_WITH_CHANGES = f"SELECT id FROM orgs o, LATERAL ({_CHANGES.format('o.id')} ORDER BY 1 LIMIT 1) AS first"
_PAGE_OF_CHANGES = f"{_CHANGES.format('$1')} AND session_id > $2 ORDER BY 1 LIMIT $3"


def _idle_sql(condition: str, seconds: str) -> str:
    """`condition` is that of a partial index, so a sweep costs as much as there is to do."""
    return f"""
    SELECT e.org_id, idle.session_id FROM evaluators e, LATERAL (
        SELECT session_id FROM coverage v
        WHERE v.org_id = e.org_id AND v.evaluator = e.name AND {condition}
          AND v.arrived_at <= runscore_now() - make_interval(secs => {seconds})
          AND NOT EXISTS (SELECT FROM jobs WHERE (org_id, session_id, evaluator) = (v.org_id, v.session_id, e.name))
        ORDER BY v.arrived_at LIMIT $1
    ) AS idle WHERE e.off_since IS NULL AND {seconds} > 0
    """


IDLE = f"{_idle_sql(INCOMPLETE, '$2::float8')} UNION {_idle_sql(DUE_WHEN_IDLE, 'e.inactivity_timeout_secs')}"


async def plan_jobs(
    database: Database, org_id: int, session_ids: Collection[str], rule: Rule, *, wait: bool
) -> tuple[list[JobDue], set[str]]:
    """Returns the new jobs and the ids of the sessions looked at. Without `wait`, a locked session is passed over."""
    # Should a crash of Postgres undo this, the changes are back in the outbox.
    async with database.transaction(scope=Scope(org_id), may_be_lost=True) as connection:
        locked = await lock_sessions(connection, org_id, session_ids, wait=wait)
        rows = await connection.fetch(_TAKE_CHANGES_AND_READ, org_id, list(locked))
        return await _apply_rule(connection, org_id, rows, rule), locked


async def _apply_rule(connection: Connection, org_id: int, rows: list[Any], rule: Rule) -> list[JobDue]:
    jobs, changed = [], []
    covered = await _session_ids_in_reach(connection, org_id, rows)
    for row in rows:
        covers_it = row["name"] not in covered or row["session_id"] in covered[row["name"]]
        # Lists of unscored sessions start from the rows of `default`, so it has one even for a session out of reach.
        if not covers_it and row["seen_count"] is None and (org_id, row["name"]) != ENV_EVALUATOR_LANE:
            continue
        candidate = _candidate_from_row(row, covers_it=covers_it)
        job, coverage = rule(candidate)
        if job:
            jobs.append(job)
        # Most pairs get their first job at the first look, and their row only with its result.
        if coverage != candidate.coverage and not (job and row["seen_count"] is None):
            changed.append((row["session_id"], row["name"], row["started_at"], row["traceparent"], *coverage))
    if changed:
        await connection.execute(_WRITE_COVERAGE, org_id, *zip(*changed, strict=True))
    return await insert_jobs(connection, org_id, jobs)


async def _session_ids_in_reach(connection: Connection, org_id: int, rows: list[Any]) -> dict[str, set[str]]:
    """Returns, for each evaluator that has filters or a sample, the ids of the sessions within them."""
    narrow = {row["name"]: row for row in rows if row["filters"] != "{}" or row["sample_rate"] < 1}
    if not narrow:
        return {}
    is_locked = one_of(SessionRow.session_id, list({row[0] for row in rows}))
    ours = select(SessionRow.session_id).where(col(SessionRow.org_id) == org_id, is_locked)
    covered = {}
    for name, row in narrow.items():
        within = coverage_conditions(json.loads(row["filters"]), row["sample_rate"])
        found = await connection.fetch(*sql_and_arguments(ours.where(*within)))
        covered[name] = {session_id for (session_id,) in found}
    return covered


def _candidate_from_row(row: Any, *, covers_it: bool) -> Candidate:
    stored = ("seen_count", "known_count", "due_when_idle", "incomplete", "flagged_arrival")
    return Candidate(
        session_id=row["session_id"],
        evaluator=row["name"],
        activity=Activity(*(row[name] for name in Activity._fields)),
        coverage=Coverage() if row["seen_count"] is None else Coverage(*(row[name] for name in stored)),
        schedule=Schedule(
            row["on_since"], row["off_since"], row["inactivity_timeout_secs"], covers_it=covers_it
        ),
        has_job=bool(row["has_job"]),
        now=row["now"],
        traceparent=row["traceparent"],
    )


async def load_org_ids_with_changes(database: Database) -> list[int]:
    return [org_id for (org_id,) in await database.fetch(_ORGS_WITH_CHANGES)]


async def changed_session_ids(database: Database, org_id: int, after: str, limit: int) -> list[str]:
    """Returns a page of the organisation's outbox, in order. `after` is a session's id."""
    return [session_id for (session_id,) in await database.fetch(_PAGE_OF_CHANGES, org_id, after, limit)]


async def idle_session_ids(database: Database, catch_up_secs: float, limit: int) -> dict[int, list[str]]:
    """Returns by organisation the sessions that may have been quiet long enough: `limit` an evaluator and rule."""
    found: defaultdict[int, list[str]] = defaultdict(list)
    for org_id, session_id in await database.fetch(IDLE, limit, catch_up_secs):
        found[org_id].append(session_id)
    return found
