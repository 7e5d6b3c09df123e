"""The sessions of a slice in groups, and why a measure is worse in some."""

from fastapi import Response

from runscore_contracts.measures import RUN_FACTS
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.reports import BreakdownQuery, ExplainQuery
from runscore_query.causes import service
from runscore_query.evaluations import service as evaluations
from runscore_query.web.shell import SignedIn, page_router

router = page_router()

_OF_A_QUESTION = ("measure", "by", "baseline", "candidate", "lower_is_better", "quotes")


@router.get("/breakdown")
async def breakdown_page(viewer: SignedIn, order: str = "") -> Response:
    filters = viewer.tidy_url_filters("/breakdown")
    filters = filters.with_pairs([] if filters.last_value_of("by") else [("by", "release")])
    query = filters.with_pairs([], ["order"]).parse_as(BreakdownQuery, limit=BreakdownQuery.cap)
    report = await viewer.call(service.break_down, query)
    found = report.figures
    name = order.removeprefix("-")
    if name in found.measures:
        sign = 1 if name == order else -1
        found.groups.sort(
            key=lambda one: (one.measures[name].avg is None, sign * (one.measures[name].avg or 0))
        )
    measured = (pair for group in found.groups for pair in group.measures.items())
    values = ((key, value) for key, figures in measured for value in (figures.avg, figures.p95))
    grader = (await viewer.call(evaluations.load_grader)).with_values_in_view(values)
    return await viewer.render_slice(
        "breakdown.html", filters, by=query.by, order=order, report=report, grader=grader
    )


@router.get("/why")
async def why_page(viewer: SignedIn) -> Response:
    filters = viewer.tidy_url_filters("/why")
    viewer.must_be_able_to(service.explain_measure)
    listed = filters.on_page("/sessions", _OF_A_QUESTION)
    if not filters.last_value_of("measure"):
        in_slice = await viewer.call(service.list_usual_scores, listed.parse_as(SessionFilter))
        filters = filters.with_pairs([("measure", [*in_slice, *RUN_FACTS][0])])
    query = filters.parse_as(ExplainQuery)
    explanation = await viewer.call(service.explain_measure, query)
    means = ((query.measure, mean) for mean in (explanation.avg, explanation.baseline_avg))
    grader = (await viewer.call(evaluations.load_grader)).with_values_in_view(means)
    return await viewer.render_slice(
        "why.html", filters, query=query, explanation=explanation, grader=grader, listed=listed
    )
