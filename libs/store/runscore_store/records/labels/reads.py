"""Lists labels."""

from typing import Any

from sqlmodel import col, select

from runscore_contracts.fields import split_commas
from runscore_contracts.labels import Label, LabelPage
from runscore_contracts.queries.labels import LabelFilter, LabelQuery
from runscore_store.database.connections import Database
from runscore_store.database.paging import split_page
from runscore_store.database.scope import Scope
from runscore_store.tables.labels import LabelRow
from runscore_store.tables.sessions import SessionRow


def label_conditions_for(scope: Scope, query: LabelFilter) -> list[Any]:
    found: list[Any] = [col(LabelRow.org_id) == scope.org_id]
    for name in ("session_id", "key", "author", "source"):
        if given := getattr(query, name):
            found.append(getattr(LabelRow, name).in_({*given, *split_commas(given)}))
    return found if query.random is None else [*found, col(LabelRow.random) == query.random]


def label_from_row(row: LabelRow) -> Label:
    return Label(**row.model_dump() | {"drawn": None if row.random else row.drawn})


async def load_label_page(database: Database, scope: Scope, query: LabelQuery) -> LabelPage:
    listed = select(LabelRow).where(*label_conditions_for(scope, query), LabelRow.id > (query.cursor or 0))
    found = await database.read_all(scope, listed.order_by(col(LabelRow.id)).limit(query.limit + 1))
    rows, cursor = split_page(found, query.limit, lambda row: row.id)
    return LabelPage(labels=list(map(label_from_row, rows)), next_cursor=cursor)


async def find_unknown_session_ids(database: Database, scope: Scope, session_ids: set[str]) -> list[str]:
    ours = select(SessionRow.session_id).where(SessionRow.org_id == scope.org_id)
    stored = ours.where(col(SessionRow.session_id).in_(session_ids))
    return sorted(session_ids - set(await database.read_all(scope, stored)))
