"""Reads and writes dashboards, which everyone in an organisation shares."""

from uuid import UUID

from sqlalchemy import ColumnElement, Executable, and_, delete, func, insert, update
from sqlmodel import col, select

from runscore_domain.dashboards import Dashboard, DashboardRequest
from runscore_domain.errors import NotFoundError
from runscore_store.dashboards.tables import DashboardRow
from runscore_store.database import Database
from runscore_store.scope import Scope


async def list_all(database: Database, scope: Scope) -> list[Dashboard]:
    listed = select(DashboardRow).where(DashboardRow.org_id == scope.org_id)
    async with database.snapshot() as session:
        rows = await session.exec(listed.order_by(col(DashboardRow.created_at)))
        return [Dashboard.model_validate(row, from_attributes=True) for row in rows]


async def get(database: Database, scope: Scope, dashboard_id: UUID) -> Dashboard:
    return await _one(database, select(DashboardRow).where(_is(scope, dashboard_id)))


async def create(database: Database, scope: Scope, request: DashboardRequest) -> Dashboard:
    new = insert(DashboardRow).values(**request.model_dump(), org_id=scope.org_id)
    return await _one(database, new.returning(DashboardRow))


async def replace(
    database: Database, scope: Scope, dashboard_id: UUID, request: DashboardRequest
) -> Dashboard:
    change = update(DashboardRow).values(**request.model_dump(), updated_at=func.runscore_now())
    return await _one(database, change.where(_is(scope, dashboard_id)).returning(DashboardRow))


async def remove(database: Database, scope: Scope, dashboard_id: UUID) -> Dashboard:
    return await _one(database, delete(DashboardRow).where(_is(scope, dashboard_id)).returning(DashboardRow))


def _is(scope: Scope, dashboard_id: UUID) -> ColumnElement[bool]:
    return and_(col(DashboardRow.org_id) == scope.org_id, col(DashboardRow.id) == dashboard_id)


async def _one(database: Database, statement: Executable) -> Dashboard:
    async with database.session() as session:
        row = await session.scalar(statement)
    if row is None:
        raise NotFoundError("no dashboard has that id")
    return Dashboard.model_validate(row, from_attributes=True)
