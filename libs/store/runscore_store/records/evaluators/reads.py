"""Which evaluators there are, and how each is doing."""

import json
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import JSON, and_, func, inspect
from sqlmodel import col, select

from runscore_contracts.evaluators import DEFAULT_EVALUATOR, CoverageCounts, Evaluator, JobCounts
from runscore_contracts.messages import Lane
from runscore_contracts.states import EvaluationState, EvaluationStatus
from runscore_domain.health import HealthSigns, assess_health
from runscore_domain.redaction.masking import Redactor
from runscore_store.database import clock
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records.orgs.reads import load_ingest_policy
from runscore_store.slicing import states
from runscore_store.slicing.operators import Conditions, list_index_condition
from runscore_store.tables.columns import listed_predicate
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.evaluators import EvaluatorRow
from runscore_store.tables.jobs import JOB_COUNTS
from runscore_store.tables.sessions import SessionRow

_JSON_COLUMNS = [column.name for column in inspect(EvaluatorRow).columns if isinstance(column.type, JSON)]
_COVERED_SESSIONS = 1000
_REACHED_SESSIONS = 10_000

_JOBS = f"""
SELECT e.org_id, e.name, j.*,
       (SELECT count(*) FROM recoveries WHERE org_id = e.org_id AND evaluator = e.name) AS to_recover
FROM evaluators e, LATERAL (
    SELECT {JOB_COUNTS},
           greatest(0, extract(epoch FROM runscore_now() - min(coalesce(lease_until, next_attempt_at))
               FILTER (WHERE backfill_id IS NULL AND trigger <> 'recovery'))) AS longest_due_secs,
           greatest(0, extract(epoch FROM runscore_now() - min(attempted_at) FILTER (WHERE status = 'polling')))
               AS longest_polling_secs
    FROM jobs WHERE org_id = e.org_id AND evaluator = e.name
) AS j WHERE $1::int IS NULL OR e.org_id = $1
"""
_RESULTS = f"FROM evaluations WHERE org_id = $1 AND evaluator = $2 AND {listed_predicate('started_at')}"
_LATENCY = f"""
SELECT percentile_cont(ARRAY[0.5, 0.95]) WITHIN GROUP (ORDER BY duration_ms) FROM (
    SELECT duration_ms {_RESULTS} AND status = 'done' AND completed_at > runscore_now() - interval '7 days'
    ORDER BY completed_at DESC LIMIT 200
) AS latest
"""
_FIGURE_BY_STATE = {
    **dict.fromkeys((EvaluationState.QUEUED, EvaluationState.EVALUATING, EvaluationState.PAUSED), "waiting"),
    **dict.fromkeys((EvaluationState.OPEN, EvaluationState.NO_EVALUATOR), "unscored"),
    EvaluationState.FILTERED: "filtered",
    EvaluationState.NOT_SAMPLED: "not_sampled",
}


async def list_evaluators(database: Database, scope: Scope | None) -> list[EvaluatorRow]:
    """Returns the organisation's evaluators with `default` first, or with no scope those of every organisation."""
    # Almost every read begins with this, so it takes one round trip and no transaction.
    query = "SELECT * FROM evaluators WHERE $1::int IS NULL OR org_id = $1 ORDER BY name <> $2, name"
    rows = await database.fetch(query, scope and scope.org_id, DEFAULT_EVALUATOR)
    return [
        EvaluatorRow(**{**row, **{name: json.loads(row[name] or "null") for name in _JSON_COLUMNS}})
        for row in rows
    ]


async def load_redactor(database: Database, scope: Scope) -> Redactor | None:
    """Returns what masks the words of the organisation's evaluators, or None if its redaction is off."""
    async with database.connection() as connection:
        return (await load_ingest_policy(connection, scope.org_id)).redactor


async def has_been_checked(database: Database, lane: Lane) -> bool:
    query = "SELECT checked_at FROM evaluators WHERE org_id = $1 AND name = $2"
    return await database.fetchval(query, *lane) is not None


