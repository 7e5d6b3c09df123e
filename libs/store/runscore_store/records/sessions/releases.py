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
    is_a_release = FacetRow.org_id == slice.scope.org_id, FacetRow.kind == "release"
    releases = select(FacetRow.value, first.c.at).join(first, first.c.at.is_not(None)).where(*is_a_release)
    newest = releases.order_by(first.c.at.desc(), col(FacetRow.value).desc())
    return dict(reversed(await database.read_tuples(slice.scope, newest.limit(most))))


async def load_versions(database: Database, slice: Slice, most: int) -> dict[str, list[str]]:
    """Returns the versions that have scored the slice's sessions, superseded or not, each with its evaluators' names.

    The last two are the newest of the evaluator whose version changed most recently.
    """
    evaluator, version = col(EvaluationRow.evaluator), col(cast(str, EvaluationRow.evaluator_version))
    first_at = func.min(EvaluationRow.completed_at)
    has_changed = func.count().over(partition_by=evaluator) > 1
    changed_at = func.max(first_at).over(partition_by=evaluator)
    in_slice = result_conditions(slice.with_filters(evaluated="any"))
    answered = select(version, evaluator).where(*in_slice, version != "").group_by(version, evaluator)
    newest = answered.order_by(has_changed.desc(), changed_at.desc(), first_at.desc())
    found: dict[str, list[str]] = {}
    for name, its_evaluator in await database.read_tuples(slice.scope, newest.limit(most)):
        found.setdefault(name, []).append(its_evaluator)
    return dict(reversed(found.items()))
