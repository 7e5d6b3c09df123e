"""When releases and evaluators' versions were first seen. Their names say nothing of their order."""

from datetime import datetime

from sqlalchemy import func
from sqlmodel import col, select

from runscore_store.database.connections import Database
from runscore_store.slicing.selecting import result_conditions, select_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.facets import FacetRow
from runscore_store.tables.sessions import SessionRow


async def load_release_starts(database: Database, slice: Slice, most: int) -> dict[str, datetime]:
    """Returns the start of the slice's first session in each of its newest releases, oldest first."""
    starts = select_sessions(slice, func.min(SessionRow.started_at).label("at"))
    first = starts.where(col(SessionRow.release) == FacetRow.value).lateral()
    releases = select(FacetRow.value, first.c.at).join(first, first.c.at.is_not(None))
    newest = releases.where(FacetRow.org_id == slice.scope.org_id, FacetRow.kind == "release").order_by(
        first.c.at.desc(), col(FacetRow.value).desc()
    )
    async with database.snapshot(slice.scope) as session:
        return dict(reversed((await session.exec(newest.limit(most))).all()))


async def load_versions(database: Database, slice: Slice, most: int) -> list[str]:
    """Returns the newest versions that scored the slice's sessions, oldest first. Superseded results count too."""
    version = col(EvaluationRow.evaluator_version)
    answered = select(version).where(
        *result_conditions(slice.with_filters(evaluated="any")), version.is_not(None)
    )
    newest = answered.group_by(version).order_by(func.min(EvaluationRow.completed_at).desc(), version.desc())
    async with database.snapshot(slice.scope) as session:
        return [name for name in await session.exec(newest.limit(most)) if name][::-1]
