"""The sessions grid, and the same slice as CSV."""

from collections import Counter

from fastapi import Response
from fastapi.responses import StreamingResponse

from runscore_contracts.api import Session
from runscore_contracts.states import Permission
from runscore_domain.filters import SessionQuery
from runscore_query.sessions import spreadsheet
from runscore_query.web.choices import choices
from runscore_query.web.grading import Grader
from runscore_query.web.shell import SignedIn, page_router, redirect
from runscore_query.web.url_filters import WINDOWS, UrlFilters
from runscore_store.facets.names import Facet
from runscore_store.sessions import reads as sessions

router = page_router()

_COUNT_UP_TO = 10_000
# No index holds sessions by score, so each one counted costs several look-ups.
_COUNT_BY_SCORE_UP_TO = 1000
_SCORE_COLUMNS = 6


def _score_columns(rows: list[Session]) -> list[str]:
    """The commonest keys, in the evaluator's order. The rest share a last column; none is hidden."""
    keys = Counter(key for row in rows if row.latest_evaluation for key in row.latest_evaluation.scores or ())
    commonest = dict(keys.most_common(_SCORE_COLUMNS))
    return [key for key in keys if key in commonest]


@router.get("/sessions")
async def grid_page(viewer: SignedIn) -> Response:
    viewer.must(Permission.EVALUATIONS_READ)
    filters = UrlFilters.read("/sessions", viewer.request.query_params)
    if filters.is_untidy(viewer.request.query_params):
        return redirect(filters.url())
    database, evaluator_set = viewer.backends.database, await viewer.backends.evaluator_is_set()
    query = filters.query(SessionQuery, cursor=filters.cursor)
    page = await sessions.page(database, query, evaluator_set=evaluator_set)
    columns = _score_columns(page.sessions)
    results = [row.latest_evaluation for row in page.sessions if row.latest_evaluation]
    count_up_to = _COUNT_BY_SCORE_UP_TO if query.score_filters else _COUNT_UP_TO
    return viewer.render(
        "grid.html",
        filters=filters,
        page=page,
        columns=columns,
        has_more_scores=any(key not in columns for result in results for key in result.scores or ()),
        total=await sessions.count(database, query, count_up_to + 1, evaluator_set=evaluator_set),
        evaluator_set=evaluator_set,
        count_up_to=count_up_to,
        grader=await Grader.load(database),
        windows=WINDOWS,
        offered=await choices(
            database, Facet.ENVIRONMENT, Facet.SESSION_AGENT, Facet.RELEASE, Facet.SCORE_KEY
        ),
    )


@router.get("/sessions.csv")
async def grid_as_csv(viewer: SignedIn) -> Response:
    viewer.must(Permission.EVALUATIONS_READ)
    query = UrlFilters.read("/sessions", viewer.request.query_params).query(
        SessionQuery, limit=SessionQuery.cap
    )
    database, evaluator_set = viewer.backends.database, await viewer.backends.evaluator_is_set()
    keys = await sessions.score_keys(database, query, evaluator_set=evaluator_set)
    return StreamingResponse(
        spreadsheet.write(database, query, keys, evaluator_set=evaluator_set),
        media_type="text/csv",
        headers={"Content-Disposition": 'attachment; filename="sessions.csv"'},
    )
