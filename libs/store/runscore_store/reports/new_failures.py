"""The failure groups that have just appeared in a slice, or have come back."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import exists, func, or_, select, text
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.causes import FailureState
from runscore_domain.alerts import NewFailure
from runscore_domain.failures import failure_title
from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_rows
from runscore_store.database.scope import Scope
from runscore_store.slicing.selecting import select_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.failures import FailureGroupRow
from runscore_store.tables.sessions import NO_PROFILE, SessionRow, has_any_trait

_NEW_FOR = timedelta(days=1)
_GROUP_ID = func.jsonb_object_keys(SessionRow.failures).label("id")


async def load_new_failures(database: Database, slice: Slice, now: datetime) -> list[NewFailure]:
    """Returns every open group that is new or back, the oldest first. The slice's own times are set aside.

    History makes no group new, though it can show that one is old.
    """
    since = now - _NEW_FOR
    async with database.snapshot(slice.scope) as session:
        # Until the stored sessions have been read, an old failure would pass for a new one.
        if await has_unprofiled_sessions(session, slice.scope):
            return []
        live = slice.with_filters(ts_from=since, ts_to=now, history=False)
        recent = await _load_open_groups(session, live, since)
        old = {group.id for group, _, is_back in recent if not is_back and group.first_seen < since}
        # Most old groups are found in the day before, which leaves only rare ones to look for in the whole history.
        unseen = old
        for start in (since - _NEW_FOR, None):
            earlier = slice.with_filters(ts_from=start, ts_to=since - timedelta.resolution)
            unseen = unseen - await _load_groups_present(session, earlier, unseen)
    return [
        NewFailure(group.id, failure_title(group.fault, may_quote=False), runs, is_back)
        for group, runs, is_back in recent
        if group.id not in old or group.id in unseen
    ]


async def _load_open_groups(session: AsyncSession, slice: Slice, since: datetime) -> Sequence[Any]:
    """Returns each group's row, its runs and whether it came back. One that came back counts only its runs since."""
    group, seen = FailureGroupRow, select_sessions(slice, _GROUP_ID, SessionRow.started_at).subquery()
    is_back = func.coalesce(col(group.returned_at) > since, False)
    counts = or_(~is_back, seen.c.started_at > func.coalesce(group.returned_after, since))
    is_open = col(group.org_id) == slice.scope.org_id, col(group.state) == FailureState.OPEN
    groups: Any = (
        select(group, func.count(), is_back).join(seen, seen.c.id == group.id).where(*is_open, counts)
    )
    oldest_first = groups.group_by(group.id, group.org_id).order_by(func.min(seen.c.started_at), group.id)
    return list(await session.exec(oldest_first))


async def _load_groups_present(session: AsyncSession, slice: Slice, ids: set[str]) -> set[str]:
    present = select_sessions(slice, _GROUP_ID).where(has_any_trait("failure", ids)).distinct()
    return {group_id for (group_id,) in await fetch_rows(session, present)} if ids else set()


async def has_unprofiled_sessions(session: AsyncSession, scope: Scope) -> bool:
    waiting = exists().where(col(SessionRow.org_id) == scope.org_id, text(NO_PROFILE))
    return bool(await session.scalar(select(waiting)))
