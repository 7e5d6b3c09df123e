"""A list of evaluations, for the figures that may count a session twice."""

from fastapi import Response

from runscore_contracts.queries.lists import EvaluationQuery
from runscore_query.evaluations import service
from runscore_query.web.shell import SignedIn, page_router

router = page_router()

_COUNT_UP_TO = 10_000


@router.get("/results")
async def results_page(viewer: SignedIn) -> Response:
    filters = viewer.url_filters("/results")
    query = filters.parse_as(EvaluationQuery, cursor=filters.cursor, time_field="started_at")
    page = await viewer.call(service.list_evaluations, query)
    total = await viewer.call(service.count_evaluations, query, _COUNT_UP_TO + 1)
    grader = (await viewer.call(service.load_grader)).with_results_in_view(page.evaluations)
    return viewer.render(
        "results.html", filters=filters, page=page, total=total, count_up_to=_COUNT_UP_TO, grader=grader
    )
