"""Lists the failure groups of a slice."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import product
from typing import Any

from sqlalchemy import cast, column, func, literal, select, text, true, tuple_, union_all
from sqlalchemy.dialects.postgresql import JSONB, aggregate_order_by
from sqlalchemy.types import ARRAY, DateTime, Integer, Numeric, Text
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.causes import Effect, Example, FailureGroup, FailurePage
from runscore_contracts.queries.reports import FailureQuery
from runscore_contracts.states import Permission
from runscore_domain import facets
from runscore_domain.errors import BadQueryError
from runscore_domain.failures import PATTERN_TITLES
from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_row, fetch_rows
from runscore_store.database.paging import split_page
from runscore_store.database.scope import Scope
from runscore_store.records import failure_groups
from runscore_store.slicing.operators import materialized
from runscore_store.slicing.resolving import resolve_measures, split_names
from runscore_store.slicing.selecting import Rows, select_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.failures import FailureGroupRow
from runscore_store.tables.sessions import SessionRow

_TREND_PARTS = 14
_EXAMPLES = 3
_CURSOR = re.compile(r"(\d{1,18})\.([0-9a-f]+)")


def _select_occurrences(slice: Slice) -> Rows:
    """Selects a row for each session and group, with the fields of `runscore_domain.profiles.Occurrence`."""
    each = func.jsonb_each(SessionRow.failures).table_valued("key", column("value", JSONB)).lateral()
    events = func.greatest(cast(each.c.value[0], Integer), 1)
    occurrence = each.c.key.label("id"), events.label("events"), each.c.value.label("occurrence")
    found = select_sessions(slice, *occurrence, SessionRow.session_id, SessionRow.started_at)
    return found.join(each, true()).where(col(SessionRow.failures) != {})


async def load_failure_page(database: Database, slice: Slice, query: FailureQuery) -> FailurePage:
    scope, time = slice.scope, SessionRow.started_at
    async with database.snapshot(scope) as session:
        extent = select_sessions(slice, func.count(), func.min(time), func.max(time))
        total, first, last = await fetch_row(session, extent)
        if not total:
            return FailurePage(groups=[], sessions=0, span=None, next_cursor=None)
        found = await fetch_rows(session, _select_groups(slice, query, first, last))
        rows, cursor = split_page(found, query.limit, lambda row: f"{row.sessions}.{row.id}")
        stored = await failure_groups.load_groups_by_id(session, scope, [row.id for row in rows])
        examples = await _load_examples(session, scope, rows)
        effects = await _load_effects(session, slice, query.measures, list(stored))
    listed = []
    for row in rows:
        group, parts = stored[row.id], Counter(row.parts)
        is_readable = scope.allows(Permission.EVENTS_READ) or group.kind in PATTERN_TITLES
        fields = group.model_dump() | ({} if is_readable else {"title": None, "error_type": None})
        fields |= {name: getattr(row, name) for name in ("events", "sessions", "last_seen")}
        fields |= {"examples": examples[row.id], "effects": effects[row.id]}
        trend = [parts[part] for part in range(_TREND_PARTS)]
        listed.append(FailureGroup(**fields, share=row.sessions / total, trend=trend))
    return FailurePage(groups=listed, sessions=total, span=(first, last), next_cursor=cursor)


def _select_groups(slice: Slice, query: FailureQuery, first: datetime, last: datetime) -> Any:
    rows = _select_occurrences(slice).subquery()
    elapsed = func.date_part("epoch", rows.c.started_at - first) / ((last - first).total_seconds() or 1)
    part = func.least(cast(func.floor(elapsed * _TREND_PARTS), Integer), _TREND_PARTS - 1)
    newest_first = aggregate_order_by(rows.c.session_id, rows.c.started_at.desc(), rows.c.session_id)
    counted = select(
        rows.c.id,
        func.count().label("sessions"),
        func.sum(rows.c.events).label("events"),
        func.max(cast(rows.c.occurrence[2].astext, DateTime(timezone=True))).label("last_seen"),
        func.array_agg(part).label("parts"),
        func.array_agg(newest_first, type_=ARRAY(Text))[1:_EXAMPLES].label("newest"),
    ).group_by(rows.c.id)
    wanted = select(col(FailureGroupRow.id)).where(col(FailureGroupRow.org_id) == slice.scope.org_id)
    for name in ("state", "kind"):
        if values := getattr(query, name):
            wanted = wanted.where(getattr(FailureGroupRow, name).in_(values))
    counted = counted.having(rows.c.id.in_(wanted))
    if query.cursor:
        if not (place := _CURSOR.fullmatch(query.cursor)):
            raise BadQueryError("cursor: pass the `next_cursor` of a page")
        counted = counted.having(tuple_(-func.count(), rows.c.id) > (-int(place[1]), place[2]))
    return counted.order_by(func.count().desc(), rows.c.id).limit(query.limit + 1)


_FAILING_STEPS = text("""
SELECT wanted.id, s.session_id, (
    SELECT id FROM events e WHERE (e.session_id, e.org_id) = (s.session_id, s.org_id)
    AND ts = (s.failures -> wanted.id ->> 1)::timestamptz AND number = (s.failures -> wanted.id -> 3)::int
)
FROM unnest(CAST(:ids AS text[]), CAST(:sessions AS text[])) WITH ORDINALITY AS wanted (id, session_id, place)
JOIN sessions s ON (s.session_id, s.org_id) = (wanted.session_id, :org_id) ORDER BY place
""")


async def _load_examples(
    session: AsyncSession, scope: Scope, groups: Sequence[Any]
) -> dict[str, list[Example]]:
    ids = [group.id for group in groups for _ in group.newest]
    sessions = [session_id for group in groups for session_id in group.newest]
    steps = _FAILING_STEPS.bindparams(ids=ids, sessions=sessions, org_id=scope.org_id)
    found: defaultdict[str, list[Example]] = defaultdict(list)
    for group_id, session_id, event_id in await fetch_rows(session, steps):
        found[group_id].append(Example(session_id=session_id, event_id=event_id))
    return found


async def _load_effects(
    session: AsyncSession, slice: Slice, asked: list[str], ids: list[str]
) -> defaultdict[str, dict[str, Effect]]:
    """Returns each measure's mean in each group and outside it, by the group's id and the measure's name."""
    found: defaultdict[str, dict[str, Effect]] = defaultdict(dict)
    names = await split_names(session, slice.scope, facets.SCORE_KEY, asked)
    measures = await resolve_measures(session, slice, names, "measures")
    lookups = {one.name: one.lookup(slice) for one in measures}
    if not (lookups and ids):
        return found
    values = [cast(lookup.value, Numeric).label(f"m{place}") for place, lookup in enumerate(lookups.values())]
    rows = materialized(select_sessions(slice, SessionRow.failures, *values, lookups=lookups.values()))
    group = func.jsonb_object_keys(rows.c.failures).label("id")
    each = select(group, rows).where(rows.c.failures != {}).subquery()

    def figures(table: Any) -> list[Any]:
        return [function(table.c[value.name]) for value in values for function in (func.count, func.sum)]

    by_group = select(each.c.id, *figures(each)).group_by(each.c.id)
    both = union_all(select(literal(None, Text), *figures(rows)), by_group)
    sums = {group_id: rest for group_id, *rest in await fetch_rows(session, both)}
    for group_id, (place, name) in product(ids, enumerate(lookups)):
        count, total = sums[group_id][2 * place : 2 * place + 2]
        all_count, all_total = sums[None][2 * place : 2 * place + 2]
        if count:
            rest_avg = (all_total - total) / (all_count - count) if all_count > count else None
            found[group_id][name] = Effect(count=count, avg=total / count, rest_avg=rest_avg)
    return found