async def describe_evaluators(
    database: Database, scope: Scope | None, rows: list[EvaluatorRow]
) -> list[Evaluator]:
    now = await clock.database_now(database)
    counted = await database.fetch(_JOBS, scope and scope.org_id)
    jobs = {Lane(row["org_id"], row["name"]): JobCounts(**row) for row in counted}
    return [_describe_evaluator(row, jobs.get(row.lane, JobCounts()), now) for row in rows]


def _describe_evaluator(row: EvaluatorRow, jobs: JobCounts, now: datetime) -> Evaluator:
    return Evaluator(
        **row.model_dump(),
        url=row.endpoint,
        is_configured_by_env=row.is_configured_by_env,
        has_token=None if row.is_configured_by_env else row.sealed_token is not None,
        health=assess_health(HealthSigns(*(getattr(row, name) for name in HealthSigns._fields)), jobs, now),
        jobs=jobs,
    )


async def count_coverage(database: Database, row: EvaluatorRow) -> CoverageCounts:
    ours = _sessions_of(row.org_id)
    newest = select(SessionRow.started_at).where(*ours).order_by(col(SessionRow.started_at).desc())
    its_status = select(EvaluationRow.status).where(
        EvaluationRow.session_id == SessionRow.session_id,
        EvaluationRow.org_id == row.org_id,
        EvaluationRow.evaluator == row.name,
        col(EvaluationRow.is_latest),
    )
    async with database.snapshot() as session:
        since = (await session.exec(newest.offset(_COVERED_SESSIONS - 1).limit(1))).first()
        each = select(states.evaluation_state_column(row).label("state"), its_status.scalar_subquery())
        found = each.where(*ours, *([col(SessionRow.started_at) >= since] if since else [])).subquery()
        counts = await session.exec(select(found.c[0], found.c[1], func.count()).group_by(*found.c))
        totals: dict[str, int] = {}
        for state, result, count in counts:
            name = _FIGURE_BY_STATE.get(state, "scored" if result == EvaluationStatus.DONE else "failed")
            totals[name] = totals.get(name, 0) + count
    return CoverageCounts(since=since, **totals)


async def latency_percentiles_ms(database: Database, lane: Lane) -> list[float | None]:
    """Returns the median and the 95th percentile of the durations of the evaluator's latest results."""
    return list(await database.fetchval(_LATENCY, *lane) or (None, None))


class ReachCounts(NamedTuple):
    sessions: int
    """How many of the latest sessions were looked at."""
    in_filters: int
    in_sample: int
    first_started_at: datetime | None


async def count_reach(
    database: Database, scope: Scope, filters: dict[str, list[str]], sample_rate: float
) -> ReachCounts:
    in_filters, in_sample = states.coverage_conditions(filters, sample_rate)
    reach = in_filters.label("in_filters"), and_(in_filters, in_sample).label("in_sample")
    ours = select(SessionRow.started_at, *reach).where(*_sessions_of(scope.org_id))
    latest = ours.order_by(col(SessionRow.started_at).desc()).limit(_REACHED_SESSIONS).subquery()
    counts = func.count(), func.count().filter(latest.c.in_filters), func.count().filter(latest.c.in_sample)
    (found,) = await database.read_tuples(scope, select(*counts, func.min(latest.c.started_at)))
    return ReachCounts(*found)


async def latest_ended_session_ids(
    database: Database, scope: Scope, filters: dict[str, list[str]], most: int
) -> list[str]:
    ours = select(SessionRow.session_id).where(*_sessions_of(scope.org_id))
    wanted = ours.where(*states.coverage_conditions(filters, 1), col(SessionRow.ended_at).is_not(None))
    return await database.read_all(scope, wanted.order_by(col(SessionRow.started_at).desc()).limit(most))


def _sessions_of(org_id: int) -> Conditions:
    return [col(SessionRow.org_id) == org_id, list_index_condition(SessionRow.started_at)]
