"""Stores results that were made elsewhere, and makes their external evaluators."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID, uuid4

from runscore_contracts.evaluations import NewEvaluation
from runscore_contracts.evaluators import EvaluatorKind
from runscore_contracts.limits import MAX_EVALUATORS
from runscore_contracts.states import EvaluationStatus
from runscore_domain.errors import BadBodyError, ConflictError, RunscoreError, UnknownSessionError
from runscore_domain.next_step import Result
from runscore_domain.redaction.masking import Redactor
from runscore_store.database.connections import Connection, Database, Pace
from runscore_store.database.scope import Scope
from runscore_store.records import audit
from runscore_store.records.evaluations import copies, recording
from runscore_store.records.orgs.reads import load_ingest_policy
from runscore_store.records.sessions.locking import lock_sessions

# A sender's clock may be this far ahead. Its result is then dated now.
_CLOCK_TOLERANCE = timedelta(minutes=5)

# An organisation's requests take turns, so that two of them cannot store one id or make one evaluator.
_TAKE_TURN = "SELECT runscore_now() FROM pg_advisory_xact_lock(hashtext('runscore.posting'), $1)"
_ENDS = """
SELECT session_id, coalesce(ended_at, last_event_at) FROM sessions WHERE org_id = $1 AND session_id = ANY($2)
"""
_LATEST = """
SELECT session_id, evaluator, evaluation_id, completed_at, is_extra FROM evaluations
WHERE org_id = $1 AND session_id = ANY($2) AND is_latest
"""
# A job's id becomes that of its result.
_OWNERS_OF_IDS = """
SELECT evaluation_id, session_id, evaluator FROM evaluations WHERE org_id = $1 AND evaluation_id = ANY($2)
UNION ALL SELECT id, session_id, evaluator FROM jobs WHERE org_id = $1 AND id = ANY($2)
"""
_KINDS = "SELECT name, kind FROM evaluators WHERE org_id = $1 FOR KEY SHARE"
_MAKE_EVALUATOR = """
INSERT INTO evaluators (org_id, name, kind, enabled, on_since, off_since)
SELECT $1, $2, 'external', false, now, now FROM runscore_now() AS now ON CONFLICT DO NOTHING RETURNING true
"""
_SUPERSEDE = "UPDATE evaluations SET is_latest = false WHERE org_id = $1 AND evaluation_id = ANY($2)"
_INSERT = f"""
INSERT INTO evaluations (
    org_id, {copies.COLUMNS}, event_count, trigger, attempt_count, duration_ms,
    evaluation_id, session_id, evaluator, completed_at, is_latest, is_extra,
    status, error, scores, reasoning, summary, evaluator_version
)
SELECT $1, {copies.VALUES}, s.event_count, 'posted', 1, 0,
       id, given.session_id, evaluator, completed_at, is_latest, is_extra,
       status, error, scores::json, reasoning::json, summary, evaluator_version
