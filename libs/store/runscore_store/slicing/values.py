"""A session's value of a measure, as SQL."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Double, and_, exists, func, select
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.measures import OF_LABELS, OF_RUNS
from runscore_domain import facets
from runscore_domain.errors import BadQueryError
from runscore_store.database.scope import Scope
from runscore_store.records.labels import reads as label_reads
from runscore_store.tables.facets import FacetRow
from runscore_store.tables.labels import LabelRow
from runscore_store.tables.sessions import MEASURED, SessionRow


def _its_labels(name: str) -> ColumnElement[bool]:
    return and_(
        col(LabelRow.org_id) == SessionRow.org_id,
        col(LabelRow.key) == name.removeprefix(OF_LABELS),
        col(LabelRow.session_id) == SessionRow.session_id,
    )


def of_a_run(name: str) -> ColumnElement[Any]:
    if name in MEASURED:
        return MEASURED[name]
    return (
        select(func.avg(LabelRow.number, type_=Double))
        .where(_its_labels(name))
        .correlate(SessionRow)
        .scalar_subquery()
    )


def has_a_value(name: str) -> ColumnElement[bool]:
    """For labels, in a form that lets Postgres start from the few sessions that have any."""
    if name in MEASURED:
        return of_a_run(name).is_not(None)
    return exists().where(_its_labels(name), col(LabelRow.number).is_not(None)).correlate(SessionRow)


async def check_measures(session: AsyncSession, scope: Scope, names: Collection[str], field: str) -> None:
    known = select(col(FacetRow.value)).where(
        col(FacetRow.org_id) == scope.org_id,
        col(FacetRow.kind) == facets.SCORE_KEY,
        col(FacetRow.value).in_(names),
    )
    of_labels = [name for name in names if name.startswith(OF_LABELS)]
    labelled = {OF_LABELS + key for key in await label_reads.keys(session, scope)} if of_labels else set()
    if (
        unknown := set(names)
        - set(OF_RUNS)
        - labelled
        - set(await (await session.connection()).scalars(known))
    ):
        raise BadQueryError(
            f"{field}: no session has a number for {min(unknown)[:100]}; a text score is a `by`, as score:KEY"
        )
