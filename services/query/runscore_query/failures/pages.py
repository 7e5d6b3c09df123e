"""The failure groups of a slice, beside the kinds that judges have named."""

from typing import Annotated

from fastapi import Form, Response

from runscore_contracts.causes import FailureState, StateChange
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.reports import BreakdownQuery, FailureQuery
from runscore_contracts.queries.syntax import Grouping
from runscore_query.causes import service as causes
from runscore_query.evaluations import service as evaluations
from runscore_query.failures import service
from runscore_query.sessions import service as sessions
from runscore_query.web.paths import PathText
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect
from runscore_query.web.url_filters import WINDOWS, UrlFilters

router = page_router()

_OWN = ("state", "kind", "measures")
_MOST_EFFECTS = 2
_MOST_KINDS = 3
# So many sessions are grouped in about 0.15 s.
_FEW = 30_000


@router.get("/failures")
async def failures_page(viewer: SignedIn) -> Response:
    filters = viewer.tidy_url_filters("/failures")
    if filters.last_value_of("window") == "auto":
        return redirect((await _narrowed_to_a_quick_window(viewer, filters.with_pairs([], ["window"]))).url())
    offer = await viewer.call(evaluations.load_filter_offer, filters.pairs)
    state = filters.last_value_of("state") or "open"
    listed = filters.on_page("/sessions", _OWN)
    scores = [value for name, value in filters.pairs if name == "measures"]
    if not scores:
        scores = (await viewer.call(causes.list_usual_scores, listed.parse_as(SessionFilter)))[:_MOST_EFFECTS]
    query = filters.parse_as(FailureQuery, cursor=filters.cursor, state=[state], measures=scores)
    page, slice = await viewer.call(service.list_failure_groups, query)
    kinds = {}
    for key in offer.category_keys[:_MOST_KINDS]:
        by_kind = listed.parse_as(BreakdownQuery, by=f"score:{key}", measures=scores, limit=10)
        kinds[key] = await viewer.call(causes.break_down, by_kind)
    effects = ((key, one.avg) for group in page.groups for key, one in group.effects.items())
    return viewer.render(
        "failures.html",
        filters=filters,
        slice=slice,
        state=state,
        page=page,
        scores=scores,
        kinds=kinds,
        by_failure=Grouping("failure"),
        grader=(await viewer.call(evaluations.load_grader)).with_values_in_view(effects),
        offer=offer,
    )


async def _narrowed_to_a_quick_window(viewer: Viewer, filters: UrlFilters) -> UrlFilters:
    """All of the slice if it is small, and else the longest window that is, unless that is empty."""
    chosen = filters
    for narrowed in (filters, *(filters.with_pairs([("window", one)]) for one in reversed(WINDOWS))):
        query = narrowed.on_page("/sessions", _OWN).parse_as(SessionFilter)
        found = await viewer.call(sessions.count_sessions_up_to, query, _FEW + 1)
        chosen = narrowed if found else chosen
        if found <= _FEW:
            break
    return chosen


@router.post("/failures/{group_id}")
async def mark_failure(group_id: PathText, to: Annotated[FailureState, Form()], viewer: SignedIn) -> Response:
    await viewer.call(service.change_failure, group_id, StateChange(state=to))
    return redirect(viewer.url_filters("/failures").url())