FROM unnest(
    $2::uuid[], $3::text[], $4::text[], $5::timestamptz[], $6::bool[], $7::bool[],
    $8::text[], $9::text[], $10::text[], $11::text[], $12::text[], $13::text[]
) WITH ORDINALITY AS given (
    id, session_id, evaluator, completed_at, is_latest, is_extra,
    status, error, scores, reasoning, summary, evaluator_version, turn
), LATERAL (SELECT * FROM sessions WHERE org_id = $1 AND session_id = given.session_id LIMIT 1) AS s
ORDER BY turn
RETURNING {recording.RETURNED_COLUMNS}
"""


@dataclass
class _DatedResult:
    evaluation_id: UUID
    completed_at: datetime
    is_extra: bool
    is_latest: bool = True


Outcomes = dict[int, UUID | RunscoreError]
"""For the place of each posted result, this holds the id under which it is stored, or why it is refused."""


async def store_posted_results(
    database: Database, scope: Scope, posted: Mapping[int, NewEvaluation]
) -> Outcomes:
    async with database.transaction(Pace.SLOW, scope) as connection:
        session_ids = {one.session_id for one in posted.values()}
        locked = list(await lock_sessions(connection, scope.org_id, session_ids, wait=True))
        now = await connection.fetchval(_TAKE_TURN, scope.org_id)
        outcomes, new = await _sort_out_refused_and_repeated(connection, scope, posted, set(locked), now)
        if new:
            await _insert_results(connection, scope.org_id, new, locked, now)
    return outcomes


async def _sort_out_refused_and_repeated(
    connection: Connection,
    scope: Scope,
    posted: Mapping[int, NewEvaluation],
    session_ids: set[str],
    now: datetime,
) -> tuple[Outcomes, dict[UUID, NewEvaluation]]:
    """Returns the outcomes, and by id the results that are to be stored. It makes the evaluators that those need."""
    given_ids = [one.evaluation_id for one in posted.values() if one.evaluation_id]
    owners = {
        row[0]: tuple(row[1:]) for row in await connection.fetch(_OWNERS_OF_IDS, scope.org_id, given_ids)
    }
    kinds = {row["name"]: row["kind"] for row in await connection.fetch(_KINDS, scope.org_id)}
    outcomes: Outcomes = {}
    new = {}
    for place, one in posted.items():
        evaluation_id, owner = one.evaluation_id or uuid4(), (one.session_id, one.evaluator)
        if one.session_id not in session_ids:
            outcomes[place] = UnknownSessionError()
        elif one.completed_at and one.completed_at > now + _CLOCK_TOLERANCE:
            outcomes[place] = BadBodyError("completed_at: it lies in the future")
        elif owners.get(evaluation_id, owner) != owner:
            outcomes[place] = ConflictError("evaluation_id: a result of another session or evaluator has it")
        elif refusal := await _make_evaluator_or_refuse(connection, scope, one.evaluator, kinds):
            outcomes[place] = refusal
        else:
            outcomes[place] = evaluation_id
            if evaluation_id not in owners:
                owners[evaluation_id], new[evaluation_id] = owner, one
    return outcomes, new


async def _make_evaluator_or_refuse(
    connection: Connection, scope: Scope, name: str, kinds: dict[str, str]
) -> RunscoreError | None:
    """Returns why results cannot be posted under the name, if they cannot. A new evaluator is added to `kinds`."""
    if name not in kinds:
        if list(kinds.values()).count(EvaluatorKind.EXTERNAL) >= MAX_EVALUATORS:
            return BadBodyError(f"evaluator: the limit is {MAX_EVALUATORS} external ones; delete one first")
        if await connection.fetchval(_MAKE_EVALUATOR, scope.org_id, name):
            kinds[name] = EvaluatorKind.EXTERNAL
            await audit.add_audit_entry(connection, scope, "evaluator.created", name, 'kind: "external"')
    if kinds.get(name) != EvaluatorKind.EXTERNAL:
        return ConflictError(f"evaluator: {name} is one that Runscore calls; post under another name")
    return None


async def _insert_results(
    connection: Connection,
    org_id: int,
    new: Mapping[UUID, NewEvaluation],
    session_ids: list[str],
    now: datetime,
) -> None:
    ends = {row[0]: row[1] for row in await connection.fetch(_ENDS, org_id, session_ids)}
    latest_by_session: defaultdict[str, dict[str, _DatedResult]] = defaultdict(dict)
    for session_id, evaluator, *fields in await connection.fetch(_LATEST, org_id, session_ids):
        latest_by_session[session_id][evaluator] = _DatedResult(*fields)
    were_latest = [one for latest in latest_by_session.values() for one in latest.values()]
    dated = [
        _place_among_latest(evaluation_id, one, latest_by_session[one.session_id], ends[one.session_id], now)
        for evaluation_id, one in new.items()
    ]
    await connection.execute(
        _SUPERSEDE, org_id, [one.evaluation_id for one in were_latest if not one.is_latest]
    )

    redactor = (await load_ingest_policy(connection, org_id)).redactor
    results = {evaluation_id: _masked_result(one, redactor) for evaluation_id, one in new.items()}
    rows: list[tuple[Any, ...]] = [
        (
            *(
                its.evaluation_id,
                one.session_id,
                one.evaluator,
                its.completed_at,
                its.is_latest,
                its.is_extra,
            ),
            *recording.reply_columns(results[its.evaluation_id]),
        )
        for one, its in zip(new.values(), dated, strict=True)
    ]
    recorded = await connection.fetch(_INSERT, org_id, *zip(*rows, strict=True))
    measured = {key: recording.scores_by_measure(new[key].evaluator, one) for key, one in results.items()}
    await recording.record_numbers(connection, recorded, measured)
    await recording.record_categories_and_names(connection, org_id, recorded, measured)


def _place_among_latest(
    evaluation_id: UUID, posted: NewEvaluation, latest: dict[str, _DatedResult], end: datetime, now: datetime
) -> _DatedResult:
    """`latest` holds the session's latest result by each evaluator. The new result joins it unless it is older."""
    earlier = latest.get(posted.evaluator)
    if stated := end if posted.at_end else posted.completed_at:
        completed_at = min(stated, now)
    else:
        # This keeps a session's results in order if the clock steps back.
        completed_at = max(now, earlier.completed_at) if earlier else now
    result = _DatedResult(evaluation_id, completed_at, is_extra=earlier.is_extra if earlier else bool(latest))
    if earlier and completed_at < earlier.completed_at:
        result.is_latest = False
    else:
        latest[posted.evaluator] = result
        if earlier:
            earlier.is_latest = False
    return result


def _masked_result(posted: NewEvaluation, redactor: Redactor | None) -> Result:
    is_done = posted.status == "done"
    said = {"scores": posted.scores, "reasoning": posted.reasoning, "summary": posted.summary}
    fields: dict[str, Any] = said if is_done else {"error": posted.error}
    result = Result(EvaluationStatus(posted.status), evaluator_version=posted.evaluator_version, **fields)
    return redactor.masked_result(result) if redactor else result
