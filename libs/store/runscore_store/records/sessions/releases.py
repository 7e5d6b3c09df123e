"""When releases and evaluators' versions were first seen. Their names say nothing of their order."""

from datetime import datetime
from typing import cast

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
    return dict(reversed(await database.read_tuples(slice.scope, newest.limit(most))))


async def load_versions(database: Database, slice: Slice, most: int) -> dict[str, list[str]]:
    """Returns the versions that have scored the slice's sessions, superseded or not, each with its evaluators' names.

    The last two are the newest of the evaluator whose version changed most recently.
    """
    evaluator, version = col(EvaluationRow.evaluator), col(cast(str, EvaluationRow.evaluator_version))
    first_at = func.min(EvaluationRow.completed_at)
    has_changed, changed_at = (
        figure.over(partition_by=evaluator) for figure in (func.count(), func.max(first_at))
    )
    answered = select(version, evaluator).where(
        *result_conditions(slice.with_filters(evaluated="any")), version != ""
    )
    newest = answered.group_by(version, evaluator).order_by(
        (has_changed > 1).desc(), changed_at.desc(), first_at.desc()
    )
    found: dict[str, list[str]] = {}
    for name, its_evaluator in await database.read_tuples(slice.scope, newest.limit(most)):
        found.setdefault(name, []).append(its_evaluator)
    return dict(reversed(found.items()))
