"""The grid of sessions, and one session: its run as a conversation, with its evaluations beside it."""

from collections import Counter
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from runscore_contracts.sessions import Session
from runscore_contracts.states import Permission
from runscore_domain.errors import ConflictError
from runscore_domain.filters import EvaluationQuery, JobQuery, RowNumber, SessionQuery
from runscore_query.evaluations import service as evaluations
from runscore_query.evaluators import service as evaluators
from runscore_query.sessions import service, spreadsheet
from runscore_query.sessions.citations import citations
from runscore_query.web.downloads import attachment, transcript_file
from runscore_query.web.formats import session_url
from runscore_query.web.paths import SessionId
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect
from runscore_query.web.url_filters import WINDOWS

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
    filters = viewer.filters("/sessions")
    if filters.is_untidy:
        return redirect(filters.url())
    query = filters.query(SessionQuery, cursor=filters.cursor)
    page = await viewer.call(service.page, query)
    columns = _score_columns(page.sessions)
    results = [row.latest_evaluation for row in page.sessions if row.latest_evaluation]
    count_up_to = _COUNT_BY_SCORE_UP_TO if query.score_filters else _COUNT_UP_TO
    return viewer.render(
        "grid.html",
        filters=filters,
        page=page,
        columns=columns,
        has_more_scores=any(key not in columns for result in results for key in result.scores or ()),
        total=await viewer.call(service.count, query, count_up_to + 1),
        evaluator_set=await viewer.call(evaluators.is_set),
        count_up_to=count_up_to,
        grader=await viewer.call(evaluations.grader),
        windows=WINDOWS,
        offered=await viewer.call(evaluations.choices),
    )


@router.get("/sessions.csv")
async def grid_as_csv(viewer: SignedIn) -> Response:
    query = viewer.filters("/sessions").query(SessionQuery, limit=SessionQuery.cap)
    keys, pages = await viewer.call(service.whole_slice, query)
    return StreamingResponse(
        spreadsheet.write(keys, pages), media_type="text/csv", headers=attachment("sessions.csv")
    )


@router.get("/sessions/{session_id}")
async def session_page(
    session_id: SessionId,
    viewer: SignedIn,
    at: RowNumber | None = None,
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    run = await viewer.call(service.run, session_id, page, at) if viewer.can(Permission.EVENTS_READ) else None
    session = run.session if run else await viewer.call(service.get, session_id)
    rail = await _rail(viewer, session_id) if viewer.can(Permission.EVALUATIONS_READ) else None
    return viewer.render("session.html", session=session, run=run, rail=rail)


async def _rail(viewer: Viewer, session_id: str) -> dict[str, Any]:
    return {
        "results": (
            await viewer.call(evaluations.page, EvaluationQuery(session_id=[session_id]))
        ).evaluations,
        "jobs": (await viewer.call(evaluations.jobs, JobQuery(session_id=[session_id]))).jobs,
        "grader": await viewer.call(evaluations.grader),
        "evaluator_set": await viewer.call(evaluators.is_set),
        "citations": citations,
    }


@router.get("/sessions/{session_id}/rail")
async def session_rail(session_id: SessionId, viewer: SignedIn) -> Response:
    session = await viewer.call(service.get, session_id)
    return viewer.render("rail.html", session=session, rail=await _rail(viewer, session_id))


@router.get("/sessions/{session_id}/download")
async def download_session(session_id: SessionId, viewer: SignedIn) -> Response:
    return transcript_file(session_id, await viewer.call(service.export, session_id))


@router.post("/sessions/{session_id}/evaluations")
async def evaluate_again(session_id: SessionId, viewer: SignedIn) -> Response:
    # If one is in flight already, that is what was asked for.
    with suppress(ConflictError):
        await viewer.call(service.re_evaluate, session_id)
    return redirect(session_url(session_id))
