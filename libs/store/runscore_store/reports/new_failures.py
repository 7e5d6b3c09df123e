"""The failure groups that have just appeared in a slice, or have come back."""

from datetime import datetime, timedelta
from itertools import islice

from sqlalchemy import exists, func, literal, select, text
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.causes import FailureState
from runscore_contracts.queries.filters import SessionFilter
from runscore_domain.failures import in_words
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records import failure_groups
from runscore_store.slicing.measured import Runs
from runscore_store.tables.sessions import NO_PROFILE, SessionRow, has_any_trait

_NEW_FOR = timedelta(days=1)
_MOST_LOOKED_AT = 200
_MOST_TOLD = 10


async def of_slice(database: Database, scope: Scope, query: SessionFilter, now: datetime) -> dict[str, str]:
    """Each open one's id, and what to say of it. The slice's own times are set aside."""
    since, found = now - _NEW_FOR, {}
    async with database.snapshot(scope) as session:
        connection = await session.connection()
        # Until the stored sessions have been read, an old failure would pass for a new one.
        if await is_profiling(session, scope):
            return {}
        ever = await Runs.of(session, scope, query.model_copy(update={"ts_from": None, "ts_to": None}))
        started_at, group_id = (
            col(SessionRow.started_at),
            func.jsonb_object_keys(SessionRow.failures).label("id"),
        )
        recent = ever.select(group_id, started_at).where(started_at.between(since, now)).subquery()
        counted = (
            select(recent.c.id, func.count())
            .group_by(recent.c.id)
            .order_by(func.min(recent.c.started_at), recent.c.id)
        )
        sessions = {row[0]: row[1] for row in await connection.execute(counted.limit(_MOST_LOOKED_AT))}
        stored = await failure_groups.by_id(session, scope, list(sessions))
        for name, count in sessions.items():
            if (group := stored.get(name)) is None or group.state != FailureState.OPEN:
                continue
            has_returned = group.returned_at is not None and group.returned_at > since
            if has_returned:
                afterwards = ever.select(func.count()).where(
                    started_at > max(group.returned_after or since, since), has_any_trait("failure", [name])
                )
                if not (count := await connection.scalar(afterwards)):
                    continue
            earlier = (
                ever.select(literal(1)).where(started_at < since, has_any_trait("failure", [name])).exists()
            )
            if has_returned or group.first_seen >= since or not await connection.scalar(select(earlier)):
                news = "A resolved failure is back" if has_returned else "A new failure"
                runs = f"{count:,} run{'s' * (count > 1)}"
                found[name] = f"{news}, in {runs} within a day: {in_words(group.fault, may_quote=False)}"
    return dict(islice(found.items(), _MOST_TOLD))


async def is_profiling(session: AsyncSession, scope: Scope) -> bool:
    waiting = exists().where(col(SessionRow.org_id) == scope.org_id, text(NO_PROFILE))
    return bool(await (await session.connection()).scalar(select(waiting)))
