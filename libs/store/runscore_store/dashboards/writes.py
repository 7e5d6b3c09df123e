"""Saved dashboards, shared by everyone."""

from uuid import UUID

from sqlalchemy import Executable, delete, func, insert, update
from sqlmodel import col, select

from runscore_domain.dashboards import Dashboard, DashboardRequest
from runscore_store.database import Database, NotFoundError
from runscore_store.tables import DashboardRow


async def list_all(database: Database) -> list[Dashboard]:
    async with database.snapshot() as session:
        rows = await session.exec(select(DashboardRow).order_by(col(DashboardRow.created_at)))
        return [Dashboard.model_validate(row, from_attributes=True) for row in rows]


async def get(database: Database, dashboard_id: UUID) -> Dashboard:
    return await _one(database, select(DashboardRow).where(DashboardRow.id == dashboard_id))


async def create(database: Database, request: DashboardRequest) -> Dashboard:
    return await _one(database, insert(DashboardRow).values(request.model_dump()).returning(DashboardRow))


async def replace(database: Database, dashboard_id: UUID, request: DashboardRequest) -> Dashboard:
    change = update(DashboardRow).where(col(DashboardRow.id) == dashboard_id)
    return await _one(
        database, change.values(**request.model_dump(), updated_at=func.now()).returning(DashboardRow)
    )


async def remove(database: Database, dashboard_id: UUID) -> Dashboard:
    removal = delete(DashboardRow).where(col(DashboardRow.id) == dashboard_id)
    return await _one(database, removal.returning(DashboardRow))


async def _one(database: Database, statement: Executable) -> Dashboard:
    async with database.session() as session:
        row = await session.scalar(statement)
    if row is None:
        raise NotFoundError("no dashboard has that id")
    return Dashboard.model_validate(row, from_attributes=True)
