"""The failure groups that have just appeared in a slice, or have come back."""

from datetime import datetime, timedelta
from itertools import islice

from sqlalchemy import exists, func, select, text
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.causes import FailureState
from runscore_contracts.figures import count_with_noun
from runscore_contracts.queries.syntax import Grouping
from runscore_domain.failures import failure_title
from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_rows
from runscore_store.database.scope import Scope
from runscore_store.records import failure_groups
from runscore_store.slicing.selecting import count_sessions, select_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.sessions import NO_PROFILE, SessionRow

_NEW_FOR = timedelta(days=1)
_MOST_LOOKED_AT = 200
_MOST_TOLD = 10


async def load_new_failures(database: Database, slice: Slice, now: datetime) -> dict[str, str]:
    """Returns each open group's id, and what to say of it. The slice's own times are set aside."""
    scope, since, found = slice.scope, now - _NEW_FOR, {}
    ever, started_at = slice.with_filters(ts_from=None, ts_to=None), col(SessionRow.started_at)
    async with database.snapshot(scope) as session:
        # Until the stored sessions have been read, an old failure would pass for a new one.
        if await has_unprofiled_sessions(session, scope):
            return {}
        group_id = func.jsonb_object_keys(SessionRow.failures).label("id")
        recent = select_sessions(ever, group_id, started_at).where(started_at.between(since, now)).subquery()
        counted = (
            select(recent.c.id, func.count())
            .group_by(recent.c.id)
            .order_by(func.min(recent.c.started_at), recent.c.id)
        )
        sessions = {row[0]: row[1] for row in await fetch_rows(session, counted.limit(_MOST_LOOKED_AT))}
        stored = await failure_groups.load_groups_by_id(session, scope, list(sessions))
        for name, count in sessions.items():
            if (group := stored.get(name)) is None or group.state != FailureState.OPEN:
                continue
            has_returned = group.returned_at is not None and group.returned_at > since
            in_group = ever.in_group(Grouping("failure"), name)
            if has_returned:
                returned_from = max(group.returned_after or since, since) + timedelta.resolution
                if not (count := await count_sessions(session, in_group.with_filters(ts_from=returned_from))):
                    continue
            earlier = in_group.with_filters(ts_to=since - timedelta.resolution)
            if has_returned or group.first_seen >= since or not await count_sessions(session, earlier, 1):
                news = "A resolved failure is back" if has_returned else "A new failure"
                title = failure_title(group.fault, may_quote=False)
                found[name] = f"{news}, in {count_with_noun(count, 'run')} within a day: {title}"
    return dict(islice(found.items(), _MOST_TOLD))


async def has_unprofiled_sessions(session: AsyncSession, scope: Scope) -> bool:
    waiting = exists().where(col(SessionRow.org_id) == scope.org_id, text(NO_PROFILE))
    return bool(await session.scalar(select(waiting)))
