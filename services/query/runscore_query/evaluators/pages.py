"""The evaluator, and the jobs in flight."""

from typing import Any

from fastapi import Response

from runscore_contracts.states import EvaluationStatus
from runscore_domain.filters import EvaluationQuery, JobQuery
from runscore_query.backfills import service as backfills
from runscore_query.evaluations import service as evaluations
from runscore_query.evaluators import service
from runscore_query.web.shell import SignedIn, Viewer, page_router

router = page_router()

_FAILURES = EvaluationQuery(
    status=[EvaluationStatus.ERROR, EvaluationStatus.TIMEOUT], latest_per_session=True, limit=10
)


async def _work(viewer: Viewer) -> dict[str, Any]:
    return {
        "backlog": await viewer.call(service.backlog),
        "backfills": (await viewer.call(backfills.latest))[:10],
        "jobs": await viewer.call(evaluations.jobs, JobQuery()),
        "failures": (await viewer.call(evaluations.page, _FAILURES)).evaluations,
    }


@router.get("/queue")
async def queue_page(viewer: SignedIn) -> Response:
    return viewer.render("queue.html", status=await viewer.call(service.status), **await _work(viewer))


@router.get("/queue/work")
async def queue_work(viewer: SignedIn) -> Response:
    """The part that refreshes itself. It leaves the evaluator alone."""
    return viewer.render("queue_work.html", **await _work(viewer))
