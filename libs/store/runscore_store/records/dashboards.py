"""Reads and writes dashboards, which everyone in an organisation shares."""

from contextlib import suppress
from datetime import datetime
from uuid import UUID

from sqlalchemy import ColumnElement, Executable, and_, delete, func, update
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, select

from runscore_contracts.dashboards import Dashboard, DashboardRequest
from runscore_domain.errors import ConflictError, NotFoundError
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.tables.dashboards import DashboardRow


async def load_dashboards(database: Database, scope: Scope) -> list[Dashboard]:
    listed = select(DashboardRow).where(DashboardRow.org_id == scope.org_id)
    rows = await database.read_all(scope, listed.order_by(col(DashboardRow.created_at)))
    return [Dashboard.model_validate(row, from_attributes=True) for row in rows]


async def load_dashboard(database: Database, scope: Scope, dashboard_id: UUID) -> Dashboard:
    return await _fetch_dashboard(database, select(DashboardRow).where(_where_id_is(scope, dashboard_id)))


async def create_dashboard(
    database: Database, scope: Scope, request: DashboardRequest, dashboard_id: UUID
) -> Dashboard:
    fields = request.model_dump()
    new = insert(DashboardRow).values(**fields, id=dashboard_id, org_id=scope.org_id)
    is_ours = _where_id_is(scope, dashboard_id)
    once = new.on_conflict_do_update(index_elements=["id"], set_=fields, where=is_ours)
    return await _fetch_dashboard(database, once.returning(DashboardRow))


async def replace_dashboard(
    database: Database, scope: Scope, dashboard_id: UUID, request: DashboardRequest, seen_at: datetime | None
) -> Dashboard:
    change = update(DashboardRow).values(**request.model_dump(), updated_at=func.runscore_now())
    is_as_seen = [col(DashboardRow.updated_at) == seen_at] if seen_at else []
    guarded = change.where(_where_id_is(scope, dashboard_id), *is_as_seen)
    with suppress(NotFoundError):
        return await _fetch_dashboard(database, guarded.returning(DashboardRow))
    stored = await load_dashboard(database, scope, dashboard_id)
    if stored.model_dump(include=set(DashboardRequest.model_fields)) != request.model_dump():
        raise ConflictError("it has been changed since you opened it")
    return stored


async def delete_dashboard(database: Database, scope: Scope, dashboard_id: UUID) -> Dashboard:
    deletion = delete(DashboardRow).where(_where_id_is(scope, dashboard_id))
    return await _fetch_dashboard(database, deletion.returning(DashboardRow))


def _where_id_is(scope: Scope, dashboard_id: UUID) -> ColumnElement[bool]:
    return and_(col(DashboardRow.org_id) == scope.org_id, col(DashboardRow.id) == dashboard_id)


async def _fetch_dashboard(database: Database, statement: Executable) -> Dashboard:
    async with database.session() as session:
        row = await session.scalar(statement)
    if row is None:
        raise NotFoundError("no dashboard has that id")
    return Dashboard.model_validate(row, from_attributes=True)
