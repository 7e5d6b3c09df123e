"""Lists labels."""

from typing import Any

from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.fields import split_commas
from runscore_contracts.labels import Label, LabelPage
from runscore_contracts.queries.labels import LabelFilter, LabelQuery
from runscore_domain.labels.definitions import stored_spelling
from runscore_domain.redaction.user_ids import stored_forms
from runscore_store.database.connections import Database
from runscore_store.database.paging import split_page
from runscore_store.database.scope import Scope
from runscore_store.records.labels.keys import load_defined_keys
from runscore_store.tables.labels import LabelRow
from runscore_store.tables.orgs import OrgRow
from runscore_store.tables.sessions import SessionRow


async def load_label_conditions(session: AsyncSession, scope: Scope, query: LabelFilter) -> list[Any]:
    wanted = {name: getattr(query, name) for name in ("session_id", "key", "author", "source")}
    wanted = {name: {*given, *split_commas(given)} for name, given in wanted.items() if given}
    if "key" in wanted:
        stored_keys = await load_defined_keys(session, scope)
        wanted["key"] = {stored_spelling(key, stored_keys) for key in wanted["key"]}
    if "author" in wanted:
        user_key = (await session.exec(select(OrgRow.user_key).where(OrgRow.id == scope.org_id))).one()
        wanted["author"] = set(stored_forms(user_key, wanted["author"]))
    found = [col(LabelRow.org_id) == scope.org_id]
    found += [getattr(LabelRow, name).in_(values) for name, values in wanted.items()]
    return found if query.random is None else [*found, col(LabelRow.random) == query.random]


def label_from_row(row: LabelRow) -> Label:
    trace_id = row.awaited_trace.hex if row.awaited_trace else None
    return Label(**row.model_dump() | {"drawn": None if row.random else row.drawn}, trace_id=trace_id)


async def load_label_page(database: Database, scope: Scope, query: LabelQuery) -> LabelPage:
    async with database.snapshot(scope) as session:
        wanted = await load_label_conditions(session, scope, query)
        listed = select(LabelRow).where(*wanted, LabelRow.id > (query.cursor or 0)).order_by(col(LabelRow.id))
        found = list(await session.exec(listed.limit(query.limit + 1)))
    rows, cursor = split_page(found, query.limit, lambda row: row.id)
    return LabelPage(labels=list(map(label_from_row, rows)), next_cursor=cursor)


async def find_unknown_session_ids(database: Database, scope: Scope, session_ids: set[str]) -> list[str]:
    ours = select(SessionRow.session_id).where(SessionRow.org_id == scope.org_id)
    stored = ours.where(col(SessionRow.session_id).in_(session_ids))
    return sorted(session_ids - set(await database.read_all(scope, stored)))
