"""The evaluator, and the jobs in flight."""

from typing import Any

from fastapi import Response

from runscore_contracts.states import EvaluationStatus, Permission
from runscore_domain.filters import EvaluationQuery, JobQuery
from runscore_query.evaluators.api import get_status
from runscore_query.web.shell import SignedIn, Viewer, page_router
from runscore_store.backfills import writes as backfills
from runscore_store.evaluations import reads as evaluations
from runscore_store.jobs import reads as jobs

router = page_router()

_FAILURES = EvaluationQuery(
    status=[EvaluationStatus.ERROR, EvaluationStatus.TIMEOUT], latest_per_session=True, limit=10
)


async def _work(viewer: Viewer) -> dict[str, Any]:
    database = viewer.backends.database
    return {
        "backlog": await jobs.backlog(database),
        "backfills": (await backfills.latest(database))[:10],
        "jobs": await jobs.page(database, JobQuery()),
        "failures": (await evaluations.page(database, _FAILURES)).evaluations,
    }


@router.get("/queue")
async def queue_page(viewer: SignedIn) -> Response:
    viewer.must(Permission.EVALUATIONS_READ)
    return viewer.render("queue.html", status=await get_status(viewer.backends), **await _work(viewer))


@router.get("/queue/work")
async def queue_work(viewer: SignedIn) -> Response:
    """The part that refreshes itself. It leaves the evaluator alone."""
    viewer.must(Permission.EVALUATIONS_READ)
    return viewer.render("queue_work.html", **await _work(viewer))
