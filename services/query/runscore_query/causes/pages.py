"""The sessions of a slice in groups, and why a measure is worse in some."""

from fastapi import Response

from runscore_contracts.causes import Finding, Group
from runscore_contracts.measures import OF_RUNS
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.lists import worst_first
from runscore_contracts.queries.reports import BreakdownQuery, ExplainQuery
from runscore_contracts.queries.syntax import write_score_range
from runscore_query.causes import service
from runscore_query.evaluations import service as evaluations
from runscore_query.web.shell import SignedIn, page_router, redirect
from runscore_query.web.url_filters import UrlFilters, pairs_of, url_of

router = page_router()

_OF_A_QUESTION = ("measure", "by", "baseline", "candidate", "lower_is_better", "quotes")
_OWN = ("by", "measures", "order", "limit")


@router.get("/breakdown")
async def breakdown_page(viewer: SignedIn, order: str = "") -> Response:
    filters = viewer.filters("/breakdown")
    if filters.is_untidy:
        return redirect(filters.url())
    filters = filters.adding([] if filters.value_of("by") else [("by", "release")])
    query = filters.adding([], ["order"]).query(BreakdownQuery, limit=BreakdownQuery.cap)
    found, grouping, listed = (
        await viewer.call(service.breakdown, query),
        query.grouping,
        filters.at("/sessions", _OWN),
    )

    def sessions_of(group: Group) -> UrlFilters:
        if group.value is None:
            return listed.adding([("without", query.by)])
        return listed.narrowed_to(grouping, group.value)

    name = order.removeprefix("-")
    if name in found.measures:
        sign = 1 if name == order else -1
        found.groups.sort(
            key=lambda one: (one.measures[name].avg is None, sign * (one.measures[name].avg or 0))
        )
    grader = (await viewer.call(evaluations.grader)).over(
        (key, end)
        for one in found.groups
        for key, figures in one.measures.items()
        for end in (figures.avg, figures.p95)
    )
    return viewer.render(
        "breakdown.html",
        filters=filters,
        by=query.by,
        order=order,
        breakdown=found,
        sessions_of=sessions_of,
        has_measure=write_score_range,
        worst_first=worst_first,
        grader=grader,
        offer=await viewer.call(evaluations.offer, filters.pairs),
    )


@router.get("/why")
async def why_page(viewer: SignedIn) -> Response:
    filters = viewer.filters("/why")
    if filters.is_untidy:
        return redirect(filters.url())
    offer = await viewer.call(evaluations.offer, filters.pairs)
    if not filters.value_of("measure"):
        in_slice = await viewer.call(
            service.usual_scores, filters.at("/sessions", _OF_A_QUESTION).query(SessionFilter)
        )
        filters = filters.adding([("measure", [*in_slice, *OF_RUNS][0])])
    query = filters.query(ExplainQuery)
    explanation = await viewer.call(service.explain, query)

    def sessions_url(finding: Finding) -> str:
        sort = worst_first(query.measure, lower_is_better=explanation.lower_is_better)
        return url_of(
            "/sessions",
            [*pairs_of(finding.filters), ("score_filters", write_score_range(query.measure)), ("sort", sort)],
        )

    return viewer.render(
        "why.html",
        filters=filters,
        query=query,
        explanation=explanation,
        sessions_url=sessions_url,
        worst_url=filters.at("/sessions", _OF_A_QUESTION).url(sort=f"-{query.measure}"),
        offer=offer,
    )
