"""Makes failure groups as their sessions are written, and keeps their states."""

from collections.abc import Collection, Iterable
from datetime import datetime

from sqlalchemy import func
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.causes import FailureState
from runscore_contracts.states import Permission
from runscore_domain import phrases
from runscore_domain.errors import NotFoundError
from runscore_domain.failures import FailureSignature, failure_title
from runscore_domain.session_facts import SessionFacts
from runscore_store.database.connections import Connection, Database
from runscore_store.database.scope import Scope
from runscore_store.tables.failures import FailureGroupRow
from runscore_store.tables.sessions import SessionRow, has_any_trait

_MAKE = """
INSERT INTO failure_groups (org_id, id, kind, tool, error_type, title, first_seen, first_release)
SELECT $1, * FROM unnest($2::text[], $3::text[], $4::text[], $5::text[], $6::text[], $7::timestamptz[], $8::text[])
ORDER BY 2 ON CONFLICT DO NOTHING
"""
# Only a group that changes is locked, so that writers do not queue for a common one.
_KEEP_UP = """
WITH changed AS (
    SELECT seen.*, is_earlier, has_returned
    FROM unnest($2::text[], $3::timestamptz[], $4::text[], $5::timestamptz[]) AS seen (id, at, release, newest_start)
    JOIN failure_groups g ON g.id = ANY($2) AND (g.id, g.org_id) = (seen.id, $1), LATERAL (SELECT
        (at, release IS NULL, coalesce(release, '') COLLATE "C")
            < (first_seen, first_release IS NULL, coalesce(first_release, '')) AS is_earlier,
        coalesce(newest_start > resolved_up_to, false) AS has_returned
    ) AS found WHERE is_earlier OR has_returned ORDER BY g.id FOR NO KEY UPDATE OF g
)
UPDATE failure_groups g SET
    first_seen = CASE WHEN is_earlier THEN at ELSE first_seen END,
    first_release = CASE WHEN is_earlier THEN release ELSE first_release END,
    state = CASE WHEN has_returned THEN 'open' ELSE state END,
    resolved_up_to = CASE WHEN NOT has_returned THEN resolved_up_to END,
    returned_after = CASE WHEN has_returned THEN resolved_up_to ELSE returned_after END,
    returned_at = CASE WHEN has_returned THEN runscore_now() ELSE returned_at END
FROM changed WHERE g.id = ANY($2) AND (g.id, g.org_id) = (changed.id, $1)
"""
_HAND_ON = """
UPDATE failure_groups g SET (state, resolved_up_to) = (old.state, old.resolved_up_to)
FROM unnest($2::text[], $3::text[]) AS moved (old_id, new_id) JOIN failure_groups old ON old.id = old_id
WHERE old.org_id = $1 AND (g.id, g.org_id) = (new_id, $1) AND g.state = 'open' AND old.state <> 'open'
"""


async def hand_on_states(connection: Connection, org_id: int, moves: Collection[tuple[str, str]]) -> None:
    """Each move is the id of the group that an event was in, and of the one that it is in after being read again."""
    if moves:
        await connection.execute(_HAND_ON, org_id, *zip(*moves, strict=True))


async def record_failure_groups(
    connection: Connection, org_id: int, sessions: Iterable[SessionFacts], faults: Iterable[FailureSignature]
) -> None:
    """`faults` are the failures that the sessions may have for the first time."""
    first: dict[str, tuple[datetime, bool, str | None]] = {}
    newest_start: dict[str, datetime] = {}
    for session in sessions:
        for name, occurrence in session.failures.items():
            seen = occurrence.first_at, session.release is None, session.release
            first[name] = min(first.get(name, seen), seen)
            newest_start[name] = max(newest_start.get(name, session.started_at), session.started_at)
    if new := [(one.id, *one, *first[one.id][::2]) for one in set(faults) if one.id in first]:
        await connection.execute(_MAKE, org_id, *zip(*new, strict=True))
    if rows := [(name, at, release, newest_start[name]) for name, (at, _, release) in first.items()]:
        await connection.execute(_KEEP_UP, org_id, *zip(*rows, strict=True))


async def load_groups_by_id(
    session: AsyncSession, scope: Scope, ids: Collection[str]
) -> dict[str, FailureGroupRow]:
    wanted = select(FailureGroupRow).where(
        FailureGroupRow.org_id == scope.org_id, col(FailureGroupRow.id).in_(ids)
    )
    return {row.id: row for row in await session.exec(wanted)} if ids else {}


async def load_failure_titles(session: AsyncSession, scope: Scope, ids: Collection[str]) -> dict[str, str]:
    may_quote = scope.allows(Permission.EVENTS_READ)
    rows = await load_groups_by_id(session, scope, ids)
    return {name: failure_title(row.fault, may_quote=may_quote) for name, row in rows.items()}


async def set_failure_group_state(
    database: Database, scope: Scope, group_id: str, state: FailureState
) -> None:
    async with database.session() as session:
        row = await session.get(FailureGroupRow, (group_id, scope.org_id), with_for_update=True)
        if row is None:
            raise NotFoundError("no failure group has that id")
        if row.state == state:
            return
        newest = select(func.least(func.max(SessionRow.started_at), func.runscore_now())).where(
            SessionRow.org_id == scope.org_id, has_any_trait("failure", [group_id])
        )
        up_to = await session.scalar(newest) if state is FailureState.RESOLVED else None
        row.state, row.resolved_up_to, row.returned_at = state, up_to, None


async def find_titles_holding(database: Database, scope: Scope, words: str, most: int) -> dict[str, str]:
    """Returns the titles, by group id, of up to `most` failure groups that hold the words."""
    may_quote = scope.allows(Permission.EVENTS_READ)
    quoting = [FailureGroupRow.error_type, FailureGroupRow.title] if may_quote else []
    searched = [FailureGroupRow.id, FailureGroupRow.tool, *quoting]
    wanted = select(FailureGroupRow.id).where(
        FailureGroupRow.org_id == scope.org_id,
        func.concat_ws(": ", *searched).regexp_match(phrases.phrase_regexes(words)[0]),
    )
    async with database.snapshot(scope) as session:
        return await load_failure_titles(session, scope, (await session.exec(wanted.limit(most))).all())
